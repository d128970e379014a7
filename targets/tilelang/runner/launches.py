"""Describe how the host code of a lowered case launches its kernels."""

from typing import Any

from tilelang import tvm

TILED_MAP = "__tvm_tensormap_create_tiled"


def launches_of(artifact: Any, source: Any) -> list[dict[str, Any]]:
    """Each of `parameters` is a position in the source's signature, or a tensor map with such a `buffer`.

    TileLang sorts a kernel's parameters, and drops unused ones.
    """
    names = [str((source.buffer_map[p].data if p in source.buffer_map else p).name) for p in source.params]
    (host,) = artifact.host_mod.functions.values()
    launches = []
    for kernel in artifact.device_mod.functions.values():
        entry = str(kernel.attrs["global_symbol"])
        maps = tensor_maps(host, entry, names)
        extents = {str(tag): int(extent) for tag, extent in kernel.attrs["thread_extent"].items()}
        launches.append(
            {
                "entry": entry,
                "parameters": [maps.get(n) or names.index(str(p.name)) for n, p in enumerate(kernel.params)],
                "grid": [extents.get(f"blockIdx.{axis}", 1) for axis in "xyz"],
                "block": [extents.get(f"threadIdx.{axis}", 1) for axis in "xyz"],
                "shared_bytes": int(kernel.attrs.get("dyn_shared_memory_buf", 0)),
            }
        )
    return launches


def tensor_maps(host: Any, entry: str, names: list[str]) -> dict[int, dict[str, Any]]:
    """Find the maps that the host passes to a kernel, by position. Two of them may have one name."""
    made = host.attrs.get("tma_descriptor_args")
    maps: dict[int, dict[str, Any]] = {}

    def visit(node: Any) -> None:
        if isinstance(node, tvm.tirx.Call) and node.args and getattr(node.args[0], "value", None) == entry:
            passed = enumerate(node.args[1:])
            maps.update({n: tensor_map(made[each], names) for n, each in passed if each in made})

    if made:
        tvm.tirx.stmt_functor.post_order_visit(host.body, visit)
    return maps


def tensor_map(arguments: Any, names: list[str]) -> dict[str, Any]:
    """Read the arguments of the call that makes a map. They are constants, since a case's shapes are."""
    maker, _, dtype, rank, buffer, *rest = arguments
    assert maker.value == TILED_MAP, maker
    numbers, rank = [int(number) for number in rest], int(rank)
    sizes, strides, box, element_strides = (numbers[n * rank : (n + 1) * rank] for n in range(4))
    interleave, swizzle, _, fill = numbers[4 * rank :]
    return {
        "buffer": names.index(str(buffer.name)),
        "dtype": int(dtype),
        "sizes": sizes,
        "strides": strides[1:],
        "box": box,
        "element_strides": element_strides,
        "interleave": interleave,
        "swizzle": swizzle,
        "fill": fill,
    }
