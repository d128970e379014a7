"""Restate a kernel as the program of one thread, which is what a FlyDSL kernel is.

A `grid` nest that is the whole kernel becomes the blocks. Within a block, each outermost `threads` or
`parallel` nest is a phase that the threads share, with a barrier after it. What lies between phases runs in
thread 0. Every other loop runs in order, which is as right.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import assert_never

from tilefuzz.ir.build import Names, convert, loop, maximum, store
from tilefuzz.ir.dtypes import BOOL, I32, I64
from tilefuzz.ir.expressions import Buffer, Const, Expr, Scope, Var
from tilefuzz.ir.statements import (
    ORDERED_LOOPS,
    WARP,
    Alias,
    Alloc,
    Atomic,
    Barrier,
    Block,
    Body,
    Break,
    Call,
    ClippedStore,
    Continue,
    Copy,
    For,
    If,
    Kernel,
    Let,
    Stmt,
    Store,
    TiledCopy,
    Transfer,
    WarpOp,
    While,
)
from tilefuzz.ir.traits import bodies
from tilefuzz.ir.walk import buffers_read, find, substitute
from tilefuzz.targets.outside.errors import UnsupportedError
from tilefuzz.targets.outside.loops import constant_trips, perfect_nest
from tilefuzz.targets.outside.writer import unsupported_statement
from tilefuzz.transforms.bodies import guarded, rewrite_statements, unused_names
from tilefuzz.transforms.folding import fold
from tilefuzz.transforms.loops import bound_once, has_barrier
from tilefuzz.transforms.lower_blocks import lower_blocks
from tilefuzz.transforms.lower_control import inline_calls, lower_jumps

# No name in a case can be one of these.
THREAD, BLOCK = Var("fx.thread_idx.x"), Var("fx.block_idx.x")
WAVE = 64
MAX_THREADS = 1024


@dataclass(frozen=True)
class Launch:
    """In `kernel`, every loop's variable is an i32, and no two declarations share a name."""

    kernel: Kernel
    blocks: int
    threads: int


def launch_of(kernel: Kernel, count_up: bool = False) -> Launch:
    """Map a kernel to blocks and threads. With `count_up`, every loop gets a positive constant step."""
    # Each body is traced as a function of its own, which no jump can leave (compiler/ast_rewriter.py).
    kernel = lower_jumps(lower_blocks(kernel))
    if any(map(_concerns_block, find(kernel, Call))):
        kernel = inline_calls(kernel)
    names = unused_names(kernel)
    grid = _constant_nest(kernel.body[0], ("grid",)) if len(kernel.body) == 1 else []
    body = grid[-1].body if grid else kernel.body
    phases = list(_phases(body))
    block = _Block(_thread_count(phases), names)
    if phases:
        body = block.spread(body)
        body = body[:-1] if body[-1] == Barrier() else body
    if any(each.kind == "threads" and find(each, WarpOp) for each in find(body, For)):
        raise UnsupportedError("a warp operation lies in a threads loop that runs in order")
    body = rewrite_statements(
        (*_coordinates(grid, BLOCK), *body),
        lambda stmt: _counted(stmt, names) if isinstance(stmt, For) and _must_count(stmt, count_up) else stmt,
    )
    return Launch(substitute(replace(kernel, body=body), block.rescoped), _trips(grid), block.threads)


def _concerns_block(call: Call) -> bool:
    """Tell whether a call has threads, barriers or shared memory, which the kernel itself has to arrange."""
    has_threads = any(each.kind in ("grid", "threads", "parallel") for each in find(call, For))
    return (
        has_threads
        or bool(find(call, Barrier))
        or any(each.buffer.scope != "local" for each in find(call, Alloc))
    )


def _constant_nest(stmt: Stmt, kinds: tuple[str, ...]) -> list[For]:
    nest = perfect_nest(stmt, kinds) if isinstance(stmt, For) and stmt.kind in kinds else []
    return nest[: next((depth for depth, each in enumerate(nest) if not constant_trips(each)), len(nest))]


def _trips(nest: Sequence[For]) -> int:
    return math.prod(constant_trips(each) or 0 for each in nest)


def _phase(stmt: Stmt) -> list[For]:
    """The loops that the threads share, if this statement is a phase."""
    if not isinstance(stmt, For):
        return []
    if not has_barrier(stmt):
        return _constant_nest(stmt, ("threads", "parallel"))
    if stmt.kind != "threads":
        return []
    nest = _constant_nest(stmt, ("threads",))
    inner = find(nest[-1].body, For) if nest else [stmt]
    if any(each.kind not in ORDERED_LOOPS and has_barrier(each) for each in inner):
        raise UnsupportedError("a barrier needs one perfect nest of threads loops with constant extents")
    return nest


def _phases(body: Body) -> Iterator[list[For]]:
    for stmt in body:
        if nest := _phase(stmt):
            yield nest
        else:
            yield from _phases(sum(bodies(stmt), ()))


def _thread_count(phases: Sequence[Sequence[For]]) -> int:
    """Choose the size of a block.

    A phase with barriers needs exactly its own threads. The others take turns if there are too few.
    """
    exact = {_trips(nest) for nest in phases if has_barrier(nest[0])}
    if len(exact) > 1 or max(exact, default=1) > MAX_THREADS:
        raise UnsupportedError(f"all barriers need the same number of threads, at most {MAX_THREADS}")
    wanted = (min(_trips(nest), MAX_THREADS if nest[0].kind == "threads" else WAVE) for nest in phases)
    return exact.pop() if exact else max(wanted, default=1)


