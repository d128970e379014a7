"""Loads and stores, with their checks of bounds, alignment and poison."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from tilefuzz.devices.emulator.faults import KernelError
from tilefuzz.devices.emulator.lanes import Lanes
from tilefuzz.devices.emulator.memory import Access, Region, nearest_base, read_keys, views
from tilefuzz.devices.emulator.operation import UNSIGNED, Bits
from tilefuzz.ir.outcomes import Verdict

SIGN = -(1 << 63)
# Up to here, a Python loop is quicker than a few calls of NumPy. Most accesses have two or three lanes.
FEW_LANES = 12


@lru_cache(maxsize=4096)
def scalar(value: int) -> Bits:
    """NumPy takes longer to convert a Python integer than to add it to a short array."""
    return np.array(value, np.int64)


class Transfer:
    """One `ld` or `st` of `count` elements of `width` bits, at the register `base` plus `offset`.

    `registers` pairs positions in the vector with names. A load omits the results that nothing reads, since
    an optimiser may widen a load over elements that the source never touched.
    """

    def __init__(
        self,
        instruction: str,
        space: str | None,
        address: tuple[str, int],
        width: int,
        count: int,
        registers: Sequence[tuple[int, str]],
    ) -> None:
        self.instruction, self.space, self.width, self.registers = instruction, space, width, registers
        self.base, self.offset = address
        self.is_store = instruction.partition(".")[0].endswith(("st", "stmatrix"))
        self.size = count * width // 8
        self.reach = (registers[-1][0] + 1) * width // 8
        self.bad_bits, self.shift = scalar(SIGN | self.size - 1), scalar(width.bit_length() - 4)

    def load(self, lanes: Lanes) -> None:
        if not (found := self.locate(lanes)):
            self.load_apart(lanes)
            return
        region, first = found
        data, logged = region.data[self.width], lanes.can_race and region.space != "local"
        for position, name in self.registers:
            elements = first + position if position else first
            bits = data[elements]
            poison = region.poison[self.width][elements] if region.poison else None
            if logged:
                serial = self.log(lanes, region, elements, bits, None)
                if poison is not None and serial in lanes.memory.distrusted:
                    poison |= self.distrusted_bits(lanes, elements, serial)
            lanes.assign(name, lanes.scatter(bits), None if poison is None else lanes.scatter(poison))

    def store(self, lanes: Lanes) -> None:
        if not (found := self.locate(lanes)):
            mask = lanes.mask
            for part in self.parts(lanes):
                lanes.activate(part)
                self.store(lanes)
            lanes.activate(mask)
            return
        region, first = found
        data, logged = region.data[self.width], lanes.can_race and region.space != "local"
        for position, name in self.registers:
            elements = first + position if position else first
            bits = lanes.gather(lanes.values[name])
            if logged:
                flipped = data[elements] ^ bits
                if region.poison:
                    flipped |= region.poison[self.width][elements]
                self.log(lanes, region, elements, bits, flipped)
            data[elements] = bits
            if region.is_output and name in lanes.poison:
                self.spoil(lanes, region, elements, lanes.gather(lanes.poison[name]))
            if region.poison:
                poison = lanes.poison.get(name)
                region.poison[self.width][elements] = 0 if poison is None else lanes.gather(poison)

    def load_apart(self, lanes: Lanes) -> None:
        """Load from each region in turn, as if the lanes had branched."""
        mask, kept, parts = lanes.mask, lanes.kept, self.parts(lanes)
        lanes.kept = kept | {self.base}
        for part in parts:
            lanes.activate(part)
            self.load(lanes)
            lanes.kept = kept | {name for _, name in self.registers}
        lanes.kept = kept
        lanes.activate(mask)

    def addresses(self, lanes: Lanes) -> Bits:
        """The active lanes' addresses, less `offset`."""
        base = lanes.gather(lanes.defined(self.base, "an address", self.instruction))
        if base.itemsize == 8:
            return base.view(np.int64)
        return base.view(np.int32).astype(np.int64)

    def last_offset(self, region: Region) -> int:
        """A load that the variable's alignment keeps safe need only start inside it. The rest is poison."""
        return region.size - (1 if not self.is_store and self.size <= region.alignment else self.reach)

    def locate(self, lanes: Lanes) -> tuple[Region, Bits] | None:
        """The region that the active lanes access, and each one's first element; None if they differ."""
        addresses = self.addresses(lanes)
        base = nearest_base(addresses.item(0) + self.offset)
        region = lanes.regions.get(base)
        if region is not None and self.space in (region.space, None):
            find = self.few_elements if len(addresses) <= FEW_LANES else self.many_elements
            elements = find(addresses, self.offset - base, lanes.row_starts(region), self.last_offset(region))
            if elements is not None:
                return region, elements
        self.diagnose(lanes)
        return None

    def few_elements(self, addresses: Bits, delta: int, starts: Bits, last: int) -> Bits | None:
        """Give None if an offset, which is an address plus `delta`, is misaligned or not from 0 to `last`."""
        elements, size, unit = starts.tolist(), self.size, self.width // 8
        for lane, address in enumerate(addresses.tolist()):
            offset = address + delta
            if not 0 <= offset <= last or offset % size:
                return None
            elements[lane] = (elements[lane] + offset) // unit
        return np.array(elements, np.int64)

    def many_elements(self, addresses: Bits, delta: int, starts: Bits, last: int) -> Bits | None:
        offsets = addresses + scalar(delta)
        # Both the offset and its distance from the last good one must be aligned and not negative.
        room = scalar(last & -self.size) - offsets
        return (
            None if np.count_nonzero((offsets | room) & self.bad_bits) else (offsets + starts) >> self.shift
        )

    def diagnose(self, lanes: Lanes) -> None:
        """Raise the fault of the lowest rank, if any lane has one."""
        faults = []
        for position, address in enumerate((self.addresses(lanes) + self.offset).tolist()):
            base = nearest_base(address)
            region, offset = lanes.regions.get(base), address - base
            if region is None or self.space not in (region.space, None):
                verdict, place = Verdict.OUT_OF_BOUNDS, f"{address % 2**64:#x}, far from any buffer"
            elif not 0 <= offset <= self.last_offset(region):
                verdict, place = Verdict.OUT_OF_BOUNDS, region.place(offset)
            elif offset % self.size:
                verdict, place = Verdict.MISALIGNED, region.place(offset)
            else:
                continue
            faults.append((verdict.rank, position, verdict, place))
        if faults:
            _, position, verdict, place = min(faults)
            verb = "writes" if self.is_store else "reads"
            message = f"{lanes.who(position)} {verb} {self.size} bytes at {place}"
            raise KernelError(verdict, message, self.instruction)

    def parts(self, lanes: Lanes) -> list[Bits]:
        """A mask for each region that the active lanes access."""
        bases = np.array([nearest_base(address + self.offset) for address in self.addresses(lanes).tolist()])
        return [lanes.scatter(bases == base) for base in np.unique(bases)]

    def spoil(self, lanes: Lanes, region: Region, elements: Bits, poison: Bits) -> None:
        size = self.width // 8
        for lane in poison.nonzero()[0].tolist():
            region.poison = region.poison or views(np.zeros_like(region.rows))
            first = int(elements[lane]) * size
            message = f"{lanes.who(lane)} writes an undefined value to {region.place(first % region.stride)}"
            error = KernelError(Verdict.UNINITIALIZED_READ, message, self.instruction)
            region.spoilt.update(dict.fromkeys(range(first, first + size), error))

    def log(self, lanes: Lanes, region: Region, elements: Bits, bits: Bits, flipped: Bits | None) -> int:
        serial = lanes.memory.serial
        lanes.memory.serial += len(elements)
        region.log.append(Access(serial, self.instruction, elements, lanes.active_stamps(), bits, flipped))
        return serial

    def distrusted_bits(self, lanes: Lanes, elements: Bits, serial: int) -> Bits:
        size = self.width // 8
        racy = np.isin(
            read_keys(elements * size, size, lanes.active_stamps()[0]), lanes.memory.distrusted[serial]
        )
        return (-racy.astype(np.uint8)).view(UNSIGNED[self.width])[:, 0]
