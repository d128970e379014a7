"""What each operator and cast means, on one Python number at a time.

`strict` holds a source case to exactly one right answer. Without it, arithmetic wraps and rounds as
hardware does, and what has no answer is poison.
"""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from tilefuzz.ir.dtypes import BF16, BOOL, F32, F64, DType, Number
from tilefuzz.ir.outcomes import Verdict
from tilefuzz.oracles.inexact import values as inexact
from tilefuzz.oracles.inexact.values import Inexact, refuse_inexact
from tilefuzz.oracles.violations import ViolationError


@dataclass(frozen=True)
class Poison:
    """No value at all. It spreads, and is a fault where it reaches an output, an address or a branch."""

    cause: str
    verdict: Verdict = Verdict.UNINITIALIZED_READ


class AnyZero(float):
    """A zero that arithmetic produced: it may have either sign."""


ANY_ZERO = AnyZero(0.0)
Value = Number | Poison | Inexact


def truncdiv(a: int, b: int) -> int:
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "min": min,
    "max": max,
    "//": operator.floordiv,
    "%": operator.mod,
    "truncdiv": truncdiv,
    "truncmod": lambda a, b: a - b * truncdiv(a, b),
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
    "<<": operator.lshift,
    ">>": operator.rshift,
    "and": operator.and_,
    "or": operator.or_,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}
DIVISIONS = {"//", "%", "truncdiv", "truncmod"}
SHIFTS = {"<<", ">>"}


def undefined(message: str, strict: bool) -> Poison:
    if strict:
        raise ViolationError(message)
    return Poison(message, Verdict.WRONG_VALUE)


def shown(op: str, a: Number, b: Number) -> str:
    return f"{op}({a}, {b})" if op.isalpha() else f"{a} {op} {b}"


def binary(op: str, dtype: DType, a: Value, b: Value, strict: bool) -> Value:
    if isinstance(a, Poison) or isinstance(b, Poison):
        if op in ("and", "or") and (op == "or") in (a, b):
            return op == "or"
        return a if isinstance(a, Poison) else b
    if isinstance(a, Inexact) or isinstance(b, Inexact):
        return inexact.binary(op, dtype, as_interval(op, a, dtype), as_interval(op, b, dtype))
    if dtype.is_float:
        return float_binary(op, dtype, a, b, strict)
    if op in DIVISIONS:
        if b == 0:
            return undefined(f"{shown(op, a, b)} divides by zero", strict)
        if strict and b == -1 and a == dtype.min:
            raise ViolationError(f"{shown(op, a, b)} overflows {dtype}")
    elif op in SHIFTS and not 0 <= b < dtype.bits:
        return undefined(
            f"{shown(op, a, b)} shifts {dtype} by less than 0 or more than {dtype.bits - 1}", strict
        )
    result: int = OPERATORS[op](a, b)
    if dtype.min <= result <= dtype.max:
        return result
    if strict:
        raise ViolationError(f"{shown(op, a, b)} overflows {dtype}")
    return wrapped(result, dtype)


def as_interval(op: str, value: Number | Inexact, dtype: DType) -> Inexact:
    if isinstance(value, Inexact):
        return value
    require_normal(op, dtype, value, value)
    return Inexact.between(value, value)


def float_binary(op: str, dtype: DType, a: float, b: float, strict: bool) -> float:
    result: float = OPERATORS[op](a, b)
    held = rounded(result, dtype)
    if not strict:
        return held
    require_normal(op, dtype, a, b)
    if not (math.isfinite(held) and is_exact(op, a, b, held)):
        raise ViolationError(f"{shown(op, a, b)} is not exact in {dtype}")
    return result or ANY_ZERO


def is_exact(op: str, a: float, b: float, result: float) -> bool:
    """Tell whether `result` is the true value of an operation on finite floats, by comparing integers."""
    (x, x_scale), (y, y_scale) = a.as_integer_ratio(), b.as_integer_ratio()
    numerator, denominator = result.as_integer_ratio()
    # This is the true value times both scales.
    scaled: int = x * y if op == "*" else OPERATORS[op](x * y_scale, y * x_scale)
    return scaled * denominator == numerator * x_scale * y_scale


