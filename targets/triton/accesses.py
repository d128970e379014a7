"""The nodes that touch memory through indices, and what every part of the writer asks of them."""

import math

from tilefuzz.ir.build import whole
from tilefuzz.ir.expressions import Buffer, Expr, Load, PaddedLoad, Slice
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
