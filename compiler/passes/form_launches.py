"""Cut the kernel into launches, each one `grid` loop of constant extent.

Only the end of a launch orders CUDA blocks. So a `grid` loop at the top becomes a launch, and so does a long
`parallel` one. What lies between them runs in launches of one block, deeper `grid` loops included.
Outside the launches there remain allocations, and bindings that every launch can repeat.
"""

from dataclasses import replace

from tilefuzz.ir.build import Names, loop
from tilefuzz.ir.expressions import Var
from tilefuzz.ir.statements import (
    Body,
    For,
    Kernel,
    Let,
    Stmt,
)
from tilefuzz.ir.walk import buffers_read
from tilefuzz.transforms.bodies import contains, partition, unused_names
from tilefuzz.transforms.loops import (
    collapsed,
    constant_extent,
    is_threads_loop,
    strip_body,
    strip_count,
)

LONGEST_IN_ONE_BLOCK = 1024
ITERATIONS_PER_BLOCK = 256


def form_launches(kernel: Kernel) -> Kernel:
    names = unused_names(kernel)
    pieces = partition(tuple(as_grid(stmt, names) for stmt in kernel.body), is_launch)
    if not pieces or any(isinstance(piece, Let) and buffers_read(piece.value) for piece in pieces):
        # A later launch could not repeat the load: the memory may have changed.
        pieces = [kernel.body]
    return replace(kernel, body=tuple(in_one_block(p, names) if isinstance(p, tuple) else p for p in pieces))


def is_launch(stmt: Stmt) -> bool:
    return isinstance(stmt, For) and stmt.kind == "grid" and constant_extent(stmt) is not None


def as_grid(stmt: Stmt, names: Names) -> Stmt:
    if not (isinstance(stmt, For) and stmt.kind in ("grid", "parallel")):
        return stmt
    whole = collapsed(stmt, names)
    if whole.kind == "grid":
        return whole
    if (constant_extent(whole) or 0) <= LONGEST_IN_ONE_BLOCK or contains(whole.body, is_threads_loop):
        return stmt
    block, lane = Var(names.fresh("block")), Var(names.fresh("lane"))
    lanes = loop(lane, ITERATIONS_PER_BLOCK, strip_body(whole, block, lane, ITERATIONS_PER_BLOCK), "parallel")
    return loop(block, strip_count(whole, ITERATIONS_PER_BLOCK), [lanes], "grid")


def in_one_block(body: Body, names: Names) -> For:
    return loop(Var(names.fresh("block")), 1, body, "grid")
