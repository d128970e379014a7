"""Split a `threads` loop at its barriers, so that any number of real threads can run it."""

from dataclasses import replace
from typing import assert_never

from tilefuzz.compiler.errors import require, unexpected
from tilefuzz.compiler.lowering.accesses import uses
from tilefuzz.compiler.lowering.core import as_core
from tilefuzz.ir import limits
from tilefuzz.ir.build import Names, loop, store
from tilefuzz.ir.dtypes import I32
from tilefuzz.ir.expressions import Buffer, Expr, Load, Var
from tilefuzz.ir.statements import Alloc, Atomic, Barrier, Body, For, If, Let, Stmt, Store, While
from tilefuzz.ir.walk import Node, rewrite
from tilefuzz.transforms.bodies import guarded, partition
from tilefuzz.transforms.folding import fold
from tilefuzz.transforms.intervals import interval_of
from tilefuzz.transforms.loops import bound_once, has_barrier


def split_at_barriers(threads: For, names: Names, keep_barriers: bool) -> Body:
    """Split a `threads` loop into one loop for each stretch between barriers.

    The barriers, if kept, stand between them.
    """
    binding, extent = bound_once(threads.stop, "threads", names)
    body = Fission(threads.var, extent, names, keep_barriers).body(threads.body)
    return (*binding, *guarded([fold(extent > 0)], body))


class Fission:
    """What a thread carries past a barrier moves into a buffer with a slice for each thread."""

    def __init__(self, thread: Var, extent: Expr, names: Names, keep_barriers: bool) -> None:
        self.thread = thread
        self.extent = extent
        self.names = names
        self.keep_barriers = keep_barriers
        self.sliced: dict[Var | Buffer, Buffer] = {}

    def body(self, body: Body) -> Body:
        return tuple(new for piece in partition(body, has_barrier) for new in self.piece(piece))

    def piece(self, piece: Stmt | Body) -> Body:
        if isinstance(piece, tuple):
            return (self.stretch(piece),)
        piece = as_core(piece)
        match piece:
            case Alloc(buffer):
                return (self.allocation(buffer, buffer.size),)
            case Let(var, value) if self.varies(value):
                return self.allocation(var, 1), self.stretch((store(self.sliced[var][self.thread], value),))
            case Let():
                return (piece,)
            case If(condition, then, otherwise):
                return (If(self.uniform(condition), self.body(then), self.body(otherwise)),)
            case For(stop=stop, body=body):
                return (replace(piece, stop=self.uniform(stop), body=self.body(body)),)
            case While(condition, body):
                return (While(self.uniform(condition), self.body(body)),)
            case Barrier():
                return (piece,) if self.keep_barriers else ()
            case Store() | Atomic():
                unexpected(piece)
        assert_never(piece)

    def varies(self, expr: Expr) -> bool:
        return uses(expr, {self.thread, *self.sliced})

    def uniform(self, expr: Expr) -> Expr:
        reason = "a barrier lies under a condition that depends on the thread, in a loop that has to be split"
        require(not self.varies(expr), f"{reason} because its extent is not the CUDA block's")
        return expr

    def allocation(self, private: Var | Buffer, size: int) -> Alloc:
        # A valid case has no more threads than loop steps.
        most = min(interval_of(self.extent, {}).high, limits.LOOP_STEPS)
        require(
            most * size <= I32.max, f"a copy of {private.name} for each of up to {most} threads is too large"
        )
        name = self.names.fresh(f"{private.name}_each")
        self.sliced[private] = Buffer(name, private.dtype, (most * size,), "shared")
        return Alloc(self.sliced[private])

    def stretch(self, run: Body) -> For:
        thread = Var(self.names.fresh(self.thread.name))

        def to_slice(node: Node) -> Node:
            match node:
                case Var() if node in self.sliced:
                    return self.sliced[node][thread]
                case Var() if node == self.thread:
                    return thread
                case Load(buffer, (index,)) | Store(buffer, (index,)) | Atomic(_, buffer, (index,)):
                    if buffer in self.sliced:
                        own = thread * buffer.size + index
                        return replace(node, buffer=self.sliced[buffer], indices=(own,))
            return node

        return loop(thread, self.extent, rewrite(run, to_slice), "threads")
