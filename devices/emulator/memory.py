"""One address space, in which every buffer and variable is a region of its own, far from the others."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tilefuzz.devices.emulator.faults import KernelError
from tilefuzz.devices.emulator.operation import UNSIGNED, Bits
from tilefuzz.devices.emulator.shape import Shape
from tilefuzz.ir.outcomes import Verdict

# Shared addresses must fit in 32 bits. The others are further apart than a 32-bit index can reach.
SHARED_SPACING = 1 << 22
SPACING = 1 << 40
# Variables lie above every buffer.
FIRST_VARIABLE = (3 << 21) * SPACING
# A matrix descriptor keeps only these low bits of a shared address, so they differ between variables too.
SHARED_WINDOW = 1 << 18
SHARED_ALIGNMENT = 1024
# Each owner's copy starts at a multiple of the widest access.
ROW_ALIGNMENT = 32
# Memory moves in aligned pieces, of these sizes in bytes.
PIECES: dict[int, np.dtype[Any]] = {size: UNSIGNED[8 * size] for size in (1, 2, 4, 8)} | {16: np.dtype("V16")}
WIDEST = 16


def nearest_base(address: int) -> int:
    spacing = SHARED_SPACING if address < SPACING // 2 else SPACING
    return (address + spacing // 2) // spacing * spacing


def nearest_bases(addresses: Bits) -> Bits:
    spacing = np.where(addresses < SPACING // 2, SHARED_SPACING, SPACING)
    bases: Bits = (addresses + spacing // 2) // spacing * spacing
    return bases


class Views(dict[int, Bits]):
    """Some bytes, as an array of pieces for each size that is asked for."""

    def __init__(self, rows: Bits) -> None:
        self[1] = rows.reshape(-1)

    def __missing__(self, size: int) -> Bits:
        return self.setdefault(size, self[1].view(PIECES[size]))


class Region:
    """`size` bytes for each owner: each run if global, each CUDA block if shared, each thread if local.

    A region with no `initial` bytes starts as poison. One with them must hold none when the job ends.
    """

    def __init__(self, name: str, space: str, size: int, owners: int, initial: Bits | None = None) -> None:
        self.name, self.space, self.size = name, space, size
        self.stride = (size // ROW_ALIGNMENT + 1) * ROW_ALIGNMENT
        self.rows = np.zeros((owners, self.stride), np.uint8)
        self.data = Views(self.rows)
        self.poison: Views | None = None
        if initial is None:
            self.poison = Views(np.full_like(self.rows, 255))
        else:
            self.rows[:, : initial.shape[-1]] = initial
        self.is_output = initial is not None
        self.can_race = space in ("global", "shared")
        # A variable's declared alignment. An optimiser may widen a load of its last bytes that far.
        self.alignment = 0
        # How far past its base the region starts.
        self.skew = 0
        # The size of a buffer's elements, for messages.
        self.element_size = 0
        # The stores of poison, and for each byte the last of them, with its thread in the low half.
        self._spoilers: dict[tuple[str, Shape], int] = {}
        self._spoilt_by: Bits | None = None

    def place(self, offset: int) -> str:
        element = f", which is element {offset // self.element_size}" if self.element_size else ""
        return f"byte {offset} of {self.space} {self.name} ({self.size} bytes){element}"

    def place_of(self, piece: int, size: int) -> str:
        """Name a piece, which is numbered across the copies of all owners."""
        return self.place(piece * size % self.stride)

    def note_poison(self, first_bytes: Bits, size: int, threads: Bits, store: tuple[str, Shape]) -> None:
        """Remember who stores poison here, in case it is still there in the end."""
        if self._spoilt_by is None:
            self.poison, self._spoilt_by = Views(np.zeros_like(self.rows)), np.zeros(self.rows.size, np.int64)
        number = self._spoilers.setdefault(store, len(self._spoilers))
        self._spoilt_by[first_bytes[:, None] + np.arange(size)] = threads[:, None] | np.int64(number << 32)

    def require_defined(self) -> None:
        """Poison counts only in the end, since NVRTC may store an undefined lane and then overwrite it."""
        if self._spoilt_by is not None and self.poison and self.poison[1].any():
            byte = int((self.poison[1] != 0).argmax())
            number, thread = divmod(int(self._spoilt_by[byte]), 1 << 32)
            instruction, shape = list(self._spoilers)[number]
            start = byte % self.stride - byte % (self.element_size or 1)
            message = f"{shape.name(thread)} writes an undefined value to {self.place(start)}"
            raise KernelError(Verdict.UNINITIALIZED_READ, message, instruction)


@dataclass
class Memory:
    """What outlives a launch: global regions by base address, and the module's own also by name."""

    regions: dict[int, Region] = field(default_factory=dict)
    variables: dict[str, Region] = field(default_factory=dict)

    def add(self, region: Region, address: int | None = None) -> int:
        base = address or max(self.regions, default=0) + SPACING
        self.regions[base] = region
        return base
