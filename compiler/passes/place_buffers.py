"""Give each temporary buffer the memory that all its users can reach, and that has room for it.

A buffer that the threads of a CUDA block use together goes to shared memory. One that launches use together,
or that does not fit, goes to global memory. Each thread or block that had its own gets a slice of its own.
Afterwards global buffers are allocated before all launches, and shared ones first in theirs.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import assert_never

from tilefuzz.compiler.errors import require
from tilefuzz.compiler.lowering.core import as_core
from tilefuzz.ir.expressions import Buffer, Const, Expr, Load, Scope
from tilefuzz.ir.statements import Alloc, Atomic, Barrier, Body, For, If, Kernel, Let, Stmt, Store, While
from tilefuzz.ir.walk import Node, rewrite
from tilefuzz.transforms.bodies import Replacement, rewrite_statements
from tilefuzz.transforms.folding import fold
from tilefuzz.transforms.loops import constant_extent

ALIGNMENT = 16
# In bytes: of one thread, of one CUDA block, and of the kernel.
ROOM: dict[Scope, int] = {"local": 16 * 2**10, "shared": 48 * 2**10, "global": 256 * 2**20}
# The loops whose iterations see the same memory in a scope.
SHARED_BY: dict[Scope, tuple[str, ...]] = {"local": (), "shared": ("threads",), "global": ("grid", "threads")}

Owners = tuple[For, ...]


def place_buffers(kernel: Kernel) -> Kernel:
    placer = Placer()
    body = [
        placer.launch(stmt) if isinstance(stmt, For) else placer.place_all((stmt,), ())
        for stmt in kernel.body
    ]
    placed = (*placer.take("global"), *(stmt for part in body for stmt in part))
    return replace(kernel, body=rewrite(placed, placer.redirect) if placer.moved else placed)


def allocations(body: Body, owners: Owners) -> Iterator[tuple[Buffer, Owners]]:
    """Each buffer, with the `grid` and `threads` loops around its allocation."""
    for stmt in map(as_core, body):
        match stmt:
            case Alloc(buffer):
                yield buffer, owners
            case If(_, then, otherwise):
                yield from allocations(then + otherwise, owners)
            case For(kind=kind, body=inner):
                yield from allocations(inner, (*owners, stmt) if kind in ("grid", "threads") else owners)
            case While(_, inner):
                yield from allocations(inner, owners)
            case Store() | Let() | Barrier() | Atomic():
                pass
            case _:
                assert_never(stmt)


def scopes_for(buffer: Buffer, owners: Owners) -> list[Scope]:
    """The scopes that would do, best first."""
    if not owners or buffer.scope == "global":
        return ["global"]
    return ["local" if buffer.scope == "local" and owners[-1].kind == "threads" else "shared", "global"]


def sliced(buffer: Buffer, scope: Scope, owners: Owners) -> tuple[Buffer, Expr]:
    """The buffer in a scope, and where the slice of the running thread begins."""
    size = buffer.size
    offset: Expr = Const(0)
    for owner in reversed(owners):
        count = constant_extent(owner) or 1
        if owner.kind in SHARED_BY[scope] and count > 1:
            offset += owner.var * size
            size *= count
    return replace(buffer, shape=(size,), scope=scope), offset


def padded_bytes(buffer: Buffer) -> int:
    return -(-buffer.size * buffer.dtype.bytes // ALIGNMENT) * ALIGNMENT


class Placer:
    def __init__(self) -> None:
        self.room = dict(ROOM)
        self.moved: dict[Buffer, tuple[Buffer, Expr]] = {}
        self.hoisted: dict[Buffer, Buffer] = {}

    def launch(self, launch: For) -> Body:
        self.room = ROOM | {"global": self.room["global"]}
        body = self.place_all(launch.body, (launch,))
        return (replace(launch, body=(*self.take("shared"), *body)),)

    def place_all(self, body: Body, owners: Owners) -> Body:
        """The body less the allocations that leave it."""
        for buffer, around in allocations(body, owners):
            self.place(buffer, around)

        def remove(stmt: Stmt) -> Replacement:
            return () if isinstance(stmt, Alloc) and stmt.buffer in self.hoisted else stmt

        return rewrite_statements(body, remove) if self.hoisted else body

    def place(self, buffer: Buffer, owners: Owners) -> None:
        choices = (sliced(buffer, scope, owners) for scope in scopes_for(buffer, owners))
        fitting = [(new, offset) for new, offset in choices if padded_bytes(new) <= self.room[new.scope]]
        require(fitting, f"with {buffer.name}, the temporary buffers need over {ROOM['global'] >> 20} MiB")
        new, offset = fitting[0]
        self.room[new.scope] -= padded_bytes(new)
        if new != buffer:
            self.moved[buffer] = new, offset
        if new.scope != "local":
            self.hoisted[buffer] = new

    def take(self, scope: Scope) -> Body:
        """The allocations that have been hoisted to a scope since the last call."""
        taken = [old for old, new in self.hoisted.items() if new.scope == scope]
        return tuple(Alloc(self.hoisted.pop(old)) for old in taken)

    def redirect(self, node: Node) -> Node:
        if isinstance(node, Load | Store | Atomic) and node.buffer in self.moved:
            new, offset = self.moved[node.buffer]
            return replace(node, buffer=new, indices=(fold(offset + node.indices[0]),))
        return node
