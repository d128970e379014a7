"""Find miscompiles in tensor and tile compilers.

The public names load on first use, so that the pytest plugin and `--help` cost nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tilefuzz.harness.checking.checker import Checker as Checker
    from tilefuzz.harness.checking.judge import Outcome as Outcome
    from tilefuzz.ir.case import Case as Case
    from tilefuzz.ir.case import CaseError as CaseError
    from tilefuzz.ir.outcomes import BrokenEnvironmentError as BrokenEnvironmentError
    from tilefuzz.ir.outcomes import Verdict as Verdict
    from tilefuzz.ir.parser import parse as parse
    from tilefuzz.ir.parser import read_case as read_case
    from tilefuzz.ir.printer import print_case as print_case
    from tilefuzz.oracles.expected import expect as expect
    from tilefuzz.targets.target import Settings as Settings

_MODULES = {
    "BrokenEnvironmentError": "ir.outcomes",
    "Case": "ir.case",
    "CaseError": "ir.case",
    "Checker": "harness.checking.checker",
    "Outcome": "harness.checking.judge",
    "Settings": "targets.target",
    "Verdict": "ir.outcomes",
    "expect": "oracles.expected",
    "parse": "ir.parser",
    "print_case": "ir.printer",
    "read_case": "ir.parser",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'tilefuzz' has no attribute {name!r}")
    return getattr(import_module(f"tilefuzz.{_MODULES[name]}"), name)
