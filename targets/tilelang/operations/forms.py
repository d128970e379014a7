"""The statements that are each one operation of TileLang. They keep their meaning as statements of a case.

Below, a letter is a box of a buffer: an access whose indices are scalars and at least one slice.

    D = S, D = cast(S)               T.copy, which may pad S with 0 or clip D
    D = scalar                       T.fill, or T.reducer_init
    D = dot(A, B), D = dot(A, B, D)  T.gemm, where A and B may be transposed
    D = sum(S), D = D + sum(S)       T.reduce_sum and its like, or T.tvm_thread_allreduce
    D = sum(abs(S))                  T.reduce_abssum, T.reduce_absmax
    D = cumsum(S)                    T.cumsum, T.cummax
    D = transpose(S)                 T.transpose
    atomic_add(D, S)                 T.atomic_add and its like, where S may be a constant
"""

import math
from collections.abc import Sequence
from typing import TypeGuard

from tilefuzz.ir.build import whole
from tilefuzz.ir.dtypes import E4M3, DType
from tilefuzz.ir.expressions import Binary, ExpandDims, Expr, Load, PaddedLoad, Reduce, Shape, Slice, const
from tilefuzz.ir.shapes import shape_of
from tilefuzz.ir.statements import Stmt, Store, Write

# TileLang's word for each operator of a reduction, and its function for each of a scan.
REDUCTIONS = {"+": "sum", "min": "min", "max": "max", "&": "bitand", "|": "bitor", "^": "bitxor"}
MAGNITUDES = {"+": "abssum", "max": "absmax"}
SCANS = {"+": "cumsum", "max": "cummax"}
TILE_ATOMICS = ("add", "min", "max")


def identity(op: str, dtype: DType) -> Expr:
    if op in ("min", "max"):
        largest = math.inf if dtype.is_float and dtype is not E4M3 else dtype.max
        return const(largest if op == "min" else -largest if dtype.is_float else dtype.min, dtype)
    return const((-1 if dtype.min else dtype.max) if op == "&" else 0, dtype)


def is_box(indices: Sequence[Expr]) -> bool:
    return any(isinstance(index, Slice) for index in indices)


def is_operation(stmt: Stmt) -> TypeGuard[Write]:
    """Tell whether a statement that has been through selection is one of the forms above."""
    return isinstance(stmt, Write) and is_box(stmt.indices)


def is_whole(access: Load | PaddedLoad | Write) -> bool:
    return access.indices == whole(access.buffer).indices


def squeezed(value: Expr) -> Expr:
    """Take the new axes of extent 1 off a value, since an operation passes over them."""
    return squeezed(value.value) if isinstance(value, ExpandDims) else value


def long_axes(shape: Shape) -> Shape:
    """Give the extents that an operation pairs off: see `MakeIndices` in TileLang's src/op/copy.cc."""
    return tuple(extent for extent in shape if extent > 1)


def continued_reduction(stmt: Store) -> Reduce | None:
    """Give the reduction with which a statement updates its target, by that reduction's own operator."""
    own = Load(stmt.buffer, stmt.indices)
    match stmt.value:
        case Binary(op, left, right) if own in (left, right):
            other = right if left == own else left
            if isinstance(other, Reduce) and other.op == op:
                return other if (shape_of(other) or (1,)) == shape_of(own) else None
    return None
