"""A tile's value, and what the operators and casts mean on it. They obey the rules of `arithmetic.py`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from tilefuzz.ir.dtypes import BOOL, F32, F64, U64, DType, Number
from tilefuzz.oracles import arithmetic
from tilefuzz.oracles.arithmetic import ANY_ZERO, DIVISIONS, OPERATORS, SHIFTS
from tilefuzz.oracles.inexact import values as inexact
from tilefuzz.oracles.inexact.values import Inexact, merged, refuse_inexact
from tilefuzz.oracles.violations import ViolationError

Array = NDArray[Any]
UFUNCS: dict[str, np.ufunc] = {
    "+": np.add,
    "min": np.minimum,
    "max": np.maximum,
    "&": np.bitwise_and,
    "|": np.bitwise_or,
    "^": np.bitwise_xor,
}


@dataclass(frozen=True, slots=True)
class Tile:
    """Values of any one type, held as `bool` or in 64 bits. No array of a tile is ever written.

    A float that is a sum has the `weight` of its terms, which is the sum of their magnitudes, and they are
    all multiples of `unit`. That is what decides whether the sum is exact in every order. No element has
    more than `count` of them.

    An element is inexact if its interval in `inexact` is more than a point. Its value is then NaN.
    """

    values: Array
    # The zeros that may have either sign.
    any_zero: Array | None = None
    weight: Array | None = None
    unit: float = 0.0
    count: int = 1
    inexact: Inexact | None = None

    @classmethod
    def within(cls, intervals: Inexact) -> "Tile":
        return cls(np.full(intervals.low.shape, np.nan), inexact=intervals)

    @classmethod
    def of(cls, value: Number | Inexact, dtype: DType) -> "Tile":
        if isinstance(value, Inexact):
            return cls.within(value)
        return cls(np.array(value, carrier(dtype)), np.array(True) if value is ANY_ZERO else None)

    @classmethod
    def computed(
        cls, values: Array, weight: Array | None = None, unit: float = 0.0, count: int = 1
    ) -> "Tile":
        """Hold the result of arithmetic."""
        values = np.asarray(values)
        return cls(values, values == 0, weight, unit, count) if values.dtype.kind == "f" else cls(values)

    @property
    def number(self) -> Number | Inexact:
        """The one value of a tile that has no axes."""
        if self.inexact:
            return self.inexact
        value: Number = self.values.item()
        return ANY_ZERO if self.any_zero is not None and self.any_zero.item() else value

    @property
    def zeros(self) -> Array:
        return np.zeros(self.values.shape, np.bool_) if self.any_zero is None else self.any_zero

    def moved(self, move: Callable[[Array], Array]) -> "Tile":
        """Rearrange the elements, with all that is known of each."""
        any_zero, weight = (None if plane is None else move(plane) for plane in (self.any_zero, self.weight))
        intervals = self.inexact and _unless_exact(self.inexact.moved(move))
        return Tile(move(self.values), any_zero, weight, self.unit, self.count, intervals)

    def require_exact(self, what: str) -> None:
        if self.inexact:
            refuse_inexact(what)

    def intervals(self, what: str, dtype: DType, is_term: bool = False) -> Inexact:
        """Give the interval of every element, for an inexact operation. A sum may mix the terms of a term."""
        if self.inexact and (self.inexact.low < self.inexact.high).all():
            return self.inexact
        own = self.inexact or Inexact.between(*np.zeros((2, *self.values.shape)))
        is_exact = own.low == own.high
        require_normal(what, Tile(self.values[is_exact]), dtype)
        exact = Inexact.between(self.values, self.values)
        if is_term and self.weight is not None:
            exact = Inexact.exact_sum(self.values, self.weight, self.count, dtype)
        return merged(choosing(is_exact), (exact, own))


def _unless_exact(intervals: Inexact) -> Inexact | None:
    return intervals if (intervals.low < intervals.high).any() else None


def choosing(mask: Array) -> Callable[[Array, Array], Array]:
    """Give the function that takes its first array where the mask is set, and its second elsewhere."""
    return lambda then, otherwise: np.where(mask, then, otherwise)


def joined(join: Callable[..., Array], tiles: Sequence[Tile]) -> Tile:
    """Make a tile from the elements of several, with a function of as many arrays."""
    values = join(*(tile.values for tile in tiles))
    if all(tile.any_zero is None and tile.inexact is None for tile in tiles):
        return Tile(values)
    intervals = None
    if any(tile.inexact for tile in tiles):
        parts = [tile.inexact or Inexact.between(*np.zeros((2, *tile.values.shape))) for tile in tiles]
        intervals = _unless_exact(merged(join, parts))
    return Tile(values, join(*(tile.zeros for tile in tiles)), inexact=intervals)


def carrier(dtype: DType) -> type[np.generic]:
    return np.float64 if dtype.is_float else {BOOL: np.bool_, U64: np.uint64}.get(dtype, np.int64)


def refuse(wrong: Array, rule: Callable[..., object], *operands: Array) -> None:
    """If any element is wrong, let the rule for one number say why."""
    if wrong.any():
        _refuse(int(np.argmax(wrong)), rule, [np.broadcast_to(each, wrong.shape) for each in operands])


def _refuse(position: int, rule: Callable[..., object], operands: list[Array]) -> NoReturn:
    numbers = [operand.item(position) for operand in operands]
    rule(*numbers)
    raise AssertionError(f"a tile and a scalar have different rules for {numbers}")


def is_abnormal(values: Array, dtype: DType) -> Array:
    magnitudes = np.abs(values)
    return np.asarray((values != 0) & ~((dtype.smallest_normal <= magnitudes) & (magnitudes <= dtype.max)))


def require_normal(what: str, tile: Tile, dtype: DType) -> None:
    tile.require_exact(what)
    if dtype.is_float and is_abnormal(tile.values, dtype).any():
        raise ViolationError(f"{what} works on NaN, an infinity or a subnormal {dtype}")


def rounded(values: Array, dtype: DType) -> Array:
    """Round to a float type. Each value has to be exact in f32, or else be known to round."""
    if dtype is F64:
        return values
    held = np.clip(values, dtype.min, dtype.max) if dtype.saturates else values
    return np.asarray(held).astype(np.float32).astype(dtype.numpy).astype(np.float64)


def could_flush(values: Array, source: DType, dtype: DType) -> bool:
    if not (source.is_float and arithmetic.keeps_subnormals(source, dtype)):
        return False
    return bool(((values != 0) & (np.abs(values) < F32.smallest_normal)).any())


def binary(op: str, dtype: DType, left: Tile, right: Tile) -> Tile:
    if left.inexact or right.inexact:
        intervals = (tile.intervals(f"`{op}`", dtype, op in "+-") for tile in (left, right))
        return Tile.within(inexact.binary(op, dtype, *intervals))
    a, b = left.values, right.values
    if dtype is BOOL:
        return Tile(np.asarray(OPERATORS[op](a, b)))
    result, wrong = (_float_binary if dtype.is_float else _integer_binary)(op, dtype, a, b)
    refuse(wrong, lambda x, y: arithmetic.binary(op, dtype, x, y, strict=True), a, b)
    return Tile.computed(result.astype(carrier(dtype), copy=False))


def _float_binary(op: str, dtype: DType, a: Array, b: Array) -> tuple[Array, Array]:
    # A product of two floats of at most 24 bits is exact in float64. A sum need not be.
    result = np.asarray(UFUNCS.get(op, OPERATORS[op])(a, b))
    wrong = is_abnormal(a, dtype) | is_abnormal(b, dtype) | (rounded(result, dtype) != result)
    if op in ("+", "-"):
        added = b if op == "+" else -b
        wrong = wrong | (result - a != added) | (result - added != a)
    if dtype is F64:
        wrong = wrong | ~np.isfinite(result)
    if dtype is F64 and op == "*":
        wrong = wrong | ~_is_exact_product(*(np.where(wrong, 0.0, each) for each in (a, b, result)))
    return result, np.asarray(wrong)


def _is_exact_product(a: Array, b: Array, result: Array) -> Array:
    is_short = (a.astype(np.float32) == a) & (b.astype(np.float32) == b)
    if is_short.all():
        return np.asarray(is_short)
    return np.asarray(np.vectorize(arithmetic.is_exact, otypes=[np.bool_])("*", a, b, result))


def _integer_binary(op: str, dtype: DType, a: Array, b: Array) -> tuple[Array, Array]:
    wrong = np.array(False)
    if op in DIVISIONS | SHIFTS:
        wrong = (b == 0) | ((b == -1) & (a == dtype.min)) if op in DIVISIONS else (b < 0) | (b >= dtype.bits)
        b = np.where(wrong, 1, b)
    if dtype.max > 2**31 and op not in ("min", "max"):
        # Python's integers do not overflow. With one axis more, NumPy does not turn them into scalars.
        a, b = a.astype(object)[None], b.astype(object)[None]
        result = np.asarray(_integer_result(op, a, b)).reshape(np.broadcast_shapes(a.shape[1:], b.shape[1:]))
    else:
        result = np.asarray(_integer_result(op, a, b))
    return result, np.asarray(wrong | (result < dtype.min) | (result > dtype.max))


def _integer_result(op: str, a: Array, b: Array) -> Any:
    if op in ("truncdiv", "truncmod"):
        quotient = abs(a) // abs(b) * np.where((a < 0) == (b < 0), 1, -1)
        return quotient if op == "truncdiv" else a - b * quotient
    return UFUNCS.get(op, OPERATORS[op])(a, b)


def compare(op: str, dtype: DType, left: Tile, right: Tile) -> Tile:
    require_normal(f"`{op}`", left, dtype)
    require_normal(f"`{op}`", right, dtype)
    return Tile(np.asarray(OPERATORS[op](left.values, right.values)))


def select(condition: Tile, then: Tile, otherwise: Tile) -> Tile:
    return joined(choosing(condition.values), (then, otherwise))


def negated(dtype: DType, tile: Tile) -> Tile:
    if tile.inexact:
        turned = -tile.intervals("`-`", dtype)
        return Tile.within(turned.widened(inexact.epsilon(F64) * turned.magnitude + F64.smallest_normal))
    return binary("-", dtype, Tile.of(0, dtype), tile)


def cast(tile: Tile, source: DType, dtype: DType) -> Tile:
    values = tile.values
    if source is dtype:
        return tile
    if tile.inexact and dtype.is_float:
        return Tile.within(inexact.rounded(tile.intervals("a cast", source), dtype))
    tile.require_exact(f"a cast to {dtype}")
    if dtype is BOOL:
        return Tile(np.asarray(values != 0))
    if dtype.is_float and (dtype.is_packed or _is_wider_than_f32(values, source)):
        once = [arithmetic.cast(value, source, dtype, strict=True) for value in values.ravel().tolist()]
        return Tile(np.array(once, np.float64).reshape(values.shape), tile.any_zero)
    if dtype.is_float:
        return Tile(rounded(values.astype(np.float64), dtype), tile.any_zero)
    if source.is_float:
        whole = np.trunc(values)
        fits = np.asarray((float(dtype.min) <= whole) & (whole < float(dtype.max + 1)))
        refuse(~fits, lambda value: arithmetic.cast(value, source, dtype, strict=True), values)
    return Tile(values.astype(carrier(dtype)).astype(dtype.numpy).astype(carrier(dtype)))


def _is_wider_than_f32(values: Array, source: DType) -> bool:
    if source.is_integer:
        return bool(np.abs(values.astype(np.float64)).max() > 2**24)
    return source is F64 and bool((values.astype(np.float32) != values).any())


def rounds(before: Tile, after: Tile) -> Array:
    """Mark the elements that a cast has changed into another float."""
    old, new = before.values, after.values
    if new.dtype.kind != "f":
        return np.zeros(new.shape, np.bool_)
    # An integer of over 53 bits may equal a float only because comparing rounds it.
    is_long = old.dtype.kind in "iu" and np.abs(new).max(initial=0) >= 2**53
    is_other = new.astype(object) != old.astype(object) if is_long else new != old
    return np.asarray(is_other & ~np.isnan(new))
