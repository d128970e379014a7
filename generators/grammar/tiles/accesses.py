"""Loads of new inputs, and stores to new outputs."""

from tilefuzz.generators import tile_config
from tilefuzz.generators.grammar.terms import Term, has_arithmetic
from tilefuzz.generators.grammar.tiles.conditions import mask
from tilefuzz.generators.grammar.tiles.frame import Frame
from tilefuzz.generators.grammar.tiles.patterns import PLAIN, Use, new_input, new_output, new_table
from tilefuzz.generators.grammar.tiles.placement import Placement, has_tables, place_load, place_store
from tilefuzz.generators.grammar.tiles.tile import Tile, along, capacity, is_signed, positions
from tilefuzz.ir.build import whole
from tilefuzz.ir.dtypes import DType
from tilefuzz.ir.expressions import TRUE, Buffer, Const, Expr, Load, PaddedLoad, Shape, const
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
    return Tile(PaddedLoad(tensor.buffer, indices, const(pad, dtype), enabled), tensor.high)


def store(frame: Frame, tile: Tile, where: Placement | None = None) -> None:
    """Store a value to a new output, perhaps in another type."""
    dtype = _stored_type(frame, tile)
    where = where or place_store(frame, tile.shape, dtype)
    if frame.publishes and has_arithmetic(dtype) and tile.magnitude <= capacity(dtype):
        tensor = new_input(frame.draft, dtype, where.buffer_shape, max(1, tile.magnitude))
        tensor.low, tensor.high = -max(1, tile.magnitude) * is_signed(dtype), max(1, tile.magnitude)
        frame.context.publish(tensor)
        buffer = tensor.buffer
    else:
        buffer = new_output(frame.draft, dtype, where.buffer_shape, tile.magnitude)
    write(frame, buffer, where, tile.cast(dtype).expr, _enabled(frame, where))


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
    def holds(dtype: DType) -> bool:
        # A cast into a parameter may round. An 8-bit float would keep too little of the result.
        may_round = dtype.is_float and tile.dtype.is_float and not dtype.is_fp8
        return tile.magnitude <= (dtype.max if may_round else capacity(dtype)) and frame.has_cast(
            tile.dtype, dtype
        )

    return (frame.maybe(tile_config.STORED_CASTS) and frame.dtype(holds)) or tile.dtype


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
