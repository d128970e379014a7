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
    integer_type,
    paired,
    viewed,
    width_of,
)

INTEGER = "([su](?:16|32|64))"
EXTREMES = {"min": np.minimum, "max": np.maximum}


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
        wide: Bits = a.view(dtype).astype(double) * b.view(dtype).astype(double)
        return wide

    if half == "wide":
        return Operation(product, 2 * width, (width, width))
    return Operation(lambda a, b: (product(a, b) >> width).astype(a.dtype), width, (width, width))


def high_64(a: Bits, b: Bits) -> Bits:
    high: Bits = (a.astype(object) * b.astype(object) >> 64) % 2**64
    return high.astype(np.uint64)


def multiply_add(half: str, name: str) -> Operation:
    product = multiply(half, name)
    times = product.compute
    return product._replace(
        compute=lambda a, b, c: times(a, b) + c, sources=(*product.sources, product.result)
    )


def quotient(a: Bits, b: Bits) -> Bits:
    """Divide, and round toward zero."""
    result: Bits = (a - np.fmod(a, b)) // b
    return result


def divide(mnemonic: str, name: str) -> Operation:
    operation = typed(quotient if mnemonic == "div" else np.fmod, 2, name)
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


def dot_product(terms: int, half: str, a_sign: str, b_sign: str) -> Operation:
    """`dp4a` multiplies four bytes by four bytes, and `dp2a` two halves by two bytes."""
    first = 2 if half == "hi" else 0
    a_type, b_type = integer_type(f"{a_sign}{32 // terms}"), integer_type(f"{b_sign}8")

    def compute(a: Bits, b: Bits, c: Bits) -> Bits:
        factors = b.view(b_type).reshape(-1, 4)[:, first : first + terms].astype(np.int64)
        total: Bits = (a.view(a_type).reshape(-1, terms) * factors).sum(axis=1).astype(np.uint32) + c
        return total

    return Operation(compute, 32, (32, 32, 32))


FORMS: Forms = {
    rf"add\.{INTEGER}": lambda name: wrapping(np.add, 2, name),
    r"add\.([su]16)x2": lambda name: paired(wrapping(np.add, 2, name)),
    rf"sub\.{INTEGER}": lambda name: wrapping(np.subtract, 2, name),
    r"neg\.(s16|s32|s64)": lambda name: wrapping(np.negative, 1, name),
    r"abs\.(s16|s32|s64)": lambda name: typed(np.abs, 1, name),
    rf"(min|max)\.{INTEGER}": lambda which, name: typed(EXTREMES[which], 2, name),
    r"(min|max)\.([su]16)x2": lambda which, name: paired(typed(EXTREMES[which], 2, name)),
    r"(min|max)\.relu\.(s32)": rectified,
    r"(min|max)\.relu\.(s16)x2": lambda which, name: paired(rectified(which, name)),
    rf"mul\.(lo|hi|wide(?!\..64))\.{INTEGER}": multiply,
    rf"mad\.(lo|hi|wide(?!\..64))\.{INTEGER}": multiply_add,
    rf"(div|rem)\.{INTEGER}": divide,
    r"popc\.(b32|b64)": count_ones,
    r"clz\.(b32|b64)": count_leading_zeros,
    r"bfind(\.shiftamt)?\.([su](?:32|64))": find_top_bit,
    r"dp4a\.([su])32\.([su])32": lambda *signs: dot_product(4, "lo", *signs),
    r"dp2a\.(lo|hi)\.([su])32\.([su])32": lambda *modifiers: dot_product(2, *modifiers),
}
