"""`ldmatrix`, `stmatrix` and `movmatrix`, with which a warp moves 8 by 8 matrices of 16-bit elements.

Lane `8 * m + r` names row `r` of matrix `m`, and counts as the thread that accesses it. In registers, four
lanes hold a row, or a column if the matrix is transposed.
"""

import numpy as np

from tilefuzz.devices.emulator.decoder import Decoder, Spec, Specs, operands_of, result_names, whole_warp
from tilefuzz.devices.emulator.faults import UndefinedUseError
from tilefuzz.devices.emulator.lanes import Lanes
from tilefuzz.devices.emulator.log import Site
from tilefuzz.devices.emulator.memory import WIDEST
from tilefuzz.devices.emulator.operation import Bits
from tilefuzz.devices.emulator.references import Pointer, Reference, Span, words
from tilefuzz.devices.emulator.shape import WARP
from tilefuzz.devices.emulator.syntax import Instruction

ROWS = 8


def transposed(matrices: Bits) -> Bits:
    return np.ascontiguousarray(matrices.view(np.uint16).reshape(-1, ROWS, ROWS).transpose(0, 2, 1))


def locate_rows(lanes: Lanes, reference: Reference, pointer: Pointer, count: int) -> Span:
    """Find the rows, ordered by matrix, then by warp. The other lanes' addresses may be undefined."""
    text = reference.site.instruction
    who = lanes.teams(WARP, text).reshape(-1, WARP // ROWS, ROWS)[:, :count].transpose(1, 0, 2).reshape(-1)
    if pointer.base in lanes.poison and len(spoilt := lanes.poison[pointer.base][who].nonzero()[0]):
        name = lanes.shape.name(lanes.first + int(who[spoilt[0]]))
        raise UndefinedUseError("an address", name, text)
    return reference.locate(lanes, lanes.values[pointer.base].take(who).astype(np.int64), who, pointer.offset)


def build_move(decoder: Decoder, instruction: Instruction, verb: str) -> None:
    qualifiers, stores = instruction.opcode.split("."), verb == "st"
    count = next(int(each[1]) for each in qualifiers if each[0] == "x")
    turn = transposed if "trans" in qualifiers else np.asarray
    operands = operands_of(instruction, 2)
    pointer, data = decoder.pointer(operands[not stores]), operands[stores]
    names = decoder.sources(data, 32, count) if stores else result_names(data, 32, count)
    reference = Reference(Site(instruction.text, stores, speculative=not stores), "shared", WIDEST)

    def registers(rows: Bits) -> Bits:
        return turn(rows).view(np.uint32).reshape(count, -1)

    def load(lanes: Lanes) -> None:
        bits, poison = reference.read(lanes, locate_rows(lanes, reference, pointer, count))
        lanes.assign_rows(names, registers(bits), None if poison is None else registers(poison))

    def store(lanes: Lanes) -> None:
        span, (bits, poison) = locate_rows(lanes, reference, pointer, count), lanes.stacked(names)
        reference.write(
            lanes, span, words(turn(bits), WIDEST), None if poison is None else words(turn(poison), WIDEST)
        )

    decoder.steps.append(store if stores else load)


def build_transpose(decoder: Decoder, instruction: Instruction) -> None:
    result, source = operands_of(instruction, 2)
    results, sources = result_names(result, 32), [decoder.source(source, 32)]

    def turn(register: Bits) -> Bits:
        return transposed(register).view(np.uint32).reshape(1, -1)

    def step(lanes: Lanes) -> None:
        lanes.teams(WARP, instruction.text)
        bits, poison = lanes.stacked(sources)
        lanes.assign_rows(results, turn(bits), None if poison is None else turn(poison))

    decoder.steps.append(step)


# The qualifiers come in any order.
MOVE = r"matrix\.sync\.aligned(?=.*\.m8n8)(?=.*\.x[124])(?:\.(?:m8n8|x[124]|trans|shared(?:::cta)?))+\.b16"
SPECS: Specs = {
    f"(ld){MOVE}": Spec(build_move, wait=whole_warp),
    f"(st){MOVE}": Spec(build_move, results=0, wait=whole_warp),
    r"movmatrix\.sync\.aligned\.m8n8\.trans\.b16": Spec(build_transpose, wait=whole_warp),
}
