"""Export a fault of NVIDIA's own tools as one CUDA file, which needs no other compiler."""

import re
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from tilefuzz.devices.device import Module
from tilefuzz.ir.outcomes import PTXAS, Verdict
from tilefuzz.targets.outside.cuda import UNOPTIMISED, entries_of
from tilefuzz.targets.outside.export.files import identifier, render
from tilefuzz.targets.target import CudaProgram, Report

# What a prelude can lose at once: a comment, a directive, a conditional group, or a declaration.
_PART = re.compile(
    r"^(?://.*|#if(?s:.*?)^#endif.*|#(?:.*\\\n)*.*|\S.*(?:\n[ }].*)*)\n",
    re.MULTILINE,
)
_EFFECTS = {Verdict.CRASH: "crashes on", Verdict.TIMEOUT: "hangs on", Verdict.INTERNAL_ERROR: "rejects"}
_C_TYPES = {"f4": "float", "f8": "double", "b1": "bool"}


def export_cuda(report: Report, stem: str, program: CudaProgram) -> dict[str, str]:
    bare, prelude, options = program.nvrtc.without_prelude()

    def ptx_with(parts: str) -> dict[str, str] | None:
        # The optimiser may be what crashes.
        (module,) = bare.compile([parts + program.source], [UNOPTIMISED])
        return entries_of(module.ptx) if isinstance(module, Module) else None

    with closing(bare):
        whole = ptx_with(prelude)
        needed = _needed(prelude + "\n", lambda parts: ptx_with(parts) == whole)
    name, job = identifier(stem), program.job
    given = job.runs[report.wrong[0].run - 1 if report.wrong else 0]
    tool, version = PTXAS if report.blame == PTXAS else "NVRTC", program.nvrtc.version
    made_up = f"{tool} {version} {_EFFECTS.get(report.fault.verdict, 'miscompiles')} a valid kernel"
    types = dict(_parameters(program))
    context = {
        "report": report,
        # A title that is made up from the case would name our own schedule steps.
        "title": report.title if report.mechanism else made_up,
        "compiler": tool,
        "version": version,
        "name": name,
        "arch": program.nvrtc.arch,
        "options": [option for option in options if not option.startswith("--include-path")],
        "code": f"{needed}\n{program.source}".strip(),
        "launches": job.launches,
        "types": types,
        "scratch": job.scratch,
        "inputs": {key: _constant(value) for key, value in given.items() if key in types},
        "expected": {key: _constant(value) for key, value in _asserted(report).items() if key in types},
    }
    script = render(Path(__file__).parent, "program.cu", context)
    issue = render(Path(__file__).parent, "nvidia.md", context | {"script": script})
    return {f"repro_{name}.cu": script, f"issue_{name}.md": issue}


def _needed(text: str, is_enough: Callable[[str], bool]) -> str:
    """Drop each part that the kernel does not need. A part can need only those before it."""
    parts = [part for part in _PART.findall(text) if not part.startswith("//")]
    for position in reversed(range(len(parts))):
        if is_enough("".join(fewer := [*parts[:position], *parts[position + 1 :]])):
            parts = fewer
    return "".join(parts)


def _parameters(program: CudaProgram) -> Iterator[tuple[str, tuple[str, str]]]:
    """Give the C type and the identifier of each argument that a kernel takes."""
    for launch in program.job.launches:
        written = re.findall(rf"\b{launch.entry}\((.*?)\)", program.source)[-1].split(",")
        for name, declaration in zip(launch.parameters, written, strict=False):
            *words, variable = re.sub(r"\bconst |__restrict__", "", declaration).split()
            yield name, (" ".join(words), variable)


def _asserted(report: Report) -> dict[str, Any]:
    """Give the elements to compare, by buffer: all that are written, or up to the first that is wrong."""
    run = report.failing_run
    if report.seen_by == "compiler":
        return {}
    if report.wrong:
        return {report.wrong[0].buffer: run.buffers[report.wrong[0].buffer][: report.wrong[0].index + 1]}
    return {name: each for name, each in run.buffers.items() if run.written[name].any()}


def _constant(value: Any) -> tuple[str, str]:
    """Give the C type and the initialiser of an array. Floats that C cannot spell are given as bits."""
    values = np.atleast_1d(value)
    if values.dtype.kind in "iu":
        ctype = f"{values.dtype.name}_t"
    elif values.dtype.str[1:] in _C_TYPES and np.isfinite(values).all():
        ctype = _C_TYPES[values.dtype.str[1:]]
    else:
        return _constant(values.view(f"u{values.itemsize}"))
    return ctype, "{" + ", ".join(str(each).lower() for each in values.tolist()) + "}"
