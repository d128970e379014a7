from tests.compiler.lowering.checks import assert_keeps, assert_lowers, assert_right, case_of


def test_masked_reduction_runs_over_the_enabled_lanes_only():
    before = """
    def kernel(A: i32[16], S: i32[1], n: i32):
        for i in range(8):
            if i >= 2 and i < n:
                S[0] += A[i + 4]
    """
    after = """
    def kernel(A: i32[16], S: i32[1], n: i32):
        high = max(min(max(n, 0), 8), 2)
        for i_1 in range(high - 2):
            S[0] += A[i_1 + 6]
    """
    assert_lowers("fuse-masks", before, after)


def test_fill_values_get_a_loop_of_their_own():
    before = """
    def kernel(A: f32[5], B: f32[8]):
        for i in parallel(8):
            B[i] = A[i] if i <= 4 else -1
    """
    after = """
    def kernel(A: f32[5], B: f32[8]):
        for i_1 in parallel(5):
            B[i_1] = A[i_1]
        for i_2 in parallel(3):
            B[i_2 + 5] = -1
    """
    assert_lowers("fuse-masks", before, after)


def test_other_strides_keep_their_mask():
    text = """
    def kernel(A: f32[8], B: f32[16], n: i32):
        for i in parallel(8):
            if i < n:
                B[i * 2] = A[i]
    """
    assert_keeps("fuse-masks", text)


def test_bounds_at_the_ends_of_the_type_do_not_overflow():
    top = 2**31 - 1
    runs = [{"a": a, "n": n} for a in (-top - 1, 0, top - 7) for n in (-top - 1, 3, top - 2, top)]
    text = f"""
    def kernel(A: i32[8], B: i32[8], a: i32, n: i32):
        for i in range(8):
            if a + i <= n:
                A[i] = i
        for j in range(8):
            if n < a + j:
                B[j] = j

    inputs = {runs}
    """
    assert_right(case_of(text))
