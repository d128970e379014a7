"""Shorthands for building IR."""

from collections.abc import Iterable
from functools import reduce

from tilefuzz.ir.dtypes import DType
from tilefuzz.ir.expressions import TRUE, Binary, Cast, Expr, Load, Operand, Var
from tilefuzz.ir.statements import For, LoopKind, Stmt, Store


def all_of(conditions: Iterable[Expr]) -> Expr:
    terms = [condition for condition in conditions if condition != TRUE]
    return reduce(lambda left, right: left & right, terms) if terms else TRUE


def conjuncts(condition: Expr) -> list[Expr]:
    """Split a condition into the terms that `all_of` would join."""
    match condition:
        case Binary("and", left, right):
            return conjuncts(left) + conjuncts(right)
    return [] if condition == TRUE else [condition]


def minimum(left: Expr, right: Operand) -> Expr:
    return Binary("min", left, left.like(right))


def maximum(left: Expr, right: Operand) -> Expr:
    return Binary("max", left, left.like(right))


def convert(value: Expr, dtype: DType) -> Expr:
    """Cast a value, unless it already has the type."""
    return value if value.dtype is dtype else Cast(dtype, value)


def store(element: Load, value: Operand) -> Store:
    """Build the statement `B[i] = e`, as `store(B[i], e)`."""
    return Store(element.buffer, element.indices, element.like(value))


def loop(var: Var, extent: Operand, body: Iterable[Stmt], kind: LoopKind = "range") -> For:
    return For(var, var.like(0), var.like(extent), var.like(1), kind, tuple(body))


class Names:
    """Hands out names that are not yet taken."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._taken = set(taken)
        self._suffixes: dict[str, int] = {}

    def fresh(self, hint: str) -> str:
        name = hint
        while name in self._taken:
            self._suffixes[hint] = self._suffixes.get(hint, 0) + 1
            name = f"{hint}_{self._suffixes[hint]}"
        self._taken.add(name)
        return name
