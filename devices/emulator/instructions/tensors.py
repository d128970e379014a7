"""TMA: copies between a box of a tensor and shared memory, and the changes to a tensor map."""

from functools import cache, lru_cache
from math import gcd, prod

import numpy as np

from tilefuzz.devices.emulator.clocks import Agent
from tilefuzz.devices.emulator.decoder import (
    Decoder,
    OperandError,
    Rendezvous,
    Spec,
    Specs,
    immediate,
    operands_of,
)
from tilefuzz.devices.emulator.faults import KernelError, unsupported
from tilefuzz.devices.emulator.instructions.accesses import SCOPE, space_among
from tilefuzz.devices.emulator.instructions.copies import (
    HINTS,
    ON_MBARRIER,
    REDUCTION,
    TO_GLOBAL,
    TO_SHARED,
    Bulk,
    read_into,
)
from tilefuzz.devices.emulator.instructions.mbarriers import BarrierOperand
from tilefuzz.devices.emulator.lanes import Lanes, ScatteredError
from tilefuzz.devices.emulator.log import Site
from tilefuzz.devices.emulator.memory import PIECES, WIDEST
from tilefuzz.devices.emulator.operation import Bits, resize
from tilefuzz.devices.emulator.references import Reference, Span
from tilefuzz.devices.emulator.rounding import element_type
from tilefuzz.devices.emulator.shape import WARP
from tilefuzz.devices.emulator.syntax import Address, Instruction
from tilefuzz.devices.emulator.tensor_maps import ELEMENT_TYPES, LAYOUT, MOST_DIMENSIONS
from tilefuzz.ir.outcomes import Verdict

MAP_PIECES = np.arange(0, LAYOUT.itemsize, WIDEST)
# By swizzle mode, the bytes within which pieces change places.
SPANS = (16, 32, 64, 128)
BOX_ALIGNMENT = 128
LONGEST_SIDE = 256
MOST_BOX_BYTES = 1 << 18
# These bits, repeated, are a NaN of every float type.
NAN_FILL = 0x7FF7


def swizzled(addresses: Bits, span: int, base_offset: int = 0) -> Bits:
    moved: Bits = addresses ^ (addresses >> 3) - (base_offset << 4) & span - WIDEST
    return moved


class Box:
    """A tensor map, and for each piece of its box the coordinates of that piece, from the innermost out."""

    def __init__(self, encoded: bytes, instruction: str) -> None:
        fields = np.frombuffer(encoded, LAYOUT)[0]
        self.rank, self.address = min(int(fields["rank"]) + 1, MOST_DIMENSIONS), int(fields["global_address"])
        is_packed, mode = fields["elemtype"] >= len(ELEMENT_TYPES), int(fields["swizzle_mode"])
        if is_packed or mode >= len(SPANS) or fields["interleave_layout"] or fields["swizzle_atomicity"]:
            raise unsupported(
                "a tensor map that is packed, interleaved or swizzled in wide atoms", instruction
            )
        self.rounds = ELEMENT_TYPES[fields["elemtype"]] == "tf32"
        self.type = "f32" if self.rounds else ELEMENT_TYPES[fields["elemtype"]]
        self.element, self.span, self.fills_nan = (
            element_type(self.type).itemsize,
            SPANS[mode],
            fields["fill_mode"],
        )
        self.sizes, sides = (fields[name][: self.rank].tolist() for name in ("global_dim", "box_dim"))
        self.strides = [self.element, *fields["global_stride"][: self.rank - 1].view(np.int64).tolist()]
        steps = [1, *fields["element_stride"][1 : self.rank].tolist()]
        row = sides[0] * self.element
        rules = {
            f"each side of a box has 1 to {LONGEST_SIDE} elements": 0
            < min(sides + steps)
            <= max(sides)
            <= LONGEST_SIDE,
            f"the address, strides and rows of a box are multiples of {WIDEST} bytes": not any(
                each % WIDEST for each in (self.address, row, *self.strides[1:])
            ),
            "a row of a box fits in its swizzle": not mode or row <= self.span,
            "a box fits in shared memory": prod(sides) * self.element <= MOST_BOX_BYTES * prod(steps),
        }
        if broken := [rule for rule, holds in rules.items() if not holds]:
            raise KernelError(Verdict.CRASH, f"a tensor map breaks the rule that {broken[0]}", instruction)
        # A tensor whose rows end within 16 bytes is moved in smaller pieces.
        self.piece = gcd(WIDEST, self.sizes[0] * self.element)
        steps[0] = self.piece // self.element
        grids = np.meshgrid(
            *[np.arange(0, *pair) for pair in zip(sides, steps, strict=True)][::-1], indexing="ij"
        )
        self.coordinates = [grid.reshape(-1) for grid in grids[::-1]]
        self.offsets = sum(each * stride for each, stride in zip(self.coordinates, self.strides, strict=True))
        self.dense = np.arange(len(self.coordinates[0])) * self.piece

    def in_tensor(self, corners: Bits) -> tuple[Bits, Bits | None]:
        """Give the pieces' addresses for a box at each corner, and those inside the tensor unless all are."""
        addresses = (
            (np.array(self.strides) @ corners)[:, None]
            + np.uint64(self.address).view(np.int64)
            + self.offsets
        )
        inside = None
        for corner, places, size in zip(corners, self.coordinates, self.sizes, strict=True):
            if corner.min() < 0 or corner.max() + places[-1] >= size:
                fits = (corner[:, None] + places).view(np.uint64) < size
                inside = fits if inside is None else inside & fits
        return addresses.reshape(-1), None if inside is None else inside.reshape(-1).nonzero()[0]

    def filled(self, bits: Bits, inside: Bits | None) -> Bits:
        """Finish what a load brings, in which all that lies outside the tensor is zero so far."""
        if self.rounds:
            whole = bits.view(np.uint32)
            rounded = whole + 0xFFF + (whole >> 13 & 1) & 0xFFFFE000
            bits = np.where(np.isfinite(whole.view(np.float32)), rounded, whole).view(bits.dtype)
        if self.fills_nan and inside is not None and self.piece > 1:
            loaded, bits = (
                bits.view(PIECES[self.piece]),
                np.full_like(bits.view(np.uint16), NAN_FILL).view(bits.dtype),
            )
            bits.view(loaded.dtype)[inside] = loaded[inside]
        return bits


