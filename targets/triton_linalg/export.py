"""Export the TTIR itself, so that a script needs the tool and MLIR, but no Triton."""

from pathlib import Path
from typing import TYPE_CHECKING

from tilefuzz.targets.export.files import export_files, module_parts
from tilefuzz.targets.outside.process import RUNNERS
from tilefuzz.targets.target import Report

if TYPE_CHECKING:
    from tilefuzz.targets.triton_linalg.target import TritonLinalgTarget


def export(target: "TritonLinalgTarget", report: Report, stem: str) -> dict[str, str]:
    script = target.script(report.case)
    reply = target.request("convert", report.case, script)
    imports, code = module_parts(RUNNERS / "linalg_host.py")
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
        linalg=reply.last("converted")["linalg"],
        tools=target.tools,
        passes=target.passes(report.case),
        runs_natively=report.seen_by != "compiler",
        host_imports="\n".join(imports),
        host=code,
    )
