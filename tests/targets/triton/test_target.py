"""These hold for Triton 3.9.0, which the `triton` tox environment pins."""

import ast
import struct
from contextlib import closing
from dataclasses import replace
from types import SimpleNamespace

import pytest

from tests.targets.checks import check, example, exported, run
from tilefuzz.harness.campaign.draw import Draw
from tilefuzz.harness.campaign.explore import explore
from tilefuzz.ir.outcomes import Observation
from tilefuzz.ir.parser import parse
from tilefuzz.targets.target import Settings
from tilefuzz.targets.triton.target import TritonTarget

pytestmark = pytest.mark.triton

CORNERS = {
    "names": """
def kernel(tl: i32[4], größe: i32[4], range: i32, grid: i32):
    for triton in parallel(4):
        with block("a\\n'b"):
            mask = spatial(4, triton)
            größe[mask] = tl[mask] * range + grid
inputs = {"range": 3, "grid": 16}""",
    "constants and a 1 that the launcher folds": """
def kernel(B: i32[4], n: i32, m: i32):
    B[0] = truncdiv(n, -2)
    B[1] = truncmod(-7, 2) + -7 // 2
    B[2] = n % m
    B[3] = n // m
inputs = [{"n": 1, "m": -3}, {"n": -2147483647, "m": 2147483647}, {"n": 1, "m": 1}]""",
    "scalars of every type": """
def kernel(B: f32[5], C: i64[1], a: bool, b: u8, c: i64, d: f16, e: e4m3):
    B[0] = 1.0 if a else f32(b)
    B[1] = f32(d) + f32(e)
    C[0] = c * 65536
inputs = [{"a": True, "b": 1, "c": 1, "d": 0.5, "e": 2},
    {"a": False, "b": 200, "c": 4294967296, "d": 3, "e": 4}]""",
    "narrow types": """
def kernel(A: u8[4], B: u8[4], C: bf16[4], D: e5m2[4], T: i32[256], E: i32[4]):
    for i in parallel(4):
        B[i] = (u8(1) << A[i] % 8) // max(A[i], 3)
        C[i] = min(C[i], 2.0) * 2.0
        D[i] = e5m2(i) if D[i] > 2.0 else -0.0
        E[i] = T[A[i]]
inputs = {"A": [0, 7, 130, 255]}
options = {"triton": {"widen_fp8": True}}""",
    "steps that are known only at run time": """
def kernel(A: i32[9], n: i32, m: i32):
    for i in range(0, 9, n):
        A[i] += 1
    for j in range(8, A[0] - 3, m):
        A[j] *= 2
    for k in parallel(8, 0, m):
        A[k] += 3
inputs = [{"n": 1, "m": -1}, {"n": 3, "m": -2}]""",
    "conditions on which all lanes agree": """
def kernel(A: i32[4], B: i32[4], n: i32):
    for i in parallel(4):
        A[i] = 7
    for j in parallel(4):
        B[j] = (A[3 - j] if n > 0 else 3) + A[0] + (j if n > 1 else 12 // (n - 2))
inputs = [{"n": 0}, {"n": 2}]""",
    "loops whose bounds vary": """
def kernel(A: i32[6], B: i32[6, 8], n: i32):
    for i in parallel(n):
        for k in range(A[i], i, -2):
            for j in vectorized(k):
                B[i, j] += 12 // (k - i)
inputs = [{"A": [7, 0, 8, 3, 5, 8], "n": 6}, {"A": [2, 2, 2, 2, 2, 2], "n": 0}]""",
    "a reduction of no terms": """
def kernel(A: f32[3, 5], B: f32[2]):
    for i in parallel(3):
        for k in range(5):
            if i + k < 1:
                B[i] += A[i, k]
inputs = {"B": [1, -0.0]}""",
    "threads and a barrier": """
def kernel(A: i16[2, 40], B: i16[2, 40]):
    for b in grid(2):
        S = alloc(i16[40], "shared")
        for t in threads(40):
            S[t] = A[b, t]
            barrier()
            B[b, t] = S[39 - t]
options = {"triton": {"block": 4}}""",
    "a transpose": """
def kernel(A: f16[32, 32], B: f16[32, 32]):
    for i in parallel(32):
        for j in parallel(32):
            B[j, i] = A[i, j]""",
}


@pytest.mark.parametrize("name", CORNERS)
def test_right_code_passes(triton, name):
    assert str(check(triton, parse(CORNERS[name]))) == "pass"


def test_a_repeated_wrap_passes(triton):
    assert check(triton, example("repeated-wrap")).verdict == "pass"


def test_the_wide_load_across_a_negative_remainder_is_blamed_on_divisibility(triton):
    outcome = check(triton, example("negative-remainder-wrap"))
    assert (outcome.verdict, outcome.blame, outcome.seen_by) == ("wrong-value", "divisibility", ("emulator",))
    assert "ld.global.v4" in outcome.listing


def test_only_the_runs_that_a_launcher_would_specialise_go_wrong(triton):
    case = example("negative-remainder-wrap")
    (given,) = case.inputs
    outcome = check(triton, replace(case, inputs=({**given, "start": -63}, given, {**given, "m": 47})))
    assert {difference.run for difference in outcome.differences} == {2}


