"""The runner and the TIR reader on TileLang that is written by hand, so that no writer has a part in it."""

from dataclasses import replace
from textwrap import dedent

import pytest

from tilefuzz.harness.checking.judge import judge
from tilefuzz.ir.outcomes import Fault, Verdict
from tilefuzz.ir.parser import parse
from tilefuzz.oracles.compare import judge_stage
from tilefuzz.oracles.expected import expect
from tilefuzz.targets.target import Report
from tilefuzz.targets.tilelang import lowering
from tilefuzz.targets.tilelang.writer import Script

pytestmark = pytest.mark.tilelang

DOUBLING = """
def kernel(A: f32[6, 4], B: f32[6, 4]):
    for i in range(6):
        for j in range(4):
            B[i, j] = A[i, j] * 2
"""
STRIDED = """
n, s = T.dynamic("n"), T.dynamic("s", "int64")
@T.prim_func
def main(A: T.StridedTensor((n, 4), (s, 1), "float32"), B: T.StridedTensor((n, 4), (12, 2), "float32")):
    with T.Kernel(T.ceildiv(n, 4), threads=32) as b:
        for i, j in T.Parallel(4, 4):
            if b * 4 + i < n:
                B[b * 4 + i, j] = A[b * 4 + i, j] * 2
"""
STRIDES = {"A": (5, 1), "B": (12, 2)}
PACKING = """
def kernel(A: i4[2, 4], F: e2m1[2, 4], B: u4[2, 4], D: f64[2, 4]):
    for i in range(2):
        for j in range(4):
            B[i, j] = u4(i32(A[i, 3 - j]) + 8)
            D[i, j] = f64(f32(F[i, j]))
inputs = {"A": [-8, 7, 0, -1, 1, 2, 3, 4], "F": [0.5, -6, 1.5, 0, 2, 3, -4, 1]}
"""
PACKED = """
@T.prim_func
def main(
    A: T.Tensor((2, 4), "int4"), F: T.Tensor((2, 4), "float4_e2m1fn"),
    B: T.Tensor((2, 4), "uint4"), D: T.Tensor((2, 4), "float64"),
):
    with T.Kernel(1, threads=1):
        for i in T.serial(2):
            for j in T.serial(4):
                B[i, j] = T.Cast("uint4", T.Cast("int32", A[i, 3 - j]) + 8)
                D[i, j] = T.Cast("float64", T.Cast("float32", F[i, j]))
"""
PAIRS = {
    "strides": (DOUBLING, STRIDED, STRIDES),
    "packed": (PACKING, PACKED, {}),
    "eager": (
        DOUBLING,
        """
        import tilelang, torch
        @tilelang.jit
        def program(A, B):
            M, N = T.const("M, N")
            A: T.Tensor[[M, N], T.float32]
            B: T.Tensor[[M, N], T.float32]
            with T.Kernel(1, threads=32):
                for i, j in T.Parallel(M, N):
                    B[i, j] = A[i, j] * 2
        main = program.get_tir(torch.empty(6, 4), torch.empty(6, 4))
        """,
        {},
    ),
    "scratch": (
        DOUBLING,
        """
        @T.prim_func
        def main(A: T.Tensor((6, 4), "float32"), B: T.Tensor((6, 4), "float32")):
            G = T.alloc_global((6, 4), "float32")
            with T.Kernel(1, threads=32):
                for i, j in T.Parallel(6, 4):
                    G[i, j] = A[i, j] * 2
            with T.Kernel(6, threads=32) as b:
                for k in T.Parallel(4):
                    B[b, k] = G[b, k]
        """,
        {},
    ),
    "jumps": (
        """
def kernel(A: i32[8], n: i32):
    k = variable(0)
    while k < n:
        k += 1
        if k == 2:
            continue
        if k == 6:
            break
        A[k] = ~k
inputs = [{"n": 4}, {"n": 9}]
""",
        """
        @T.prim_func
        def main(A: T.Tensor((8,), "int32"), n: T.int32):
            with T.Kernel(1, threads=1):
                k = T.alloc_var("int32")
                while k < n:
                    k += 1
                    if k == 2:
                        continue
                    if k == 6:
                        break
                    A[k] = ~k
        """,
        {},
    ),
    "functions": (
        """
def kernel(A: f32[2], U: u32[2], B: f32[4]):
    B[0] = exp(A[0]) / sqrt(A[1])
    B[1] = round(A[0]) + floor(A[1]) + abs(A[0])
    B[2] = sigmoid(A[0])
    U[0] = bitwise_count(U[1]) + leading_zeros(U[1])
inputs = {"A": [-2.5, 3.25], "U": [0, 77]}
""",
        """
        @T.prim_func
        def main(A: T.Tensor((2,), "float32"), U: T.Tensor((2,), "uint32"), B: T.Tensor((4,), "float32")):
            with T.Kernel(1, threads=1):
                B[0] = T.exp(A[0]) / T.sqrt(A[1])
                B[1] = T.round(A[0]) + T.floor(A[1]) + T.abs(A[0])
                B[2] = T.sigmoid(A[0])
                U[0] = T.popcount(U[1]) + T.Cast("uint32", T.clz(U[1]))
        """,
        {},
    ),
    "warps": (
        """
def kernel(A: i32[32], B: i32[32], V: u32[32]):
    for t in threads(32):
        other = shuffle_xor(A[t], 3, width=8)
        B[t] = other + 1
        votes = ballot(t % 3 == 0)
        V[t] = votes
""",
        """
        @T.prim_func
        def main(A: T.Tensor((32,), "int32"), B: T.Tensor((32,), "int32"), V: T.Tensor((32,), "uint32")):
            with T.Kernel(1, threads=32):
                t = T.get_thread_binding()
                B[t] = T.shfl_xor(A[t], 3, 8) + 1
                V[t] = T.Cast("uint32", T.ballot(t % 3 == 0))
        """,
        {},
    ),
}


