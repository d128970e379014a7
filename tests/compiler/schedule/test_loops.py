import pytest

from tests.compiler.schedule.checking import assert_becomes, scheduled
from tests.compiler.schedule.kernels import BARRIER, CHAIN, MATRIX, ROW_SUMS
from tilefuzz.compiler.errors import RefusedError
from tilefuzz.ir.statements import For
from tilefuzz.ir.walk import find

SKEWED = """
def kernel(A: i32[4, 4]):
    for i in range(1, 4):
        for j in range(3):
            A[i, j] = A[i - 1, j + 1]
"""
STRIDED = """
def kernel(A: i32[20], n: i32):
    for i in range(17, 2, -3):
        A[i] = A[i + 1]
    for k in range(2, n):
        A[k] = k
"""
SCATTER = """
def kernel(X: i32[4], B: i32[64]):
    for i in range(4):
        B[X[i]] = i
    for k in range(X[0]):
        X[0] = k
"""


def loops_of(state):
    return [(loop.var.name, loop.kind) for loop in find(state.kernel, For)]


def test_a_split_that_does_not_divide_guards_the_innermost_body():
    expected = """
    for io in range(2):
        for ii in range(3):
            for j in range(6):
                if io * 3 + ii < 4:
                    B[io * 3 + ii, j] = A[io * 3 + ii, j]
    """
    assert_becomes(MATRIX, "io, ii = split(i, 3)", expected)


def test_fuse_recovers_both_variables():
    expected = """
    for f in range(24):
        B[f // 6, f % 6] = A[f // 6, f % 6]
    """
    assert_becomes(MATRIX, "f = fuse(i, j)", expected)


def test_reorder_leaves_the_loops_between_in_place():
    state = scheduled(MATRIX, "io, ii = split(i, 2); reorder(j, io)")
    assert [name for name, _ in loops_of(state)] == ["j", "ii", "io"]


def test_split_follows_steps_and_run_time_bounds():
    inputs = '[{"n": 9}, {"n": 2}, {"n": -2147483648}]'
    assert len(loops_of(scheduled(STRIDED, "split(i, 2); split(k, 4)", inputs))) == 4


def test_a_fused_and_split_nest_is_still_known_to_be_independent():
    steps = "f = fuse(i, j); a, b = split(f, 5); c, d = split(b, 2)"
    steps += '; bind(a, "grid"); bind(c, "threads"); vectorize(d)'
    assert loops_of(scheduled(MATRIX, steps)) == [("a", "grid"), ("c", "threads"), ("d", "vectorized")]


def test_init_still_runs_first_when_reduction_loops_are_reordered():
    state = scheduled(ROW_SUMS, "ko, ki = split(k, 2); reorder(ki, ko, i); unroll(ko)")
    assert loops_of(state)[:3] == [("ki", "range"), ("ko", "unrolled"), ("i", "range")]


def test_a_result_may_have_the_name_of_a_block_variable():
    state = scheduled(CHAIN, "v, größe = split(i, 4); unroll(v)")
    assert loops_of(state)[:2] == [("v_1", "unrolled"), ("größe", "range")]


@pytest.mark.parametrize(
    ("kernel", "steps", "reason"),
    [
        (MATRIX, "split(i, 2); unroll(i)", "unroll: an earlier step removed the loop i"),
        (MATRIX, "split(i, 5000)", "far exceeds the extent of i"),
        (MATRIX, "fuse(j, i)", "i is not directly inside j"),
        (MATRIX, "vectorize(j); fuse(i, j)", "j is already a vectorized loop"),
        (MATRIX, "reorder(i, i)", "named twice"),
        (MATRIX, 'bind(i, "threads"); bind(j, "grid")', "threads loop i cannot enclose the grid loop j"),
        (MATRIX, 'bind(i, "grid"); bind(j, "threads"); reorder(j, i)', "j cannot enclose the grid loop i"),
        (CHAIN, "reorder(i, j)", "not in one nest"),
        (CHAIN, 'bind(i, "threads")', "the local buffer B would be shared by the threads loop i"),
        (SKEWED, "reorder(j, i)", "the accesses to A would change their order"),
        (SKEWED, 'bind(i, "grid")', "iterations of i may depend on each other through A"),
        (ROW_SUMS, "vectorize(k)", "iterations of k may depend on each other through S"),
        (SCATTER, "vectorize(i)", "through B"),
        (SCATTER, "split(k, 2)", "must load nothing"),
        (SCATTER, "unroll(k)", "k needs a constant extent"),
        (BARRIER, "reorder(t, i)", "a barrier is in the way"),
    ],
)
def test_an_illegal_step_is_refused_with_its_reason(kernel, steps, reason):
    with pytest.raises(RefusedError, match=reason):
        scheduled(kernel, steps)
