"""Decide whether TVM promises anything about the way in which a kernel is bound to threads.

TVM makes each outermost loop nest a launch, and replaces its bound loops by `blockIdx` and `threadIdx`.
It adds barriers for shared buffers only (`ThreadSync` in tvm/s_tir/pipeline.py), and keeps local buffers per
thread. It does not check that the result still means the same: that is left to its user. `T.parallel` is for
the CPU alone (`ForKind` in include/tvm/tirx/stmt.h).
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from tilefuzz.ir.build import Names, convert, loop
from tilefuzz.ir.expressions import Buffer, Var
from tilefuzz.ir.statements import Alloc, Barrier, Body, For, Kernel, Let, LoopKind, Stmt, While
from tilefuzz.ir.walk import Node, children, find, names, rewrite
from tilefuzz.oracles.compare import judge_stage
from tilefuzz.oracles.expected import Expected
from tilefuzz.targets.outside.accesses import Access, own_accesses
from tilefuzz.targets.outside.loops import constant_trips, counts_from_zero

BOUND: tuple[LoopKind, ...] = ("grid", "threads")
MAX_EXTENTS = {"grid": 2**31 - 1, "threads": 1024}
ONE_LEVEL = "the CPU has one level of parallel loops; try backend=cuda"
Path = tuple[For, ...]


def mapping_problem(kernel: Kernel, expected: Sequence[Expected]) -> str | None:
    """Say why a right kernel would no longer be right as CUDA launches, through no fault of TVM's."""
    if any(isinstance(stmt, Let) for stmt in kernel.body):
        return "a value is computed outside every launch"
    nests = [stmt for stmt in kernel.body if not isinstance(stmt, Alloc)]
    if problem := next(filter(None, map(_shape_problem, nests)), None):
        return problem
    buffers = [stmt.buffer for stmt in kernel.body if isinstance(stmt, Alloc)]
    fresh = Names(names(kernel))
    body = [*_allocs(buffers, "global"), *(_as_launched(nest, buffers, fresh) for nest in nests)]
    fault = judge_stage(expected, Kernel(kernel.params, tuple(body), "synchronized"))
    return f"threads would depend on an order that TVM does not arrange ({fault.message})" if fault else None


def nesting_problem(kernel: Kernel) -> str | None:
    """Say why the CPU cannot run a kernel's parallel loops, if one lies in another. See `for_cpu`."""
    pools = [stmt for stmt in find(kernel, For) if stmt.kind == "parallel"]
    is_nested = any(inner.kind == "parallel" for outer in pools for inner in find(outer.body, For))
    return ONE_LEVEL if is_nested else None


def fits_axis(stmt: For) -> bool:
    return counts_from_zero(stmt) and 0 < (constant_trips(stmt) or 0) <= MAX_EXTENTS[stmt.kind]


def _is_one_block(stmt: For) -> bool:
    return stmt.kind == "grid" and constant_trips(stmt) == 1


def bound_loops(node: Node | Body) -> list[For]:
    return [found for found in find(node, For) if found.kind in BOUND]


def _paths(node: Node, path: Path = ()) -> Iterator[tuple[Access | Alloc, Path]]:
    """Yield every access and allocation, with the loops around it that run more than once."""
    if isinstance(node, Alloc):
        yield node, path
    yield from ((access, path) for access in own_accesses(node))
    inner = (*path, node) if isinstance(node, For) and constant_trips(node) != 1 else path
    for child in children(node):
        yield from _paths(child, inner)


def _bindings(path: Path) -> tuple[tuple[str, int | None], ...]:
    return tuple((outer.kind, constant_trips(outer)) for outer in path if outer.kind in BOUND)


