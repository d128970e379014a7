"""Restate a kernel in the forms that S-TIR has, and turn away what TVM does not promise."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from tilefuzz.ir.build import Names, loop
from tilefuzz.ir.case import Case, Ref
from tilefuzz.ir.dtypes import E4M3, E5M2
from tilefuzz.ir.expressions import Buffer, Cast, Const, Expr, Var
from tilefuzz.ir.statements import Alloc, Block, Body, For, If, Kernel, Let, LoopKind, Stmt, Store
from tilefuzz.ir.walk import Node, children, find, map_children, names, rewrite, substitute, walk
from tilefuzz.oracles.expected import expect
from tilefuzz.targets.outside.errors import UnsupportedError
from tilefuzz.targets.outside.flatten import constant_trips

# CUDA C++ has no longer vectors of most types, and TVM refuses what it cannot spell.
_CUDA_LANES = (4, 2)


def require_ordinary_fp8(case: Case) -> None:
    """TVM leaves these to its user: https://github.com/apache/tvm/pull/14863."""
    casts = [cast for cast in find(case.kernel, Cast) if {cast.dtype, cast.value.dtype} & {E4M3, E5M2}]
    runs = expect(case) if casts else []
    if any(run.saturated for run in runs):
        raise UnsupportedError("a cast to an 8-bit float overflows, and TVM does not promise to saturate")
    # A cast of a parameter or a constant sees only that. Anything else may have come from any of them.
    operands = tuple(cast.value for cast in casts)
    given = {parameter.name for parameter in case.kernel.params}
    stored = {store.buffer.name for store in find(case.kernel, Store)}
    floats = {node.name for node in walk(operands) if isinstance(node, Var | Buffer) and node.dtype.is_float}
    sources = operands if floats <= given - stored else case.kernel
    values = [np.array(const.value) for const in find(sources, Const)]
    for run in runs:
        for name in given & names(sources):
            value = np.asarray(run.arguments[name])
            values.append(value[run.read[name]] if name in run.read else value)
    if not all(np.isfinite(np.asarray(value, np.float64)).all() for value in values):
        raise UnsupportedError("NaN or an infinity meets an 8-bit float, and TVM does not promise to keep it")


def for_cpu(kernel: Kernel) -> Kernel:
    """The thread pool takes one level of independent loops. The others run in order, which is as right."""

    def visit(node: Node, outermost: bool) -> Node:
        if isinstance(node, For) and node.kind in ("parallel", "grid", "threads"):
            node = replace(node, kind="parallel" if outermost else "range")
        inside = isinstance(node, For) and node.kind in ("parallel", "vectorized")
        if isinstance(node, Stmt | Kernel):
            return map_children(node, lambda child: visit(child, outermost and not inside))
        return node

    return map_children(kernel, lambda child: visit(child, True))


def with_kinds(kernel: Kernel, old: Collection[LoopKind], new: LoopKind) -> Kernel:
    return rewrite(
        kernel, lambda node: replace(node, kind=new) if isinstance(node, For) and node.kind in old else node
    )


def restate(case: Case, *, cuda: bool) -> Kernel:
    """Rewrite the loops and allocations that TVM would refuse. Loops that the schedule names stay whole."""
    kernel = case.kernel
    fresh = Names(names(kernel) | {block.name for block in find(kernel, Block)})
    scheduled = {
        argument.name for step in case.schedule for argument in step.args if isinstance(argument, Ref)
    }

    has_blocks = bool(find(kernel, Block))

    def scoped(body: Body) -> Body:
        return _scoped(body, fresh) if has_blocks else body

    def visit(node: Node) -> Node:
        if isinstance(node, If):
            return replace(node, then=scoped(node.then), otherwise=scoped(node.otherwise))
        if not isinstance(node, For):
            return node
        node = _counting_up(node, fresh)
        if node.kind in ("vectorized", "unrolled") and not constant_trips(node):
            node = replace(node, kind="range")
        node = replace(node, body=scoped(node.body))
        if cuda and node.kind == "vectorized" and node.var.name not in scheduled:
            return _in_short_vectors(node, fresh)
        return node

    kernel = rewrite(kernel, visit)
    named = {argument for step in case.schedule for argument in step.args}
    return rewrite(kernel, lambda node: _all_in_blocks(node, named, fresh)) if named else kernel


def _all_in_blocks(node: Node, named: Collection[object], fresh: Names) -> Node:
    """A step sees only the blocks of its scope, and TVM requires that the scope has no other statements."""

    def is_stepped_on(stmt: Node) -> bool:
        if isinstance(stmt, Block):
            return stmt.name in named
        is_named = isinstance(stmt, For) and Ref(stmt.var.name) in named
        return is_named or any(is_stepped_on(child) for child in children(stmt) if isinstance(child, Stmt))

    def wrapped(stmt: Node) -> Node:
        if not isinstance(stmt, Store | If | For):
            return stmt
        return map_children(stmt, wrapped) if find(stmt, Block) else Block(fresh.fresh("plain"), (), (stmt,))

    if isinstance(node, Kernel | Block) and find(node.body, Block) and any(map(is_stepped_on, node.body)):
        return replace(node, body=map_children(node.body, wrapped))
    return node


def _counting_up(stmt: For, fresh: Names) -> For:
    """TVM's loops need a step that it can prove positive."""
    if not isinstance(stmt.step, Const):
        raise UnsupportedError("TVM needs to know the sign of a loop's step")
    if stmt.step.value > 0:
        return stmt
    stride = -stmt.step.value
    count = constant_trips(stmt)
    trips = (stmt.start - stmt.stop + (stride - 1)) // stride if count is None else count
    trip = Var(fresh.fresh("n"), stmt.var.dtype)
    return loop(trip, trips, (Let(stmt.var, stmt.start - trip * stride), *stmt.body), stmt.kind)


def _in_short_vectors(stmt: For, fresh: Names) -> For:
    count = constant_trips(stmt) or 0
    if count <= max(_CUDA_LANES):
        return stmt
    lanes = next((lanes for lanes in _CUDA_LANES if count % lanes == 0), None)
    if lanes is None:
        return replace(stmt, kind="range")
    vector, lane = (Var(fresh.fresh(hint), stmt.var.dtype) for hint in "ol")
    value: Expr = stmt.start + (vector * lanes + lane) * stmt.step
    body = substitute(stmt.body, {stmt.var: value})
    return loop(vector, count // lanes, [loop(lane, lanes, body, "vectorized")])


def _scoped(body: Body, fresh: Names) -> Body:
    """Among blocks, every buffer belongs to one, so a buffer inside a loop or a branch gets its own."""
    for position, stmt in enumerate(body):
        if isinstance(stmt, Alloc):
            return (*body[:position], Block(fresh.fresh("scope"), (), body[position:]))
    return body
