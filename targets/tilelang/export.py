"""Decide where an exported script shows a failure: in lowering alone, on the CPU, or on a GPU."""

from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from tilefuzz.ir.case import Case
from tilefuzz.ir.outcomes import NVRTC
from tilefuzz.ir.statements import Barrier, For
from tilefuzz.ir.walk import Node, find, rewrite
from tilefuzz.targets.outside.errors import UnsupportedError
from tilefuzz.targets.outside.export.files import export_files
from tilefuzz.targets.outside.process import Runner
from tilefuzz.targets.target import Report
from tilefuzz.targets.tilelang.lowering import CPU, is_readable, lower, lowering_stages
from tilefuzz.targets.tilelang.remedies import Trial
from tilefuzz.targets.tilelang.style import Style
from tilefuzz.targets.tilelang.writer import Script, write
from tilefuzz.targets.tir.stages import is_wrong


def export(report: Report, stem: str, trial: Trial, runner: Runner) -> dict[str, str]:
    cuda, style = lower(runner, report.case, trial).last("cuda"), trial.style

    def files(script: Script, place: str) -> dict[str, str]:
        return export_files(
            Path(__file__).parent,
            report,
            stem,
            script.identifiers,
            compiler="TileLang",
            version=runner.version,
            function=script.function,
            arch=trial.arch,
            pass_configs=script.pass_configs,
            names_arch=not is_readable(report.case),
            place=place,
            # By default TileLang calls nvcc, which need not fail as NVRTC does.
            needs_nvrtc=report.blame == NVRTC or report.fault.message.startswith("NVRTC"),
            cuda=cuda and cuda[cuda.rfind('extern "C"') :],
        )

    if cuda is None:
        return files(write(report.case, style), "lowering")
    for case, cpu_style in ((report.case, style), *_without_threads(report.case, style)):
        if _cpu_pipeline_goes_wrong(runner, replace(report, case=case), cpu_style):
            on_cpu = files(write(case, cpu_style), "cpu")
            error = runner.request("try_script", script=next(iter(on_cpu.values()))).last("error")
            # Any other exception says that the CPU cannot run this kernel, not that it is wrong there.
            if error and error["kind"] == "AssertionError":
                return on_cpu
    return files(write(report.case, style), "gpu")


def _without_threads(case: Case, style: Style) -> list[tuple[Case, Style]]:
    """Put the case on one thread, unless a barrier forbids that. The CPU has no thread index."""

    def in_order(node: Node) -> Node:
        if isinstance(node, For) and node.kind in ("threads", "parallel"):
            return replace(node, kind="range")
        return node

    if find(case.kernel, Barrier):
        return []
    serial = replace(style, threads=Style().threads, copies=False, fragments=False, staged=False)
    return [(replace(case, kernel=rewrite(case.kernel, in_order)), serial)]


def _cpu_pipeline_goes_wrong(runner: Runner, report: Report, style: Style) -> bool:
    """Tell whether the guilty pass is guilty for the CPU too. If not, a script would show another bug."""
    try:
        lowered = lowering_stages(runner, report.case, Trial(style, CPU))
    except UnsupportedError:
        return False
    stages = [(stage.name, is_wrong(report, stage)) for stage in lowered]
    return any(
        name == report.blame and wrong and not before
        for (_, before), (name, wrong) in pairwise([("source", False), *stages])
    )
