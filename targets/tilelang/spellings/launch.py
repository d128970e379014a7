"""Write `T.Kernel` and its grid, and the hints that hold for all of it."""

import math
import re
from collections.abc import Iterator, Mapping

from tilefuzz.ir.case import Case
from tilefuzz.ir.dtypes import I32
from tilefuzz.ir.expressions import Const
from tilefuzz.targets.outside.writer import indent
from tilefuzz.targets.tilelang.choices import (
    CLUSTER_BARRIERS,
    PAIRED_SWIZZLES,
    PERSISTENT,
    SWIZZLES,
    TIR_LAUNCHES,
)
from tilefuzz.targets.tilelang.spellings.base import HOPPER, KernelWriter, call, mentions, quoted
from tilefuzz.targets.tilelang.spellings.threads import thread_index

# Few grids of a case are multiples of these, so the last wave and the last panel are partial.
WORKERS, PANEL = 3, 2
_PAIR = 2
_AXES = "xyz"
# A scheduler that walks the grid in the order of its last axis.
_SCHEDULER = """\
@T.meta_class
class {name}(T.BaseTileScheduler):
    def __init__(self):
        super().__init__()
        self._total_tiles = {count}
    def update_current_idx(self, position):
        self._m_idx[0] = position // {columns}
        self._n_idx[0] = position % {columns}"""


def launched(writer: KernelWriter, first: list[str], body: list[str]) -> list[str]:
    """Put a body into its launch, which binds the thread's index. Each CUDA block runs `first` once."""
    mapped, launch = writer.mapped, writer.style.launch
    blocks, extents = [writer.name(var.name) for var in mapped.grid], list(map(str, mapped.grid.values()))
    # The eager front end looks for the frame of `T.Kernel`, and so does whatever asks for an index or extent.
    if (
        launch in TIR_LAUNCHES
        and writer.style.front_end != "eager"
        and not re.search(
            r"T\.(get_(thread|block)|ws\b|Warp|Tensor)", "\n".join(writer.macros + first + body)
        )
    ):
        return _as_in_tir(writer, first + body + writer.cleanup)
    thread = writer.name(mapped.thread.name)
    first = [f"{thread} = {thread_index(writer)}"] * mentions(body, thread) + first
    kernel = call("Kernel", *extents or ["1"], threads=mapped.threads)
    # Without it, TileLang frees tensor memory itself, which a persistent block needs to its end.
    body = body + writer.cleanup * (not blocks or launch not in PERSISTENT)
    if not blocks:
        return [f"with {kernel}:", *indent(first + body)]
    targets = ", ".join(blocks)
    if launch in PERSISTENT:
        worker, workers = writer.helper("w"), min(WORKERS, max(1, math.prod(mapped.grid.values()) - 1))
        kernel = call("Kernel", str(workers), threads=mapped.threads)
        waves = _scheduled if launch != "persistent" and len(blocks) < 3 else _persistent
        return [f"with {kernel} as {worker}:", *indent(first + waves(writer, worker, blocks, extents, body))]
    if launch == "bindings":
        binding = f"{targets} = {call('get_block_bindings' if len(blocks) > 1 else 'get_block_binding')}"
        return [f"with {kernel}:", *indent([binding, *first, *body])]
    if launch == "cluster" and writer.style.capability >= HOPPER:
        kernel = call("ClusterKernel", *extents, cluster_dims=1, threads=mapped.threads)
        return [f"with {kernel}:", *indent([*_from_clusters(blocks), *first, *body])]
    if launch in (*SWIZZLES, *PAIRED_SWIZZLES):
        size = _PAIR if launch in PAIRED_SWIZZLES and _can_pair(writer) else 1
        if size > 1:
            kernel = call("ClusterKernel", *extents, cluster_dims=size, threads=mapped.threads)
        order = quoted(launch.removeprefix("paired-").removesuffix("s"))
        first = [*first, call("use_swizzle", panel_size=PANEL * size, order=order)]
    return [f"with {kernel} as {targets if len(blocks) == 1 else f'({targets})'}:", *indent(first + body)]


def _can_pair(writer: KernelWriter) -> bool:
    """Tell whether blocks can form clusters of two that never meet, and so run as if there were none."""
    is_even = next(iter(writer.mapped.grid.values())) % _PAIR == 0
    return is_even and writer.style.capability >= HOPPER and writer.style.sync not in CLUSTER_BARRIERS


def _from_clusters(blocks: list[str]) -> list[str]:
    """Bind the grid's variables in a launch whose clusters have one block each. They count backwards."""
    if len(blocks) == 1:
        cluster = f"({call('get_cluster_extent')} - 1 - {call('get_cluster_id')})"
        return [f"{blocks[0]} = {cluster} * {call('get_cluster_size')} + {call('block_rank_in_cluster')}"]
    counts, numbers, sizes = (call(f"get_cluster_{word}") for word in ("extents", "ids", "dims"))
    return [
        f"{block} = ({counts}[{n}] - 1 - {numbers}[{n}]) * {sizes}[{n}]" for n, block in enumerate(blocks)
    ]


