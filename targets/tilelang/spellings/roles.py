"""Specialise warps by hand, with the schedule that src/cuda/transform/materialize_ws_schedule.cc describes.

One warp makes the loads of a pipeline. The kernel's own warps, which keep their numbers, do all else.
"""

from collections.abc import Sequence

from tilefuzz.ir.statements import WARP, Barrier, Body, For, Stmt
from tilefuzz.ir.walk import buffers_written, find, names
from tilefuzz.targets.outside.loops import constant_trips, counts_from_zero
from tilefuzz.targets.outside.writer import indent
from tilefuzz.targets.tilelang.operations.forms import is_operation
from tilefuzz.targets.tilelang.spellings.base import HOPPER, KernelWriter, call, quoted
from tilefuzz.targets.tilelang.spellings.pipelines import loads_of
from tilefuzz.targets.tilelang.spellings.threads import WARP_GROUP

_PRODUCER, _CONSUMER, _LOOP, _PIPELINE = map(quoted, ("producer", "consumer", "loop", "tiles"))


def with_roles(writer: KernelWriter) -> list[str] | None:
    """Write the kernel's body with a schedule, if it has one pipeline and a role can have each statement."""
    mapped, style = writer.mapped, writer.style
    loops = [loop for loop in find(mapped.body, For) if loop.stages]
    is_allowed = style.capability >= HOPPER and not style.switches.get("tl.disable_warp_specialized")
    if not (style.pipeline == "roles" and is_allowed and mapped.threads % WARP == 0 and len(loops) == 1):
        return None
    (loop,) = loops
    loads, others = loads_of(writer, loop), tuple(stmt for stmt in mapped.body if stmt is not loop)
    is_counted = counts_from_zero(loop) and constant_trips(loop)
    if not (
        loads and is_counted and len(others) < len(mapped.body) and _can_place(writer, others + loop.body)
    ):
        return None
    identifiers = {id(stmt): quoted(f"op{n}") for n, stmt in enumerate(others + loop.body)} | {
        id(loop): _LOOP
    }

    def placed(stmt: Stmt) -> list[str]:
        if stmt is not loop:
            return [f"with {call('ws_op', identifiers[id(stmt)])}:", *writer.suite((stmt,))]
        over = call("serial", writer.plain(loop.stop), annotations=f"{{T.WSID: {_LOOP}}}")
        lines = [line for inner in loop.body for line in placed(inner)]
        return [f"for {writer.name(loop.var.name)} in {over}:", *indent(lines)]

    def references(body: Sequence[Stmt]) -> list[str]:
        return [call("WSOpRef", identifiers[id(stmt)]) for stmt in body]

    work = references([stmt for stmt in loop.body if stmt not in loads])
    trip = _programs(
        _between("producer_acquire", references(loads), "PRODUCER_COMMIT"),
        _between("consumer_wait", work, "CONSUMER_RELEASE"),
    )
    root = _programs(references([loop]), references(mapped.body))
    scopes = call("WSScope", _LOOP, trip), call("WSScope", "T.WSScope.ROOT", root)
    lines = [line for stmt in mapped.body for line in placed(stmt)]
    return [call("annotate_ws_schedule", _schedule(writer, loop, loads, scopes)), *lines]


def _can_place(writer: KernelWriter, body: Body) -> bool:
    is_simple = all(
        is_operation(stmt) or (isinstance(stmt, For) and stmt.kind == "parallel") for stmt in body
    )
    return is_simple and not (find(body, Barrier) or writer.mapped.thread.name in names(body))


def _between(first: str, steps: list[str], last: str) -> list[str]:
    return [call(f"WSSync.{first}", _PIPELINE), *steps, call("WSSync", f"T.WSSyncKind.{last}", _PIPELINE)]


def _programs(producer: list[str], consumer: list[str]) -> str:
    return f"{{{_PRODUCER}: [{', '.join(producer)}], {_CONSUMER}: [{', '.join(consumer)}]}}"


def _schedule(writer: KernelWriter, loop: For, loads: Body, scopes: Sequence[str]) -> str:
    own, group = writer.mapped.threads // WARP, WARP_GROUP // WARP
    first = -(-own // group) * group
    roles = (
        call("WSRole", _CONSUMER, warps_lo=0, warps_hi=own),
        call("WSRole", _PRODUCER, warps_lo=first, warps_hi=first + 1),
    )
    tiles = sorted(writer.name(buffer.name) for buffer in buffers_written(loads))
    pipeline = call("WSPipeline", _PIPELINE, f"[{', '.join(tiles)}]", depth=loop.stages)
    return call(
        "WSSchedule", str(first + group), *(f"[{', '.join(each)}]" for each in (roles, [pipeline], scopes))
    )