def _shape_problem(nest: Stmt) -> str | None:
    bound = bound_loops(nest)
    if not bound:
        return "a loop nest is bound to no thread"
    if bound_loops(tuple(find(nest, While))):
        return "a while loop holds a bound loop"
    if not all(map(fits_axis, bound)):
        return "a bound loop does not count from 0 to a constant that its axis allows"
    # Only a launch's own loop of one block has an axis to itself.
    # The others need equal extents: `UnifyThreadBindingImpl` in src/s_tir/transform/unify_thread_binding.cc.
    on_x = {(stmt.kind, constant_trips(stmt)) for stmt in bound if not (stmt is nest and _is_one_block(stmt))}
    if len(on_x) != len(dict(on_x)):
        return "loops of different extents are bound to one axis"
    paths = list(_paths(nest))
    accessed = [(access, path) for access, path in paths if isinstance(access, Access)]
    shapes = {_bindings(path) for access, path in accessed if access.writes}
    shape = _bindings(tuple(stmt for stmt in bound if constant_trips(stmt) != 1))
    if len(shapes) > 1 or any(set(found) != set(shape) for found in shapes):
        return "some stores of a launch lie outside its bound loops, so that every thread would do them"
    if any(len(found) != len(dict(found)) for found in shapes):
        return "two nested loops are bound to one axis"
    stored = (access.buffer for access, path in accessed if access.writes and _bindings(path))
    if any(buffer.dtype.is_packed and buffer.scope != "local" for buffer in stored):
        return "several threads would store 4-bit elements, which may share a byte"
    for node, path in paths:
        if isinstance(node, Alloc) and node.buffer.scope != "local" and "threads" in dict(_bindings(path)):
            return "each thread would need a shared or global buffer of its own"
    return _global_order_problem(accessed) if _uses_shared(nest) else None


def _uses_shared(nest: Stmt) -> bool:
    return any(buffer.scope == "shared" for buffer in find(nest, Buffer))


def _global_order_problem(accessed: list[tuple[Access, Path]]) -> str | None:
    """Name a global buffer that needs a barrier, if one does.

    The barriers of `_as_launched` order global buffers too, but TVM would not place them for that.
    """
    for buffer in dict.fromkeys(access.buffer for access, _ in accessed if access.writes):
        uses = [path for access, path in accessed if access.buffer == buffer]
        around = {tuple(map(id, _up_to_threads(path))) for path in uses}
        repeated = any(outer.kind not in BOUND for outer in _up_to_threads(uses[0]))
        if buffer.scope in ("param", "global") and (len(around) > 1 or repeated):
            return f"several thread loops use {buffer.name}, and TVM orders shared buffers only"
    return None


def _up_to_threads(path: Path) -> Path:
    return next((path[: depth + 1] for depth, outer in enumerate(path) if outer.kind == "threads"), ())


def _allocs(buffers: Sequence[Buffer], scope: str) -> list[Stmt]:
    return [Alloc(buffer) for buffer in buffers if buffer.scope == scope]


def _as_launched(nest: Stmt, outer_buffers: Sequence[Buffer], fresh: Names) -> Stmt:
    """Rewrite a nest as CUDA runs it: every thread runs all of it, with its own local buffers."""
    index = {kind: Var(fresh.fresh(kind)) for kind in BOUND}
    extents = dict.fromkeys(BOUND, 1) | {
        s.kind: constant_trips(s) or 1 for s in bound_loops(nest) if constant_trips(s) != 1
    }
    shared = [stmt.buffer for stmt in find(nest, Alloc) if stmt.buffer.scope == "shared"]
    wait: Body = (Barrier(),) if _uses_shared(nest) else ()

    def unbind(node: Node) -> Node | Body:
        if isinstance(node, Alloc) and node.buffer in shared:
            return ()
        if not (isinstance(node, For) and node.kind in BOUND):
            return node
        if constant_trips(node) == 1:
            return replace(node, kind="range")
        start = convert(index[node.kind], node.var.dtype)
        once = replace(node, start=start, stop=start + 1, kind="range")
        return (*wait, once, *wait) if node.kind == "threads" else once

    thread = [*_allocs(outer_buffers, "local"), *rewrite((nest,), unbind)]
    block = [
        *_allocs([*outer_buffers, *dict.fromkeys(shared)], "shared"),
        loop(index["threads"], extents["threads"], thread, "threads"),
    ]
    return loop(index["grid"], extents["grid"], block, "grid")
