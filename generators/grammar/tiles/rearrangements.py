"""Operations that move a tile's elements. Each gives None if it has no result within the profile."""

import math
from collections.abc import Callable, Iterator
from itertools import permutations

from tilefuzz.generators import tile_config
from tilefuzz.generators.grammar.terms import has_arithmetic
from tilefuzz.generators.grammar.tiles.frame import Frame
from tilefuzz.generators.grammar.tiles.patterns import new_table
from tilefuzz.generators.grammar.tiles.placement import has_tables, place
from tilefuzz.generators.grammar.tiles.sizes import most_elements
from tilefuzz.generators.grammar.tiles.staging import smaller
from tilefuzz.generators.grammar.tiles.tile import Tile, positions
from tilefuzz.generators.grammar.tiles.values import leaf
from tilefuzz.generators.profile import TILE_OPERATIONS
from tilefuzz.ir.dtypes import I32
from tilefuzz.ir.expressions import (
    Broadcast,
    ExpandDims,
    Expr,
    Flip,
    Gather,
    Reshape,
    Shape,
    Sort,
    Split,
    Stack,
    Transpose,
)
from tilefuzz.ir.shapes import shape_of, with_extent, with_new_axis


def _fits(frame: Frame, shape: Shape, old: Shape) -> bool:
    most = max(math.prod(old), 2 * most_elements(frame))
    return len(shape) <= tile_config.MAX_RANK and frame.sizes.holds(shape) and math.prod(shape) <= most


def _long_axis(frame: Frame, shape: Shape) -> int:
    axes = list(reversed(range(len(shape))))
    return frame.choices.pick([axis for axis in axes if shape[axis] > 1] or axes)


def _transposed(frame: Frame, tile: Tile) -> Tile | None:
    orders = list(permutations(range(len(tile.shape))))[1:]
    return tile.moved(Transpose(tile.expr, frame.choices.pick(orders))) if orders else None


