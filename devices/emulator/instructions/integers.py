"""Integer arithmetic."""

from collections.abc import Sequence
from functools import reduce
from operator import or_

import numpy as np

from tilefuzz.devices.emulator.operation import (
    UNSIGNED,
    Bits,
    Compute,
    Forms,
    Operation,
    any_set,
    integer_type,
    paired,
    spread,
    viewed,
    width_of,
)

INTEGER = "([su](?:16|32|64))"
EXTREMES = {"min": np.minimum, "max": np.maximum}
# Below this many lanes, the number of NumPy calls matters more than their work.
FEW_LANES = 64


def carried(_: Sequence[Bits], poisons: Sequence[Bits]) -> Bits:
    """Carries take poison to the higher bits only."""
    poison: Bits = reduce(or_, poisons)
    return poison | -poison


def wrapping(function: Compute, arity: int, name: str) -> Operation:
    width = width_of(name)
    return Operation(function, width, (width,) * arity, carried)


def typed(function: Compute, arity: int, name: str) -> Operation:
    width = width_of(name)
    return Operation(viewed(function, integer_type(name)), width, (width,) * arity)


def rectified(which: str, name: str) -> Operation:
    return typed(lambda a, b: np.maximum(EXTREMES[which](a, b), 0), 2, name)


def multiply(half: str, name: str) -> Operation:
    width, dtype = width_of(name), integer_type(name)
    if half == "lo":
        return wrapping(np.multiply, 2, name)
    if width == 64:
        return Operation(lambda a, b: high_64(a.view(dtype), b.view(dtype)), 64, (64, 64))
    double = UNSIGNED[2 * width]

    def product(a: Bits, b: Bits) -> Bits:
        wide: Bits = a.view(dtype).astype(double)
        wide *= b.view(dtype).astype(double)
        return wide

    if half == "wide":
        return Operation(product, 2 * width, (width, width))
    return Operation(lambda a, b: (product(a, b) >> width).astype(a.dtype), width, (width, width))


def high_64(a: Bits, b: Bits) -> Bits:
    """Give the upper half of the 128-bit product, from the products of 32-bit halves."""
    if len(a) < FEW_LANES:
        products = [x * y >> 64 for x, y in zip(a.tolist(), b.tolist(), strict=True)]
        return np.array(products, a.dtype).view(np.uint64)
    a_high, a_low, b_high, b_low = a >> 32, a & 0xFFFFFFFF, b >> 32, b & 0xFFFFFFFF
    middle = a_high * b_low + ((a_low * b_low).view(np.uint64) >> 32).view(a.dtype)
    high: Bits = a_high * b_high + (middle >> 32) + (a_low * b_high + (middle & 0xFFFFFFFF) >> 32)
    return high.view(np.uint64)


def multiply_24(half: str, name: str) -> Operation:
    dtype = integer_type(name)

    def compute(a: Bits, b: Bits) -> Bits:
        x, y = (((source << 8).view(dtype) >> 8).astype(np.int64) for source in (a, b))
        product: Bits = x * y >> (16 if half == "hi" else 0)
        return product.astype(np.uint32)

    return Operation(compute, 32, (32, 32))


def saturating(function: Compute) -> Operation:
    """Apply a function of two s32 values, and clamp its result to that type."""

    def compute(a: Bits, b: Bits) -> Bits:
        exact: Bits = function(a.view(np.int32), b.view(np.int32), dtype=np.int64)
        return np.clip(exact, -(2**31), 2**31 - 1).astype(np.uint32)

    return Operation(compute, 32, (32, 32))


def absolute_difference(name: str) -> Operation:
    return typed(lambda a, b: np.maximum(a, b) - np.minimum(a, b), 2, name)


def packed_difference(mnemonic: str, name: str, adds: str | None) -> Operation:
    """Give the absolute difference of each half or byte, or add them all to the third source."""
    one = absolute_difference(f"{name[0]}{32 // int(mnemonic[-1])}")

    def compute(a: Bits, b: Bits, c: Bits) -> Bits:
        each = one.compute(a.view(UNSIGNED[one.result]), b.view(UNSIGNED[one.result]))
        result: Bits = each.reshape(len(a), -1).sum(axis=1, dtype=c.dtype) + c if adds else each.view(a.dtype)
        return result

    return Operation(compute, 32, (32, 32, 32))


def with_addend(term: Operation, sat: str | None = None) -> Operation:
    """Add a third source to the result of an operation, as `mad` does to that of `mul`."""
    first, add = term.compute, saturating(np.add).compute if sat else np.add
    return Operation(
        lambda a, b, c: add(first(a, b), c),
        term.result,
        (*term.sources, term.result),
        None if sat else term.taint,
    )


def quotient(a: Bits, b: Bits) -> Bits:
    """Divide, and round toward zero."""
    if a.itemsize < 8 and len(a) >= FEW_LANES:
        # Rounding to float64 never carries a quotient of such integers past a whole number.
        result: Bits = (a / b).astype(np.int64).astype(a.dtype)
    else:
        result = (a - np.fmod(a, b)) // b
    return result


def divide(mnemonic: str, name: str) -> Operation:
    function = np.fmod if mnemonic == "rem" else np.floor_divide if name[0] == "u" else quotient
    operation = typed(function, 2, name)
    return operation._replace(undefined=lambda _, divisor: np.logical_not(divisor))


