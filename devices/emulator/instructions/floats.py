"""Float arithmetic, scalar and packed."""

from functools import partial, reduce

import numpy as np

from tilefuzz.devices.emulator.exact import fused, remainder_sign, sum_to_odd
from tilefuzz.devices.emulator.instructions import approximations
from tilefuzz.devices.emulator.operation import Bits, Compute, Forms, Operation, moving, viewed
from tilefuzz.devices.emulator.rounding import Format, float_operation, format_of, rectified, saturated

FLOAT = "(f64|f32(?:x2)?|b?f16(?:x2)?)"
ROUNDING = r"(?:\.(r[nzmp]))?"
NATIVE: dict[str, Compute] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "rcp": np.reciprocal,
    "sqrt": np.sqrt,
}
# Each as the operands of `a * b + c`.
AS_FUSED: dict[str, Compute] = {
    "add": lambda a, b: (a, np.ones_like(a), b),
    "sub": lambda a, b: (a, np.ones_like(a), -b),
    "mul": lambda a, b: (a, b, np.copysign(0.0, a * b)),
    "fma": lambda a, b, c: (a, b, c),
}
# From the rounded result and the sources, values with the sign of the exact result less the rounded one.
ERRORS: dict[str, Compute] = {
    "div": lambda result, a, b: remainder_sign(a, result, b) * np.sign(b),
    "rcp": lambda result, a: remainder_sign(np.ones_like(a), result, a) * np.sign(a),
    "sqrt": lambda result, a: remainder_sign(a, result, result),
}
ARITY = {"add": 2, "sub": 2, "mul": 2, "div": 2, "fma": 3, "rcp": 1, "sqrt": 1}
JUST_UNDER_ONE, JUST_OVER_ONE = np.array(1 - 2.0**-52), np.array(1 + 2.0**-52)


def fused_32(a: Bits, b: Bits, c: Bits) -> Bits:
    """Round `a * b + c` once, to nearest. The float64 sum decides, unless it is next to a tie."""
    product, addend = a.view(np.float32).astype(np.float64), c.view(np.float32).astype(np.float64)
    product *= b.view(np.float32)
    total = product + addend
    result: Bits = (total * JUST_UNDER_ONE).astype(np.float32).view(np.uint32)
    total *= JUST_OVER_ONE
    ties = (result != total.astype(np.float32).view(np.uint32)).nonzero()[0]
    if len(ties):
        result.view(np.float32)[ties] = sum_to_odd(product[ties], addend[ties])
    return result


def multiply_add(a: Bits, b: Bits, c: Bits, mode: str, kind: Format) -> Bits:
    """Give the bits of `a * b + c`, from float64 values that are exact in the format."""
    if mode == "rm":
        # Mirroring also makes an exact zero sum negative, as it is when rounding down.
        mirrored: Bits = multiply_add(-a, b, -c, "rp", kind) ^ kind.sign
        return mirrored
    if kind.width == 64:
        nearest, error = fused(a, b, c)
        return kind.directed(nearest.view(np.uint64), error, mode)
    # A product of two values of 32 bits or fewer is exact in float64.
    return kind.round(sum_to_odd(a * b, c), mode)


def rounded(mnemonic: str, mode: str, kind: Format) -> Compute:
    # NumPy computes in float32 at least, where a second rounding of these operations is harmless.
    if mode == "rn" and mnemonic in NATIVE:
        return viewed(NATIVE[mnemonic], kind.dtype)
    if mode == "rn" and kind.width == 32:
        return fused_32

    def compute(*sources: Bits) -> Bits:
        values = [*map(kind.values, sources)]
        if mnemonic in AS_FUSED:
            a, b, c = AS_FUSED[mnemonic](*values)
            return multiply_add(a, b, c, mode, kind)
        nearest = NATIVE[mnemonic](*values)
        if kind.width == 64:
            return kind.directed(nearest.view(np.uint64), ERRORS[mnemonic](nearest, *values), mode)
        # An inexact quotient or root of float32 values never rounds to a float32 value in float64.
        return kind.round(nearest, mode)

    return compute


