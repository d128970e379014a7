from tests.compiler.lowering.checks import assert_lowers


def test_block_becomes_a_guard_bindings_and_an_init_at_the_first_reduction_step():
    before = """
    def kernel(A: i32[4, 4], B: i32[4]):
        for i in range(4):
            for j in range(4):
                with block("sum", where=i < 3):
                    v = spatial(4, i)
                    k = reduce(4, j)
                    with init():
                        B[v] = 0
                    B[v] += A[v, k]
    """
    after = """
    def kernel(A: i32[4, 4], B: i32[4]):
        for i in range(4):
            for j in range(4):
                if i < 3:
                    v = i
                    k = j
                    if k == 0:
                        B[v] = 0
                    B[v] += A[v, k]
    """
    assert_lowers("lower-blocks", before, after)


def test_sibling_blocks_may_use_the_same_names():
    before = """
    def kernel(A: i32[4]):
        with block("first"):
            v = spatial(4, 1)
            A[v] = v
        with block("second"):
            v = spatial(4, 2)
            A[v] = v
    """
    after = """
    def kernel(A: i32[4]):
        v = 1
        A[v] = v
        v_1 = 2
        A[v_1] = v_1
    """
    assert_lowers("lower-blocks", before, after)
