"""Give every buffer one axis, and every load and store one i32 index.

The passes after this one take it that no expression but a load reads memory, that none but a lazy select
leaves an operand unevaluated, and that all work lane by lane. Any other has to be lowered before.
"""

from dataclasses import replace
from typing import assert_never

from tilefuzz.compiler.errors import unexpected
from tilefuzz.ir.build import convert
from tilefuzz.ir.dtypes import I32, I64
from tilefuzz.ir.expressions import (
    Binary,
    Bitcast,
    Buffer,
    Cast,
    Compare,
    Const,
    Expr,
    Extract,
    Load,
    Math,
    Pack,
    Ramp,
    Select,
    TileOp,
    Unary,
    Var,
)
from tilefuzz.ir.statements import (
    Alias,
    Alloc,
    Atomic,
    Axis,
    Barrier,
    Block,
    Break,
    Call,
    ClippedStore,
    Continue,
    Copy,
    For,
    If,
    Kernel,
    Let,
    Store,
    Strided,
    TiledCopy,
    Transfer,
    View,
    WarpOp,
    While,
    Window,
)
from tilefuzz.ir.walk import Node, map_children


def flatten(kernel: Kernel) -> Kernel:
    return map_children(kernel, flattened)


def flattened(node: Node) -> Node:
    match node:
        case Var() | Const():
            return node
        case Buffer(shape=shape):
            return node if len(shape) == 1 else replace(node, shape=(node.size,))
        case Binary() | Compare() | Cast() | Select() | Unary() | Bitcast() | Ramp() | Pack() | Extract():
            return map_children(node, flattened)
        case Math() | While():
            return map_children(node, flattened)
        case Load() | Store() | Atomic():
            access = map_children(node, flattened)
            index = flat_index(node.buffer.shape, access.indices)
            return access if index is access.indices[0] else replace(access, indices=(index,))
        case For() | If() | Let() | Alloc() | Barrier() | Copy() | Kernel():
            return map_children(node, flattened)
        case View():
            view = map_children(node, flattened)
            return replace(view, offset=as_index(view.offset))
        case Block() | Axis() | TiledCopy() | Alias() | Transfer() | Strided() | Window():
            unexpected(node)
        case TileOp() | ClippedStore() | Break() | Continue() | Call() | WarpOp():
            unexpected(node)
    assert_never(node)


def flat_index(shape: tuple[int, ...], indices: tuple[Expr, ...]) -> Expr:
    flat = as_index(indices[0])
    for extent, index in zip(shape[1:], indices[1:], strict=True):
        flat = flat * extent + as_index(index)
    return flat


def as_index(value: Expr) -> Expr:
    """Compute an index in i32.

    An index in bounds fits an i32, and the low bits of a sum or product depend on no others.
    """
    match value:
        case Binary("+" | "-" | "*" as op, left, right) if value.dtype is I64:
            return Binary(op, as_index(left), as_index(right))
    return convert(value, I32)
