"""`run`: run the user's own program, with the emulator for its GPU."""

import os
import sys
import tempfile
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from tilefuzz.devices.architectures import DEFAULT_ARCH
from tilefuzz.harness.commands.output import Exit, warn
from tilefuzz.harness.running.program import check_python, run_program
from tilefuzz.harness.running.state import Run
from tilefuzz.ir.outcomes import Verdict
from tilefuzz.targets.target import UsageError, check_arch


def run(program: Sequence[str], python: str | None, arch: str | None) -> int:
    check_program(program)
    check_arch(arch)
    python = python or sys.executable
    check_python(python)
    with tempfile.TemporaryDirectory(prefix="tilefuzz-run-", ignore_cleanup_errors=True) as folder:
        shared = Run(arch or DEFAULT_ARCH, Path(folder), tell)
        status = run_program(shared, [python, *program])
        launches, verdicts = shared.tally()
    tell(summary(launches, verdicts))
    if any(verdict.is_finding for verdict in verdicts):
        return Exit.FINDING
    return Exit.BROKEN if verdicts.keys() - {Verdict.PASS} else status


def check_program(program: Sequence[str]) -> None:
    first = program[0]
    if first == "-m" and len(program) == 1:
        raise UsageError("-m needs the name of a module")
    if first.startswith("-m"):
        return
    if first.startswith("-"):
        raise UsageError(f"run has no option {first}; the program's own options go after its name")
    if not os.path.exists(first):
        raise UsageError(f"there is no script {first}")
    if first.endswith(".tile"):
        raise UsageError(f"{first} is a case, not a program; give it to `tilefuzz check`")


def summary(launches: int, verdicts: Counter[Verdict]) -> str:
    if not launches:
        return "the program launched no kernel, so nothing was checked"
    counts = [f"{verdicts[verdict]} {verdict}" for verdict in Verdict if verdict in verdicts]
    if launches > verdicts.total():
        counts.append(f"{launches - verdicts.total()} interrupted")
    return f"{launches} {'launch' if launches == 1 else 'launches'}: {', '.join(counts)}"


def tell(text: str) -> None:
    warn(f"tilefuzz: {text}")
