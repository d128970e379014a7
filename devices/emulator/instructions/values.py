"""Decode the instructions that compute a value from registers alone, as the groups' `FORMS` describe them."""

import re
from functools import cache

import numpy as np

from tilefuzz.devices.emulator.decoder import Decoder, OperandError, Spec, Specs, operands_of, register
from tilefuzz.devices.emulator.instructions import comparisons, conversions, floats, integers, logic
from tilefuzz.devices.emulator.instructions.specials import clock_step
from tilefuzz.devices.emulator.operation import Bits, Forms, Operation, resize
from tilefuzz.devices.emulator.ptx import CLOCKS
from tilefuzz.devices.emulator.syntax import Instruction, Operand, Register, Special

FORMS = integers.FORMS | logic.FORMS | floats.FORMS | comparisons.FORMS | conversions.FORMS
CARRY = Register("carry", 1)


def find(forms: Forms, opcode: str) -> Operation | None:
    for pattern, build in forms.items():
        if match := re.fullmatch(pattern, opcode):
            return build(*match.groups())
    return None


@cache
def operation_for(opcode: str) -> Operation | None:
    return find(FORMS, opcode)


@cache
def three_source_operation_for(opcode: str) -> Operation | None:
    return find(floats.THREE_SOURCE_FORMS, opcode)


def build_operation(decoder: Decoder, instruction: Instruction) -> None:
    opcode, operation = instruction.opcode, operation_for(instruction.opcode)
    operation = operation or three_source_operation_for(opcode)
    assert operation
    first, *rest = instruction.operands or [0]
    if type(first) is Register and len(rest) == len(operation.sources) and type(rest[0]) in (Register, int):
        decoder.apply(operation, first, rest)
        return
    match instruction.operands:
        case [Register() as result, list(parts)] if is_packing(opcode, operation, parts):
            decoder.apply(logic.pack(operation.result, len(parts)), result, parts)
        case [Register(name, width), Special(clock)] if clock in CLOCKS and opcode.startswith("mov"):
            decoder.steps.append(clock_step(name, width))
        case [Register() as result, a, b, c] if three := three_source_operation_for(opcode):
            decoder.apply(three, result, [a, b, c])
        case [Register() as result, *sources]:
            decoder.apply(operation, result, sources)
        case [list(parts), source] if is_packing(opcode, operation, parts):
            for index, part in enumerate(parts):
                decoder.apply(logic.unpack(operation.result, len(parts), index), register(part), [source])
        case [[Register() as low, Register() as high], a, b] if re.fullmatch("setp.*x2", opcode):
            decoder.apply(operation, low, [a, b])
            upper = [decoder.temporary(logic.unpack(32, 2, 1), [decoder.source(pair, 32)]) for pair in (a, b)]
            wide = [decoder.temporary(resize(16, 32, signed=False), [half]) for half in upper]
            decoder.apply(operation, high, [Register(name, 32) for name in wide])
        case [[Register() as holds, Register() as fails], a, b] if opcode.startswith("setp"):
            decoder.apply(operation, holds, [a, b])
            decoder.apply(logic.unary(np.invert, "pred"), fails, [holds])
        case _:
            raise OperandError


def is_packing(opcode: str, operation: Operation, parts: list[Operand]) -> bool:
    return opcode.startswith("mov.b") and len(parts) in (1, 2, 4) and operation.result >= 8 * len(parts)


def build_vector_move(decoder: Decoder, instruction: Instruction, name: str | None) -> None:
    """A register of 128 bits is a vector of two."""
    results, sources = operands_of(instruction, 2)
    if not (isinstance(results, list) and isinstance(sources, list) and len(results) == len(sources)):
        raise OperandError
    copy = logic.copy(name or f"b{128 // len(results)}")
    held = [decoder.temporary(copy, [decoder.source(source, copy.result)]) for source in sources]
    for result, each in zip(results, held, strict=True):
        decoder.apply(copy, register(result), [Register(each, copy.result)])


def carried(mnemonic: str, width: int) -> tuple[Operation, Operation]:
    """Give the sum or difference of two numbers and a carry or borrow, and the carry that comes out."""

    def value(a: Bits, b: Bits, carry: Bits) -> Bits:
        result: Bits = a - b - carry if mnemonic == "sub" else a + b + carry
        return result

    def carries(a: Bits, b: Bits, carry: Bits) -> Bits:
        limit = b if mnemonic == "sub" else a
        seen = a if mnemonic == "sub" else value(a, b, carry)
        return np.where(carry, seen <= limit, seen < limit)

    return Operation(value, width, (width, width, 1)), Operation(carries, 1, (width, width, 1))


def build_carry(
    decoder: Decoder, instruction: Instruction, mnemonic: str, half: str | None, name: str
) -> None:
    width, takes_carry = int(name[1:]), instruction.opcode[3] == "c"
    if (mnemonic == "mad") != bool(half):
        raise OperandError
    result, *operands = operands_of(instruction, 4 if half else 3)
    sources = [decoder.source(operand, width) for operand in operands]
    if half:
        sources[:2] = [decoder.temporary(integers.multiply(half, name), sources[:2])]
    sources.append(decoder.source(CARRY if takes_carry else 0, 1))
    value, carries = carried(mnemonic, width)
    total = decoder.temporary(value, sources)
    if ".cc" in instruction.opcode:
        decoder.apply(carries, CARRY, list(map(Register, sources, carries.sources)))
    decoder.apply(logic.copy(name), register(result), [Register(total, width)])


def build_policy(decoder: Decoder, instruction: Instruction) -> None:
    """A cache policy changes no value, so any number will do."""
    result, *_ = instruction.operands or [0]
    decoder.apply(logic.copy("b64"), register(result), [0])


def build_address_copy(decoder: Decoder, instruction: Instruction) -> None:
    result, address = operands_of(instruction, 2)
    decoder.apply(logic.copy("b64"), register(result), [address])


OPERATION = Spec(build_operation)
HALF_AND_TYPE = r"(?:\.(lo|hi))?{}\.([su](?:32|64))"
SPECS: Specs = {
    r"mov(?:\.v[24]\.([bsuf](?:16|32|64))|\.b128)": Spec(build_vector_move),
    "(add|sub|mad)" + HALF_AND_TYPE.format(r"\.cc"): Spec(build_carry, implicit_writes=(CARRY,)),
    "(add|sub|mad)c" + HALF_AND_TYPE.format(""): Spec(build_carry, implicit_reads=(CARRY,)),
    "(add|sub|mad)c" + HALF_AND_TYPE.format(r"\.cc"): Spec(
        build_carry, implicit_reads=(CARRY,), implicit_writes=(CARRY,)
    ),
    r"createpolicy\..*\.b64": Spec(build_policy),
    r"cvta(?:\.to)?\.(?:param|shared::cluster)\.u64": Spec(build_address_copy),
}
