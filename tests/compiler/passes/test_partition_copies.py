import pytest

from tests.compiler.lowering.checks import assert_lowers, assert_right, case_of

TILING = "atom=2, threads=layout((2, 2), (2, 1)), values=layout((2, 4), (4, 1))"


def test_whole_tiles_need_no_predicate():
    before = f"""
    def kernel(A: f32[64], B: f32[64], t: i32):
        tiled_copy(view(A, 0, (4, 16), (16, 1)), view(B, 0, (4, 16), (16, 1)), t, {TILING})
    """
    share = "0 + (t % 2 * 4 + t // 2 % 2 * 32), ((2, (2, 2)), 1, 2), ((1, (2, 16)), 64, 8)"
    after = f"""
    def kernel(A: f32[64], B: f32[64], t: i32):
        copy(view(A, {share}), view(B, {share}))
    """
    assert_lowers("partition-copies", before, after)


@pytest.mark.parametrize("bounds", ["", ", bounds=(i64(n), 10)", ", bounds=(B[0, 0], i8(2 * n))"])
def test_partial_tiles_are_predicated(bounds):
    runs = [{"n": n, "B": [3] * 50} for n in range(1, 5)]
    text = f"""
    def kernel(A: i32[5, 10], B: i32[5, 10], n: i32):
        tiled_copy(view(A, 0, (5, 10), (10, 1)), view(B, 0, (5, 10), (10, 1)), n % 4, {TILING}{bounds})

    inputs = {runs}
    """
    assert_right(case_of(text))
