"""Apache TVM: S-TIR and its schedule steps, through LLVM on the CPU or through CUDA on a device."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, ClassVar

from tilefuzz.devices.nvrtc import Nvrtc
from tilefuzz.ir.case import Case, OptionValue
from tilefuzz.ir.outcomes import Fault, Observation, Verdict
from tilefuzz.ir.schedules import without_steps
from tilefuzz.ir.statements import Call, Kernel
from tilefuzz.ir.walk import find
from tilefuzz.oracles.compare import judge_stage
from tilefuzz.oracles.expected import expect
from tilefuzz.targets.outside.cuda import Pending
from tilefuzz.targets.outside.errors import UnsupportedError
from tilefuzz.targets.outside.process import Compiler
from tilefuzz.targets.outside.target import OutsideTarget, encoded_run
from tilefuzz.targets.target import CudaProgram, Report, Result, Settings, Stage, is_sampled
from tilefuzz.targets.tir.errors import tir_fault
from tilefuzz.targets.tir.stages import signature, stage_kernel, stage_of
from tilefuzz.targets.tvm import cuda, dialect, launches, threads
from tilefuzz.targets.tvm.control import as_plain_loops
from tilefuzz.targets.tvm.export import export, simplest_reproducer
from tilefuzz.targets.tvm.numerics import require_defined_numerics
from tilefuzz.targets.tvm.profile import PROFILE, lacked_by, needs_cuda
from tilefuzz.targets.tvm.refusals import INAPPLICABLE, NESTED_PARALLEL, REFUSALS
from tilefuzz.targets.tvm.results import Attempt, result_of
from tilefuzz.targets.tvm.script import Script, write
from tilefuzz.targets.tvm.style import DRAWN, PLAIN


class TvmTarget(OutsideTarget):
    name = "tvm"
    compiler = Compiler(
        title="TVM",
        module="tvm",
        oldest="0.25",
        install='pip install ".[tvm]"',
        runner=Path(__file__).parent / "runner" / "handlers.py",
        # One thread makes runs repeatable, and a backtrace costs more than the rest of a refused step.
        environment={"TVM_NUM_THREADS": "1", "TVM_BIND_THREADS": "0", "TVM_TRACEBACK_LIMIT": "0"},
    )
    profile = PROFILE
    drawn_options: ClassVar[Mapping[str, Sequence[OptionValue]]] = DRAWN

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        # NVRTC takes long to load, but a device or an architecture that the user names has to work at once.
        if settings.device == "gpu" or settings.arch:
            _ = self.cuda_device, self.nvrtc

    @classmethod
    def options_for(cls, case: Case) -> Mapping[str, Sequence[OptionValue]]:
        """Draw a back end that has the case's functions, if one has, and `macros` only if it has calls."""
        able = [backend for backend in DRAWN["backend"] if not lacked_by(str(backend), case.kernel)]
        options = {key: values for key, values in DRAWN.items() if key != "macros" or find(case.kernel, Call)}
        return options | {"backend": able or DRAWN["backend"]}

    def open_nvrtc(self) -> Nvrtc:
        return cuda.compiler_for(self.arch)

    @property
    def device(self) -> str:
        return self.cuda_device.name if self.settings.options.get("backend") == "cuda" else "cpu"

    def device_of(self, case: Case) -> str:
        return self.cuda_device.name if self.uses_cuda(case) else "cpu"

    def uses_cuda(self, case: Case) -> bool:
        """Tell whether a case goes through CUDA. One that the CPU cannot run does, whatever its options."""
        return self.option(case, "backend", "llvm") == "cuda" or needs_cuda(case.kernel)

    def backend(self, case: Case) -> dict[str, str]:
        """Describe the case's backend as a TVM target."""
        return {"kind": "cuda", "arch": self.arch} if self.uses_cuda(case) else {"kind": "llvm"}

    def script(self, case: Case, dropped: Collection[int] = ()) -> Script:
        on_cuda = self.uses_cuda(case)
        if lacked := lacked_by(self.backend(case)["kind"], case.kernel):
            raise UnsupportedError(f"it has {lacked}")
        case = as_plain_loops(case)
        case, whole = replace(case, schedule=without_steps(case.schedule, dropped)), case.schedule
        kept = set(map(id, case.schedule))
        positions = [position for position, step in enumerate(whole) if id(step) in kept]
        case = threads.for_cuda(case) if on_cuda else replace(case, kernel=dialect.for_cpu(case.kernel))
        steps = dict(zip(positions, case.schedule, strict=True))
        style = self.styled(case, PLAIN)
        kernel = dialect.legalize(case, style, cuda=on_cuda)
        return write(kernel, steps, cuda=on_cuda, style=style)

    def build(self, case: Case, tag: int, skip_refused: bool) -> Result | Pending:
        require_defined_numerics(case, self.arch if self.uses_cuda(case) else None)
        attempt = self._skipping_attempt(case) if skip_refused else self._attempt(case)
        result = result_of(case, attempt)
        if result.fault or not self.uses_cuda(case):
            return result
        if attempt.mapping_problem:
            # A race on the device would not be TVM's fault, so only the schedule's own result is judged.
            scheduled = Stage("schedule", stage_kernel(attempt.reply.last("scheduled")))
            return _unlaunched(replace(result, last_stage=scheduled), attempt.mapping_problem)
        source, host = attempt.reply.last("cuda"), attempt.reply.last("host")
        try:
            program = cuda.program(case, source, host, attempt.script, tag)
        except UnsupportedError as error:
            # What was built and cannot be launched may still be wrong in its last stage.
            return _unlaunched(result, str(error))
        return Pending(result, CudaProgram(self.nvrtc, program.source, program.job), unit=program.header)

    def run(self, cases: Sequence[Case], *, skip_refused: bool = False) -> list[Result]:
        results = super().run(cases, skip_refused=skip_refused)
        return [cuda.with_elements(case.kernel, result) for case, result in zip(cases, results, strict=True)]

    def explain(self, case: Case, passes: Callable[[Result], bool]) -> str:
        return super().explain(case, lambda result: passes(cuda.with_elements(case.kernel, result)))

    def read_stages(self, case: Case) -> Iterator[Stage]:
        program = _program(case, self.script(case))
        # A caller that stops at a schedule step does not pay for lowering.
        for target in (None, self.backend(case)):
            reply = self.runner.request("stages", **program, target=target)
            yield from map(stage_of, reply.all("stage"))
            if reply.fault or reply.all("error"):
                return

    def export(self, report: Report, stem: str) -> Mapping[str, str]:
        reproducer = simplest_reproducer(self, report, on_cuda=self.uses_cuda(report.case))
        case = reproducer.case
        return export(report, stem, reproducer, self.script(case), self.backend(case), self.version)

    def _skipping_attempt(self, case: Case, dropped: Collection[int] = ()) -> Attempt:
        """Leave out the steps that TVM refuses, and those that it takes on trust if they are not sound."""
        try:
            attempt = self._attempt(case, skip_refused=True, dropped=dropped)
        except UnsupportedError as error:
            op = "software_pipeline" if str(error).startswith("software_pipeline") else "bind"
            trusted = {n for n, step in enumerate(case.schedule) if step.op == op}
            if trusted.issubset(dropped):
                raise
            return self._skipping_attempt(case, trusted.union(dropped))
        # The steps bear on how the kernel is written, and the result has to be that of the steps that remain.
        if attempt.skipped and self.script(case, attempt.skipped).function != attempt.script.function:
            return self._attempt(case, skip_refused=True, dropped=attempt.skipped)
        return attempt

    def _attempt(self, case: Case, skip_refused: bool = False, dropped: Collection[int] = ()) -> Attempt:
        script = self.script(case, dropped)
        if script.unwritten and not skip_refused:
            raise UnsupportedError(next(iter(script.unwritten.values())))
        on_cuda = self.uses_cuda(case)
        reply = self.runner.request(
            "compile_and_run",
            **_program(case, script),
            target=self.backend(case),
            skip="|".join([*REFUSALS, f"^{INAPPLICABLE}"]) if skip_refused else None,
            runs=[] if on_cuda else [encoded_run(case.kernel, run) for run in case.inputs],
            watch=self.settings.watches_all or is_sampled(script.function),
        )
        if declined := reply.last("declined"):
            raise UnsupportedError(declined)
        taken = {call.position for call in script.calls}.difference(reply.all("skipped"))
        problem = None
        if reply.all("scheduled"):
            scheduled = stage_kernel(reply.last("scheduled"))
            if on_cuda:
                problem = _checked_mapping(case, scheduled)
            elif scheduled:
                _require_no_nested_parallel(case, scheduled)
            elif (fault := tir_fault(reply, case.kernel, REFUSALS)) and NESTED_PARALLEL in fault.message:
                # A kernel that cannot be read back leaves it to TVM to notice the nesting.
                raise UnsupportedError(launches.ONE_LEVEL)
        return Attempt(script, reply, frozenset(range(len(case.schedule))) - taken, problem)


def _unlaunched(result: Result, reason: str) -> Result:
    return replace(result, observations=[Observation(fault=Fault(Verdict.UNSUPPORTED, reason))])


def _program(case: Case, script: Script) -> dict[str, Any]:
    return {
        "script": asdict(script) | {"definitions": script.definitions},
        "signature": signature(case.kernel),
    }


def _checked_mapping(case: Case, scheduled: Kernel | None) -> str | None:
    """Reject a schedule that spreads a kernel over threads in a way for which TVM promises nothing.

    If the schedule itself went wrong, that is TVM's fault whatever the mapping, so the problem is returned.
    """
    if scheduled is None:
        raise UnsupportedError("the scheduled kernel cannot be read, so its thread mapping cannot be checked")
    expected = expect(case)
    if (problem := launches.mapping_problem(scheduled, expected)) and not judge_stage(expected, scheduled):
        raise UnsupportedError(problem)
    return problem


def _require_no_nested_parallel(case: Case, scheduled: Kernel) -> None:
    if (problem := launches.nesting_problem(scheduled)) and not judge_stage(expect(case), scheduled):
        raise UnsupportedError(problem)
