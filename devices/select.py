"""Choose the device that runs kernels."""

from typing import Literal

from tilefuzz.devices.device import Device
from tilefuzz.devices.emulator.device import DEFAULT_ARCH, Emulator
from tilefuzz.ir.outcomes import BrokenEnvironmentError


def gpu_count() -> int:
    return 0


def open_device(
    kind: Literal["auto", "gpu", "emulator"], arch: str | None = None, gpu_index: int = 0
) -> Device:
    if kind == "gpu":
        raise BrokenEnvironmentError("The GPU device is not built yet.")
    return Emulator(arch or DEFAULT_ARCH)
