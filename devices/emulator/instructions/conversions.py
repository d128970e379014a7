"""`cvt`, between every pair of integer, float and packed float types."""

from collections.abc import Sequence

import numpy as np

from tilefuzz.devices.emulator.exact import sum_to_odd, two_sum
from tilefuzz.devices.emulator.instructions.logic import pack
from tilefuzz.devices.emulator.lookup import tabulated
from tilefuzz.devices.emulator.operation import (
    UNSIGNED,
    Bits,
    Compute,
    Forms,
    Operation,
    integer_type,
    resize,
    spread,
    width_of,
)
from tilefuzz.devices.emulator.rounding import TO_INTEGER, format_of, rectified, saturated

INTEGER = "([su](?:8|16|32|64))"
FLOAT = "(f32|f64|b?f16)"
CLAMPS = r"((?:\.ftz|\.sat|\.relu|\.satfinite)*)"
BYTE_FLOAT = "e4m3|e5m2|e2m3|e3m2|e2m1"
# A tf32 value is an f32 without its last 13 bits. Each mode adds this before they are dropped.
TF32_INCREMENTS: dict[str, Compute] = {
    "rna": lambda _: 0x1000,
    "rn": lambda a: 0xFFF + (a >> 13 & 1),
    "rz": lambda _: 0,
}
TF32_MASK, TF32_MAX = 0xFFFFE000, float.fromhex("0x1.ffcp127")
# A ue8m0 value is a biased exponent alone. Its least value is subnormal in bf16, and its last is NaN.
SCALE_NAN, LEAST_SCALE_AS_BF16, BF16_NAN = 255, 0x0040, 0x7FFF
LOW_HALF, HALF_WIDTH = np.array(0xFFFF, np.uint32), np.array(16, np.uint32)


def integer_to_integer(sat: str | None, to: str, name: str) -> Operation:
    operation = resize(width_of(name), width_of(to), signed=name[0] == "s")._replace(signed=to[0] == "s")
    if not sat:
        return operation
    source = integer_type(name)
    before, after = np.iinfo(source), np.iinfo(integer_type(to))
    low, high = max(before.min, after.min), min(before.max, after.max)
    bits = UNSIGNED[operation.result]
    return operation._replace(compute=lambda a: np.clip(a.view(source), low, high).astype(bits), taint=None)


def integer_to_float(mode: str, to: str, name: str) -> Operation:
    source, kind = integer_type(name), format_of(to)

    def compute(a: Bits) -> Bits:
        a = a.view(source)
        if source.itemsize < 8 or (kind.width == 64 and mode == "rn"):
            return kind.round(a.astype(np.float64), mode)
        halves = (a >> 32) * 2.0**32, (a & 0xFFFFFFFF).astype(np.float64)
        if kind.width < 64:
            return kind.round(sum_to_odd(*halves), mode)
        nearest, error = two_sum(*halves)
        return kind.directed(nearest.view(np.uint64), error, mode)

    return Operation(compute, kind.width, (width_of(name),))


def float_to_integer(mode: str, ftz: str | None, to: str, name: str) -> Operation:
    kind, result, width = format_of(name), integer_type(to), width_of(to)
    limits = np.iinfo(result)
    from_nan = 1 << width - 1 if 64 in (width, kind.width) else 0

    def compute(a: Bits) -> Bits:
        whole = TO_INTEGER[mode](kind.values(kind.flushed(a) if ftz else a))
        bits: Bits = np.maximum(whole, float(limits.min)).astype(result).view(UNSIGNED[width])
        bits[whole >= float(limits.max)] = limits.max
        bits[np.isnan(whole)] = from_nan
        return bits

    return Operation(compute, width, (kind.width,), signed=to[0] == "s")


def clamped(values: Bits, modifiers: Sequence[str], largest: float) -> Bits:
    if "sat" in modifiers:
        values = saturated(values)
    if "relu" in modifiers:
        values = rectified(values)
    if "satfinite" in modifiers:
        values = np.minimum(np.maximum(values, -largest), largest)
    return values


def float_to_float(mode: str | None, whole: str | None, clamps: str, to: str, name: str) -> Operation:
    source, result, modifiers = format_of(name), format_of(to), clamps.split(".")
    mode = mode or "rn"
    flush_source, flush_result = ("ftz" in modifiers and kind == "f32" for kind in (name, to))
    rounds_once = (mode == "rn" or whole) and source.width <= 32
    working = np.float32 if rounds_once else np.float64

    def compute(a: Bits) -> Bits:
        values = (source.flushed(a) if flush_source else a).view(source.dtype).astype(working, copy=False)
        if whole:
            values = TO_INTEGER[mode](values)
        if clamps:
            values = clamped(values, modifiers, result.max)
        if not result.has_nan:
            values = np.where(np.isnan(values), result.max, values)
        bits = result.bits(values) if rounds_once else result.round(values, mode)
        return result.flushed(bits) if flush_result else bits

    return Operation(tabulated(compute, 16) if source.width == 16 else compute, result.width, (source.width,))


def to_tf32(mode: str, clamps: str) -> Operation:
    kind, modifiers, increment = format_of("f32"), clamps.split("."), TF32_INCREMENTS[mode]

    def compute(a: Bits) -> Bits:
        a = clamped(a.view(np.float32), modifiers, TF32_MAX).view(np.uint32)
        return np.where(kind.is_nan(a), kind.magnitude, a + increment(a)) & TF32_MASK

    return Operation(compute, 32, (32,))


