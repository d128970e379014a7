import re

import pytest

from tests.compiler.lowering.checks import assert_lowers, assert_right, case_of, emulated
from tilefuzz.devices.nvrtc import Nvrtc


def test_full_chunks_are_wide_and_the_others_go_lane_by_lane():
    before = """
    def kernel(A: f32[32], B: f32[10], n: i32):
        for i in vectorized(10):
            if i >= n:
                B[i] = A[i + n] * A[i + n * 4]
    """
    after = """
    def kernel(A: f32[32], B: f32[10], n: i32):
        for chunk in range(3):
            if chunk * 4 + 3 < 10 and chunk * 4 >= n:
                B[ramp(chunk * 4, 1, 4)] = A[ramp(chunk * 4, 1, 4) + n] * A[ramp(chunk * 4 + n * 4, 1, 4)]
            else:
                for lane in range(4):
                    i = chunk * 4 + lane
                    if i < 10:
                        if i >= n:
                            B[i] = A[i + n] * A[i + n * 4]
    """
    assert_lowers("vectorize", before, after)


def test_loop_with_no_aligned_access_stays_scalar():
    text = """
    def kernel(A: f32[9], B: f32[16]):
        for i in {}(8):
            B[i * 2] = A[i + 1]
    """
    assert_lowers("vectorize", text.format("vectorized"), text.format("range"))


@pytest.mark.parametrize(
    "statement",
    [
        "for i in vectorized(16): B[i] = A[i] + 1",
        "for i in vectorized(4): B[i] = select(i == 0, 0, A[i])",
        "copy(view(A, n, ((4, 2),), ((1, 8),)), view(B, 0, ((4, 2),), ((1, 4),)))",
    ],
)
def test_wide_loads_and_stores_reach_the_ptx(statement):
    case = case_of(f"def kernel(A: f32[16], B: f32[16], n: i32):\n    {statement}\ninputs = {{'n': 4}}")
    (module,) = Nvrtc("sm_90", prelude="").compile([emulated().source(case)])
    assert set(re.findall(r"(ld|st)\.global(\.v\d)?", module.ptx)) == {("ld", ".v4"), ("st", ".v4")}
    assert_right(case)


def test_loop_around_one_that_has_taken_the_lanes_stays_scalar():
    text = """
def kernel(A: i32[2], B: i32[2, 2]):
    for i in vectorized(2):
        for j in vectorized(2):
            B[i, j] = A[i]
"""
    assert_right(case_of(text))


@pytest.mark.parametrize("condition", ["u32(i) > 1", "u64(i) >= 6", "u32(i) < 6"])
def test_an_unsigned_guard_is_tested_in_the_lane_that_decides_it(condition):
    text = f"""
def kernel(A: f32[8], B: f32[8]):
    for i in vectorized(8):
        if {condition}:
            B[i] = A[i] + 1
"""
    assert_right(case_of(text))
