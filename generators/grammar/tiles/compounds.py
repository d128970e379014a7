"""Values that use any part of the grammar, which is how one family's features reach the others."""

import math

from tilefuzz.generators import tile_config
from tilefuzz.generators.grammar.tiles.folds import Fold, fold_of, folded
from tilefuzz.generators.grammar.tiles.frame import Frame
from tilefuzz.generators.grammar.tiles.patterns import PLAIN, Use
from tilefuzz.generators.grammar.tiles.products import factors, multiplied, product_for
from tilefuzz.generators.grammar.tiles.rearrangements import permuted, rearranged
from tilefuzz.generators.grammar.tiles.sizes import extent_among, most_elements
from tilefuzz.generators.grammar.tiles.tile import Tile
from tilefuzz.generators.grammar.tiles.values import operated, value
from tilefuzz.ir.dtypes import DType
from tilefuzz.ir.expressions import Shape
from tilefuzz.ir.shapes import with_new_axis


def compound(frame: Frame, shape: Shape, dtype: DType, budget: int, use: Use = PLAIN) -> Tile:
    """Draw a value of just this shape, which may be a reduction, a scan, a product or a rearranged tile."""
    is_compound = not frame.is_in_lanes and frame.oddly(tile_config.COMPOUND_VALUES)
    match frame.choices.weighted(tile_config.SOURCES) if is_compound else "value":
        case "reduction" if fold := fold_into(frame, shape):
            return folded(frame, fold, dtype, budget, use)
        case "scan" if shape:
            return folded(frame, Fold(shape, frame.choices.below(len(shape)), "scan"), dtype, budget, use)
        case "product" if product := product_for(frame, shape, budget, dtype):
            return multiplied(product, *factors(frame, product, budget)).cast(dtype)
        case "rearranged" if shape:
            return permuted(frame, shape, lambda source: value(frame, source, dtype, budget, use))
    return value(frame, shape, dtype, budget, use)


def fold_into(frame: Frame, shape: Shape) -> Fold | None:
    """Draw a reduction whose result has this shape, if there is room for a larger tile."""
    most = min(frame.sizes.elements, 2 * most_elements(frame)) // math.prod(shape)
    if most < 2 or len(shape) >= tile_config.MAX_RANK:
        return None
    axis = len(shape) - frame.choices.below(len(shape) + 1)
    source = with_new_axis(shape, axis, extent_among(frame, frame.sizes.extents, most))
    return Fold(source, axis, "reduced") if frame.sizes.holds(source) else None


def with_epilogue(frame: Frame, tile: Tile, budget: int) -> Tile:
    """Perhaps work on a result element by element."""
    has_epilogue = frame.inherited or frame.maybe(tile_config.EPILOGUES)
    for _ in range(frame.choices.pick(tile_config.EPILOGUE_LENGTHS) if has_epilogue else 0):
        tile = operated(frame, tile, budget)
    return tile


def with_final_step(frame: Frame, tile: Tile) -> Tile:
    """Perhaps fold or rearrange a result, which may change its shape."""
    if not frame.oddly(tile_config.FINAL_STEPS):
        return tile
    return rearranged(frame, tile) if frame.choices.boolean() else fold_of(frame, tile)
