"""Shorthands for building IR."""

from collections.abc import Iterable, Sequence
from functools import reduce

from tilefuzz.ir.dtypes import DType
from tilefuzz.ir.expressions import TRUE, Binary, Buffer, Cast, Expr, Load, Operand, Slice, Var, as_expr
from tilefuzz.ir.shapes import shape_of
from tilefuzz.ir.statements import For, Let, LoopKind, Stmt, Store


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


def whole(buffer: Buffer) -> Load:
    """Build the tile `B[:, :]`."""
    return window(buffer, [0] * len(buffer.shape), buffer.shape)


def window(buffer: Buffer, starts: Sequence[Expr | int], extents: Sequence[int | None]) -> Load:
    """Build the tile `B[start : start + extent, ...]`. An axis whose extent is None gets a plain index."""
    pairs = zip(map(as_expr, starts), extents, strict=True)
    return Load(buffer, tuple(start if extent is None else Slice(start, extent) for start, extent in pairs))


def bind(name: str, value: Expr) -> Let:
    """Build the statement `name = value`, for a scalar or a tile."""
    return Let(Var(name, value.dtype, shape=shape_of(value)), value)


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
