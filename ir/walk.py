"""The one generic way to walk and rewrite the IR."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeVar, assert_never, cast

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
from tilefuzz.ir.fields import CHILD_FIELDS
from tilefuzz.ir.fields import Node as Node
from tilefuzz.ir.statements import (
    Axis,
    Block,
    Body,
    Kernel,
    Stmt,
    StmtBase,
)
from tilefuzz.ir.traits import body_fields, declarations, reads, writes

N = TypeVar("N", bound=Node | tuple[Node, ...])
T = TypeVar("T")
# Gives a node's replacement. For a statement, a list or tuple of statements is spliced into its body.
Rewriter = Callable[[Any], Node | Sequence[Stmt]]


def children(node: Node | tuple[Node, ...]) -> list[Node]:
    """The nodes directly inside a node, declared variables and buffers included."""
    if isinstance(node, tuple):
        return list(node)
    found: list[Any] = []
    for name in CHILD_FIELDS[node.__class__]:
        value = getattr(node, name)
        if isinstance(value, tuple):
            found += [item for item in value if item is not None]
        elif value is not None:
            found.append(value)
    return found


def header(stmt: Stmt) -> tuple[Node, ...]:
    """Give the nodes directly inside a statement, but for those of its bodies."""
    return tuple(child for child in children(stmt) if not isinstance(child, StmtBase))


def operands(node: Node) -> list[Expr]:
    """Give the expressions directly inside a node, or inside a part of it such as a view."""
    found: list[Expr] = []
    for child in children(node):
        if isinstance(child, ExprBase):
            found.append(child)
        elif not isinstance(child, StmtBase):
            found += operands(child)
    return found


def walk(node: Node | tuple[Node, ...]) -> Iterator[Node]:
    """Every node, parents first."""
    stack = list(reversed(node)) if isinstance(node, tuple) else [node]
    while stack:
        current = stack.pop()
        yield current
        if type(current) is Binary:
            stack += (current.right, current.left)
        elif CHILD_FIELDS[current.__class__]:
            stack += reversed(children(current))


def statements(body: Body) -> Iterator[Stmt]:
    """Every statement at any depth, parents first."""
    stack = list(reversed(body))
    while stack:
        stmt = stack.pop()
        yield stmt
        for name in reversed(body_fields(stmt)):
            stack += reversed(getattr(stmt, name))


def buffers_read(node: Node | tuple[Node, ...]) -> set[Buffer]:
    """Give the buffers that a node reads, at any depth."""
    operations = (inner for inner in walk(node) if isinstance(inner, (ExprBase, StmtBase)))
    return {buffer for operation in operations for buffer in reads(operation)}


def buffers_written(node: Stmt | Kernel | Body) -> set[Buffer]:
    """Give the buffers that a node writes, at any depth."""
    body = node if isinstance(node, tuple) else node.body if isinstance(node, Kernel) else (node,)
    return {buffer for stmt in statements(body) for buffer in writes(stmt)}


def find(node: Node | tuple[Node, ...], kind: type[T]) -> list[T]:
    """Every node of one class, parents first."""
    return [found for found in walk(node) if isinstance(found, kind)]


def expressions(node: Node | tuple[Node, ...]) -> list[Expr]:
    """Give every expression, parents first."""
    return cast(list[Expr], find(node, ExprBase))


def map_children(node: N, function: Rewriter) -> N:
    """The node with each child replaced. If none changes, the very same object comes back."""
    if isinstance(node, tuple):
        return cast(N, _map_items(node, function))
    changes: dict[str, Any] = {}
    for name in CHILD_FIELDS[node.__class__]:
        old = getattr(node, name)
        if isinstance(old, tuple):
            new: object = _map_items(old, function)
        elif old is not None:
            new = function(old)
        else:
            continue
        if new is not old:
            changes[name] = new
    if not changes:
        return node
    # As `dataclasses.replace` would, in half the time.
    for name in node.__dataclass_fields__:
        if name not in changes:
            changes[name] = getattr(node, name)
    return cast(N, node.__class__(**changes))


def _map_items(items: tuple[Any, ...], function: Rewriter) -> tuple[Any, ...]:
    mapped: list[Any] = []
    changed = False
    for item in items:
        new = item if item is None else function(item)
        changed = changed or new is not item
        if isinstance(new, (tuple, list)):
            mapped += new
        else:
            mapped.append(new)
    return tuple(mapped) if changed else items


@dataclasses.dataclass(slots=True)
class _Rewriting:
    """A closure that called itself would be a cycle, and collecting those is slow."""

    function: Rewriter

    def visit(self, node: Node) -> Node | Sequence[Stmt]:
        return self.function(map_children(node, self.visit))


def rewrite(node: N, function: Rewriter) -> N:
    """Apply `function` to every node, children first. Pass a body, not a statement, to splice at the top."""
    visit = _Rewriting(function).visit
    return map_children(node, visit) if isinstance(node, tuple) else cast(N, visit(node))


def substitute(node: N, replacements: Mapping[Var, Expr] | Mapping[Buffer, Buffer]) -> N:
    """Replace variables or buffers, all at once. Their declarations inside `node` are replaced too."""
    table = cast(Mapping[Node, Node], replacements)
    return rewrite(node, lambda inner: table.get(inner, inner) if isinstance(inner, (Var, Buffer)) else inner)


def names(node: Node | tuple[Node, ...]) -> set[str]:
    """The names of all variables and buffers, declared or used."""
    return {found.name for found in walk(node) if isinstance(found, (Var, Buffer))}


def declared(node: Node) -> Var | Buffer | None:
    """The variable or buffer that this very node declares."""
    if isinstance(node, Axis):
        return node.var
    # A block's variables are declared by its axes, which are nodes of their own.
    if not isinstance(node, StmtBase) or isinstance(node, Block):
        return None
    symbols = declarations(node)
    assert len(symbols) <= 1, (
        f"a {type(node).__name__} needs a node of its own for each name that it declares"
    )
    return symbols[0] if symbols else None


def lanes_of(expr: Expr) -> int:
    match expr:
        case Var() | Ramp():
            return expr.lanes
        case Const() | Extract() | TileOp():
            return 1
        case Binary():
            return max(lanes_of(expr.left), lanes_of(expr.right))
        case Load() | Unary() | Compare() | Select() | Cast() | Bitcast() | Math():
            return max(
                (lanes_of(child) for child in children(expr) if isinstance(child, ExprBase)), default=1
            )
        case Pack():
            return len(expr.values)
    assert_never(expr)
