from tests.compiler.lowering.checks import assert_keeps, assert_lowers


def test_split_and_fused_indices_come_back_together():
    before = """
    def kernel(A: i32[16], n: i32):
        for u in range(1):
            for i in range(4):
                for j in range(4):
                    both = i * 4 + j + u
                    if both < 16 and not both >= n:
                        A[both // 4 + both % 4 * 4] = min(j, 3) + max(i, -1)
                    if both < 0:
                        A[0] = 0
    """
    after = """
    def kernel(A: i32[16], n: i32):
        for i in range(4):
            for j in range(4):
                if i * 4 + j < n:
                    A[i + j * 4] = j + i
    """
    assert_lowers("simplify", before, after)


def test_binding_of_a_load_stays_where_it_is():
    text = """
    def kernel(A: i32[2]):
        old = A[0]
        A[0] = 1
        A[1] = old
    """
    assert_keeps("simplify", text)


def test_rules_for_natural_numbers_leave_signed_and_unbounded_values_alone():
    text = """
    def kernel(A: i32[4], n: i32):
        for i in range(4):
            A[i] = truncdiv(i - 4, 4) + (n * 4 + i) // 4 + i32(i8(n))
    """
    assert_keeps("simplify", text)
