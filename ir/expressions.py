"""Expression nodes and buffers. They are plain data: what they mean is in the interpreter.

Python's operators build nodes, and a Python number takes the type of the other operand. `==` compares
structure, so write `a.equals(b)`. On `bool`, `&`, `|` and `~` build `and`, `or`, `not`.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, NoReturn, cast

from tilefuzz.ir.dtypes import BOOL, F32, F64, I32, DType, Number

Scope = Literal["param", "global", "shared", "local", "tile"]
BinaryOp = Literal[
    "+", "-", "*", "min", "max", "//", "%", "truncdiv", "truncmod", "&", "|", "^", "<<", ">>", "and", "or"
]
CompareOp = Literal["<", "<=", ">", ">=", "==", "!="]
ScanOp = Literal["+", "min", "max", "&", "|", "^"]
ReduceOp = Literal[ScanOp, "argmin", "argmax"]
ExactFunction = Literal[
    "abs", "floor", "ceil", "round", "trunc", "copysign", "fmod", "isnan", "isinf", "isfinite",
    "invert", "bitwise_count", "leading_zeros", "multiply_high",
]  # fmt: skip
# A compiler may approximate these, so what they give is known only to lie in an interval.
InexactFunction = Literal[
    "divide", "sqrt", "rsqrt", "power", "hypot", "exp", "exp2", "exp10", "expm1", "log", "log2", "log10",
    "log1p", "sigmoid", "erf", "sin", "cos", "tan", "sinh", "cosh", "tanh",
    "arcsin", "arccos", "arctan", "arcsinh", "arccosh", "arctanh",
]  # fmt: skip
MathFunction = Literal[ExactFunction, InexactFunction]
# A scalar has the shape ().
Shape = tuple[int, ...]


class ExprBase:
    """The operators that all members of `Expr` share. `isinstance` is quicker with it than with the union."""

    __slots__ = ()

    if TYPE_CHECKING:

        @property
        def dtype(self) -> DType: ...

    def __bool__(self) -> NoReturn:
        raise TypeError("an expression has no truth value until it is run")

    def like(self, other: Operand) -> Expr:
        """Turn `other` into an expression. A number takes this one's type."""
        return other if isinstance(other, ExprBase) else const(other, self.dtype)

    def __add__(self, other: Operand) -> Expr:
        return Binary("+", cast("Expr", self), self.like(other))

    def __radd__(self, other: Number) -> Expr:
        return Binary("+", self.like(other), cast("Expr", self))

    def __sub__(self, other: Operand) -> Expr:
        return Binary("-", cast("Expr", self), self.like(other))

    def __rsub__(self, other: Number) -> Expr:
        return Binary("-", self.like(other), cast("Expr", self))

    def __mul__(self, other: Operand) -> Expr:
        return Binary("*", cast("Expr", self), self.like(other))

    def __rmul__(self, other: Number) -> Expr:
        return Binary("*", self.like(other), cast("Expr", self))

    def __truediv__(self, other: Operand) -> Expr:
        return Math("divide", (cast("Expr", self), self.like(other)))

    def __floordiv__(self, other: Operand) -> Expr:
        return Binary("//", cast("Expr", self), self.like(other))

    def __mod__(self, other: Operand) -> Expr:
        return Binary("%", cast("Expr", self), self.like(other))

    def __and__(self, other: Operand) -> Expr:
        return Binary("and" if self.dtype is BOOL else "&", cast("Expr", self), self.like(other))

    def __or__(self, other: Operand) -> Expr:
        return Binary("or" if self.dtype is BOOL else "|", cast("Expr", self), self.like(other))

    def __neg__(self) -> Expr:
        return Unary("-", cast("Expr", self))

    def __invert__(self) -> Expr:
        value = cast("Expr", self)
        return Unary("not", value) if self.dtype is BOOL else Math("invert", (value,))

    def __lt__(self, other: Operand) -> Expr:
        return Compare("<", cast("Expr", self), self.like(other))

    def __le__(self, other: Operand) -> Expr:
        return Compare("<=", cast("Expr", self), self.like(other))

    def __gt__(self, other: Operand) -> Expr:
        return Compare(">", cast("Expr", self), self.like(other))

    def __ge__(self, other: Operand) -> Expr:
        return Compare(">=", cast("Expr", self), self.like(other))

    def equals(self, other: Operand) -> Expr:
        return Compare("==", cast("Expr", self), self.like(other))


