"""The rules that several steps must keep: about threads, barriers, scopes and lifetimes."""

from collections.abc import Iterable, Sequence

from tilefuzz.compiler.analysis.accesses import Access, AccessAnalysis
from tilefuzz.compiler.analysis.cursors import Cursor, edited, of_kind, removed, root_of
from tilefuzz.compiler.analysis.dependence import carried_buffer, overlap, pairs
from tilefuzz.compiler.errors import RefusedError, require
from tilefuzz.ir.expressions import Buffer
from tilefuzz.ir.statements import ORDERED_LOOPS, Alloc, Barrier, Body, For, Stmt
from tilefuzz.ir.traits import lasting_declarations
from tilefuzz.ir.walk import names

# The kinds of loop that each kind may not enclose.
_NEVER_INSIDE = {
    "vectorized": ("vectorized", "parallel", "grid", "threads"),
    "parallel": ("grid", "threads"),
    "threads": ("grid", "parallel"),
}
# The kinds of loop whose iterations do not see one and the same buffer of each scope.
_NOT_SHARED_BY = {"local": ("threads", "parallel", "grid"), "shared": ("parallel", "grid")}


def require_independent(analysis: AccessAnalysis, loop: Cursor[For], accesses: Sequence[Access]) -> None:
    """Refuse the step unless these accesses, inside a loop of independent iterations, allow it its kind."""
    name, kind = loop.stmt.var.name, loop.stmt.kind
    for access in accesses:
        buffer = access.buffer
        if kind in _NOT_SHARED_BY.get(buffer.scope, ()) and not loop.encloses(access.home):
            raise RefusedError(
                f"the {buffer.scope} buffer {buffer.name} would be shared by the {kind} loop {name}"
            )
    if dependent := carried_buffer(analysis, accesses, [loop]):
        raise RefusedError(f"the iterations of {name} may depend on each other through {dependent.name}")


def require_nesting(cursor: Cursor[Stmt]) -> None:
    """Refuse the step unless the loops at and inside `cursor` are of kinds that can stand there."""
    for inner in of_kind(cursor.walk(), For):
        for outer in of_kind(inner.ancestors, For):
            if inner.stmt.kind in _NEVER_INSIDE.get(outer.stmt.kind, ()):
                raise RefusedError(
                    f"the {outer.stmt.kind} loop {outer.stmt.var.name} cannot enclose "
                    f"the {inner.stmt.kind} loop {inner.stmt.var.name}"
                )


def still_independent(body: Body, changed: Iterable[Buffer]) -> Body:
    """Return a step's result, or refuse it if an independent loop forbids the new uses of these buffers."""
    root = root_of(body)
    loops = [loop for loop in of_kind(root.walk(), For) if loop.stmt.kind not in ORDERED_LOOPS]
    if loops:
        analysis = AccessAnalysis(root)
        buffers = {buffer.name for buffer in changed}
        for loop in loops:
            require_independent(
                analysis, loop, [a for a in analysis.inside(loop) if a.buffer.name in buffers]
            )
    return body


def span(first: Cursor[Stmt], last: Cursor[Stmt]) -> list[Cursor[Stmt]]:
    """The siblings from `first` to `last`. Dependences assume program order, which a barrier would change."""
    cursors = first.siblings[first.index : last.index + 1]
    require(not any(of_kind(cursor.walk(), Barrier) for cursor in cursors), "a barrier is in the way")
    return cursors


def require_disjoint(moved: Sequence[Access], passed: Sequence[Access], depth: int) -> None:
    """Refuse to move accesses past others in a body at `depth` if they may have an element in common."""
    for pair in pairs(moved, passed):
        require(not overlap(pair, depth), f"the accesses to {pair[0].buffer.name} would change their order")


def require_no_live_in(analysis: AccessAnalysis, write: Access, nest: Cursor[Stmt]) -> None:
    """Refuse a temporary that may hold a value of use from an earlier run of the body that `nest` is in."""
    name = write.buffer.name
    require(write.buffer.scope != "param", f"{name} is a parameter, so all of it must be written")
    loops = of_kind(nest.ancestors[write.home.depth :], For)
    carries = carried_buffer(analysis, analysis.of_buffer(write), loops)
    require(not carries, f"an outer loop may carry values in {name}")


def with_allocs_hoisted(nest: Cursor[Stmt], anchor: Cursor[Stmt]) -> Body | None:
    """Allocate the nest's buffers above `anchor`, where it is going. Give None if they are there already."""
    passed, used = span(anchor, nest)[:-1], names(nest.stmt)
    late = used & bound_names(passed)
    # An `Alloc` cannot pass a statement that has something else of the same name.
    allocs = [
        cursor
        for cursor in of_kind(passed, Alloc)
        if cursor.stmt.buffer.name in late - names(tuple(p.stmt for p in passed if p.index < cursor.index))
    ]
    stuck = sorted(late - bound_names(allocs))
    require(not stuck, f"{', '.join(stuck)} would be used before its declaration")
    hoisted = tuple(cursor.stmt for cursor in allocs)
    return edited({**dict.fromkeys(allocs, removed), anchor: lambda stmt: (*hoisted, stmt)}) if late else None


def bound_names(cursors: Iterable[Cursor[Stmt]]) -> set[str]:
    """The names that these statements declare for the rest of their body."""
    return {symbol.name for cursor in cursors for symbol in lasting_declarations(cursor.stmt)}
