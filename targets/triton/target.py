"""Triton's back ends. The PTX runs on the emulator and the cubin on the GPU, and AMD's code is only built."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

from packaging.version import Version

from tilefuzz.devices.architectures import AMD_ARCHES, shared_bytes_limit
from tilefuzz.devices.device import Device, Module
from tilefuzz.devices.emulator.device import Emulator
from tilefuzz.ir.case import Case, OptionValue
from tilefuzz.ir.expressions import Cast, Dot
from tilefuzz.ir.inputs import arguments_of
from tilefuzz.ir.outcomes import NOWHERE, PTXAS, Observation, Verdict
from tilefuzz.ir.shapes import has_tiles
from tilefuzz.ir.statements import ORDERED_LOOPS, For
from tilefuzz.ir.walk import find
from tilefuzz.oracles.expected import expect
from tilefuzz.targets.outside.errors import UnsupportedError, reply_fault
from tilefuzz.targets.outside.process import Compiler, Reply
from tilefuzz.targets.target import Report, Result, Stage, is_sampled
from tilefuzz.targets.triton.backends import BLACKWELL, Backend
from tilefuzz.targets.triton.base import ENVIRONMENT, OLDEST, TritonSourceTarget, launch_arguments
from tilefuzz.targets.triton.cures import CURES, OPTIONAL_PASSES, Change, change_for
from tilefuzz.targets.triton.export import export
from tilefuzz.targets.triton.jobs import job_for
from tilefuzz.targets.triton.options import CUDA_OPTIONS, DEFAULT_WARPS, Drawn, cuda_options
from tilefuzz.targets.triton.profile import PROFILE
from tilefuzz.targets.triton.style import Style
from tilefuzz.targets.triton.tidy import tidied
from tilefuzz.targets.triton.writer import Script

# What Triton and Gluon decline on purpose. Every other exception is an internal error.
REFUSALS = (
    # language/core.py, `dtype.to_ir`
    r"type \w+ not supported in this architecture",
    # A product is too small for this version: language/semantic.py, `dot`.
    r"Input shapes should have M >= ",
    # A kernel with `clc` may not return early: `validateKernel` of the pass `to-clc`.
    r"CLC conversion requires",
)
# From here on, Triton holds its casts to 8-bit floats to saturating (python/test/unit/language/
# test_conversions.py, `test_typeconvert_downcast_clamping`).
SATURATING_CAPABILITY = 90
# The release that has all idioms and options.
RECENT = (3, 9)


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

    def backend(self, case: Case) -> Backend:
        named = str(self.settings.arch or self.option(case, "arch", ""))
        is_recent = Version(self.version).release >= RECENT
        return Backend(named if named in AMD_ARCHES else self.arch_of(case), is_recent)

    def capability(self, case: Case) -> int:
        return self.backend(case).capability

    @property
    def device(self) -> str:
        return NOWHERE if self.settings.arch in AMD_ARCHES else super().device

    def device_of(self, case: Case) -> str:
        """No device here runs AMD's code, or launches clusters."""
        has_clusters = self.launch_options(case).get("num_ctas", 1) != 1
        return NOWHERE if has_clusters or self.backend(case).is_amd else self.device

    def run(self, cases: Sequence[Case], *, skip_refused: bool = False) -> list[Result]:
        return [self.attempt(case) for case in cases]

    def launch_options(self, case: Case) -> dict[str, OptionValue]:
        """Give the keywords with which a case's kernel is launched."""
        own = self.backend(case).launch_options(case.options.get(self.name, {}))
        return {"num_warps": self.warps(case), **own}

    def warps(self, case: Case) -> int:
        return int(self.option(case, "num_warps", DEFAULT_WARPS))

    def style(self, case: Case) -> Style:
        backend, plain = self.backend(case), super().style(case)
        return replace(
            plain,
            can_specialize=backend.can_specialize(self.warps(case)),
            lacking=backend.lacking_idioms,
            # AMD's back end has no tf32x3 (backends/amd/compiler.py, `allowed_dot_input_precisions`).
            precision=Style.precision if backend.is_amd else plain.precision,
        )

    def compile(self, case: Case, script: Script, handler: str = "compile", **how: Any) -> Reply:
        """Compile one kernel for each way in which a launcher would specialise the runs.

        The assembler runs too, unless the emulator is sure to take the PTX.
        """
        backend, device = self.backend(case), self.device_of(case)
        if lacking := [name for name in backend.lacking_functions if f"libdevice.{name}(" in script.function]:
            raise UnsupportedError(f"libdevice has no {lacking[0]} for {backend.arch}")
        usual: dict[str, Any] = {
            "target": backend.gpu_target,
            "card": self.cuda_device.capability if device == "gpu" else backend.capability,
            "last": "ptx" if device == "emulator" and backend.capability < BLACKWELL else "cubin",
            "without": [],
        }
        return self.runner.request(
            handler,
            source=script.text,
            runs=[launch_arguments(case, script, arguments_of(case.kernel, run)) for run in case.inputs],
            options=self.launch_options(case),
            **usual | how,
        )

    def build_and_run(self, case: Case, script: Script, without: Collection[str]) -> Result:
        is_due = self.settings.watches_all or self._meets_rare_passes(case) or is_sampled(script.text)
        is_watched = is_due and not without
        reply = self.compile(case, script, without=list(without), watched=is_watched)
        changes = reply.last("changes") or {}
        result = self._run(case, script, reply)
        if _has_race(result) and self._races_only_by_fusion(case, without):
            raise UnsupportedError(
                "threads that hold copies of one sum round it differently, and all store it"
            )
        result = replace(result, emitted={"ptx": "".join(k.get("ptx", "") for k in reply.all("kernel"))})
        return replace(result, watched=tuple(changes), changed_by=tuple(filter(changes.get, changes)))

    def _races_only_by_fusion(self, case: Case, without: Collection[str]) -> bool:
        """Tell whether a case that races has inexact values, and no race unless operations are fused.

        A thread fuses its own product into a sum, but not its neighbour's. Each of their sums is right.
        """
        is_fused = self.launch_options(case).get("enable_fp_fusion", not self.backend(case).is_recent)
        if not (is_fused and any(run.intervals for run in expect(case))):
            return False
        options = {**case.options.get(self.name, {}), "enable_fp_fusion": False}
        return not _has_race(self.attempt(replace(case, options={self.name: options}), without))

    def _meets_rare_passes(self, case: Case) -> bool:
        """Tell whether a case is for a back end that few have, or has a product or a loop over tiles."""
        if self.capability(case) >= BLACKWELL or self.device_of(case) == NOWHERE:
            return True
        loops = (loop for loop in find(case.kernel, For) if loop.kind in ORDERED_LOOPS)
        return bool(find(case.kernel, Dot)) or any(map(has_tiles, loops))

    def _run(self, case: Case, script: Script, reply: Reply, device: Device | None = None) -> Result:
        if fault := reply_fault(reply, self.refusals):
            return Result(fault=fault, failed_in=reply.running, device=self.device_of(case))
        if self.device_of(case) == NOWHERE:
            return Result(device=NOWHERE)
        device = device or self.cuda_device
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
            verdicts = {each.fault.verdict for each in observations if each.fault}
            if Verdict.UNSUPPORTED in verdicts and self.capability(case) >= BLACKWELL:
                # The emulator has none of Blackwell's own instructions.
                return Result(device=NOWHERE)
            if Verdict.TIMEOUT in verdicts:
                # Few cases need more trips than the emulator always allows, so only now are they counted.
                (observations,) = device.run(
                    module, [replace(job, trips=max(run.steps for run in expect(case)))]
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
        is_same = not change.without and (changed == case or self._recipe(changed) == self._recipe(case))
        return not is_same and passes(self.attempt(changed, change.without))

    def change_for(self, case: Case, cure: str) -> Change:
        """Say how to try one of `cures` on a case."""
        return change_for(cure, case.options.get(self.name, {}), self.capability(case))

    def _recipe(self, case: Case) -> tuple[object, ...]:
        """Give all that Triton is told about a case, apart from its arguments."""
        return self.source(case), self.backend(case), self.launch_options(case)

    def export(self, report: Report, stem: str) -> Mapping[str, str]:
        script = self.script(report.case)
        tidy = replace(script, function=tidied(script.function))
        if len({_symptoms(self.build_and_run(report.case, each, ())) for each in (script, tidy)}) == 1:
            script = tidy
        kernels = self.compile(report.case, script, last="ptx").all("kernel")
        ptx = [kernel["ptx"] for kernel in kernels if "ptx" in kernel]
        return export(
            report,
            stem,
            script,
            ptx,
            launch=self.compile(report.case, script, "describe_launch").all("launch")[0],
            version=self.version,
            backend=self.backend(report.case),
            options=self.launch_options(report.case),
        )


def _symptoms(result: Result) -> tuple[object, ...]:
    """Give what two spellings of a kernel have in common, if they show the same bug."""
    faults = filter(None, [result.fault, *(each.fault for each in result.observations)])
    words = ((each.verdict, re.sub(r"\d+", "", each.message)) for each in faults)
    values = (buffer.tobytes() for each in result.observations for buffer in each.buffers.values())
    return result.failed_in, *words, *values


def _has_race(result: Result) -> bool:
    return any(each.fault and each.fault.verdict is Verdict.RACE for each in result.observations)
