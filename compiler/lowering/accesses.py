"""How loads and stores depend on a loop: their strides, and the branches that lead to them."""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import Any, TypeGuard, assert_never

from tilefuzz.ir.expressions import (
    Binary,
    Bitcast,
    Buffer,
    Cast,
    Compare,
    Const,
    Expr,
    ExprBase,
    Extract,
    Load,
    Math,
    Pack,
    Ramp,
    Select,
    TileOp,
    Unary,
    Var,
)
from tilefuzz.ir.statements import (
    Body,
    If,
    Let,
    Store,
)
from tilefuzz.ir.traits import declarations, writes
from tilefuzz.ir.walk import map_children, statements, walk
from tilefuzz.transforms.folding import fold

Access = Load | Store
DIVISIONS = ("//", "%", "truncdiv", "truncmod")


@dataclass(frozen=True)
class Branch:
    """One side of an `if`, or of an `a if c else b`."""

    condition: Expr
    is_else: bool = False

    @property
    def predicate(self) -> Expr:
        return fold(~self.condition) if self.is_else else self.condition


Path = tuple[Branch, ...]


def is_branch(node: object) -> TypeGuard[If | Select]:
    return isinstance(node, If) or (isinstance(node, Select) and node.lazy)


def rewrite_accesses(body: Body, function: Callable[[Access, Path], Access]) -> Body:
    """Replace each load and store, inner ones first. `function` is told the branches that lead to it."""

    def visit(node: Any, path: Path) -> Any:
        if is_branch(node):
            return replace(
                node,
                condition=visit(node.condition, path),
                then=visit(node.then, (*path, Branch(node.condition))),
                otherwise=visit(node.otherwise, (*path, Branch(node.condition, is_else=True))),
            )
        node = map_children(node, lambda child: visit(child, path))
        return function(node, path) if isinstance(node, Load | Store) else node

    return tuple(visit(body, ()))


def accesses_in(body: Body) -> list[tuple[Access, Path]]:
    found = []

    def note(access: Access, path: Path) -> Access:
        found.append((access, path))
        return access

    rewrite_accesses(body, note)
    return found


def is_straight(body: Body) -> bool:
    """Whether the body has only stores, bindings and branches."""
    return all(isinstance(stmt, Store | Let | If) for stmt in statements(body))


def defined_in(body: Body) -> set[Var | Buffer]:
    """What a straight body binds or writes. An expression that uses none of it can move out of the body."""
    return {symbol for stmt in statements(body) for symbol in declarations(stmt) + writes(stmt)}


def uses(expr: Expr, symbols: Collection[Var | Buffer]) -> bool:
    return any(isinstance(node, Var | Buffer) and node in symbols for node in walk(expr))


def is_speculable(expr: Expr) -> bool:
    """Whether the expression can be evaluated where the source would not have evaluated it."""
    return not any(isinstance(node, ExprBase) and may_fault(node) for node in walk(expr))


def may_fault(expr: Expr) -> bool:
    """Whether the outermost operation of an expression is undefined for some operands."""
    match expr:
        case Var() | Const():
            return False
        case Binary(op, _, Const(divisor)) if op in DIVISIONS and divisor > 0:
            return False
        case Binary():
            return expr.op in (*DIVISIONS, "<<", ">>")
        case Load() | TileOp() | Math():
            return True
        case Cast():
            return expr.value.dtype.is_float
        case Compare() | Unary() | Select() | Bitcast() | Ramp() | Pack() | Extract():
            return False
    assert_never(expr)


def stride_of(expr: Expr, var: Var) -> Expr | None:
    """What each step of `var` adds to an integer expression, or None if that is not always the same."""
    stride = _stride(expr, var)
    return None if stride is None else fold(stride)


def _stride(expr: Expr, var: Var) -> Expr | None:
    match expr:
        case Var() if expr == var:
            return expr.like(1)
        case Cast(dtype, Var() as operand) if operand == var and dtype.is_integer and dtype.bits >= 32:
            return expr.like(1)
        case Unary("-", operand):
            return _stride(0 - operand, var)
        case Binary("+" | "-" as op, left, right):
            a, b = _stride(left, var), _stride(right, var)
            return None if a is None or b is None else Binary(op, a, b)
        case Binary("*", left, right):
            varying, factor = (right, left) if uses(right, [var]) else (left, right)
            stride = None if uses(factor, [var]) else _stride(varying, var)
            return None if stride is None else stride * factor
    return None if uses(expr, [var]) else expr.like(0)


def known_divisor(expr: Expr) -> int:
    """A number of which the expression is a multiple; 0 for zero. Wrapping keeps its powers of two."""
    match expr:
        case Const(value):
            return abs(int(value))
        case Binary("*", left, right):
            return known_divisor(left) * known_divisor(right)
        case Binary("+" | "-" | "%" | "truncmod" | "min" | "max", left, right):
            return math.gcd(known_divisor(left), known_divisor(right))
    return 1