box_of = lru_cache(maxsize=256)(Box)


def locate_maps(lanes: Lanes, reference: Reference, addresses: Bits, who: Bits) -> Span:
    return reference.locate(lanes, (addresses[:, None] + MAP_PIECES).reshape(-1), who.repeat(len(MAP_PIECES)))


def read_box(lanes: Lanes, reference: Reference, addresses: Bits) -> Box:
    """Read the active lanes' map, or have them run apart if they have several."""
    text = reference.site.instruction
    bits, poison = reference.read(lanes, locate_maps(lanes, reference, addresses, lanes.active))
    if poison is not None:
        raise KernelError(Verdict.UNINITIALIZED_READ, f"{lanes.who(0)} uses an undefined tensor map", text)
    maps = bits.reshape(len(addresses), -1)
    if (maps != maps[0]).any():
        raise ScatteredError(np.unique(maps, axis=0, return_inverse=True)[1])
    return box_of(maps[0].tobytes(), text)


def build_tensor_copy(
    decoder: Decoder, instruction: Instruction, rank: str, update: str | None = None
) -> None:
    text, loads = instruction.text, "mbarrier" in instruction.opcode
    operands = operands_of(instruction, 2 + loads, optional=1)
    tensor, shared = operands[loads], decoder.pointer(operands[not loads])
    if not isinstance(tensor, Address) or not tensor.coordinates:
        raise OperandError
    coordinates, pointer = decoder.sources(tensor.coordinates, 32, int(rank)), decoder.pointer(tensor)
    operand = BarrierOperand(decoder, instruction, operands[2]) if loads else None
    map_reader = Reference(Site(text, False, fence=Agent.MAP_FENCE), None, WIDEST)
    bulk_of = cache(lambda size: Bulk(text, size, loads=loads, reduces=bool(update)))

    def step(lanes: Lanes) -> None:
        barrier = operand.find(lanes) if operand else None
        box, starts = (
            read_box(lanes, map_reader, pointer.addresses(lanes, text)),
            shared.addresses(lanes, text),
        )
        held = [lanes.gather(lanes.defined(name, "a coordinate", text)) for name in coordinates]
        corners = np.array(held).view(np.int32).astype(np.int64)
        require_fit(lanes, box, corners, starts, text)
        bulk, who = bulk_of(box.piece), lanes.active.repeat(len(box.dense))
        places = swizzled(starts[:, None] + box.dense, box.span).reshape(-1)
        addresses, inside = box.in_tensor(corners)
        chosen = slice(None) if inside is None else inside
        if barrier:
            written = bulk.writer.locate(lanes, places, who)
            spans = [bulk.reader.locate(lanes, addresses[chosen], who[chosen])] if who[chosen].size else []
            if inside is None:
                bits, poison = bulk.reader.read(lanes, spans[0], barrier.column)
            else:
                parts = [(span, inside) for span in spans]
                bits, poison = read_into(lanes, bulk.reader, parts, (len(who), box.piece), barrier.column)
            bulk.writer.write(lanes, written, box.filled(bits, inside), poison, barrier.column)
            barrier.complete(lanes, len(box.dense) * box.piece, text)
        elif who[chosen].size:
            read = bulk.reader.locate(lanes, places[chosen], who[chosen])
            written = bulk.writer.locate(lanes, addresses[chosen], who[chosen])
            bulk.store(lanes, read, written, (update, box.type) if update else None)

    decoder.steps.append(step)


