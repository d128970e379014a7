"""Write what speaks of threads: their index, the first of them, barriers, and operations of a warp."""

from tilefuzz.ir.dtypes import I32
from tilefuzz.ir.expressions import Buffer, Const
from tilefuzz.ir.statements import WARP, If, WarpOp
from tilefuzz.ir.walk import buffers_read, find
from tilefuzz.targets.outside.errors import UnsupportedError
from tilefuzz.targets.outside.writer import indent
from tilefuzz.targets.tilelang.choices import CLUSTER_BARRIERS, PERSISTENT
from tilefuzz.targets.tilelang.spellings.base import BLACKWELL, HOPPER, KernelWriter, call, quoted

WARP_GROUP = 4 * WARP
# TileLang counts its own named barriers up from 0, and the hardware has 16.
_OWN_BARRIER = 15
_ALL_LANES = "0xFFFFFFFF"
_WARP_FUNCTIONS = {
    "shuffle": "shfl_sync",
    "shuffle_xor": "shfl_xor",
    "shuffle_up": "shfl_up",
    "shuffle_down": "shfl_down",
    "warp_any": "any_sync",
    "warp_all": "all_sync",
    "ballot": "ballot",
    "match_any": "match_any_sync",
    **{f"warp_{word}": f"warp_reduce_{word}" for word in ("sum", "min", "max")},
    **{f"warp_{word}": f"warp_reduce_bit{word}" for word in ("and", "or")},
}
_UNSHARED = ("param", "local", "var")
_TIR_SHUFFLES = ("shuffle", "shuffle_up", "shuffle_down")


def _has_whole_warps(writer: KernelWriter) -> bool:
    return writer.mapped.threads % WARP == 0 and not writer.has_pipeline


def _is_opaque_allowed(writer: KernelWriter) -> bool:
    """Tell whether threads may be told apart by a call. TileLang places barriers by the index alone."""
    is_private = set(writer.mapped.buffers.values()) <= {"local", "var"}
    return _has_whole_warps(writer) and is_private


def thread_index(writer: KernelWriter) -> str:
    lane = call("get_lane_idx")
    match writer.style.thread:
        case "bindings":
            return f"{call('get_thread_bindings')}[0]"
        case "lanes" if _is_opaque_allowed(writer):
            return f"{call('get_warp_idx')} * {WARP} + {lane}"
        case "warps" if _is_opaque_allowed(writer):
            warp = f"{call('get_warp_group_idx')} * 4 + {call('get_warp_idx_sync')} % 4"
            return f"({warp}) * {WARP} + {lane}"
    return call("get_thread_binding")


def thread_count(writer: KernelWriter) -> str:
    return (
        f"{call('get_thread_extents')}[0]" if writer.style.thread == "bindings" else call("get_thread_extent")
    )


def on_first_thread(writer: KernelWriter, stmt: If) -> list[str] | None:
    """Write a branch that only thread 0 takes as the option `thread` asks, if that can be done here."""
    mapped, style = writer.mapped, writer.style
    if stmt.condition != mapped.thread.equals(0) or writer.has_pipeline:
        return None
    # TileLang then has no barrier to place inside the branch.
    is_apart = _has_whole_warps(writer) and all(writer.storage(b) in _UNSHARED for b in find(stmt, Buffer))
    match style.thread:
        case "elect" if style.capability >= HOPPER and _has_whole_warps(writer):
            return [f"if {call('shuffle_elect', '0')}:", *writer.suite(stmt.then)]
        case "leader" if is_apart:
            lanes = call("Cast", quoted("uint32"), call("ballot", "True"))
            first = (
                call("__fns", lanes, "0", "1")
                if style.operators in ("functions", "idioms", "nodes")
                else f"{call('__ffs', lanes)} - 1"
            )
            return [
                f"if {writer.name(mapped.thread.name)} == {call('int32', first)}:",
                *writer.suite(stmt.then),
            ]
        case "groups" if mapped.threads % WARP_GROUP == 0:
            group = call("ws" if style.statements in ("plain", "python") else "WarpSpecialize", "0")
            return [
                f"with {group}:",
                *indent([f"if {writer.expr(stmt.condition)}:", *writer.suite(stmt.then)]),
            ]
        case "return" if stmt is mapped.body[-1] and is_apart and not writer.cleanup:
            if not (mapped.grid and style.launch in PERSISTENT):
                others = f"if {writer.name(mapped.thread.name)} != 0:"
                return [others, *indent([call("thread_return")]), *writer.body(stmt.then)]
    return None


def mbarrier(writer: KernelWriter, arrivals: int, maker: str = "alloc_barrier") -> tuple[str, list[str]]:
    """Declare an mbarrier. Give its name, and the lines with which every thread waits for its next phase."""
    name = writer.declare("mb", call(maker, str(arrivals)))
    phase = writer.declare("ph", call("alloc_var", quoted("int32"), init=0))
    wait = "barrier_wait" if writer.style.sync == "phases" else "mbarrier_wait_parity"
    return name, [call(wait, name, phase), f"{phase} = {phase} ^ 1"]