def require_normal(op: str, dtype: DType, a: float, b: float) -> None:
    for value in (a, b):
        if value and not dtype.smallest_normal <= abs(value) <= dtype.max:
            raise ViolationError(f"{shown(op, a, b)} works on NaN, an infinity or a subnormal {dtype}")


def compare(op: str, dtype: DType, a: Value, b: Value, strict: bool) -> Value:
    if isinstance(a, Poison) or isinstance(b, Poison):
        return a if isinstance(a, Poison) else b
    if isinstance(a, Inexact) or isinstance(b, Inexact):
        refuse_inexact("a comparison")
    if strict and dtype.is_float:
        require_normal(op, dtype, a, b)
    return bool(OPERATORS[op](a, b))


def unary(op: str, dtype: DType, value: Value, strict: bool) -> Value:
    if isinstance(value, Poison):
        return value
    if isinstance(value, Inexact):
        return -value
    return not value if op == "not" else binary("-", dtype, -0.0 if dtype.is_float else 0, value, strict)


def wrapped(value: int, dtype: DType) -> int:
    low = int(dtype.min)
    return (value - low) % (1 << dtype.bits) + low


def saturates(value: Number, dtype: DType) -> bool:
    return dtype.saturates and abs(value) > dtype.max


def could_flush(value: Value, source: DType, dtype: DType) -> bool:
    """Tell whether a value is a subnormal of f32, or of bf16, that `dtype` does not take for zero anyway."""
    is_tiny = isinstance(value, float) and 0 < abs(value) < F32.smallest_normal
    return is_tiny and keeps_subnormals(source, dtype)


def keeps_subnormals(source: DType, dtype: DType) -> bool:
    """Tell whether a subnormal of f32 would pass through a cast as something other than zero."""
    both = {source, dtype}
    return both <= {F32, BF16, F64, BOOL} and not both <= {F64, BOOL}


def rounded(value: Number, dtype: DType) -> float:
    """Round a value to the nearest of a float type, with ties to even."""
    if abs(value) <= 1 << dtype.precision and value % 1 == 0:
        return float(value)
    if saturates(value, dtype):
        return math.copysign(dtype.max, value)
    if isinstance(value, int) and abs(value) > 2**24:
        value = rounded_integer(value, dtype.precision)
    return float(dtype.numpy.type(float(value)))


def rounded_integer(value: int, precision: int) -> int:
    """Round an integer to `precision` bits in one step. By way of a wider float, it would round twice."""
    unit = 1 << (abs(value).bit_length() - precision)
    units, rest = divmod(value, unit)
    return (units + (2 * rest + units % 2 > unit)) * unit


def rounded_double(value: float, dtype: DType) -> float:
    """Round an f64 to the bits of a narrower float. ml_dtypes would go by way of f32, and so round twice."""
    if not 0 < abs(value) < 2 * dtype.max:
        return value
    exponent = math.frexp(max(abs(value), dtype.smallest_normal))[1]
    unit = Fraction(2) ** (exponent - dtype.precision)
    return math.copysign(round(Fraction(value) / unit) * unit, value)


def cast(value: Value, source: DType, dtype: DType, strict: bool) -> Value:
    if isinstance(value, Poison) or source is dtype:
        return value
    if isinstance(value, Inexact):
        return inexact.rounded(value, dtype) if dtype.is_float else refuse_inexact(f"a cast to {dtype}")
    if dtype is BOOL:
        return value != 0
    if dtype.is_float:
        if dtype.is_packed and value != value:
            return undefined(f"{dtype} cannot hold NaN", strict)
        if source is F64 and value is not ANY_ZERO:
            value = rounded_double(value, dtype)
        return value if value is ANY_ZERO else rounded(value, dtype)
    if not source.is_float:
        return wrapped(int(value), dtype)
    if math.isfinite(value) and dtype.min <= int(value) <= dtype.max:
        return int(value)
    return undefined(f"{dtype} cannot hold {value}", strict)


def reinterpreted(values: list[Number], source: DType, dtype: DType) -> list[Number]:
    """Read the bytes of these values as another type."""
    result: list[Number] = np.array(values, source.numpy).view(dtype.numpy).tolist()
    return result
