import pytest

from tilefuzz.ir.outcomes import Fault, Verdict
from tilefuzz.targets.flydsl.errors import build_fault
from tilefuzz.targets.outside.process import Reply


@pytest.mark.parametrize(
    ("kind", "message", "verdict", "shown"),
    [
        ("ZeroDivisionError", "by zero", "refused", "ZeroDivisionError: by zero"),
        ("KeyError", "'x'", "internal-error", "KeyError: 'x'"),
        (
            "MLIRError",
            "Failure while executing pass pipeline:\nerror: \"<case>\":5:4: 'a.b' op is odd\n note: %36",
            "internal-error",
            "MLIRError: 'a.b' op is odd",
        ),
    ],
)
def test_an_exception_is_an_internal_error_unless_it_is_meant_for_the_user(kind, message, verdict, shown):
    assert build_fault(Reply([{"error": {"kind": kind, "message": message}}])) == Fault(verdict, shown)


@pytest.mark.parametrize("function", ["leaf", "operator[]"])
def test_a_failed_assertion_is_an_internal_error_though_the_process_dies(function):
    log = f"python: /src/Attrs.cpp:112: fly::Int fly::Tuple::{function}() const: Assertion `isLeaf()' failed."
    fault = build_fault(Reply(fault=Fault(Verdict.CRASH, "died of SIGABRT", log)))
    assert (fault.verdict, fault.message) == (
        "internal-error",
        f"assertion failed in {function} (Attrs.cpp): isLeaf()",
    )


def test_any_other_death_is_a_crash():
    assert build_fault(Reply(fault=Fault(Verdict.CRASH, "died of SIGSEGV"))).verdict == "crash"
