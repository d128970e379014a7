"""Restate a kernel in the forms that S-TIR has. Paths in comments are those of TVM's repository."""

from collections.abc import Collection
from dataclasses import replace

from tilefuzz.ir.build import Names, loop
from tilefuzz.ir.case import Case, Ref
from tilefuzz.ir.expressions import Binary, Const, Expr, Var
from tilefuzz.ir.statements import Alloc, Block, Body, For, If, Kernel, LoopKind, Stmt, StmtBase, While
from tilefuzz.ir.traits import bodies, writes
from tilefuzz.ir.walk import (
    Node,
    buffers_read,
    children,
    find,
    map_children,
    names,
    rewrite,
    substitute,
)
from tilefuzz.oracles.evaluator import Evaluator
from tilefuzz.oracles.violations import ViolationError
from tilefuzz.targets.outside.loops import constant_trips, counted, trip_count, with_invariant_bounds
from tilefuzz.targets.tvm.control import with_serial_jumps
from tilefuzz.targets.tvm.style import Style

# CUDA C++ has vectors of these lengths for nearly every type.
_SHORT_LANES = (4, 2)


def for_cpu(kernel: Kernel) -> Kernel:
    """Make the outermost independent loops parallel. Those inside them run in order, which is as right.

    The thread pool takes one level: see `VisitStmt_(const ForNode*)` in src/target/llvm/codegen_cpu.cc.
    """

    def visit(node: Node, outermost: bool) -> Node:
        if isinstance(node, For) and node.kind in ("parallel", "grid", "threads"):
            node = replace(node, kind="parallel" if outermost else "range")
        inside = isinstance(node, For) and node.kind == "parallel"
        if isinstance(node, Stmt | Kernel):
            return map_children(node, lambda child: visit(child, outermost and not inside))
        return node

    return map_children(kernel, lambda child: visit(child, True))


def with_kinds(kernel: Kernel, old: Collection[LoopKind], new: LoopKind) -> Kernel:
    return rewrite(
        kernel, lambda node: replace(node, kind=new) if isinstance(node, For) and node.kind in old else node
    )


def legalize(case: Case, style: Style, *, cuda: bool) -> Kernel:
    """Rewrite what S-TIR cannot say, and what `style` asks for. Loops that the schedule names stay whole."""
    kernel = with_serial_jumps(case)
    fresh = Names(names(kernel) | {block.name for block in find(kernel, Block)})
    named = {argument for step in case.schedule for argument in step.args}
    # For a schedule, an allocation is one more plain statement: see `_all_in_blocks`.
    in_blocks = bool(find(kernel, Block)) and (style.alloc_blocks or bool(named))

    def scoped(body: Body) -> Body:
        return _scoped(body, fresh) if in_blocks else body

    def visit(node: Node) -> Node | Body:
        if isinstance(node, If):
            return replace(node, then=scoped(node.then), otherwise=scoped(node.otherwise))
        if isinstance(node, While):
            return replace(node, body=scoped(node.body))
        if not isinstance(node, For):
            return node
        if not _suits_kind(node):
            node = replace(node, kind="range")
        bindings: Body = ()
        if style.bind_bounds or not _counts_up(node):
            bindings, node = with_invariant_bounds(node, fresh)
        if not _counts_up(node):
            trips = _fixed_trips(node)
            node = counted(node, node.var)
            node = node if trips is None else replace(node, stop=node.var.like(trips))
        node = replace(node, body=scoped(node.body))
        if style.short_vectors and cuda and node.kind == "vectorized" and Ref(node.var.name) not in named:
            node = _in_short_vectors(node, fresh)
        return (*bindings, node)

    kernel = rewrite(kernel, visit)
    return rewrite(kernel, lambda node: _all_in_blocks(node, named, fresh)) if named else kernel


def _all_in_blocks(node: Node, named: Collection[object], fresh: Names) -> Node:
    """Give each plain statement beside a scheduled block a block of its own.

    A step sees only the blocks of its scope, and requires that the scope has nothing but blocks and loops:
    see `GetScopeRoot` in src/s_tir/schedule/analysis/analysis.cc.
    """

    def is_scheduled(stmt: Node) -> bool:
        if isinstance(stmt, Block):
            return stmt.name in named
        is_named = isinstance(stmt, For) and Ref(stmt.var.name) in named
        return is_named or any(is_scheduled(child) for child in children(stmt) if isinstance(child, Stmt))

    def wrapped(stmt: Node) -> Node:
        if not isinstance(stmt, StmtBase) or isinstance(stmt, Block) or not (writes(stmt) or bodies(stmt)):
            return stmt
        # No step knows that a `while` loop repeats its body, so none may see into one.
        is_open = find(stmt, Block) and not isinstance(stmt, While)
        return map_children(stmt, wrapped) if is_open else Block(fresh.fresh("plain"), (), (stmt,))

    if isinstance(node, Kernel | Block) and find(node.body, Block) and any(map(is_scheduled, node.body)):
        return replace(node, body=map_children(node.body, wrapped))
    return node


def _counts_up(stmt: For) -> bool:
    """Tell whether TVM can have the loop's step.

    A loop runs while its variable is below its end (`ForNode` in include/tvm/tirx/stmt.h), and its step must
    be provably positive (`LoopCanonicalizer` in src/s_tir/transform/canonicalize_loop.cc).
    """
    step = _folded(stmt.step)
    return step is not None and step > 0


def _suits_kind(stmt: For) -> bool:
    """Tell whether the loop has the constant extent and the body that its kind needs.

    A vector has a fixed number of lanes, at least one, and none may run a `while` loop
    (src/tirx/transform/vectorize_loop.cc). `T.unroll` is "expanded to straight-line statements"
    (docs/tirx/native_basics/cuda/control_flow.rst).
    """
    if stmt.kind == "vectorized":
        return bool(_fixed_trips(stmt)) and not find(stmt, While)
    return stmt.kind != "unrolled" or _fixed_trips(stmt) is not None


def _fixed_trips(stmt: For) -> int | None:
    """Count the trips of a loop whose bounds are calculations on constants, or a constant apart."""
    start, stop, step = map(_folded, (stmt.start, stmt.stop, stmt.step))
    match stmt.stop:
        case Binary("+", left, right) if stmt.start in (left, right):
            start, stop = 0, _folded(right if left == stmt.start else left)
    if start is None or stop is None or not step:
        return None
    return trip_count(start, stop, step)


def _folded(expr: Expr) -> int | None:
    if isinstance(expr, Const):
        return int(expr.value)
    if find(expr, Var) or buffers_read(expr):
        return None
    try:
        return Evaluator(strict=True, meanings={}).integer(expr)
    except ViolationError:
        return None


def _in_short_vectors(stmt: For, fresh: Names) -> For:
    count = constant_trips(stmt) or 0
    if count <= max(_SHORT_LANES):
        return stmt
    lanes = next((lanes for lanes in _SHORT_LANES if count % lanes == 0), None)
    if lanes is None:
        return replace(stmt, kind="range")
    vector, lane = (Var(fresh.fresh(hint), stmt.var.dtype) for hint in "ol")
    value: Expr = stmt.start + (vector * lanes + lane) * stmt.step
    body = substitute(stmt.body, {stmt.var: value})
    return loop(vector, count // lanes, [loop(lane, lanes, body, "vectorized")])


def _scoped(body: Body, fresh: Names) -> Body:
    """Put a buffer that a loop or a branch allocates, and all that follows it, into a block."""
    for position, stmt in enumerate(body):
        if isinstance(stmt, Alloc):
            return (*body[:position], Block(fresh.fresh("scope"), (), body[position:]))
    return body
