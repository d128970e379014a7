"""`compute_inline` and `reverse_compute_inline`: do away with the buffer between two blocks."""

from collections.abc import Collection, Sequence
from typing import cast

from tilefuzz.compiler.analysis.accesses import Access, AccessAnalysis
from tilefuzz.compiler.analysis.cursors import Cursor, edited, of_kind, removed, root_of, unit_range
from tilefuzz.compiler.analysis.dependence import carried_buffer, precedes
from tilefuzz.compiler.analysis.inversion import exact_form, invert
from tilefuzz.compiler.analysis.regions import filled_windows, stays_within
from tilefuzz.compiler.errors import RefusedError, require
from tilefuzz.compiler.schedule.legality import (
    require_disjoint,
    require_no_live_in,
    span,
    still_independent,
    with_allocs_hoisted,
)
from tilefuzz.compiler.schedule.nests import block_named, guarded, inside, nest_of
from tilefuzz.ir.build import conjuncts, convert
from tilefuzz.ir.dtypes import I64
from tilefuzz.ir.expressions import Buffer, Expr, Load, Select, Var
from tilefuzz.ir.statements import Block, Body, For, If, Stmt, Store
from tilefuzz.ir.walk import N, Node, declared, find, rewrite, substitute, walk
from tilefuzz.transforms.intervals import Interval, interval_of


def compute_inline(block: Cursor[Block], copies: Collection[str]) -> Body:
    """Replace each read of the block's buffer by the block's formula. `copies` names the caches' blocks."""
    store, nest, analysis = _sole_store(block), nest_of(block), AccessAnalysis(block.root)
    *inputs, write = analysis.at([nest])
    name = store.buffer.name
    require_no_live_in(analysis, write, nest)
    reads = [access for access in analysis.of_buffer(write) if access is not write]
    require(not any(access.writes for access in reads), f"{name} has another writer")
    require(not any(access.is_bulk for access in reads), f"{name} is used by a copy or an atomic")
    readers = [cursor for access in reads if (cursor := nest.sibling_around(access.cursor))]
    later = reads and len(readers) == len(reads) and readers[0].index > nest.index
    require(later, f"{name} must be read after the loops of block {block.stmt.name!r}, and nowhere else")
    passed = span(nest, readers[-1])[1:]
    require_disjoint(inputs, analysis.at(passed), nest.depth - 1)
    # A valid case reads only what was written, so the block's predicate can go. A cache's copy may read more.
    if copied := [read for read in reads if of_kind(read.cursor.ancestors, Block)[-1].stmt.name in copies]:
        filled = filled_windows(analysis, write, nest)
        complete = filled and all(stays_within(read, filled) for read in copied)
        require(complete, f"a cache may copy elements of {name} that are never computed")

    def inline(node: Node) -> Node:
        if isinstance(node, Load) and node.buffer == store.buffer:
            return _formula(block, nest, store, node.indices)
        return node

    edits = dict.fromkeys(passed, lambda stmt: rewrite((stmt,), inline))
    body = edited({**edits, nest: removed, write.home: removed})
    return still_independent(body, [access.buffer for access in inputs])


def reverse_compute_inline(block: Cursor[Block]) -> Body:
    """Make the store that produces an element run the block's instance that reads it, if there is one."""
    store, nest, analysis = _sole_store(block), nest_of(block), AccessAnalysis(block.root)
    own = analysis.at([nest])
    write, anchor = _producer(analysis, block, nest)
    if hoisted := with_allocs_hoisted(nest, anchor):
        return reverse_compute_inline(block_named(root_of(hoisted), block.stmt.name))
    require_no_live_in(analysis, write, nest)
    rewritten = precedes(analysis, (write, write), nest.depth - 1)
    require(not rewritten, f"an element of {write.buffer.name} may be written twice")
    passed = span(anchor, nest)[:-1]
    others = [access for access in own if not access.shares_buffer(write)]
    require_disjoint(others, analysis.at(passed), nest.depth - 1)
    loops = of_kind(block.path[nest.depth :], For)
    require(not carried_buffer(analysis, others, loops), "the block's instances would change their order")
    fused = _instance_for(block, nest, store, write.cursor)
    body = edited({write.cursor: lambda _: fused, nest: removed, write.home: removed})
    return still_independent(body, [access.buffer for access in others])


def _sole_store(block: Cursor[Block]) -> Store:
    match block.stmt:
        case Block(body=(Store() as store,), init=()) if block.depth:
            return store
    raise RefusedError(f"block {block.stmt.name!r} is not a single store")


