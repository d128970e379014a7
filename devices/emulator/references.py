"""The one way to memory, with its checks of bounds and alignment, its poison, and its log."""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from tilefuzz.devices.emulator.faults import KernelError
from tilefuzz.devices.emulator.history import read_keys
from tilefuzz.devices.emulator.lanes import Lanes, ScatteredError
from tilefuzz.devices.emulator.log import WORD, Access, Site, Strength
from tilefuzz.devices.emulator.memory import PIECES, WIDEST, Region, nearest_base, nearest_bases
from tilefuzz.devices.emulator.operation import Bits
from tilefuzz.ir.outcomes import Verdict

# Up to here, a Python loop is quicker than a few calls of NumPy. Most accesses have two or three lanes.
FEW_LANES = 12
ANY_SPACE = ("global", "shared", "local", "const", "param")
# What is passed to a call lies in local memory.
SPACES: dict[str | None, tuple[str, ...]] = {space: (space,) for space in ANY_SPACE} | {
    None: ANY_SPACE,
    "param": ("param", "local"),
}


@lru_cache(maxsize=4096)
def scalar(value: int, kind: type = np.int64) -> Bits:
    """NumPy takes longer to convert a Python integer than to add it to a short array."""
    return np.array(value, kind)


class Pointer(NamedTuple):
    """An operand such as `[%r1 + 8]`."""

    base: str
    offset: int

    def bases(self, lanes: Lanes, instruction: str) -> Bits:
        base = lanes.gather(lanes.defined(self.base, "an address", instruction))
        return base.view(np.int64) if base.itemsize == 8 else base.view(np.int32).astype(np.int64)

    def addresses(self, lanes: Lanes, instruction: str) -> Bits:
        """Give the active lanes' addresses."""
        addresses: Bits = self.bases(lanes, instruction) + scalar(self.offset)
        return addresses


