"""Who is blamed when every stage is right and the kernel is wrong."""

from dataclasses import replace

import pytest

from tests.devices.kernels import job, nvrtc
from tilefuzz import Verdict, expect, parse
from tilefuzz.devices.emulator.device import Emulator
from tilefuzz.harness.checking.judge import judge
from tilefuzz.targets.outside.cuda import build_and_run, guilty_tool, with_outcome
from tilefuzz.targets.target import Result, Stage

CASE = parse("def kernel(A: i32[3]): A[1] = 1\ninputs = {'A': [2147483647, 0, 0]}")
# NVRTC 13.0 loses the subtraction and the division.
MISCOMPILED = """
#pragma unroll 1
for (int j = 0; j < 3; j++) A[((j * 32 + 16 >> 4) - 1) / 2] = j ? j == 1 : 2147483647"""

HOISTED = """__global__ void k(int* __restrict__ A) {
    if (threadIdx.x == 0) A[0] = 0; __syncthreads(); A[threadIdx.x + 1] = A[0]; }"""


def blame(cuda, stage="A[1] = 1", device="emulator", threads=1):
    source = f'extern "C" __global__ void k(int* __restrict__ A) {{ int t = threadIdx.x; {cuda}; }}'
    (expected,) = answers = expect(CASE)
    (built,) = build_and_run(nvrtc(), Emulator(), [source], [job(expected.arguments, threads=threads)])
    kernel = parse(f'level = "lowered"\ndef kernel(A: i32[3]): {stage}').kernel
    result = replace(with_outcome(Result(last_stage=Stage("last", kernel)), built), device=device)
    assert device == "gpu" or judge(answers, result).verdict.is_finding
    before = nvrtc().compile([HOISTED])
    guilty = guilty_tool(CASE, result, lambda other: judge(answers, other).verdict is Verdict.PASS)
    assert nvrtc().compile([HOISTED]) == before, "blaming has changed how NVRTC compiles"
    return guilty


def test_cuda_that_is_wrong_without_the_optimiser_too_is_its_writers_fault():
    assert blame("A[1] = 2") == blame("A[1] = 2", device="gpu") == ""


def test_right_ptx_that_is_wrong_on_a_gpu_is_the_assemblers_fault():
    assert blame("A[1] = 1", device="gpu") == "ptxas"


@pytest.mark.parametrize(("stage", "guilty"), [("A[1] = 1", "nvrtc"), ("A[1] = i32(A[0] + 1 < A[0])", "")])
def test_the_optimiser_is_blamed_only_if_the_last_stage_does_not_overflow(stage, guilty):
    assert blame(MISCOMPILED, stage) == guilty


def test_the_optimiser_is_not_blamed_for_trusting_restrict_across_a_barrier():
    relay = "int old = A[t + 1]; __syncthreads(); if (t) A[t] = 5; __syncthreads(); int now = A[t + 1]"
    assert blame(f"{relay}; __syncthreads(); if (!t) A[1] = now - old - 4", threads=2) == ""


def test_a_kernels_ptx_does_not_depend_on_the_rest_of_its_batch():
    body = "int t[9]; for (int i = 0; i < A[0]; i++) t[A[i]] = i; A[1] = t[A[2]];"
    mine, other = (f'extern "C" __global__ void {name}(int* A) {{ {body} }}' for name in ("k", "other"))
    jobs = [job(expect(parse("def kernel(A: i32[3]): A[1] = 1\ninputs = {'A': [1, 0, 0]}"))[0].arguments)]
    alone = build_and_run(nvrtc(), Emulator(), [mine], jobs)[0].ptx
    batch = build_and_run(nvrtc(), Emulator(), [other, mine, other.replace("other", "last")], jobs * 3)
    assert batch[1].ptx == alone
    assert "st.local" in alone
    assert "other" not in alone
