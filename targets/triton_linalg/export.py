"""Export the TTIR itself, so that a script needs the tool and MLIR, but no Triton."""

from pathlib import Path
from typing import TYPE_CHECKING

from tilefuzz.targets.outside.export.files import export_files, module_parts
from tilefuzz.targets.target import Report

if TYPE_CHECKING:
    from tilefuzz.targets.triton_linalg.target import TritonLinalgTarget

RUNNER = Path(__file__).parent / "runner"


def export(target: "TritonLinalgTarget", report: Report, stem: str) -> dict[str, str]:
    script = target.script(report.case)
    reply = target.request("convert", report.case, script)
    converted = reply.last("converted")
    # The tool ended well, so what fails to build is its result.
    is_flawed = report.seen_by == "compiler" and bool(converted) and not converted["status"]
    modules = ["host.py", *["flaws.py"] * is_flawed]
    imports, code = zip(*(module_parts(RUNNER / module) for module in modules), strict=True)
    return export_files(
        Path(__file__).parent,
        report,
        stem,
        script.identifiers,
        compiler=Path(target.tools.tool).name,
        version=target.version,
        triton_version=target.runner.version,
        kernel=script,
        ttir=reply.last("ttir"),
        linalg=converted["linalg"] if converted else "",
        tools=target.tools,
        passes=target.passes(report.case),
        runs_natively=report.seen_by != "compiler",
        is_flawed=is_flawed,
        host_imports="\n".join(dict.fromkeys(line for lines in imports for line in lines)),
        host="\n\n\n".join(code),
    )
