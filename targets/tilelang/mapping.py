"""Map a kernel, which means what running it in order means, to one that every thread of a block runs.

TileLang shares out the iterations of `T.Parallel`, and runs all other statements on every thread. So what
must run once goes under `if tx == 0`. TileLang orders accesses to shared memory itself, but not those to
global memory, which get a barrier here: see `ThreadSync` in tilelang/cuda/pipeline.py.
"""

from dataclasses import dataclass, replace

from tilefuzz.ir.build import Names
from tilefuzz.ir.expressions import Buffer, Var
from tilefuzz.ir.shapes import has_tiles
from tilefuzz.ir.statements import (
    Alias,
    Alloc,
    Atomic,
    Body,
    For,
    Kernel,
    Let,
)
from tilefuzz.ir.walk import Node, find, names, rewrite
from tilefuzz.targets.outside.errors import UnsupportedError
from tilefuzz.targets.outside.loops import constant_trips
from tilefuzz.targets.tilelang.block import BlockCode, distributed_loops, is_collective
from tilefuzz.targets.tilelang.choices import PLAIN
from tilefuzz.targets.tilelang.loop_kinds import LoopKinds, is_distributed, needs_threads, thread_extent
from tilefuzz.targets.tilelang.loops import legalize_loops
from tilefuzz.targets.tilelang.operations.scopes import Scopes, Storage, Tiles
from tilefuzz.targets.tilelang.operations.selection import Selection
from tilefuzz.targets.tilelang.ordering import unordered_buffers, unordered_in_loops, without_shared_barriers
from tilefuzz.targets.tilelang.style import Style
from tilefuzz.targets.tilelang.tiles import can_be_fragment, staged
from tilefuzz.targets.tilelang.variables import replicable, variables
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
    if is_tiled and not any(map(needs_threads, body)):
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
    threads = threads or (style.threads if is_collective(body) else 1)
    threads = 1 if style.back_end == "cpu" else threads
    buffers = {alloc.buffer: _storage(alloc.buffer, scopes) for alloc in find(body, Alloc)}
    private = _private_buffers(body)
    # One allocation serves all CUDA blocks, so it is for a kernel that has only one.
    can_be_global = style.temporaries == "global" and not grid
    workspaces = {buffer for buffer in buffers.keys() - private if can_be_global and buffer.scope == "global"}
    ordered = (set(kernel.buffers) - unordered) | workspaces
    if style.barriers:
        ordered |= {buffer for buffer, storage in buffers.items() if storage == "shared"} | set(tiles.views)
    elif style.sync == "left":
        body = without_shared_barriers(body, {*kernel.buffers, *workspaces})
    scalars = variables(body) if style.variables != PLAIN else set()
    # Wherever it stands, `T.alloc_*` gives its buffer to the whole kernel: see `SBlockAllocBuffer` in
    # src/tirx/script/builder/ir.cc of TileLang's TVM.
    body = rewrite(body, lambda node: () if isinstance(node, Alloc | Alias) else node)
    thread, candidates = Var(fresh.fresh("tx")), replicable(scalars - private, body)
    replicated: set[Buffer] = set()
    while True:
        block = BlockCode(thread, threads, ordered, in_loops, replicated)
        spread = block.body(body)
        if candidates & block.reached_by_all <= replicated:
            break
        # All threads now run what writes these, and so may read further variables.
        replicated |= candidates & block.reached_by_all
    # An atomic reaches only shared and global memory.
    updated = {atomic.buffer for atomic in find(body, Atomic)}
    if updated & private:
        raise UnsupportedError("an atomic updates a buffer that is one thread's own")
    for buffer in buffers:
        if buffer in replicated and style.variables == "fragments" and style.back_end != "cpu":
            # Every thread has a fragment that only the constant 0 indexes: src/op/parallel.cc.
            buffers[buffer] = "fragment"
        elif buffer in scalars and (buffer in private | replicated or buffer not in block.reached_by_all):
            buffers[buffer] = "var"
        elif buffer in private or style.back_end == "cpu":
            # The CPU's fills, reductions and transposes take only local buffers: src/cpu/op.
            buffers[buffer] = "local"
        elif buffer in workspaces:
            buffers[buffer] = "global"
        elif buffer in updated:
            buffers[buffer] = "shared"
        elif buffer in block.reached_by_all and buffer.scope != "tile":
            # A local buffer is one thread's own: tilelang/analysis/parallel_local_index_checker.py.
            buffers[buffer] = "fragment" if style.fragments and can_be_fragment(buffer, body) else "shared"
    _check_local_size(buffers)
    return Mapped(grid, thread, threads, buffers, spread, tiles)


def _without_threads(kernel: Kernel) -> Kernel:
    """The CPU has no thread index and no barrier: see tilelang/cpu/language/kernel.py."""
    if any(map(needs_threads, kernel.body)):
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
    nests = list(distributed_loops(body))
    widths = [(has_barrier(nest), thread_extent(nest)) for nest in nests if nest.kind == "threads"]
    return max(widths, default=(False, 0))[1]
