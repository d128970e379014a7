"""Decide where an exported script shows a failure: in lowering alone, on the CPU, or on a GPU."""

from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np

from tilefuzz.ir.case import Case
from tilefuzz.ir.expressions import Buffer
from tilefuzz.ir.outcomes import NVRTC, Verdict
from tilefuzz.targets.outside.errors import UnsupportedError
from tilefuzz.targets.outside.export.arrays import TORCH_ON_GPU, Array, Library
from tilefuzz.targets.outside.export.files import export_files
from tilefuzz.targets.outside.export.steps import Passing
from tilefuzz.targets.outside.process import Runner
from tilefuzz.targets.target import Report
from tilefuzz.targets.tilelang.back_ends import CPU, is_cuda, styled_for, tvm_target
from tilefuzz.targets.tilelang.lowering import is_readable, lower, lowering_stages, script_of
from tilefuzz.targets.tilelang.memory import Memory
from tilefuzz.targets.tilelang.remedies import Trial
from tilefuzz.targets.tilelang.writer import Script
from tilefuzz.targets.tir.stages import is_wrong


def export(report: Report, stem: str, trial: Trial, runner: Runner) -> dict[str, str]:
    case = report.case
    code = lower(runner, case, trial).last("code")
    is_uninitialized = report.fault.verdict is Verdict.UNINITIALIZED_READ
    is_outside = report.fault.verdict is Verdict.OUT_OF_BOUNDS

    def files(shown: Trial, place: str) -> dict[str, str]:
        script = script_of(case, shown)
        helpers = {"gpu": ["with_filled_arrays"] * is_uninitialized, "cpu": ["guarded"] * is_outside}
        return export_files(
            Path(__file__).parent,
            report,
            stem,
            script.identifiers,
            None if place == "lowering" or report.seen_by == "compiler" else _passing(case, script, place),
            helpers=helpers.get(place, []),
            is_uninitialized=is_uninitialized,
            compiler="TileLang",
            version=runner.version,
            function=script.function,
            target=tvm_target(trial.arch),
            pass_configs=script.pass_configs,
            names_arch=not (is_readable(case) and is_cuda(trial.arch))
            or "arch" in case.options.get("tilelang", {}),
            place=place,
            # By default TileLang calls nvcc, which need not fail as NVRTC does.
            needs_nvrtc=report.blame == NVRTC or report.fault.message.startswith("NVRTC"),
            # Only the definition is of interest, which on the CPU follows a guard for C.
            code=code and code[code.rfind('extern "C"') :].replace("\n#endif\n", ""),
        )

    if code is None:
        return files(trial, "lowering")
    if trial.arch == CPU:
        return files(trial, "cpu")
    if report.seen_by != "stage":
        return files(trial, "gpu")
    # Only an interpreted stage has shown the fault, so the CPU may show what a GPU hides.
    style = styled_for(trial.style, CPU, case.kernel)
    plain = replace(style, copies=False, fragments=False, staged=False)
    for each in (style, plain) if style != plain else (style,):
        cpu_trial = Trial(each, CPU, drawn=trial.drawn | {"cpu_scalars"})
        if _cpu_pipeline_goes_wrong(runner, report, cpu_trial):
            on_cpu = files(cpu_trial, "cpu")
            error = runner.request("try_script", files=on_cpu).last("error")
            # Any other exception says that the CPU cannot run this kernel, not that it is wrong there.
            if error and error["kind"] == "AssertionError":
                return on_cpu
    return files(trial, "gpu")


def _passing(case: Case, script: Script, place: str) -> Passing:
    memory = Memory(case.kernel, script.strides)

    def stored(buffer: Buffer, elements: Array) -> Array:
        laid_out = memory.laid_out(buffer, elements)
        if buffer.dtype.is_packed:
            return laid_out.view(np.int8).reshape(*buffer.shape[:-1], -1)
        return laid_out if buffer.name in script.strides else laid_out.reshape(buffer.shape)

    strided = (each for each in case.kernel.buffers if each.name in script.strides)
    views = {each.name: f"{{}}.as_strided({each.shape}, {script.strides[each.name]})" for each in strided}
    return Passing(TORCH_ON_GPU if place == "gpu" else Library("torch"), stored, views)


def _cpu_pipeline_goes_wrong(runner: Runner, report: Report, trial: Trial) -> bool:
    """Tell whether the guilty pass is guilty for the CPU too. If not, a script would show another bug."""
    try:
        lowered = lowering_stages(runner, report.case, trial)
    except UnsupportedError:
        return False
    stages = [(stage.name, is_wrong(report, stage)) for stage in lowered]
    return any(
        name == report.blame and wrong and not before
        for (_, before), (name, wrong) in pairwise([("source", False), *stages])
    )
