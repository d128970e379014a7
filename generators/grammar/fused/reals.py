"""Floats that may be inexact. Arithmetic on exact ones must not round, so each knows how many bits it has."""

import math
from dataclasses import dataclass, replace

from tilefuzz.generators import fused_config
from tilefuzz.generators.grammar.tiles.frame import Frame
from tilefuzz.generators.grammar.tiles.tile import Tile
from tilefuzz.ir.build import convert
from tilefuzz.ir.dtypes import DType
from tilefuzz.ir.expressions import (
    Binary,
    BinaryOp,
    ExpandDims,
    Expr,
    Math,
    MathFunction,
    Reduce,
    Shape,
    const,
)
from tilefuzz.ir.shapes import shape_of


@dataclass(frozen=True, slots=True, eq=False)
class Real:
    """An exact value is a multiple of `unit`, with terms of at most `bound` in all. Any other has no unit."""

    expr: Expr
    bound: float = 0.0
    unit: float = 0.0

    @property
    def dtype(self) -> DType:
        return self.expr.dtype

    @property
    def shape(self) -> Shape:
        return shape_of(self.expr)

    def fits(self, bits: int) -> bool:
        """Tell whether the value is inexact, or else needs no more than these bits."""
        return not self.unit or self.bound <= self.unit * 2**bits

    def moved(self, expr: Expr) -> "Real":
        return replace(self, expr=expr)


def number(value: float, dtype: DType) -> Real:
    held = float(dtype.numpy.type(value))
    numerator, denominator = held.as_integer_ratio()
    return Real(const(held, dtype), abs(held), (numerator & -numerator or 1) / denominator)


def named(frame: Frame, value: Real, hint: str) -> Real:
    return value.moved(frame.bind(Tile(value.expr, 1), hint).expr)


def applied(function: MathFunction, *operands: Real) -> Real:
    return Real(Math(function, tuple(operand.expr for operand in operands)))


def loosened(frame: Frame, value: Real) -> Real:
    """Give an inexact value of about the same size."""
    return applied("divide", value, number(frame.choices.pick(fused_config.DIVISORS), value.dtype))


def combined(frame: Frame, op: BinaryOp, left: Real, right: Real | float) -> Real:
    """Apply `+`, `-`, `*` or `max`, in a way that is exact or else is known to be inexact."""
    right = right if isinstance(right, Real) else number(right, left.dtype)
    if op == "*":
        bound, unit = left.bound * right.bound, left.unit * right.unit
    else:
        bound = max(left.bound, right.bound) if op == "max" else left.bound + right.bound
        unit = min(left.unit, right.unit)
    result = Real(Binary(op, left.expr, right.expr), bound, unit)
    return (
        result if result.fits(left.dtype.precision - 1) else combined(frame, op, loosened(frame, left), right)
    )


def cast(frame: Frame, value: Real, dtype: DType, bits: int = 0) -> Real:
    """Convert a value, of which the new type or what is to use it keeps so many bits."""
    value = value if value.fits(bits or dtype.precision) else loosened(frame, value)
    return value.moved(convert(value.expr, dtype))


def total(frame: Frame, value: Real, axis: int) -> Real:
    result = Real(Reduce("+", value.expr, axis), value.bound * value.shape[axis], value.unit)
    return result if result.fits(value.dtype.precision - 1) else total(frame, loosened(frame, value), axis)


def greatest(value: Real, axis: int) -> Real:
    return value.moved(Reduce("max", value.expr, axis))


def spread(vector: Real, axis: int) -> Real:
    """Give a statistic back the axis that it was taken over."""
    return vector.moved(ExpandDims(vector.expr, axis))


def quotient(frame: Frame, dividend: Real, divisor: Real) -> Real:
    if frame.maybe(fused_config.RECIPROCALS):
        return combined(frame, "*", dividend, applied("divide", number(1, divisor.dtype), divisor))
    return applied("divide", dividend, divisor)


def exponential(frame: Frame, value: Real) -> Real:
    if frame.maybe(fused_config.BASE_TWO):
        return applied("exp2", applied("divide", value, number(math.log(2), value.dtype)))
    return applied("exp", value)