def arrival(writer: KernelWriter, name: str) -> list[str]:
    """Arrive at an mbarrier. Under `expect`, each thread announces that no further bytes are to come."""
    if writer.style.sync == "phases":
        return [call("barrier_arrive", name)]
    match writer.style.sync == "expect", writer.style.statements:
        case False, "builders" | "blocks":
            return [call("ptx_arrive_barrier", f"{name}[0]")]
        case False, _:
            return [call("mbarrier_arrive", name)]
        case True, "builders" | "blocks":
            return [call("ptx_arrive_barrier_expect_tx", f"{name}[0]", "0")]
        case True, "python" | "capitals":
            return [call("mbarrier_expect_tx", name, "0"), call("mbarrier_arrive", name)]
    return [call("mbarrier_arrive_expect_tx", name, "0")]


def barrier(writer: KernelWriter) -> list[str]:
    """Write a barrier for the whole block. Only the plain one follows warp specialisation."""
    sync, threads = writer.style.sync, writer.mapped.threads
    if sync == "storage":
        return [call("tvm_storage_sync", quoted("shared"))]
    # The emulator has no clusters, so these are for the architectures whose code may be only compiled.
    if sync in CLUSTER_BARRIERS and writer.style.capability >= BLACKWELL and _has_whole_warps(writer):
        return _cluster_barrier(writer)
    match sync if _has_whole_warps(writer) else None:
        case "named":
            return [call("sync_threads", str(_OWN_BARRIER), str(threads))]
        case "split" if threads > WARP:
            return _handshake(writer)
        case "warp" if threads == WARP:
            return [call("sync_warp")]
        case "count" | "and" | "or":
            return [call(f"syncthreads_{sync}", "1")]
        case "mbarrier" | "phases" | "expect" if writer.style.capability >= HOPPER:
            name, wait = mbarrier(writer, threads)
            return [*arrival(writer, name), *wait]
    return [call("sync_threads")]


def _cluster_barrier(writer: KernelWriter) -> list[str]:
    """Write a barrier for the block's cluster, which has only that block."""
    if writer.style.sync == "cluster":
        return [call("cluster_sync")]
    if writer.style.sync == "cluster-split":
        return [call("cluster_arrive"), call("cluster_wait")]
    name, wait = mbarrier(writer, writer.mapped.threads, "alloc_cluster_barrier")
    return [call("ptx_arrive_cluster_barrier", f"{name}[0]", call("block_rank_in_cluster")), *wait]


def _handshake(writer: KernelWriter) -> list[str]:
    """Have the other warps wait for the first at one named barrier, and the first for them at another."""
    there, back = ((str(number), str(writer.mapped.threads)) for number in (_OWN_BARRIER - 1, _OWN_BARRIER))
    return [
        f"if {writer.name(writer.mapped.thread.name)} < {WARP}:",
        *indent([call("named_barrier_arrive", *there), call("sync_threads", *back)]),
        "else:",
        *indent([call("sync_threads", *there), call("named_barrier_arrive", *back)]),
    ]


def warp_value(writer: KernelWriter, stmt: WarpOp) -> str:
    """Write what an operation of a warp gives."""
    if writer.style.back_end != "cuda":
        raise UnsupportedError("only TileLang's CUDA back end has warps of 32 threads")
    value, kind, function = writer.expr(stmt.value), writer.style.warps, _WARP_FUNCTIONS[stmt.op]
    if stmt.value.dtype is I32 and not (isinstance(stmt.value, Const) or buffers_read(stmt.value)):
        # A variable that is bound to a constant is a Python integer, which has no `dtype`.
        value = call("int32", value)
    mask = _ALL_LANES if kind == "masks" and "reduce" not in function else None
    if stmt.lane is not None:
        lane = writer.plain(stmt.lane)
        if kind == "tir" and stmt.op in _TIR_SHUFFLES:
            return call(
                f"tvm_warp_{stmt.op}", call("uint32", _ALL_LANES), value, lane, str(stmt.width), str(WARP)
            )
        return call(function, value, lane, width=None if stmt.width == WARP else stmt.width, mask=mask)
    if kind == "match" and stmt.op in ("warp_any", "warp_all"):
        # If the lanes disagree, the condition holds in some but not in all.
        agreed, own = call("match_all_sync", call("Cast", quoted("int32"), value)), call("bool", value)
        return f"({agreed} == 0) | {own}" if stmt.op == "warp_any" else f"({agreed} != 0) & {own}"
    result = call("ballot_sync" if mask and function == "ballot" else function, value, mask=mask)
    # A vote is an `int32`, and a ballot a `uint64`.
    is_wider = stmt.op in ("warp_any", "warp_all", "ballot", "match_any")
    return call("Cast", writer.dtype(stmt.result.dtype), result) if is_wider else result
