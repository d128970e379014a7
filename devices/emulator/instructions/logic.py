"""Logic, shifts, bit fields, moves and selection. Poison is tracked bit by bit through all of them."""

from collections.abc import Sequence

import numpy as np

from tilefuzz.devices.emulator.operation import (
    SIGNED,
    UNSIGNED,
    Bits,
    Compute,
    Forms,
    Operation,
    Taint,
    integer_type,
    moving,
    spread,
    width_of,
)

SCALAR = "([bsuf](?:16|32|64))"
LOGICAL = "(pred|b16|b32|b64)"
# A defined 0 decides an `and`, and a defined 1 decides an `or`.
CONNECTIVES: dict[str, tuple[Compute, Taint]] = {
    "and": (np.bitwise_and, lambda v, p: (p[0] | p[1]) & (v[0] | p[0]) & (v[1] | p[1])),
    "or": (np.bitwise_or, lambda v, p: (p[0] | p[1]) & (~v[0] | p[0]) & (~v[1] | p[1])),
    "xor": (np.bitwise_xor, lambda _, p: p[0] | p[1]),
}
REVERSED_BYTES = np.array([int(f"{byte:08b}"[::-1], 2) for byte in range(256)], np.uint8)


def connective(mnemonic: str, name: str) -> Operation:
    width, (compute, taint) = width_of(name), CONNECTIVES[mnemonic]
    return Operation(compute, width, (width, width), taint)


def unary(function: Compute, name: str) -> Operation:
    width = width_of(name)
    return Operation(function, width, (width,), lambda _, poisons: poisons[0])


def copy(name: str) -> Operation:
    return unary(lambda a: a, name)


def shift(mnemonic: str, name: str) -> Operation:
    width, dtype = width_of(name), integer_type(name)
    function = np.left_shift if mnemonic == "shl" else np.right_shift

    # NumPy, like PTX, shifts everything out when the amount is the width or more.
    def widened(a: Bits, amount: Bits) -> Bits:
        shifted: Bits = function(a.view(dtype), amount)
        return shifted.astype(a.dtype)

    return moving(function if dtype.kind == "u" and width >= 32 else widened, width, (width, 32), 1)


def joined(low: Bits, high: Bits) -> Bits:
    both: Bits = high.astype(np.uint64) << 32 | low
    return both


def funnel_shift(direction: str, mode: str) -> Operation:
    def compute(low: Bits, high: Bits, amount: Bits) -> Bits:
        amount = np.minimum(amount, 32) if mode == "clamp" else amount & 31
        shifted: Bits = joined(low, high) >> (32 - amount if direction == "l" else amount)
        return shifted.astype(np.uint32)

    return moving(compute, 32, (32, 32, 32), 2)


def low_ones(length: Bits, like: Bits) -> Bits:
    ones: Bits = ~(~np.zeros_like(like) << length)
    return ones


def field_operand(operand: Bits, width: int) -> Bits:
    """The ISA keeps a field's position and length below 256. An H100 wraps larger ones in 32 bits only."""
    return operand & 255 if width == 32 else np.minimum(operand, 255)


def extract_field(name: str) -> Operation:
    width = width_of(name)

    def compute(a: Bits, position: Bits, length: Bits) -> Bits:
        position, length = field_operand(position, width), field_operand(length, width)
        mask = low_ones(length, a)
        if name[0] == "u":
            unsigned: Bits = a >> position & mask
            return unsigned
        field = (a.view(SIGNED[width]) >> position).astype(a.dtype) & mask
        negative = (length != 0) & (a >> np.minimum(position + length - 1, width - 1) & 1 != 0)
        extended: Bits = np.where(negative, field | ~mask, field)
        return extended

    return moving(compute, width, (width, 32, 32), 1)


def insert_field(name: str) -> Operation:
    width = width_of(name)

    def compute(field: Bits, into: Bits, position: Bits, length: Bits) -> Bits:
        position = field_operand(position, width)
        mask = low_ones(field_operand(length, width), into) << position
        result: Bits = into & ~mask | field << position & mask
        return result

    return moving(compute, width, (width, width, 32, 32), 2)


def permute(a: Bits, b: Bits, selectors: Bits) -> Bits:
    nibbles = selectors[:, None] >> np.array([0, 4, 8, 12], np.uint32)
    picked = (joined(a, b)[:, None] >> (nibbles & 7) * 8).astype(np.int8)
    result: Bits = np.where(nibbles & 8, picked >> 7, picked).view(np.uint32)[:, 0]
    return result


def look_up(a: Bits, b: Bits, c: Bits, table: Bits) -> Bits:
    result = np.zeros_like(a)
    for row in range(8):
        matches = (a if row & 4 else ~a) & (b if row & 2 else ~b) & (c if row & 1 else ~c)
        result |= matches & -(table >> row & 1)
    return result


def look_up_taint(values: Sequence[Bits], poisons: Sequence[Bits]) -> Bits:
    """A bit is poison if some value of the undefined bits would change it."""
    result, poison = look_up(*values), np.zeros_like(values[0])
    for flips in range(1, 8):
        other = [values[i] ^ poisons[i] if flips >> i & 1 else values[i] for i in range(3)]
        poison |= look_up(other[0], other[1], other[2], values[3]) ^ result
    return poison


def reverse(name: str) -> Operation:
    width = width_of(name)
    return moving(lambda a: REVERSED_BYTES[a.byteswap().view(np.uint8)].view(a.dtype), width, (width,), 1)


def select(name: str) -> Operation:
    width = width_of(name)

    def taint(values: Sequence[Bits], poisons: Sequence[Bits]) -> Bits:
        either = values[0] ^ values[1] | poisons[0] | poisons[1]
        poison: Bits = np.where(values[2], poisons[0], poisons[1]) | either & spread(poisons[2], width)
        return poison

    return Operation(lambda a, b, condition: np.where(condition, a, b), width, (width, width, 1), taint)


def pack(width: int, parts: int) -> Operation:
    """Join parts into one register, as `mov d, {a, b}` does."""

    def compute(*sources: Bits) -> Bits:
        return np.array(sources).T.copy().view(UNSIGNED[width])[:, 0]

    return moving(compute, width, (width // parts,) * parts, parts)


def unpack(width: int, parts: int, part: int) -> Operation:
    """One result of `mov {a, b}, d`."""
    narrow = width // parts
    return moving(lambda a: a.view(UNSIGNED[narrow])[part::parts].copy(), narrow, (width,), 1)


FORMS: Forms = {
    rf"(and|or|xor)\.{LOGICAL}": connective,
    rf"not\.{LOGICAL}": lambda name: unary(np.invert, name),
    r"(shl)\.(b16|b32|b64)": shift,
    r"(shr)\.([bsu](?:16|32|64))": shift,
    r"shf\.([lr])\.(clamp|wrap)\.b32": funnel_shift,
    r"bfe\.([su](?:32|64))": extract_field,
    r"bfi\.(b32|b64)": insert_field,
    r"prmt\.b32": lambda: moving(permute, 32, (32, 32, 32), 2),
    r"lop3\.b32": lambda: Operation(look_up, 32, (32, 32, 32, 32), look_up_taint),
    r"brev\.(b32|b64)": reverse,
    rf"selp\.{SCALAR}": select,
    r"mov\.(pred|[bsuf](?:16|32|64))": copy,
    # All state spaces lie in one address space, so an address is the same in each.
    r"cvta(?:\.to)?\.(?:global|shared|shared::cta|local|const)\.(u32|u64)": copy,
}
