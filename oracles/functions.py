"""What the functions and bit casts mean. A scalar goes through them as a tile with no axes."""

from collections.abc import Callable
from functools import partial

import numpy as np

from tilefuzz.ir.dtypes import F64, DType
from tilefuzz.ir.expressions import Bitcast, Math, MathFunction
from tilefuzz.oracles import arithmetic
from tilefuzz.oracles.inexact.functions import APPROXIMATIONS, absolute, approximate
from tilefuzz.oracles.inexact.values import extreme
from tilefuzz.oracles.tiles import values
from tilefuzz.oracles.tiles.values import Array, Tile, carrier
from tilefuzz.oracles.violations import ViolationError

ON_FLOATS: dict[MathFunction, np.ufunc] = {
    "abs": np.abs,
    "floor": np.floor,
    "ceil": np.ceil,
    "round": np.rint,
    "trunc": np.trunc,
    "copysign": np.copysign,
    "fmod": np.fmod,
}
CLASSES: dict[MathFunction, np.ufunc] = {"isnan": np.isnan, "isinf": np.isinf, "isfinite": np.isfinite}
# Each takes the bits of the type first. Its result wraps, which only that of `abs` must not need.
ON_INTEGERS: dict[MathFunction, Callable[..., int]] = {
    "abs": lambda _, x: abs(x),
    "invert": lambda _, x: ~x,
    "bitwise_count": lambda bits, x: (x % 2**bits).bit_count(),
    "leading_zeros": lambda bits, x: bits - (x % 2**bits).bit_length(),
    "multiply_high": lambda bits, x, y: x * y >> bits,
}


def apply(expr: Math, strict: bool, *operands: Tile) -> Tile:
    function, dtype = expr.function, expr.operands[0].dtype
    plain = [operand.values for operand in operands]
    if dtype.is_integer:
        if strict and function == "abs" and dtype.min and (plain[0] == dtype.min).any():
            raise ViolationError(f"abs({dtype.min}) overflows {dtype}")
        return Tile(np.vectorize(partial(_on_integers, function, dtype), otypes=[carrier(dtype)])(*plain))
    if strict and (function in APPROXIMATIONS or (function == "abs" and operands[0].inexact)):
        intervals = [operand.intervals(function, dtype) for operand in operands]
        if function == "abs":
            return Tile.within(extreme(np.asarray, absolute(intervals[0]), dtype))
        return Tile.within(approximate(function, dtype, intervals))
    if function in APPROXIMATIONS:
        return values.cast(Tile(np.asarray(APPROXIMATIONS[function].evaluate(*plain))), F64, dtype)
    if function in CLASSES:
        operands[0].require_exact(function)
        return Tile(np.asarray(CLASSES[function](*plain)))
    if not strict:
        return Tile(np.asarray(ON_FLOATS[function](*plain)))
    _require_one_answer(function, dtype, operands)
    return Tile.computed(ON_FLOATS[function](*plain))


def _on_integers(function: MathFunction, dtype: DType, *operands: int) -> int:
    return arithmetic.wrapped(ON_INTEGERS[function](dtype.bits, *map(int, operands)), dtype)


def _require_one_answer(function: MathFunction, dtype: DType, operands: tuple[Tile, ...]) -> None:
    for operand in operands:
        values.require_normal(function, operand, dtype)
    if function == "fmod" and not operands[1].values.all():
        raise ViolationError("fmod divides by zero")
    if function == "copysign" and operands[1].zeros.any():
        raise ViolationError("copysign takes the sign of a zero that arithmetic gave, which may have either")


def bitcast(expr: Bitcast, strict: bool, tile: Tile) -> Tile:
    source = expr.value.dtype
    if strict and source.is_float:
        tile.require_exact("a bit cast")
        if tile.zeros.any() or np.isnan(tile.values).any():
            raise ViolationError("a bit cast of NaN, or of a zero that arithmetic gave, has several answers")
    bits: Array = tile.values.astype(source.numpy)
    return Tile(bits.view(expr.dtype.numpy).astype(carrier(expr.dtype)))
