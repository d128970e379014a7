"""Loads of new inputs, and stores to new outputs."""

import math
from collections.abc import Sequence
from functools import partial

from tilefuzz.generators import tile_config
from tilefuzz.generators.grammar.formulas import draw_formula, wants_formula, written_out
from tilefuzz.generators.grammar.terms import Term, has_arithmetic
from tilefuzz.generators.grammar.tiles.conditions import mask
from tilefuzz.generators.grammar.tiles.frame import Frame
from tilefuzz.generators.grammar.tiles.patterns import (
    PLAIN,
    Use,
    new_input,
    new_output,
    new_pattern,
    new_table,
)
from tilefuzz.generators.grammar.tiles.placement import Placement, has_tables, place_load, place_store
from tilefuzz.generators.grammar.tiles.tile import Tile, along, capacity, is_signed, positions
from tilefuzz.ir.build import whole
from tilefuzz.ir.dtypes import I32, DType, Number
from tilefuzz.ir.expressions import TRUE, Binary, Buffer, Const, Expr, Load, PaddedLoad, Shape, const
from tilefuzz.ir.statements import ClippedStore, Store


def load(frame: Frame, shape: Shape, dtype: DType, budget: int, use: Use = PLAIN) -> Tile:
    """Load a tile of a new input, which moves with the loops around it."""
    return load_at(frame, place_load(frame, shape, dtype), dtype, budget, use)


def load_at(frame: Frame, where: Placement, dtype: DType, budget: int, use: Use = PLAIN) -> Tile:
    tensor = new_input(frame.draft, dtype, where.buffer_shape, budget, use)
    indices, enabled = _indices(frame, where, may_repeat=True), _enabled(frame, where)
    if enabled is TRUE and not where.sticks_out:
        return Tile(Load(tensor.buffer, indices), tensor.high)
    pad = frame.choices.integer(tensor.low, tensor.high) if frame.oddly(tile_config.OTHER_PADS) else 0
    # Zeros would decide every `&`, and every minimum of unsigned numbers.
    if use.op == "&" or (use.op in ("min", "argmin") and not is_signed(dtype)):
        pad = tensor.high
    return Tile(PaddedLoad(tensor.buffer, indices, const(pad * use.unit, dtype), enabled), tensor.high)


def supplied(frame: Frame, shape: Shape, dtype: DType, pool: Sequence[Number]) -> Expr:
    """Load a tile of a new input whose values, and whose pad, are those of the pool."""
    where = place_load(frame, shape, dtype)
    buffer = new_pattern(frame.draft, dtype, where.buffer_shape, pool)
    indices, enabled = _indices(frame, where, may_repeat=True), _enabled(frame, where)
    if enabled is TRUE and not where.sticks_out:
        return Load(buffer, indices)
    pad = frame.choices.pick([each for each in pool if math.isfinite(each)])
    return PaddedLoad(buffer, indices, const(pad, dtype), enabled)


def store(frame: Frame, tile: Tile, where: Placement | None = None) -> None:
    """Store a value to a new output, perhaps in another type, and perhaps a formula to a second one."""
    if wants_formula(frame.draft):
        tile = frame.named(tile)
        _store_formula(frame, tile)
    dtype = _stored_type(frame, tile)
    where = where or place_store(frame, tile.shape, dtype)
    if dtype.is_packed and _may_share_bytes(frame, where):
        dtype = frame.dtype(partial(_holds, frame, tile)) or I32
    if frame.publishes and has_arithmetic(dtype) and tile.magnitude <= capacity(dtype):
        tensor = new_input(frame.draft, dtype, where.buffer_shape, max(1, tile.magnitude))
        tensor.low, tensor.high = -max(1, tile.magnitude) * is_signed(dtype), max(1, tile.magnitude)
        frame.context.publish(tensor)
        buffer = tensor.buffer
    else:
        buffer = new_output(frame.draft, dtype, where.buffer_shape, tile.magnitude)
    write(frame, buffer, where, tile.cast(dtype).expr, _enabled(frame, where))


