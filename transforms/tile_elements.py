"""Write one element of a tile expression as a scalar expression, by index formulas."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import assert_never

from tilefuzz.ir.build import all_of, convert
from tilefuzz.ir.dtypes import I32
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
    Reduce,
    Reshape,
    Scan,
    Select,
    Shape,
    Slice,
    Sort,
    Split,
    Stack,
    Transpose,
    Unary,
    Var,
)
from tilefuzz.ir.shapes import shape_of
from tilefuzz.ir.walk import buffers_read, map_children

# A scalar i32 for each axis of a tile.
Point = tuple[Expr, ...]
# No formula gives one element of these, since each combines a whole row.
Collective = Dot | Reduce | Scan | Sort
ZERO = Const(0)


def plus(left: Expr, right: Expr) -> Expr:
    return right if left == left.like(0) else left if right == right.like(0) else left + right


def flattened(point: Point, shape: Shape) -> Expr:
    strides = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    terms = zip(point, shape, strides, strict=True)
    offsets = [at * stride if stride > 1 else at for at, extent, stride in terms if extent > 1]
    return reduce(plus, offsets) if offsets else ZERO


def unflattened(flat: Expr, shape: Shape) -> Point:
    point = []
    for axis, extent in enumerate(shape):
        stride = math.prod(shape[axis + 1 :])
        at = flat // stride if stride > 1 else flat
        point.append(ZERO if extent == 1 else at % extent if math.prod(shape[:axis]) > 1 else at)
    return tuple(point)


def with_coordinate(point: Point, axis: int, *coordinates: Expr) -> Point:
    """Put these coordinates, or none, in the place of one."""
    return (*point[:axis], *coordinates, *point[axis + 1 :])


def inside(buffer: Buffer, indices: Sequence[Expr]) -> list[Expr]:
    """Give the conditions under which scalar indices lie inside a buffer."""
    conditions = []
    for index, extent in zip(indices, buffer.shape, strict=True):
        wide = index if index.dtype.bits >= I32.bits else convert(index, I32)
        conditions += [wide >= 0, wide < extent]
    return conditions


@dataclass
class Elements:
    """The expression must have no tile variable and no `Collective`: give those a buffer first.

    `bind` may give a coordinate a name. If it does not, a chain of reshapes repeats each one many times.
    """

    bind: Callable[[Expr], Expr] = lambda coordinate: coordinate

    def at(self, expr: Expr, point: Point) -> Expr:
        """Give the element of a tile that broadcasting pairs with a point, which may have more axes."""
        shape = shape_of(expr)
        own = zip(point[len(point) - len(shape) :], shape, strict=True)
        return self._own(expr, tuple(ZERO if extent == 1 else at for at, extent in own))

    def indices(self, indices: Sequence[Expr], point: Point) -> tuple[Expr, ...]:
        """Give the scalar indices that an access has at a point of its region."""
        coordinates = iter(point)
        return tuple(
            plus(self.at(index.start, ()), convert(next(coordinates), index.dtype))
            if isinstance(index, Slice)
            else self.at(index, point)
            for index in indices
        )

    def _own(self, expr: Expr, point: Point) -> Expr:
        match expr:
            case Const() | Var(shape=()):
                return expr
            case Binary() | Compare() | Unary() | Cast() | Select() | Bitcast() | Math():
                return map_children(expr, lambda operand: self.at(operand, point))
            case Load(buffer, indices):
                return Load(buffer, self.indices(indices, point))
            case PaddedLoad(buffer, indices, pad, where):
                # Each index is used three times, so one that loads in its turn gets a name.
                own = self.indices(indices, point)
                element = Load(buffer, tuple(self.bind(at) if buffers_read(at) else at for at in own))
                is_enabled = all_of([self.at(where, point), *inside(buffer, element.indices)])
                return Select(is_enabled, element, self.at(pad, ()), lazy=True)
            case Arange():
                return point[0]
            case Broadcast(value):
                return self.at(value, point)
            case Stack(values, axis):
                *others, chosen = (self.at(value, with_coordinate(point, axis)) for value in values)
                for position, other in reversed(list(enumerate(others))):
                    chosen = Select(point[axis].equals(position), other, chosen)
                return chosen
            case Reshape() | ExpandDims() | Transpose() | Split() | Flip() | Gather():
                return self.at(expr.value, self._source(expr, point))
            case Var() | Slice() | Dot() | Reduce() | Scan() | Sort() | Ramp() | Pack() | Extract():
                raise TypeError(f"no formula gives an element of this {type(expr).__name__}")
        assert_never(expr)

    def _source(self, expr: Reshape | ExpandDims | Transpose | Split | Flip | Gather, point: Point) -> Point:
        """Give the point of the operand from which a point of the result comes."""
        shape = shape_of(expr.value)
        match expr:
            case Reshape():
                return unflattened(self.bind(flattened(point, expr.shape)), shape)
            case ExpandDims(_, axis):
                return with_coordinate(point, axis)
            case Transpose(_, axes):
                return tuple(point[axes.index(axis)] for axis in range(len(axes)))
            case Split(_, sections, axis, part):
                return with_coordinate(point, axis, plus(Const(shape[axis] // sections * part), point[axis]))
            case Flip(_, axis):
                return with_coordinate(point, axis, shape[axis] - 1 - point[axis])
            case Gather(_, positions, axis):
                return with_coordinate(point, axis, self.bind(convert(self.at(positions, point), I32)))
        assert_never(expr)
