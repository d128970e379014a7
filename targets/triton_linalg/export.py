"""Export the TTIR itself, so that a script needs the tool and MLIR, but no Triton."""

from collections.abc import Sequence
from dataclasses import astuple
from pathlib import Path

from tilefuzz.targets.outside.export.arrays import Library
from tilefuzz.targets.outside.export.files import export_files, module_parts
from tilefuzz.targets.outside.export.steps import Passing
from tilefuzz.targets.outside.process import Reply
from tilefuzz.targets.target import Report
from tilefuzz.targets.triton.writer import Script
from tilefuzz.targets.triton_linalg.tools import Tools

RUNNER = Path(__file__).parent / "runner"


def export(
    report: Report,
    stem: str,
    script: Script,
    reply: Reply,
    *,
    tools: Tools,
    passes: Sequence[str],
    version: str,
    triton_version: str,
) -> dict[str, str]:
    """Give the files for a failure. `reply` is the runner's, to the request to convert `script`."""
    converted = reply.last("converted")
    # The tool ended well, so what fails to build is its result.
    is_flawed = report.seen_by == "compiler" and bool(converted) and not converted["status"]
    is_run = report.seen_by != "compiler"
    modules = ["host.py", *["flaws.py"] * is_flawed]
    imports, code = module_parts(RUNNER / module for module in modules)
    files = export_files(
        Path(__file__).parent,
        report,
        stem,
        script.identifiers,
        Passing(Library("np")) if is_run else None,
        helpers=["TOOL", "TTIR", *["launch"] * is_run, *["flaw_in"] * is_flawed],
        compiler=Path(tools.tool).name,
        version=version,
        triton_version=triton_version,
        kernel=script,
        ttir=reply.last("ttir"),
        linalg=converted["linalg"] if converted else "",
        tools=tools,
        passes=passes,
        is_flawed=is_flawed,
        host_imports="\n".join(imports),
        host=code,
    )
    # A reader of the issue has the tools in other folders.
    issue = next(name for name in files if name.startswith("issue_"))
    for path in astuple(tools):
        files[issue] = files[issue].replace(repr(path), repr(Path(path).name))
    return files
