"""Float arithmetic, scalar and packed."""

from collections.abc import Callable
from fractions import Fraction
from math import inf, isfinite

import numpy as np

from tilefuzz.devices.emulator.operation import Bits, Compute, Forms, Operation, moving, paired, viewed
from tilefuzz.devices.emulator.rounding import Format, format_of, saturated, sum_to_odd

FLOAT = "(f32|f64|b?f16(?:x2)?)"
# Only f32 has directed rounding here: float64 has no wider type to be computed in.
MODIFIERS = r"(?:\.(rn|r[zmp](?=.*f32)))?(\.ftz)?(\.sat)?"
NATIVE: dict[str, Compute] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "rcp": np.reciprocal,
    "sqrt": np.sqrt,
}
# Each as `product + addend`. A product of two values of 32 bits or fewer is exact in float64.
TERMS: dict[str, Compute] = {
    "add": lambda a, b: (a, b),
    "sub": lambda a, b: (a, -b),
    "mul": lambda a, b: (a * b, np.copysign(0.0, a * b)),
    "fma": lambda a, b, c: (a * b, c),
}
ARITY = {"add": 2, "sub": 2, "mul": 2, "div": 2, "fma": 3, "rcp": 1, "sqrt": 1}


def shaped(name: str, ftz: str | None, arity: int, build: Callable[[Format], Compute]) -> Operation:
    """Add flushing and pairing to the scalar function that `build` makes."""
    kind = format_of(name.removesuffix("x2"))
    plain = build(kind)

    def flushing(*sources: Bits) -> Bits:
        return kind.flushed(plain(*map(kind.flushed, sources)))

    scalar = Operation(flushing if ftz else plain, kind.width, (kind.width,) * arity)
    return paired(scalar) if name.endswith("x2") else scalar


def fused_64(a: float, b: float, c: float) -> float:
    if not (isfinite(a) and isfinite(b)):
        return a * b + c
    if not isfinite(c):
        return c
    exact = Fraction(a) * Fraction(b) + Fraction(c)
    try:
        return float(exact) if exact else a * b + c
    except OverflowError:
        return inf if exact > 0 else -inf


def rounded(mnemonic: str, mode: str, kind: Format) -> Compute:
    # NumPy computes in float32 at least, where a second rounding of these operations is harmless.
    if mode == "rn" and mnemonic in NATIVE:
        return viewed(NATIVE[mnemonic], kind.dtype)
    if kind.width == 64:
        return viewed(lambda *sources: np.array([*map(fused_64, *(s.tolist() for s in sources))]), kind.dtype)

    def compute(*sources: Bits) -> Bits:
        product, addend = TERMS[mnemonic](*map(kind.values, sources))
        # An exact zero sum is negative when rounding down.
        total = -sum_to_odd(-product, -addend) if mode == "rm" else sum_to_odd(product, addend)
        return kind.round(total, mode)

    return compute


def arithmetic(mnemonic: str, mode: str | None, ftz: str | None, sat: str | None, name: str) -> Operation:
    def build(kind: Format) -> Compute:
        compute = rounded(mnemonic, mode or "rn", kind)
        return (lambda *sources: kind.bits(saturated(kind.values(compute(*sources))))) if sat else compute

    return shaped(name, ftz, ARITY[mnemonic], build)


def change_sign(mnemonic: str, ftz: str | None, name: str) -> Operation:
    def build(kind: Format) -> Compute:
        sign = 1 << kind.width - 1
        return (lambda a: a ^ sign) if mnemonic == "neg" else (lambda a: a & sign - 1)

    return shaped(name, ftz, 1, build)


def extreme(mnemonic: str, ftz: str | None, keep_nan: str | None, name: str) -> Operation:
    better, tie = (np.less, np.bitwise_or) if mnemonic == "min" else (np.greater, np.bitwise_and)

    def build(kind: Format) -> Compute:
        def compute(a: Bits, b: Bits) -> Bits:
            x, y = a.view(kind.dtype), b.view(kind.dtype)
            first = better(x, y) | np.isnan(x if keep_nan else y)
            # Equal values differ at most in the sign of zero, and -0 is less than +0.
            return np.where(x == y, tie(a, b), np.where(first, a, b))

        return compute

    return shaped(name, ftz, 2, build)


def copy_sign(name: str) -> Operation:
    width = format_of(name).width
    sign = 1 << width - 1
    return moving(lambda a, b: a & sign | b & sign - 1, width, (width, width), 2)


FORMS: Forms = {
    rf"(add|sub|mul|fma){MODIFIERS}\.{FLOAT}": arithmetic,
    r"(div|rcp|sqrt)\.(rn)(\.ftz)?()\.(f32|f64)": arithmetic,
    rf"(neg|abs)(\.ftz)?\.{FLOAT}": change_sign,
    rf"(min|max)(\.ftz)?(\.NaN)?\.{FLOAT}": extreme,
    r"copysign\.(f32|f64)": copy_sign,
}
