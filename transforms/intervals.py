"""Bound integer expressions by constants. The bounds hold even where arithmetic wraps."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache

from tilefuzz.ir.dtypes import DType
from tilefuzz.ir.expressions import Binary, BinaryOp, Cast, CompareOp, Const, Expr, Select, Unary, Var
from tilefuzz.ir.statements import For


@dataclass(slots=True)
class Interval:
    """The integers from `low` to `high`, both included. It is empty if `low > high`, and is never changed."""

    low: int
    high: int

    @staticmethod
    @cache
    def of_type(dtype: DType) -> Interval:
        return Interval(int(dtype.min), int(dtype.max))

    @staticmethod
    def around(*values: int) -> Interval:
        return Interval(min(values), max(values))

    @property
    def size(self) -> int:
        return max(self.high - self.low + 1, 0)

    @property
    def magnitude(self) -> int:
        return max(abs(self.low), abs(self.high))

    def within(self, other: Interval) -> bool:
        return other.low <= self.low and self.high <= other.high

    def hull(self, other: Interval) -> Interval:
        return Interval(min(self.low, other.low), max(self.high, other.high))

    def intersect(self, other: Interval) -> Interval:
        return Interval(max(self.low, other.low), min(self.high, other.high))

    def __neg__(self) -> Interval:
        return Interval(-self.high, -self.low)

    def __add__(self, other: Interval) -> Interval:
        return Interval(self.low + other.low, self.high + other.high)

    def __mul__(self, other: Interval) -> Interval:
        low, high = self.low, self.high
        return Interval.around(low * other.low, low * other.high, high * other.low, high * other.high)


Ranges = Mapping[Var, Interval]
OPPOSITES: Mapping[CompareOp, CompareOp] = {
    "<": ">=",
    "<=": ">",
    ">": "<=",
    ">=": "<",
    "==": "!=",
    "!=": "==",
}


def interval_of(expr: Expr, ranges: Ranges) -> Interval:
    """The values that an integer expression can take. A variable not in `ranges` can take any."""
    whole = Interval.of_type(expr.dtype)
    found: Interval | None = None
    match expr:
        case Const():
            found = Interval(int(expr.value), int(expr.value))
        case Var():
            found = ranges.get(expr)
        case Binary():
            found = _apply(expr.op, interval_of(expr.left, ranges), interval_of(expr.right, ranges))
        case Unary("-", operand):
            found = -interval_of(operand, ranges)
        case Select(_, then, otherwise):
            found = interval_of(then, ranges).hull(interval_of(otherwise, ranges))
        case Cast(_, operand) if not operand.dtype.is_float:
            found = interval_of(operand, ranges)
    return found if found and found.within(whole) else whole


def loop_interval(loop: For, ranges: Ranges) -> Interval:
    """The values of a loop's variable. It is empty if the loop is known never to run."""
    start, stop, step = (interval_of(bound, ranges) for bound in (loop.start, loop.stop, loop.step))
    if step.low > 0:
        return Interval(start.low, stop.high - 1)
    return Interval(stop.low + 1, start.high) if step.high < 0 else start.hull(stop)


def _apply(op: BinaryOp, a: Interval, b: Interval) -> Interval | None:
    """Bound an operator's result in exact arithmetic, or give None if no bound is known."""
    natural = a.low >= 0
    positive_divisor = b.low > 0 and b.size > 0
    match op:
        case "+":
            return a + b
        case "-":
            return a + -b
        case "*":
            return a * b
        case "min":
            return Interval(min(a.low, b.low), min(a.high, b.high))
        case "max":
            return Interval(max(a.low, b.low), max(a.high, b.high))
        case "//" | "truncdiv" if positive_divisor and (natural or op == "//"):
            return Interval.around(*(x // y for x in (a.low, a.high) for y in (b.low, b.high)))
        case "%" if positive_divisor:
            return Interval(0, min(a.high, b.high - 1) if natural else b.high - 1)
        case "truncmod" if positive_divisor:
            return Interval(max(min(a.low, 0), 1 - b.high), min(max(a.high, 0), b.high - 1))
        case "&" if natural or b.low >= 0:
            return Interval(0, min(side.high for side in (a, b) if side.low >= 0))
        case ">>" if natural:
            return Interval(0, a.high)
    return None
