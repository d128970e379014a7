import pytest

from tests.compiler.lowering.checks import assert_lowers, assert_right, case_of


@pytest.mark.parametrize("pred", ["((2, 2),), ((2, 1),)", "((1, (2, 2)),), ((0, (2, 1)),)"])
def test_reduced_and_full_predicates_give_one_flag_per_atom(pred):
    case = f"""
    def kernel(A: f32[64], B: f32[64], P: bool[4], n: i32):
        copy(
            view(A, n, ((4, (2, 2)),), ((1, (32, 4)),)),
            view(B, 8, ((4, (2, 2)),), ((1, (4, 8)),)),
            pred=view(P, 0, {pred}),
        )

    inputs = {{"n": 12, "P": [True, True, False, True]}}
    """
    after = """
    def kernel(A: f32[64], B: f32[64], P: bool[4], n: i32):
        for atom in range(4):
            if P[atom % 2 * 2 + atom // 2]:
                for lane in vectorized(4):
                    B[atom * 4 + lane + 8] = A[(n + atom % 2 * 32 + atom // 2 * 4) // 4 * 4 + lane]
    """
    assert_lowers(("expand-copies", "simplify"), case, after)
    assert_right(case_of(case))


def test_offset_is_read_before_the_copy_overwrites_it():
    text = """
    def kernel(A: i32[8]):
        copy(view(A, A[0], ((1, 4),), ((1, 1),)), view(A, 0, ((1, 4),), ((1, 1),)))

    inputs = {"A": [4, 0, 0, 0, 1, 2, 3, 5]}
    """
    assert_right(case_of(text))
