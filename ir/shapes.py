"""The shape of each expression, and which nodes work on tiles. An ill-shaped node raises `CaseError`."""

import math
from collections.abc import Sequence
from itertools import zip_longest
from typing import assert_never

from tilefuzz.ir.case import CaseError
from tilefuzz.ir.expressions import (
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
    Shape,
    Slice,
    Sort,
    Split,
    Stack,
    TileOp,
    Transpose,
    Unary,
    Var,
)
from tilefuzz.ir.statements import ClippedStore, For, Stmt
from tilefuzz.ir.walk import Node, header, walk


def is_tile_node(node: Node) -> bool:
    """Tell whether this very node is a tile operation, a tile variable, a tile buffer or a pipelined loop."""
    if isinstance(node, Var):
        return bool(node.shape)
    if isinstance(node, Buffer):
        return node.scope == "tile"
    return isinstance(node, (TileOp, ClippedStore)) or (isinstance(node, For) and node.stages is not None)


def has_tiles(node: Node | tuple[Node, ...]) -> bool:
    """Tell whether a node has anything of the tile language, at any depth."""
    return any(map(is_tile_node, walk(node)))


def works_on_tiles(stmt: Stmt) -> bool:
    """Tell whether a statement computes with tiles in its own expressions. Its bodies do not count."""
    operations = (node for node in walk(header(stmt)) if not isinstance(node, Buffer))
    return isinstance(stmt, ClippedStore) or any(map(is_tile_node, operations))


def misshapen(message: str) -> CaseError:
    return CaseError(f"shape error: {message}")


def broadcast(*shapes: Shape) -> Shape:
    """Give the shape that operands of these shapes broadcast to."""
    tiles = list(dict.fromkeys(filter(None, shapes)))
    if len(tiles) < 2:
        return tiles[0] if tiles else ()
    axes = [set(extents) - {1} for extents in zip_longest(*map(reversed, tiles), fillvalue=1)]
    if any(len(extents) > 1 for extents in axes):
        raise misshapen(f"the shapes {' and '.join(map(str, tiles))} do not broadcast")
    return tuple(max(extents, default=1) for extents in reversed(axes))


def require_fit(what: str, shape: Shape, target: Shape) -> None:
    """Raise unless `shape` broadcasts to `target`."""
    pairs = zip(reversed(shape), reversed(target), strict=False)
    if len(shape) > len(target) or any(extent not in (1, wanted) for extent, wanted in pairs):
        raise misshapen(f"{what} has the shape {shape}, which does not broadcast to {target}")


def require_axis(axis: int, rank: int) -> int:
    if not 0 <= axis < rank:
        raise misshapen(f"there is no axis {axis} among {rank}")
    return axis


def with_extent(shape: Shape, axis: int, *extents: int) -> Shape:
    """Put these extents, or none, in the place of one axis."""
    return (*shape[: require_axis(axis, len(shape))], *extents, *shape[axis + 1 :])


def with_new_axis(shape: Shape, axis: int, extent: int) -> Shape:
    return (*shape[: require_axis(axis, len(shape) + 1)], extent, *shape[axis:])


def region_shape(indices: Sequence[Expr]) -> Shape:
    """Give the shape of what an access touches: an axis for each slice, or what its tiles broadcast to."""
    extents = tuple(index.extent for index in indices if isinstance(index, Slice))
    spread = broadcast(*(shape_of(index) for index in indices if not isinstance(index, Slice)))
    if extents and spread:
        raise misshapen(
            "an access cannot have both a slice and a tile as indices; write the slice with arange"
        )
    return extents or spread


def shape_of(expr: Expr) -> Shape:
    match expr:
        case Var():
            return expr.shape
        case Const() | Ramp() | Pack() | Extract():
            return ()
        case Binary() | Compare():
            return broadcast(shape_of(expr.left), shape_of(expr.right))
        case Load() | PaddedLoad():
            return region_shape(expr.indices)
        case Cast() | Unary() | Bitcast():
            return shape_of(expr.value)
        case Math():
            return broadcast(*map(shape_of, expr.operands))
        case Select():
            return broadcast(shape_of(expr.condition), shape_of(expr.then), shape_of(expr.otherwise))
        case Slice() | Arange():
            return (expr.extent,)
        case Rearrangement():
            return _rearranged_shape(expr, shape_of(expr.value))
        case Stack(values, axis):
            shapes = list(dict.fromkeys(map(shape_of, values)))
            if len(shapes) != 1:
                raise misshapen(f"stack needs tiles of one shape, not {' and '.join(map(str, shapes))}")
            return with_new_axis(shapes[0], axis, len(values))
        case Reduce(_, value, axis):
            if not (shape := shape_of(value)):
                raise misshapen("a reduction needs a tile, not a scalar")
            return () if axis is None else with_extent(shape, axis)
        case Scan(_, value, axis):
            require_axis(axis, len(shape := shape_of(value)))
            return shape
        case Dot():
            return _product_shape(expr)
    assert_never(expr)


def _rearranged_shape(expr: Rearranged, shape: Shape) -> Shape:
    match expr:
        case Broadcast():
            require_fit("the value", shape, expr.shape)
            return expr.shape
        case Reshape():
            if math.prod(shape) != math.prod(expr.shape):
                raise misshapen(f"reshape cannot turn {shape} into {expr.shape}")
            return expr.shape
        case ExpandDims():
            return with_new_axis(shape, expr.axis, 1)
        case Transpose():
            if sorted(expr.axes) != list(range(len(shape))):
                raise misshapen(f"{expr.axes} is no order of the axes of {shape}")
            return tuple(shape[axis] for axis in expr.axes)
        case Split(_, sections, axis, part):
            extent = shape[require_axis(axis, len(shape))]
            if sections < 1 or extent % sections:
                raise misshapen(f"axis {axis} of {shape} does not split into {sections} equal parts")
            if not 0 <= part < sections:
                raise misshapen(f"there is no part {part} among {sections}")
            return with_extent(shape, axis, extent // sections)
        case Flip() | Sort():
            require_axis(expr.axis, len(shape))
            return shape
        case Gather(_, positions, axis):
            taken = shape_of(positions)
            if len(taken) != len(shape) or with_extent(taken, axis) != with_extent(shape, axis):
                raise misshapen(f"the positions {taken} and the tile {shape} may differ on axis {axis} alone")
            return taken
    assert_never(expr)


def _product_shape(product: Dot) -> Shape:
    left, right = shape_of(product.left), shape_of(product.right)
    if not (len(left) == len(right) in (2, 3) and left[:-2] == right[:-2] and left[-1] == right[-2]):
        wanted = "(m, k) and (k, n), or (b, m, k) and (b, k, n)"
        raise misshapen(f"a product needs the shapes {wanted}, not {left} and {right}")
    shape = (*left[:-1], right[-1])
    if product.addend is not None and (added := shape_of(product.addend)) != shape:
        raise misshapen(f"the product has the shape {shape}, and what it is added to has {added}")
    return shape
