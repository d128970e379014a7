"""The nodes that touch memory through indices, and what every part of the writer asks of them."""

import math
from collections.abc import Mapping

from tilefuzz.ir.build import whole
from tilefuzz.ir.expressions import (
    Binary,
    Buffer,
    Cast,
    Const,
    Expr,
    Load,
    PaddedLoad,
    Select,
    Slice,
    Unary,
    Var,
)
from tilefuzz.ir.statements import Atomic, ClippedStore, Store
from tilefuzz.ir.walk import Node, walk

MemoryAccess = Load | PaddedLoad | Store | ClippedStore | Atomic


def memory_accesses(node: Node | tuple[Node, ...]) -> list[MemoryAccess]:
    return [inner for inner in walk(node) if isinstance(inner, MemoryAccess)]


def clips(access: MemoryAccess) -> bool:
    """Tell whether an access may reach outside its buffer, and leaves that part out."""
    return access.clips if isinstance(access, Atomic) else isinstance(access, PaddedLoad | ClippedStore)


def is_only_whole(buffer: Buffer, scope: tuple[Node, ...]) -> bool:
    """Tell whether each access of a buffer plainly loads or stores all of it, as if it were a variable."""
    uses = (access for access in memory_accesses(scope) if access.buffer == buffer)
    return all(isinstance(use, Load | Store) and use.indices == whole(buffer).indices for use in uses)


def start_of(index: Expr) -> Expr:
    return index.start if isinstance(index, Slice) else index


def extent_of(index: Expr) -> int:
    return index.extent if isinstance(index, Slice) else 1


def strides_of(buffer: Buffer) -> tuple[int, ...]:
    return tuple(math.prod(buffer.shape[axis + 1 :]) for axis in range(len(buffer.shape)))


def divisor_of(expr: Expr, divisors: Mapping[Var, int]) -> int:
    """Give a number whose factors of two divide every value of an integer expression. 0 stands for all."""
    match expr:
        case Const(value):
            return abs(int(value))
        case Var():
            return divisors.get(expr, 1)
        case Unary("-", value) | Cast(_, value) if value.dtype.is_integer:
            return divisor_of(value, divisors)
        case Binary("*", left, right):
            return divisor_of(left, divisors) * divisor_of(right, divisors)
        case Binary("+" | "-" | "%" | "truncmod" | "min" | "max", left, right) | Select(_, left, right):
            return math.gcd(divisor_of(left, divisors), divisor_of(right, divisors))
    return 1
