"""The functions that work element by element, and the types that each takes. Most have NumPy's names."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import get_args

from tilefuzz.ir.dtypes import DType
from tilefuzz.ir.expressions import InexactFunction, MathFunction


@dataclass(frozen=True)
class Signature:
    """All operands have one type, which `takes` accepts and `wanted` describes."""

    operands: int
    wanted: str
    takes: Callable[[DType], bool]


def _floats(operands: int) -> Signature:
    return Signature(operands, "f16, bf16, f32 or f64", lambda dtype: dtype.is_float and dtype.bits >= 16)


def _integers(operands: int, bits: int) -> Signature:
    wanted = f"integers of {bits} bits or more"
    return Signature(operands, wanted, lambda dtype: dtype.is_integer and dtype.bits >= bits)


INEXACT_FUNCTIONS: tuple[MathFunction, ...] = get_args(InexactFunction)
SIGNATURES: dict[MathFunction, Signature] = {
    **dict.fromkeys(get_args(MathFunction), _floats(1)),
    **dict.fromkeys(("copysign", "fmod", "divide", "power", "hypot"), _floats(2)),
    "abs": Signature(1, "numbers", lambda dtype: dtype.is_float or dtype.is_integer),
    "invert": Signature(1, "integers", lambda dtype: dtype.is_integer),
    "bitwise_count": _integers(1, 32),
    "leading_zeros": _integers(1, 32),
    "multiply_high": _integers(2, 32),
}
