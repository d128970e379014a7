"""Write a copy with hints, or with one of the instructions whose waits are left to the kernel."""

from tilefuzz.ir.expressions import Buffer, Load, PaddedLoad, Slice
from tilefuzz.ir.shapes import region_shape
from tilefuzz.ir.statements import WARP, Write
from tilefuzz.targets.tilelang.choices import PLAIN, VIEWS
from tilefuzz.targets.tilelang.operations.forms import is_whole
from tilefuzz.targets.tilelang.spellings.base import HOPPER, KernelWriter, call, quoted
from tilefuzz.targets.tilelang.spellings.layouts import fragment
from tilefuzz.targets.tilelang.spellings.signature import ROW_BYTES
from tilefuzz.targets.tilelang.spellings.temporaries import is_carried
from tilefuzz.targets.tilelang.spellings.threads import arrival, mbarrier
from tilefuzz.transforms.affine import affine_of

Access = Load | PaddedLoad | Write
# The most elements on an axis of a tensor map's box.
_BOX = 256


def copy(
    writer: KernelWriter, source: Access, target: Access, boxes: tuple[str, str], *, tma: bool
) -> list[str]:
    """Write a copy between two boxes. Without `tma`, it gets `disable_tma`."""
    kind = writer.style_of(target.buffer).copy
    spaces = writer.storage(source.buffer), writer.storage(target.buffer)
    keywords: dict[str, object] = {} if tma else {"disable_tma": True}
    match kind:
        case "corner":
            boxes = _corner(writer, source, target) or boxes[0], _corner(writer, target, source) or boxes[1]
        case "width-2":
            keywords["coalesced_width"] = 2
        case "evict-first" | "evict-last":
            keywords["eviction_policy"] = quoted(kind.replace("-", "_"))
        case "sync":
            keywords["prefer_instruction"] = quoted(kind)
        case "cluster" if tma:
            return [call("copy_cluster", *boxes)]
        case "cyclic" if set(spaces) <= {"param", "shared"} and _have_one_shape(source, target):
            if layout := fragment(writer, region_shape(target.indices), kind):
                keywords |= {"disable_tma": True, "loop_layout": layout}
        case "async" | "async-noinc" | "async-arrive" if spaces == ("param", "shared") and _is_wide(
            writer, source, target
        ):
            return [call("async_copy", *boxes), *_landed(writer, kind)]
        case "tma" if tma and _has_tma(writer) and _is_wide(writer, source, target):
            return _bulk(writer, spaces, boxes) or [call("copy", *boxes)]
    return [call("copy", *boxes, **keywords)]


def _have_one_shape(source: Access, target: Access) -> bool:
    return region_shape(source.indices) == region_shape(target.indices)


def _corner(writer: KernelWriter, access: Access, other: Access) -> str | None:
    """Write a box of a parameter as its first element, which the other, whole buffer gives a size."""
    is_sized = other.buffer.scope != "param" and is_whole(other) and _have_one_shape(access, other)
    trailing = access.indices[-len(other.buffer.shape) :]
    if not (
        access.buffer.scope == "param" and is_sized and all(isinstance(each, Slice) for each in trailing)
    ):
        return None
    with writer.plainly("accesses"):
        starts = tuple(each.start if isinstance(each, Slice) else each for each in access.indices)
        return writer.element(access.buffer, starts)


def _is_wide(writer: KernelWriter, source: Access, target: Access) -> bool:
    """Tell whether a copy moves whole, aligned pieces of 16 bytes between a parameter and all of a tile."""
    outer, tile = (source, target) if source.buffer.scope == "param" else (target, source)
    last, dtype, style = outer.indices[-1], outer.buffer.dtype, writer.style
    if not (isinstance(last, Slice) and is_whole(tile) and _have_one_shape(source, target)):
        return False
    start = affine_of(last.start)
    numbers = start.constant, *start.terms.values(), last.extent, outer.buffer.shape[-1]
    is_aligned = dtype.bits >= 8 and all(number * dtype.bytes % ROW_BYTES == 0 for number in numbers)
    is_known = style.shapes in (PLAIN, "strided") and style.tensors != "addresses"
    is_kept = (
        tile.buffer.dtype is dtype and dtype.kind != "bool" and outer.buffer not in writer.mapped.tiles.pads
    )
    return is_aligned and is_known and is_kept and _is_plain_tile(writer, tile.buffer)


def _is_plain_tile(writer: KernelWriter, tile: Buffer) -> bool:
    """Tell whether a tile fits a tensor map's box, and is no view and has no layout and no versions."""
    views = writer.mapped.tiles.views
    is_view = tile in (*views, *views.values()) or writer.style.temporaries in VIEWS
    is_moved = is_view or is_carried(writer, tile) or tile in writer.annotated or writer.has_pipeline
    return not is_moved and max(tile.shape) <= _BOX


def _landed(writer: KernelWriter, kind: str) -> list[str]:
    """Wait until the `cp.async` copies of all threads are done, by their groups or at an mbarrier."""
    if kind == "async" or writer.style.capability < HOPPER:
        return [call("ptx_wait_group", "0"), call("sync_threads")]
    name, wait = mbarrier(writer, writer.mapped.threads)
    if kind == "async-noinc":
        return [call("cp_async_barrier_noinc", name), *wait]
    # Without `.noinc`, the instruction adds the arrival that it later makes.
    return [call("ptx_cp_async_barrier", f"{name}[0]"), call("mbarrier_arrive", name), *wait]


def _has_tma(writer: KernelWriter) -> bool:
    style = writer.style
    is_allowed = style.uses("TMA") and not style.switches.get("tl.disable_tma_lower")
    return style.capability >= HOPPER and is_allowed and writer.mapped.threads % WARP == 0


def _bulk(writer: KernelWriter, spaces: tuple[str, str], boxes: tuple[str, str]) -> list[str] | None:
    """`T.tma_copy` leaves all order to its user: see tilelang/language/copy_op.py."""
    before = [call("fence_proxy_async"), call("sync_threads")]
    if spaces == ("param", "shared"):
        name, wait = mbarrier(writer, writer.mapped.threads)
        return [*before, call("tma_copy", *boxes, barrier=name), *arrival(writer, name), *wait]
    if spaces == ("shared", "param"):
        return [
            *before,
            call("tma_copy", *boxes),
            call("tma_store_arrive"),
            call("tma_store_wait", "0", read=False),
            call("sync_threads"),
        ]
    return None
