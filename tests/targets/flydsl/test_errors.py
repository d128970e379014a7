import pytest

from tilefuzz.ir.outcomes import Fault, Verdict
from tilefuzz.targets.flydsl.errors import build_fault
from tilefuzz.targets.outside.process import Reply


@pytest.mark.parametrize(
    ("kind", "message", "file", "verdict", "shown"),
    [
        ("ZeroDivisionError", "by zero", "numeric.py", "refused", "ZeroDivisionError: by zero"),
        ("ZeroDivisionError", "by zero", "derived.py", "internal-error", "ZeroDivisionError: by zero"),
        ("KeyError", "'x'", "numeric.py", "internal-error", "KeyError: 'x'"),
        (
            "MLIRError",
            "Failure while executing pass pipeline:\nerror: \"<case>\":5:4: 'a.b' op is odd\n note: %36",
            "fly_lowering.py",
            "internal-error",
            "MLIRError: 'a.b' op is odd",
        ),
    ],
)
def test_an_exception_is_an_internal_error_unless_it_is_meant_for_the_user(
    kind, message, file, verdict, shown
):
    error = {"kind": kind, "message": message, "file": file}
    assert build_fault(Reply([{"error": error}])) == Fault(verdict, shown)


@pytest.mark.parametrize("function", ["leaf", "operator[]"])
def test_a_failed_assertion_is_an_internal_error_though_the_process_dies(function):
    log = f"python: /src/Attrs.cpp:112: fly::Int fly::Tuple::{function}() const: Assertion `isLeaf()' failed."
    fault = build_fault(Reply(fault=Fault(Verdict.CRASH, "died of SIGABRT", log)))
    assert (fault.verdict, fault.message) == (
        "internal-error",
        f"assertion failed in {function} (Attrs.cpp): isLeaf()",
    )


def test_a_failed_translation_is_an_internal_error_though_the_binding_then_dies():
    said = "LLVM Translation failed for operation: builtin.unrealized_conversion_cast"
    fault = build_fault(Reply(fault=Fault(Verdict.CRASH, "died of SIGSEGV", f"error: {said}")))
    assert (fault.verdict, fault.message) == ("internal-error", said)


def test_any_other_death_is_a_crash():
    assert build_fault(Reply(fault=Fault(Verdict.CRASH, "died of SIGSEGV"))).verdict == "crash"
