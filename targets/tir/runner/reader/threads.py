"""Give a meaning to code that every thread runs.

Until the compiler has placed its barriers, such code means what it does when the threads go in lock-step:
all finish one statement before any starts the next. The reader writes that out, with a barrier after each
statement that touches shared memory. Branches become predicates, so that all threads reach each barrier.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import dropwhile

from .lines import BARRIER, Effect, If, Let, Line, Loop, Names, Storage, Value, compose, effects_of, literal
from .nodes import UnreadableError

_SHARES = Effect.READS_SHARED | Effect.WRITES_SHARED
_TOGETHER = Effect.WAITS | Effect.COLLECTIVE


@dataclass
class Launch:
    """The threads that run some code. Their axes and shared buffers are gathered from all over that code."""

    names: Names
    axes: dict[str, tuple[str, int]] = field(default_factory=dict)
    shared: list[Storage] = field(default_factory=list)
    # A schedule's blocks run in order, whatever their loops are bound to.
    scheduled: bool = False

    def axis(self, tag: str, extent: int) -> Value:
        if not tag.startswith(("blockIdx.", "threadIdx.")):
            raise UnreadableError(f"it binds {tag}")
        name, known = self.axes.setdefault(tag, (self.names.fresh(tag), extent))
        if known != extent:
            raise UnreadableError(f"{tag} has two extents")
        if extent == 1:
            return literal(0)
        return Value(name, "i32", effects=Effect.VARIES if tag.startswith("thread") else Effect.NONE)

    @property
    def threads(self) -> int:
        return math.prod(extent for _, extent in self._axes("threadIdx"))

    def thread_index(self) -> Value:
        """Give a thread's position in a block that has one axis."""
        if self.axes.get("threadIdx.x", ("", 0))[1] != self.threads:
            raise UnreadableError("it counts warps in a block of several axes")
        return self.axis("threadIdx.x", self.threads)

    def around(self, body: Sequence[Line], *, synchronized: bool) -> Sequence[Line]:
        """Put `body` inside the loops over blocks and threads."""
        threads = self._axes("threadIdx") or [(self.names.fresh("thread"), 1)]
        shares = effects_of(body) & (Effect.WRITES_SHARED | Effect.COLLECTIVE)
        if shares and self.threads > 1 and not (synchronized or self.scheduled):
            first = Value("(" + " and ".join(f"{name} == 0" for name, _ in threads) + ")", "bool")
            body = list(_LockStep(self.names, first).body(body, None))
        if Effect.WAITS | Effect.WRITES_OUTER_LOCAL in effects_of(body):
            raise UnreadableError("threads that wait for each other have one local buffer between them")
        if Effect.WAITS in effects_of(dropwhile(lambda line: Effect.JUMPS not in line.effects, body)):
            raise UnreadableError("threads wait for each other after some have returned")
        for name, extent in threads:
            body = [Loop(name, f"threads({extent})", body)]
        body = [*self.shared, *body]
        for name, extent in self._axes("blockIdx"):
            body = [Loop(name, f"grid({extent})", body)]
        return body

    def _axes(self, prefix: str) -> list[tuple[str, int]]:
        return [axis for tag, axis in sorted(self.axes.items()) if tag.startswith(prefix) and axis[1] != 1]


@dataclass(frozen=True)
class _LockStep:
    names: Names
    first_thread: Value

    def body(self, body: Sequence[Line], guard: Value | None) -> Iterator[Line]:
        for line in body:
            match line:
                case _ if not line.effects & (_SHARES | _TOGETHER):
                    yield _guarded(line, guard)
                case If():
                    yield from self._branch(line, guard)
                case Loop():
                    yield from self._loop(line, guard)
                case _ if line is BARRIER:
                    yield line
                case _:
                    yield from (_guarded(line, guard), BARRIER)

    def _branch(self, branch: If, guard: Value | None) -> Iterator[Line]:
        name = self.names.fresh("taken")
        yield from self.body([Let(name, branch.condition)], guard)
        effects = effects_of([branch.condition, *filter(None, [guard])]) & Effect.VARIES
        taken = Value(name, "bool", effects=effects)
        yield from self.body(branch.then, taken)
        yield from self.body(branch.otherwise, _both(guard, compose("(not {})", "bool", taken)))

    def _loop(self, loop: Loop, guard: Value | None) -> Iterator[Line]:
        # A jump, or a condition that reads a thread's own memory, may end the loop for some threads only.
        may_part = loop.own & (Effect.VARIES | _SHARES) or Effect.JUMPS in effects_of(loop.body)
        # Under a guard, the body of a `while` loop would not do what ends it.
        needs_guard = guard and (Effect.MAY_FAULT in loop.own or not loop.variable)
        if Effect.COLLECTIVE in loop.own:
            if guard and Effect.VARIES in guard.effects:
                raise UnreadableError("only some threads reach a tile-level operation")
            yield from (If(_both(guard, self.first_thread), [loop]), BARRIER)
        elif not (may_part or needs_guard):
            yield replace(loop, body=list(self.body(loop.body, guard)))
        elif loop.effects & _TOGETHER or _SHARES in loop.effects:
            raise UnreadableError("threads exchange data in a loop that they do not go round together")
        else:
            yield from (_guarded(loop, guard), BARRIER)


def _both(guard: Value | None, condition: Value) -> Value:
    return compose("({} and {})", "bool", guard, condition) if guard else condition


def _guarded(line: Line, guard: Value | None) -> Line:
    """Put a line under a guard. A declaration stays outside, where the statements after it can see it."""
    if guard is None or isinstance(line, Storage):
        return line
    if isinstance(line, Let):
        dtype = line.value.dtype
        return Let(line.name, compose("({} if {} else {})", dtype, line.value, guard, literal(0, dtype)))
    return If(guard, [line])
