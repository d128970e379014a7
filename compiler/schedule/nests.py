"""Take apart and build the loop nests around blocks."""

from collections.abc import Iterable
from dataclasses import replace

from tilefuzz.compiler.analysis.constraints import ZERO, express, interval_bounds
from tilefuzz.compiler.analysis.cursors import Cursor, constant_range, of_kind
from tilefuzz.compiler.analysis.regions import Window
from tilefuzz.compiler.errors import RefusedError
from tilefuzz.ir.build import all_of
from tilefuzz.ir.expressions import Expr, Var
from tilefuzz.ir.statements import Block, Body, For, If, Stmt
from tilefuzz.transforms.intervals import Interval


def nest_of(block: Cursor[Stmt]) -> Cursor[Stmt]:
    """The outermost of the loops and conditions that hold nothing but this block."""
    nest = block
    while _holds_one(nest.parent.stmt):
        nest = nest.parent
    return nest


def _holds_one(stmt: Stmt) -> bool:
    match stmt:
        case For(body=(_,)) | If(then=(_,), otherwise=()):
            return True
    return False


def guarded(body: Body, conditions: Iterable[Expr]) -> Body:
    """The body under the conditions. They sink into constant loops, so that a perfect nest stays one."""
    conditions = list(conditions)
    if not conditions:
        return body
    match body:
        case (For() as inner,) if constant_range(inner) is not None:
            return (replace(inner, body=guarded(inner.body, conditions)),)
    return (If(all_of(conditions), body),)


def inside(value: Expr, possible: Interval, allowed: Interval) -> list[Expr]:
    """The conditions that keep a value within `allowed`, less those that `possible` already meets."""
    from_below = [value >= allowed.low] if possible.low < allowed.low else []
    return from_below + ([value < allowed.high + 1] if possible.high > allowed.high else [])


def sweep(counter: Var, window: Window, allowed: Interval) -> tuple[int, Expr, list[Expr]]:
    """How a loop over `counter` visits the allowed part of a window: its extent, the value and the guards."""
    low, extent = window.low, window.extent
    if not low.terms:
        common = allowed.intersect(Interval(low.constant, low.constant + extent - 1))
        # One iteration that its guard turns off stands for an empty loop, which not every kind may be.
        low, extent = (ZERO + common.low, common.size) if common.size else (low, 1)
    value = express(low, counter.dtype) + counter if low.terms or low.constant else counter
    return extent, value, inside(value, interval_bounds(low) + Interval(0, extent - 1), allowed)


def block_named(root: Cursor[Stmt], name: str) -> Cursor[Block]:
    for cursor in of_kind(root.walk(), Block):
        if cursor.stmt.name == name:
            return cursor
    raise RefusedError(f"an earlier step removed block {name!r}")


def loop_named(root: Cursor[Stmt], name: str) -> Cursor[For]:
    for cursor in of_kind(root.walk(), For):
        if cursor.stmt.var.name == name:
            return cursor
    raise RefusedError(f"an earlier step removed the loop {name}")
