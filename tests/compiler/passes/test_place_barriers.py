from tests.compiler.lowering.checks import assert_lowers


def test_barriers_separate_what_conflicts_and_nothing_else():
    before = """
    def kernel(A: i32[8], B: i32[8], C: i32[8]):
        for b in grid(1):
            for t in threads(8):
                B[t] = A[t]
            for t in threads(4):
                C[t] = A[t]
            if B[0] > 0:
                for t in threads(1):
                    B[0] = 0
    """
    after = """
    level = "synchronized"

    def kernel(A: i32[8], B: i32[8], C: i32[8]):
        for b in grid(1):
            for t in threads(8):
                B[t] = A[t]
                if t < 4:
                    C[t] = A[t]
                barrier()
                if B[0] > 0:
                    barrier()
                    if t < 1:
                        B[0] = 0
    """
    assert_lowers("place-barriers", before, after)


def test_one_round_of_a_loop_ends_before_the_next_begins():
    before = """
    def kernel(A: i32[8], B: i32[8]):
        for b in grid(1):
            for k in range(3):
                for t in threads(8):
                    B[t] = A[7 - t]
                for t in threads(8):
                    A[t] += B[t]
    """
    after = """
    level = "synchronized"

    def kernel(A: i32[8], B: i32[8]):
        for b in grid(1):
            for t in threads(8):
                for k in range(3):
                    B[t] = A[7 - t]
                    barrier()
                    A[t] += B[t]
                    barrier()
    """
    assert_lowers("place-barriers", before, after)
