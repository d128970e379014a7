"""Write `T.Kernel` and its grid, and the hints that hold for all of it."""

import math
from collections.abc import Iterator, Mapping

from tilefuzz.ir.case import Case
from tilefuzz.ir.dtypes import I32
from tilefuzz.ir.expressions import Const
from tilefuzz.targets.outside.writer import indent
from tilefuzz.targets.tilelang.spellings.base import HOPPER, KernelWriter, call, quoted

# Few grids of a case are multiples of these, so the last wave and the last panel are partial.
WORKERS, PANEL = 3, 2
PERSISTENT = ("persistent", "scheduler")


def launched(writer: KernelWriter, first: list[str], body: list[str]) -> list[str]:
    """Put a body into its launch. The lines `first` run once for each CUDA block."""
    mapped, launch = writer.mapped, writer.style.launch
    blocks, extents = [writer.name(var.name) for var in mapped.grid], list(map(str, mapped.grid.values()))
    kernel = call("Kernel", *extents or ["1"], threads=mapped.threads)
    if not blocks:
        return [f"with {kernel}:", *indent(first + body)]
    targets = ", ".join(blocks)
    if launch in PERSISTENT:
        worker, workers = writer.helper("w"), min(WORKERS, max(1, math.prod(mapped.grid.values()) - 1))
        kernel = call("Kernel", str(workers), threads=mapped.threads)
        waves = _scheduled if launch == "scheduler" and len(blocks) < 3 else _persistent
        return [f"with {kernel} as {worker}:", *indent(first + waves(writer, worker, blocks, extents, body))]
    if launch in ("bindings", "cluster"):
        word = "block_binding" if launch == "bindings" else "cluster_id"
        if launch == "cluster":
            kernel = call("ClusterKernel", *extents, cluster_dims=1, threads=mapped.threads)
        binding = f"{targets} = {call(f'get_{word}s' if len(blocks) > 1 else f'get_{word}')}"
        return [f"with {kernel}:", *indent([binding, *first, *body])]
    if launch in ("rows", "columns"):
        first = [*first, call("use_swizzle", panel_size=PANEL, order=quoted(launch.removesuffix("s")))]
    return [f"with {kernel} as {targets if len(blocks) == 1 else f'({targets})'}:", *indent(first + body)]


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
    bindings = [f"{block} = {tiles}.{axis}_idx" for block, axis in zip(blocks, "mn", strict=False)]
    trip = [*bindings, *body, f"{tiles}.next_tile()"]
    return [f"{tiles} = {made}", f"{tiles}.init({worker})", f"while {tiles}.valid():", *indent(trip)]


def first_hints(writer: KernelWriter, case: Case, symbols: Mapping[str, int]) -> list[str]:
    """Write the hints with which a kernel starts. Each is true of every run of the case."""
    tensors = [buffer for buffer in case.kernel.buffers if buffer.dtype.bits >= 8]
    match writer.style.hints:
        case "assume":
            return [call("assume", fact) for fact in _facts(writer, case, symbols)]
        case "assert":
            return [call("device_assert", fact) for fact in _facts(writer, case, symbols)]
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
