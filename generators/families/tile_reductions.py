"""Reductions and scans of tiles, in and out of loops."""

import math
from functools import partial

from tilefuzz.generators import tile_config
from tilefuzz.generators.grammar.tiles.accesses import store
from tilefuzz.generators.grammar.tiles.carried import carry, draw_update, release, update
from tilefuzz.generators.grammar.tiles.compounds import compound, with_epilogue, with_final_step
from tilefuzz.generators.grammar.tiles.folds import Fold, draw_fold, fold_of, folded
from tilefuzz.generators.grammar.tiles.frame import Frame
from tilefuzz.generators.grammar.tiles.loops import block_counts, independent, ordered
from tilefuzz.generators.grammar.tiles.sizes import draw_shape, most_elements
from tilefuzz.generators.grammar.tiles.tile import Tile, capacity
from tilefuzz.generators.grammar.tiles.values import leaf
from tilefuzz.ir.dtypes import DType


def tile_reductions(frame: Frame) -> None:
    choices = frame.choices
    blocks, count = block_counts(frame), choices.pick(tile_config.FOLD_COUNTS)
    trips = frame.count(tile_config.REDUCTION_LOOPS, tile_config.TRIPS)
    shape = draw_shape(frame, most_elements(frame, math.prod(blocks) * max(1, trips) * count))
    dtype = frame.number_type()
    with independent(frame, blocks) as block:
        folds = [draw_fold(block, shape) for _ in range(count)]
        if trips:
            results = _in_loop(block, folds, dtype, trips)
        else:
            _share_operand(block, folds, dtype, capacity(dtype))
            results = [folded(block, fold, dtype, capacity(dtype)) for fold in folds]
        for result in results:
            store(block, with_final_step(block, with_epilogue(block, result, capacity(dtype))))


def _share_operand(frame: Frame, folds: list[Fold], dtype: DType, budget: int) -> None:
    """Perhaps offer several folds one tile, as a mean and a variance have."""
    if len(folds) > 1 and frame.choices.boolean():
        most = max(fold.growth("+") for fold in folds)
        frame.offer(leaf(frame, folds[0].source, dtype, max(1, budget // most)))


def _in_loop(frame: Frame, folds: list[Fold], dtype: DType, trips: int) -> list[Tile]:
    """Update a carried value from each fold. The update's operator has nothing to do with the fold's."""
    is_late = frame.maybe(tile_config.LATE_REDUCTIONS)
    ops = [draw_update(frame, dtype) for _ in folds]
    totals = [
        carry(frame, fold.source if is_late else fold.shape, dtype, capacity(dtype), op)
        for fold, op in zip(folds, ops, strict=True)
    ]
    with ordered(frame, trips, tile_config.REDUCTION_STAGES, folds[0].source[-1]) as body:
        _share_operand(body, folds, dtype, capacity(dtype) // 4 // trips)
        for fold, op, total in zip(folds, ops, totals, strict=True):
            source = (
                partial(compound, body, fold.source, dtype) if is_late else partial(folded, body, fold, dtype)
            )
            update(body, total, source, op)
            if body.oddly(tile_config.RUNNING_RESULTS):
                store(body, body.read(total))
    results = [release(frame, total) for total in totals]
    return list(map(partial(fold_of, frame), results, folds)) if is_late else results
