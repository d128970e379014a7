"""Decide what an exported script needs: a failure to compile shows with no GPU."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from tilefuzz.ir.case import Options
from tilefuzz.ir.shapes import has_tiles
from tilefuzz.targets.outside.export.arrays import TORCH_ON_GPU
from tilefuzz.targets.outside.export.files import export_files
from tilefuzz.targets.outside.export.steps import Passing
from tilefuzz.targets.target import Report
from tilefuzz.targets.triton.backends import HOPPER, Backend
from tilefuzz.targets.triton.cures import LONE_OPTIONS, OPTIONAL_PASSES
from tilefuzz.targets.triton.tidy import without_unused
from tilefuzz.targets.triton.writer import Script

# An issue has room for so many lines of PTX.
PTX_LINES = 300


def export(
    report: Report,
    stem: str,
    script: Script,
    ptx: Sequence[str],
    *,
    launch: Mapping[str, Any],
    version: str,
    backend: Backend,
    options: Options,
) -> dict[str, str]:
    """Give the files for a failure.

    `ptx` has the text of each kernel that did compile, and `launch` how Triton specialises the first.
    """
    lines = [line for text in ptx for line in text.splitlines() if line.strip()[:2] not in ("", "//")]
    is_run = report.seen_by != "compiler"
    function, kept = without_unused(script.function)
    return export_files(
        Path(__file__).parent,
        report,
        stem,
        script.identifiers,
        Passing(TORCH_ON_GPU) if is_run else None,
        compiler="Triton",
        version=version,
        kernel=replace(script, function=function),
        kept=kept,
        launch=_source_arguments(launch, kept),
        backend=backend,
        options=dict(options),
        keywords=", ".join(f"{key}={value!r}" for key, value in options.items()),
        # Tiles are compiled in another way for each generation of cards.
        names_arch=backend.capability != HOPPER or has_tiles(report.case.kernel),
        is_cured_by_pass=is_run and report.blame in OPTIONAL_PASSES,
        is_cured_by_option=report.blame in LONE_OPTIONS,
        ptx="\n".join(lines) if is_run and len(lines) <= PTX_LINES else "",
    )


def _source_arguments(launch: Mapping[str, Any], kept: Sequence[int]) -> dict[str, Any]:
    """Give what `ASTSource` takes, for a kernel that has only the parameters at the positions `kept`."""
    names = list(launch["signature"])
    attrs = {(kept.index(n),): each for n, each in launch["attrs"] if each and n in kept}
    first = next(iter(attrs.values()), None)
    alike = f"{{(n,): {first} for n in {[n for (n,) in attrs]}}}"
    text = alike if len(attrs) > 1 and all(each == first for each in attrs.values()) else repr(attrs)
    return {
        "signature": {names[n]: launch["signature"][names[n]] for n in kept},
        "constexprs": {names[n]: value for n, value in launch["constexprs"] if n in kept},
        "attrs": text.replace("'", '"') if attrs else "",
    }
