"""TileLang: lowered in its own process. We compile and run its CUDA, and its C++ runs there."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, ClassVar

import numpy as np
from packaging.version import Version

from tilefuzz.devices.architectures import DEFAULT_ARCH, compute_capability
from tilefuzz.devices.nvrtc import Nvrtc
from tilefuzz.ir.case import Case, OptionValue
from tilefuzz.ir.outcomes import CODEGEN, NOWHERE, BrokenEnvironmentError, Fault, Verdict
from tilefuzz.ir.statements import Kernel
from tilefuzz.oracles.compare import observe_stage
from tilefuzz.oracles.expected import expect
from tilefuzz.targets.outside.cuda import Pending, guilty_tool, run_pending
from tilefuzz.targets.outside.errors import UnsupportedError
from tilefuzz.targets.outside.process import Compiler, Reply
from tilefuzz.targets.outside.target import OutsideTarget
from tilefuzz.targets.target import CudaProgram, Report, Result, Settings, Stage
from tilefuzz.targets.tilelang import cuda, remedies
from tilefuzz.targets.tilelang.back_ends import (
    BLACKWELL,
    CPU,
    WEIGHTS,
    arches_for,
    is_cuda,
    lacking_in_release,
    styled_for,
    tvm_target,
)
from tilefuzz.targets.tilelang.export import export
from tilefuzz.targets.tilelang.lowering import is_readable, lower, lowering_stages, script_of
from tilefuzz.targets.tilelang.memory import Memory
from tilefuzz.targets.tilelang.options import SCALAR_OPTIONS, TILE_OPTIONS, options_for
from tilefuzz.targets.tilelang.profile import PROFILE
from tilefuzz.targets.tilelang.refusals import REFUSALS
from tilefuzz.targets.tilelang.remedies import Evidence, Trial
from tilefuzz.targets.tilelang.style import Style
from tilefuzz.targets.tilelang.switches import ALL_SWITCHES, SWITCH_OPTIONS, switched_on, switches_for
from tilefuzz.targets.tilelang.writer import Script
from tilefuzz.targets.tir.errors import tir_fault
from tilefuzz.targets.tir.native import native_result
from tilefuzz.targets.tir.stages import stage_of, with_changes


@dataclass(frozen=True)
class Lowered:
    script: Script
    reply: Reply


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
    drawn_options: ClassVar[Mapping[str, Sequence[OptionValue]]] = {
        **SCALAR_OPTIONS,
        **TILE_OPTIONS,
        "arch": tuple(WEIGHTS),
        **SWITCH_OPTIONS,
    }

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        # These have the headers of tile operations, which would only slow other cases.
        self._tile_nvrtcs: dict[str, Nvrtc] = {}
        # How the cases of the last batch were lowered, so that blame need not lower them again.
        self._lowered: dict[tuple[Kernel, str], Lowered] = {}

    @classmethod
    def options_for(cls, case: Case) -> Mapping[str, Sequence[OptionValue]]:
        return {**options_for(case.kernel), "arch": arches_for(case.kernel), **switches_for(case.kernel)}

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
    def _features(self) -> Reply:
        return self.runner.request("features")

    @cached_property
    def _cpp_folder(self) -> str:
        return self.opened.enter_context(TemporaryDirectory(prefix="tilefuzz-cpp-"))

    def arch_of(self, case: Case) -> str:
        named = self.settings.arch or str(self.option(case, "arch", DEFAULT_ARCH))
        return super().arch_of(case) if is_cuda(named) else named

    @property
    def device(self) -> str:
        return self._device_for(self.settings.arch or str(self.settings.options.get("arch", DEFAULT_ARCH)))

    def device_of(self, case: Case) -> str:
        return self._device_for(self.arch_of(case))

    def _device_for(self, arch: str) -> str:
        if is_cuda(arch):
            return self.cuda_device.name
        return "cpu" if arch == CPU and self._features.last("cpp_compiler") else NOWHERE

    def trial(self, case: Case) -> Trial:
        arch, options = self.arch_of(case), case.options.get(self.name, {})
        if lacking := lacking_in_release(case.kernel, arch, self.version):
            raise UnsupportedError(f"this version of TileLang has no {lacking}")
        language, configs = frozenset(self._features.last("language")), self._features.last("configs")
        style = replace(
            self.styled(case, Style()),
            named={key: value for key, value in options.items() if "." in key},
            release=Version(self.version).release,
            language=language,
            has_epochs="reducer_init" in language,
            has_scheduler="tl.enable_auto_warp_specialization" in configs,
        )
        # An older version lacks some switches.
        asked = switched_on(options, case.kernel, on_cpu=arch == CPU)
        drawn = frozenset(name for name in asked if ALL_SWITCHES[name].key in configs)
        is_watched = self.settings.watches_all
        return Trial(styled_for(style, arch, case.kernel), arch, drawn=drawn, is_watched=is_watched)

    def script(self, case: Case) -> Script:
        return script_of(case, self.trial(case))

    def build(self, case: Case, tag: int, skip_refused: bool) -> Result | Pending:
        trial = self.trial(case)
        if is_cuda(trial.arch):
            # It comes first, so that an architecture that TileLang lacks is not taken for the case's fault.
            self._nvrtc_of(case, trial.arch)
        lowered = self._lowered[self._key(case)] = self._lower(case, trial, script_of(case, trial))
        return self._built(case, lowered, tag)

    def run(self, cases: Sequence[Case], *, skip_refused: bool = False) -> list[Result]:
        self._lowered.clear()
        results = super().run(cases, skip_refused=skip_refused)
        return [
            self._finished(case, lowered, result)
            if (lowered := self._lowered.get(self._key(case)))
            else result
            for case, result in zip(cases, results, strict=True)
        ]

    def build_until(self, case: Case, name: str) -> Result | None:
        # NVRTC and the C++ compiler count as code generation too.
        if name in ("", CODEGEN):
            return None
        trial = self.trial(case)
        try:
            source = script_of(case, trial).text
        except UnsupportedError:
            return Result()
        reply = self.runner.request("build_until", source=source, target=tvm_target(trial.arch), last=name)
        return native_result(case.kernel, reply, tir_fault(reply, case.kernel, REFUSALS))

    def _key(self, case: Case) -> tuple[Kernel, str]:
        return case.kernel, repr(case.options)

    def _lower(self, case: Case, trial: Trial, script: Script) -> Lowered:
        native: dict[str, Any] = {}
        if self.device_of(case) == "cpu":
            runs = map(Memory(case.kernel, script.strides).encoded, case.inputs)
            native = {"runs": list(runs), "folder": self._cpp_folder}
        return Lowered(script, lower(self.runner, case, trial, script, **native))

    def _built(self, case: Case, lowered: Lowered, tag: int) -> Result | Pending:
        reply, arch = lowered.reply, self.arch_of(case)
        result = native_result(case.kernel, reply, tir_fault(reply, case.kernel, REFUSALS), _as_bytes)
        if result.fault:
            return result
        last = stage_of(reply.last("stage")) if reply.all("stage") else None
        result = with_changes(replace(result, last_stage=last if last and last.kernel else None), reply)
        if not is_cuda(arch):
            return result
        if problem := cuda.shared_memory_problem(arch, reply.last("launches")):
            return Result(fault=Fault(Verdict.UNSUPPORTED, problem))
        code = reply.last("code")
        code = cuda.with_nvcc_limits(code) if self.option(case, "nvcc_limits", False) else code
        memory = Memory(case.kernel, lowered.script.strides)
        source, job = cuda.batched(case, memory, code, reply.last("launches"), tag)
        return Pending(result, CudaProgram(self._nvrtc_of(case, arch), source, job), cuda.unit_of(code))

    def _finished(self, case: Case, lowered: Lowered, result: Result) -> Result:
        """Give the buffers as the case has them. Blackwell's code may be more than the emulator can run."""
        arch = self.arch_of(case)
        faults = {seen.fault.verdict for seen in result.observations if seen.fault}
        is_new = result.device == "emulator" and compute_capability(arch) >= BLACKWELL
        if is_new and faults == {Verdict.UNSUPPORTED} and len(result.observations) == 1:
            return replace(result, observations=(), device=NOWHERE)
        return Memory(case.kernel, lowered.script.strides).gathered(result)

    def _ran(self, case: Case, lowered: Lowered) -> Result:
        """Run one case. Where no device can, its last stage stands in, so that blame can tell a cure."""
        (result,) = run_pending([self._built(case, lowered, 0)], lambda: self.cuda_device)
        result = self._finished(case, lowered, replace(result, device=self.device_of(case)))
        if result.device == NOWHERE and result.last_stage and result.last_stage.kernel:
            return Result(observe_stage(expect(case), result.last_stage.kernel), device="stage")
        return result

    def read_stages(self, case: Case) -> Iterator[Stage]:
        if is_readable(case):
            return lowering_stages(self.runner, case, self.trial(case))
        return iter([Stage("frontend", None, self.script(case).text)])

    def listings(self, case: Case) -> Iterator[Stage]:
        with suppress(UnsupportedError):
            for sent in lower(self.runner, case, self.trial(case), stages="every").all("stage"):
                yield Stage(sent["name"], None, sent["text"])

    def explain(self, case: Case, passes: Callable[[Result], bool]) -> str:
        trial = self.trial(case)
        wrong = self._lowered.get(self._key(case)) or self._lower(case, trial, script_of(case, trial))
        if is_cuda(trial.arch) and (is_readable(case) or self.device_of(case) == "gpu"):
            memory = Memory(case.kernel, wrong.script.strides)
            if tool := guilty_tool(
                case, self._ran(case, wrong), lambda result: passes(memory.gathered(result))
            ):
                return tool
        if is_readable(case):
            return ""
        reply = wrong.reply
        evidence = Evidence(
            wrong.script.text, reply.last("code") or "", reply.last("changed_by") or (), trial.drawn
        )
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
            script = script_of(case, trial)
            if trial.skipped or trial.switches or script.text != wrong.script:
                lowered = self._lower(case, trial, script)
                return None if lowered.reply.last("code") == wrong.code else self._ran(case, lowered)
        return None

    def export(self, report: Report, stem: str) -> Mapping[str, str]:
        return export(report, stem, self.trial(report.case), self.runner)


def _as_bytes(kernel: Kernel, encoded: Mapping[str, str]) -> dict[str, Any]:
    return {name: np.frombuffer(bytes.fromhex(text), np.uint8) for name, text in encoded.items()}
