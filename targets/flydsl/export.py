"""Export a failure as a script that needs no GPU: it holds the very code that lowered and ran the case."""

import sys
from pathlib import Path

from tilefuzz.targets.flydsl.script import IMPORTS, Script
from tilefuzz.targets.outside.export.files import export_files, module_parts
from tilefuzz.targets.outside.process import Compiler
from tilefuzz.targets.target import Report

RUNNER = Path(__file__).parent / "runner"


def export(report: Report, stem: str, script: Script, compiler: Compiler, version: str) -> dict[str, str]:
    runs_kernel = report.seen_by != "compiler"
    modules = ["lowering.py", *(["waves.py", "amdgpu_on_cpu.py"] if runs_kernel else [])]
    imports, definitions = module_parts(RUNNER / module for module in modules)
    # The base template has NumPy, and the modules need not import each other.
    imports = [line for line in imports if not line.startswith(("import numpy", "from ."))]
    return export_files(
        Path(__file__).parent,
        report,
        stem,
        script.identifiers,
        compiler=compiler.title,
        version=version,
        environment=compiler.environment,
        imports=sorted({*IMPORTS.splitlines(), *imports}, key=_import_order),
        script=script,
        runs_kernel=runs_kernel,
        support=definitions,
    )


def _import_order(line: str) -> tuple[bool, bool, str]:
    keyword, module, *_ = line.split()
    return module.partition(".")[0] not in sys.stdlib_module_names, keyword == "from", module
