"""The state of the threads that run together: their registers, their memory, and which are active."""

from collections.abc import Callable, Mapping, Set
from math import prod
from typing import NamedTuple

import numpy as np

from tilefuzz.devices.device import Dim3
from tilefuzz.devices.emulator.faults import KernelError
from tilefuzz.devices.emulator.memory import Memory, Region
from tilefuzz.devices.emulator.operation import Bits
from tilefuzz.ir.outcomes import Verdict

WARP = 32


class Shape(NamedTuple):
    """Threads are numbered across runs: by run, then by CUDA block, then within the block."""

    grid: Dim3
    block: Dim3
    runs: int

    @property
    def threads(self) -> int:
        return prod(self.block)

    @property
    def blocks(self) -> int:
        return prod(self.grid)

    def warps(self, threads: Bits) -> Bits:
        block, thread = np.divmod(threads, self.threads)
        warps: Bits = block * -(-self.threads // WARP) + thread // WARP
        return warps

    def name(self, thread: int) -> str:
        block, thread = divmod(thread, self.threads)
        return f"thread {thread} of block {block % self.blocks}"


class Lanes:
    """A wave of whole CUDA blocks, one lane per thread.

    Arithmetic is done on every lane, active or not. Only the registers in `kept`, which waiting lanes
    will read later, have to keep their old values in those lanes. `poison` omits the clean registers.
    """

    def __init__(self, shape: Shape, blocks: range, memory: Memory, parameters: Mapping[str, Bits]) -> None:
        self.shape, self.memory, self.parameters = shape, memory, parameters
        self.size = len(blocks) * shape.threads
        self.all = np.arange(self.size)
        self.first = blocks.start * shape.threads
        self.block, self.thread = np.divmod(self.all, shape.threads)
        self.run = (self.block + blocks.start) // shape.blocks
        self.owners = {"global": self.run, "const": self.run, "shared": self.block, "local": self.all}
        self.regions: dict[int, Region] = dict(memory.regions)
        self.values: dict[str, Bits] = {}
        self.poison: dict[str, Bits] = {}
        self.kept: Set[str] = frozenset()
        self.can_race = shape.threads * shape.blocks > 1
        self.stamps = np.zeros((3, self.size), np.int64)
        self.stamps[0] = self.all + self.first
        self.activate(np.ones(self.size, bool))

    def activate(self, mask: Bits) -> None:
        self.mask = mask
        self.active = mask.nonzero()[0]
        self.everyone = len(self.active) == self.size
        self._active_stamps: Bits | None = None
        self._row_starts: dict[Region, Bits] = {}

    def row_starts(self, region: Region) -> Bits:
        """Find where each active lane's copy of the region begins."""
        if (starts := self._row_starts.get(region)) is None:
            starts = self._row_starts[region] = self.gather(self.owners[region.space]) * region.stride
        return starts

    def active_stamps(self) -> Bits:
        if self._active_stamps is None:
            self._active_stamps = self.stamps.take(self.active, axis=1)
        return self._active_stamps

    def gather(self, array: Bits) -> Bits:
        """Pick out the elements of the active lanes."""
        return array if self.everyone else array[self.active]

    def scatter(self, array: Bits) -> Bits:
        """Spread an element for each active lane over all the lanes."""
        if self.everyone:
            return array
        full = np.zeros(self.size, array.dtype)
        full[self.active] = array
        return full

    def assign(self, name: str, value: Bits, poison: Bits | None = None) -> None:
        if name in self.kept:
            value = np.where(self.mask, value, self.values[name])
            if poison is not None or name in self.poison:
                new = np.zeros_like(value) if poison is None else poison
                poison = np.where(self.mask, new, self.poison_of(name))
        self.values[name] = value
        if poison is not None and np.count_nonzero(poison):
            self.poison[name] = poison
        else:
            self.poison.pop(name, None)

    def poison_of(self, name: str) -> Bits:
        return self.poison[name] if name in self.poison else np.zeros(self.size, self.values[name].dtype)

    def defined(self, name: str, use: str, instruction: str) -> Bits:
        """A register's value, for a use that no poison may reach."""
        if name in self.poison and len(spoilt := self.gather(self.poison[name]).nonzero()[0]):
            message = f"{use} depends on an undefined value, in {self.who(spoilt[0])}"
            raise KernelError(Verdict.UNINITIALIZED_READ, message, instruction)
        return self.values[name]

    def who(self, position: int) -> str:
        """The name of an active lane."""
        return self.shape.name(self.first + int(self.active[position]))

    def special(self, name: str) -> Bits:
        """The value of `%tid.x` and its relatives."""
        if name == "%laneid":
            return (self.thread % WARP).astype(np.uint32)
        axis = "xyz".index(name[-1])
        extents = self.shape.block if "tid" in name else self.shape.grid
        if name[1] == "n":
            return np.full(self.size, extents[axis], np.uint32)
        flat = self.thread if "tid" in name else self.block + self.first // self.shape.threads
        index: Bits = flat // prod(extents[:axis]) % extents[axis]
        return index.astype(np.uint32)


Step = Callable[[Lanes], None]
