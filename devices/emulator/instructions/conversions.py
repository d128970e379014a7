"""`cvt`, between every pair of integer, float and packed float types."""

from collections.abc import Sequence

import numpy as np

from tilefuzz.devices.emulator.instructions.logic import pack
from tilefuzz.devices.emulator.operation import (
    UNSIGNED,
    Bits,
    Forms,
    Operation,
    integer_type,
    resize,
    spread,
    width_of,
)
from tilefuzz.devices.emulator.rounding import TO_INTEGER, format_of, saturated, sum_to_odd

INTEGER = "([su](?:8|16|32|64))"
FLOAT = "(f32|f64|b?f16)"
CLAMPS = r"((?:\.ftz|\.sat|\.relu|\.satfinite)*)"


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
        if source.itemsize < 8 or kind.width == 64:
            return kind.round(a.astype(np.float64), mode)
        return kind.round(sum_to_odd((a >> 32) * 2.0**32, (a & 0xFFFFFFFF).astype(np.float64)), mode)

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


def float_to_float(mode: str | None, whole: str | None, clamps: str, to: str, name: str) -> Operation:
    source, result, modifiers = format_of(name), format_of(to), clamps.split(".")
    mode = mode or "rn"
    flush_source, flush_result = ("ftz" in modifiers and kind == "f32" for kind in (name, to))
    rounds_once = mode == "rn" and source.width <= 32

    def compute(a: Bits) -> Bits:
        values = source.values(source.flushed(a) if flush_source else a)
        if whole:
            values = TO_INTEGER[mode](values)
        if "sat" in modifiers:
            values = saturated(values)
        if "relu" in modifiers:
            values = np.where(values <= 0, 0.0, values)
        if "satfinite" in modifiers:
            values = np.minimum(np.maximum(values, -result.max), result.max)
        bits = result.bits(values) if rounds_once else result.round(values, mode)
        return result.flushed(bits) if flush_result else bits

    return Operation(compute, result.width, (source.width,))


def two_floats_to_pair(mode: str, clamps: str, to: str) -> Operation:
    """The first source goes to the upper half."""
    one = float_to_float(mode, None, clamps, to, "f32")
    join = pack(2 * one.result, 2).compute

    def taint(_: Sequence[Bits], poisons: Sequence[Bits]) -> Bits:
        poison: Bits = join(*(spread(p != 0, one.result) for p in reversed(poisons)))
        return poison

    return Operation(lambda a, b: join(one.compute(b), one.compute(a)), 2 * one.result, (32, 32), taint)


def pair_to_pair(clamps: str, to: str, name: str) -> Operation:
    one = float_to_float("rn", None, clamps, to, name)
    half, both = UNSIGNED[one.sources[0]], UNSIGNED[2 * one.result]
    return Operation(
        lambda a: one.compute(a.view(half)).view(both),
        2 * one.result,
        (2 * one.sources[0],),
        lambda _, poisons: spread(poisons[0].view(half) != 0, one.result).view(both),
    )


FORMS: Forms = {
    rf"cvt(\.sat)?\.{INTEGER}\.{INTEGER}": integer_to_integer,
    rf"cvt\.(rn|r[zmp](?!\.f64\..64))\.{FLOAT}\.{INTEGER}": integer_to_float,
    rf"cvt\.(r[nzmp])i(\.ftz)?(?:\.sat)?\.{INTEGER}\.{FLOAT}": float_to_integer,
    rf"cvt(?:\.(r[nzmp])(i)?)?{CLAMPS}\.{FLOAT}\.{FLOAT}": float_to_float,
    rf"cvt\.(rn|rz){CLAMPS}\.(b?f16|e4m3|e5m2)x2\.f32": two_floats_to_pair,
    rf"cvt\.rn{CLAMPS}\.(e4m3|e5m2)x2\.(b?f16)x2": pair_to_pair,
    rf"cvt\.rn{CLAMPS}\.(f16)x2\.(e4m3|e5m2)x2": pair_to_pair,
}