@dataclass(slots=True)
class Span:
    """Aligned pieces of a region. `lanes` has the lane that accesses each, if not the active ones."""

    region: Region
    size: int
    pieces: Bits
    lanes: Bits | None = None

    def part(self, size: int, index: int) -> "Span":
        """Give one smaller piece of each piece."""
        return Span(self.region, size, self.pieces * (self.size // size) + index, self.lanes)

    def split(self, size: int, lanes: Lanes) -> "Span":
        """Give all the smaller pieces of each piece."""
        parts, who = self.size // size, lanes.active if self.lanes is None else self.lanes
        return Span(
            self.region, size, np.ravel(self.pieces[:, None] * parts + np.arange(parts)), who.repeat(parts)
        )


class Reference:
    """An access of `size` bytes. Only the first `reach` of them have to lie inside the region."""

    def __init__(self, site: Site, space: str | None, size: int, reach: int = 0) -> None:
        self.site, self.spaces, self.size, self.reach = site, SPACES[space], size, reach or size
        site.size = size
        # A compiler makes an atomic on 16 bits from one on their word. The rest of that may pass the buffer's
        # end, be undefined, or be another thread's.
        self.is_word_atomic = site.strength is Strength.ATOMIC and size == WORD
        if self.is_word_atomic:
            self.reach = 1
        self.low_bits, self.shift = scalar(size - 1), scalar(size.bit_length() - 1)

    def last_offset(self, region: Region) -> int:
        """A load that the variable's alignment keeps safe need only start inside it. The rest is poison."""
        return region.size - (1 if self.site.speculative and self.size <= region.alignment else self.reach)

    def at(self, lanes: Lanes, pointer: Pointer) -> Span:
        """Find a piece for each active lane. A fuzzer's kernels spend much of their time in this loop."""
        name, offset = pointer
        if len(lanes.active) <= FEW_LANES and name not in lanes.poison:
            addresses = (lanes.values[name] if lanes.everyone else lanes.values[name][lanes.active]).tolist()
            region = lanes.regions.get(base := nearest_base(addresses[0] + offset))
            if region is not None and region.space in self.spaces:
                pieces, size, last = lanes.row_starts(region).tolist(), self.size, self.last_offset(region)
                for lane, address in enumerate(addresses):
                    place = address + offset - base - region.skew
                    if not 0 <= place <= last or place % size:
                        break
                    pieces[lane] = (pieces[lane] + place) // size
                else:
                    return Span(region, size, np.array(pieces))
        return self.locate(lanes, pointer.bases(lanes, self.site.instruction), None, offset)

    def locate(self, lanes: Lanes, addresses: Bits, who: Bits | None = None, offset: int = 0) -> Span:
        """Find the pieces at some addresses, each of which belongs to a lane of `who`, or an active one."""
        region = lanes.regions.get(base := nearest_base(addresses.item(0) + offset))
        if region is not None and region.space in self.spaces:
            places = addresses + scalar(offset - base - region.skew)
            # Seen as unsigned, a negative place is too large.
            is_bad = places.view(np.uint64) >= scalar(max(self.last_offset(region) + 1, 0), np.uint64)
            if not (np.count_nonzero(is_bad) or np.count_nonzero(places & self.low_bits)):
                places += (
                    lanes.row_starts(region)
                    if who is None
                    else lanes.owners[region.space][who] * region.stride
                )
                places >>= self.shift
                return Span(region, self.size, places, who)
        raise self.diagnose(lanes, addresses + offset, lanes.active if who is None else who)

    def diagnose(self, lanes: Lanes, addresses: Bits, who: Bits) -> Exception:
        """Give the fault of the lowest rank. With none, the lanes only differ in their regions."""
        bases = nearest_bases(addresses)
        keys = np.full(lanes.size, bases[0])
        keys[who[::-1]] = bases[::-1]
        outside, offsets = bases != keys[who], addresses - bases
        regions = {base: lanes.regions.get(base) for base in np.unique(bases).tolist()}
        for base, region in regions.items():
            here = bases == base
            if region is None or region.space not in self.spaces:
                regions[base], outside = None, outside | here
            else:
                offsets[here] -= region.skew
                outside |= here & ((offsets < 0) | (offsets > self.last_offset(region)))
        for verdict, flags in (
            (Verdict.OUT_OF_BOUNDS, outside),
            (Verdict.MISALIGNED, offsets % self.size != 0),
        ):
            if flags.any():
                at = int(flags.argmax())
                region, name = regions[int(bases[at])], lanes.shape.name(lanes.first + int(who[at]))
                far = f"{int(addresses[at]) % 2**64:#x}, far from any buffer"
                access = f"{'writes' if self.site.writes else 'reads'} {self.size} bytes"
                message = f"{name} {access} at {region.place(int(offsets[at])) if region else far}"
                return KernelError(verdict, message, self.site.instruction)
        return ScatteredError(lanes.gather(keys))

    def read(self, lanes: Lanes, span: Span, column: int = 0) -> tuple[Bits, Bits | None]:
        """Give the pieces as unsigned words, and their poison if there is any."""
        bits, poison = peek(span)
        if poison is not None and self.is_word_atomic:
            poison = whole_words(poison)
        if span.region.can_race and lanes.can_race:
            time = self.log(lanes, span, column, None, None)
            if time in lanes.history.distrusted:
                return distrust(lanes, span, time, bits, poison)
        return bits, poison

    def write(
        self,
        lanes: Lanes,
        span: Span,
        bits: Bits,
        poison: Bits | None,
        column: int = 0,
        flipped: Bits | None = None,
    ) -> None:
        """Store the pieces, which are given as flat unsigned words, as `read` gives them.

        `flipped` has the bits that each lane changes, where lanes take turns at one piece.
        """
        region, size, pieces = span.region, span.size, span.pieces
        if region.can_race and lanes.can_race:
            if flipped is None:
                old, was_poison = peek(span)
                flipped = old ^ bits if was_poison is None else old ^ bits | was_poison
            self.log(lanes, span, column, bits, flipped)
        region.data[size][pieces] = bits.view(PIECES[size]) if size == WIDEST else bits
        if poison is not None and region.is_output:
            spoilt = poison.reshape(len(pieces), -1).any(axis=1)
            threads = lanes.threads_of(span.lanes)[spoilt]
            region.note_poison(pieces[spoilt] * size, size, threads, (self.site.instruction, lanes.shape))
        if region.poison:
            region.poison[size][pieces] = CLEAN[size] if poison is None else poison.view(PIECES[size])

    def log(self, lanes: Lanes, span: Span, column: int, bits: Bits | None, flipped: Bits | None) -> int:
        history, clocks = lanes.history, lanes.clocks
        history.now += 1
        threads = lanes.threads_of(span.lanes)
        fields = span.size, span.pieces, threads, clocks.known, clocks.first_block, column, bits, flipped
        history.record(span.region, Access._make((history.now, self.site, *fields)))
        return history.now


CLEAN = {size: np.zeros((), dtype) for size, dtype in PIECES.items()}


def peek(span: Span) -> tuple[Bits, Bits | None]:
    """Read with no trace in the log."""
    region, size, pieces = span.region, span.size, span.pieces
    bits = region.data[size][pieces]
    poison = region.poison[size][pieces] if region.poison else None
    if size == WIDEST:
        bits, poison = bits.view(np.uint64), None if poison is None else poison.view(np.uint64)
    return bits, poison if poison is not None and np.count_nonzero(poison) else None


def whole_words(poison: Bits) -> Bits:
    """Keep the poison of only those words that are undefined as a whole."""
    return np.where(~poison == 0, poison, 0).astype(poison.dtype)


def distrust(
    lanes: Lanes, span: Span, time: int, bits: Bits, poison: Bits | None
) -> tuple[Bits, Bits | None]:
    """Change the bytes of a read that were found to race."""
    keys = read_keys(span.pieces * span.size, span.size, lanes.threads_of(span.lanes)).reshape(-1)
    racy = np.isin(keys, np.concatenate(lanes.history.distrusted[time], axis=None))
    if substitutes := lanes.history.substitutes:
        seen = bits.view(np.uint8)
        seen[racy] = [substitutes.get(key, byte) for key, byte in zip(keys[racy], seen[racy], strict=True)]
        return bits, poison
    return bits, (-racy.astype(np.uint8)).view(bits.dtype) | (0 if poison is None else poison)


def words(array: Bits, size: int) -> Bits:
    """View any bytes as the words in which pieces of this size are read and written."""
    return np.ascontiguousarray(array).reshape(-1).view(PIECES[min(size, 8)])