def arithmetic(mnemonic: str, mode: str | None, modifiers: str, name: str) -> Operation:
    mnemonic = "fma" if mnemonic == "mad" else mnemonic
    clamp = saturated if ".sat" in modifiers else rectified if ".relu" in modifiers else None

    def build(kind: Format) -> Compute:
        compute = rounded(mnemonic, mode or "rn", kind)
        return (lambda *sources: kind.bits(clamp(kind.values(compute(*sources))))) if clamp else compute

    return float_operation(name, ".ftz" in modifiers, ARITY[mnemonic], build)


def mixed_arithmetic(mnemonic: str, mode: str | None, modifiers: str, name: str) -> Operation:
    """Every source but the last has 16 bits, and is widened to f32 first."""
    single, half, wide = arithmetic(mnemonic, mode, modifiers, "f32"), format_of(name), format_of("f32")

    def compute(*sources: Bits) -> Bits:
        result: Bits = single.compute(*[wide.bits(a.view(half.dtype)) for a in sources[:-1]], sources[-1])
        return result

    return Operation(compute, 32, (16,) * (ARITY[mnemonic] - 1) + (32,))


def change_sign(mnemonic: str, ftz: str | None, name: str) -> Operation:
    def build(kind: Format) -> Compute:
        return (lambda a: a ^ kind.sign) if mnemonic == "neg" else (lambda a: a & kind.magnitude)

    return float_operation(name, ftz, 1, build)


def chooser(mnemonic: str, keep_nan: bool, kind: Format) -> Compute:
    """Build `min` or `max` on the bits, where -0 is less than +0 and the 16-bit formats are fast."""
    better, top = np.minimum if mnemonic == "min" else np.maximum, np.array(kind.width - 1, kind.unsigned)

    def compute(a: Bits, b: Bits) -> Bits:
        # Two floats are ordered as their bits are, or in reverse if either is negative.
        reverse = -((a | b) >> top)
        chosen: Bits = better(a ^ reverse, b ^ reverse) ^ reverse
        if (np.maximum(a & kind.magnitude, b & kind.magnitude) > kind.exponent).nonzero()[0].size:
            takes_a, takes_b = map(kind.is_nan, (a, b) if keep_nan else (b, a))
            return np.where(takes_a, a, np.where(takes_b, b, chosen))
        return chosen

    return compute


def extreme(mnemonic: str, modifiers: str, name: str, arity: int = 2) -> Operation:
    def build(kind: Format) -> Compute:
        choose = chooser(mnemonic, ".NaN" in modifiers, kind)

        def compute(*sources: Bits) -> Bits:
            result: Bits = reduce(choose, [a & kind.magnitude for a in sources] if is_absolute else sources)
            if ".xorsign" in modifiers:
                result = result | (sources[0] ^ sources[1]) & kind.sign * ~kind.is_nan(result)
            return result

        return compute if is_absolute or arity > 2 else choose

    is_absolute = ".abs" in modifiers
    return float_operation(name, ".ftz" in modifiers, arity, build)


def copy_sign(name: str) -> Operation:
    kind = format_of(name)
    return moving(lambda a, b: a & kind.sign | b & kind.magnitude, kind.width, (kind.width,) * 2, 2)


FORMS: Forms = approximations.FORMS | {
    rf"(add|sub|mul|fma|mad){ROUNDING}((?:\.ftz|\.sat)*)\.{FLOAT}": arithmetic,
    r"(fma)\.(rn)((?:\.ftz)?\.relu)\.(b?f16(?:x2)?)": arithmetic,
    rf"(add|sub|fma){ROUNDING}((?:\.sat)?)\.f32\.(b?f16)": mixed_arithmetic,
    r"(div|rcp|sqrt)\.(r[nzmp])((?:\.ftz)?)\.(f32|f64)": arithmetic,
    rf"(neg|abs)(\.ftz)?\.{FLOAT}": change_sign,
    rf"(min|max)((?:\.ftz|\.NaN|\.xorsign\.abs)*)\.{FLOAT}": extreme,
    r"copysign\.(f32|f64)": copy_sign,
}
# From sm_100 on, these opcodes may have a third source.
THREE_SOURCE_FORMS: Forms = {
    r"(min|max)((?:\.ftz|\.NaN|\.abs)*)\.(f32)": partial(extreme, arity=3),
}
