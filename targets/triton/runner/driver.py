"""Triton's CUDA driver for `tilefuzz run`. Compiling is all Triton's own, down to the cubin."""

import re
from collections.abc import Callable, Iterator
from functools import wraps
from typing import Any

import triton
import triton.testing
from triton.backends.nvidia import driver as nvidia
from triton.compiler import CompiledKernel
from triton.runtime import _allocation
from triton.runtime.autotuner import Autotuner

from ...emulated.runner import card
from ...emulated.runner.arguments import Argument, Scratch, pointer
from ...emulated.runner.client import Code, launch
from ...emulated.runner.timing import run_once
from .arguments import Named, TensorMapUtils, descriptor_arguments, encoded

# The attributes of a cubin's `.nv.info` section that count a kernel's registers, and its stack's bytes.
_REGISTER_COUNT, _FRAME_SIZE = b"\x2f", b"\x11"


def cubin_attribute(cubin: bytes, attribute: bytes) -> int:
    """Each is a format, the attribute, a length of 8, the number of a function, and the value."""
    values = re.findall(b"\x04" + attribute + b"\x08\x00..\x00\x00(..)\x00\x00", cubin, re.DOTALL)
    return max((int.from_bytes(value, "little") for value in values), default=0)


class Utils(TensorMapUtils):
    """What Triton's `driver.c` asks of the CUDA driver."""

    def load_binary(self, name: str, cubin: bytes, shared: int, device: int) -> tuple[Any, ...]:
        registers, spills = cubin_attribute(cubin, _REGISTER_COUNT), cubin_attribute(cubin, _FRAME_SIZE) // 4
        return name, None, registers, spills, card.THREADS_PER_BLOCK

    def unload_module(self, module: Any) -> None:
        """The emulator keeps a module until the process ends."""

    def set_printf_fifo_size(self, size: int) -> None:
        """The emulator's output has no limit."""

    def get_device_properties(self, device: int) -> dict[str, int]:
        return {
            "max_shared_mem": card.SHARED_BYTES,
            "max_num_regs": card.REGISTERS,
            "multiprocessor_count": card.MULTIPROCESSORS,
            "warpSize": card.WARP_SIZE,
            "sm_clock_rate": card.CLOCK_KHZ,
            "mem_clock_rate": card.CLOCK_KHZ,
            "mem_bus_width": card.BUS_BITS,
        }


def flattened(name: str, kind: Any, value: Any, descriptors: Iterator[Any]) -> Iterator[Named]:
    if isinstance(kind, tuple):
        for position, (each, member) in enumerate(zip(kind, value, strict=True)):
            yield from flattened(f"{name}[{position}]", each, member, descriptors)
    elif kind.startswith("tensordesc"):
        yield from descriptor_arguments(name, value, next(descriptors, None))
    elif kind != "constexpr":
        yield name, encoded(kind, value)


class Launcher:
    def __init__(self, source: Any, metadata: Any) -> None:
        self._signature, self._metadata = dict(source.signature), metadata

    def __call__(self, x: int, y: int, z: int, stream: int, code: Code, _: Any, *rest: Any) -> None:
        launch_metadata, enter_hook, exit_hook, *values = rest
        metadata = self._metadata
        if len(values) != len(self._signature):
            raise TypeError(f"{metadata.name} takes {len(self._signature)} arguments, not {len(values)}")
        arguments: list[Named] = []
        descriptors = iter(getattr(metadata, "tensordesc_meta", None) or ())
        for (key, kind), value in zip(self._signature.items(), values, strict=True):
            name = key if isinstance(key, str) else f"argument {key}"
            arguments += flattened(name, kind, value, descriptors)
        blocks = int(x * y * z) * metadata.num_ctas
        scratch: Argument = pointer(0)
        if size := blocks * metadata.global_scratch_size:
            # On a GPU, a program that has set no allocator fails here.
            _allocation._allocator.get()(size, metadata.global_scratch_align, stream)
            scratch = Scratch(size)
        profile = self._profile_scratch(blocks * metadata.profile_scratch_size, stream)
        arguments += [("global scratch", scratch), ("profile scratch", encoded("*", profile))]
        if enter_hook is not None:
            enter_hook(launch_metadata)
        if blocks > 0:
            block = (card.WARP_SIZE * metadata.num_warps, 1, 1)
            launch(code, metadata.name, arguments, (x, y, z), block, metadata.shared, metadata.num_ctas)
        if exit_hook is not None:
            exit_hook(launch_metadata)

    def _profile_scratch(self, size: int, stream: int) -> Any:
        if not size:
            return None
        allocate = _allocation._profile_allocator.get()
        if getattr(_allocation, "has_profile_allocator", lambda: True)() is False:
            allocate = triton.runtime.driver.active.allocate_default_profile_scratch
        return allocate(size, self._metadata.profile_scratch_align, stream)


def start_driver(driver: Any) -> None:
    driver.utils, driver.launcher_cls = Utils(), Launcher
    driver.get_device_capability = lambda device=None: (card.MAJOR, card.MINOR)
    driver.get_current_device = driver.get_current_stream = lambda device=None: 0
    driver.set_current_device = lambda device: None


def torch_device(driver: Any) -> Any:
    """Programs assert that this is the device of their tensors."""
    import torch

    return torch.device("cpu")


def with_ptx(load: Callable[[Any], None]) -> Callable[[Any], None]:
    """The driver is handed only the cubin, so the kernel's handle is made here."""

    @wraps(load)
    def load_ptx(kernel: Any) -> None:
        load(kernel)
        kernel.function = kernel.function or Code(kernel.asm["ptx"])

    return load_ptx


def tune_without_cache(tuner: Any, key: Any, configs: Any, benchmark: Callable[[], None]) -> bool:
    """The emulator's times must never choose a configuration for a real card."""
    benchmark()
    return False


def install() -> None:
    nvidia.CudaDriver.__init__ = start_driver
    nvidia.CudaDriver.is_active = staticmethod(lambda: True)
    nvidia.CudaDriver.get_active_torch_device = torch_device
    CompiledKernel._init_handles = with_ptx(CompiledKernel._init_handles)
    Autotuner.check_disk_cache = tune_without_cache
    for name, helper in list(vars(triton.testing).items()):
        if name.startswith("do_bench"):
            setattr(triton.testing, name, run_once(helper))
