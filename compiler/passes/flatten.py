"""Give every buffer one axis, and every load and store one i32 index."""

from dataclasses import replace

from tilefuzz.ir.build import convert
from tilefuzz.ir.dtypes import I32, I64
from tilefuzz.ir.expressions import Binary, Buffer, Const, Expr, Load, Var
from tilefuzz.ir.statements import Kernel, Store, View
from tilefuzz.ir.walk import Node, map_children


def flatten(kernel: Kernel) -> Kernel:
    return map_children(kernel, flattened)


def flattened(node: Node) -> Node:
    match node:
        case Var() | Const():
            return node
        case Buffer(shape=shape):
            return node if len(shape) == 1 else replace(node, shape=(node.size,))
    new = map_children(node, flattened)
    match node, new:
        case (Load(old) | Store(old), Load(_, indices) | Store(_, indices)):
            index = flat_index(old.shape, indices)
            return new if index is indices[0] else replace(new, indices=(index,))
        case (_, View(offset=offset)):
            return replace(new, offset=as_index(offset))
    return new


def flat_index(shape: tuple[int, ...], indices: tuple[Expr, ...]) -> Expr:
    flat = as_index(indices[0])
    for extent, index in zip(shape[1:], indices[1:], strict=True):
        flat = flat * extent + as_index(index)
    return flat


def as_index(value: Expr) -> Expr:
    """An index in bounds fits an i32, and the low bits of a sum or product depend on no others."""
    match value:
        case Binary("+" | "-" | "*" as op, left, right) if value.dtype is I64:
            return Binary(op, as_index(left), as_index(right))
    return convert(value, I32)
