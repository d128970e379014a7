"""Decide which thread of a CUDA block runs each statement.

Afterwards a launch holds `threads` loops of constant extents that fit a block, all with one variable and none
inside another. Around them are only ordered loops, branches and bindings, which all threads take alike.
"""

from dataclasses import replace
from typing import assert_never

from tilefuzz.compiler.errors import unexpected
from tilefuzz.compiler.lowering.core import as_core
from tilefuzz.compiler.lowering.fission import split_at_barriers
from tilefuzz.ir.build import Names, loop
from tilefuzz.ir.expressions import Var
from tilefuzz.ir.statements import (
    ORDERED_LOOPS,
    Alloc,
    Atomic,
    Barrier,
    Body,
    For,
    If,
    Kernel,
    Let,
    LoopKind,
    Stmt,
    Store,
    While,
)
from tilefuzz.ir.walk import statements
from tilefuzz.transforms.bodies import (
    Replacement,
    contains,
    partition,
    rewrite_statements,
    unused_names,
)
from tilefuzz.transforms.loops import (
    bound_once,
    collapsed,
    constant_extent,
    has_barrier,
    is_threads_loop,
    strip_body,
    strip_count,
)

MOST_THREADS = 1024
DEFAULT_THREADS = 128
PRIVATE_BYTES_PER_BLOCK = 2**25


def map_threads(kernel: Kernel, threads: int = DEFAULT_THREADS) -> Kernel:
    """Map the loops of each launch to threads, of which a `parallel` loop gets at most `threads`."""
    names = unused_names(kernel)

    def map_launch(launch: For) -> For:
        body = unnested(launch.body, names)
        mapper = Mapper(Var(names.fresh("thread")), block_limit(body), threads, names)
        return replace(launch, body=mapper.body(body))

    return replace(kernel, body=tuple(map_launch(s) if isinstance(s, For) else s for s in kernel.body))


def is_independent(stmt: Stmt) -> bool:
    return isinstance(stmt, For) and stmt.kind in ("parallel", "grid", "threads")


def is_mapped(loop: For) -> bool:
    """Whether the loop, if none around it is, goes to threads. A `threads` loop has the first claim."""
    return loop.kind == "threads" or (is_independent(loop) and not contains(loop.body, is_threads_loop))


def unnested(body: Body, names: Names, around: tuple[LoopKind, ...] = ()) -> Body:
    """Rewrite a body so that no `threads` loop with a barrier lies in another.

    `around` has the kinds of the independent loops.
    """

    def unnest(stmt: Stmt) -> Body:
        stmt = as_core(stmt)
        match stmt:
            case If(condition, then, otherwise):
                return (If(condition, unnested(then, names, around), unnested(otherwise, names, around)),)
            case For():
                return unnest_loop(stmt) if has_barrier(stmt) else (stmt,)
            case While(condition, inner):
                return (While(condition, unnested(inner, names, around)),)
            case Store() | Let() | Alloc() | Barrier() | Atomic():
                return (stmt,)
        assert_never(stmt)

    def unnest_loop(stmt: For) -> Body:
        inside = around if stmt.kind in ORDERED_LOOPS else (*around, stmt.kind)
        if stmt.kind != "threads":
            return (replace(stmt, kind="range", body=unnested(stmt.body, names, inside)),)
        whole = collapsed(stmt, names)
        whole = replace(whole, body=unnested(whole.body, names, inside))
        if "threads" not in around:
            return (whole,)
        # Directly nested threads loops wait together, so the outer one takes over the barriers.
        return split_at_barriers(whole, names, keep_barriers=around[-1] == "threads")

    return tuple(new for stmt in body for new in unnest(stmt))


def block_limit(body: Body) -> int:
    """Give the most threads that a launch's CUDA block may have.

    A barrier waits for the whole CUDA block, so a loop that has one sets the block's size if it can.
    """
    loops = (stmt for stmt in statements(body) if isinstance(stmt, For) and stmt.kind == "threads")
    extents = (constant_extent(loop) or 0 for loop in loops if has_barrier(loop))
    return max((extent for extent in extents if 0 < extent <= MOST_THREADS), default=MOST_THREADS)


def affordable_threads(body: Body) -> int:
    """Count the threads that there is room for, if each has its own copy of the body's allocations."""
    private = sum(s.buffer.size * s.buffer.dtype.bytes for s in statements(body) if isinstance(s, Alloc))
    return max(1, PRIVATE_BYTES_PER_BLOCK // max(private, 1))


def in_order(body: Body) -> Body:
    """Turn independent loops into plain loops, for one thread to run."""

    def order(stmt: Stmt) -> Replacement:
        return replace(stmt, kind="range") if isinstance(stmt, For) and is_independent(stmt) else stmt

    return rewrite_statements(body, order)


class Mapper:
    def __init__(self, thread: Var, limit: int, parallel_threads: int, names: Names) -> None:
        self.thread = thread
        self.limit = limit
        self.parallel_threads = min(parallel_threads, limit)
        self.names = names

    def body(self, body: Body) -> Body:
        pieces = partition(body, lambda stmt: contains((stmt,), is_independent))
        return tuple(new for piece in pieces for new in self.piece(piece))

    def piece(self, piece: Stmt | Body) -> Body:
        if isinstance(piece, tuple):
            return (loop(self.thread, 1, piece, "threads"),)
        piece = as_core(piece)
        match piece:
            case For() if is_mapped(piece):
                return self.spread(collapsed(piece, self.names))
            case For(body=body):
                return (replace(piece, kind="range", body=self.body(body)),)
            case If(condition, then, otherwise):
                return (If(condition, self.body(then), self.body(otherwise)),)
            case While(condition, body):
                return (While(condition, self.body(body)),)
            case Let() | Alloc():
                return (piece,)
            case Store() | Barrier() | Atomic():
                unexpected(piece)
        assert_never(piece)

    def spread(self, whole: For) -> Body:
        extent = constant_extent(whole)
        if extent != self.limit and has_barrier(whole):
            return self.body(split_at_barriers(whole, self.names, keep_barriers=False))
        width = self.limit if whole.kind == "threads" and extent else self.parallel_threads
        if not has_barrier(whole):
            width = min(width, affordable_threads(whole.body))
        body = in_order(whole.body)
        if extent and extent <= width:
            return (loop(self.thread, extent, (Let(whole.var, self.thread), *body), "threads"),)
        binding, stop = bound_once(whole.stop, "extent", self.names)
        whole = replace(whole, stop=stop, body=body)
        turn = Var(self.names.fresh("turn"))
        turns = loop(turn, strip_count(whole, width), strip_body(whole, turn, self.thread, width))
        return (*binding, loop(self.thread, width, [turns], "threads"))
