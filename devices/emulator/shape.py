"""The shape of a launch, and how its threads are numbered."""

from dataclasses import dataclass
from functools import cached_property
from math import prod

from tilefuzz.devices.device import Dim3
from tilefuzz.devices.emulator.operation import Bits

WARP = 32
WARPGROUP = 4 * WARP


@dataclass(frozen=True)
class Shape:
    """Threads are numbered across runs: by run, then by CUDA block, then within the block."""

    grid: Dim3
    block: Dim3
    runs: int

    @cached_property
    def threads(self) -> int:
        return prod(self.block)

    @cached_property
    def blocks(self) -> int:
        return prod(self.grid)

    @cached_property
    def warps(self) -> int:
        return -(-self.threads // WARP)

    def block_and_warp(self, threads: Bits) -> tuple[Bits, Bits]:
        """Give each thread's CUDA block, and its warp within that block."""
        block = threads // self.threads
        return block, (threads - block * self.threads) // WARP

    def name(self, thread: int) -> str:
        block, thread = divmod(thread, self.threads)
        return f"thread {thread} of block {block % self.blocks}"
