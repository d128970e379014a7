"""The base of every target whose compiler lives in a process of its own."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from tilefuzz.devices.architectures import specific
from tilefuzz.devices.device import Device
from tilefuzz.devices.select import open_device
from tilefuzz.ir.case import Case, OptionValue, Run
from tilefuzz.ir.expressions import Buffer
from tilefuzz.ir.inputs import arguments_of
from tilefuzz.ir.statements import Kernel
from tilefuzz.targets.outside.cuda import guilty_tool
from tilefuzz.targets.outside.process import Compiler, Runner
from tilefuzz.targets.target import Result, Settings, Target, UsageError


class OutsideTarget(Target):
    """A subclass names its `compiler`, and calls that runner's handlers through `self.runner.request`."""

    compiler: ClassVar[Compiler]
    is_isolated = True
    counts_exactly = False

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        if settings.plants:
            raise UsageError(f"faults can be planted in the built-in compiler only, not in {self.name}")
        self.opened = ExitStack()
        self.runner = self.opened.enter_context(closing(Runner(self.compiler, settings.python)))

    @cached_property
    def cuda_device(self) -> Device:
        """The GPU or the emulator, which is opened on first use."""
        settings = self.settings
        device = open_device(settings.device, settings.arch and specific(settings.arch), settings.gpu_index)
        return self.opened.enter_context(closing(device))

    @property
    def arch(self) -> str:
        """The architecture that the compiler itself would choose for the card."""
        return specific(self.settings.arch or f"sm_{self.cuda_device.capability}")

    @property
    def version(self) -> str:
        return self.runner.version

    @property
    def files(self) -> Sequence[str]:
        return [*super().files, *self.runner.files]

    def option(self, case: Case, key: str, default: OptionValue) -> OptionValue:
        return case.options.get(self.name, {}).get(key, default)

    def explain(self, case: Case, passes: Callable[[Result], bool]) -> str:
        return guilty_tool(case, self.run([case])[0], passes)

    @property
    def compiler_cpu_seconds(self) -> float:
        return self.runner.cpu_seconds - self.runner.overhead_seconds

    @property
    def child_cpu_seconds(self) -> float:
        return self.runner.cpu_seconds

    def close(self) -> None:
        self.opened.close()


def encoded_run(kernel: Kernel, run: Run) -> dict[str, Any]:
    """A value for each parameter, in order: the bytes of a buffer, in hexadecimal, or a number."""
    arguments = arguments_of(kernel, run)
    values = ((parameter, arguments[parameter.name]) for parameter in kernel.params)
    return {p.name: value.tobytes().hex() if isinstance(p, Buffer) else value.item() for p, value in values}


def decoded_buffers(kernel: Kernel, encoded: Mapping[str, str]) -> dict[str, NDArray[Any]]:
    """Each buffer of the kernel, flat, from its bytes in hexadecimal."""
    return {b.name: np.frombuffer(bytes.fromhex(encoded[b.name]), b.dtype.numpy) for b in kernel.buffers}
