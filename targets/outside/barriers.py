"""Decide where the threads of a block need a barrier, for a compiler that leaves this to its user.

The built-in compiler has a pass of its own for this, which is under test and so is not shared.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

from tilefuzz.ir.expressions import Buffer
from tilefuzz.targets.outside.accesses import Access

T = TypeVar("T")


@dataclass(frozen=True)
class _Pending:
    """An access that no barrier has followed yet. With `first_thread`, no other thread makes it."""

    buffer: Buffer
    writes: bool
    first_thread: bool

    def races_with(self, other: "_Pending") -> bool:
        is_one_thread = self.first_thread and other.first_thread
        return self.buffer == other.buffer and (self.writes or other.writes) and not is_one_thread


class BarrierPlacer:
    """Is told a program's accesses in the order of its text, and says which need a barrier before them.

    It looks only at the buffers for which `can_race` holds.
    """

    def __init__(self, can_race: Callable[[Buffer], bool]) -> None:
        self._can_race = can_race
        self._pending: frozenset[_Pending] = frozenset()

    def needs_barrier(self, accesses: Iterable[Access], *, first_thread: bool = False) -> bool:
        """Record the accesses that come next, and tell whether the caller must put a barrier before them."""
        new = self._tracked(accesses, first_thread)
        races = any(later.races_with(earlier) for later in new for earlier in self._pending)
        self._pending = new if races else self._pending | new
        return races

    def assume(self, accesses: Iterable[Access]) -> None:
        """Take it that any thread may have made these accesses since the last barrier."""
        self._pending |= self._tracked(accesses, first_thread=False)

    def branches(self, *arms: T) -> Iterator[T]:
        """Yield the arms of a branch that all threads take alike. Each starts from the state before it."""
        before, after = self._pending, frozenset[_Pending]()
        for arm in arms:
            self._pending = before
            yield arm
            after |= self._pending
        self._pending = after

    @contextmanager
    def loop(self, carried: Iterable[Access]) -> Iterator[None]:
        """Enclose a loop's body. It may never run, or may meet the `carried` accesses of earlier trips."""
        before = self._pending
        self.assume(carried)
        yield
        self._pending |= before

    def _tracked(self, accesses: Iterable[Access], first_thread: bool) -> frozenset[_Pending]:
        return frozenset(
            _Pending(a.buffer, a.writes, first_thread) for a in accesses if self._can_race(a.buffer)
        )
