from tests.compiler.lowering.checks import assert_keeps, assert_lowers


def test_copies_keep_every_guard():
    before = """
    def kernel(A: f16[16], B: f32[16], n: i32):
        for i in vectorized(16):
            if i < n:
                if A[i] > 0:
                    B[i] = f32(i)
    """
    after = """
    def kernel(A: f16[16], B: f32[16], n: i32):
        B_staged = alloc(f32[16])
        for i in vectorized(16):
            if i < n:
                if A[i] > 0:
                    B_staged[i] = f32(i)
        for i_1 in vectorized(16):
            if i_1 < n:
                if A[i_1] > 0:
                    B[i_1] = B_staged[i_1]
    """
    assert_lowers("stage-casts", before, after)


def test_load_under_else_is_copied_where_the_condition_fails():
    before = """
    def kernel(A: f16[8]):
        T = alloc(f32[8])
        for i in vectorized(8):
            if i < 3:
                T[i] = 0
            else:
                T[i] = f32(A[i - 3])
    """
    after = """
    def kernel(A: f16[8]):
        T = alloc(f32[8])
        A_staged = alloc(f16[8])
        for i_1 in vectorized(8):
            if i_1 >= 3:
                A_staged[i_1] = A[i_1 - 3]
        for i in vectorized(8):
            if i < 3:
                T[i] = 0
            else:
                T[i] = f32(A_staged[i])
    """
    assert_lowers("stage-casts", before, after)


def test_guard_that_reads_what_the_loop_writes_prevents_staging():
    text = """
    def kernel(A: f16[8], B: f32[8]):
        for i in vectorized(8):
            if B[i] > 0:
                B[i] = f32(A[i])
    """
    assert_keeps("stage-casts", text)
