"""The values that buffers start with: small numbers, sentinels, and the hard cases of each cast."""

import math
import random
from collections.abc import Iterable, Iterator, Sequence
from functools import cache

import numpy as np

from tilefuzz.ir.dtypes import BASIC_TYPES, BOOL, F64, DType, Number


def spread(pool: Sequence[Number], count: int, source: random.Random) -> tuple[Number, ...]:
    """`count` values of the pool, none repeated before all are used, so that a wrong read shows."""
    if len(pool) <= 2:
        return tuple(source.choices(pool, k=count))
    values: list[Number] = []
    while len(values) < count:
        values += source.sample(pool, min(len(pool), count - len(values)))
    return tuple(values)


@cache
def whole_numbers(dtype: DType, low: int, high: int) -> tuple[Number, ...]:
    return tuple(_typed(value, dtype) for value in range(low, high + 1))


def sentinels(dtype: DType, low: int, high: int) -> Sequence[Number]:
    """Values that differ from every whole number from `low` to `high`, where the type has enough."""
    candidates = _sentinel_candidates(dtype)
    if dtype.is_float:
        return candidates
    return [value for value in candidates if not low <= value <= high] or candidates


@cache
def _sentinel_candidates(dtype: DType) -> tuple[Number, ...]:
    if dtype is BOOL:
        return False, True
    if dtype.is_float:
        return representable((-eighths / 8 for eighths in range(1, 200) if eighths % 8), dtype)
    if dtype.is_packed:
        return whole_numbers(dtype, int(dtype.min), int(dtype.max))[::-1]
    first = {1: 100, 2: 7700}.get(dtype.bytes, 77700)
    return representable((sign * (first + step) for sign in (-1, 1, 2) for step in range(24)), dtype)


@cache
def cast_inputs(
    source: DType, via: DType, target: DType, exact: bool, saturating: bool
) -> tuple[Number, ...]:
    """Values of `source` that are hard to cast to `target` by way of `via`, yet valid.

    With `exact`, only those that need no rounding. Without `saturating`, none that overflows an 8-bit float.
    """
    return tuple(
        value
        for value in corner_cases(source, target)
        if _can_cast(value, source, via, exact=via.is_float, saturating=False)
        and _can_cast(held(value, via), via, target, exact, saturating)
    )


def held(value: Number, dtype: DType) -> Number:
    """What a valid cast that does not round leaves of a value."""
    if dtype.is_integer:
        return (int(value) - dtype.min) % (1 << dtype.bits) + dtype.min
    return value != 0 if dtype is BOOL else value


@cache
def corner_cases(source: DType, target: DType) -> tuple[Number, ...]:
    """Give the values of `source` that are at the ends of either type, or hard to round to `target`."""
    values = [*_boundary_values(source), *_boundary_values(target), *_ties(target, source)]
    if source is F64 and target.is_integer:
        values += [math.nextafter(target.max + 1, 0), math.nextafter(target.min - 1, 0)]
    return representable(values, source)


def _can_cast(value: Number, source: DType, target: DType, exact: bool, saturating: bool) -> bool:
    if source is target:
        return True
    if target.is_packed and math.isnan(value):
        return False
    if target is BOOL:
        # Compilers disagree on whether NaN is true, and none promises either.
        return not math.isnan(value)
    if not target.is_float:
        return not source.is_float or _truncates(value, target, exact)
    if target.saturates and abs(value) > target.max:
        return saturating and not exact
    return not exact or _is_exact(value, target)


def _truncates(value: Number, target: DType, exact: bool) -> bool:
    return math.isfinite(value) and target.min <= int(value) <= target.max and not (exact and value % 1)


def _boundary_values(dtype: DType) -> Iterator[Number]:
    """The ends of a type's ranges, their neighbours, and some ordinary values."""
    yield from (0, 1, -1, 2, 3, -3, 5, 6, -7, 12, -20, 37, 100, -100, dtype.max, dtype.min)
    if dtype.is_float:
        tiniest = dtype.smallest_normal * 2.0 ** (1 - dtype.precision)
        yield from (-0.0, math.nan, math.inf, -math.inf, 0.5, -0.5, 0.75, 1.5, -1.5, 2.5, -2.75, 126.5)
        yield from (tiniest, -3 * tiniest, dtype.smallest_normal, tiniest - dtype.smallest_normal)
    else:
        yield from (dtype.max - 1, dtype.max + 1, dtype.min + 1, dtype.min - 1, 2 * dtype.max + 5)
        # The largest value below the limit that each float type holds.
        for other in BASIC_TYPES:
            if other.is_float:
                yield dtype.max + 1 - ((int(dtype.max) + 1) >> other.precision)


def _ties(target: DType, source: DType) -> Iterator[Number]:
    """Values halfway between two of `target`, and the nearest of `source` on either side of them.

    The neighbours catch a cast that rounds twice.
    """
    if not target.is_float:
        return
    digits = target.precision
    least, most = int(math.log2(target.smallest_normal)), int(math.log2(target.max))
    # Rounding goes down to even, up to even, and up into the next exponent.
    significands = (2**digits + 1, 2**digits + 3, 2 ** (digits + 1) - 1)
    if target is F64:
        # Only an integer has more bits than an f64.
        signed = [sign * (each << 8) for each in significands for sign in (1, -1)]
        yield from (tie + nudge for tie in (*signed, significands[0] << 10) for nudge in (0, 1, -1))
        return
    exponents = [
        exponent for exponent in (least, -1, 0, digits, digits + 2, 30, 40, most) if exponent <= most
    ]
    ties = [
        significand * 2.0 ** (exponent - digits) for exponent in exponents for significand in significands
    ]
    ties += [odd * 2.0 ** (least - digits) for odd in (1, 3, 5)]
    ties.append(target.max + 2.0 ** (most - digits))
    for position, tie in enumerate(ties):
        sign = -1 if position % 2 else 1
        if source.is_float:
            nudge = 2.0 ** (math.floor(math.log2(tie)) + 1 - source.precision)
            yield from (sign * tie, sign * (tie + nudge), sign * (tie - nudge))
        elif tie.is_integer():
            yield from (sign * (int(tie) + nudge) for nudge in (0, 1, -1))


def representable(values: Iterable[Number], dtype: DType) -> tuple[Number, ...]:
    """Those of the values that the type holds, once each."""
    kept = (_typed(value, dtype) for value in values if _is_exact(value, dtype))
    return tuple({repr(value): value for value in kept}.values())


@cache
def _is_exact(value: Number, dtype: DType) -> bool:
    if not dtype.is_float:
        return math.isfinite(value) and value % 1 == 0 and dtype.min <= value <= dtype.max
    if math.isnan(value):
        return not dtype.is_packed
    with np.errstate(all="ignore"):
        return float(dtype.numpy.type(float(value))) == value


def _typed(value: Number, dtype: DType) -> Number:
    if dtype.is_float:
        return math.nan if math.isnan(value) else float(value)
    return bool(value) if dtype is BOOL else int(value)