def _factorings(size: int, extents: tuple[int, ...], rank: int) -> Iterator[Shape]:
    if size in extents:
        yield (size,)
    for extent in extents if rank > 1 else ():
        if size % extent == 0:
            yield from ((extent, *rest) for rest in _factorings(size // extent, extents, rank - 1))


def _reshaped(frame: Frame, tile: Tile) -> Tile | None:
    old = tile.shape
    shapes = [
        each for each in _factorings(math.prod(old), frame.sizes.extents, tile_config.MAX_RANK) if each != old
    ]
    # Most factorings have an axis of 1, which changes little.
    if not frame.oddly(tile_config.SMALL_TILES):
        shapes = [shape for shape in shapes if 1 not in shape] or shapes
    rank = frame.choices.pick(tile_config.RANKS)
    shapes = [shape for shape in shapes if len(shape) == rank] or shapes
    return tile.moved(Reshape(tile.expr, frame.choices.pick(shapes))) if shapes else None


def _stacked(frame: Frame, tile: Tile) -> Tile | None:
    shape, count = tile.shape, frame.choices.pick(tile_config.SECTIONS)
    count = count if _fits(frame, (*shape, count), shape) else 2
    if not _fits(frame, (*shape, count), shape):
        return None
    others = [leaf(frame, shape, tile.dtype, max(1, tile.magnitude)).expr for _ in range(count - 1)]
    axis = len(shape) - frame.choices.pick((0, *range(len(shape) + 1)))
    return Tile(Stack(tuple(frame.choices.shuffled([tile.expr, *others])), axis), max(1, tile.magnitude))


def _split(frame: Frame, tile: Tile) -> Tile | None:
    """Go on with one part of a tile, and offer another."""
    shape = tile.shape
    ways = [
        (sections, axis)
        for sections in tile_config.SECTIONS
        for axis in reversed(range(len(shape)))
        if shape[axis] % sections == 0
        and frame.sizes.holds(with_extent(shape, axis, shape[axis] // sections))
    ]
    if not ways:
        return None
    (sections, axis), tile = frame.choices.pick(ways), frame.named(tile)
    first, second = (
        Split(tile.expr, sections, axis, part) for part in frame.choices.shuffled(range(sections))[:2]
    )
    frame.offer(tile.moved(second))
    return tile.moved(first)


def _flipped(frame: Frame, tile: Tile) -> Tile:
    return tile.moved(Flip(tile.expr, _long_axis(frame, tile.shape)))


def _gathered(frame: Frame, tile: Tile, keeps_shape: bool = False) -> Tile:
    shape = tile.shape
    axis, taken = _long_axis(frame, shape), shape
    if not keeps_shape and frame.choices.boolean():
        taken = smaller(frame, shape)
        axis = next((each for each in range(len(shape)) if taken[each] != shape[each]), axis)
    indices: Expr
    if has_tables(frame) and not frame.maybe(tile_config.COMPUTED_POSITIONS):
        where = place(frame, taken, I32, (), inside=True)
        indices = new_table(frame.draft, where.buffer_shape, 0, shape[axis] - 1)[where.indices]
    else:
        others = [positions(taken, other) for other in range(len(shape)) if other != axis]
        indices = (sum(others, positions(taken, axis) + 1) % shape[axis]).expr
        indices = indices if shape_of(indices) == taken else Broadcast(indices, taken)
    return tile.moved(Gather(tile.expr, indices, axis))


def _sorted(frame: Frame, tile: Tile) -> Tile | None:
    if not has_arithmetic(tile.dtype):
        return None
    axis = _long_axis(frame, tile.shape) if frame.maybe(tile_config.ANY_AXIS) else len(tile.shape) - 1
    return tile.moved(Sort(tile.expr, axis, frame.choices.boolean()))


def _broadcast(frame: Frame, tile: Tile) -> Tile | None:
    shape = tile.shape
    extents = [extent for extent in frame.sizes.extents if extent > 1]
    ways = [(axis, False) for axis, extent in enumerate(shape) if extent == 1]
    axis, is_new = frame.choices.pick([*ways, *((axis, True) for axis in range(len(shape) + 1))])
    wider = [
        with_new_axis(shape, axis, extent) if is_new else with_extent(shape, axis, extent)
        for extent in extents
    ]
    if not (wider := [each for each in wider if _fits(frame, each, shape)]):
        return None
    return tile.moved(
        Broadcast(ExpandDims(tile.expr, axis) if is_new else tile.expr, frame.choices.pick(wider))
    )


_STEPS: dict[str, tuple[type, Callable[[Frame, Tile], Tile | None]]] = {
    "transpose": (Transpose, _transposed),
    "reshape": (Reshape, _reshaped),
    "stack": (Stack, _stacked),
    "split": (Split, _split),
    "flip": (Flip, _flipped),
    "gather": (Gather, _gathered),
    "sort": (Sort, _sorted),
    "broadcast": (Broadcast, _broadcast),
}


def rearranged(frame: Frame, tile: Tile) -> Tile:
    """Apply one of the operations to a tile, if any suits it."""
    untried = dict(tile_config.REARRANGEMENTS) if tile.shape else {}
    while name := frame.choose(untried, lambda name: frame.has(TILE_OPERATIONS[_STEPS[name][0]], tile.dtype)):
        if result := _STEPS[name][1](frame, tile):
            return result
        del untried[name]
    return tile


def permuted(frame: Frame, shape: Shape, source: Callable[[Shape], Tile]) -> Tile:
    """Draw a tile of this shape that is a transposed, flipped or gathered one from the source."""
    if len(shape) > 1 and frame.choices.boolean():
        tile = source(shape[::-1])
        return tile.moved(Transpose(tile.expr, tuple(reversed(range(len(shape))))))
    tile = source(shape)
    if frame.choices.boolean() and frame.has(TILE_OPERATIONS[Gather], tile.dtype):
        return _gathered(frame, tile, keeps_shape=True)
    return _flipped(frame, tile) if frame.has(TILE_OPERATIONS[Flip], tile.dtype) else tile
