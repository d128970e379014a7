"""Reductions and scans."""

import math
from dataclasses import dataclass, replace

from tilefuzz.generators import tile_config
from tilefuzz.generators.grammar.terms import has_arithmetic
from tilefuzz.generators.grammar.tiles.accesses import load
from tilefuzz.generators.grammar.tiles.carried import BITWISE
from tilefuzz.generators.grammar.tiles.frame import Frame
from tilefuzz.generators.grammar.tiles.patterns import PLAIN, Use
from tilefuzz.generators.grammar.tiles.staging import larger, window_of
from tilefuzz.generators.grammar.tiles.tile import Tile, bit_ceiling, capacity, is_signed
from tilefuzz.generators.grammar.tiles.values import combined, fraction_unit, leaf, value
from tilefuzz.ir.dtypes import I32, DType
from tilefuzz.ir.expressions import ExpandDims, Reduce, ReduceOp, Scan, Shape
from tilefuzz.ir.shapes import with_extent
from tilefuzz.ir.tile_names import REDUCTIONS, SCANS

ARGS = ("argmin", "argmax")


@dataclass(frozen=True)
class Fold:
    """A way to combine the elements of a tile of the shape `source`. `FOLD_FORMS` lists the forms."""

    source: Shape
    axis: int
    form: str

    @property
    def count(self) -> int:
        return math.prod(self.source) if self.form == "all" else self.source[self.axis]

    @property
    def shape(self) -> Shape:
        if self.form in ("reduced", "kept"):
            return with_extent(self.source, self.axis, *[1] * (self.form == "kept"))
        return () if self.form == "all" else self.source

    def growth(self, op: ReduceOp) -> int:
        """Bound the result's magnitude, as a multiple of the operand's."""
        return (self.count if op == "+" else 2 if op in BITWISE else 1) + (self.form == "broadcast")


def draw_fold(frame: Frame, source: Shape) -> Fold:
    axis = frame.choices.below(len(source)) if frame.maybe(tile_config.ANY_AXIS) else len(source) - 1
    return Fold(source, axis, frame.choices.weighted(tile_config.FOLD_FORMS))


def _draw_operator(frame: Frame, fold: Fold, dtype: DType, magnitude: int, budget: int) -> ReduceOp | None:
    """Draw an operator that folds operands of this magnitude within the budget."""

    def is_possible(op: ReduceOp) -> bool:
        if op == "argmin" or op == "argmax":
            fits = (
                fold.form not in ("scan", "broadcast") and fold.count <= budget and frame.has_cast(I32, dtype)
            )
            return fits and frame.has(REDUCTIONS[op], dtype)
        name = SCANS[op] if fold.form == "scan" else REDUCTIONS[op]
        fits = magnitude * fold.growth(op) <= budget and (dtype.is_integer or op not in BITWISE)
        return fits and frame.has(name, dtype)

    return frame.choose(tile_config.REDUCERS, is_possible) if has_arithmetic(dtype) else None


def folded(frame: Frame, fold: Fold, dtype: DType, budget: int, use: Use = PLAIN) -> Tile:
    """Draw an operand and fold it. If the budget allows no operator, any value of the shape has to do."""
    if (op := _draw_operator(frame, fold, dtype, 1, budget)) is None:
        return leaf(frame, fold.shape, dtype, budget, use)
    source = frame.number_type() if op in ARGS else dtype
    source = source if frame.has(REDUCTIONS[op], source) else dtype
    budget = capacity(source) if op in ARGS else budget // fold.growth(op)
    use = Use(op, fold.count * (use.count if use.op == op else 1))
    shape = larger(frame, fold.source) if frame.oddly(tile_config.WINDOWS) else fold.source
    if (unit := fraction_unit(frame, source)) != 1:
        operand = load(frame, shape, source, budget, replace(use, unit=unit))
    else:
        draw = value if frame.maybe(tile_config.COMPUTED_OPERANDS) else leaf
        operand = draw(frame, shape, source, budget, use)
    if shape != fold.source:
        operand = window_of(frame, operand, fold.source)
    result = _applied(frame, fold, op, operand)
    return (result if unit == 1 or op in ARGS else result.moved(result.expr * int(1 / unit))).cast(dtype)


def fold_of(frame: Frame, tile: Tile, fold: Fold | None = None) -> Tile:
    """Fold a tile that is there already, if it has an axis and its type has room for that."""
    if not tile.shape:
        return tile
    fold = fold or draw_fold(frame, tile.shape)
    op = _draw_operator(frame, fold, tile.dtype, max(1, tile.magnitude), capacity(tile.dtype))
    # Of values that were not drawn for it, nearly every `|` is all ones and nearly every `&` is 0.
    if op is None or op in ("&", "|"):
        return tile
    result = _applied(frame, fold, op, tile)
    return result if result.dtype in frame.profile.dtypes else result.cast(tile.dtype)


def _applied(frame: Frame, fold: Fold, op: ReduceOp, tile: Tile) -> Tile:
    bounds = {"+": tile.magnitude * fold.count} | dict.fromkeys(ARGS, fold.count)
    magnitude = bit_ceiling(tile.magnitude) if op in BITWISE else bounds.get(op, tile.magnitude)
    if fold.form == "scan" and op != "argmin" and op != "argmax":
        return Tile(Scan(op, tile.expr, fold.axis, frame.maybe(tile_config.REVERSE_SCANS)), magnitude)
    if fold.form == "broadcast":
        tile = frame.named(tile)
    result = Tile(Reduce(op, tile.expr, None if fold.form == "all" else fold.axis), magnitude)
    if fold.form in ("kept", "broadcast"):
        result = result.moved(ExpandDims(result.expr, fold.axis))
    if fold.form == "broadcast":
        mixer = frame.choices.pick(tile_config.BROADCAST_OPERATORS) if is_signed(tile.dtype) else "+"
        return combined(mixer, tile, result)
    return result
