"""Intervals of floats, and what arithmetic and rounding do to them, on scalars and tiles alike."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from tilefuzz.ir.dtypes import F32, F64, DType
from tilefuzz.oracles.violations import ViolationError

Array = NDArray[Any]
# An output may be this uncertain, as a part of the largest inexact value in its buffer.
WIDEST = 1 / 16
# An interval this narrow tells right from wrong even where all values are about zero.
NEGLIGIBLE = 2.0**-14


@dataclass(frozen=True, slots=True, eq=False)
class Inexact:
    """Each element lies from `low` to `high`. All four arrays have one shape, which is () for a scalar.

    An element is a sum of `count` terms, whose magnitudes add up to `weight`. Its interval holds the sum in
    any order, and those two tell how much wider it gets when a compiler may mix it with further terms.
    """

    low: Array
    high: Array
    weight: Array
    count: Array

    @classmethod
    def between(cls, low: Array | float, high: Array | float) -> "Inexact":
        """Hold values that are no sums."""
        low, high = np.asarray(low, np.float64), np.asarray(high, np.float64)
        return cls(low, high, np.asarray(np.maximum(-low, high)), np.ones(low.shape))

    @classmethod
    def exact_sum(cls, values: Array, weight: Array, count: int, dtype: DType) -> "Inexact":
        """Hold a sum whose terms add up exactly only while no inexact one comes between them."""
        error = epsilon(dtype) * (count - 1) * weight
        return cls(*np.broadcast_arrays(values - error, values + error, weight, np.float64(count)))

    @property
    def planes(self) -> tuple[Array, Array, Array, Array]:
        return self.low, self.high, self.weight, self.count

    @property
    def magnitude(self) -> Array:
        return np.asarray(np.maximum(-self.low, self.high))

    @property
    def middle(self) -> Array:
        return np.asarray(self.low / 2 + self.high / 2)

    def moved(self, move: Callable[[Array], Array]) -> "Inexact":
        return Inexact(*map(move, self.planes))

    def widened(self, error: Array | float) -> "Inexact":
        return Inexact(np.asarray(self.low - error), np.asarray(self.high + error), self.weight, self.count)

    def __neg__(self) -> "Inexact":
        return Inexact(np.asarray(-self.high), np.asarray(-self.low), self.weight, self.count)


def merged(merge: Callable[..., Array], parts: Sequence[Inexact]) -> Inexact:
    """Make each plane from that same plane of all the parts."""
    return Inexact(*(merge(*planes) for planes in zip(*(part.planes for part in parts), strict=True)))


def refuse_inexact(what: str) -> NoReturn:
    raise ViolationError(f"an inexact value reaches {what}, and may only flow into a float parameter")


def working_type(dtype: DType) -> DType:
    """Give the type in which a compiler may compute for `dtype`, before it rounds a second time."""
    return F64 if dtype is F64 else F32


def epsilon(dtype: DType) -> float:
    """Give the relative error of one operation that may round either way, as tensor cores do.

    That of f64 is doubled, since the ends of the intervals are themselves rounded to f64.
    """
    return 2.0 ** (1 + (dtype is F64) - dtype.precision)


def least_step(dtype: DType) -> float:
    """Give the gap between a type's subnormals, where an error is no longer relative."""
    return dtype.smallest_normal * epsilon(dtype)


def in_range(value: Inexact, dtype: DType, magnitude: Array) -> Inexact:
    if not (magnitude <= dtype.max).all():
        raise ViolationError(f"an inexact value of the magnitude {np.max(magnitude):g} may overflow {dtype}")
    return value


def rounded(value: Inexact, dtype: DType) -> Inexact:
    """Allow for rounding to a type, for flushing to zero, and for a compiler that keeps more bits."""
    working = working_type(dtype)
    value = value.widened(epsilon(working) * value.magnitude + working.smallest_normal)
    low, high = in_range(value, dtype, value.magnitude).low, value.high
    if dtype is not working:
        low, high = np.minimum(low, _nearest(low, dtype)), np.maximum(high, _nearest(high, dtype))
    return Inexact.between(low, high)


def _nearest(values: Array, dtype: DType) -> Array:
    return values.astype(np.float32).astype(dtype.numpy).astype(np.float64)


def hull(points: Sequence[Array]) -> Inexact:
    return Inexact.between(reduce(np.minimum, points), reduce(np.maximum, points))


def total(terms: Inexact, add_up: Callable[[Array], Array], dtype: DType, error: float = 0.0) -> Inexact:
    """Sum with the linear function `add_up`. Each addition has the relative `error`, or that of the type.

    In any order, n terms of the weight w are off by at most (n - 1) * w times that error. The intervals of
    the terms have their own share of it already.
    """
    low, high, weight, count = (np.asarray(add_up(plane)) for plane in terms.planes)
    mixed = np.maximum(count * weight - add_up(terms.count * terms.weight), 0)
    least = working_type(dtype).smallest_normal + least_step(dtype)
    slack = (error or epsilon(dtype)) * mixed + count * least
    result = Inexact(low, high, weight, count).widened(slack + epsilon(F64) * weight)
    return in_range(result, dtype, weight + slack)


def add(left: Inexact, right: Inexact, dtype: DType, error: float = 0.0) -> Inexact:
    both = merged(lambda a, b: np.stack(np.broadcast_arrays(a, b)), (left, right))
    return total(both, lambda plane: plane[0] + plane[1], dtype, error)


def among(value: Inexact, weight: Array | float, count: int, dtype: DType) -> Inexact:
    """Widen a sum that took an exact one for a single term, since the terms of that may come in between."""
    return add(value, Inexact.exact_sum(np.zeros(()), np.asarray(weight), count, dtype), dtype)


def extreme(pick: Callable[[Array], Array], value: Inexact, dtype: DType) -> Inexact:
    """Apply a function that never falls when an element rises, as a minimum or a maximum does."""
    result = Inexact.between(pick(value.low), pick(value.high))
    # So the result stays inexact even where an exact operand wins.
    return result.widened(epsilon(F64) * result.magnitude + working_type(dtype).smallest_normal)


def binary(op: str, dtype: DType, left: Inexact, right: Inexact) -> Inexact:
    if op in ("+", "-"):
        return add(left, right if op == "+" else -right, dtype)
    if op == "*":
        return rounded(hull([a * b for a in (left.low, left.high) for b in (right.low, right.high)]), dtype)
    both = merged(lambda a, b: np.stack(np.broadcast_arrays(a, b)), (left, right))
    return extreme(lambda plane: getattr(plane, op)(axis=0), both, dtype)


def require_narrow(value: Inexact, dtype: DType, describe: Callable[[int], str]) -> None:
    """Raise unless the flat intervals of a parameter are narrow enough to tell right from wrong."""
    widths, largest = value.high - value.low, float(np.abs(value.middle).max())
    # No interval can be narrower than the gaps between the type's own values.
    if widths.max() > max(largest * max(WIDEST, 2 * epsilon(dtype)), NEGLIGIBLE):
        at = int(widths.argmax())
        ends = f"{value.low[at]:g} to {value.high[at]:g}"
        raise ViolationError(f"{describe(at)} may be anything from {ends}, which is too wide to check")
