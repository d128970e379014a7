"""List the memory accesses of any node, from the reads and writes that the IR declares for it."""

from dataclasses import dataclass, field

from tilefuzz.ir.expressions import Buffer, Expr, ExprBase, Load
from tilefuzz.ir.statements import StmtBase, Store
from tilefuzz.ir.traits import reads, writes
from tilefuzz.ir.walk import Node, walk


@dataclass(frozen=True)
class Access:
    """A read or a write of a buffer. `indices` is None where the node names no single element."""

    buffer: Buffer
    writes: bool
    indices: tuple[Expr, ...] | None = field(default=None, compare=False)


def own_accesses(node: Node) -> list[Access]:
    """List the accesses that the node itself makes, without those of the nodes inside it."""
    if not isinstance(node, StmtBase | ExprBase):
        return []
    indices = node.indices if isinstance(node, Load | Store) else None
    written = writes(node) if isinstance(node, StmtBase) else ()
    return [
        *(Access(buffer, False, indices) for buffer in reads(node)),
        *(Access(buffer, True, indices) for buffer in written),
    ]


def accesses(node: Node | tuple[Node, ...]) -> list[Access]:
    """List the accesses that a node makes, at any depth."""
    return [access for inner in walk(node) for access in own_accesses(inner)]
