"""`wgmma`, with which four warps multiply matrices that descriptors find in shared memory."""

from functools import lru_cache

import numpy as np

from tilefuzz.devices.emulator.clocks import Agent
from tilefuzz.devices.emulator.decoder import (
    Decoder,
    OperandError,
    Rendezvous,
    Spec,
    Specs,
    immediate,
    nothing,
    operands_of,
    result_names,
    whole_warp,
)
from tilefuzz.devices.emulator.instructions.fragments import (
    WIDTHS,
    Accumulator,
    Matrices,
    Sparsity,
    elements,
    fraction_bits,
    from_registers,
    multiply,
    numbers,
)
from tilefuzz.devices.emulator.instructions.tensors import swizzled
from tilefuzz.devices.emulator.lanes import Lanes, uniform
from tilefuzz.devices.emulator.log import Site
from tilefuzz.devices.emulator.memory import WIDEST
from tilefuzz.devices.emulator.operation import Bits
from tilefuzz.devices.emulator.references import Reference
from tilefuzz.devices.emulator.shape import WARP, WARPGROUP
from tilefuzz.devices.emulator.syntax import Instruction

ROWS = 64
DEPTH_BYTES = 32
# By the top two bits of a descriptor, the bytes within which pieces change places.
DESCRIPTOR_SPANS = (16, 128, 64, 32)


@lru_cache(maxsize=4096)
def pieces_of(descriptor: int, rows: int, depth: int, is_transposed: bool) -> Bits:
    """Give the low address bits of the pieces of a matrix `depth` bytes deep: by row, or by depth."""
    start, leading, stride = ((descriptor >> shift & 0x3FFF) * WIDEST for shift in (0, 16, 32))
    span = DESCRIPTOR_SPANS[descriptor >> 62]
    line, piece = np.ogrid[: depth // 2, : rows // 8] if is_transposed else np.ogrid[:rows, : depth // WIDEST]
    if is_transposed and span == WIDEST:
        leading, stride = stride, leading
    along = piece * WIDEST % span + piece * WIDEST // span * leading
    addresses = start + line % 8 * span + line // 8 * stride + along
    return swizzled(addresses.reshape(-1), span, descriptor >> 49 & 7)


def shared_base(lanes: Lanes, low_bits: int) -> int:
    """Give the base of the shared variable that has these low address bits, or else of dynamic memory."""
    shared = ((base, region) for base, region in lanes.regions.items() if region.space == "shared")
    return next((base for base, region in shared if 0 <= low_bits - region.skew < region.size), 0)


class SharedMatrix:
    """An operand in shared memory. Each warp stands for its own rows of A, and for a share of all of B."""

    def __init__(
        self, descriptor: str, name: str, shape: tuple[int, int], is_transposed: bool, instruction: str
    ) -> None:
        self.descriptor, self.name, self.is_transposed = descriptor, name, is_transposed
        self.rows, self.depth = rows, depth = shape
        self.reference = Reference(
            Site(instruction, False, Agent.PRODUCT, Agent.ASYNC_FENCE), "shared", WIDEST
        )
        position = np.arange(rows * depth // WIDEST)
        row = position % (rows // 8) * 8 if is_transposed else position * WIDEST // depth
        self.readers = row * 4 // rows * WARP

    def read(self, lanes: Lanes, leaders: Bits) -> Matrices:
        held = lanes.defined(self.descriptor, "a matrix descriptor", self.reference.site.instruction)
        descriptors = held.take(leaders).tolist()
        found = {
            each: pieces_of(each, self.rows, self.depth, self.is_transposed) for each in set(descriptors)
        }
        found = {each: low + shared_base(lanes, (each & 0x3FFF) * WIDEST) for each, low in found.items()}
        addresses = np.concatenate([found[each] for each in descriptors])
        span = self.reference.locate(lanes, addresses, (leaders[:, None] + self.readers).reshape(-1))
        bits, poison = self.reference.read(lanes, span)
        values = self.arranged(numbers(elements(bits, self.name), self.name), len(leaders))
        return Matrices(
            values, None if poison is None else self.arranged(elements(poison, self.name), len(leaders)) != 0
        )

    def arranged(self, flat: Bits, groups: int) -> Bits:
        if self.is_transposed:
            return flat.reshape(groups, -1, self.rows).transpose(0, 2, 1)
        return flat.reshape(groups, self.rows, -1)


def build_product(
    decoder: Decoder, instruction: Instruction, sparse: str | None, size: str, depth: str, *types: str
) -> None:
    text, columns, width = instruction.text, int(size), WIDTHS[types[1]]
    depth_bytes, extra = (2 * DEPTH_BYTES, 2) if sparse else (DEPTH_BYTES, 0)
    if columns % 8 or WIDTHS[types[2]] != width or int(depth) * width != 8 * depth_bytes:
        raise OperandError
    d, a, b, *metadata, keeps = operands_of(instruction, 4 + extra, optional=4)
    sparsity = Sparsity(decoder, metadata, types[1], int(depth)) if sparse else None
    is_held, flags = isinstance(a, list), list(map(immediate, instruction.operands[4 + extra :]))
    if len(flags) != (0 if types[0] == "s32" else 2 if width != 16 else 4 - is_held):
        raise OperandError
    negates, turns = (flags[0] != flags[1]) if flags else False, [False, False, *map(bool, flags[2:])]
    accumulator = Accumulator(types[0], 2)
    results, adds = result_names(d, 32, accumulator.registers(columns)), decoder.source(keeps, 1)
    fragment = decoder.sources(a, 32, 4) if is_held else []
    left = (
        None
        if is_held
        else SharedMatrix(decoder.source(a, 64), types[1], (ROWS, DEPTH_BYTES), turns[-2], text)
    )
    right = SharedMatrix(decoder.source(b, 64), types[2], (columns, depth_bytes), turns[-1], text)
    saturates = "satfinite" in instruction.opcode

    def step(lanes: Lanes) -> None:
        leaders = lanes.teams(WARPGROUP, text)[:, 0]
        accumulates = uniform(lanes.defined(adds, "a product's scale", text)[leaders].repeat(WARPGROUP))
        if left:
            first = left.read(lanes, leaders)
        else:
            values, undefined = from_registers(lanes, fragment, types[1], 2)
            shape = len(leaders), ROWS, -1
            first = Matrices(values.reshape(shape), None if undefined is None else undefined.reshape(shape))
        first = sparsity.expand(lanes, first) if sparsity else first
        total = multiply(
            first._replace(values=-first.values) if negates else first, right.read(lanes, leaders)
        )
        if accumulates:
            total = accumulator.add(lanes, results, total)
        accumulator.assign(lanes, results, total, fraction_bits(types[1]), saturates=saturates)

    decoder.steps.append(step)


def whole_warpgroup(*_: object) -> Rendezvous:
    return Rendezvous(None, WARPGROUP)


INPUT = r"\.(b?f16|tf32|e4m3|e5m2|[su]8)"
SPECS: Specs = {
    r"wgmma\.mma_async(\.sp)?\.sync\.aligned\.m64n([1-9]\d{0,2})k(8|16|32|64)(?:\.satfinite)?"
    rf"\.(f16|f32|s32){INPUT}{INPUT}(?:\.satfinite)?": Spec(
        build_product, updates=True, wait=whole_warpgroup, proxy="async"
    ),
    # Their steps come from `accumulators.py`, which follows the registers of a whole kernel.
    r"wgmma\.(?:fence|commit_group|wait_group)\.sync\.aligned": Spec(nothing, results=0, wait=whole_warp),
}
