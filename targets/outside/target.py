"""The base of every target whose compiler lives in a process of its own."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, fields, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from tilefuzz.devices.architectures import runs_on, specific
from tilefuzz.devices.device import Device
from tilefuzz.devices.nvrtc import Nvrtc
from tilefuzz.devices.select import open_device
from tilefuzz.ir.case import Case, OptionValue, Run
from tilefuzz.ir.expressions import Buffer
from tilefuzz.ir.inputs import arguments_of
from tilefuzz.ir.outcomes import Fault, Verdict
from tilefuzz.ir.statements import Kernel
from tilefuzz.targets.outside.cuda import Pending, guilty_tool, reused, run_pending
from tilefuzz.targets.outside.errors import UnsupportedError
from tilefuzz.targets.outside.process import Compiler, Runner
from tilefuzz.targets.target import CudaProgram, Result, Settings, Stage, Target, UsageError

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

StyleT = TypeVar("StyleT", bound="DataclassInstance")
_POINTER_CAST = re.compile(r"\*\s*[)>]")
T = TypeVar("T")


class Source(Protocol):
    @property
    def text(self) -> str:
        """The module in the compiler's own language."""


@dataclass(frozen=True)
class Ran:
    """A case of the last batch, with its tag and its result."""

    case: Case
    tag: int
    result: Result


class OutsideTarget(Target):
    """A subclass names its `compiler`, and calls that runner's handlers through `self.runner.request`.

    It supplies `script`, `build` and perhaps `read_stages`, each of which may raise `UnsupportedError`. Those
    are not abstract, since it may as well override `source`, `run` and `stages`.
    """

    compiler: ClassVar[Compiler]
    is_isolated = True
    counts_exactly = False

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        if settings.plants:
            raise UsageError(f"faults can be planted in the built-in compiler only, not in {self.name}")
        self.opened = ExitStack()
        self._nvrtcs: dict[str, Nvrtc] = {}
        self._last_batch: list[Ran] = []
        self._tested: OutsideTarget | None = None
        self.runner = self.opened.enter_context(closing(Runner(self.compiler, settings.python)))

    def script(self, case: Case) -> Source:
        """Write the case in the compiler's own language."""
        raise NotImplementedError

    def build(self, case: Case, tag: int, skip_refused: bool) -> Result | Pending:
        """Build and run one case, or leave its CUDA to be run with the batch, in which `tag` is unique."""
        raise NotImplementedError

    def read_stages(self, case: Case) -> Iterator[Stage]:
        """Yield the program after each step, and after each pass that changed it."""
        return iter(())

    def open_nvrtc(self) -> Nvrtc:
        """Set NVRTC up as the compiler itself would. Only a compiler that emits CUDA C++ needs this."""
        raise NotImplementedError

    def open_nvrtc_for(self, arch: str) -> Nvrtc:
        """Set NVRTC up for one architecture. A target whose cases have the option `arch` supplies this."""
        return self.open_nvrtc()

    def source(self, case: Case) -> str:
        try:
            return self.script(case).text
        except UnsupportedError as error:
            return f"# {self.compiler.title} cannot express this case: {error}\n"

    def run(self, cases: Sequence[Case], *, skip_refused: bool = False) -> list[Result]:
        earlier = {id(ran.case): ran for ran in self._tested._last_batch} if self._tested else {}
        batch, tags = [], []
        for spare, case in enumerate(cases, start=len(earlier)):
            twin = earlier.get(id(case))
            # With the same tag, the same compiler gives the same code.
            tags.append(twin.tag if twin else spare)
            built = self.or_unsupported(case, partial(self.build, case, tags[-1], skip_refused))
            batch.append(reused(built, twin.result) if twin and isinstance(built, Pending) else built)
        results = run_pending(batch, lambda: self.cuda_device)
        self._last_batch = list(map(Ran, cases, tags, results))
        return [
            replace(result, device=self.device_of(case)) for case, result in zip(cases, results, strict=True)
        ]

    def follow(self, tested: Self) -> None:
        self._tested = tested

    def stages(self, case: Case) -> Iterator[Stage]:
        with suppress(UnsupportedError):
            yield from self.read_stages(case)

    def or_unsupported(self, case: Case, build: Callable[[], T]) -> T | Result:
        """Call `build`, and turn an `UnsupportedError` into a result with that verdict."""
        try:
            return build()
        except UnsupportedError as error:
            return Result(fault=Fault(Verdict.UNSUPPORTED, str(error)), device=self.device_of(case))

    @property
    def device(self) -> str:
        return self.cuda_device.name

    def device_of(self, case: Case) -> str:
        """Name the device that runs this case, whose options may choose another than `device`."""
        return self.device

    @property
    def nvrtc(self) -> Nvrtc:
        """The compiler for CUDA C++, which is opened on first use."""
        return self.nvrtc_for(self.arch)

    def nvrtc_for(self, arch: str) -> Nvrtc:
        if arch not in self._nvrtcs:
            self._nvrtcs[arch] = self.opened.enter_context(closing(self.open_nvrtc_for(arch)))
        return self._nvrtcs[arch]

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

    def arch_of(self, case: Case) -> str:
        """Give the case's option `arch`, unless the user named one or the GPU could not run its code."""
        own = self.option(case, "arch", "")
        if self.settings.arch or not own:
            return self.arch
        device, arch = self.cuda_device, specific(str(own))
        return arch if device.name == "emulator" or runs_on(arch, device.capability) else self.arch

    @property
    def version(self) -> str:
        return self.runner.version

    @property
    def files(self) -> Sequence[str]:
        return [*super().files, *self.runner.files]

    def option(self, case: Case, key: str, default: OptionValue) -> OptionValue:
        return case.options.get(self.name, {}).get(key, default)

    def styled(self, case: Case, plain: StyleT) -> StyleT:
        """Give the dataclass `plain` with each field that the case has an option for set to that."""
        own = case.options.get(self.name, {})
        return replace(plain, **{each.name: own[each.name] for each in fields(plain) if each.name in own})

    def cuda_program(self, case: Case) -> CudaProgram | None:
        built = self.build(case, 0, skip_refused=False)
        if not isinstance(built, Pending) or built.program.job.maps:
            return None
        return None if _POINTER_CAST.search(built.program.source) else built.program

    def explain(self, case: Case, passes: Callable[[Result], bool]) -> str:
        return guilty_tool(case, self.run([case])[0], passes)

    @property
    def compiler_cpu_seconds(self) -> float:
        in_nvrtc = sum(nvrtc.cpu_seconds for nvrtc in self._nvrtcs.values())
        return self.runner.cpu_seconds - self.runner.overhead_seconds + in_nvrtc

    @property
    def child_cpu_seconds(self) -> float:
        return self.runner.cpu_seconds

    def restart(self) -> bool:
        self.runner.close()
        return True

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
