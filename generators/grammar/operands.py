"""The values that functions and bit casts are given: hard ones, yet within each one's domain."""

import math
from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from tilefuzz.generators import value_config
from tilefuzz.generators.grammar.data import corner_cases, held, representable
from tilefuzz.ir.dtypes import DType, Number
from tilefuzz.ir.expressions import Expr, MathFunction

Pool = tuple[Number, ...]
# Loads a scalar or a tile from a new input, whose values are those of the pool.
Supply = Callable[[DType, Sequence[Number]], Expr]

ROUNDINGS: tuple[MathFunction, ...] = ("floor", "ceil", "round", "trunc")
CLASSES: tuple[MathFunction, ...] = ("isnan", "isinf", "isfinite")
# Its multiples have bits that look random.
_GOLDEN = 0x9E3779B97F4A7C15


@cache
def multiples(dtype: DType, step: float, low: float, high: float) -> Pool:
    counts = range(math.ceil(low / step), math.floor(high / step) + 1)
    return representable((count * step for count in counts), dtype)


@cache
def operand_pool(function: MathFunction, dtype: DType, position: int = 0) -> Pool:
    """Give values for one operand of a function. Each goes with every value of the other operand."""
    if dtype.is_integer:
        return tuple(each for each in _bit_patterns(dtype) if function != "abs" or each >= -dtype.max)
    if function in CLASSES:
        return (*corner_cases(dtype, dtype)[:24], *(math.nan, math.inf, -math.inf) * 4)
    if function in value_config.DOMAINS:
        return _within_domain(function, dtype, position)
    eighths = multiples(dtype, 0.125, -4, 4)
    if not position:
        values = eighths + _hard_to_round(dtype)
        return tuple(each for each in values if not 0 < abs(each) < dtype.smallest_normal)
    return tuple(filter(None, eighths)) + (0.0, -0.0) * 4 * (function == "copysign")


def _bit_patterns(dtype: DType) -> Pool:
    """Give the ends of an integer type, and values with each count of leading zeros."""
    top = 1 << (dtype.bits - 1)
    patterns = [(_GOLDEN * shift % top + top) >> shift for shift in range(dtype.bits)]
    patterns += [_GOLDEN * count % top + top for count in range(1, 16)]
    return representable((*corner_cases(dtype, dtype), *(held(each, dtype) for each in patterns)), dtype)


def _hard_to_round(dtype: DType) -> Pool:
    """Give values that adding a half, or a cast to an integer type, would round wrongly."""
    last = 2.0 ** (dtype.precision - 1)
    sizes = (0.0, 0.5 - 0.25 / last, last - 0.5, last - 1.5, last + 1, 8 * last, 2.0**31 + 0.5, 2.0**40)
    return representable((sign * size for size in sizes for sign in (1, -1)), dtype)


def _within_domain(function: MathFunction, dtype: DType, position: int) -> Pool:
    low, high = value_config.DOMAINS[function][position]
    values = multiples(dtype, 2.0 ** math.ceil(math.log2((high - low) / value_config.POOL_SIZE)), low, high)
    if function in value_config.ABSOLUTE_ERRORS:
        least = value_config.LEAST_RESULTS[dtype]
        return tuple(each for each in values if abs(getattr(math, function)(each)) >= least)
    return tuple(filter(None, values)) if position else values


@cache
def bitcast_pool(source: DType, dtype: DType, infinities: bool) -> Pool:
    """Give values of `source` whose bits are hard cases of either type, and are NaN in neither."""
    others = np.array(corner_cases(dtype, dtype), dtype.numpy).view(source.numpy)
    values = np.concatenate([np.array(corner_cases(source, source), source.numpy), others])
    with np.errstate(invalid="ignore"):
        both = np.abs([values.astype(np.float64), values.view(dtype.numpy).astype(np.float64)])
    is_kept = (both <= math.inf if infinities else both < math.inf).all(axis=0)
    return representable(values[is_kept].tolist(), source)
