"""The calls to PyCUDA. They run only in the GPU's worker process, which a faulty kernel may ruin."""

import re
import time
from collections.abc import Sequence, Set
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from tilefuzz.devices.device import Arguments, Job, Launch, Module
from tilefuzz.devices.gpu_maps import InvalidValueError, encoded, laid_out
from tilefuzz.devices.guards import Arena
from tilefuzz.ir.outcomes import BrokenEnvironmentError, Fault, Observation, Verdict

MIN_DRIVER = 13000
BRACE = re.compile(r"[{}]")
# PyCUDA's errors carry the driver's description and no code. All of these poison the process.
FATAL_ERRORS = {
    "illegal memory access": Verdict.OUT_OF_BOUNDS,
    "not supported on global/shared address space": Verdict.OUT_OF_BOUNDS,
    "misaligned address": Verdict.MISALIGNED,
}


class Card(NamedTuple):
    description: str
    capability: int


class Progress(NamedTuple):
    """The results of the first jobs. If `spoilt`, the last one ruined this process."""

    results: list[list[Observation]]
    spoilt: bool


class Loaded(NamedTuple):
    module: Any
    image: bytes


class SpoiltError(Exception):
    """A kernel has poisoned the context or still runs. The argument is its fault."""


# An error's frames hold the module and the memory. Freeing either would wait for the kernel to end.
_never_freed: list[SpoiltError] = []


def load_driver() -> Any:
    try:
        from pycuda import driver
    except ImportError as error:
        cause = "No NVIDIA driver is installed" if "libcuda." in str(error) else "PyCUDA cannot be loaded"
        raise BrokenEnvironmentError(f"{cause}: {error}") from None
    try:
        driver.init()
    except UnicodeDecodeError:
        # The stub cannot describe its own error, and PyCUDA decodes whatever the pointer held.
        message = "libcuda is the toolkit's stub, not a driver.\nFix: take `stubs` out of LD_LIBRARY_PATH"
        raise BrokenEnvironmentError(message) from None
    except driver.Error as error:
        raise BrokenEnvironmentError(f"The NVIDIA driver does not start: {error}") from None
    return driver


@cache
def connect(index: int) -> tuple[Any, Any, Card]:
    """The driver, with a current context on one GPU, and a stream."""
    driver = load_driver()
    version = driver.get_driver_version()
    cuda = f"CUDA {version // 1000}.{version % 1000 // 10}"
    if version < MIN_DRIVER:
        raise BrokenEnvironmentError(
            f"The NVIDIA driver supports {cuda}, but NVRTC 13.0's code needs CUDA 13.0.\n"
            "Fix: install driver 580 or later, or use --device emulator"
        )
    if not (count := driver.Device.count()):
        raise BrokenEnvironmentError("The NVIDIA driver sees no GPU.")
    index %= count
    try:
        device = driver.Device(index)
        major, minor = device.compute_capability()
        # PyCUDA aborts at a normal exit unless this is popped, but a worker ends by `os._exit` or a signal.
        device.make_context()
        return (
            driver,
            driver.Stream(),
            Card(f"GPU {index}, {device.name()}, driver for {cuda}", 10 * major + minor),
        )
    except driver.Error as error:
        raise BrokenEnvironmentError(f"GPU {index} cannot be used: {error}") from None


def describe_card(index: int) -> Card:
    return connect(index)[2]


def only_kernels(ptx: str, names: Set[str]) -> str:
    """Cut the other kernels out of a module."""
    ptx, kept, start = re.sub(r"//[^\n]*", "", ptx), [], 0
    for head in re.finditer(r"(?:\.\w+\s+)?\.entry\s+([\w$]+)", ptx):
        if head[1] not in names:
            kept.append(ptx[start : head.start()])
            depth = 0
            for brace in BRACE.finditer(ptx, head.end()):
                depth, start = depth + (1 if brace[0] == "{" else -1), brace.end()
                if depth == 0:
                    break
    return "".join(kept) + ptx[start:]


def load(driver: Any, code: str | bytes) -> Loaded | Fault:
    """A loaded module, or the fault for which the driver's own compiler rejects it."""
    image = code.encode() + b"\0" if isinstance(code, str) else code
    try:
        return Loaded(driver.module_from_buffer(image), image)
    except driver.Error as error:
        if "JIT compilation failed" not in str(error):
            raise BrokenEnvironmentError(f"The driver cannot load compiled code: {error}") from None
        return Fault(Verdict.UNSUPPORTED if "too much" in str(error) else Verdict.INTERNAL_ERROR, str(error))


