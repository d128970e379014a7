"""Matrix products as tutorials write them, and with each of their parts varied."""

import math
from collections.abc import Sequence

from tilefuzz.generators import tile_config
from tilefuzz.generators.grammar.terms import literal
from tilefuzz.generators.grammar.tiles.accesses import load_at, reread, store, write
from tilefuzz.generators.grammar.tiles.atomics import has_atomic
from tilefuzz.generators.grammar.tiles.carried import release
from tilefuzz.generators.grammar.tiles.compounds import with_epilogue, with_final_step
from tilefuzz.generators.grammar.tiles.frame import Counter, Frame
from tilefuzz.generators.grammar.tiles.loops import block_counts, independent, optional_loop, ordered
from tilefuzz.generators.grammar.tiles.patterns import new_input
from tilefuzz.generators.grammar.tiles.placement import Placement, Span, draw_span, own_axis, perhaps_indirect
from tilefuzz.generators.grammar.tiles.products import (
    Product,
    accumulate,
    accumulator,
    draw_product,
    factors,
    multiplied,
)
from tilefuzz.generators.grammar.tiles.tile import Tile
from tilefuzz.ir.dtypes import I32
from tilefuzz.ir.statements import Atomic


def matmul(frame: Frame) -> None:
    blocks, trips = block_counts(frame), frame.count(tile_config.K_LOOPS, tile_config.TRIPS)
    splits = frame.count(tile_config.SPLIT_K, tile_config.SPLITS) or 1
    rounds = frame.count(tile_config.PERSISTENT, tile_config.OUTER_TRIPS) if splits == 1 else 0
    if splits > 1 or rounds:
        blocks = blocks[:1]
    product = draw_product(frame, math.prod(blocks) * max(1, trips) * splits * max(1, rounds), may_batch=True)
    # Each product needs room for its depth, and half of the room is for the start and the epilogue.
    trips = min(trips, product.room // 2 // product.depth // splits)
    has_atomics = frame.draft.allows("grid") and has_atomic(frame.profile, "add", product.result)
    if splits > 1 and has_atomics and frame.maybe(tile_config.ATOMIC_SPLITS):
        with independent(frame, (*blocks, splits)) as block:
            _add_part(block, product, trips)
        return
    with independent(frame, blocks) as block, optional_loop(block, rounds) as inner:
        where = _result_place(inner, product, inner.counters)
        if splits > 1:
            result = _through_workspace(inner, product, where, trips, splits)
        else:
            result = _summed(inner, product, where, trips, product.room)
        result = with_final_step(inner, with_epilogue(inner, result, product.room))
        store(inner, result, where if result.shape == where.shape else None)


def _result_place(frame: Frame, product: Product, counters: Sequence[Counter]) -> Placement:
    """Give each of up to two loops an axis of the result. Its spans are those of the operands too."""
    axes = frame.choices.shuffled(range(len(product.shape)))
    along = [counters[position : position + 1] for position in axes]
    spans = (draw_span(frame, *axis, product.left) for axis in zip(product.shape, along, strict=True))
    return Placement(tuple(spans))


def _operand_places(
    frame: Frame, product: Product, result: Placement, counters: Sequence[Counter]
) -> tuple[Placement, Placement]:
    """Let these loops run along the axis that the product sums over."""
    *batch, rows, columns = result.spans
    counters = [perhaps_indirect(frame, counter) for counter in counters]
    depth = draw_span(frame, product.depth, counters, product.left)
    return Placement((*batch, rows, depth)), Placement((*batch, depth, columns))


def _summed(
    frame: Frame, product: Product, where: Placement, trips: int, room: int, split: Sequence[Counter] = ()
) -> Tile:
    """Sum products over so many trips, or take a single one outside any loop."""
    if not trips:
        has_addend, places = frame.maybe(tile_config.ADDENDS), _operand_places(frame, product, where, split)
        addend = load_at(frame, where, product.result, room // 4) if has_addend else None
        return multiplied(product, *factors(frame, product, max(product.depth, room // 2), places), addend)
    total = accumulator(frame, product, room)
    with ordered(frame, trips, step=product.depth) as body:
        accumulate(body, product, total, _operand_places(body, product, where, [*split, body.counters[-1]]))
    return release(frame, total)


def _add_part(block: Frame, product: Product, trips: int) -> None:
    """Let the innermost loop of the grid split the sum, and add each part to the result with an atomic."""
    *others, split = block.counters
    where = _result_place(block, product, others)
    part = _summed(block, product, where, trips, product.room * 7 // 8 // split.count, [split])
    total = new_input(block.draft, product.result, where.buffer_shape, product.room // 8).buffer
    block.emit(Atomic("add", total, where.indices, part.expr, clips=where.sticks_out))


def _through_workspace(frame: Frame, product: Product, where: Placement, trips: int, splits: int) -> Tile:
    """Store each part of a split sum in a workspace, and add the parts up from there."""
    workspace = new_input(frame.draft, product.result, (splits, *where.buffer_shape), 1).buffer
    with ordered(frame, splits, stages=(None,), full=True) as body:
        split = body.counters[-1]
        part = _summed(body, product, where, trips, product.room // splits, [split])
        write(body, workspace, Placement((own_axis(split), *where.spans)), part.expr)
    places = [Placement((Span(literal(each, I32), None, splits), *where.spans)) for each in range(splits)]
    first, *others = (reread(workspace, place) for place in places)
    return Tile(sum(others, first), part.magnitude * splits)