def _coordinates(nest: Sequence[For], position: Expr) -> Iterator[Let]:
    for depth, each in enumerate(nest):
        trip = position // _trips(nest[depth + 1 :])
        trip = trip % _trips([each]) if depth else trip
        yield Let(each.var, fold(convert(trip, each.var.dtype) * each.step + each.start))


class _Block:
    def __init__(self, threads: int, names: Names) -> None:
        self.threads, self.names = threads, names
        # Each buffer, with the scope that reaches exactly the threads that can use it.
        self.rescoped: dict[Buffer, Buffer] = {}

    def spread(self, body: Body) -> Body:
        """Share out among the threads a body that all of them enter."""
        spread: list[Stmt] = []
        for by_all, run in groupby(body, lambda s: isinstance(s, Let | Alloc) or any(_phases((s,)))):
            if by_all:
                spread += [new for stmt in run for new in self._by_all(stmt)]
            else:
                spread += [If(THREAD.equals(0), self._private(tuple(run))), Barrier()]
        return tuple(spread)

    def _by_all(self, stmt: Stmt) -> Body:
        match stmt:
            case For() if nest := _phase(stmt):
                return (*self._distributed(nest), Barrier())
            case For(start=start, stop=stop, step=step, body=body):
                before, (start, stop, step) = self._uniform(start, stop, step)
                return (*before, replace(stmt, start=start, stop=stop, step=step, body=self.spread(body)))
            case If(condition, then, otherwise):
                before, (condition,) = self._uniform(condition)
                return (*before, If(condition, self.spread(then), self.spread(otherwise)))
            case While(condition, body):
                # Every thread reads the condition before any can overwrite what it reads.
                flag = Buffer(self.names.fresh("go"), BOOL, (1,), "local")
                test = (store(flag[0], condition), Barrier())
                return (Alloc(flag), *test, While(flag[0], (*self.spread(body), *test)))
            case Alloc(buffer):
                self._set_scope(buffer, "shared")
                return (stmt,)
            case Let():
                return (stmt, Barrier()) if buffers_read(stmt) else (stmt,)
            case Store() | Barrier() | Block() | Copy() | TiledCopy() | Alias() | Transfer():
                raise AssertionError(f"a {type(stmt).__name__} is never run by all threads")
            case Break() | Continue() | Call():
                raise AssertionError(f"a {type(stmt).__name__} around threads has been lowered")
            case ClippedStore() | Atomic() | WarpOp():
                raise unsupported_statement(stmt)
        assert_never(stmt)

    def _uniform(self, *values: Expr) -> tuple[Body, tuple[Expr, ...]]:
        """Bind values so that every thread has read them before any can overwrite them."""
        if not buffers_read(values):
            return (), values
        bindings, bound = _bound(values, self.names)
        return (*bindings, Barrier()), bound

    def _distributed(self, nest: Sequence[For]) -> Body:
        trips = _trips(nest)
        if trips > self.threads and self.threads % WARP and find(nest[0], WarpOp):
            raise UnsupportedError(f"barriers need {self.threads} threads, which make no whole warps")
        position = THREAD if trips <= self.threads else Var(self.names.fresh("k"))
        body = (*_coordinates(nest, position), *self._private(nest[-1].body))
        if trips > self.threads:
            return (For(position, THREAD, Const(trips), Const(self.threads), "range", body),)
        return guarded([trips > THREAD] * (trips < self.threads), body)

    def _private(self, body: Body) -> Body:
        for alloc in find(body, Alloc):
            self._set_scope(alloc.buffer, "local")
        return body

    def _set_scope(self, buffer: Buffer, scope: Scope) -> None:
        self.rescoped[buffer] = replace(buffer, scope=scope)


def _must_count(stmt: For, count_up: bool) -> bool:
    """Tell whether a loop has to count its trips instead.

    FlyDSL's `range` takes only bounds of 32 bits (compiler/ast_rewriter.py, `scf_for_dispatch`).
    """
    ascends = isinstance(stmt.step, Const) and stmt.step.value > 0
    return stmt.var.dtype is not I32 or (count_up and not ascends)


def _counted(stmt: For, names: Names) -> Body:
    """Make a loop count its trips from 0, and calculate its variable from that count."""
    var, count = stmt.var, constant_trips(stmt)
    bindings, (start, step) = _bound((stmt.start, stmt.step), names)
    first, end, stride = (convert(bound, I64) for bound in (start, stmt.stop, step))
    trips = convert(maximum(-((first - end) // stride), 0), I32) if count is None else count
    trip = Var(names.fresh("k"))
    value = fold(convert(trip, var.dtype) * step + start)
    return (*bindings, loop(trip, trips, (Let(var, value), *stmt.body), stmt.kind))


def _bound(values: Sequence[Expr], names: Names) -> tuple[Body, tuple[Expr, ...]]:
    bindings, bound = zip(*(bound_once(value, "x", names) for value in values), strict=True)
    return sum(bindings, ()), bound
