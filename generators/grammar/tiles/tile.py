"""Tiles with a bound on their values, which is what makes a case of tiles valid by construction."""

from dataclasses import dataclass

from tilefuzz.generators.grammar.terms import Term
from tilefuzz.ir.build import convert
from tilefuzz.ir.dtypes import BOOL, F64, DType
from tilefuzz.ir.expressions import Arange, ExpandDims, Expr, Shape, const
from tilefuzz.ir.shapes import shape_of


@dataclass(frozen=True, slots=True, eq=False)
class Tile:
    """An expression of any shape whose elements are whole numbers.

    `magnitude` bounds each element and, for a sum, the magnitudes of its terms together. So the tile is exact
    in every order as long as that is at most `capacity(dtype)`. A function that draws a tile is given a
    `budget`, which is at least 1, and which the tile's magnitude does not exceed.
    """

    expr: Expr
    magnitude: int

    @property
    def dtype(self) -> DType:
        return self.expr.dtype

    @property
    def shape(self) -> Shape:
        return shape_of(self.expr)

    def moved(self, expr: Expr) -> "Tile":
        """Give another expression whose values are among this tile's."""
        return Tile(expr, self.magnitude)

    def cast(self, dtype: DType) -> "Tile":
        """Give the same values in a type that holds them."""
        return self.moved(convert(self.expr, dtype))


def capacity(dtype: DType) -> int:
    """Give the magnitude up to which a type holds every whole number. A sum of f64 has to spare a bit."""
    return 1 << (dtype.precision - (dtype is F64)) if dtype.is_float else int(dtype.max)


def is_signed(dtype: DType) -> bool:
    return dtype.min < 0


def keeps_signs(source: DType, dtype: DType) -> bool:
    """Tell whether a cast leaves small whole numbers as they are."""
    return source is dtype or (dtype is not BOOL and (is_signed(dtype) or not is_signed(source)))


def bit_ceiling(magnitude: int) -> int:
    """Bound what `&`, `|` and `^` can make of values of this magnitude. That is at most twice as much."""
    return 1 << magnitude.bit_length()


def constant(value: int, dtype: DType) -> Tile:
    return Tile(const(value, dtype), abs(value))


def along(vector: Expr, axis: int, rank: int) -> Expr:
    """Turn a tile of one axis so that it broadcasts along that axis of a tile of this rank."""
    for position in range(1, rank - axis):
        vector = ExpandDims(vector, position)
    return vector


def positions(shape: Shape, axis: int) -> Term:
    """Give each element's position on one axis, as a tile that broadcasts to the shape."""
    return Term(along(Arange(shape[axis]), axis, len(shape)), 0, shape[axis] - 1)
