"""Decide where an exported script shows a failure: in lowering alone, on the CPU, or on a GPU."""

from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING

from tilefuzz.ir.case import Case
from tilefuzz.ir.statements import Barrier, For
from tilefuzz.ir.walk import Node, find, rewrite
from tilefuzz.targets.outside.export.files import export_files
from tilefuzz.targets.target import Report
from tilefuzz.targets.tir.stages import is_wrong

if TYPE_CHECKING:
    from tilefuzz.targets.tilelang.target import TileLangTarget

CPU = "c"
# The options that share work out among threads.
_FOR_THREADS = ("threads", "copies", "fragments", "staged")


def export(target: "TileLangTarget", report: Report, stem: str) -> dict[str, str]:
    cuda = target.lower(report.case, target.arch).last("cuda")

    def files(case: Case, place: str) -> dict[str, str]:
        script = target.script(case)
        return export_files(
            Path(__file__).parent,
            report,
            stem,
            script.identifiers,
            compiler="TileLang",
            version=target.version,
            function=script.function,
            arch=target.arch,
            place=place,
            # By default TileLang calls nvcc, which has headers that NVRTC lacks.
            needs_nvrtc=report.fault.message.startswith("NVRTC"),
            cuda=cuda and cuda[cuda.rfind('extern "C"') :],
        )

    if cuda is None:
        return files(report.case, "lowering")
    for case in (report.case, *_without_threads(report.case)):
        if _cpu_pipeline_goes_wrong(target, replace(report, case=case)):
            on_cpu = files(case, "cpu")
            error = target.runner.request("try_script", script=next(iter(on_cpu.values()))).last("error")
            # Any other exception says that the CPU cannot run this kernel, not that it is wrong there.
            if error and error["kind"] == "AssertionError":
                return on_cpu
    return files(report.case, "gpu")


def _without_threads(case: Case) -> list[Case]:
    """The case on one thread, unless a barrier forbids that. The CPU has no thread index."""

    def in_order(node: Node) -> Node:
        if isinstance(node, For) and node.kind in ("threads", "parallel"):
            return replace(node, kind="range")
        return node

    if find(case.kernel, Barrier):
        return []
    options = {
        target: {key: value for key, value in own.items() if key not in _FOR_THREADS}
        for target, own in case.options.items()
    }
    return [replace(case, kernel=rewrite(case.kernel, in_order), options=options)]


def _cpu_pipeline_goes_wrong(target: "TileLangTarget", report: Report) -> bool:
    """Whether the guilty pass is guilty for the CPU too. If not, a script would show some other bug."""
    stages = [(stage.name, is_wrong(report, stage)) for stage in target.stages(report.case, CPU)]
    return any(
        name == report.blame and wrong and not before
        for (_, before), (name, wrong) in pairwise([("source", False), *stages])
    )
