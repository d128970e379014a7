"""Walk, rewrite and cut up bodies, without looking into their expressions."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial

from tilefuzz.ir.build import Names
from tilefuzz.ir.expressions import (
    TRUE,
    Buffer,
    Expr,
    Var,
)
from tilefuzz.ir.statements import (
    Alloc,
    Body,
    If,
    Kernel,
    Stmt,
    StmtBase,
)
from tilefuzz.ir.traits import body_fields, declarations, lasting_declarations
from tilefuzz.ir.walk import Node, declared, map_children, names, statements

Replacement = Stmt | Sequence[Stmt]


def contains(body: Body, wanted: Callable[[Stmt], bool]) -> bool:
    return any(map(wanted, statements(body)))


def rewrite_statements(body: Body, function: Callable[[Stmt], Replacement]) -> Body:
    """Apply `function` to every statement, children first."""
    return map_children(body, partial(_rewrite_statement, function))


def _rewrite_statement(function: Callable[[Stmt], Replacement], node: Node) -> Node | Replacement:
    if not isinstance(node, StmtBase):
        return node
    if body_fields(node):
        return function(map_children(node, partial(_rewrite_statement, function)))
    return function(node)


def guarded(conditions: Sequence[Expr], body: Iterable[Stmt]) -> Body:
    """Wrap a body in one `if` for each condition.

    `and` evaluates both sides, and an inner guard may rely on an outer.
    """
    nest = tuple(body)
    for condition in reversed(conditions):
        nest = nest if condition == TRUE else (If(condition, nest),)
    return nest


def declared_names(kernel: Kernel) -> list[str]:
    found = [param.name for param in kernel.params]
    for stmt in statements(kernel.body):
        for symbol in declarations(stmt):
            found.append(symbol.name)
    return found


def unused_names(kernel: Kernel) -> Names:
    return Names(declared_names(kernel))


def with_unique_names(kernel: Kernel) -> Kernel:
    """Give each declaration a name of its own, so that any body can be spliced into the one around it."""
    taken = declared_names(kernel)
    if len(set(taken)) == len(taken):
        return kernel
    unused = Names(taken)
    # Nothing shadows, so a name means its latest declaration.
    latest: dict[str, Var | Buffer] = {}

    def visit(node: Node) -> Node:
        if isinstance(node, Var | Buffer):
            return latest.get(node.name, node)
        if (symbol := declared(node)) is not None:
            is_repeat = symbol.name in latest
            latest[symbol.name] = replace(symbol, name=unused.fresh(symbol.name)) if is_repeat else symbol
        return map_children(node, visit)

    return map_children(kernel, visit)


def partition(body: Body, stands_alone: Callable[[Stmt], bool]) -> list[Stmt | Body]:
    """The statements that stand alone, and the runs between them, each of which can be a scope of its own.

    So a binding or an allocation stands alone too, if it is used beyond its run.
    """
    if not any(map(lasting_declarations, body)):
        names_in: Callable[[Body], set[str]] = lambda _: set()  # noqa: E731
    else:
        names_in = names
    pieces: list[Stmt | Body] = []
    allocations: list[Stmt | Body] = []
    run: list[Stmt] = []
    used_later: set[str] = set()
    for stmt in reversed(body):
        is_used_later = any(symbol.name in used_later for symbol in lasting_declarations(stmt))
        if is_used_later and isinstance(stmt, Alloc):
            allocations.append(stmt)
        elif is_used_later or stands_alone(stmt):
            used_later |= names_in((stmt, *run))
            pieces += [tuple(reversed(run)), stmt]
            run = []
        else:
            run.append(stmt)
    return [piece for piece in reversed([*pieces, tuple(reversed(run)), *allocations]) if piece != ()]
