"""The built-in compiler as a target: schedule, lower, write CUDA, build with NVRTC, and run."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import cached_property
from importlib import metadata

from tilefuzz import compiler, transforms
from tilefuzz.compiler.cuda.program import Program, prelude
from tilefuzz.compiler.errors import RefusedError
from tilefuzz.compiler.faults.catalog import FAULTS, planted
from tilefuzz.compiler.passes.map_threads import DEFAULT_THREADS, MOST_THREADS
from tilefuzz.compiler.pipeline import PASS_NAMES, Compilation
from tilefuzz.devices.device import Device, Job, Launch
from tilefuzz.devices.nvrtc import Nvrtc
from tilefuzz.devices.select import open_device
from tilefuzz.generators.profile import LOOP_TILES, Feature, Profile
from tilefuzz.ir.case import Case, CaseError, Options
from tilefuzz.ir.dtypes import SOURCE_TYPES
from tilefuzz.ir.inputs import arguments_of
from tilefuzz.ir.limits import LOOP_STEPS
from tilefuzz.ir.outcomes import Fault, Verdict
from tilefuzz.oracles.allocation import Cache
from tilefuzz.targets.outside.cuda import Pending, guilty_tool, run_pending
from tilefuzz.targets.target import CudaProgram, Result, Settings, Stage, Target, UsageError

FEATURES = frozenset(Feature) - {Feature.TUNING_STEPS}


class BuiltinTarget(Target):
    name = "builtin"
    profile = Profile(SOURCE_TYPES, tiles=LOOP_TILES, atomics=True, features=FEATURES)
    # How many threads a `parallel` loop gets at most. Small counts make even small loops take turns.
    drawn_options = {"threads": (DEFAULT_THREADS, 32, 1, 4, 7, 33, 96)}  # noqa: RUF012
    batch_size = 32

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        for plant in settings.plants:
            if plant not in FAULTS:
                raise UsageError(f"there is no fault {plant!r} to plant; the faults are {', '.join(FAULTS)}")
        self._cpu_seconds = 0.0
        self._opened = ExitStack()

    @cached_property
    def version(self) -> str:
        return metadata.version("tilefuzz")

    @property
    def files(self) -> Sequence[str]:
        return [*super().files, *compiler.__path__, *transforms.__path__]

    @property
    def device(self) -> str:
        return self._device.name

    @property
    def compiler_cpu_seconds(self) -> float:
        return self._cpu_seconds

    @cached_property
    def _device(self) -> Device:
        device = open_device(self.settings.device, self.settings.arch, self.settings.gpu_index)
        return self._opened.enter_context(closing(device))

    @cached_property
    def nvrtc(self) -> Nvrtc:
        return self._opened.enter_context(closing(Nvrtc(self._device.arch, prelude=prelude())))

    def check_options(self, options: Options) -> None:
        super().check_options({key: value for key, value in options.items() if key != "threads"})
        threads = options.get("threads", DEFAULT_THREADS)
        if type(threads) is not int or not 1 <= threads <= MOST_THREADS:
            raise UsageError(f"threads must be a number from 1 to {MOST_THREADS}, not {threads!r}")

    def run(self, cases: Sequence[Case], *, skip_refused: bool = False) -> list[Result]:
        batch: list[Result | Pending] = []
        for position, case in enumerate(cases):
            result, program = self._lower(case, f"kernel{position}", skip_refused)
            result = replace(result, device=self.device)
            cuda = program and CudaProgram(self.nvrtc, program.text, job_of(case, program))
            batch.append(Pending(result, cuda) if cuda else result)
        before = self.nvrtc.cpu_seconds
        results = run_pending(batch, lambda: self._device)
        self._cpu_seconds += self.nvrtc.cpu_seconds - before
        return results

    def source(self, case: Case) -> str:
        result, program = self._lower(case, "kernel", skip_refused=False)
        return f"{prelude()}\n{program.text}" if program else f"// No CUDA: {result.failed_in} failed.\n"

    def cuda_program(self, case: Case) -> CudaProgram | None:
        _, program = self._lower(case, "kernel", skip_refused=False)
        return CudaProgram(self.nvrtc, program.text, job_of(case, program)) if program else None

    def stages(self, case: Case) -> Iterator[Stage]:
        compilation = self._start(case, skip_refused=False)
        while True:
            try:
                with self._compiling():
                    if not compilation.advance():
                        return
            except Exception:  # `run` reports it. Here the stages just end.
                return
            yield Stage(compilation.running, compilation.kernel)

    def explain(self, case: Case, passes: Callable[[Result], bool]) -> str:
        return guilty_tool(case, self.run([case])[0], passes)

    def close(self) -> None:
        self._opened.close()

    @contextmanager
    def _compiling(self) -> Iterator[None]:
        start = time.process_time()
        try:
            with planted(self.settings.plants):
                yield
        finally:
            self._cpu_seconds += time.process_time() - start

    def _start(self, case: Case, skip_refused: bool) -> Compilation:
        self.check_options(case.options.get(self.name, {}))
        return compilation_of(case, skip_refused, self.name)

    def _lower(self, case: Case, name: str, skip_refused: bool) -> tuple[Result, Program | None]:
        compilation, program = self._start(case, skip_refused), None
        try:
            with self._compiling():
                program = compilation.finish(name)
            result = Result(last_stage=Stage(compilation.made_by, compilation.kernel))
        except Exception as error:  # Whatever the compiler under test raises is a result, not our failure.
            result = Result(fault=fault_of(error), failed_in=compilation.running)
        skipped, changed_by = tuple(compilation.skipped_steps), tuple(compilation.changed_by)
        result = replace(result, caches=caches_of(compilation), skipped_steps=skipped)
        return replace(result, changed_by=changed_by, watched=PASS_NAMES), program


def compilation_of(case: Case, skip_refused: bool, target: str = BuiltinTarget.name) -> Compilation:
    threads = case.options.get(target, {}).get("threads", DEFAULT_THREADS)
    return Compilation(case.kernel, case.schedule, int(threads), skip_refused)


def caches_of(compilation: Compilation) -> list[Cache]:
    return [Cache(op, before, new.block, new.buffer, new.elements) for op, before, new in compilation.caches]


def fault_of(error: Exception) -> Fault:
    if isinstance(error, RefusedError):
        return Fault(Verdict.REFUSED, str(error))
    if isinstance(error, CaseError):
        return Fault(Verdict.INTERNAL_ERROR, f"the verifier failed: {error.message}")
    return Fault(Verdict.INTERNAL_ERROR, f"{type(error).__name__}: {error}")


def job_of(case: Case, program: Program) -> Job:
    launches = tuple(
        Launch(function.name, function.parameters, (function.blocks, 1, 1), (function.threads, 1, 1))
        for function in program.functions
    )
    runs = [arguments_of(case.kernel, run) for run in case.inputs]
    # Every loop that the compiler writes is counted, so none should be taken for an endless one.
    return Job(launches, runs, program.scratch, 4 * LOOP_STEPS)
