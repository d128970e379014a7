"""FlyDSL: traced and lowered by its own ROCm pipeline, and then run on the CPU."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

from packaging.version import Version

from tilefuzz.ir.case import Case, OptionValue
from tilefuzz.ir.outcomes import Fault, Observation, Verdict
from tilefuzz.ir.statements import Alloc, Kernel, WarpOp
from tilefuzz.ir.walk import find
from tilefuzz.targets.flydsl.errors import build_fault
from tilefuzz.targets.flydsl.export import export
from tilefuzz.targets.flydsl.profile import PROFILE
from tilefuzz.targets.flydsl.script import Script, write
from tilefuzz.targets.flydsl.style import DRAWN, NO_SWIZZLE, Style
from tilefuzz.targets.outside.errors import UnsupportedError
from tilefuzz.targets.outside.process import Compiler
from tilefuzz.targets.outside.target import OutsideTarget, decoded_buffers, encoded_run
from tilefuzz.targets.target import Report, Result, Stage

# What to blame, and the change of style that takes it out of play.
TRACING: dict[str, dict[str, Any]] = {
    "constant-folding": {"folding": False},
    "unsigned-load": {"wrap_bytes": True},
    "loop-step": {"count_up": True},
    "logical-operator": {"bitwise": True},
    "loop-variable": {"wrap_counters": True},
    "variable": {"register_scalars": True},
    "swizzle": {"swizzle": NO_SWIZZLE, "swizzles": {}},
    "dynamic-layout": {"dynamic_layouts": False},
}
# An older release may lack `fx.min`, `fx.max`, `fx.lane_id` and `fx.coop`.
RECENT = (0, 5)
OPTIONAL_PASSES = ("fly-promote-regmem-to-vectorssa", "fly-int-swizzle-simplify")


class FlyDslTarget(OutsideTarget):
    name = "flydsl"
    compiler = Compiler(
        title="FlyDSL",
        module="flydsl",
        oldest="0.3.1",
        install='pip install ".[flydsl]"',
        runner=Path(__file__).parent / "runner" / "handlers.py",
        environment={"FLYDSL_GPU_ARCH": "gfx942", "COMPILE_ONLY": "1", "FLYDSL_RUNTIME_ENABLE_CACHE": "0"},
    )
    profile = PROFILE
    drawn_options: ClassVar[Mapping[str, Sequence[OptionValue]]] = DRAWN

    @classmethod
    def options_for(cls, case: Case) -> Mapping[str, Sequence[OptionValue]]:
        """Draw a swizzle for each temporary of several elements."""
        names = [alloc.buffer.name for alloc in find(case.kernel, Alloc) if alloc.buffer.size > 1]
        options = {key: values for key, values in DRAWN.items() if key != "swizzle"}
        return options | {f"swizzle.{name}": DRAWN["swizzle"] for name in names}

    @property
    def device(self) -> str:
        return "cpu"

    def style(self, case: Case) -> Style:
        own = case.options.get(self.name, {})
        swizzles = {key.partition(".")[2]: str(own[key]) for key in own if key.startswith("swizzle.")}
        return self.styled(case, Style(swizzles=swizzles, extrema=self.is_recent))

    @property
    def is_recent(self) -> bool:
        return Version(self.version).release >= RECENT

    def script(self, case: Case) -> Script:
        if not self.is_recent and find(case.kernel, WarpOp):
            raise UnsupportedError("warp operations need FlyDSL 0.5")
        return write(case, self.style(case))

    def build(self, case: Case, tag: int, skip_refused: bool) -> Result:
        return self.attempt(case, self.script(case))

    def read_stages(self, case: Case) -> Iterator[Stage]:
        for stage in self.runner.request("stages", script=self.script(case).text).all("stage"):
            yield Stage(stage["name"], None, stage["text"])

    def explain(self, case: Case, passes: Callable[[Result], bool]) -> str:
        """Name the change of style, or else the optional pass, that decides whether the case passes.

        The changes add up, so that a case which meets two bugs is still blamed on one of them.
        """
        style = self.style(case)
        script = tried = write(case, style)
        for name, change in TRACING.items():
            style = replace(style, **change)
            before, tried = tried, write(case, style)
            if tried != before and passes(self.attempt(case, tried)):
                return name
        return next((name for name in OPTIONAL_PASSES if passes(self.attempt(case, script, [name]))), "")

    def export(self, report: Report, stem: str) -> Mapping[str, str]:
        return export(report, stem, self.script(report.case), self.compiler, self.version)

    def attempt(self, case: Case, script: Script, without: Sequence[str] = ()) -> Result:
        reply = self.runner.request(
            "compile_and_run",
            script=script.text,
            without=without,
            launch={"blocks": script.blocks, "threads": script.threads, "sizes": script.sizes},
            runs=[encoded_run(case.kernel, run) for run in case.inputs],
        )
        observations = [_observation(case.kernel, run) for run in reply.all("run")]
        if reply.fault and reply.running == "run":
            return Result([*observations, Observation(fault=reply.fault)], device=self.device)
        fault = build_fault(reply)
        if reply.fault and reply.running == "host":
            # FlyDSL's part was over.
            fault = replace(reply.fault, verdict=Verdict.HARNESS_ERROR)
        return Result(observations, fault, reply.running if fault else "", self.device)


def _observation(kernel: Kernel, run: Mapping[str, Any]) -> Observation:
    if "fault" in run:
        verdict, message = run["fault"]
        return Observation(fault=Fault(Verdict(verdict), message))
    return Observation(decoded_buffers(kernel, run["buffers"]))
