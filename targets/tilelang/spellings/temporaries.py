"""Allocate a kernel's buffers."""

from tilefuzz.ir.expressions import Buffer
from tilefuzz.targets.tilelang.carriers import carrier_on
from tilefuzz.targets.tilelang.choices import EXPLICIT_COPIES, PLAIN
from tilefuzz.targets.tilelang.spellings.base import KernelWriter, call, quoted, type_object

_SCOPES = {"shared": "shared.dyn", "fragment": "local.fragment", "local": "local"}
_PROXIES = {"shared": "SharedBuffer", "local": "LocalBuffer", "fragment": "FragmentBuffer"}
# Static shared memory has 48 KiB, to which a pipeline and a reduction add.
_STATIC_BYTES = 8 * 1024


def allocation(writer: KernelWriter, buffer: Buffer) -> list[str]:
    """Allocate any buffer but a reducer."""
    name, shape, dtype = writer.name(buffer.name), str(buffer.shape), writer.dtype(buffer.dtype)
    storage, kind = writer.storage(buffer), writer.style.temporaries
    if storage == "var":
        return [] if buffer in writer.declaring else [f"{name} = {call('alloc_var', dtype)}"]
    if is_carried(writer, buffer):
        return _carried(writer, buffer)
    match kind if _has_plain_elements(buffer) else None:
        case "declared" if storage in ("shared", "local") and not writer.has_operations:
            return [f"{name} = {call('decl_buffer', shape, dtype, scope=quoted(_SCOPES[storage]))}"]
        case "static" if storage == "shared" and _shared_bytes(writer) <= _STATIC_BYTES:
            return [f"{name} = {call('alloc_shared', shape, dtype, scope=quoted('shared'))}"]
        case "tir" if storage in _SCOPES:
            function = "sblock_alloc_buffer"
            if storage == "local":
                function = "allocate" if writer.style.statements == "builders" else "alloc_buffer"
            return [f"{name} = {call(function, shape, dtype, scope=quoted(_SCOPES[storage]))}"]
        case "views" | "proxies" if storage in _PROXIES and not _may_be_rearranged(writer, buffer):
            flat = writer.helper("f")
            seen = call("view", flat, shape)
            if kind == "proxies":
                seen = call(_PROXIES[storage], shape, dtype, data=f"{flat}.data")
            return [f"{flat} = {call(f'alloc_{storage}', f'({buffer.size},)', dtype)}", f"{name} = {seen}"]
    return [f"{name} = {call(f'alloc_{storage}', shape, dtype)}"]


def is_carried(writer: KernelWriter, buffer: Buffer) -> bool:
    """Tell whether a buffer is a view of memory that has another type."""
    asked, back_end = writer.style_of(buffer).carrier, writer.style.back_end
    if writer.style_of(buffer).copy in EXPLICIT_COPIES:
        return False
    if asked == PLAIN or writer.storage(buffer) != ("local" if back_end == "cpu" else "shared"):
        return False
    is_multiple = buffer.size * buffer.dtype.bytes % carrier_on(back_end, asked)[1] == 0
    return is_multiple and _has_plain_elements(buffer) and not _may_be_rearranged(writer, buffer)


def _carried(writer: KernelWriter, buffer: Buffer) -> list[str]:
    carrier, size = carrier_on(writer.style.back_end, writer.style_of(buffer).carrier)
    memory, count = writer.helper("f"), buffer.size * buffer.dtype.bytes // size
    made = call(f"alloc_{writer.storage(buffer)}", f"({count},)", type_object(carrier))
    seen = call("view", memory, str(buffer.shape), writer.dtype(buffer.dtype))
    return [f"{memory} = {made}", f"{writer.name(buffer.name)} = {seen}"]


def _has_plain_elements(buffer: Buffer) -> bool:
    # `alloc_shared` has a scope of its own for `bool`.
    return buffer.dtype.kind != "bool" and buffer.dtype.bits >= 8


def _may_be_rearranged(writer: KernelWriter, buffer: Buffer) -> bool:
    """Tell whether a pipeline or a product may rearrange a buffer, which then cannot be a view."""
    tiles = writer.mapped.tiles
    return writer.has_pipeline or buffer in tiles.usually_shared | tiles.accumulators


def _shared_bytes(writer: KernelWriter) -> int:
    shared = (buffer for buffer, storage in writer.mapped.buffers.items() if storage == "shared")
    return sum(buffer.size * buffer.dtype.bytes for buffer in shared)