def _as_in_tir(writer: KernelWriter, body: list[str]) -> list[str]:
    """Write the launch as the nest of thread bindings into which TileLang turns `T.Kernel`."""
    mapped, launch = writer.mapped, writer.style.launch
    blocks = {writer.name(var.name): extent for var, extent in mapped.grid.items()} or {writer.helper("b"): 1}
    threads = {
        writer.name(mapped.thread.name): mapped.threads,
        writer.helper("ty"): 1,
        writer.helper("tz"): 1,
    }
    axes = [
        (name, str(extent), quoted(f"{kind}Idx.{axis}"))
        for kind, extents in (("block", blocks), ("thread", threads))
        for (name, extent), axis in zip(extents.items(), _AXES, strict=False)
    ]
    lines = [
        f"with {call('sblock', quoted('tilelang_root'))}:",
        *indent([call("reads"), call("writes"), *body]),
    ]
    for name, extent, tag in reversed(axes):
        # From 0.1.16 on, only loops over blocks count as a launch (`materialize_kernel_launch.cc`).
        if launch == "loops" and "block" in tag:
            lines = [f"for {name} in {call('thread_binding', extent, thread=tag)}:", *indent(lines)]
        elif launch != "attributes":
            lines = [f"with {call('launch_thread', tag, extent)} as {name}:", *indent(lines)]
        else:
            domain = call("Range", "0", extent)
            bound = call("iter_var", name, domain, quoted("ThreadIndex"), tag)
            if "block" in tag:
                bound = call("IterVar", domain, name, "T.IterVar.ThreadIndex", tag)
            attribute = call("attr", bound, quoted("thread_extent"), extent)
            lines = [f"{name} = {call('env_thread', tag)}", f"with {attribute}:", *indent(lines)]
    return lines


def _persistent(
    writer: KernelWriter, worker: str, blocks: list[str], extents: list[str], body: list[str]
) -> list[str]:
    waves = call("Persistent", f"[{', '.join(extents)}]", call("get_block_extent"), worker, group_size=PANEL)
    return [f"for {', '.join(blocks)} in {waves}:", *indent(body)]


def _scheduled(
    writer: KernelWriter, worker: str, blocks: list[str], extents: list[str], body: list[str]
) -> list[str]:
    tiles, workers = writer.helper("ts"), f"{call('get_block_extents')}[0]"
    made = call("PersistentTileScheduler", *[*extents, "1"][:2], num_workers=workers, swizzle_size=PANEL)
    step = ""
    if writer.style.launch == "subclass":
        name, count = writer.helper("Scheduler"), math.prod(writer.mapped.grid.values())
        writer.macros += _SCHEDULER.format(name=name, count=count, columns=[*extents, "1"][1]).splitlines()
        made, step = f"{name}()", workers
    bindings = [f"{block} = {tiles}.{axis}_idx" for block, axis in zip(blocks, "mn", strict=False)]
    trip = [*bindings, *body, f"{tiles}.next_tile({step})"]
    return [f"{tiles} = {made}", f"{tiles}.init({worker})", f"while {tiles}.valid():", *indent(trip)]


def first_hints(writer: KernelWriter, case: Case, symbols: Mapping[str, int]) -> list[str]:
    """Write the hints with which a kernel starts. Each is true of every run of the case."""
    tensors = [buffer for buffer in case.kernel.buffers if buffer.dtype.bits >= 8]
    match writer.style.hints:
        case "assume":
            return [call("assume", fact) for fact in _facts(writer, case, symbols)]
        case "assert":
            given = (f"not {call('isnullptr', f'{writer.name(each.name)}.data')}" for each in tensors[:1])
            facts = [*_facts(writer, case, symbols), *given]
            if writer.style.statements == "builders":
                return [call("Assert", fact, quoted("false hint")) for fact in facts]
            return [call("device_assert", fact) for fact in facts]
        case "cache" if tensors and writer.style.tensors != "addresses":
            corners = (writer.element(each, (Const(0),) * len(each.shape)) for each in tensors)
            prefetches = map(call, ("prefetch_l2", "prefetch_l1", "prefetchu_l1"), corners)
            return [call("annotate_l2_hit_ratio", f"{{{writer.name(tensors[0].name)}: 0.5}}"), *prefetches]
        case "occupancy":
            return [call("annotate_min_blocks_per_sm", "1"), call("disable_warp_group_reg_alloc")]
        case "registers" if writer.has_pipeline:
            return [call("annotate_producer_reg_dealloc", "40"), call("annotate_consumer_reg_alloc", "128")]
        case "registers":
            return [call("no_set_max_nreg")]
        case "dependent" if writer.style.capability >= HOPPER:
            return [call("pdl_sync"), call("pdl_trigger")]
    return []


def _facts(writer: KernelWriter, case: Case, symbols: Mapping[str, int]) -> Iterator[str]:
    """Yield the range of each integer parameter over all runs, and a factor of each symbol."""
    for scalar in case.kernel.scalars:
        values = [value for run in case.inputs if isinstance(value := run.get(scalar.name), int)]
        if values and scalar.dtype.is_integer and scalar.dtype.bits >= I32.bits:
            yield writer.expr(scalar >= min(values))
            yield writer.expr(scalar <= max(values))
    for symbol, value in symbols.items():
        yield f"{symbol} % {value & -value} == 0" if value % 2 == 0 else f"{symbol} >= {value}"
