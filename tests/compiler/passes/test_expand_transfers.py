from tests.compiler.lowering.checks import assert_lowers


def test_each_axis_loops_over_what_its_mask_enables():
    before = """
    def kernel(A: f32[40], B: f32[32], n: i32):
        transfer(strided(A, 9, (10, -3)), strided(B, 0, (8, 1)), (4, n), masks=((1, 7), None))
    """
    after = """
    def kernel(A: f32[40], B: f32[32], n: i32):
        for k in range(3):
            for k_1 in range(n):
                B[k * 8 + k_1 + 8] = A[k * 10 + 19 - k_1 * 3]
    """
    assert_lowers("expand-transfers", before, after)