def _ranges(path: Sequence[Cursor[Stmt]]) -> dict[Var, Interval]:
    """The variables of those loops that count up by 1 between constants."""
    return {cursor.stmt.var: values for cursor in of_kind(path, For) if (values := unit_range(cursor.stmt))}


def _axis_ranges(block: Block) -> dict[Var, Interval]:
    return {axis.var: Interval(0, axis.extent - 1) for axis in block.axes}


def _without_axes(node: N, block: Block) -> N:
    return substitute(node, {axis.var: axis.value for axis in block.axes})


def _formula(block: Cursor[Block], nest: Cursor[Stmt], store: Store, element: Sequence[Expr]) -> Expr:
    """What the block stores in one element. Its block variables, or else its loops, must follow from that."""
    own = {named for node in walk(nest.stmt) if isinstance(named := declared(node), Var)}
    attempts = [
        (store, _axis_ranges(block.stmt)),
        (_without_axes(store, block.stmt), _ranges(block.path[nest.depth :])),
    ]
    for written, ranges in attempts:
        usable = [
            (index, target)
            for index, target in zip(written.indices, element, strict=True)
            if own.intersection(find(index, Var)) <= ranges.keys()
        ]
        solution = invert([index for index, _ in usable], [target for _, target in usable], ranges)
        if own.intersection(find(written.value, Var)) <= solution.keys():
            return substitute(written.value, solution)
    raise RefusedError(f"the indices of {store.buffer.name} do not determine what is stored there")


def _producer(
    analysis: AccessAnalysis, block: Cursor[Block], nest: Cursor[Stmt]
) -> tuple[Access, Cursor[Stmt]]:
    """The one store that makes a temporary for this block alone, and the sibling of `nest` that holds it."""
    for read in analysis.inside(block):
        foreign = [use for use in analysis.of_buffer(read) if use.writes or not block.encloses(use.cursor)]
        write, *others = foreign or [read]
        is_sole_store = write.writes and not others and isinstance(write.cursor.stmt, Store)
        anchor = nest.sibling_around(write.cursor)
        if is_sole_store and write.buffer.scope != "param" and anchor and anchor.index < nest.index:
            return write, anchor
    raise RefusedError(
        f"block {block.stmt.name!r} is not the only reader of a temporary that one earlier store writes"
    )


def _instance_for(block: Cursor[Block], nest: Cursor[Stmt], store: Store, producer: Cursor[Stmt]) -> Body:
    """The block's store in terms of the producer's variables, under all that decides whether it runs."""
    produced = cast(Store, producer.stmt)
    chain = block.path[nest.depth :]
    store = _without_axes(store, block.stmt)
    indices = _sole_element(store, produced.buffer)
    ranges = _ranges(chain)
    reason = f"the indices of {produced.buffer.name} do not determine the loops of block {block.stmt.name!r}"
    require(len(ranges) == len(of_kind(chain, For)), reason)
    solution = invert(indices, produced.indices, ranges)
    require(solution.keys() == ranges.keys(), reason)

    # The producer's value goes in last, because its variables may have the names of the block's.
    def forward(node: Node) -> Node:
        return produced.value if isinstance(node, Load) and node.buffer == produced.buffer else node

    body: Body = (rewrite(substitute(store, solution), forward),)
    solved = zip(substitute(indices, solution), produced.indices, strict=True)
    body = guarded(body, [_same_index(a, b) for a, b in solved if exact_form(a) != exact_form(b)])
    for condition in reversed([*(cursor.stmt.condition for cursor in of_kind(chain, If)), block.stmt.where]):
        body = guarded(body, conjuncts(substitute(condition, solution)))
    known = _ranges(producer.ancestors)
    for around in of_kind(producer.ancestors, Block):
        known |= _axis_ranges(around.stmt)
    limits = [
        inside(solution[var], interval_of(solution[var], known), values) for var, values in ranges.items()
    ]
    return guarded(body, [condition for conditions in limits for condition in conditions])


def _same_index(a: Expr, b: Expr) -> Expr:
    return a.equals(b) if a.dtype is b.dtype else convert(a, I64).equals(convert(b, I64))


def _sole_element(store: Store, buffer: Buffer) -> tuple[Expr, ...]:
    """The one element of the buffer that every run of the store reads."""
    elements = {load.indices for load in find(store, Load) if load.buffer == buffer}
    arms = tuple(
        arm for select in find(store, Select) if select.lazy for arm in (select.then, select.otherwise)
    )
    sure = len(elements) == 1 and buffer not in find(arms, Buffer)
    require(sure, f"the block must always read one and the same element of {buffer.name}")
    return elements.pop()
