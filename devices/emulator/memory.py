"""One address space, in which every buffer and variable is a region of its own, far from the others."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from tilefuzz.devices.emulator.faults import KernelError
from tilefuzz.devices.emulator.operation import UNSIGNED, Bits

# Shared addresses must fit in 32 bits. The others are further apart than a 32-bit index can reach.
SHARED_SPACING = 1 << 22
SPACING = 1 << 40
# Each owner's copy starts at a multiple of the widest access.
ROW_ALIGNMENT = 32
# Each logged access takes about 200 bytes while races are sought.
MAX_LOGGED = 8_000_000


def nearest_base(address: int) -> int:
    spacing = SHARED_SPACING if address < SPACING // 2 else SPACING
    return (address + spacing // 2) // spacing * spacing


class Access(NamedTuple):
    """One element that each of some lanes read or wrote, as the search for races needs it.

    `elements` count in units of the type of `bits`. `stamps` has a column per lane: its thread, and how
    many barriers its CUDA block and its warp have passed. `flipped` holds the bits that a write changed.
    """

    serial: int
    instruction: str
    elements: Bits
    stamps: Bits
    bits: Bits
    flipped: Bits | None


class Region:
    """`size` bytes for each owner: each run if global, each CUDA block if shared, each thread if local.

    A region with no `initial` bytes starts as poison. One with them must hold none when the job ends.
    """

    def __init__(self, name: str, space: str, size: int, owners: int, initial: Bits | None = None) -> None:
        self.name, self.space, self.size = name, space, size
        self.stride = (size // ROW_ALIGNMENT + 1) * ROW_ALIGNMENT
        self.rows = np.zeros((owners, self.stride), np.uint8)
        self.data = views(self.rows)
        self.poison: dict[int, Bits] | None = None
        if initial is None:
            self.poison = views(np.full_like(self.rows, 255))
        else:
            self.rows[:, : initial.shape[-1]] = initial
        self.log: list[Access] = []
        self.is_output = initial is not None
        # What to report if poison is still at one of these bytes in the end.
        self.spoilt: dict[int, KernelError] = {}
        # A variable's declared alignment. An optimiser may widen a load of its last bytes that far.
        self.alignment = 0

    def place(self, offset: int) -> str:
        return f"byte {offset} of {self.space} {self.name} ({self.size} bytes)"

    def require_defined(self) -> None:
        """Poison counts only in the end, since NVRTC may store an undefined lane and then overwrite it."""
        for byte, error in self.spoilt.items():
            if self.poison and self.poison[8][byte]:
                raise error


def views(rows: Bits) -> dict[int, Bits]:
    flat = rows.reshape(-1)
    return {width: flat.view(UNSIGNED[width]) for width in (8, 16, 32, 64)}


@dataclass
class Memory:
    """What outlives a launch: global regions by base address, and the module's own also by name.

    `serial` counts the logged accesses.
    `distrusted` makes some loads give poison: by an access's serial, the `read_keys` of its racy bytes.
    """

    regions: dict[int, Region] = field(default_factory=dict)
    variables: dict[str, Region] = field(default_factory=dict)
    distrusted: dict[int, Bits] = field(default_factory=dict)
    serial: int = 0

    @property
    def log_is_full(self) -> bool:
        return self.serial > MAX_LOGGED

    def add(self, region: Region, address: int | None = None) -> int:
        base = address or max(self.regions, default=0) + SPACING
        self.regions[base] = region
        return base


def read_keys(first_bytes: Bits, size: int, threads: Bits) -> Bits:
    """A number for each byte that each thread read, with a row per thread."""
    keys: Bits = (first_bytes[:, None] + np.arange(size)) << 32 | threads[:, None]
    return keys