def run_jobs(index: int, module: Module, jobs: Sequence[Job], kernel_seconds: float) -> Progress:
    driver, stream, _ = connect(index)
    batch = load(driver, module.cubin or module.ptx)
    results: list[list[Observation]] = []
    for job in jobs:
        entries = {launch.entry for launch in job.launches}
        loaded = load(driver, only_kernels(module.ptx, entries)) if isinstance(batch, Fault) else batch
        if isinstance(loaded, Fault):
            results.append([Observation(fault=loaded)])
            continue
        runner = Runner(driver, stream, loaded, kernel_seconds)
        results.append(observations := [])
        for run in job.runs:
            try:
                observations.append(runner.observe(job, run))
            except SpoiltError as error:
                _never_freed.append(error)
                observations.append(Observation(fault=error.args[0]))
                return Progress(results, spoilt=True)
            except driver.Error as error:
                raise BrokenEnvironmentError(f"The GPU failed outside a kernel: {error}") from None
            if observations[-1].fault:
                break
    return Progress(results, spoilt=False)


class Runner(NamedTuple):
    driver: Any
    stream: Any
    loaded: Loaded
    kernel_seconds: float

    def observe(self, job: Job, run: Arguments) -> Observation:
        arena = Arena(run, job.scratch)
        allocation = self.driver.mem_alloc(arena.image.nbytes)
        self.driver.memcpy_htod(allocation, arena.image)
        pointers = {name: np.uint64(int(allocation) + span.start) for name, span in arena.spans.items()}
        maps = {}
        for name, tensor_map in job.maps.items():
            try:
                maps[name] = encoded(tensor_map, int(pointers[tensor_map.buffer]))
            except InvalidValueError:
                return Observation(fault=Fault(Verdict.CRASH, f"the driver rejects {name}: {tensor_map}"))
        for launch in job.launches:
            if fault := self.start(launch, {**run, **pointers, **maps}):
                return Observation(fault=fault)
            self.wait(launch)
        after = np.empty_like(arena.image)
        self.driver.memcpy_dtoh(after, allocation)
        return arena.observe(after)

    def start(self, launch: Launch, values: Arguments) -> Fault | None:
        if missing := [name for name in launch.parameters if name not in values]:
            return Fault(Verdict.HARNESS_ERROR, f"{launch.entry} is given no value for {missing[0]!r}")
        try:
            function = self.loaded.module.get_function(launch.entry)
        except self.driver.Error:
            return Fault(Verdict.HARNESS_ERROR, f"the module has no kernel named {launch.entry!r}")
        try:
            # A kernel must opt in once its static and dynamic shared memory together pass 48 KiB.
            if launch.dynamic_shared_bytes:
                limit = self.driver.function_attribute.MAX_DYNAMIC_SHARED_SIZE_BYTES
                function.set_attribute(limit, launch.dynamic_shared_bytes)
            function(
                *self.arguments(launch, values),
                grid=launch.grid,
                block=launch.block,
                shared=launch.dynamic_shared_bytes,
                stream=self.stream,
            )
        except (self.driver.Error, InvalidValueError) as error:
            return Fault(Verdict.UNSUPPORTED, f"the GPU cannot launch {launch.entry}: {error}")
        return None

    def arguments(self, launch: Launch, values: Arguments) -> list[Any]:
        given: list[Any] = [values[name] for name in launch.parameters]
        if any(isinstance(value, np.void) for value in given):
            return [laid_out(self.loaded.image, launch.entry, given)]
        # PyCUDA packs a scalar by its NumPy type, and knows no bf16 or fp8.
        return [value.view(f"u{value.itemsize}") for value in given]

    def wait(self, launch: Launch) -> None:
        """Poll, since nothing interrupts a blocking wait."""
        start = time.monotonic()
        try:
            while not self.stream.is_done():
                if (waited := time.monotonic() - start) > self.kernel_seconds:
                    message = f"{launch.entry} is still running after {self.kernel_seconds:g} s"
                    raise SpoiltError(Fault(Verdict.TIMEOUT, message))
                time.sleep(waited / 10)
        except self.driver.Error as error:
            verdict = next(
                (verdict for text, verdict in FATAL_ERRORS.items() if text in str(error)), Verdict.CRASH
            )
            raise SpoiltError(Fault(verdict, f"{launch.entry} died: {error}")) from None
