"""Choose the device that runs kernels."""

from importlib.util import find_spec
from typing import Literal

from tilefuzz.devices.architectures import DEFAULT_ARCH, compute_capability
from tilefuzz.devices.device import Device
from tilefuzz.devices.emulator.device import Emulator
from tilefuzz.ir.outcomes import BrokenEnvironmentError


def open_device(
    kind: Literal["auto", "gpu", "emulator"], arch: str | None = None, gpu_index: int = 0
) -> Device:
    """`auto` takes the GPU if it is usable. `gpu` never falls back, and says why it is not.

    `gpu_index` is taken modulo the number of GPUs, so workers that pass their own numbers share them out.
    """
    if arch is not None:
        compute_capability(arch)
    if kind != "emulator":
        try:
            require_pycuda()
            from tilefuzz.devices.gpu import Gpu

            return Gpu(arch, gpu_index)
        except BrokenEnvironmentError:
            if kind == "gpu":
                raise
    return Emulator(arch or DEFAULT_ARCH)


def require_pycuda() -> None:
    if find_spec("pycuda") is None:
        fix = "pip install '.[gpu]' in tilefuzz's source folder (PyCUDA needs a CUDA toolkit to build)"
        raise BrokenEnvironmentError(f"PyCUDA is not installed.\nFix: {fix}")
