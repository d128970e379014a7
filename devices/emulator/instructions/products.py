"""`mma`, with which a warp multiplies matrices that it holds in registers."""

import re

from tilefuzz.devices.emulator.decoder import (
    Decoder,
    OperandError,
    Spec,
    Specs,
    operands_of,
    result_names,
    whole_warp,
)
from tilefuzz.devices.emulator.instructions.fragments import (
    WIDTHS,
    Accumulator,
    Sparsity,
    fraction_bits,
    from_registers,
    multiply,
)
from tilefuzz.devices.emulator.lanes import Lanes
from tilefuzz.devices.emulator.shape import WARP
from tilefuzz.devices.emulator.syntax import Instruction

TYPE = "|".join(WIDTHS)
SUMS = {"f16", "f32", "f64", "s32"}


def build_product(
    decoder: Decoder, instruction: Instruction, sparse: str | None, rows: str, depth: str
) -> None:
    qualifiers, down = instruction.opcode.split("."), int(rows) // 8
    types = [each for each in qualifiers if re.fullmatch(TYPE, each)]
    if len(types) != 4 or WIDTHS[types[1]] != WIDTHS[types[2]] or not {types[0], types[3]} <= SUMS:
        raise OperandError
    width = max(WIDTHS[types[1]], 32)
    across, rest = divmod(int(depth) * WIDTHS[types[1]], 4 * width)
    if rest or not across or (sparse and (down, across) not in ((2, 2), (2, 4))):
        raise OperandError
    result, addend = Accumulator(types[0], down), Accumulator(types[3], down)
    d, a, b, c, *metadata = operands_of(instruction, 6 if sparse else 4)
    sparsity = Sparsity(decoder, metadata, types[1], int(depth)) if sparse else None
    results = result_names(d, result.width, result.registers(8))
    lefts, rights = (
        decoder.sources(a, width, across if sparse else down * across),
        decoder.sources(b, width, across),
    )
    addends = decoder.sources(c, addend.width, addend.registers(8))
    fraction, saturates = fraction_bits(types[1]), "satfinite" in qualifiers

    def step(lanes: Lanes) -> None:
        lanes.teams(WARP, instruction.text)
        left, right = from_registers(lanes, lefts, types[1], down), from_registers(lanes, rights, types[2], 1)
        product = multiply(sparsity.expand(lanes, left) if sparsity else left, right)
        result.assign(lanes, results, addend.add(lanes, addends, product), fraction, saturates=saturates)

    decoder.steps.append(step)


SHAPE = r"m(8|16)n8k(4|8|16|32|64)\.row\.col"
SPECS: Specs = {
    rf"mma(\.sp(?:::ordered_metadata)?)?\.sync\.aligned\.{SHAPE}(?:\.(?:satfinite|rn|{TYPE}))+": Spec(
        build_product, wait=whole_warp
    )
}
