"""What adapted host code calls in place of CUDA under `tilefuzz run`."""

import ctypes
import math
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import tvm
import tvm_ffi

from ...emulated.runner import card
from ...emulated.runner.arguments import (
    Argument,
    TensorMap,
    Unsupported,
    bfloat16,
    floating,
    integer,
    pointer,
)
from ...emulated.runner.client import Code, launch
from ...emulated.runner.storages import Storage, remembering
from .reader.nodes import Node, is_pointer, spelling

BEGIN, LEND = "tilefuzz_begin", "tilefuzz_lend"
# The attribute of a function that tells it from those of the same name in other builds.
BUILD = "tilefuzz.build"
_SHARED_BYTES = "tirx.use_dyn_shared_memory"
_AXES = tuple(f"{index}.{axis}" for index in ("blockIdx", "threadIdx") for axis in "xyz")


class HostCall(threading.local):
    """What the host function that runs in this thread has made so far. Tensor maps go by their address."""

    def __init__(self) -> None:
        self.begin()

    def begin(self) -> None:
        self.buffers: dict[int, Storage] = {}
        self.maps: dict[int, Argument] = {}
        self.error: BaseException | None = None


current = HostCall()


def address_of(handle: Any) -> int:
    return (handle.value if isinstance(handle, ctypes.c_void_p) else handle) or 0


def lend(handle: Any, size: int, dtype: str) -> None:
    current.buffers[address_of(handle)] = Storage(address_of(handle), size, str(dtype))


def create_tiled_map(handle: Any, dtype: int, rank: int, base: Any, *numbers: int) -> int:
    sizes, strides, box, steps = (list(numbers[n * rank : (n + 1) * rank]) for n in range(4))
    interleave, swizzle, _, fill = numbers[4 * rank :]
    described = TensorMap(address_of(base), dtype, sizes, strides[1:], box, steps, interleave, swizzle, fill)
    current.maps[address_of(handle)] = described
    return 0


def create_im2col_map(handle: Any, *_: Any) -> int:
    current.maps[address_of(handle)] = Unsupported("im2col tensor maps")
    return 0


def encoder(parameter: Node) -> Callable[[Any], Argument]:
    if is_pointer(parameter) or hasattr(parameter, "shape"):
        return lambda handle: current.maps.get(address_of(handle)) or pointer(address_of(handle))
    dtype = spelling(parameter)
    size = math.ceil(tvm.DataType(dtype).bits / 8)
    if dtype.startswith(("int", "uint", "bool")):
        return partial(integer, size=size)
    if dtype in ("float16", "float32", "float64"):
        return partial(floating, size=size)
    return bfloat16 if dtype == "bfloat16" else lambda _: Unsupported(f"arguments of the type {dtype}")


@dataclass(frozen=True)
class Launcher:
    """It is called with the kernel's arguments, and then a number for each of the `tags`."""

    code: Code
    entry: str
    parameters: Sequence[tuple[str, Callable[[Any], Argument]]]
    tags: Sequence[str]
    cluster_size: int
    least_extent: int

    def __call__(self, *values: Any) -> None:
        count = len(self.parameters)
        arguments = [
            (name, encode(v)) for (name, encode), v in zip(self.parameters, values[:count], strict=True)
        ]
        numbers = dict(zip(self.tags, values[count:], strict=False))
        extents = [max(numbers.get(axis, 1), self.least_extent) for axis in _AXES]
        shared = numbers.get(_SHARED_BYTES, 0)
        try:
            with remembering(current.buffers.values()):
                launch(self.code, self.entry, arguments, extents[:3], extents[3:], shared, self.cluster_size)
        except BaseException as error:
            current.error = error
            raise


@contextmanager
def with_original_errors() -> Iterator[None]:
    """On its way through the host code, a launch's exception becomes another, even that of Ctrl-C."""
    current.begin()
    try:
        yield
    except Exception:
        if error := current.error:
            current.begin()
            raise error from None
        raise


def launcher_name(build: int, entry: str) -> str:
    return f"tilefuzz_{build}_{entry}"


def register_kernels(module: Any, code: Code, *, least_extent: int) -> None:
    """Let the host code launch the kernels of a device module, which `code` is compiled from.

    TVM's runtime takes an extent of 0 for 1. TileLang's keeps it, and so refuses the launch.
    """
    for function in module.functions.values():
        attributes = function.attrs
        if BUILD in attributes and "tirx.kernel_launch_params" in attributes:
            entry = str(attributes["global_symbol"])
            parameters = [(str(each.name).removesuffix("_ptr"), encoder(each)) for each in function.params]
            # The other tags are flags, or belong to clusters.
            tags = [
                str(tag) for tag in attributes["tirx.kernel_launch_params"] if tag in (*_AXES, _SHARED_BYTES)
            ]
            cluster_size = math.prod(map(int, attributes.get("cluster_dims", ())))
            launcher = Launcher(code, entry, parameters, tags, cluster_size, least_extent)
            register(launcher_name(int(attributes[BUILD]), entry), launcher)


def register(name: str, function: Callable[..., Any]) -> None:
    tvm_ffi.register_global_func(name, function, override=True)


def adapt_runtime() -> None:
    register(BEGIN, current.begin)
    register(LEND, lend)
    register("__tvm_tensormap_create_tiled", create_tiled_map)
    register("__tvm_tensormap_create_im2col", create_im2col_map)
    adapt_devices()


def adapt_devices() -> None:
    """Make `tvm.cuda()` the CPU, with the properties of the card."""
    properties = {
        "compute_version": f"{card.MAJOR}.{card.MINOR}",
        "device_name": card.NAME,
        "multi_processor_count": card.MULTIPROCESSORS,
        "max_shared_memory_per_block": card.STATIC_SHARED_BYTES,
        "max_threads_per_block": card.THREADS_PER_BLOCK,
        "warp_size": card.WARP_SIZE,
        "l2_cache_size_bytes": card.L2_BYTES,
    }
    emulated = type("EmulatedDevice", (type(tvm.cpu()),), properties)("cpu", 0)
    tvm.cuda = tvm.runtime.cuda = lambda dev_id=0: emulated
