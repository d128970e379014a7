"""Mutable scalars, the jumps that belong to one loop, and persistent loops."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from tilefuzz.ir.build import store
from tilefuzz.ir.expressions import Buffer, Expr, Load
from tilefuzz.ir.statements import Alloc, Body, For, If, Jump, Stmt


def variable(name: str, value: Expr) -> tuple[Load, Body]:
    """Give a new mutable scalar, and the statements that declare it with its first value."""
    buffer = Buffer(name, value.dtype, (1,), "local")
    return buffer[0], (Alloc(buffer), store(buffer[0], value))


def jumps(body: Body) -> set[type[Jump]]:
    """Give the kinds of jump by which a body can be left."""
    found: set[type[Jump]] = set()
    for stmt in body:
        if isinstance(stmt, Jump):
            found.add(type(stmt))
        elif isinstance(stmt, If):
            found |= jumps((*stmt.then, *stmt.otherwise))
    return found


def rewrite_jumps(body: Body, function: Callable[[Jump], Sequence[Stmt]]) -> Body:
    """Replace each jump by which a body can be left. Those of inner loops stay."""
    found: list[Stmt] = []
    for stmt in body:
        if isinstance(stmt, If):
            then, otherwise = rewrite_jumps(stmt.then, function), rewrite_jumps(stmt.otherwise, function)
            found.append(replace(stmt, then=then, otherwise=otherwise))
        else:
            found += function(stmt) if isinstance(stmt, Jump) else [stmt]
    return tuple(found)


def persistent_turns(workers: For) -> For | None:
    """Give the loop whose iterations these blocks or threads take in turn, if their body ends in one."""
    match workers.body[-1:]:
        case (For(_, start, _, step, "range") as turns,) if workers.kind in ("grid", "threads"):
            return turns if (start, step) == (workers.var, workers.stop) else None
    return None
