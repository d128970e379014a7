"""A tile's value, and what the operators and casts mean on it. They obey the rules of `arithmetic.py`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from tilefuzz.ir.dtypes import BF16, BOOL, F32, DType, Number
from tilefuzz.oracles import arithmetic
from tilefuzz.oracles.arithmetic import ANY_ZERO, DIVISIONS, OPERATORS, SHIFTS, ViolationError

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
    """Values of any one type, held as `bool`, `int64` or `float64`. No array of a tile is ever written.

    A float that is a sum has the `weight` of its terms, which is the sum of their magnitudes, and they are
    all multiples of `unit`. That is what decides whether the sum is exact in every order.
    """

    values: Array
    # The zeros that may have either sign.
    any_zero: Array | None = None
    weight: Array | None = None
    unit: float = 0.0

    @classmethod
    def of(cls, value: Number, dtype: DType) -> "Tile":
        return cls(np.array(value, carrier(dtype)), np.array(True) if value is ANY_ZERO else None)

    @classmethod
    def computed(cls, values: Array, weight: Array | None = None, unit: float = 0.0) -> "Tile":
        """Hold the result of arithmetic."""
        values = np.asarray(values)
        return cls(values, values == 0, weight, unit) if values.dtype.kind == "f" else cls(values)

    @property
    def number(self) -> Number:
        """The one value of a tile that has no axes."""
        value: Number = self.values.item()
        return ANY_ZERO if self.any_zero is not None and self.any_zero.item() else value

    @property
    def zeros(self) -> Array:
        return np.zeros(self.values.shape, np.bool_) if self.any_zero is None else self.any_zero

    def moved(self, move: Callable[[Array], Array]) -> "Tile":
        """Rearrange the elements, with all that is known of each."""
        any_zero, weight = (None if plane is None else move(plane) for plane in (self.any_zero, self.weight))
        return Tile(move(self.values), any_zero, weight, self.unit)


def carrier(dtype: DType) -> type[np.generic]:
    return np.float64 if dtype.is_float else np.bool_ if dtype is BOOL else np.int64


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
    if dtype.is_float and is_abnormal(tile.values, dtype).any():
        raise ViolationError(f"{what} works on NaN, an infinity or a subnormal {dtype}")


def rounded(values: Array, dtype: DType) -> Array:
    """Round to a float type. Each value has to be exact in f32, or else be known to round."""
    held = np.clip(values, dtype.min, dtype.max) if dtype.saturates else values
    return np.asarray(held).astype(np.float32).astype(dtype.numpy).astype(np.float64)


def could_flush(values: Array, source: DType, dtype: DType) -> bool:
    if source not in (F32, BF16) or dtype not in (F32, BF16, BOOL):
        return False
    return bool(((values != 0) & (np.abs(values) < F32.smallest_normal)).any())


def binary(op: str, dtype: DType, left: Tile, right: Tile) -> Tile:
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
    return result, np.asarray(wrong)


def _integer_binary(op: str, dtype: DType, a: Array, b: Array) -> tuple[Array, Array]:
    wrong = np.array(False)
    if op in DIVISIONS | SHIFTS:
        wrong = (b == 0) | ((b == -1) & (a == dtype.min)) if op in DIVISIONS else (b < 0) | (b >= dtype.bits)
        b = np.where(wrong, 1, b)
    if dtype.bits > 32 and op not in ("min", "max"):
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
    values = np.where(condition.values, then.values, otherwise.values)
    if then.any_zero is None and otherwise.any_zero is None:
        return Tile(values)
    return Tile(values, np.where(condition.values, then.zeros, otherwise.zeros))


def cast(tile: Tile, source: DType, dtype: DType) -> Tile:
    values = tile.values
    if source is dtype:
        return tile
    if dtype is BOOL:
        return Tile(np.asarray(values != 0))
    if dtype.is_float and source.is_integer and np.abs(values.astype(np.float64)).max() > 2**24:
        once = [arithmetic.rounded(value, dtype) for value in values.ravel().tolist()]
        return Tile(np.reshape(once, values.shape))
    if dtype.is_float:
        return Tile(rounded(values.astype(np.float64), dtype), tile.any_zero)
    if source.is_float:
        whole = np.trunc(values)
        fits = np.asarray((float(dtype.min) <= whole) & (whole < float(dtype.max + 1)))
        refuse(~fits, lambda value: arithmetic.cast(value, source, dtype, strict=True), values)
    return Tile(values.astype(np.int64).astype(dtype.numpy).astype(np.int64))


def rounds(before: Tile, after: Tile) -> Array:
    """Mark the elements that a cast has changed into another float."""
    old, new = before.values, after.values
    if new.dtype.kind != "f":
        return np.zeros(new.shape, np.bool_)
    # An integer of over 53 bits may equal a float only because comparing rounds it.
    is_other = (new != old) | (new.astype(np.int64) != old) if old.dtype.kind == "i" else new != old
    return np.asarray(is_other & ~np.isnan(new))
