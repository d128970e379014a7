"""Allocate a kernel's buffers."""

from tilefuzz.ir.expressions import Buffer
from tilefuzz.targets.tilelang.spellings.base import KernelWriter, call, quoted

_SCOPES = {"shared": "shared.dyn", "fragment": "local.fragment", "local": "local"}
_PROXIES = {"shared": "SharedBuffer", "local": "LocalBuffer"}
# Static shared memory has 48 KiB, to which a pipeline and a reduction add.
_STATIC_BYTES = 8 * 1024


def allocation(writer: KernelWriter, buffer: Buffer) -> list[str]:
    """Allocate any buffer but a reducer."""
    name, shape, dtype = writer.name(buffer.name), str(buffer.shape), writer.dtype(buffer.dtype)
    storage, kind = writer.storage(buffer), writer.style.temporaries
    if storage == "var":
        return [f"{name} = {call('alloc_var', dtype)}"]
    # `alloc_shared` has a scope of its own for `bool`.
    match kind if buffer.dtype.kind != "bool" and buffer.dtype.bits >= 8 else None:
        case "static" if storage == "shared" and _shared_bytes(writer) <= _STATIC_BYTES:
            return [f"{name} = {call('alloc_shared', shape, dtype, scope=quoted('shared'))}"]
        case "tir" if storage in _SCOPES:
            function = "sblock_alloc_buffer"
            if storage == "local":
                function = "allocate" if writer.style.statements == "builders" else "alloc_buffer"
            return [f"{name} = {call(function, shape, dtype, scope=quoted(_SCOPES[storage]))}"]
        # A tile's layout is inferred for the buffer itself, and not for a view of it.
        case "views" | "proxies" if storage in _PROXIES and not writer.has_operations:
            flat = writer.helper("f")
            seen = call("view", flat, shape)
            if kind == "proxies":
                seen = call(_PROXIES[storage], shape, dtype, data=f"{flat}.data")
            return [f"{flat} = {call(f'alloc_{storage}', f'({buffer.size},)', dtype)}", f"{name} = {seen}"]
    return [f"{name} = {call(f'alloc_{storage}', shape, dtype)}"]


def _shared_bytes(writer: KernelWriter) -> int:
    shared = (buffer for buffer, storage in writer.mapped.buffers.items() if storage == "shared")
    return sum(buffer.size * buffer.dtype.bytes for buffer in shared)