def count_ones(name: str) -> Operation:
    return Operation(lambda a: np.bitwise_count(a).astype(np.uint32), 32, (width_of(name),))


def count_leading_zeros(name: str) -> Operation:
    def compute(a: Bits) -> Bits:
        for distance in (1, 2, 4, 8, 16, 32):
            a = a | a >> distance
        zeros: Bits = np.bitwise_count(~a)
        return zeros.astype(np.uint32)

    return Operation(compute, 32, (width_of(name),))


def find_top_bit(as_shift: str | None, name: str) -> Operation:
    """The position of the highest bit that is not a sign bit, or all ones if there is none."""
    width, count = width_of(name), count_leading_zeros(name).compute

    def compute(a: Bits) -> Bits:
        zeros = count(np.where(a.view(integer_type(name)) < 0, ~a, a))
        return np.where(zeros == width, np.uint32(0xFFFFFFFF), zeros if as_shift else width - 1 - zeros)

    return Operation(compute, 32, (width,))


def find_set_bit(mask: Bits, base: Bits, offset: Bits) -> Bits:
    """Find the set bit that is `offset` such bits up or down from `base`, which counts as the first."""
    positions, count = np.arange(32, dtype=np.uint32), offset.view(np.int32).astype(np.int64)[:, None]
    on_the_way = np.sign(positions.astype(np.int64) - base[:, None])
    counted = (mask[:, None] >> positions & 1 != 0) & ((on_the_way == 0) | (on_the_way == np.sign(count)))
    upward = counted.cumsum(axis=1)
    ranks = np.where(count < 0, upward[:, -1:] + 1 - upward, upward)
    found = counted & (ranks == np.maximum(np.abs(count), 1))
    return np.where(found.any(axis=1), found.argmax(axis=1), -1).astype(np.uint32)


def dot_product(terms: int, half: str, a_sign: str, b_sign: str) -> Operation:
    """`dp4a` multiplies four bytes by four bytes, and `dp2a` two halves by two bytes."""
    first = 2 if half == "hi" else 0
    a_type, b_type = integer_type(f"{a_sign}{32 // terms}"), integer_type(f"{b_sign}8")

    def compute(a: Bits, b: Bits, c: Bits) -> Bits:
        factors = a.view(a_type).reshape(-1, terms), b.view(b_type).reshape(-1, 4)[:, first : first + terms]
        total: Bits = np.einsum("ij,ij->i", *factors, dtype=np.int32).view(np.uint32) + c
        return total

    def taint(_: Sequence[Bits], poisons: Sequence[Bits]) -> Bits:
        # NVRTC leaves the two bytes that `dp2a` passes over undefined.
        used = np.uint32((1 << 8 * terms) - 1 << 8 * first)
        return spread(any_set([poisons[0], poisons[1] & used, poisons[2]]), 32)

    return Operation(compute, 32, (32, 32, 32), taint)


FORMS: Forms = {
    rf"add\.{INTEGER}": lambda name: wrapping(np.add, 2, name),
    r"add\.([su]16)x2": lambda name: paired(wrapping(np.add, 2, name)),
    rf"sub\.{INTEGER}": lambda name: wrapping(np.subtract, 2, name),
    r"neg\.(s16|s32|s64)": lambda name: wrapping(np.negative, 1, name),
    r"abs\.(s16|s32|s64)": lambda name: typed(np.abs, 1, name),
    rf"(min|max)\.{INTEGER}": lambda which, name: typed(EXTREMES[which], 2, name),
    r"(min|max)\.([su]16)x2": lambda which, name: paired(typed(EXTREMES[which], 2, name)),
    r"(add|sub)\.sat\.s32": lambda which: saturating(np.add if which == "add" else np.subtract),
    r"(min|max)\.(?:relu\.s32|s32\.relu)": lambda which: rectified(which, "s32"),
    r"(min|max)\.(?:relu\.s16x2|s16x2\.relu)": lambda which: paired(rectified(which, "s16")),
    rf"mul\.(lo|hi|wide(?!\..64))\.{INTEGER}": multiply,
    rf"mad\.(lo|hi|wide(?!\..64))\.{INTEGER}": lambda *groups: with_addend(multiply(*groups)),
    r"mad\.hi\.sat\.s32": lambda: with_addend(multiply("hi", "s32"), ".sat"),
    r"mul24\.(lo|hi)\.([su]32)": multiply_24,
    r"mad24\.(lo|hi)(\.sat)?\.([su]32)": lambda half, sat, name: with_addend(multiply_24(half, name), sat),
    rf"sad\.{INTEGER}": lambda name: with_addend(absolute_difference(name)),
    r"(vabsdiff2|vabsdiff4)\.[su]32\.([su]32)\.\2(\.add)?": packed_difference,
    rf"(div|rem)\.{INTEGER}": divide,
    r"popc\.(b32|b64)": count_ones,
    r"clz\.(b32|b64)": count_leading_zeros,
    r"bfind(\.shiftamt)?\.([su](?:32|64))": find_top_bit,
    r"fns\.b32": lambda: Operation(find_set_bit, 32, (32, 32, 32), undefined=lambda _, base, __: base > 31),
    r"dp4a\.([su])32\.([su])32": lambda *signs: dot_product(4, "lo", *signs),
    r"dp2a\.(lo|hi)\.([su])32\.([su])32": lambda *modifiers: dot_product(2, *modifiers),
}
