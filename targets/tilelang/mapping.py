"""Map a kernel, which means what running it in order means, to one that every thread of a block runs.

TileLang shares out the iterations of `T.Parallel`, and runs all other statements on every thread. So what
must run once goes under `if tx == 0`. TileLang orders accesses to shared memory itself, but not those to
global memory, which get a barrier here: see `ThreadSync` in tilelang/cuda/pipeline.py.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby
from typing import assert_never

from tilefuzz.ir.build import Names
from tilefuzz.ir.expressions import Buffer, Expr, Var
from tilefuzz.ir.shapes import has_tiles
from tilefuzz.ir.statements import (
    Alias,
    Alloc,
    Atomic,
    Barrier,
    Block,
    Body,
    ClippedStore,
    Copy,
    For,
    If,
    Kernel,
    Let,
    Stmt,
    Store,
    TiledCopy,
    Transfer,
)
from tilefuzz.ir.traits import bodies
from tilefuzz.ir.walk import Node, find, names, rewrite
from tilefuzz.targets.outside.accesses import accesses
from tilefuzz.targets.outside.barriers import BarrierPlacer
from tilefuzz.targets.outside.errors import UnsupportedError
from tilefuzz.targets.outside.loops import constant_trips, perfect_nest
from tilefuzz.targets.tilelang.loop_kinds import LoopKinds, is_distributed, thread_extent
from tilefuzz.targets.tilelang.loops import legalize_loops
from tilefuzz.targets.tilelang.operations.forms import is_operation
from tilefuzz.targets.tilelang.operations.scopes import Scopes, Storage, Tiles
from tilefuzz.targets.tilelang.operations.selection import Selection
from tilefuzz.targets.tilelang.ordering import unordered_buffers, unordered_in_loops
from tilefuzz.targets.tilelang.style import Style
from tilefuzz.targets.tilelang.tiles import can_be_fragment, staged
from tilefuzz.transforms.bodies import contains, guarded
from tilefuzz.transforms.intervals import Interval
from tilefuzz.transforms.loops import has_barrier
from tilefuzz.transforms.lower_blocks import lower_blocks

MAX_BLOCKS = 65535
MAX_LOCAL_BYTES = 256 * 1024


@dataclass(frozen=True)
class Mapped:
    """The inside of `T.Kernel`. Its `parallel` loops are perfect nests, and it has no allocations left."""

    grid: dict[Var, int]
    thread: Var
    threads: int
    buffers: dict[Buffer, Storage]
    body: Body
    tiles: Tiles


def map_to_threads(kernel: Kernel, style: Style) -> Mapped:
    kernel = lower_blocks(kernel)
    if style.back_end == "cpu":
        kernel = _without_threads(kernel)
    # A variable that is a tile leaves its name to its buffer.
    fresh = Names(names(kernel) - {let.var.name for let in find(kernel.body, Let) if let.var.shape})
    grid, body = _peel_grid(legalize_loops(kernel.body, style, fresh))
    threads, is_tiled = _thread_count(body), has_tiles(body)
    if is_tiled and not find(body, Barrier):
        threads = style.threads
    tiles, unordered, in_loops = Tiles(), set[Buffer](), dict[Var, set[Buffer]]()
    if is_tiled or find(body, Atomic):
        unordered, in_loops = unordered_buffers(body), unordered_in_loops(body)
        ranges = {var: Interval.of_type(var.dtype) for var in kernel.scalars}
        ranges |= {var: Interval(0, blocks - 1) for var, blocks in grid.items()}
        selection = Selection(fresh, style, threads, body, ranges)
        tiles, body = selection.tiles, selection.body(body)
    scopes = Scopes(tiles, fresh, threads)
    body = LoopKinds(threads, style).block_level(body)
    if is_tiled:
        body = scopes.body(body)
    elif style.staged and any(nest.kind == "parallel" for nest in find(body, For)):
        body = staged(body, kernel.buffers, fresh)
    threads = threads or (style.threads if _is_collective(body) else 1)
    threads = 1 if style.back_end == "cpu" else threads
    buffers = {alloc.buffer: _storage(alloc.buffer, scopes) for alloc in find(body, Alloc)}
    ordered = set(kernel.buffers) - unordered
    if style.barriers:
        ordered |= {buffer for buffer, storage in buffers.items() if storage == "shared"} | set(tiles.views)
    block = _Block(Var(fresh.fresh("tx")), threads, ordered, in_loops)
    private = _private_buffers(body)
    # Wherever it stands, `T.alloc_*` gives its buffer to the whole kernel: see `SBlockAllocBuffer` in
    # src/tirx/script/builder/ir.cc of TileLang's TVM.
    body = rewrite(body, lambda node: () if isinstance(node, Alloc | Alias) else node)
    spread = block.body(body)
    # An atomic reaches only shared and global memory.
    updated = {atomic.buffer for atomic in find(body, Atomic)}
    if updated & private:
        raise UnsupportedError("an atomic updates a buffer that is one thread's own")
    for buffer in buffers:
        if buffer in private:
            buffers[buffer] = "local"
        elif buffer in updated:
            buffers[buffer] = "shared"
        elif buffer in block.reached_by_all and buffer.scope != "tile":
            # A local buffer is one thread's own: tilelang/analysis/parallel_local_index_checker.py.
            buffers[buffer] = "fragment" if style.fragments and can_be_fragment(buffer, body) else "shared"
    _check_local_size(buffers)
    return Mapped(grid, block.thread, threads, buffers, spread, tiles)


def _without_threads(kernel: Kernel) -> Kernel:
    """The CPU has no thread index and no barrier: see tilelang/cpu/language/kernel.py."""
    if find(kernel, Barrier):
        raise UnsupportedError("TileLang's CPU back end has no threads to wait for")

    def as_parallel(node: Node) -> Node:
        return replace(node, kind="parallel") if isinstance(node, For) and node.kind == "threads" else node

    return rewrite(kernel, as_parallel)


def _private_buffers(body: Body) -> set[Buffer]:
    return {alloc.buffer for nest in find(body, For) if is_distributed(nest) for alloc in find(nest, Alloc)}


def _storage(buffer: Buffer, scopes: Scopes) -> Storage:
    if buffer.scope == "tile":
        return scopes.storage(buffer)
    return "shared" if buffer.scope == "shared" else "local"


def _check_local_size(buffers: dict[Buffer, Storage]) -> None:
    size = sum(buffer.size * buffer.dtype.bytes for buffer, kind in buffers.items() if kind == "local")
    if size > MAX_LOCAL_BYTES:
        raise UnsupportedError(f"its temporaries need {size} bytes of local memory; {MAX_LOCAL_BYTES} fit")


def _peel_grid(body: Body) -> tuple[dict[Var, int], Body]:
    """Take off the grid loops around the whole kernel, for the launch. Any others will run in order."""
    grid: dict[Var, int] = {}
    while len(grid) < 3:
        match [stmt for stmt in body if not isinstance(stmt, Alloc)]:
            case [For(kind="grid") as only] if 0 < (blocks := constant_trips(only) or 0) <= MAX_BLOCKS:
                grid[only.var] = blocks
                body = tuple(stmt for stmt in body if stmt is not only) + only.body
            case _:
                break
    return grid, body


def _thread_count(body: Body) -> int:
    """Count the threads that the `threads` loops ask for. All must reach a barrier, so its loop decides."""
    nests = list(_distributed_loops(body))
    widths = [(has_barrier(nest), thread_extent(nest)) for nest in nests if nest.kind == "threads"]
    return max(widths, default=(False, 0))[1]


def _distributed_loops(body: Body) -> Iterator[For]:
    for stmt in body:
        if isinstance(stmt, For) and is_distributed(stmt):
            yield stmt
        else:
            yield from _distributed_loops(sum(bodies(stmt), ()))


def _is_collective(body: Body) -> bool:
    return any(_distributed_loops(body)) or contains(body, is_operation)


class _Block:
    """Writes the code of one CUDA block, with barriers for the buffers in `ordered`."""

    def __init__(
        self, thread: Var, threads: int, ordered: set[Buffer], in_loops: dict[Var, set[Buffer]]
    ) -> None:
        self._ordered = ordered
        self._unordered_in_loops = in_loops
        self.thread = thread
        self.threads = threads
        self.reached_by_all: set[Buffer] = set()
        self._barriers = BarrierPlacer(lambda buffer: threads > 1 and buffer in self._ordered)

    def body(self, body: Body) -> Body:
        result: Body = ()
        for by_all, run in groupby(zip(_run_by_all(body), body, strict=True), key=lambda pair: pair[0]):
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
            case Alloc() | Barrier() | Block() | Copy() | TiledCopy() | Alias() | Transfer():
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
            body = self.body(nest.body)
        self._ordered |= unordered
        # What follows waits for the whole body, whichever barriers lie in that.
        self._barriers.assume(carried)
        return (*barrier, replace(nest, body=body))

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


def _run_by_all(body: Body) -> list[bool]:
    """Tell for each statement whether all threads run it.

    They do if it shares out work, or binds what is needed after that.
    """
    flags: list[bool] = []
    later: set[str] = set()
    needed: set[str] = set()
    for stmt in reversed(body):
        flags.append(_is_collective((stmt,)) or (isinstance(stmt, Let) and stmt.var.name in needed))
        later |= names(stmt)
        if flags[-1]:
            needed = set(later)
    return flags[::-1]
