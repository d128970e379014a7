"""Have the runner take a case through TileLang's passes."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Literal

from tilefuzz.ir.case import Case
from tilefuzz.ir.expressions import Dot
from tilefuzz.ir.shapes import has_tiles
from tilefuzz.ir.statements import Atomic
from tilefuzz.ir.walk import find
from tilefuzz.targets.outside.errors import UnsupportedError
from tilefuzz.targets.outside.process import Reply, Runner
from tilefuzz.targets.target import Stage, is_sampled
from tilefuzz.targets.tilelang.back_ends import CPU, is_cuda, lacking_on_cpu, tvm_target
from tilefuzz.targets.tilelang.memory import require_whole_bytes
from tilefuzz.targets.tilelang.remedies import Trial
from tilefuzz.targets.tilelang.switches import pass_configs
from tilefuzz.targets.tilelang.writer import Script, write
from tilefuzz.targets.tir.stages import signature, stage_of


def is_readable(case: Case) -> bool:
    """Tell whether to read all of a case's stages back. The reader knows few operations on tiles."""
    return not (has_tiles(case.kernel) or find(case.kernel, Atomic))


def script_of(case: Case, trial: Trial) -> Script:
    """Write a case with its switches, or raise `UnsupportedError`."""
    require_whole_bytes(case.kernel)
    if trial.arch == CPU and (lacking := lacking_on_cpu(case.kernel)):
        raise UnsupportedError(f"TileLang's CPU back end has no {lacking}")
    configs = pass_configs(trial.drawn)
    script = write(case, replace(trial.style, switches={**configs, **trial.switches}))
    return replace(script, pass_configs={**script.pass_configs, **configs})


def lower(
    runner: Runner,
    case: Case,
    trial: Trial,
    script: Script | None = None,
    stages: Literal["every", "last"] = "last",
    **native: Any,
) -> Reply:
    """Lower a case, or its `script` if that is at hand. With `native` arguments, the runner runs it too."""
    script = script or script_of(case, trial)
    # Tiles end as loops, which are worth reading where no emulator checks them. A product takes too long.
    is_read = stages == "every" or is_readable(case) or not (is_cuda(trial.arch) or find(case.kernel, Dot))
    return runner.request(
        "build",
        source=script.text,
        parameters=signature(case.kernel, script.strides),
        target=tvm_target(trial.arch),
        stages=stages if is_read else "none",
        # Beside the compilation of tiles, watching costs next to nothing. Some switches alone reach a pass.
        watch=trial.is_watched or not is_readable(case) or bool(trial.drawn) or is_sampled(script.text),
        skipped=trial.skipped,
        switches=dict(trial.switches),
        **native,
    )


def lowering_stages(runner: Runner, case: Case, trial: Trial) -> Iterator[Stage]:
    return map(stage_of, lower(runner, case, trial, stages="every").all("stage") if is_readable(case) else ())
