"""Write the code of one CUDA block: decide what every thread runs, and where all wait for each other."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from typing import assert_never

from tilefuzz.ir.control import jumps
from tilefuzz.ir.expressions import Buffer, Expr, Var
from tilefuzz.ir.statements import (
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
    Let,
    Stmt,
    Store,
    TiledCopy,
    Transfer,
    WarpOp,
    While,
)
from tilefuzz.ir.traits import bodies
from tilefuzz.ir.walk import Node, buffers_written, names
from tilefuzz.targets.outside.accesses import accesses
from tilefuzz.targets.outside.barriers import BarrierPlacer
from tilefuzz.targets.outside.loops import constant_trips, perfect_nest
from tilefuzz.targets.tilelang.loop_kinds import is_distributed, thread_extent
from tilefuzz.targets.tilelang.operations.forms import is_operation
from tilefuzz.transforms.bodies import contains, guarded


def distributed_loops(body: Body) -> Iterator[For]:
    for stmt in body:
        if isinstance(stmt, For) and is_distributed(stmt):
            yield stmt
        else:
            yield from distributed_loops(sum(bodies(stmt), ()))


def is_collective(body: Body) -> bool:
    return any(distributed_loops(body)) or contains(body, is_operation)


class BlockCode:
    """Writes the code of one CUDA block, with barriers for the buffers in `ordered`.

    Every thread keeps its own copy of the variables in `replicated`, and so runs all that writes them.
    """

    def __init__(
        self,
        thread: Var,
        threads: int,
        ordered: set[Buffer],
        in_loops: dict[Var, set[Buffer]],
        replicated: set[Buffer],
    ) -> None:
        self._ordered = set(ordered)
        self._replicated = replicated
        # What a `continue` evaluates next: the condition of the nearest loop, if that is a `while` loop.
        self._next_tests: list[tuple[Expr, ...]] = []
        self._unordered_in_loops = in_loops
        self.thread = thread
        self.threads = threads
        self.reached_by_all: set[Buffer] = set()
        self._barriers = BarrierPlacer(lambda buffer: threads > 1 and buffer in self._ordered)

    def body(self, body: Body) -> Body:
        result: Body = ()
        for by_all, run in groupby(
            zip(_run_by_all(body, self._replicated), body, strict=True), key=lambda pair: pair[0]
        ):
            statements = tuple(stmt for _, stmt in run)
            if by_all:
                result += tuple(new for stmt in statements for new in self._by_all(stmt))
            else:
                result += self._barrier_before(statements, first_thread=True)
                result += guarded([self.thread.equals(0)] * (self.threads > 1), statements)
        return result

    def _by_all(self, stmt: Stmt) -> Body:
        match stmt:
            case For(kind="threads"):
                return self._barrier_before(stmt) + self._threads(stmt)
            case For(kind="parallel"):
                return (*self._barrier_before(stmt), stmt)
            case For():
                return self._loop(stmt)
            case If(condition):
                barrier = self._barrier_before(condition)
                then, otherwise = map(self.body, self._barriers.branches(stmt.then, stmt.otherwise))
                return (*barrier, If(condition, then, otherwise))
            case Let() | Store() | ClippedStore() | Atomic():
                return (*self._barrier_before(stmt), stmt)
            case While():
                return self._while(stmt)
            case Call():
                return (replace(stmt, body=self.body(stmt.body)),)
            case Continue():
                return (*self._barrier_before(self._next_tests[-1]), stmt)
            case Break():
                return (stmt,)
            case Alloc() | Barrier() | WarpOp() | Block() | Copy() | TiledCopy() | Alias() | Transfer():
                raise AssertionError(f"a {type(stmt).__name__} is never run by all threads")
        assert_never(stmt)

    def _loop(self, nest: For) -> Body:
        carried = accesses(nest.body)
        # What needs no barrier between trips gets its one barrier ahead of the loop.
        unordered = {
            each for each in self._unordered_in_loops.get(nest.var, ()) if each.scope == "param"
        } & self._ordered
        barrier = self._barrier_before((nest.start, nest.stop, nest.step))
        if self._barriers.needs_barrier(access for access in carried if access.buffer in unordered):
            barrier = (Barrier(),)
        self._ordered -= unordered
        with self._barriers.loop(carried):
            body = self._trip(nest.body, ())
        self._ordered |= unordered
        # What follows waits for the whole body, whichever barriers lie in that.
        self._barriers.assume(carried)
        return (*barrier, replace(nest, body=body))

    def _while(self, loop: While) -> Body:
        """All threads read the condition, before the first trip and after each."""
        carried, barrier = accesses(loop), self._barrier_before(loop.condition)
        with self._barriers.loop(carried):
            body = self._trip(loop.body, (loop.condition,))
        self._barriers.assume(carried)
        return (*barrier, replace(loop, body=body))

    def _trip(self, body: Body, test: tuple[Expr, ...]) -> Body:
        self._next_tests.append(test)
        body = self.body(body)
        return body + self._barrier_before(self._next_tests.pop())

    def _barrier_before(self, code: Node | tuple[Node, ...], *, first_thread: bool = False) -> Body:
        made = accesses(code)
        if not first_thread:
            self.reached_by_all |= {access.buffer for access in made}
        return (Barrier(),) if self._barriers.needs_barrier(made, first_thread=first_thread) else ()

    def _threads(self, outer: For) -> Body:
        nest, width = perfect_nest(outer, ("threads",)), thread_extent(outer)
        bindings: Body = ()
        stride = width
        for inner in nest:
            extent = constant_trips(inner) or 1
            stride //= extent
            index: Expr = self.thread if stride == 1 else self.thread // stride
            bindings += (Let(inner.var, index if inner is outer else index % extent),)
        return guarded([self.thread < width] * (width < self.threads), bindings + nest[-1].body)


def _run_by_all(body: Body, replicated: set[Buffer]) -> list[bool]:
    """Tell for each statement whether all threads run it.

    They do if it shares out work, leaves a loop that does, writes a replicated variable, or binds what is
    needed after one of those.
    """
    flags: list[bool] = []
    later: set[str] = set()
    needed: set[str] = set()
    for stmt in reversed(body):
        is_common = is_collective((stmt,)) or jumps((stmt,)) or replicated & buffers_written(stmt)
        flags.append(bool(is_common) or (isinstance(stmt, Let) and stmt.var.name in needed))
        later |= names(stmt)
        if flags[-1]:
            needed = set(later)
    return flags[::-1]
