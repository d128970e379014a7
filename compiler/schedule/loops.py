"""The steps that reshape loops or change their kind."""

from collections.abc import Sequence
from dataclasses import replace

from tilefuzz.compiler.analysis.accesses import AccessAnalysis
from tilefuzz.compiler.analysis.constraints import SMALL
from tilefuzz.compiler.analysis.cursors import Cursor, constant_range, edited, of_kind, root_of, trip_count
from tilefuzz.compiler.analysis.dependence import Pair, pairs, reversed_by
from tilefuzz.compiler.errors import RefusedError, require
from tilefuzz.compiler.schedule.legality import require_independent, require_nesting, span
from tilefuzz.compiler.schedule.nests import guarded
from tilefuzz.ir.build import convert, loop, maximum
from tilefuzz.ir.expressions import Binary, Buffer, Expr, Var
from tilefuzz.ir.statements import (
    ORDERED_LOOPS,
    Block,
    Body,
    For,
    LoopKind,
    Store,
)
from tilefuzz.ir.walk import buffers_read, find, substitute

# A factor beyond the extent only adds idle iterations.
MAX_IDLE_FACTOR = 256
MAX_EXTENTS = {"unrolled": 1024, "vectorized": 1024, "threads": 1024, "grid": SMALL}
_COMMUTING = ("+", "*", "min", "max", "&", "|", "^", "and", "or")


def split(cursor: Cursor[For], factor: int, outer_name: str, inner_name: str) -> Body:
    old = cursor.stmt
    _require_kind(old, (*ORDERED_LOOPS, "vectorized"))
    outer, inner = Var(outer_name, old.var.dtype), Var(inner_name, old.var.dtype)
    count = outer * factor + inner
    tiles: Expr | int
    if constant_range(old) is None:
        trips, extent = 0, _run_time_extent(old)
        tiles, guards = (extent + (factor - 1)) // factor, [count < extent]
    else:
        trips = _trips(old)
        tiles, guards = -(-trips // factor), [count < trips] if trips % factor else []
    require(
        factor <= max(trips, MAX_IDLE_FACTOR), f"the factor {factor} far exceeds the extent of {old.var.name}"
    )
    body = guarded(substitute(old.body, {old.var: _value_at(old, count)}), guards)
    outer_kind = old.kind if old.kind in ORDERED_LOOPS else "range"
    return edited(
        {cursor: lambda _: (loop(outer, tiles, [loop(inner, factor, body, old.kind)], outer_kind),)}
    )


def fuse(first: Cursor[For], second: Cursor[For], name: str) -> Body:
    outer, inner = first.stmt, second.stmt
    require(second.parent is first, f"{inner.var.name} is not directly inside {outer.var.name}")
    for member in _perfect_nest(first, second):
        _require_kind(member.stmt, ORDERED_LOOPS)
    width = _trips(inner)
    extent = _trips(outer) * width
    require(extent <= SMALL, "the fused loop would be too long")
    fused = Var(name, max(outer.var.dtype, inner.var.dtype, key=lambda dtype: dtype.bits))
    values = {outer.var: _value_at(outer, fused // width), inner.var: _value_at(inner, fused % width)}
    return edited({first: lambda _: (loop(fused, extent, substitute(inner.body, values)),)})


def reorder(wanted: Sequence[Cursor[For]]) -> Body:
    """Put the loops in each other's positions. Other loops between them stay where they are."""
    require(len(set(wanted)) == len(wanted), "a loop is named twice")
    by_depth = sorted(wanted, key=lambda cursor: cursor.depth)
    old = _perfect_nest(by_depth[0], by_depth[-1])
    require(set(wanted) <= set(old), "the loops are not in one nest")
    moves = dict(zip(by_depth, wanted, strict=True))
    new = [moves.get(cursor, cursor) for cursor in old]
    analysis = AccessAnalysis(old[0].root)
    accesses = analysis.at(span(old[0], old[0]))
    for pair in pairs(accesses, accesses):
        reason = f"the accesses to {pair[0].buffer.name} would change their order"
        require(_commutes(pair) or not reversed_by(analysis, pair, old, new), reason)
    nest = old[-1].stmt.body
    for cursor in reversed(new):
        _trips(cursor.stmt)
        nest = (replace(cursor.stmt, body=nest),)
    return _with_independent(edited({old[0]: lambda _: nest}), [cursor.stmt for cursor in old])


def _commutes(pair: Pair) -> bool:
    """Tell whether both accesses belong to one update of a reduction block.

    A valid reduction is exact in every order.
    """
    first, second = pair
    axes = of_kind(first.cursor.ancestors, Block)[-1].stmt.axes
    match first.cursor.stmt:
        case Store(buffer, indices, Binary(op, so_far, term)) if (
            first.cursor is second.cursor and op in _COMMUTING
        ):
            accumulates = so_far == buffer[indices] and buffer not in find((term, *indices), Buffer)
            return accumulates and any(axis.kind == "reduce" for axis in axes)
    return False


def annotate(cursor: Cursor[For], kind: LoopKind) -> Body:
    """Give an ordered loop another kind, as `vectorize`, `unroll` and `bind` do."""
    old = cursor.stmt
    _require_kind(old, ORDERED_LOOPS)
    trips = _trips(old)
    require(trips <= MAX_EXTENTS[kind], f"a {kind} loop can have at most {MAX_EXTENTS[kind]} iterations")
    if kind not in ORDERED_LOOPS:
        span(cursor, cursor)
    new = loop(old.var, trips, substitute(old.body, {old.var: _value_at(old, old.var)}), kind)
    return _with_independent(edited({cursor: lambda _: (new,)}), [new])


def _with_independent(body: Body, changed: Sequence[For]) -> Body:
    """Give the new body back, or refuse it if a changed loop wrongly claims independent iterations."""
    variables = {old.var for old in changed if old.kind not in ORDERED_LOOPS}
    if variables:
        root = root_of(body)
        analysis = AccessAnalysis(root)
        for cursor in of_kind(root.walk(), For):
            if cursor.stmt.var in variables:
                require_nesting(cursor)
                require_independent(analysis, cursor, analysis.inside(cursor))
    return body


def _perfect_nest(outermost: Cursor[For], innermost: Cursor[For]) -> list[Cursor[For]]:
    path = innermost.path[outermost.depth :]
    require(path[0] is outermost, "the loops are not in one nest")
    loops = of_kind(path, For)
    perfect = len(loops) == len(path) and all(len(cursor.siblings) == 1 for cursor in loops[1:])
    require(
        perfect, f"there are other statements between {outermost.stmt.var.name} and {innermost.stmt.var.name}"
    )
    return loops


def _require_kind(old: For, kinds: Sequence[str]) -> None:
    require(old.kind in kinds, f"{old.var.name} is already a {old.kind} loop")


def _trips(old: For) -> int:
    trips = trip_count(old)
    if not trips or trips > SMALL:
        raise RefusedError(f"{old.var.name} needs a constant extent from 1 to {SMALL}")
    return trips


def _run_time_extent(old: For) -> Expr:
    # The new loops evaluate the bounds many times, and the body might change what they load.
    simple = old.step == old.var.like(1) and not buffers_read((old.start, old.stop))
    require(simple, f"{old.var.name} has run-time bounds, so they must load nothing, and its step must be 1")
    return maximum(old.stop, old.start) - old.start


def _value_at(old: For, count: Expr) -> Expr:
    """The loop's variable after `count` iterations."""
    value = convert(count, old.var.dtype)
    value = value if old.step == old.var.like(1) else value * old.step
    return value if old.start == old.var.like(0) else old.start + value