def _store_formula(frame: Frame, tile: Tile) -> None:
    """Store a formula of the shape of a tile, which may be a factor in it."""

    def factor(dtype: DType, most: int) -> Expr | None:
        fits = tile.magnitude <= min(most, capacity(dtype)) and frame.has_cast(tile.dtype, dtype)
        return tile.cast(dtype).expr if fits else None

    if formula := draw_formula(frame.draft, frame.profile.dtypes):
        value = written_out(frame.draft, formula, partial(supplied, frame, tile.shape), factor)
        where = place_store(frame, tile.shape, formula.dtype)
        buffer = new_output(frame.draft, formula.dtype, where.buffer_shape, 0)
        write(frame, buffer, where, value, _enabled(frame, where))


def _may_share_bytes(frame: Frame, where: Placement) -> bool:
    """Tell whether two blocks or threads might store packed elements to one byte."""
    evenly_stepped = [counter.value.expr for counter in frame.counters if counter.step % 2 == 0]

    def is_even(expr: Expr) -> bool:
        if isinstance(expr, Binary) and expr.op in ("+", "-", "*"):
            return (any if expr.op == "*" else all)(map(is_even, (expr.left, expr.right)))
        return expr.value % 2 == 0 if isinstance(expr, Const) else expr in evenly_stepped

    row = where.spans[-1]
    is_aligned = row.size % 2 == (row.extent or 1) % 2 == 0 and is_even(row.start.expr)
    return not is_aligned and any(counter.kind in ("grid", "threads") for counter in frame.counters)


def write(frame: Frame, buffer: Buffer, where: Placement, value: Expr, enabled: Expr = TRUE) -> None:
    indices = _indices(frame, where, may_repeat=False)
    is_plain = enabled is TRUE and not where.sticks_out
    frame.emit(Store(buffer, indices, value) if is_plain else ClippedStore(buffer, indices, value, enabled))


def reread(buffer: Buffer, where: Placement) -> Expr:
    """Load what `write` has put in a buffer, with 0 for what it has clipped."""
    if where.sticks_out:
        return PaddedLoad(buffer, where.indices, const(0, buffer.dtype), TRUE)
    return Load(buffer, where.indices)


def _stored_type(frame: Frame, tile: Tile) -> DType:
    return (frame.maybe(tile_config.STORED_CASTS) and frame.dtype(partial(_holds, frame, tile))) or tile.dtype


def _holds(frame: Frame, tile: Tile, dtype: DType) -> bool:
    # A cast into a parameter may round. A float of 8 bits or fewer would keep too little of the result.
    may_round = dtype.is_float and tile.dtype.is_float and dtype.bits > 8
    most = dtype.max if may_round else capacity(dtype)
    return tile.magnitude <= most and frame.has_cast(tile.dtype, dtype)


def _enabled(frame: Frame, where: Placement) -> Expr:
    return mask(frame, where.shape) if where.shape and frame.oddly(tile_config.MASKS) else TRUE


def _indices(frame: Frame, where: Placement, may_repeat: bool) -> tuple[Expr, ...]:
    """Give an access's slices, or tiles of indices in their place."""
    shape = where.shape
    if not (shape and frame.oddly(tile_config.INDEX_TILES)):
        return where.indices
    gathers = may_repeat and has_tables(frame) and frame.maybe(tile_config.GATHERED_LOADS)
    gathered = frame.choices.below(len(shape)) if gathers else None
    indices, axes = [], iter(range(len(shape)))
    for span in where.spans:
        if span.extent is None:
            indices.append(span.index)
            continue
        offsets = positions(shape, axis := next(axes))
        if axis == gathered:
            table = new_table(frame.draft, (span.extent,), 0, span.extent - 1)
            offsets = Term(along(whole(table), axis, len(shape)), 0, span.extent - 1)
        indices.append((offsets if span.start.expr == Const(0) else span.start + offsets).expr)
    return tuple(indices)
