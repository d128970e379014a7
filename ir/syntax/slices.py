"""Read the indices of an access, among which may be slices whose extent is a constant."""

import ast
from collections import Counter
from collections.abc import Callable, Sequence

from tilefuzz.ir.build import convert
from tilefuzz.ir.dtypes import I32, I64, DType
from tilefuzz.ir.expressions import Binary, Buffer, Cast, Const, Expr, Slice, Unary
from tilefuzz.ir.syntax.literals import error, excerpt, number

# Reads an expression, whose literals take the type if there is one.
Reader = Callable[[ast.expr, DType | None], Expr]
ONE = Const(1)


def subscripts(node: ast.Subscript) -> Sequence[ast.expr]:
    return node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]


def is_new_axis(node: ast.expr) -> bool:
    return isinstance(node, ast.Constant) and node.value is None


def indices(buffer: Buffer, written: Sequence[ast.expr], read: Reader) -> tuple[Expr, ...]:
    extents = buffer.shape + buffer.shape[-1:] * len(written)
    return tuple(
        sliced(index, extent, read) if isinstance(index, ast.Slice) else read(index, None)
        for index, extent in zip(written, extents, strict=False)
    )


def sliced(node: ast.Slice, whole: int, read: Reader) -> Slice:
    if node.step is not None:
        raise error(node, f"the slice {excerpt(node)} has a step; index with a tile such as 2 * arange(8)")
    start = Const(0) if node.lower is None else read(node.lower, None)
    if start.dtype.is_integer and start.dtype.bits < I32.bits:
        start = convert(start, I32)
    is_literal = node.upper is not None and number(node.upper) is not None
    stop = Const(whole) if node.upper is None else read(node.upper, I64 if is_literal else None)
    if not (start.dtype.is_integer and stop.dtype.is_integer):
        raise error(node, f"the slice {excerpt(node)} needs integers")
    difference = _linear(stop)
    difference.subtract(_linear(start))
    extent = difference.pop(ONE, 0)
    if any(difference.values()):
        raise error(node, f"the slice {excerpt(node)} needs a constant extent, as in k : k + 32")
    if extent < 1:
        raise error(node, f"the slice {excerpt(node)} is empty; a negative index does not wrap")
    return Slice(start, extent)


def _linear(expr: Expr) -> Counter[Expr]:
    """Write an integer expression as a sum, in which each term has a constant factor."""
    match expr:
        case Const(int() as value):
            return Counter({ONE: value})
        case Cast(dtype, value) if value.dtype.is_integer and value.dtype.bits < dtype.bits:
            return _linear(value)
        case Unary("-", value):
            return _scaled(value, -1)
        case Binary("+" | "-" as op, left, right):
            terms = _linear(left)
            terms.update(_scaled(right, 1 if op == "+" else -1))
            return terms
        case Binary("*", Const(int() as factor), other) | Binary("*", other, Const(int() as factor)):
            return _scaled(other, factor)
    return Counter({expr: 1})


def _scaled(expr: Expr, factor: int) -> Counter[Expr]:
    return Counter({term: factor * own for term, own in _linear(expr).items()})
