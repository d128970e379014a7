from tests.compiler.lowering.checks import assert_lowers


def test_statements_around_a_grid_get_launches_of_their_own():
    before = """
    def kernel(A: i32[4]):
        T = alloc(i32[4])
        for b in grid(4):
            T[b] = A[b]
        first = T[0]
        A[3] = first
    """
    after = """
    def kernel(A: i32[4]):
        T = alloc(i32[4])
        for b in grid(4):
            T[b] = A[b]
        for block in grid(1):
            first = T[0]
            A[3] = first
    """
    assert_lowers("form-launches", before, after)


def test_loaded_value_that_a_grid_needs_keeps_all_in_one_block():
    before = """
    def kernel(A: i32[4]):
        first = A[0]
        for b in grid(4):
            A[b] = first + 1
    """
    after = """
    def kernel(A: i32[4]):
        for block in grid(1):
            first = A[0]
            for b in grid(4):
                A[b] = first + 1
    """
    assert_lowers("form-launches", before, after)


def test_long_parallel_loop_is_spread_over_blocks():
    before = """
    def kernel(A: i32[2000]):
        for i in parallel(2000):
            A[i] = i
    """
    after = """
    def kernel(A: i32[2000]):
        for block in grid(8):
            for lane in parallel(256):
                i = block * 256 + lane
                if i < 2000:
                    A[i] = i
    """
    assert_lowers("form-launches", before, after)
