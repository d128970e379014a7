from tests.compiler.lowering.checks import assert_lowers


def test_indices_of_any_type_become_one_row_major_i32():
    before = """
    def kernel(A: f32[2, 3, 4], Rows: u8[2], n: i64):
        T = alloc(f32[2, 2])
        T[1, 0] = A[Rows[0], n + n, 3]
    """
    after = """
    def kernel(A: f32[24], Rows: u8[2], n: i64):
        T = alloc(f32[4])
        T[1 * 2 + 0] = A[(i32(Rows[0]) * 3 + (i32(n) + i32(n))) * 4 + 3]
    """
    assert_lowers("flatten", before, after)
