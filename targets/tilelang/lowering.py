"""Have the runner take a case through TileLang's passes."""

from collections.abc import Iterator
from typing import Literal

from tilefuzz.ir.case import Case
from tilefuzz.ir.shapes import has_tiles
from tilefuzz.ir.statements import Atomic
from tilefuzz.ir.walk import find
from tilefuzz.targets.outside.process import Reply, Runner
from tilefuzz.targets.target import Stage, is_sampled
from tilefuzz.targets.tilelang.remedies import Trial
from tilefuzz.targets.tilelang.writer import write
from tilefuzz.targets.tir.stages import signature, stage_of

# The runner takes this in place of a CUDA architecture.
CPU = "c"


def is_readable(case: Case) -> bool:
    """Tell whether to read a case's stages back. The reader knows no tile operation and no atomic."""
    return not (has_tiles(case.kernel) or find(case.kernel, Atomic))


def lower(runner: Runner, case: Case, trial: Trial, stages: Literal["every", "last"] = "last") -> Reply:
    """Write a case and lower it, or raise `UnsupportedError`."""
    source = write(case, trial.style).text
    return runner.request(
        "build",
        source=source,
        parameters=signature(case.kernel),
        arch=trial.arch,
        stages=stages if is_readable(case) else "none",
        # Beside the compilation of tiles, watching costs next to nothing.
        watch=not is_readable(case) or is_sampled(source),
        skipped=trial.skipped,
        switches=dict(trial.switches),
    )


def lowering_stages(runner: Runner, case: Case, trial: Trial) -> Iterator[Stage]:
    return map(stage_of, lower(runner, case, trial, "every").all("stage") if is_readable(case) else ())