def test_a_pass_is_blamed_if_the_kernel_is_right_without_it(triton):
    # With no `coalesce`, each thread loads one element at a time.
    def passes(result):
        return result.observations[0].buffers["B"][17] == 18 and next(attempts) > 0

    attempts = iter(range(100))
    assert triton.explain(example("negative-remainder-wrap"), passes) == "coalesce"


def test_stages_are_tritons_own(triton):
    stages = {stage.name: stage.text for stage in triton.stages(example("negative-remainder-wrap"))}
    assert list(stages) == ["ttir", "ttgir", "llir", "ptx"]
    assert stages["ttir"].count("tt.divisibility = 16") == 4
    assert "ld.global.v4" in stages["ptx"]


@pytest.mark.parametrize("name", ["nested-where-cache", "hierarchical-reduced-predicate"])
def test_schedules_and_copies_are_unsupported(triton, name):
    assert check(triton, example(name)).verdict == "unsupported"


def test_saturation_is_checked_only_where_triton_promises_it(triton, python):
    case = parse('def kernel(A: f32[1], B: e5m2[1]):\n B[0] = e5m2(A[0])\ninputs = {"A": [1e9]}')
    assert check(triton, case).verdict == "pass"
    with closing(TritonTarget(Settings("triton", python, "emulator", "sm_89"))) as old:
        assert check(old, case).verdict == "unsupported"


@pytest.mark.parametrize("name", ["triton-fp8-arithmetic", "tvm-fp8-to-fp8-cast"])
def test_8_bit_floats_fail_to_lower_unless_they_are_widened(triton, python, tmp_path, name):
    case, widened = example(name), replace(example(name), options={"triton": {"widen_fp8": True}})
    outcome = check(triton, case)
    assert (outcome.verdict, outcome.blame) == ("internal-error", "to-llvmir")
    assert check(triton, widened).verdict == "pass"
    assert "PassManager::run failed" in run(python, tmp_path, exported(triton, case)).stderr
    assert run(python, tmp_path, exported(triton, case, widened)).returncode == 0


def test_a_type_that_the_architecture_lacks_is_refused(python):
    with closing(TritonTarget(Settings("triton", python, "emulator", "sm_80"))) as old:
        assert check(old, example("fp8-rounding")).verdict == "refused"


def test_an_early_return_under_clc_is_refused(triton):
    case = parse("""
def kernel(A: i32[2], flag: i32):
    for j in grid(2):
        if flag > 0:
            continue
        A[j] = 1
inputs = [{"A": [0, 0], "flag": 0}]
options = {"triton": {"clc": True, "arch": "sm_100"}}
""")
    assert check(triton, case).verdict == "refused"


def test_the_gpu_gets_a_cubin(triton):
    case = example("negative-remainder-wrap")
    (kernel,) = triton.compile(case, triton.script(case), last="cubin").all("kernel")
    assert bytes.fromhex(kernel["cubin"]).startswith(b"\x7fELF")


def test_the_ptx_of_an_older_architecture_is_assembled_for_the_card(triton):
    case = example("negative-remainder-wrap")
    (kernel,) = triton.compile(case, triton.script(case), last="cubin", target=("cuda", 80, 32), card=90).all(
        "kernel"
    )
    cubin = bytes.fromhex(kernel["cubin"])
    abi_version, (flags,) = cubin[8], struct.unpack_from("<I", cubin, 48)
    # The ELF header's flags have the architecture in their first byte, or from ABI version 8 in their second.
    assert (flags >> 8 if abi_version >= 8 else flags) & 0xFF == 90
    assert ".target sm_80\n" in kernel["ptx"]


def test_drawn_cases_are_checked_on_a_card_that_the_emulator_has(python):
    draw = Draw(0, ("control-flow", "reductions", "guarded-casts", "mixed"))
    with closing(TritonTarget(Settings("triton", python, "emulator", "sm_90"))) as hopper:
        records = explore(hopper, draw, range(16))
    assert [str(record.outcome) for record in records if not record.outcome.verdict.is_checked] == []


def test_wrong_code_is_exported_for_a_gpu_with_its_ptx(triton):
    files = exported(triton, example("negative-remainder-wrap"))
    ast.parse(files["repro_bug.py"])
    assert "kernel[(1,)](A, B, -64, 48, num_warps=4)" in files["repro_bug.py"]
    for fact in ("3.9.0", "without the `tt.divisibility` hints", "B[17]    18        66", "ld.global.v4"):
        assert fact in files["issue_bug.md"]


def test_right_ptx_that_is_wrong_on_the_gpu_is_blamed_on_the_assembler(triton, monkeypatch):
    def do_nothing(_, jobs):
        return [[Observation({"A": run["A"]}) for run in job.runs] for job in jobs]

    monkeypatch.setattr(triton, "cuda_device", SimpleNamespace(name="gpu", capability=90, run=do_nothing))
    outcome = check(triton, parse("def kernel(A: i32[1]): A[0] = 9"))
    assert (outcome.verdict, outcome.blame) == ("wrong-value", "ptxas")
