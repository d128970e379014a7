"""Recognise accumulations, and hold them to being exact in every order."""

import math
from dataclasses import dataclass, field
from fractions import Fraction

from tilefuzz.ir.dtypes import DType, Number
from tilefuzz.ir.expressions import Binary, Expr, Load
from tilefuzz.ir.statements import Store

COMMUTATIVE = ("+", "*", "min", "max", "&", "|", "^", "and", "or")


@dataclass(frozen=True)
class Accumulation:
    """The store combines `old`, which loads the element that it stores, with `terms`."""

    op: str
    old: Expr
    terms: tuple[Expr, ...]


def accumulation(store: Store) -> Accumulation | None:
    if not isinstance(store.value, Binary):
        return None
    op = "+" if store.value.op == "-" else store.value.op
    terms = operands(store.value, op)
    own = [term for term in terms if term == Load(store.buffer, store.indices)]
    if op not in COMMUTATIVE or len(own) != 1:
        return None
    return Accumulation(op, own[0], tuple(term for term in terms if term is not own[0]))


def operands(expr: Expr, op: str) -> list[Expr]:
    match expr:
        case Binary("-", left, right) if op == "+":
            return [*operands(left, op), -right]
        case Binary(own, left, right) if own == op:
            return operands(left, op) + operands(right, op)
    return [expr]


def lowest_bit(value: Number) -> float:
    """The largest power of two that divides a value other than 0."""
    numerator, denominator = value.as_integer_ratio()
    return (numerator & -numerator) / denominator


@dataclass
class Chain:
    """The sum or product that one element has gathered, as bounds on each partial result in any order."""

    op: str
    dtype: DType
    statements: set[int] = field(default_factory=set)
    positive: Number = 0
    negative: Number = 0
    # Every partial result is a multiple of this.
    unit: float = math.inf
    largest_product: Fraction = Fraction(1)
    smallest_product: Fraction = Fraction(1)
    mantissa: int = 1

    def add(self, term: Number) -> None:
        if term and self.op == "+":
            self.positive += max(term, 0)
            self.negative += min(term, 0)
            self.unit = min(self.unit, lowest_bit(term))
        elif term:
            self.largest_product *= Fraction(max(1, abs(term)))
            self.smallest_product *= Fraction(min(1, abs(term)))
            self.mantissa *= int(abs(term) / lowest_bit(term))

    def is_exact_in_every_order(self) -> bool:
        dtype = self.dtype
        # What is taken from an unsigned number has to fit too, but need not be negative on the way.
        if self.negative < (dtype.min or -dtype.max) or max(self.positive, self.largest_product) > dtype.max:
            return False
        if not dtype.is_float:
            return True
        units = max(self.positive, -self.negative) / self.unit
        smallest = min(self.unit, float(self.smallest_product))
        return bool(max(units, self.mantissa) <= 2**dtype.precision and smallest >= dtype.smallest_normal)
