"""TileLang: lowered to CUDA in its own process, and then compiled and run by us."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, ClassVar

from tilefuzz.devices.device import Job
from tilefuzz.devices.nvrtc import Nvrtc
from tilefuzz.generators.profile import Construct, Profile
from tilefuzz.ir.case import Case, OptionValue
from tilefuzz.ir.outcomes import BrokenEnvironmentError, Fault, Verdict
from tilefuzz.targets.outside.cuda import build_and_run, with_outcome
from tilefuzz.targets.outside.errors import UnsupportedError
from tilefuzz.targets.outside.process import Compiler, Reply
from tilefuzz.targets.outside.target import OutsideTarget
from tilefuzz.targets.target import Report, Result, Settings, Stage
from tilefuzz.targets.tilelang import cuda
from tilefuzz.targets.tilelang.export import export
from tilefuzz.targets.tilelang.refusals import REFUSALS
from tilefuzz.targets.tilelang.style import Style
from tilefuzz.targets.tilelang.writer import Script, write
from tilefuzz.targets.tir.errors import tir_fault
from tilefuzz.targets.tir.options import SPELLINGS
from tilefuzz.targets.tir.stages import signature, stage_kernel


class TileLangTarget(OutsideTarget):
    name = "tilelang"
    compiler = Compiler(
        title="TileLang",
        module="tilelang",
        oldest="0.1.12",
        install='pip install ".[tilelang]"',
        runner=Path(__file__).parent / "runner" / "handlers.py",
        environment={"TILELANG_DISABLE_CACHE": "1", "TVM_TRACEBACK_LIMIT": "0"},
    )
    profile = Profile(without=frozenset({Construct.SCHEDULES, Construct.COPIES}))
    drawn_options: ClassVar[Mapping[str, Sequence[OptionValue]]] = {
        "threads": (32, 8, 48, 64, 128),
        "copies": (False, True),
        "fragments": (False, True),
        "staged": (False, True),
        # Few kernels with a parallel loop of int64 get through layout inference.
        "int32_loops": (False, True, True, True),
        "simple_vectors": (False, True),
        "no_restrict": (False, True),
        **SPELLINGS,
    }

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._nvrtc: Nvrtc | None = None

    @property
    def device(self) -> str:
        return self.cuda_device.name

    @property
    def nvrtc(self) -> Nvrtc:
        if self._nvrtc is None:
            reply = self.runner.request("headers", arch=self.arch)
            if reply.fault:
                cause = reply.fault.message.strip().splitlines()[-1]
                raise BrokenEnvironmentError(f"TileLang cannot lower for {self.arch}: {cause}")
            self._nvrtc = cuda.compiler_for(self.arch, reply.last("prelude"), reply.last("directories"))
            self.opened.callback(self._nvrtc.close)
        return self._nvrtc

    def script(self, case: Case) -> Script:
        chosen: dict[str, Any] = {
            key: self.option(case, key, value) for key, value in asdict(Style()).items()
        }
        return write(case, Style(**chosen))

    def source(self, case: Case) -> str:
        try:
            return self.script(case).text
        except UnsupportedError as error:
            return f"# TileLang cannot express this case: {error}\n"

    def run(self, cases: Sequence[Case], *, skip_refused: bool = False) -> list[Result]:
        nvrtc = self.nvrtc
        results: list[Result] = []
        sources: dict[int, str] = {}
        jobs: list[Job] = []
        for position, case in enumerate(cases):
            try:
                reply = self.lower(case, self.arch)
            except UnsupportedError as error:
                results.append(Result(fault=Fault(Verdict.UNSUPPORTED, str(error)), device=self.device))
                continue
            results.append(self._lowered(case, reply))
            if not results[-1].fault:
                sources[position], job = cuda.batched(
                    case, reply.last("cuda"), reply.last("launches"), position
                )
                jobs.append(job)
        outcomes = build_and_run(nvrtc, self.cuda_device, list(sources.values()), jobs)
        for position, outcome in zip(sources, outcomes, strict=True):
            results[position] = with_outcome(results[position], outcome)
        return results

    def stages(self, case: Case, arch: str = "") -> Iterator[Stage]:
        try:
            reply = self.lower(case, arch or self.arch, every_stage=True)
        except UnsupportedError:
            return iter(())
        return map(_stage, reply.all("stage"))

    def export(self, report: Report, stem: str) -> Mapping[str, str]:
        return export(self, report, stem)

    def lower(self, case: Case, arch: str, *, every_stage: bool = False) -> Reply:
        return self.runner.request(
            "build",
            source=self.script(case).text,
            parameters=signature(case.kernel),
            arch=arch,
            every_stage=every_stage,
        )

    def _lowered(self, case: Case, reply: Reply) -> Result:
        if fault := tir_fault(reply, case.kernel, REFUSALS):
            return Result(fault=fault, failed_in=reply.running, device=self.device)
        if problem := cuda.shared_memory_problem(self.arch, reply.last("launches")):
            return Result(fault=Fault(Verdict.UNSUPPORTED, problem), device=self.device)
        last = _stage(reply.last("stage"))
        return Result(device=self.device, last_stage=last if last.kernel else None)

    @property
    def compiler_cpu_seconds(self) -> float:
        return super().compiler_cpu_seconds + (self._nvrtc.cpu_seconds if self._nvrtc else 0.0)


def _stage(sent: Mapping[str, Any]) -> Stage:
    return Stage(sent["name"], stage_kernel(sent["text"]), sent["script"])
