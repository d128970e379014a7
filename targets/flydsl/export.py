"""Export a failure as a script that needs no GPU. A file apart has any code that ran the case."""

import sys
from pathlib import Path

from tilefuzz.targets.flydsl.script import IMPORTS, Script
from tilefuzz.targets.outside.export.arrays import Library
from tilefuzz.targets.outside.export.files import export_files, module_parts
from tilefuzz.targets.outside.export.steps import Passing
from tilefuzz.targets.outside.process import Compiler
from tilefuzz.targets.target import Report

RUNNER = Path(__file__).parent / "runner"


def export(report: Report, stem: str, script: Script, compiler: Compiler, version: str) -> dict[str, str]:
    runs_kernel = report.seen_by != "compiler"
    modules = ("lowering.py", "waves.py", "amdgpu_on_cpu.py")
    imports, definitions = module_parts(RUNNER / module for module in modules)
    imports = [line for line in imports if not line.startswith("from .")]
    return export_files(
        Path(__file__).parent,
        report,
        stem,
        script.identifiers,
        Passing(Library("torch")) if runs_kernel else None,
        helpers=["launch_on_cpu"] * runs_kernel,
        program_imports=IMPORTS,
        compiler=compiler.title,
        version=version,
        environment=compiler.environment,
        imports=sorted({*IMPORTS.splitlines(), *imports}, key=_import_order),
        program=script,
        runner=definitions,
    )


def _import_order(line: str) -> tuple[bool, bool, str]:
    keyword, module, *_ = line.split()
    return module.partition(".")[0] not in sys.stdlib_module_names, keyword == "from", module
