"""TileLang: lowered to CUDA in its own process, and then compiled and run by us."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import ClassVar

from tilefuzz.devices.architectures import compute_capability
from tilefuzz.devices.nvrtc import Nvrtc
from tilefuzz.ir.case import Case, OptionValue
from tilefuzz.ir.outcomes import BrokenEnvironmentError, Fault, Verdict
from tilefuzz.ir.statements import Kernel
from tilefuzz.targets.outside.cuda import Pending, guilty_tool, run_pending
from tilefuzz.targets.outside.errors import UnsupportedError
from tilefuzz.targets.outside.process import Compiler, Reply
from tilefuzz.targets.outside.target import OutsideTarget
from tilefuzz.targets.target import CudaProgram, Report, Result, Settings, Stage
from tilefuzz.targets.tilelang import cuda, remedies
from tilefuzz.targets.tilelang.export import export
from tilefuzz.targets.tilelang.lowering import is_readable, lower, lowering_stages
from tilefuzz.targets.tilelang.options import SCALAR_OPTIONS, TILE_OPTIONS, options_for
from tilefuzz.targets.tilelang.profile import PROFILE
from tilefuzz.targets.tilelang.refusals import REFUSALS
from tilefuzz.targets.tilelang.remedies import Evidence, Trial
from tilefuzz.targets.tilelang.style import Style
from tilefuzz.targets.tilelang.writer import Script, write
from tilefuzz.targets.tir.errors import tir_fault
from tilefuzz.targets.tir.stages import stage_of, with_changes

HOPPER = 90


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
    profile = PROFILE
    drawn_options: ClassVar[Mapping[str, Sequence[OptionValue]]] = {**SCALAR_OPTIONS, **TILE_OPTIONS}

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        # These have the headers of tile operations, which would only slow other cases.
        self._tile_nvrtcs: dict[str, Nvrtc] = {}
        # How the tile cases of the last batch were lowered, so that blame need not lower them again.
        self._replies: dict[tuple[Kernel, str], Reply] = {}

    @classmethod
    def options_for(cls, case: Case) -> Mapping[str, Sequence[OptionValue]]:
        return options_for(case.kernel)

    def open_nvrtc_for(self, arch: str) -> Nvrtc:
        return self._open_nvrtc(arch, for_tiles=False)

    def _open_nvrtc(self, arch: str, *, for_tiles: bool) -> Nvrtc:
        reply = self.runner.request("headers", arch=arch)
        if reply.fault:
            cause = reply.fault.message.strip().splitlines()[-1]
            raise BrokenEnvironmentError(f"TileLang cannot lower for {arch}: {cause}")
        directories = reply.last("directories")
        more = cuda.tile_headers(arch, directories) if for_tiles else ""
        return cuda.compiler_for(arch, reply.last("prelude") + more, directories)

    def _nvrtc_of(self, case: Case, arch: str) -> Nvrtc:
        if is_readable(case):
            return self.nvrtc_for(arch)
        if arch not in self._tile_nvrtcs:
            self._tile_nvrtcs[arch] = self.opened.enter_context(
                closing(self._open_nvrtc(arch, for_tiles=True))
            )
        return self._tile_nvrtcs[arch]

    @property
    def compiler_cpu_seconds(self) -> float:
        return super().compiler_cpu_seconds + sum(each.cpu_seconds for each in self._tile_nvrtcs.values())

    @cached_property
    def _features(self) -> Mapping[str, bool]:
        features: Mapping[str, bool] = self.runner.request("features").last("features")
        return features

    def style(self, case: Case) -> Style:
        if is_readable(case):
            return self.styled(case, Style())
        return replace(
            self.styled(case, Style()),
            named={key: value for key, value in case.options.get(self.name, {}).items() if "." in key},
            has_tma=compute_capability(self.arch_of(case)) >= HOPPER,
            has_epochs=self._features["epochs"],
            has_scheduler=self._features["scheduler"],
        )

    def trial(self, case: Case) -> Trial:
        return Trial(self.style(case), self.arch_of(case))

    def script(self, case: Case) -> Script:
        return write(case, self.style(case))

    def build(self, case: Case, tag: int, skip_refused: bool) -> Result | Pending:
        trial = self.trial(case)
        # This comes first, so that an architecture that TileLang lacks is not taken for a fault of the case.
        nvrtc = self._nvrtc_of(case, trial.arch)
        reply = lower(self.runner, case, trial)
        if not is_readable(case):
            self._replies[self._key(case)] = reply
        return self._built(case, reply, nvrtc, tag)

    def run(self, cases: Sequence[Case], *, skip_refused: bool = False) -> list[Result]:
        self._replies.clear()
        return super().run(cases, skip_refused=skip_refused)

    def _key(self, case: Case) -> tuple[Kernel, str]:
        return case.kernel, repr(case.options)

    def _built(self, case: Case, reply: Reply, nvrtc: Nvrtc, tag: int) -> Result | Pending:
        if fault := tir_fault(reply, case.kernel, REFUSALS):
            return Result(fault=fault, failed_in=reply.running)
        if problem := cuda.shared_memory_problem(nvrtc.arch, reply.last("launches")):
            return Result(fault=Fault(Verdict.UNSUPPORTED, problem))
        last = stage_of(reply.last("stage")) if reply.all("stage") else None
        code = reply.last("cuda")
        code = cuda.with_nvcc_limits(code) if self.option(case, "nvcc_limits", False) else code
        source, job = cuda.batched(case, code, reply.last("launches"), tag)
        result = Result(last_stage=last if last and last.kernel else None)
        return Pending(with_changes(result, reply), CudaProgram(nvrtc, source, job))

    def _ran(self, case: Case, reply: Reply) -> Result:
        built = self._built(case, reply, self._nvrtc_of(case, self.arch_of(case)), 0)
        return replace(run_pending([built], lambda: self.cuda_device)[0], device=self.device)

    def read_stages(self, case: Case) -> Iterator[Stage]:
        if is_readable(case):
            return lowering_stages(self.runner, case, self.trial(case))
        return iter([Stage("frontend", None, self.script(case).text)])

    def explain(self, case: Case, passes: Callable[[Result], bool]) -> str:
        if is_readable(case):
            return super().explain(case, passes)
        trial = self.trial(case)
        wrong = self._replies.get(self._key(case)) or lower(self.runner, case, trial)
        if self.device == "gpu" and (tool := guilty_tool(case, self._ran(case, wrong), passes)):
            return tool
        evidence = Evidence(self.script(case).text, wrong.last("cuda") or "", wrong.last("changed_by") or ())
        return remedies.cure(trial, evidence, lambda other: self._tried(case, other, evidence), passes)

    def is_cured_without(self, case: Case, blame: str, passes: Callable[[Result], bool]) -> bool | None:
        if is_readable(case) or blame not in remedies.BLAMES:
            return None
        result = self._tried(
            case, remedies.without(self.trial(case), blame), Evidence(self.script(case).text)
        )
        return result is not None and passes(result)

    def _tried(self, case: Case, trial: Trial, wrong: Evidence) -> Result | None:
        """Run a case in another way, unless that cannot be written or comes to the same as the wrong one."""
        with suppress(UnsupportedError):
            if trial.skipped or trial.switches or write(case, trial.style).text != wrong.script:
                reply = lower(self.runner, case, trial)
                return None if reply.last("cuda") == wrong.cuda else self._ran(case, reply)
        return None

    def export(self, report: Report, stem: str) -> Mapping[str, str]:
        return export(report, stem, self.trial(report.case), self.runner)
