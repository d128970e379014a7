"""Merge the `threads` loops of each launch into one, with a barrier wherever threads could meet in memory."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import assert_never

from tilefuzz.compiler.lowering.core import CoreStmt, as_core
from tilefuzz.ir.build import loop
from tilefuzz.ir.expressions import (
    Expr,
)
from tilefuzz.ir.statements import (
    Alloc,
    Atomic,
    Barrier,
    Body,
    For,
    If,
    Kernel,
    Let,
    Stmt,
    StmtBase,
    Store,
    While,
)
from tilefuzz.ir.walk import buffers_read, buffers_written, statements
from tilefuzz.transforms.bodies import guarded
from tilefuzz.transforms.loops import constant_extent


@dataclass(frozen=True)
class Touched:
    """The names of the buffers, other than local ones, that some code reads and writes."""

    reads: frozenset[str] = frozenset()
    writes: frozenset[str] = frozenset()

    def __or__(self, other: Touched) -> Touched:
        return Touched(self.reads | other.reads, self.writes | other.writes)

    def conflicts(self, other: Touched) -> bool:
        return bool(self.writes & (other.reads | other.writes) or self.reads & other.writes)


def touched_by(node: Stmt | Expr) -> Touched:
    written = buffers_written(node) if isinstance(node, StmtBase) else ()
    reads, writes = (
        frozenset(buffer.name for buffer in buffers if buffer.scope != "local")
        for buffers in (buffers_read(node), written)
    )
    return Touched(reads, writes)


def place_barriers(kernel: Kernel) -> Kernel:
    body = tuple(merged(stmt) if isinstance(stmt, For) else stmt for stmt in kernel.body)
    return Kernel(kernel.params, body, "synchronized")


def merged(launch: For) -> For:
    loops = [stmt for stmt in statements(launch.body) if isinstance(stmt, For) and stmt.kind == "threads"]
    shared = tuple(stmt for stmt in launch.body if isinstance(stmt, Alloc))
    body = launch.body[len(shared) :]
    if not loops or body == (loops[0],):
        return launch
    size = max(constant_extent(threads) or 0 for threads in loops)
    body, _ = synchronized(body, Touched(), size)
    return replace(launch, body=(*shared, loop(loops[0].var, size, body, "threads")))


def synchronized(body: Body, pending: Touched, size: int) -> tuple[Body, Touched]:
    """The body for each of `size` threads. `pending` is what has been touched since the last barrier."""
    merged: list[Stmt] = []
    for stmt in map(as_core, body):
        touched = touched_by(head_of(stmt))
        if size > 1 and pending.conflicts(touched):
            merged.append(Barrier())
            pending = Touched()
        new, pending = for_each_thread(stmt, pending | touched, size)
        merged += new
    return tuple(merged), pending


def head_of(stmt: CoreStmt) -> Stmt | Expr:
    """The part of a statement that runs before any barrier that this pass could put inside it."""
    if isinstance(stmt, If | While):
        return stmt.condition
    return stmt.stop if isinstance(stmt, For) and stmt.kind != "threads" else stmt


def for_each_thread(stmt: CoreStmt, pending: Touched, size: int) -> tuple[Body, Touched]:
    match stmt:
        case For(thread, _, extent, _, "threads", body):
            return (body if constant_extent(stmt) == size else guarded([thread < extent], body)), pending
        case For(body=body) | While(body=body):
            body, after = synchronized(body, pending, size)
            if size > 1 and after.conflicts(touched_by(stmt)):
                # The next iteration, or its condition, could meet the end of this one.
                body, after = (*body, Barrier()), Touched()
            return (replace(stmt, body=body),), pending | after
        case If(condition, then, otherwise):
            (then, after_then), (otherwise, after_else) = (
                synchronized(s, pending, size) for s in (then, otherwise)
            )
            return (If(condition, then, otherwise),), after_then | after_else
        case Store() | Let() | Alloc() | Barrier() | Atomic():
            return (stmt,), pending
    assert_never(stmt)
