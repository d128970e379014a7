from dataclasses import replace

import pytest

from tests.targets.checks import example, exported, run
from tilefuzz.ir.parser import parse
from tilefuzz.ir.printer import print_case

pytestmark = pytest.mark.tvm


@pytest.mark.parametrize(
    ("name", "complaint"),
    [
        ("moved-block-keeps-predicate", "Mismatched elements: 3 / 8"),
        ("direct-and-guarded-read", "an access outside A_local"),
        ("tvm-cache-ignores-own-predicate", "the cache has the shape"),
        ("tvm-cache-write-copies-back-unwritten", str(0x5B5B5B5B)),
        ("tvm-bf16-binding", "InternalError"),
        ("tvm-simplified-remainder-overflows", "ACTUAL: array([-2]"),
        ("tvm-int-to-bf16-rounds-twice", "Mismatched elements"),
    ],
)
def test_the_script_fails_while_the_bug_exists(tvm, tvm_python, tmp_path, name, complaint):
    files = exported(tvm, example(name))
    assert "tilefuzz" not in files["repro_bug.py"]
    assert len(files["repro_bug.py"].splitlines()) <= 40
    result = run(tvm_python, tmp_path, files)
    assert result.returncode == 1
    assert complaint in result.stderr


def test_the_script_passes_once_the_cache_is_right(tvm, tvm_python, tmp_path):
    files = exported(tvm, example("direct-and-guarded-read"), shown=example("sibling-where-cache"))
    assert "sanitized" in files["repro_bug.py"]
    assert run(tvm_python, tmp_path, files).returncode == 0


def test_the_test_passes_once_the_step_is_refused(tvm, tvm_python, tmp_path):
    case = example("moved-block-keeps-predicate")
    illegal = parse(print_case(case).replace('reverse_compute_at("C"', 'compute_at("C"'))
    files = exported(tvm, case, shown=illegal)
    result = run(tvm_python, tmp_path, files, as_test=True)
    assert (result.returncode, "refused" in result.stdout) == (0, True)


def test_a_bug_found_through_cuda_is_shown_on_the_cpu_if_it_can_be(tvm):
    case = replace(example("moved-block-keeps-predicate"), options={"tvm": {"backend": "cuda"}})
    assert 'target="llvm"' in exported(tvm, case)["repro_bug.py"]
    # On the CPU this one fails too, but for another reason.
    assert '"kind": "cuda"' in exported(tvm, example("tvm-integer-vector-to-fp8"))["repro_bug.py"]
    assert 'target="cuda"' in exported(tvm, example("tvm-unaligned-vector-store"))["repro_bug.py"]


def test_the_issue_has_the_version_the_values_and_the_blame(tvm):
    issue = exported(tvm, example("moved-block-keeps-predicate"))["issue_bug.md"]
    headings = [line[4:] for line in issue.splitlines() if line.startswith("### ")]
    assert headings == ["Expected behavior", "Actual behavior", "Environment", "Steps to reproduce", "Triage"]
    values = "[10, 20, 30, 40, 50, -6, -7, -8]", "`C[5]` should stay -6", "C[5]     -6        60"
    for fact in (tvm.version, *values, "`reverse_compute_at`"):
        assert fact in issue
