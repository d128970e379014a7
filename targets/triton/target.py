"""Triton's CUDA backend: its PTX runs on the emulator, and its cubin on the GPU."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

from tilefuzz.devices.architectures import compute_capability, shared_bytes_limit
from tilefuzz.devices.device import Device, Module
from tilefuzz.devices.emulator.device import Emulator
from tilefuzz.ir.case import Case
from tilefuzz.ir.expressions import Cast
from tilefuzz.ir.inputs import arguments_of
from tilefuzz.ir.outcomes import PTXAS, Observation, Verdict
from tilefuzz.ir.walk import find
from tilefuzz.oracles.expected import expect
from tilefuzz.targets.outside.errors import UnsupportedError, reply_fault
from tilefuzz.targets.outside.process import Compiler, Reply
from tilefuzz.targets.target import Report, Result, Stage, is_sampled
from tilefuzz.targets.triton.base import ENVIRONMENT, OLDEST, TritonSourceTarget, launch_arguments
from tilefuzz.targets.triton.cures import CURES, OPTIONAL_PASSES, Change, change_for
from tilefuzz.targets.triton.export import export
from tilefuzz.targets.triton.jobs import job_for
from tilefuzz.targets.triton.options import CUDA_OPTIONS, DEFAULT_WARPS, Drawn, cuda_options
from tilefuzz.targets.triton.profile import PROFILE
from tilefuzz.targets.triton.style import Style
from tilefuzz.targets.triton.writer import Script

# Triton declines a type that the architecture lacks (language/core.py, `dtype.to_ir`), and a product that is
# too small for its version (language/semantic.py, `dot`). Every other exception is an internal error.
REFUSALS = (r"type \w+ not supported in this architecture", r"Input shapes should have M >= ")
# From here on, Triton holds its casts to 8-bit floats to saturating (python/test/unit/language/
# test_conversions.py, `test_typeconvert_downcast_clamping`).
SATURATING_CAPABILITY = 90
# From here on, Triton has a pass for warp specialisation. It splits one group of four warps.
SPECIALIZING_CAPABILITY = 90


class TritonTarget(TritonSourceTarget):
    name = "triton"
    compiler = Compiler(
        title="Triton",
        module="triton",
        oldest=OLDEST,
        install='pip install ".[triton]"',
        runner=Path(__file__).parent / "runner" / "handlers.py",
        environment=ENVIRONMENT,
    )
    profile = PROFILE
    drawn_options: ClassVar[Drawn] = CUDA_OPTIONS
    has_threads = True
    cures: ClassVar[tuple[str, ...]] = CURES
    refusals: ClassVar[tuple[str, ...]] = REFUSALS

    @classmethod
    def options_for(cls, case: Case) -> Drawn:
        return cuda_options(case)

    def capability(self, case: Case) -> int:
        return compute_capability(self.arch_of(case))

    def warps(self, case: Case) -> int:
        return int(self.option(case, "num_warps", DEFAULT_WARPS))

    def style(self, case: Case) -> Style:
        can_specialize = (
            self.capability(case) >= SPECIALIZING_CAPABILITY and self.warps(case) == DEFAULT_WARPS
        )
        return replace(super().style(case), can_specialize=can_specialize)

    def compile(self, case: Case, script: Script, **how: Any) -> Reply:
        """Compile one kernel for each way in which a launcher would specialise the runs."""
        usual: dict[str, Any] = {
            "capability": self.capability(case),
            "card": self.cuda_device.capability,
            "last": "cubin" if self.device == "gpu" else "ptx",
            "without": [],
        }
        return self.runner.request(
            "compile",
            source=script.text,
            runs=[launch_arguments(case, script, arguments_of(case.kernel, run)) for run in case.inputs],
            options={"num_warps": self.warps(case)},
            **usual | how,
        )

    def build_and_run(self, case: Case, script: Script, without: Collection[str]) -> Result:
        is_watched = is_sampled(script.text) and not without
        reply = self.compile(case, script, without=list(without), watched=is_watched)
        changes = reply.last("changes") or {}
        result = self._run(case, script, reply, self.cuda_device)
        return replace(result, watched=tuple(changes), changed_by=tuple(filter(changes.get, changes)))

    def _run(self, case: Case, script: Script, reply: Reply, device: Device) -> Result:
        if fault := reply_fault(reply, self.refusals):
            return Result(fault=fault, failed_in=reply.running, device=self.device)
        may_saturate = any(cast.dtype.saturates for cast in find(case.kernel, Cast))
        is_older = self.capability(case) < SATURATING_CAPABILITY
        if may_saturate and is_older and any(run.saturated for run in expect(case)):
            raise UnsupportedError(f"Triton does not promise that a cast saturates on {self.arch_of(case)}")
        seen: dict[int, Observation] = {}
        for kernel in reply.all("kernel"):
            if kernel["shared"] > shared_bytes_limit(device.capability):
                # Triton's launcher raises `OutOfResources`.
                raise UnsupportedError("the kernel needs more shared memory than the card has")
            module = Module(kernel["ptx"], bytes.fromhex(kernel["cubin"]) if "cubin" in kernel else None)
            job = job_for(case, script, kernel)
            (observations,) = device.run(module, [job])
            if any(each.fault and each.fault.verdict is Verdict.TIMEOUT for each in observations):
                # Few cases need more trips than the emulator always allows, so only now are they counted.
                (observations,) = device.run(
                    module, [replace(job, steps=max(run.steps for run in expect(case)))]
                )
            # A device stops at the first fault. The runs that it left out show the same.
            observations += observations[-1:] * (len(job.runs) - len(observations))
            seen.update(zip(kernel["runs"], observations, strict=True))
        return Result([seen[position] for position in sorted(seen)], device=self.device)

    def read_stages(self, case: Case) -> Iterator[Stage]:
        """Yield each stage as text alone, with the kernels of all runs one after another."""
        reply = self.compile(case, self.script(case), last="ptx", every_stage=True)
        texts: dict[str, str] = {}
        for stage in reply.all("stage"):
            runs = ", ".join(str(position + 1) for position in stage["runs"])
            texts[stage["name"]] = f"{texts.get(stage['name'], '')}// Run {runs}\n{stage['text']}\n"
        yield from (Stage(name, None, text) for name, text in texts.items())

    def explain(self, case: Case, passes: Callable[[Result], bool]) -> str:
        """Name the first of `cures` that makes the case pass. A pass that did not change it is not tried."""
        if self.device == "gpu" and self.is_cured_without(case, PTXAS, passes):
            return PTXAS
        changes = self.compile(case, self.script(case), last="ptx", watched=True).last("changes") or {}
        bearing = (cure for cure in self.cures if cure not in OPTIONAL_PASSES or changes.get(cure))
        return next((cure for cure in bearing if self.is_cured_without(case, cure, passes)), "")

    def is_cured_without(self, case: Case, blame: str, passes: Callable[[Result], bool]) -> bool | None:
        if blame == PTXAS:
            script = self.script(case)
            reply = self.compile(case, script, last="ptx")
            return passes(self._run(case, script, reply, Emulator(self.arch)))
        if blame not in self.cures:
            return None
        if blame == "constant-one" and all(
            run[s.name] != 1 for run in case.inputs for s in case.kernel.scalars
        ):
            return False
        change = self.change_for(case, blame)
        changed = replace(case, options={self.name: change.options})
        is_same = not change.without and self._recipe(changed) == self._recipe(case)
        return not is_same and passes(self.attempt(changed, change.without))

    def change_for(self, case: Case, cure: str) -> Change:
        """Say how to try one of `cures` on a case."""
        return change_for(cure, case.options.get(self.name, {}), self.capability(case))

    def _recipe(self, case: Case) -> tuple[str, int, int]:
        """Give all that Triton is told about a case, apart from its arguments."""
        return self.source(case), self.capability(case), self.warps(case)

    def export(self, report: Report, stem: str) -> Mapping[str, str]:
        script = self.script(report.case)
        kernels = self.compile(report.case, script, last="ptx").all("kernel")
        ptx = [kernel["ptx"] for kernel in kernels]
        return export(
            report,
            stem,
            script,
            ptx,
            version=self.version,
            warps=self.warps(report.case),
            capability=self.capability(report.case),
            card=self.cuda_device.capability,
        )
