"""Logic, shifts, bit fields, moves and selection. Poison is tracked bit by bit through all of them."""

from collections.abc import Sequence
from functools import cache, reduce
from operator import and_, or_, xor

import numpy as np

from tilefuzz.devices.emulator.operation import (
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
ALL_ONES = {size: np.array(256**size - 1, UNSIGNED[8 * size]) for size in (4, 8)}
REVERSED_BYTES = np.array([int(f"{byte:08b}"[::-1], 2) for byte in range(256)], np.uint8)

# For each mode of `prmt`, the plain selector that each value of the low two bits stands for.
PERMUTE_MODES = {
    "f4e": (0x3210, 0x4321, 0x5432, 0x6543),
    "b4e": (0x5670, 0x6701, 0x7012, 0x0123),
    "rc8": (0x0000, 0x1111, 0x2222, 0x3333),
    "ecl": (0x3210, 0x3211, 0x3222, 0x3333),
    "ecr": (0x0000, 0x1110, 0x2210, 0x3210),
    "rc16": (0x1010, 0x3232, 0x1010, 0x3232),
}


def connective(mnemonic: str, name: str) -> Operation:
    width, (compute, taint) = width_of(name), CONNECTIVES[mnemonic]
    return Operation(compute, width, (width, width), taint)


def unary(function: Compute, name: str) -> Operation:
    width = width_of(name)
    return Operation(function, width, (width,), lambda _, poisons: poisons[0])


def logical_not(name: str) -> Operation:
    width = width_of(name)
    return Operation(lambda a: (a == 0).astype(a.dtype), width, (width,))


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
        amount = limited(amount, mode)
        shifted: Bits = joined(low, high) >> (32 - amount if direction == "l" else amount)
        return shifted.astype(np.uint32)

    return moving(compute, 32, (32, 32, 32), 2)


def low_ones(length: Bits, like: Bits) -> Bits:
    ones: Bits = ~(ALL_ONES[like.itemsize] << length)
    return ones


def extend_low_bits(a: Bits, length: Bits, name: str) -> Bits:
    """Extend the lowest `length` bits as the type says. No bits at all give zero."""
    mask = low_ones(length, a)
    if name[0] == "u":
        return a & mask
    top = mask ^ mask >> 1
    extended: Bits = (a & mask ^ top) - top
    return extended


def limited(amount: Bits, mode: str) -> Bits:
    limit: Bits = np.minimum(amount, 32) if mode == "clamp" else amount & 31
    return limit


def extend(mode: str, name: str) -> Operation:
    return moving(lambda a, length: extend_low_bits(a, limited(length, mode), name), 32, (32, 32), 1)


def bit_mask(mode: str) -> Operation:
    def compute(position: Bits, length: Bits) -> Bits:
        return low_ones(limited(length, mode), length) << limited(position, mode)

    return Operation(compute, 32, (32, 32))


def field_operand(operand: Bits, width: int) -> Bits:
    """The ISA keeps a field's position and length below 256. An H100 wraps larger ones in 32 bits only."""
    return operand & 255 if width == 32 else np.minimum(operand, 255)


def extract_field(name: str) -> Operation:
    width, shifted = width_of(name), shift("shr", name).compute

    def compute(a: Bits, position: Bits, length: Bits) -> Bits:
        return extend_low_bits(shifted(a, field_operand(position, width)), field_operand(length, width), name)

    return moving(compute, width, (width, 32, 32), 1)


def insert_field(name: str) -> Operation:
    width = width_of(name)

    def compute(field: Bits, into: Bits, position: Bits, length: Bits) -> Bits:
        position = field_operand(position, width)
        mask = low_ones(field_operand(length, width), into) << position
        result: Bits = into & ~mask | field << position & mask
        return result

    return moving(compute, width, (width, width, 32, 32), 2)


@cache
def byte_moves(selector: int) -> list[tuple[int, Compute, Bits, Bits]]:
    """Plan a `prmt` that copies no sign: a source, a shift and a mask for the bytes that move alike."""
    masks: dict[tuple[int, int], int] = {}
    for byte in range(4):
        source, origin = divmod(selector >> 4 * byte & 7, 4)
        move = source, 8 * (byte - origin)
        masks[move] = masks.get(move, 0) | 255 << 8 * byte
    return [
        (source, np.left_shift if up > 0 else np.right_shift, np.array(abs(up), "u4"), np.array(mask, "u4"))
        for (source, up), mask in masks.items()
    ]


def permute(a: Bits, b: Bits, selectors: Bits) -> Bits:
    selector = int(selectors[0])
    if np.count_nonzero(selectors != selector):
        nibbles = selectors[:, None] >> np.array([0, 4, 8, 12], np.uint32)
        picked = (joined(a, b)[:, None] >> (nibbles & 7) * 8).astype(np.int8)
        return np.where(nibbles & 8, picked >> 7, picked).view(np.uint32)[:, 0]
    moves = byte_moves(selector & 0x7777)
    result: Bits = reduce(or_, [move(b if source else a, by) & mask for source, move, by, mask in moves])
    if signs := sum(1 << 8 * byte for byte in range(4) if selector >> 4 * byte & 8):
        result = result & 0xFFFFFFFF - 255 * signs | (result >> 7 & signs) * 255
    return result


def permute_in_mode(mode: str) -> Operation:
    selectors = np.array(PERMUTE_MODES[mode], np.uint32)
    return moving(lambda a, b, choice: permute(a, b, selectors[choice & 3]), 32, (32, 32, 32), 2)


@cache
def monomials(table: int) -> list[list[int]]:
    """Write a truth table as an exclusive or of products, each a list of sources. The empty one is true."""
    rows = [row for row in range(8) if table >> row & 1]
    odd = [term for term in range(8) if sum(row & term == row for row in rows) % 2]
    return [[source for source in range(3) if term & 4 >> source] for term in odd]


def look_up(a: Bits, b: Bits, c: Bits, table: Bits) -> Bits:
    """The table is an immediate, so every lane has the same."""
    sources = a, b, c
    terms = [
        reduce(and_, [sources[source] for source in term]) if term else ~np.zeros_like(a)
        for term in monomials(int(table[0]) & 255)
    ]
    result: Bits = reduce(xor, terms) if terms else np.zeros_like(a)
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
    narrow, wide = UNSIGNED[width // parts], UNSIGNED[width]

    def compute(*sources: Bits) -> Bits:
        interleaved = np.empty(len(sources[0]) * parts, narrow)
        for part, source in enumerate(sources):
            interleaved[part::parts] = source
        return interleaved.view(wide)

    return moving(compute, width, (width // parts,) * parts, parts)


def unpack(width: int, parts: int, part: int) -> Operation:
    """One result of `mov {a, b}, d`."""
    narrow = width // parts
    return moving(lambda a: a.view(UNSIGNED[narrow])[part::parts].copy(), narrow, (width,), 1)


FORMS: Forms = {
    rf"(and|or|xor)\.{LOGICAL}": connective,
    rf"not\.{LOGICAL}": lambda name: unary(np.invert, name),
    r"cnot\.(b16|b32|b64)": logical_not,
    r"(shl)\.(b16|b32|b64)": shift,
    r"(shr)\.([bsu](?:16|32|64))": shift,
    r"shf\.([lr])\.(clamp|wrap)\.b32": funnel_shift,
    r"bfe\.([su](?:32|64))": extract_field,
    r"bfi\.(b32|b64)": insert_field,
    r"szext\.(clamp|wrap)\.([su]32)": extend,
    r"bmsk\.(clamp|wrap)\.b32": bit_mask,
    r"prmt\.b32": lambda: moving(permute, 32, (32, 32, 32), 2),
    rf"prmt\.b32\.({'|'.join(PERMUTE_MODES)})": permute_in_mode,
    r"lop3\.b32": lambda: Operation(look_up, 32, (32, 32, 32, 32), look_up_taint),
    r"brev\.(b32|b64)": reverse,
    rf"selp\.{SCALAR}": select,
    r"mov\.(pred|[bsuf](?:16|32|64))": copy,
    # All state spaces lie in one address space, so an address is the same in each.
    r"cvta(?:\.to)?\.(?:global|shared|shared::cta|local|const)\.(u32|u64)": copy,
}