@dataclass(frozen=True, slots=True)
class Buffer:
    """A row-major array. Its name is unique wherever it is in scope."""

    name: str
    dtype: DType
    shape: tuple[int, ...]
    scope: Scope = "param"

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __getitem__(self, indices: Expr | int | tuple[Expr | int, ...]) -> Load:
        return Load(self, tuple(map(as_expr, indices if isinstance(indices, tuple) else (indices,))))


@dataclass(frozen=True, slots=True, eq=False)
class Const(ExprBase):
    """A value that its type holds exactly: a `bool`, an `int` or a `float`, as the type says."""

    value: Number
    dtype: DType = I32

    def __eq__(self, other: object) -> bool:
        # repr tells -0.0 from 0.0, and makes NaN equal to itself.
        return (
            isinstance(other, Const) and self.dtype is other.dtype and repr(self.value) == repr(other.value)
        )

    def __hash__(self) -> int:
        return hash(repr(self.value))


@dataclass(frozen=True, slots=True)
class Var(ExprBase):
    """A scalar parameter, a loop or block variable, or a binding. No name shadows another."""

    name: str
    dtype: DType = I32
    lanes: int = 1
    shape: Shape = ()


@dataclass(frozen=True, slots=True)
class Load(ExprBase):
    """An element, or a tile of them. Its indices are scalars and slices, or scalars and integer tiles."""

    buffer: Buffer
    indices: tuple[Expr, ...]

    @property
    def dtype(self) -> DType:
        return self.buffer.dtype


@dataclass(frozen=True, slots=True)
class Unary(ExprBase):
    op: Literal["-", "not"]
    value: Expr

    @property
    def dtype(self) -> DType:
        return self.value.dtype


@dataclass(frozen=True, slots=True)
class Binary(ExprBase):
    """Both operands have one type, and both are evaluated."""

    op: BinaryOp
    left: Expr
    right: Expr

    @property
    def dtype(self) -> DType:
        return self.left.dtype


@dataclass(frozen=True, slots=True)
class Compare(ExprBase):
    op: CompareOp
    left: Expr
    right: Expr

    @property
    def dtype(self) -> DType:
        return BOOL


@dataclass(frozen=True, slots=True)
class Select(ExprBase):
    """Chooses an arm. A `lazy` one is `a if c else b`, which evaluates only the chosen arm."""

    condition: Expr
    then: Expr
    otherwise: Expr
    lazy: bool = False

    @property
    def dtype(self) -> DType:
        return self.then.dtype


@dataclass(frozen=True, slots=True)
class Cast(ExprBase):
    dtype: DType
    value: Expr


@dataclass(frozen=True, slots=True)
class Bitcast(ExprBase):
    """The same bits as another type of the same width."""

    dtype: DType
    value: Expr


@dataclass(frozen=True, slots=True)
class Math(ExprBase):
    """A function of operands that have one type. `functions.py` says which it takes."""

    function: MathFunction
    operands: tuple[Expr, ...]

    @property
    def dtype(self) -> DType:
        return BOOL if self.function in ("isnan", "isinf", "isfinite") else self.operands[0].dtype


# These occur only in source cases, and mean what NumPy's functions mean. An axis counts from 0. The nodes
# above work on tiles element by element, and broadcast. `shapes.py` gives each node's shape.


class TileOp(ExprBase):
    """The base of all members of `TileExpr`, so that what sees no tiles can turn them away in one case."""

    __slots__ = ()


@dataclass(frozen=True, slots=True)
class Slice(TileOp):
    """The index `start : start + extent`. It is no value, and stands only among the indices of an access."""

    start: Expr
    extent: int

    @property
    def dtype(self) -> DType:
        return self.start.dtype


@dataclass(frozen=True, slots=True)
class PaddedLoad(TileOp):
    """Gives the scalar `pad` for each element that lies outside the buffer, or that `where` disables."""

    buffer: Buffer
    indices: tuple[Expr, ...]
    pad: Expr
    where: Expr

    @property
    def dtype(self) -> DType:
        return self.buffer.dtype


@dataclass(frozen=True, slots=True)
class Arange(TileOp):
    extent: int

    @property
    def dtype(self) -> DType:
        return I32


@dataclass(frozen=True, slots=True)
class Rearrangement(TileOp):
    """The base of the operations that only move the elements of one tile."""

    value: Expr

    @property
    def dtype(self) -> DType:
        return self.value.dtype


