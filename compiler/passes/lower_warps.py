"""Pass the values of each warp operation through shared memory, between two barriers.

The result is a source kernel. The threads loop may then be split or run in turns like any other.
"""

from dataclasses import replace
from functools import partial

from tilefuzz.ir.build import Names, convert, store
from tilefuzz.ir.control import variable
from tilefuzz.ir.dtypes import I32, U32
from tilefuzz.ir.expressions import Binary, Buffer, Cast, Const, Expr, Select, Var
from tilefuzz.ir.statements import WARP, Alloc, Barrier, Body, For, Kernel, Let, Stmt, WarpOp
from tilefuzz.ir.warps import WARP_REDUCTIONS
from tilefuzz.transforms.bodies import Replacement, contains, rewrite_statements, unused_names
from tilefuzz.transforms.loops import constant_extent


def lower_warps(kernel: Kernel) -> Kernel:
    if not contains(kernel.body, lambda stmt: isinstance(stmt, WarpOp)):
        return kernel
    return replace(kernel, body=rewrite_statements(kernel.body, partial(lower_threads, unused_names(kernel))))


def lower_threads(names: Names, threads: Stmt) -> Replacement:
    if not (isinstance(threads, For) and threads.kind == "threads"):
        return threads
    thread, size = convert(threads.var, I32), constant_extent(threads) or 1
    allocations: list[Stmt] = []

    def lower(stmt: Stmt) -> Replacement:
        if not isinstance(stmt, WarpOp):
            return stmt
        offered = Buffer(names.fresh("offered"), stmt.value.dtype, (size,), "shared")
        allocations.append(Alloc(offered))
        if stmt.lane is None:
            taking = gathered(stmt, offered, thread, names)
        else:
            taking = (Let(stmt.result, offered[source_thread(stmt, thread, convert(stmt.lane, I32))]),)
        # The second barrier keeps a loop's next trip from offering too soon.
        return (store(offered[thread], stmt.value), Barrier(), *taking, Barrier())

    body = rewrite_statements(threads.body, lower)
    return (*allocations, replace(threads, body=body)) if allocations else threads


def source_thread(shuffle: WarpOp, thread: Expr, lane: Expr) -> Expr:
    """Give the thread that a shuffle reads. One that would reach out of its group reads itself."""
    position = thread % shuffle.width
    match shuffle.op:
        case "shuffle_xor":
            return Binary("^", thread, lane)
        case "shuffle_up":
            return Select(lane <= position, thread - lane, thread)
        case "shuffle_down":
            return Select(position + lane < shuffle.width, thread + lane, thread)
    return thread - position + lane


def gathered(stmt: WarpOp, offered: Buffer, thread: Expr, names: Names) -> Body:
    """Let a thread combine all that its warp has offered, one lane after the other."""

    def term(lane: Expr) -> Expr:
        value = offered[thread // WARP * WARP + lane]
        if stmt.op in WARP_REDUCTIONS:
            return value
        is_set = value.equals(offered[thread]) if stmt.op == "match_any" else value
        return Binary("<<", Cast(U32, is_set), Cast(U32, lane))

    total, declaration = variable(names.fresh("total"), term(Const(0)))
    lane = Var(names.fresh("lane"))
    step = store(total, Binary(WARP_REDUCTIONS.get(stmt.op, "|"), total, term(lane)))
    return (
        *declaration,
        For(lane, Const(1), Const(WARP), Const(1), "range", (step,)),
        Let(stmt.result, total),
    )
