"""Have the runner take a case through TileLang's passes."""

from collections.abc import Iterator

from tilefuzz.ir.case import Case
from tilefuzz.targets.outside.process import Reply, Runner
from tilefuzz.targets.target import Stage
from tilefuzz.targets.tilelang.style import Style
from tilefuzz.targets.tilelang.writer import write
from tilefuzz.targets.tir.stages import signature, stage_of

# The runner takes this in place of a CUDA architecture.
CPU = "c"


def lower(runner: Runner, case: Case, style: Style, arch: str, *, every_stage: bool = False) -> Reply:
    """Write a case and lower it for `arch`, or raise `UnsupportedError`."""
    source, parameters = write(case, style).text, signature(case.kernel)
    return runner.request("build", source=source, parameters=parameters, arch=arch, every_stage=every_stage)


def lowering_stages(runner: Runner, case: Case, style: Style, arch: str) -> Iterator[Stage]:
    return map(stage_of, lower(runner, case, style, arch, every_stage=True).all("stage"))
