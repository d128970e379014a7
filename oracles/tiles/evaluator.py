"""The value of a tile expression. It is looked at once, and becomes a function of a thread."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import assert_never

import numpy as np

from tilefuzz.ir.expressions import (
    TRUE,
    Arange,
    Binary,
    Bitcast,
    Broadcast,
    Buffer,
    Cast,
    Compare,
    Const,
    Dot,
    ExpandDims,
    Expr,
    Extract,
    Flip,
    Gather,
    Load,
    Math,
    Pack,
    PaddedLoad,
    Ramp,
    Rearranged,
    Rearrangement,
    Reduce,
    Reshape,
    Scan,
    Select,
    Slice,
    Sort,
    Split,
    Stack,
    TileOp,
    Transpose,
    Unary,
    Var,
)
from tilefuzz.ir.shapes import region_shape, shape_of
from tilefuzz.ir.walk import children
from tilefuzz.oracles import functions
from tilefuzz.oracles.evaluator import STEPS_FOR_NUMPY, Evaluator, known, meaning, out_of_bounds
from tilefuzz.oracles.tiles import sums, values
from tilefuzz.oracles.tiles.memory import ArrayStorage
from tilefuzz.oracles.tiles.values import Array, Tile
from tilefuzz.oracles.violations import ViolationError

TileMeaning = Callable[[Evaluator], Tile]
# So many multiplications of a product count as one loop step.
PRODUCTS_PER_STEP = 8


@dataclass(frozen=True, slots=True)
class Region:
    """The flat indices that an access touches, in its shape. Those that are not `enabled` mean nothing."""

    storage: ArrayStorage
    indices: Array
    enabled: Array | None

    def picked(self, array: Array) -> Array:
        """Broadcast an array to the region, and list the elements that are enabled."""
        spread = array if array.shape == self.indices.shape else np.broadcast_to(array, self.indices.shape)
        return spread.ravel() if self.enabled is None else np.asarray(spread[self.enabled])

    def placed(self, picked: Tile, others: Tile) -> Tile:
        """Put a tile that lists the enabled elements into the region's shape, with `others` around them."""

        def place(plane: Array) -> Array:
            if self.enabled is None:
                return plane.reshape(self.indices.shape)
            spread = np.zeros(self.indices.shape, plane.dtype)
            spread[self.enabled] = plane
            return spread

        tile = picked.moved(place)
        return tile if self.enabled is None else values.select(Tile(self.enabled), tile, others)


def region(
    buffer: Buffer, indices: Sequence[Expr], where: Expr = TRUE, clips: bool = False
) -> Callable[[Evaluator], Region]:
    shape, mask = region_shape(indices), None if where == TRUE else tile_meaning(where)
    slices = [axis for axis, index in enumerate(indices) if isinstance(index, Slice)]
    later_slices = [
        len(slices) - 1 - slices.index(axis) if axis in slices else 0 for axis in range(len(indices))
    ]
    axes = list(zip(map(tile_meaning, indices), later_slices, strict=True))

    def locate(thread: Evaluator) -> Region:
        points = [index(thread).values[(..., *[None] * later)] for index, later in axes]
        enabled, flat = None if mask is None else mask(thread).values, np.zeros(shape, np.int64)
        for point, extent in zip(points, buffer.shape, strict=True):
            if (outside := (point < 0) | (point >= extent)).any():
                if clips:
                    enabled = ~outside if enabled is None else enabled & ~outside
                elif (stray := np.broadcast_to(outside & (enabled is None or enabled), shape)).any():
                    first = [np.broadcast_to(each, shape).item(int(stray.argmax())) for each in points]
                    raise out_of_bounds(f"{buffer.name}{first}", buffer)
            flat = flat * extent + point.astype(np.int64, copy=False)
        storage = thread.buffers[buffer.name]
        assert isinstance(storage, ArrayStorage)
        thread.spend(max(flat.size, STEPS_FOR_NUMPY))
        return Region(storage, np.asarray(flat), None if enabled is None else np.broadcast_to(enabled, shape))

    return locate


def tile_meaning(expr: Expr) -> TileMeaning:
    if not isinstance(expr, TileOp) and not shape_of(expr):
        scalar, dtype = meaning(expr), expr.dtype
        return lambda thread: Tile.of(known(scalar(thread), "a tile"), dtype)
    match expr:
        case Var(name):
            return lambda thread: thread.variables[name]
        case Load() | PaddedLoad():
            return _load(expr)
        case Const() | Ramp() | Pack() | Extract():
            raise AssertionError("these have no shape")
    operate = _operation(expr)
    operands = [tile_meaning(child) for child in children(expr) if isinstance(child, Expr)]
    depth = shape_of(expr.left)[-1] // PRODUCTS_PER_STEP if isinstance(expr, Dot) else 0
    touched = shape_of(expr.value if isinstance(expr, Reduce) else expr)
    steps = max(math.prod(touched) * (1 + depth), STEPS_FOR_NUMPY)

    def value(thread: Evaluator) -> Tile:
        thread.spend(steps)
        tiles = [operand(thread) for operand in operands]
        result = operate(*tiles)
        if isinstance(expr, Binary) and values.could_flush(result.values, expr.dtype, expr.dtype):
            thread.note_subnormal()
        if isinstance(expr, Cast) and values.could_flush(tiles[0].values, expr.value.dtype, expr.dtype):
            thread.note_subnormal()
        return result

    return value


