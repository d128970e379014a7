"""Describe how the host code of a lowered case launches its kernels."""

import math
from collections.abc import Sequence
from typing import Any

from tilelang import tvm

from ...tir.runner.reader.nodes import Node, identity, is_pointer, kind
from ...tir.runner.reader.patterns import callee_of
from ...tir.runner.reader.sizes import Parameter, evaluate, symbols_of

TILED_MAP = "__tvm_tensormap_create_tiled"
Json = dict[str, Any]


def launches_of(artifact: Any, source: Node, parameters: Sequence[Sequence[Any]]) -> list[Json]:
    """Describe each launch, in order. TileLang sorts a kernel's parameters, and drops unused ones.

    Each of `parameters` has a `position` in the source's signature, a `number` that follows from the shapes,
    the name of a `scratch` buffer with its `bytes`, or a tensor `map`. A scalar has a `dtype` too.
    """
    (host,) = artifact.host_mod.functions.values()
    kernels = {str(each.attrs["global_symbol"]): each for each in artifact.device_mod.functions.values()}
    reader = _Host(host, source, [Parameter(*fields) for fields in parameters])
    launches = []

    def visit(node: Node) -> None:
        if kind(node) == "AllocBuffer":
            reader.allocate(node.buffer)
        elif (callee := callee_of(node)) and callee[0] in kernels:
            launches.append(reader.launch(kernels[callee[0]], callee[1]))

    tvm.tirx.stmt_functor.post_order_visit(host.body, visit)
    return launches


class _Host:
    """Knows what the variables of a host function stand for."""

    def __init__(self, host: Node, source: Node, parameters: Sequence[Parameter]) -> None:
        buffers = source.buffer_map
        self._names = [str((buffers[p].data if p in buffers else p).name) for p in source.params]
        self._symbols = symbols_of(source, parameters)
        # Two maps may have one name.
        self._maps = {identity(key): call for key, call in host.attrs.get("tma_descriptor_args", {}).items()}
        self._scratch: dict[int, Json] = {}

    def allocate(self, buffer: Node) -> None:
        dtype = tvm.DataType(buffer.dtype)
        bits = math.prod(map(self._number, buffer.shape)) * dtype.bits * dtype.lanes
        name = f"{buffer.name}, allocation {len(self._scratch) + 1}"
        self._scratch[identity(buffer.data)] = {"scratch": name, "bytes": math.ceil(bits / 8)}

    def launch(self, kernel: Node, arguments: list[Node]) -> Json:
        extents = {str(tag): self._number(n) for tag, n in kernel.attrs.get("thread_extent", {}).items()}
        return {
            "entry": str(kernel.attrs["global_symbol"]),
            "parameters": [
                self._argument(given) | ({} if is_pointer(taken) else {"dtype": str(taken.dtype)})
                for taken, given in zip(kernel.params, arguments, strict=False)
            ],
            "grid": [extents.get(f"blockIdx.{axis}", 1) for axis in "xyz"],
            "block": [extents.get(f"threadIdx.{axis}", 1) for axis in "xyz"],
            "shared_bytes": self._number(kernel.attrs.get("dyn_shared_memory_buf", 0)),
        }

    def _number(self, node: Node) -> int:
        return evaluate(node, lambda variable: self._symbols.get(str(variable.name)))

    def _argument(self, node: Node) -> Json:
        if identity(node) in self._maps:
            return {"map": self._tensor_map(*self._maps[identity(node)])}
        if identity(node) in self._scratch:
            return self._scratch[identity(node)]
        if kind(node) == "Var" and str(node.name) in self._names:
            return {"position": self._names.index(str(node.name))}
        return {"number": self._number(node)}

    def _tensor_map(self, maker: Node, _: Node, dtype: Node, rank: Node, buffer: Node, *rest: Node) -> Json:
        """Read the arguments of the call that makes a map."""
        assert maker.value == TILED_MAP, maker
        numbers, rank = list(map(self._number, rest)), int(rank)
        sizes, strides, box, element_strides = (numbers[n * rank : (n + 1) * rank] for n in range(4))
        interleave, swizzle, _, fill = numbers[4 * rank :]
        return {
            "buffer": self._argument(buffer),
            "dtype": int(dtype),
            "sizes": sizes,
            "strides": strides[1:],
            "box": box,
            "element_strides": element_strides,
            "interleave": interleave,
            "swizzle": swizzle,
            "fill": fill,
        }
