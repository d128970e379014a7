import math

import numpy as np
import pytest

from tilefuzz.ir.outcomes import Fault, Observation, Verdict
from tilefuzz.ir.parser import parse
from tilefuzz.oracles.compare import judge_runs, judge_stage
from tilefuzz.oracles.expected import expect

ZEROS = expect(
    parse(
        'def kernel(F: f32[4]):\n F[0] = F[3] * 0\n F[1] = 0\n F[2] = f32("nan")\n'
        'inputs = {"F": [1, 2, 3, 4]}'
    )
)


@pytest.mark.parametrize(
    ("values", "verdict"),
    [
        ([0, 0, math.nan, 4], None),
        ([-0.0, 0, -math.nan, 4], None),
        ([0, -0.0, math.nan, 4], "wrong-value"),
        ([1e-45, 0, math.nan, 4], "wrong-value"),
        ([0, 0, math.inf, 4], "wrong-value"),
        ([1, 0, math.nan, 5], "stray-write"),
    ],
)
def test_results_are_compared_bit_for_bit_with_two_exceptions(values, verdict):
    fault = judge_runs(ZEROS, [Observation({"F": np.array(values, np.float32)})])
    assert (fault and fault.verdict) == verdict


def test_a_cause_in_a_later_run_comes_before_a_symptom():
    runs = [Observation({"F": np.ones(4, np.float32)}), Observation(fault=Fault(Verdict.RACE, "here"))]
    assert judge_runs(ZEROS * 2, runs) == Fault(Verdict.RACE, "here (run 2)")


def test_missing_runs_never_pass():
    assert judge_runs(ZEROS, []).verdict is Verdict.HARNESS_ERROR


HEAD = "def kernel(A: i32[4], B: i32[4]):\n"
COPIED = expect(parse(HEAD + " for i in range(4): B[i] = A[i]"))
COPY = " / B[ramp(0, 1, 4)] = A[ramp(0, 1, 4)]"
THROUGH_SHARED = 'S = alloc(i32[4], "shared") / for t in threads(4): /  S[3 - t] = A[3 - t] / {} B[t] = S[t]'


@pytest.mark.parametrize(
    ("level", "body", "verdict"),
    [
        ("lowered", "for i in range(4): B[i] = A[i] + 2147483647 + 2147483647 + 2", None),
        ("lowered", "T = alloc(i32[1]) / x = T[0] // 0 / if x > 0 and False: B[0] = x" + COPY, None),
        ("lowered", "T = alloc(i32[1]) / A[0] = T[0] + 1" + COPY, "uninitialized-read"),
        ("lowered", "T = alloc(i32[1]) / B[0] = T[0] + 1" + COPY, None),
        ("lowered", "T = alloc(i32[1]) / x = A[T[0]]" + COPY, "uninitialized-read"),
        ("lowered", "T = alloc(i32[1]) / if T[0] > 0: pass" + COPY, "uninitialized-read"),
        ("lowered", "A[0] = A[0] // 0" + COPY, "wrong-value"),
        ("lowered", "x = A[ramp(1, 1, 4)]" + COPY, "out-of-bounds"),
        ("lowered", "B[ramp(3, -1, 4)] = A[ramp(0, 1, 4)] / B[ramp(0, 1, 4)] = B[ramp(3, -1, 4)]", None),
        ("lowered", "W = alias(B, u64[2], 0) / W[0] = 8589934593 / W[1] = 17179869187", None),
        ("lowered", "W = alias(A, u8[16], 0) / for i in range(4): B[i] = i32(W[i * 4])", None),
        ("lowered", "W = alias(B, i32[4], 4) / W[3] = 1", "out-of-bounds"),
        ("lowered", "transfer(strided(A, -1, (1,)), strided(B, -1, (1,)), (9,), masks=((1, 5),))", None),
        ("lowered", "transfer(strided(A, 0, (2, 1)), strided(B, 0, (1, 2)), (2, 2))", "wrong-value"),
        ("lowered", "for t in threads(2): B[0] = t" + COPY, None),
        ("synchronized", "for t in threads(2): B[0] = t" + COPY, "race"),
        ("synchronized", "for t in threads(2): /  B[0] = 7 /  x = B[0]" + COPY, None),
        ("synchronized", "for t in threads(2): B[t] = select(t == 1, B[1] + 1, 5)" + COPY, None),
        ("synchronized", "for t in threads(2): B[t] = select(t == 0, B[1] + 1, 5)" + COPY, "race"),
        ("lowered", "B[0] = select(True, 0, A[9])" + COPY, "out-of-bounds"),
        ("synchronized", THROUGH_SHARED.format(" barrier() / "), None),
        ("synchronized", THROUGH_SHARED.format(""), "race"),
        ("lowered", "for i in range(2000000000): pass", "unsupported"),
    ],
)
def test_a_stage_may_do_more_than_a_source_case(level, body, verdict):
    lines = "".join(f" {line}\n" for line in body.split(" / "))
    fault = judge_stage(COPIED, parse(f'level = "{level}"\n{HEAD}{lines}').kernel)
    assert (fault and fault.verdict) == verdict
