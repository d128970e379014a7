"""Exported scripts fail exactly while the bug exists, and say where they have to run."""

import pytest
from packaging.version import Version

from tests.targets import checks
from tilefuzz.ir.outcomes import Fault, Verdict
from tilefuzz.ir.parser import parse
from tilefuzz.oracles.expected import expect
from tilefuzz.targets.target import Report

pytestmark = pytest.mark.tilelang

GUARDS = """
def kernel(T: f16[2, 8], B: f32[16], n: i32):
    for t in threads(2):
        for i in vectorized(8):
            if i < n:
                if i >= 4:
                    B[t * 8 + i] = f32(T[t, i])
inputs = {"n": 7}
"""


def exported(target, text, verdict, blame, seen_by="stage"):
    case = parse(text)
    report = Report(case, expect(case), Fault(verdict, 'it\'s "wrong"\nraise'), blame, seen_by, "", "")
    return target.export(report, "case")


def failure_of(target, script):
    reply = target.runner.request("try_script", files={"repro_case.py": script})
    assert reply.fault is None
    return reply.last("error")


def test_the_lost_guard_is_shown_on_the_cpu_only_where_it_exists(target):
    files = exported(target, GUARDS, Verdict.UNINITIALIZED_READ, "DecoupleTypeCast")
    script = files["repro_case.py"]
    assert "tilefuzz" not in script
    assert "def test_case():" in files["test_case.py"]
    if Version(target.version) < Version("0.1.16"):
        assert "It needs no GPU" in files["issue_case.md"]
        assert failure_of(target, script)["kind"] == "AssertionError"
    else:
        assert 'target="cuda"' in script
        assert "on an NVIDIA GPU" in files["issue_case.md"]


def test_a_bug_in_cuda_code_generation_needs_a_gpu_and_its_issue_quotes_the_code(target):
    text = 'def kernel(A: i32[1], B: bf16[1]):\n    B[0] = bf16(A[0])\ninputs = {"A": [259]}'
    files = exported(target, text, Verdict.WRONG_VALUE, "codegen")
    compile(files["repro_case.py"], "repro_case.py", "exec")
    assert 'tilelang.compile(main, target="cuda")' in files["repro_case.py"]
    assert 'extern "C" __global__' in files["issue_case.md"]


def test_an_error_in_lowering_needs_no_gpu_and_its_script_passes_once_lowering_does(target):
    text = "def kernel(A: i32[8], C: bool[8]):\n    for j in vectorized(8):\n        A[j] = i32(C[j])"
    script = exported(target, text, Verdict.INTERNAL_ERROR, "codegen")["repro_case.py"]
    assert "boolx8" in failure_of(target, script)["message"]
    assert failure_of(target, script.replace("T.vectorized", "T.serial")) is None


def test_a_script_for_an_error_of_nvrtc_asks_for_nvrtc(target):
    script = checks.exported(target, checks.example("tilelang-half-infinity"))["repro_bug.py"]
    assert 'tilelang.compile(main, target="cuda", execution_backend="nvrtc")' in script


def test_wrong_code_that_is_blamed_on_nvrtc_asks_for_nvrtc_and_says_whose_bug_it_is(target):
    files = exported(target, GUARDS, Verdict.OUT_OF_BOUNDS, "nvrtc")
    assert 'execution_backend="nvrtc"' in files["repro_case.py"]
    assert "right when NVRTC does not optimise it. This report belongs with NVIDIA" in files["issue_case.md"]


def test_a_script_has_the_spelling_of_its_case(target):
    text = GUARDS + "options = {'tilelang': {'zero_minus': True}}"
    files = exported(target, text.replace("i < n", "-i > -n"), Verdict.UNINITIALIZED_READ, "DecoupleTypeCast")
    assert "0 - i > 0 - n" in files["repro_case.py"]
