"""`compute_at` and `reverse_compute_at`: move a block into a loop of its consumer, or of its producer."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

from tilefuzz.compiler.analysis.accesses import Access, AccessAnalysis
from tilefuzz.compiler.analysis.constraints import (
    Form,
    between,
    bounds,
    feasible,
    interval_bounds,
    is_expressible,
)
from tilefuzz.compiler.analysis.cursors import Cursor, edited, of_kind, removed, root_of, trip_count
from tilefuzz.compiler.analysis.dependence import Priming, carried_buffer, pairs, precedes
from tilefuzz.compiler.analysis.regions import Window, moving_part, windows
from tilefuzz.compiler.errors import RefusedError, require
from tilefuzz.compiler.schedule.legality import (
    require_disjoint,
    require_nesting,
    require_no_live_in,
    span,
    still_independent,
    with_allocs_hoisted,
)
from tilefuzz.compiler.schedule.narrowing import narrowed
from tilefuzz.compiler.schedule.nests import block_named, loop_named, nest_of
from tilefuzz.ir.build import Names
from tilefuzz.ir.expressions import TRUE
from tilefuzz.ir.statements import Block, Body, For, Stmt
from tilefuzz.transforms.intervals import Interval


def compute_at(block: Cursor[Block], loop: Cursor[For], names: Names) -> Body:
    """Move a producer block into a loop of its consumer.

    Each iteration computes what it reads, into a buffer of its own. Elements may be computed again.
    """
    nest, anchor = _nest_and_anchor(block, loop)
    require(nest.index < anchor.index, f"{loop.stmt.var.name} comes before block {block.stmt.name!r}")
    analysis = AccessAnalysis(block.root)
    outputs = [
        access for access in analysis.inside(block) if access.writes and not block.encloses(access.home)
    ]
    require(
        len({access.buffer for access in outputs}) == 1, f"block {block.stmt.name!r} must write one buffer"
    )
    write = outputs[0]
    require_no_live_in(analysis, write, nest)
    own = [access for access in analysis.of_buffer(write) if block.encloses(access.cursor)]
    reads = [access for access in analysis.of_buffer(write) if not block.encloses(access.cursor)]
    require(not any(access.writes for access in reads), f"{write.buffer.name} has another writer")
    consumed = reads and all(loop.encloses(access.cursor) for access in reads)
    require(consumed, f"{write.buffer.name} must be read in {loop.stmt.var.name}, and nowhere else")
    inputs = [access for access in analysis.at([nest]) if not access.shares_buffer(write)]
    require_disjoint(inputs, analysis.at(span(nest, anchor)[1:]), nest.depth - 1)

    # An axis divides the block's instances only if all its accesses agree on the index.
    limits = [
        (index, window)
        for axis, (index, window) in enumerate(zip(write.indices, windows(reads, loop.depth), strict=True))
        if is_expressible(index, block.depth - 1) and all(access.indices[axis] == index for access in own)
    ]
    moved = narrowed(analysis, block.path[nest.depth :], limits, loop, names)
    position = reads[0].cursor.path[loop.depth + 1].index

    def insert(old: For) -> Body:
        return (replace(old, body=(write.home.stmt, *old.body[:position], *moved, *old.body[position:])),)

    body = edited({write.home: removed, nest: removed, loop: insert})
    require_nesting(nest_of(block_named(root_of(body), block.stmt.name)))
    return still_independent(body, [access.buffer for access in (write, *inputs)])


def reverse_compute_at(block: Cursor[Block], loop: Cursor[For], names: Names) -> Body:
    """Move a consumer block into a loop of its producer.

    Each instance of the block runs once, in the iteration that produces the element that it reads.
    """
    nest, anchor = _nest_and_anchor(block, loop)
    require(anchor.index < nest.index, f"{loop.stmt.var.name} comes after block {block.stmt.name!r}")
    if hoisted := with_allocs_hoisted(nest, anchor):
        root = root_of(hoisted)
        return reverse_compute_at(
            block_named(root, block.stmt.name), loop_named(root, loop.stmt.var.name), names
        )
    analysis = AccessAnalysis(block.root)
    produced = [access for access in analysis.inside(loop) if access.writes]
    links = list(pairs([access for access in analysis.inside(block) if not access.writes], produced))
    require(links, f"block {block.stmt.name!r} reads nothing that {loop.stmt.var.name} writes")
    read = links[0][0]
    writes = [write for write in produced if write.shares_buffer(read)]
    limits = _tiles(analysis, block, read, writes, loop.path[anchor.depth :])
    moved = narrowed(analysis, block.path[nest.depth :], limits, loop, names)
    body = edited({nest: removed, loop: lambda old: (replace(old, body=(*old.body, *moved)),)})
    body = _checked_move(block_named(root_of(body), block.stmt.name), loop.depth, anchor, nest.index, read)
    return still_independent(body, [access.buffer for access in analysis.at([nest])])


def _nest_and_anchor(block: Cursor[Block], loop: Cursor[For]) -> tuple[Cursor[Stmt], Cursor[Stmt]]:
    """The statements of one body that hold the block and the loop."""
    name, counter = block.stmt.name, loop.stmt.var.name
    require(
        not (loop.encloses(block) or block.encloses(loop)), f"block {name!r} and {counter} are in one nest"
    )
    nest = nest_of(block)
    anchor = nest.sibling_around(loop)
    if anchor is None:
        raise RefusedError(f"block {name!r} shares its loops with other statements, or is in another scope")
    return nest, anchor


def _tiles(
    analysis: AccessAnalysis,
    block: Cursor[Block],
    read: Access,
    writes: Sequence[Access],
    path: Sequence[Cursor[Stmt]],
) -> list[tuple[Form, Window]]:
    """Windows for the indices of `read` that put each instance of the block in exactly one iteration.

    They do if no two overlap, and together they have as many elements as the box around them.
    """
    depth = path[-1].depth
    reason = (
        f"the iterations do not divide what block {block.stmt.name!r} reads of {read.buffer.name} into tiles"
    )
    facts = [fact for guard in analysis.guards_of[block] for fact in guard.facts]
    limits, moving, volume = [], [], 1
    for axis, index in enumerate(read.indices):
        base = moving_part([write.indices[axis] for write in writes], depth)
        origin = _outside(base, path[0])
        expressible = is_expressible(index, block.depth - 1)
        if base != origin:
            tile = reduce(Interval.hull, (_bounds(write.indices[axis] - base) for write in writes))
            covered = _bounds(base - origin) + tile
            require(expressible and is_expressible(base + tile.magnitude, depth), reason)
            require((bounds(index - origin, facts) or covered).within(covered), reason)
            moving.append(Window(base + tile.low, tile.size))
            limits.append((index, moving[-1]))
            volume *= covered.size
        elif expressible:
            whole = interval_bounds(index - _outside(index, path[0]))
            limits.append((index, Window(_outside(index, path[0]) + whole.low, whole.size)))
    iterations = math.prod(_trips(cursor.stmt) for cursor in path)
    require(iterations * math.prod(window.extent for window in moving) == volume, reason)
    require(not any(_overlap(analysis, moving, loop) for loop in of_kind(path, For)), reason)
    return limits


def _trips(stmt: Stmt) -> int:
    """How often a statement is sure to run its bodies, or 0 if that is no constant."""
    match stmt:
        case For():
            return trip_count(stmt) or 0
        case Block(where=where, init=()):
            return int(where == TRUE)
    return 0


def _outside(form: Form, cursor: Cursor[Stmt]) -> Form:
    return form.part(lambda unknown: unknown.depth < cursor.depth)


def _bounds(form: Form) -> Interval:
    return bounds(form, []) or interval_bounds(form)


def _overlap(analysis: AccessAnalysis, tile: Sequence[Window], loop: Cursor[Stmt]) -> bool:
    """Whether a later iteration's tile can share an element with an earlier one's."""
    primed, order = Priming(loop.depth - 1), analysis.order[loop]
    near = [between(primed(axis.low) - axis.low, Interval(1 - axis.extent, axis.extent - 1)) for axis in tile]
    return feasible([primed(order) - order - 1, *(fact for facts in near for fact in facts)])


def _checked_move(block: Cursor[Block], depth: int, anchor: Cursor[Stmt], end: int, read: Access) -> Body:
    """The kernel around a block that has moved up into its loop at `depth`, if that overtook no dependence.

    The block stood after the statements from `anchor` up to index `end`.
    """
    analysis = AccessAnalysis(block.root)
    top, loop, nest = (block.path[level] for level in (anchor.depth, depth, depth + 1))
    require_nesting(nest)
    moved = analysis.at([nest])
    passed = [access for access in analysis.at(top.siblings[top.index : end]) if access not in moved]
    for pair in pairs(moved, passed):
        reason = f"the accesses to {pair[0].buffer.name} would change their order"
        require(not precedes(analysis, pair, top.depth - 1), reason)
    loops = of_kind(loop.path[top.depth :], For)
    require(not carried_buffer(analysis, moved, loops), "the block's instances would change their order")
    return _with_private_buffer(analysis, next(a for a in moved if a.buffer == read.buffer), loop)


def _with_private_buffer(analysis: AccessAnalysis, read: Access, loop: Cursor[Stmt]) -> Body:
    """Allocate a temporary in the loop if each iteration has it to itself, so that a `bind` can follow."""
    uses = analysis.of_buffer(read)
    private = read.buffer.scope != "param" and all(loop.encloses(access.cursor) for access in uses)
    if private and not carried_buffer(analysis, uses, of_kind(loop.path[read.home.depth :], For)):
        return edited(
            {read.home: removed, loop: lambda old: (replace(old, body=(read.home.stmt, *old.body)),)}
        )
    return edited({loop: lambda same: (same,)})
