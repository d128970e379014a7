import pytest

from tests.compiler.lowering.checks import assert_lowers, assert_right, case_of


def test_loop_counts_up_from_zero():
    before = """
    def kernel(A: i32[8]):
        for i in parallel(7, 0, -3):
            A[i] = i
    """
    after = """
    def kernel(A: i32[8]):
        for i_count in parallel(3):
            i = 7 + i_count * -3
            A[i] = i
    """
    assert_lowers("normalize-loops", before, after)


def test_long_vector_loop_becomes_parallel_strips():
    before = """
    def kernel(A: i32[1000]):
        for i in vectorized(1000):
            A[i] = i
    """
    after = """
    def kernel(A: i32[1000]):
        for strip in parallel(63):
            for lane in vectorized(16):
                i = strip * 16 + lane
                if i < 1000:
                    A[i] = i
    """
    assert_lowers("normalize-loops", before, after)


@pytest.mark.parametrize(("dtype", "top"), [("i32", 2**31 - 1), ("i64", 2**63 - 1)])
def test_bounds_may_span_the_whole_type(dtype, top):
    bounds = [(-top - 1, top, top), (top, -top - 1, -top - 1), (top, -top, 1), (top - 2, top, 3), (5, 5, -1)]
    runs = [{"start": start, "stop": stop, "step": step} for start, stop, step in bounds]
    text = f"""
    def kernel(Last: {dtype}[1], Count: i32[1], start: {dtype}, stop: {dtype}, step: {dtype}):
        for i in range(start, stop, step):
            Last[0] = i
            Count[0] += 1

    inputs = {runs}
    """
    assert_right(case_of(text))


def test_bounds_are_read_once():
    text = """
    def kernel(A: i32[8]):
        for i in range(A[0], A[1], A[2]):
            A[0] += 1
            A[1] += 1
            A[2] += 1
            A[i] = i
        for j in range(A[7]):
            A[7] += 1

    inputs = {"A": [3, 7, 2, 0, 0, 0, 0, 2]}
    """
    assert_right(case_of(text))
