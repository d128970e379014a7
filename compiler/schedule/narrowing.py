"""Restrict a block's loop nest to the instances whose indices lie in given windows."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, cast

from tilefuzz.compiler.analysis.accesses import AccessAnalysis
from tilefuzz.compiler.analysis.constraints import (
    ZERO,
    Form,
    Unknown,
    express,
    interval_bounds,
    is_expressible,
)
from tilefuzz.compiler.analysis.cursors import Cursor, unit_range
from tilefuzz.compiler.analysis.regions import Window
from tilefuzz.compiler.schedule.legality import bound_names
from tilefuzz.compiler.schedule.nests import guarded, inside, sweep
from tilefuzz.ir.build import Names, loop
from tilefuzz.ir.dtypes import I32
from tilefuzz.ir.expressions import Expr
from tilefuzz.ir.statements import Body, For, If, Stmt
from tilefuzz.ir.traits import declarations
from tilefuzz.ir.walk import declared, substitute, walk
from tilefuzz.transforms.intervals import Interval


def solve(index: Form, window: Window, depth: int) -> tuple[Unknown, Window] | None:
    """The one unknown below nesting `depth` that moves an index, and the window of its values that suit.

    None where there is no such unknown. A constant index, for one, leaves every loop unbounded.
    """
    own = index.part(lambda unknown: unknown.depth > depth)
    low = window.low - (index - own)
    match list(own.terms.items()):
        case [(unknown, 1)]:
            return unknown, Window(low, window.extent)
        case [(unknown, -1)]:
            return unknown, Window((low + (window.extent - 1)) * -1, window.extent)
    return None


def narrowed(
    analysis: AccessAnalysis,
    chain: Sequence[Cursor[Stmt]],
    limits: Sequence[tuple[Form, Window]],
    destination: Cursor[For],
    names: Names,
) -> Body:
    """The nest `chain`, which ends in its block, as it must be written in the body of `destination`.

    A loop shrinks where it alone moves an index. Any other index gets a guard. The instances keep their
    order, their loops' bounds and their predicates.
    """
    renames = _renames(chain[0].stmt, destination, names)
    shrunk: dict[Cursor[Stmt], tuple[Window, Interval]] = {}
    conditions: list[Expr] = []
    for index, window in limits:
        unknown, values = solve(index, window, chain[0].depth - 1) or (None, window)
        mover = analysis.loop_of.get(unknown) if unknown else None
        domain = unit_range(mover.stmt) if mover and mover not in shrunk else None
        if mover and domain and is_expressible(values.low, destination.depth):
            shrunk[mover] = values, domain
        else:
            offset = substitute(express(index, I32), renames)
            offset = offset if window.low == ZERO else offset - express(window.low, I32)
            conditions += inside(offset, interval_bounds(index - window.low), Interval(0, window.extent - 1))
    body = guarded((substitute(chain[-1].stmt, renames),), conditions)
    for cursor in reversed(chain[:-1]):
        if isinstance(cursor.stmt, If):
            body = (If(substitute(cursor.stmt.condition, renames), body),)
        else:
            header = substitute(replace(cast(For, cursor.stmt), body=()), renames)
            body = (
                _shrunk(header, body, *shrunk[cursor]) if cursor in shrunk else replace(header, body=body),
            )
    return body


def _shrunk(header: For, body: Body, window: Window, domain: Interval) -> For:
    extent, value, guards = sweep(header.var, window, domain)
    return loop(header.var, extent, guarded(substitute(body, {header.var: value}), guards), header.kind)


def _renames(nest: Stmt, destination: Cursor[For], names: Names) -> dict[Any, Any]:
    """New names for what the nest declares, where that would hide something at the destination."""
    bodies = [cursor.siblings for cursor in destination.path] + [destination.bodies["body"]]
    visible = {name for body in bodies for name in bound_names(body)}
    visible.update(symbol.name for cursor in destination.path for symbol in declarations(cursor.stmt))
    clashes = [
        named for node in walk(nest) if (named := declared(node)) is not None and named.name in visible
    ]
    return {named: replace(named, name=names.fresh(named.name)) for named in dict.fromkeys(clashes)}
