"""Decide what an exported script needs: a failure to compile shows with no GPU."""

from collections.abc import Sequence
from pathlib import Path

from tilefuzz.ir.case import Options
from tilefuzz.targets.outside.export.files import export_files
from tilefuzz.targets.target import Report
from tilefuzz.targets.triton.backends import Backend
from tilefuzz.targets.triton.cures import LONE_OPTIONS, OPTIONAL_PASSES
from tilefuzz.targets.triton.writer import Script


def export(
    report: Report,
    stem: str,
    script: Script,
    ptx: Sequence[str],
    *,
    version: str,
    backend: Backend,
    options: Options,
    card: int,
) -> dict[str, str]:
    """Give the files for a failure.

    `ptx` has the text of each kernel that did compile. `card` is the capability of the device that ran them.
    """
    lines = (line for text in ptx for line in text.splitlines())
    return export_files(
        Path(__file__).parent,
        report,
        stem,
        script.identifiers,
        compiler="Triton",
        version=version,
        kernel=script,
        backend=backend,
        keywords=", ".join(f"{key}={value!r}" for key, value in options.items()),
        is_older=backend.capability < card,
        is_cured_by_pass=report.seen_by != "compiler" and report.blame in OPTIONAL_PASSES,
        is_cured_by_option=report.blame in LONE_OPTIONS,
        needs_gpu=report.seen_by != "compiler",
        ptx="\n".join(line for line in lines if line.strip() and not line.strip().startswith("//")),
    )
