"""Recognise accumulations, and hold them to being exact in every order."""

from dataclasses import dataclass, field
from fractions import Fraction

from tilefuzz.ir.dtypes import DType, Number
from tilefuzz.ir.expressions import Binary, Expr, Load
from tilefuzz.ir.statements import Store

COMMUTATIVE = ("+", "*", "min", "max", "&", "|", "^", "and", "or")
Exact = int | Fraction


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


def exact(value: Number) -> Exact:
    """Give a finite value as a number whose sums and products never round. Integers are the quicker kind."""
    numerator, denominator = value.as_integer_ratio()
    return numerator if denominator == 1 else Fraction(numerator, denominator)


def lowest_bit(value: Exact) -> Exact:
    """The largest power of two that divides a value other than 0."""
    bit = value.numerator & -value.numerator
    return bit if value.denominator == 1 else Fraction(bit, value.denominator)


@dataclass
class Chain:
    """The sum or product that one element has gathered, as bounds on each partial result in any order."""

    op: str
    dtype: DType
    statements: set[int | None] = field(default_factory=set)
    positive: Exact = 0
    negative: Exact = 0
    # Every partial sum is a multiple of this. It is 0 until there is a term.
    unit: Exact = 0
    largest_product: Exact = 1
    smallest_product: Exact = 1
    mantissa: int = 1
    count: int = 0

    def add(self, term: Exact) -> None:
        self.count += 1
        if term and self.op == "+":
            self.positive += max(term, 0)
            self.negative += min(term, 0)
            self.unit = min(self.unit, lowest_bit(term)) if self.unit else lowest_bit(term)
        elif term:
            magnitude = max(term, -term)
            self.largest_product *= max(1, magnitude)
            self.smallest_product *= min(1, magnitude)
            self.mantissa *= magnitude // lowest_bit(term)

    def is_exact_in_every_order(self) -> bool:
        dtype = self.dtype
        # What is taken from an unsigned number has to fit too, but need not be negative on the way.
        if self.negative < (dtype.min or -dtype.max) or max(self.positive, self.largest_product) > dtype.max:
            return False
        if not dtype.is_float:
            return True
        most = 1 << dtype.precision
        fits = max(self.positive, -self.negative) <= most * self.unit and self.mantissa <= most
        return fits and min(self.unit or 1, self.smallest_product) >= dtype.smallest_normal
