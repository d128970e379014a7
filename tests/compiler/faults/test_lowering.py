import pytest

from tests.compiler.lowering.checks import assert_right, case_of, emulated
from tilefuzz.compiler.faults import lowering
from tilefuzz.compiler.faults.catalog import FAULTS, planted
from tilefuzz.ir.outcomes import Verdict
from tilefuzz.oracles.compare import judge_runs, judge_stage
from tilefuzz.oracles.expected import expect

WRAP = """
def kernel(A: f32[10], B: f32[8], stride: i32):
    for i in parallel(8):
        B[i] = A[(8 + i * stride) % 10]

inputs = {{"stride": {}}}
"""
CASES = {
    "cast-keeps-one-guard": (
        Verdict.UNINITIALIZED_READ,
        """
        def kernel(A: f16[16], B: f32[16]):
            for i in vectorized(16):
                if i < 12:
                    if i >= 4:
                        B[i] = f32(A[i])
        """,
    ),
    "cast-ignores-else": (
        Verdict.WRONG_VALUE,
        """
        def kernel(B: f32[8]):
            for i in vectorized(8):
                if i < 3:
                    B[i] = f32(i)
                else:
                    B[i] = f32(-i)
        """,
    ),
    "wrap-once": (Verdict.OUT_OF_BOUNDS, WRAP.format(3)),
    "wrap-zero-stride": (Verdict.WRONG_VALUE, WRAP.format(0)),
    "wrap-mixes-strides": (
        Verdict.WRONG_VALUE,
        """
        def kernel(A: f32[4, 3], B: f32[2, 4]):
            for i in parallel(2):
                for j in parallel(4):
                    B[i, j] = A[i, (j + 1) % 3]
        """,
    ),
    "mask-misses-axis": (
        Verdict.STRAY_WRITE,
        """
        def kernel(A: f32[4, 4], B: f32[4, 5]):
            for i in parallel(4):
                for j in parallel(4):
                    if j < 3:
                        B[i, (j + 3) % 5] = A[i, j]
        """,
    ),
    "fuse-assumes-unit-stride": (
        Verdict.WRONG_VALUE,
        """
        def kernel(A: i32[16], S: i32[1]):
            for i in range(8):
                if i < 5:
                    S[0] += A[i * 2]
        """,
    ),
    "predicate-by-rank": (
        Verdict.INTERNAL_ERROR,
        """
        def kernel(A: f32[4], B: f32[4], P: bool[4]):
            copy(
                view(A, 0, ((1, (2, 2)),), ((0, (1, 2)),)),
                view(B, 0, ((1, (2, 2)),), ((0, (1, 2)),)),
                pred=view(P, 0, ((2, 2),), ((1, 2),)),
            )
        """,
    ),
}


@pytest.mark.parametrize("fault", lowering.FAULTS, ids=lambda fault: fault.name)
def test_fault_spoils_its_own_pass_and_the_kernel_that_runs(fault):
    verdict, text = CASES[fault.name]
    case, target = case_of(text), emulated(fault.name)
    expected = expect(case)
    (result,) = target.run([case])
    if result.fault:
        guilty, found = result.failed_in, result.fault
    else:
        judged = ((stage.name, judge_stage(expected, stage.kernel)) for stage in target.stages(case))
        guilty, found = next((name, found) for name, found in judged if found)
        assert judge_stage(expected, result.last_stage.kernel) or judge_runs(expected, result.observations)
    assert (found.verdict, guilty) == (verdict, *fault.stages)
    assert_right(case)


def test_faults_are_removed_even_after_an_error():
    def functions():
        return [getattr(fault.module, fault.function) for fault in FAULTS.values()]

    sound = functions()
    with pytest.raises(ZeroDivisionError), planted([*FAULTS, *FAULTS]):  # noqa: PT012
        assert functions() == [fault.replacement for fault in FAULTS.values()]
        raise ZeroDivisionError
    assert functions() == sound
    assert len(sound) == 12
