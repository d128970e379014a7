"""Copies through the buffers of a CUDA block: whole, in windows, and element by element."""

import math
from collections.abc import Callable

from tilefuzz.generators import tile_config
from tilefuzz.generators.grammar.tiles.frame import Frame
from tilefuzz.generators.grammar.tiles.sizes import most_elements
from tilefuzz.generators.grammar.tiles.tile import Tile
from tilefuzz.generators.grammar.tiles.values import leaf, small_constant
from tilefuzz.ir import build
from tilefuzz.ir.dtypes import DType
from tilefuzz.ir.expressions import Buffer, Expr, Load, Scope, Shape
from tilefuzz.ir.shapes import with_extent


def _buffer_of(frame: Frame, tile: Tile, shape: Shape, scopes: dict[Scope, int]) -> Buffer:
    """Declare a buffer, and set all of it to a value."""
    scope = frame.draft.allowed(scopes)
    buffer = frame.allocate(tile.dtype, shape, scope, "S" if scope == "shared" else "T")
    frame.emit(build.store(build.whole(buffer), tile.expr))
    return buffer


def staged(frame: Frame, tile: Tile) -> Tile:
    return tile.moved(build.whole(_buffer_of(frame, tile, tile.shape, tile_config.STAGING_SCOPES)))


def _resized(frame: Frame, shape: Shape, is_wanted: Callable[[int, int], bool]) -> Shape:
    """Give one axis another extent, or leave the shape as it is if no such tile is within the profile."""
    most = max(2 * most_elements(frame), math.prod(shape))
    shapes = [
        with_extent(shape, axis, extent)
        for axis in reversed(range(len(shape)))
        for extent in frame.sizes.extents
        if is_wanted(shape[axis], extent)
    ]
    return frame.choices.pick(
        [each for each in shapes if frame.sizes.holds(each) and math.prod(each) <= most] or [shape]
    )


def larger(frame: Frame, shape: Shape) -> Shape:
    return _resized(frame, shape, lambda old, new: old < new <= 4 * old)


def smaller(frame: Frame, shape: Shape) -> Shape:
    return _resized(frame, shape, lambda old, new: old // 4 <= new < old)


def _part(frame: Frame, buffer: Buffer, shape: Shape | None) -> Load:
    """Draw a window of a buffer, or with no shape a single element."""
    extents = shape or (None,) * len(buffer.shape)
    starts = [
        _start(frame, size, extent or 1, buffer.dtype)
        for size, extent in zip(buffer.shape, extents, strict=True)
    ]
    return build.window(buffer, starts, extents)


def _start(frame: Frame, size: int, extent: int, dtype: DType) -> Expr | int:
    if size >= 2 * extent and frame.counters and frame.maybe(tile_config.MOVING_WINDOWS):
        trip = frame.counters[-1].trip
        return ((trip if trip.high < size // extent else trip % (size // extent)) * extent).expr
    unit = tile_config.ROW_BYTES // dtype.bytes
    unit = 1 if extent % unit or frame.oddly(tile_config.UNALIGNED) else frame.choices.pick((extent, unit))
    return unit * frame.choices.integer(0, (size - extent) // unit)


def window_of(frame: Frame, tile: Tile, shape: Shape | None, home: Frame | None = None) -> Tile:
    """Put a tile in a buffer, here or in its `home`, and read a window, or with no shape a single element."""
    buffer = _buffer_of(home or frame, tile, tile.shape, tile_config.WINDOW_SCOPES)
    return tile.moved(_part(frame, buffer, shape))


def filled_around(frame: Frame, tile: Tile) -> Tile:
    """Fill a larger buffer with a constant, and copy a tile into it."""
    fill = small_constant(frame, tile.dtype, max(1, tile.magnitude))
    buffer = _buffer_of(frame, fill, larger(frame, tile.shape), tile_config.WINDOW_SCOPES)
    frame.emit(build.store(_part(frame, buffer, tile.shape), tile.expr))
    return Tile(build.whole(buffer), max(tile.magnitude, fill.magnitude))


def patched(frame: Frame, tile: Tile) -> Tile:
    """Put a tile in a buffer, and overwrite a window or an element of it."""
    buffer, shape = _buffer_of(frame, tile, tile.shape, tile_config.WINDOW_SCOPES), smaller(frame, tile.shape)
    if shape == tile.shape or frame.maybe(tile_config.SINGLE_ELEMENTS):
        shape = ()
    budget = max(1, tile.magnitude)
    patch = (
        leaf(frame, shape, tile.dtype, budget)
        if frame.choices.boolean()
        else small_constant(frame, tile.dtype, budget)
    )
    frame.emit(build.store(_part(frame, buffer, shape or None), patch.expr))
    return Tile(build.whole(buffer), budget)