@pytest.fixture
def paired(monkeypatch):
    """Give a case that the target takes to be written as `source`."""

    def pair(text, source, strides, **options):
        case = replace(parse(text), options={"tilelang": options})
        script = Script(dedent(source).strip(), {p.name: p.name for p in case.kernel.params}, {}, strides)
        monkeypatch.setattr(lowering, "write", lambda case, style: script)
        return case

    return pair


def outcome_of(target, case):
    return judge(expect(case), target.run([case])[0])


@pytest.mark.parametrize("name", PAIRS)
def test_a_right_kernel_passes_and_each_of_its_stages_is_readable_and_right(target, paired, name):
    case = paired(*PAIRS[name])
    assert str(outcome_of(target, case)) == "pass"
    stages = list(target.stages(case))
    assert [(stage.name, stage.text) for stage in stages if stage.kernel is None] == []
    assert {judge_stage(expect(case), stage.kernel) for stage in stages} == {None}


@pytest.mark.parametrize("arch", ["sm_90", "cpu"])
def test_a_kernel_that_takes_the_wrong_stride_is_seen_by_its_device_and_its_stage(target, paired, arch):
    wrong = STRIDED.replace("(12, 2)", "(12, 1)")
    outcome = outcome_of(target, paired(DOUBLING, wrong, STRIDES, arch=arch, cpu_scalars=True))
    assert outcome.verdict == "out-of-bounds"
    assert outcome.seen_by == ("cpu" if arch == "cpu" else "emulator", "stage")


def test_wrong_code_for_amd_is_seen_in_its_last_stage(target, paired):
    assert outcome_of(target, paired(DOUBLING, STRIDED, STRIDES, arch="gfx950")).verdict == "compiled"
    outcome = outcome_of(target, paired(DOUBLING, STRIDED.replace("* 2", "* 3"), STRIDES, arch="gfx950"))
    assert (outcome.verdict, outcome.seen_by) == ("wrong-value", ("stage",))


def test_a_shuffle_that_only_some_threads_reach_is_not_read(target, paired):
    text, source, _ = PAIRS["warps"]
    lazy = source.replace("T.shfl_xor(A[t], 3, 8)", "T.if_then_else(t < 16, T.shfl_xor(A[t], 3, 8), 0)")
    assert {stage.kernel for stage in target.stages(paired(text, lazy, {}))} == {None}


def test_a_script_lays_out_strides_as_the_target_does(target, paired):
    def failure(source):
        case = paired(DOUBLING, source, STRIDES, arch="cpu", cpu_scalars=True)
        report = Report(case, expect(case), Fault(Verdict.WRONG_VALUE, "wrong"), "codegen", "cpu", "", "")
        return target.runner.request("try_script", files=target.export(report, "a")).last("error")

    # TileLang's wrapper for the CPU passes no stride on.
    source = STRIDED.replace("(s, 1)", "(5, 1)")
    assert failure(source) is None
    assert failure(source.replace("* 2", "* 3"))["kind"] == "AssertionError"