def require_fit(lanes: Lanes, box: Box, corners: Bits, starts: Bits, instruction: str) -> None:
    if box.rank != len(corners):
        raise KernelError(Verdict.CRASH, f"{lanes.who(0)} uses a map of {box.rank} dimensions", instruction)
    for what, offsets, alignment in (
        ("shared memory", starts, BOX_ALIGNMENT),
        ("a row of its tensor", corners[0] * box.element, WIDEST),
    ):
        if len(askew := (offsets % alignment).nonzero()[0]):
            message = f"{lanes.who(askew[0])} starts a box at no multiple of {alignment} bytes into {what}"
            raise KernelError(Verdict.MISALIGNED, message, instruction)


def build_replace(
    decoder: Decoder, instruction: Instruction, name: str, space: str | None, width: str
) -> None:
    assert LAYOUT.fields
    kind, offset = LAYOUT.fields[name][:2]
    address, *ordinal, value = operands_of(instruction, 2 + kind.ndim)
    position, size = sum(map(immediate, ordinal)), kind.base.itemsize
    if not 0 <= position < MOST_DIMENSIONS:
        raise OperandError
    pointer = decoder.pointer(address)
    pointer = pointer._replace(offset=pointer.offset + offset + position * size)
    source = decoder.temporary(
        resize(int(width), 8 * size, signed=False), [decoder.source(value, int(width))]
    )
    reference = Reference(Site(instruction.text, True), space_among([space or ""]), size)

    def step(lanes: Lanes) -> None:
        bits = lanes.gather(lanes.defined(source, "a tensor map", instruction.text))
        reference.write(lanes, reference.at(lanes, pointer), bits, None)

    decoder.steps.append(step)


def build_map_copy(decoder: Decoder, instruction: Instruction) -> None:
    text, (destination, source) = (
        instruction.text,
        map(decoder.pointer, operands_of(instruction, 2, optional=1)),
    )
    reader, writer = (
        Reference(Site(text, False), "shared", WIDEST),
        Reference(Site(text, True), "global", WIDEST),
    )

    def step(lanes: Lanes) -> None:
        leaders = lanes.teams(WARP, text)[:, 0]
        read = locate_maps(lanes, reader, source.addresses(lanes, text)[::WARP], leaders)
        written = locate_maps(lanes, writer, destination.addresses(lanes, text)[::WARP], leaders)
        writer.write(lanes, written, *reader.read(lanes, read))
        lanes.clocks.meet_within(lanes.active_warps())

    decoder.steps.append(step)


TENSOR, TILE = r"async\.bulk\.tensor\.([1-5])d", r"(?:\.tile)?"
FIELD = "|".join(LAYOUT.names or ())
TENSOR_COPY = Spec(build_tensor_copy, results=0, proxy="async")
SPECS: Specs = {
    rf"cp\.{TENSOR}{TILE}\.{TO_SHARED}{TILE}\.{ON_MBARRIER}{HINTS}": TENSOR_COPY,
    rf"cp\.{TENSOR}{TILE}\.{TO_GLOBAL}{TILE}\.bulk_group{HINTS}": TENSOR_COPY,
    rf"cp\.reduce\.{TENSOR}\.{TO_GLOBAL}\.({REDUCTION}){TILE}\.bulk_group{HINTS}": TENSOR_COPY,
    rf"tensormap\.replace\.tile\.({FIELD})(?:\.(global|shared::cta))?\.b1024\.b(32|64)": Spec(
        build_replace, results=0
    ),
    rf"tensormap\.cp_fenceproxy\.{TO_GLOBAL}\.tensormap::generic\.release\.(?:{SCOPE})\.sync\.aligned": Spec(
        build_map_copy, results=0, wait=lambda *_: Rendezvous(None, orders=True)
    ),
}