def _load(expr: Load | PaddedLoad) -> TileMeaning:
    if isinstance(expr, Load):
        inside = region(expr.buffer, expr.indices)
        return lambda thread: (found := inside(thread)).storage.load_tile(found.indices, thread.iteration)
    locate, pad = region(expr.buffer, expr.indices, expr.where, clips=True), tile_meaning(expr.pad)

    def padded(thread: Evaluator) -> Tile:
        found = locate(thread)
        return found.placed(
            found.storage.load_tile(found.picked(found.indices), thread.iteration), pad(thread)
        )

    return padded


Elementwise = Binary | Compare | Unary | Select | Cast | Bitcast | Math
Operation = Elementwise | Slice | Arange | Rearranged | Stack | Reduce | Scan | Dot


def _operation(expr: Operation) -> Callable[..., Tile]:
    """Give the function that makes a node's tile from those of its operands."""
    match expr:
        case Binary():
            return partial(_binary, expr)
        case Compare():
            return partial(values.compare, expr.op, expr.right.dtype)
        case Unary("not"):
            return lambda tile: Tile(~tile.values)
        case Unary():
            return partial(values.negated, expr.dtype)
        case Math():
            return partial(functions.apply, expr, True)
        case Bitcast():
            return partial(functions.bitcast, expr, True)
        case Select():
            return values.select
        case Cast():
            return partial(_exact_cast, expr)
        case Slice():
            return partial(_slice, expr)
        case Arange():
            return lambda: Tile(np.arange(expr.extent))
        case Rearrangement():
            return partial(_rearranged, expr)
        case Stack():
            return partial(_stacked, expr.axis)
        case Reduce():
            return partial(sums.reduce, expr)
        case Scan():
            return partial(sums.scan, expr)
        case Dot():
            return partial(sums.dot, expr)
    assert_never(expr)


def _binary(expr: Binary, left: Tile, right: Tile) -> Tile:
    result = values.binary(expr.op, expr.dtype, left, right)
    is_sum = expr.op in ("+", "-") and expr.dtype.is_float and not result.inexact
    return sums.add(expr.op, expr.dtype, left, right, result) if is_sum else result


def _exact_cast(expr: Cast, before: Tile) -> Tile:
    after = values.cast(before, expr.value.dtype, expr.dtype)
    for value in before.values[values.rounds(before, after)][:1].tolist():
        raise ViolationError(f"{expr.dtype}({value}) rounds, and is not stored straight into a parameter")
    return after


def _slice(expr: Slice, start: Tile) -> Tile:
    if (first := int(start.values)) + expr.extent > expr.dtype.max:
        raise ViolationError(f"{first} + {expr.extent} overflows {expr.dtype}")
    return Tile(first + np.arange(expr.extent))


def _stacked(axis: int, *tiles: Tile) -> Tile:
    return values.joined(lambda *planes: np.stack(planes, axis), tiles)


def _rearranged(expr: Rearranged, tile: Tile, *others: Tile) -> Tile:
    match expr:
        case Broadcast():
            return tile.moved(lambda plane: np.broadcast_to(plane, expr.shape))
        case Reshape():
            return tile.moved(lambda plane: np.reshape(plane, expr.shape))
        case ExpandDims():
            return tile.moved(lambda plane: np.expand_dims(plane, expr.axis))
        case Transpose():
            return tile.moved(lambda plane: np.transpose(plane, expr.axes))
        case Split():
            return tile.moved(lambda plane: np.split(plane, expr.sections, expr.axis)[expr.part])
        case Flip():
            return tile.moved(lambda plane: np.flip(plane, expr.axis))
        case Gather():
            positions, extent = others[0].values.astype(np.int64), tile.values.shape[expr.axis]
            for stray in positions[(positions < 0) | (positions >= extent)][:1].tolist():
                raise ViolationError(f"take_along_axis has the position {stray} on an axis of {extent}")
            return tile.moved(lambda plane: np.take_along_axis(plane, positions, expr.axis))
        case Sort():
            values.require_normal("sort", tile, expr.dtype)
            ascending = np.sort(tile.values, expr.axis)
            return Tile.computed(np.flip(ascending, expr.axis) if expr.descending else ascending)
    assert_never(expr)
