"""Decide where a program needs a barrier.

Triton chooses which thread holds which lane, anew for each access, and orders nothing in global memory.
So two accesses to one buffer need a barrier between them if either writes. That holds even for an update
in place, because several threads may load a lane that one of them stores. `tl.debug_barrier` is the
language's only way to "synchronize all threads in a block" (language/core.py).
"""

from dataclasses import dataclass

from tilefuzz.ir.expressions import Buffer, Load
from tilefuzz.ir.statements import For, Store
from tilefuzz.ir.walk import find


@dataclass(frozen=True)
class Unordered:
    """The buffers that may have been accessed since the last barrier."""

    read: frozenset[Buffer] = frozenset()
    written: frozenset[Buffer] = frozenset()

    def __or__(self, other: "Unordered") -> "Unordered":
        return Unordered(self.read | other.read, self.written | other.written)

    def conflicts_with(self, later: "Unordered") -> bool:
        return bool(self.written & (later.read | later.written) or self.read & later.written)


def reading(buffer: Buffer) -> Unordered:
    return Unordered(read=frozenset({buffer}))


def writing(buffer: Buffer) -> Unordered:
    return Unordered(written=frozenset({buffer}))


def carried(loop: For) -> Unordered:
    """What an iteration may meet of earlier ones: all but the buffers in which each has its own slice."""
    loads, stores = find(loop.body, Load), find(loop.body, Store)
    own_axes: dict[Buffer, set[int]] = {}
    for buffer, indices in [(a.buffer, a.indices) for a in loads] + [(a.buffer, a.indices) for a in stores]:
        axes = {axis for axis, index in enumerate(indices) if index == loop.var}
        own_axes[buffer] = own_axes.get(buffer, axes) & axes
    return Unordered(
        frozenset(load.buffer for load in loads if not own_axes[load.buffer]),
        frozenset(store.buffer for store in stores if not own_axes[store.buffer]),
    )