@dataclass(frozen=True, slots=True)
class Broadcast(Rearrangement):
    """`broadcast_to`, which is written `full` where the value is a scalar."""

    shape: Shape


@dataclass(frozen=True, slots=True)
class Reshape(Rearrangement):
    shape: Shape


@dataclass(frozen=True, slots=True)
class ExpandDims(Rearrangement):
    """Gives the result a new axis of extent 1, as `x[:, None]` does."""

    axis: int


@dataclass(frozen=True, slots=True)
class Transpose(Rearrangement):
    """Axis `n` of the result is axis `axes[n]` of the value."""

    axes: tuple[int, ...]


@dataclass(frozen=True, slots=True)
class Split(Rearrangement):
    """`split(value, sections, axis)[part]`, which keeps the axis."""

    sections: int
    axis: int
    part: int


@dataclass(frozen=True, slots=True)
class Flip(Rearrangement):
    axis: int


@dataclass(frozen=True, slots=True)
class Gather(Rearrangement):
    """`take_along_axis`. The `positions` have the value's extents on all other axes."""

    positions: Expr
    axis: int


@dataclass(frozen=True, slots=True)
class Sort(Rearrangement):
    axis: int
    descending: bool = False


@dataclass(frozen=True, slots=True)
class Stack(TileOp):
    """Joins tiles of one shape along a new axis of the result."""

    values: tuple[Expr, ...]
    axis: int

    @property
    def dtype(self) -> DType:
        return self.values[0].dtype


@dataclass(frozen=True, slots=True)
class Reduce(TileOp):
    """Takes one axis away, or all if `axis` is None. `argmin` and `argmax` give the first such position."""

    op: ReduceOp
    value: Expr
    axis: int | None

    @property
    def dtype(self) -> DType:
        return I32 if self.op in ("argmin", "argmax") else self.value.dtype


@dataclass(frozen=True, slots=True)
class Scan(TileOp):
    """Each element combines itself with those before it on the axis, or with those after it in `reverse`."""

    op: ScanOp
    value: Expr
    axis: int
    reverse: bool = False

    @property
    def dtype(self) -> DType:
        return self.value.dtype


@dataclass(frozen=True, slots=True)
class Dot(TileOp):
    """`left @ right + addend`. With three axes, the first counts a batch."""

    left: Expr
    right: Expr
    addend: Expr | None = None

    @property
    def dtype(self) -> DType:
        if self.addend is not None:
            return self.addend.dtype
        return F64 if self.left.dtype is F64 else F32 if self.left.dtype.is_float else I32


# The rest occur only in lowered stages. Every operation works lane by lane on vectors, and a scalar
# operand stands for itself in each lane. A load or a store is as wide as its indices.


@dataclass(frozen=True, slots=True)
class Ramp(ExprBase):
    """The vector `base, base + stride, ...`."""

    base: Expr
    stride: Expr
    lanes: int

    @property
    def dtype(self) -> DType:
        return self.base.dtype


@dataclass(frozen=True, slots=True)
class Pack(ExprBase):
    """A vector of scalars."""

    values: tuple[Expr, ...]

    @property
    def dtype(self) -> DType:
        return self.values[0].dtype


@dataclass(frozen=True, slots=True)
class Extract(ExprBase):
    """One lane of a vector."""

    vector: Expr
    lane: int

    @property
    def dtype(self) -> DType:
        return self.vector.dtype


# Closed, so that mypy names every dispatch that a new member has to join.
Rearranged = Broadcast | Reshape | ExpandDims | Transpose | Split | Flip | Gather | Sort
TileExpr = Slice | PaddedLoad | Arange | Rearranged | Stack | Reduce | Scan | Dot
StageExpr = Ramp | Pack | Extract
Expr = Const | Var | Load | Unary | Binary | Compare | Select | Cast | Bitcast | Math | TileExpr | StageExpr
Operand = Expr | int | float

TRUE = Const(True, BOOL)
FALSE = Const(False, BOOL)


def const(value: Number, dtype: DType = I32) -> Const:
    """A constant, held as the Python type that suits `dtype`."""
    if dtype.is_float:
        return Const(float(value), dtype)
    return Const(bool(value) if dtype is BOOL else int(value), dtype)


def as_expr(value: Expr | int) -> Expr:
    return value if isinstance(value, ExprBase) else Const(value)
