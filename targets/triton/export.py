"""Decide what an exported script needs: a failure to compile shows with no GPU."""

from pathlib import Path
from typing import TYPE_CHECKING

from tilefuzz.targets.outside.export.files import export_files
from tilefuzz.targets.target import Report

if TYPE_CHECKING:
    from tilefuzz.targets.triton.target import TritonTarget


def export(target: "TritonTarget", report: Report, stem: str) -> dict[str, str]:
    script = target.script(report.case)
    kernels = target.compile(report.case, script, report.expected, last="ptx").all("kernel")
    lines = (line for kernel in kernels for line in kernel["ptx"].splitlines())
    return export_files(
        Path(__file__).parent,
        report,
        stem,
        script.identifiers,
        compiler="Triton",
        version=target.version,
        kernel=script,
        warps=target.warps(report.case),
        capability=target.capability,
        needs_gpu=report.seen_by != "compiler",
        ptx="\n".join(line for line in lines if line.strip() and not line.strip().startswith("//")),
    )
