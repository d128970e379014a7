"""Map a kernel to the CUDA threads that it asks for where that is sound, and otherwise to one."""

from dataclasses import replace

from tilefuzz.ir.build import Names, loop
from tilefuzz.ir.case import Case
from tilefuzz.ir.expressions import Buffer, Var
from tilefuzz.ir.statements import Alloc, Barrier, Block, For, Kernel, Let, Stmt, WarpOp
from tilefuzz.ir.walk import Node, find, names, rewrite, walk
from tilefuzz.oracles.expected import expect
from tilefuzz.targets.outside.errors import UnsupportedError
from tilefuzz.targets.outside.loops import constant_trips
from tilefuzz.targets.tvm.dialect import with_kinds
from tilefuzz.targets.tvm.launches import BOUND, bound_loops, fits_axis, mapping_problem


def for_cuda(case: Case) -> Case:
    """Put the case on as many threads as it asks for if that is sound, and otherwise on one."""
    kernel = case.kernel
    problem = None
    parallel = any(isinstance(stmt, For) and stmt.kind == "parallel" for stmt in kernel.body)
    if bound_loops(kernel) or (parallel and not case.schedule):
        mapped = _on_threads(kernel)
        if not (problem := mapping_problem(mapped, expect(case))):
            return replace(case, kernel=mapped)
    if any(isinstance(node, Barrier | WarpOp) for node in walk(kernel)):
        raise UnsupportedError(problem)
    return _on_one_thread(case)


def is_one_thread(kernel: Kernel) -> bool:
    """Tell whether a kernel is one launch of one thread, outside which a schedule adds nothing."""
    match kernel.body:
        case (For(kind="grid", body=(Block(),)),):
            return all(constant_trips(stmt) == 1 for stmt in bound_loops(kernel))
    return False


def _on_threads(kernel: Kernel) -> Kernel:
    """Make each nest a launch: a `grid` loop that allocates the shared and local buffers which it uses."""
    fresh = Names(names(kernel))
    inner = [stmt for stmt in kernel.body if isinstance(stmt, Alloc) and stmt.buffer.scope != "global"]

    def launch(stmt: Stmt) -> Stmt:
        if isinstance(stmt, Alloc | Let):
            return stmt
        if isinstance(stmt, For) and stmt.kind == "parallel" and not bound_loops(stmt):
            bound = replace(stmt, kind="threads")
            stmt = bound if fits_axis(bound) else stmt
        allocs = [alloc for alloc in inner if alloc.buffer in find(stmt, Buffer)]
        if isinstance(stmt, For) and stmt.kind == "grid":
            return replace(stmt, body=(*allocs, *stmt.body))
        return loop(Var(fresh.fresh("b")), 1, [*allocs, stmt], "grid")

    body = tuple(launch(stmt) for stmt in kernel.body if stmt not in inner)
    return with_kinds(replace(kernel, body=body), ["parallel"], "range")


def _on_one_thread(case: Case) -> Case:
    """Run every loop in order, in one launch.

    Global buffers become local, since a launch cannot allocate them: see `PrintStorageScope` in
    src/backend/cuda/codegen/codegen_cuda.cc.
    """

    def localized(node: Node) -> Node:
        return replace(node, scope="local") if isinstance(node, Buffer) and node.scope == "global" else node

    kernel = rewrite(with_kinds(case.kernel, ["parallel", *BOUND], "range"), localized)
    blocks = [block.name for block in find(kernel, Block)]
    fresh = Names([*names(kernel), *blocks])
    # A step puts what it adds in the enclosing block, which has to be inside the launch.
    body = (Block(fresh.fresh("launch"), (), kernel.body),) if blocks else kernel.body
    schedule = tuple(
        replace(step, args=(*step.args[:2], "local")) if step.args[2:] == ("global",) else step
        for step in case.schedule
    )
    launch = loop(Var(fresh.fresh("b")), 1, body, "grid")
    return replace(case, kernel=replace(kernel, body=(launch,)), schedule=schedule)
