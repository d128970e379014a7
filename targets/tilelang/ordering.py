"""Find the accesses that need no barrier of ours, since their order cannot matter or TileLang keeps it."""

from collections import defaultdict
from collections.abc import Iterator

from tilefuzz.ir.expressions import Buffer, Const, Expr, Slice, Var
from tilefuzz.ir.statements import (
    ATOMIC_OPERATORS,
    ORDERED_LOOPS,
    Atomic,
    Barrier,
    Body,
    For,
    Let,
    Stmt,
    While,
    Write,
)
from tilefuzz.ir.traits import bodies
from tilefuzz.ir.walk import Node, buffers_read, find, header, map_children, rewrite
from tilefuzz.targets.outside.accesses import accesses
from tilefuzz.targets.outside.loops import constant_trips
from tilefuzz.targets.tilelang.operations.forms import is_box
from tilefuzz.transforms.affine import affine_of
from tilefuzz.transforms.folding import fold
from tilefuzz.transforms.intervals import loop_interval
from tilefuzz.transforms.loops import is_threads_loop
from tilefuzz.transforms.lower_tiles import reads_other_elements

Loops = tuple[For, ...]


def unordered_in_loops(body: Body) -> dict[Var, set[Buffer]]:
    """Give `unordered_buffers` for one run of each loop, by the loop's variable."""
    return {nest.var: unordered_buffers((nest,)) for nest in find(body, For)}


def unordered_buffers(body: Body) -> set[Buffer]:
    """Give those that only atomics of one operation touch, or only one store whose tiles never meet."""
    users: dict[Buffer, list[tuple[Stmt, Loops]]] = defaultdict(list)
    for stmt, loops in _with_loops(body, ()):
        for buffer in set(find(header(stmt), Buffer)):
            users[buffer].append((stmt, loops))
    bound = {stmt.var for stmt in find(body, Let)} | {
        stmt.old for stmt in find(body, Atomic) if stmt.old is not None
    }
    repeated = {buffer for loop in find(body, While) for buffer in find(loop, Buffer)}
    return {
        buffer
        for buffer, uses in users.items()
        if _commute(buffer, [stmt for stmt, _ in uses])
        or (len(uses) == 1 and buffer not in repeated and _writes_once(buffer, *uses[0], bound))
    }


def without_shared_barriers(body: Body, unshared: set[Buffer]) -> Body:
    """Leave out the barriers that only shared memory needs, which TileLang's `ThreadSync` is to place."""

    def visit(node: Node) -> Node:
        if not (isinstance(node, For) and node.kind == "threads"):
            return map_children(node, visit)
        # A buffer needs no barrier if one store, which runs once, is all that touches it.
        made = [access for access in accesses(node) if access.buffer in unshared]
        loops: Body = (*(loop for loop in find(node, For) if not is_threads_loop(loop)), *find(node, While))
        written = [access.buffer for access in made if access.writes]
        is_needed = any(
            [a.buffer for a in made].count(each) > 1 or each in find(loops, Buffer) for each in written
        )
        return node if is_needed else rewrite(node, lambda inner: () if isinstance(inner, Barrier) else inner)

    return map_children(body, visit)


def _with_loops(body: Body, loops: Loops) -> Iterator[tuple[Stmt, Loops]]:
    for stmt in body:
        yield stmt, loops
        for inner in bodies(stmt):
            yield from _with_loops(inner, (*loops, stmt) if isinstance(stmt, For) else loops)


def _commute(buffer: Buffer, uses: list[Stmt]) -> bool:
    operations = {
        stmt.op
        if isinstance(stmt, Atomic) and stmt.old is None and buffer not in buffers_read(header(stmt))
        else None
        for stmt in uses
    }
    return len(operations) == 1 and operations <= ATOMIC_OPERATORS.keys()


def _writes_once(buffer: Buffer, stmt: Stmt, loops: Loops, bound: set[Var]) -> bool:
    if not (isinstance(stmt, Write) and stmt.buffer == buffer and is_box(stmt.indices)):
        return False
    loops = tuple(nest for nest in loops if constant_trips(nest) not in (0, 1))
    ordered = {nest.var: nest for nest in loops if nest.kind in ORDERED_LOOPS}
    # Iterations of a `grid` loop are independent, but those of two different runs of it are not.
    inner = [nest.var for n, nest in enumerate(loops) if any(each.var in ordered for each in loops[:n])]
    ordered |= {nest.var: nest for nest in loops if nest.var in inner}
    told_apart = {var for index in stmt.indices for var in _told_apart(index, ordered, bound)}
    return told_apart == ordered.keys() and not reads_other_elements(stmt)


def _told_apart(index: Expr, loops: dict[Var, For], bound: set[Var]) -> list[Var]:
    """Give the loops for which other values of their variables give other elements on this axis."""
    start, span = (index.start, index.extent) if isinstance(index, Slice) else (index, 1)
    ranges = {var: loop_interval(nest, {}) for var, nest in loops.items()}
    strides = []
    for atom, factor in affine_of(fold(start, ranges=ranges)).terms.items():
        if not isinstance(atom, Var) or atom in bound:
            return []
        if nest := loops.get(atom):
            if not (isinstance(nest.step, Const) and isinstance(nest.start, Const)):
                return []
            strides.append((abs(factor * int(nest.step.value)), nest))
    reach: float = span
    for stride, nest in sorted(strides, key=lambda pair: pair[0]):
        if stride < reach:
            return []
        trips = constant_trips(nest)
        reach += float("inf") if trips is None else stride * max(trips - 1, 0)
    return [nest.var for _, nest in strides]
