"""Expressions with bounds on their values, which is what makes a case valid by construction.

Every term holds a whole number, whatever its type. So it is exact as long as it stays within `limits`.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

from tilefuzz.ir.dtypes import BOOL, DType
from tilefuzz.ir.expressions import Binary, BinaryOp, Cast, Const, Expr, Select, Unary, Var, const

Bounds = tuple[int, int]


@cache
def limits(dtype: DType) -> Bounds:
    """Whole numbers that the type holds with no gap. The most negative integer has no negation."""
    if dtype.is_fp8:
        # Every type with arithmetic holds these too, so they can be cast with no arithmetic to prepare.
        return 0, 8
    if dtype.is_float:
        return -(2**dtype.precision), 2**dtype.precision
    return int(max(dtype.min, -dtype.max)), int(dtype.max)


def has_arithmetic(dtype: DType) -> bool:
    return not (dtype is BOOL or dtype.is_fp8 or dtype.is_packed)


@dataclass(frozen=True, slots=True)
class Term:
    expr: Expr
    low: int
    high: int

    @property
    def dtype(self) -> DType:
        return self.expr.dtype

    @property
    def var(self) -> Var:
        assert isinstance(self.expr, Var)
        return self.expr

    @property
    def span(self) -> int:
        return self.high - self.low + 1

    @property
    def magnitude(self) -> int:
        return max(-self.low, self.high)

    @property
    def is_exact(self) -> bool:
        return self.within(*limits(self.dtype))

    def within(self, low: int, high: int) -> bool:
        return low <= self.low and self.high <= high

    def bounded(self, low: int, high: int) -> Term:
        """The same expression, with bounds that the caller knows better."""
        return Term(self.expr, low, high)

    def __add__(self, other: Term | int) -> Term:
        if isinstance(other, int) and other <= 0:
            return combine("-", self, -other) if other else self
        return combine("+", self, other)

    def __sub__(self, other: Term | int) -> Term:
        return self + -other if isinstance(other, int) else combine("-", self, other)

    def __rsub__(self, other: int) -> Term:
        return combine("-", literal(other, self.dtype), self)

    def __mul__(self, other: Term | int) -> Term:
        return self if other == 1 else combine("*", self, other)

    def __floordiv__(self, other: Term | int) -> Term:
        return self if other == 1 else combine("//", self, other)

    def __mod__(self, other: Term | int) -> Term:
        return combine("%", self, other)

    def __neg__(self) -> Term:
        if isinstance(self.expr, Const):
            return literal(-self.low, self.dtype)
        return Term(Unary("-", self.expr), -self.high, -self.low)


def literal(value: int, dtype: DType) -> Term:
    return Term(const(value, dtype), value, value)


def cast(term: Term, dtype: DType) -> Term:
    """The same value in another type, which must hold it."""
    if term.dtype is dtype:
        return term
    if isinstance(term.expr, Const):
        return literal(term.low, dtype)
    return Term(Cast(dtype, term.expr), term.low, term.high)


def widened(left: Term, right: Term | int) -> tuple[Term, Term]:
    """Two integers, or two terms of one type, as operands of one type."""
    if isinstance(right, int):
        return left, literal(right, left.dtype)
    dtype = right.dtype if right.dtype.bits > left.dtype.bits else left.dtype
    return cast(left, dtype), cast(right, dtype)


def select(condition: Expr, then: Term, otherwise: Term, lazy: bool) -> Term:
    expr = Select(condition, then.expr, otherwise.expr, lazy)
    return Term(expr, min(then.low, otherwise.low), max(then.high, otherwise.high))


def combine(op: BinaryOp, left: Term, right: Term | int) -> Term:
    """Apply an operator, and bound its result.

    A divisor must exclude 0, and a shift must be in range. Ask the result whether it `is_exact`.
    """
    left, right = widened(left, right)
    return Term(Binary(op, left.expr, right.expr), *_bounds(op, left, right))


def _truncdiv(a: int, b: int) -> int:
    return a // b if (a < 0) == (b < 0) else -(-a // b)


# These are monotonic in each operand, and so have their extremes at the corners.
_MONOTONIC: dict[BinaryOp, Callable[[int, int], int]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "min": min,
    "max": max,
    "//": operator.floordiv,
    "truncdiv": _truncdiv,
    "<<": operator.lshift,
    ">>": operator.rshift,
}


def _bounds(op: BinaryOp, left: Term, right: Term) -> Bounds:
    if function := _MONOTONIC.get(op):
        corners = [function(a, b) for a in (left.low, left.high) for b in (right.low, right.high)]
        return min(corners), max(corners)
    if op == "%":
        if right.span == 1 and left.low // right.low == left.high // right.low:
            return left.low % right.low, left.high % right.low
        return (0, right.high - 1) if right.low > 0 else (right.low + 1, 0)
    if op == "truncmod":
        largest = right.magnitude - 1
        return max(-largest, min(left.low, 0)), min(largest, max(left.high, 0))
    unsigned = [term.high for term in (left, right) if term.low >= 0]
    if op == "&" and unsigned:
        return 0, min(unsigned)
    ceiling = 1 << max(left.magnitude, right.magnitude).bit_length()
    return 0 if len(unsigned) == 2 else -ceiling, ceiling - 1


def clamp(term: Term, low: int, high: int) -> Term:
    if term.low < low:
        term = combine("max", term, low)
    return combine("min", term, high) if term.high > high else term


def confine(term: Term, low: int, high: int) -> Term:
    """Bring a term within bounds. Integers wrap, since a clamp would hide a wrong value beyond it."""
    if term.within(low, high):
        return term
    floor, ceiling = limits(term.dtype)
    low, high = max(low, floor), min(high, ceiling)
    if term.dtype.is_float or high < 0:
        return clamp(term, low, high)
    low = max(low, 0)
    return term % min(high - low + 1, ceiling) + low
