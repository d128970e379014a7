"""Reshape normal loops: those that count an i32 up from 0 in steps of 1."""

from collections.abc import Iterable
from dataclasses import replace

from tilefuzz.ir.build import Names
from tilefuzz.ir.expressions import TRUE, Const, Expr, Var
from tilefuzz.ir.statements import Barrier, Body, For, Let, Stmt
from tilefuzz.transforms.bodies import contains, guarded
from tilefuzz.transforms.folding import fold

# A longer loop is never run by a valid case, but a product of such extents would overflow.
LONGEST_NEST = 2**24


def constant_extent(loop: For) -> int | None:
    return int(loop.stop.value) if isinstance(loop.stop, Const) else None


def bound_once(value: Expr, hint: str, names: Names) -> tuple[Body, Expr]:
    """Evaluate `value` once: give a binding, where one is needed, and what then stands for the value."""
    if isinstance(value, Const | Var):
        return (), value
    var = Var(names.fresh(hint), value.dtype)
    return (Let(var, value),), var


def strip_count(loop: For, width: int) -> Expr:
    return fold((loop.stop + (width - 1)) // width)


def strip_body(loop: For, strip: Expr, lane: Var, width: int) -> Body:
    """The iteration that `lane` stands for in a strip of `width` iterations, if the loop has it."""
    extent = constant_extent(loop)
    exists = TRUE if extent is not None and extent % width == 0 else loop.var < loop.stop
    return (Let(loop.var, fold(strip * width + lane)), *guarded([exists], loop.body))


def collapsed(loop: For, names: Names) -> For:
    """Fuse a perfect nest of one kind and constant extents into one loop."""
    match loop:
        case For(stop=Const(rows), body=(For(stop=Const()) as nested,)) if nested.kind == loop.kind:
            inner = collapsed(nested, names)
            columns = constant_extent(inner)
            if columns and rows * columns <= LONGEST_NEST:
                both = Var(names.fresh(f"{loop.var.name}_{nested.var.name}"))
                coordinates: Iterable[Stmt] = Let(loop.var, both // columns), Let(inner.var, both % columns)
                return replace(
                    loop, var=both, stop=both.like(rows * columns), body=(*coordinates, *inner.body)
                )
    return loop


def is_threads_loop(stmt: Stmt) -> bool:
    return isinstance(stmt, For) and stmt.kind == "threads"


def has_barrier(stmt: Stmt) -> bool:
    return contains((stmt,), lambda inner: isinstance(inner, Barrier))