def bf16_to_scale(mode: str, clamps: str) -> Compute:
    """Convert to ue8m0, which drops the sign."""
    kind, highest = format_of("bf16"), SCALE_NAN - (".satfinite" in clamps)

    def compute(a: Bits) -> Bits:
        a = a & kind.magnitude
        exponent = (a + 0x7F >> 7) * (a > LEAST_SCALE_AS_BF16) if mode == "rp" else a >> 7
        return np.where(kind.is_nan(a), SCALE_NAN, np.minimum(exponent, highest)).astype(np.uint8)

    return compute


def scale_to_bf16(a: Bits) -> Bits:
    return np.where(a == SCALE_NAN, BF16_NAN, np.maximum(a.astype(np.uint16) << 7, LEAST_SCALE_AS_BF16))


def bf16_to_odd(a: Bits) -> Bits:
    """Keep an f32's upper half, and make it odd if inexact. Narrower types round it as they do the f32."""
    return (a | (a & LOW_HALF) + LOW_HALF) >> HALF_WIDTH


def half_of_pair(mode: str, clamps: str, to: str, name: str) -> Operation:
    """Convert one element of a pair. Each type of 8 bits or fewer takes a byte."""
    if name == "ue8m0":
        return Operation(scale_to_bf16, 16, (8,))
    if name == "f32" and "f16" not in to:
        from_bf16 = half_of_pair(mode, clamps, to, "bf16").compute
        return Operation(lambda a: from_bf16(bf16_to_odd(a)), 8, (32,))
    if to == "ue8m0":
        return Operation(tabulated(bf16_to_scale(mode, clamps), 16), 8, (16,))
    return float_to_float(mode, None, clamps, to, name)


def nibbles_to_bytes(pair: Bits) -> Bits:
    return pair.astype(np.uint16) << 4 & 0x0F00 | pair & 0x0F


def bytes_to_nibbles(pair: Bits) -> Bits:
    return (pair >> 4 & 0xF0 | pair & 0x0F).astype(np.uint8)


def pair_to_pair(mode: str, clamps: str, to: str, name: str) -> Operation:
    one = half_of_pair(mode, clamps, to, name)
    half, both = UNSIGNED[one.sources[0]], UNSIGNED[2 * one.result]

    def on_halves(function: Compute) -> Compute:
        def on_pair(a: Bits) -> Bits:
            result: Bits = function((nibbles_to_bytes(a) if name == "e2m1" else a).view(half)).view(both)
            return bytes_to_nibbles(result) if to == "e2m1" else result

        return on_pair

    compute, spoil = on_halves(one.compute), on_halves(lambda poison: spread(poison != 0, one.result))
    source, result = 8 if name == "e2m1" else 2 * one.sources[0], 8 if to == "e2m1" else 2 * one.result
    return Operation(
        tabulated(compute, source) if source <= 16 else compute,
        result,
        (source,),
        lambda _, poisons: spoil(poisons[0]),
    )


def two_floats_to_pair(mode: str, clamps: str, to: str) -> Operation:
    """The first source goes to the upper half."""
    pair, join = pair_to_pair(mode, clamps, to, "f32"), pack(64, 2).compute
    return Operation(
        lambda a, b: pair.compute(join(b, a)),
        pair.result,
        (32, 32),
        lambda values, poisons: pair.poison([join(*values[::-1])], [join(*poisons[::-1])]),
    )


def pack_integers(sign: str, size: str) -> Operation:
    """Clamp two s32 values to `size` bits, with the first above the second and any third above both."""
    width = int(size)
    low = -(1 << width - 1) if sign == "s" else 0
    mask = (1 << width) - 1

    def field(a: Bits) -> Bits:
        return np.clip(a.view(np.int32), low, low + mask).view(np.uint32) & mask

    def joined(upper: Bits, lower: Bits, rest: Sequence[Bits]) -> Bits:
        packed: Bits = upper << width | lower | (rest[0] << 2 * width if rest else 0)
        return packed

    return Operation(
        lambda a, b, *rest: joined(field(a), field(b), rest),
        32,
        (32, 32) if width == 16 else (32, 32, 32),
        lambda _, p: joined(spread(p[0] != 0, 32) & mask, spread(p[1] != 0, 32) & mask, p[2:]),
    )


FORMS: Forms = {
    rf"cvt(\.sat)?\.{INTEGER}\.{INTEGER}": integer_to_integer,
    # No integer is a subnormal f32, so `.ftz` changes nothing.
    rf"cvt\.(r[nzmp])(?:\.ftz)?\.{FLOAT}\.{INTEGER}": integer_to_float,
    rf"cvt\.(r[nzmp])i(\.ftz)?(?:\.sat)?\.{INTEGER}\.{FLOAT}": float_to_integer,
    rf"cvt(?:\.(r[nzmp])(i)?)?{CLAMPS}\.{FLOAT}\.{FLOAT}": float_to_float,
    r"cvt\.(rna|rn|rz)((?:\.relu|\.satfinite)*)\.tf32\.f32": to_tf32,
    rf"cvt\.(rn|rz){CLAMPS}\.(b?f16|{BYTE_FLOAT})x2\.f32": two_floats_to_pair,
    rf"cvt\.(rn){CLAMPS}\.({BYTE_FLOAT})x2\.(b?f16)x2": pair_to_pair,
    rf"cvt\.(rn){CLAMPS}\.(b?f16)x2\.({BYTE_FLOAT})x2": pair_to_pair,
    r"cvt\.(rz|rp)((?:\.satfinite)?)\.(ue8m0)x2\.f32": two_floats_to_pair,
    r"cvt\.(rz|rp)((?:\.satfinite)?)\.(ue8m0)x2\.(bf16)x2": pair_to_pair,
    r"cvt\.(rn)()\.(bf16)x2\.(ue8m0)x2": pair_to_pair,
    r"cvt\.pack\.sat\.([su])(16)\.s32": pack_integers,
    r"cvt\.pack\.sat\.([su])([248])\.s32\.b32": pack_integers,
}
