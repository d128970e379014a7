import pytest

from tests.compiler.schedule.checking import assert_becomes, scheduled
from tests.compiler.schedule.kernels import CHAIN, OVERWRITTEN, ROW_SUMS, STENCIL
from tilefuzz.compiler.errors import RefusedError

# B[1] is never written, and its formula would read A[-1].
HOLE = """
def kernel(A: i32[2], C: i32[2]):
    B = alloc(i32[3])
    for i in range(3):
        with block("B", where=i != 1):
            B[i] = A[i * i - 2 * i]
    for j in range(2):
        with block("C"):
            C[j] = B[2 * j]
"""


def test_compute_inline_puts_the_formula_at_each_read():
    expected = """
    for j in range(8):
        with block("C"):
            w = spatial(8, j)
            C[w] = A[w] * 2 + A[w + 1] * 2
    """
    assert_becomes(STENCIL, 'compute_inline("B")', expected)


def test_compute_inline_undoes_a_reversed_index():
    expected = """
    for j in range(8):
        with block("C", where=j < 5):
            w = spatial(8, j)
            C[w] = A[7 - w] * 2 + 1
    """
    assert_becomes(CHAIN.replace("B[v] =", "B[7 - v] ="), 'compute_inline("B")', expected)


def test_reverse_compute_inline_keeps_the_consumers_predicate():
    expected = """
    for i in range(8):
        with block("B"):
            v = spatial(8, i)
            if v < 5:
                C[v] = A[v] * 2 + 1
    """
    assert_becomes(CHAIN, 'reverse_compute_inline("C")', expected)


def test_reverse_compute_inline_skips_the_elements_that_nothing_reads():
    kernel = STENCIL.replace("range(8)", "range(3)").replace("B[w] + B[w + 1]", "B[2 * w + 1]")
    expected = """
    for i in range(9):
        with block("B"):
            v = spatial(9, i)
            if (v - 1) // 2 >= 0 and (v - 1) // 2 < 3:
                if 2 * ((v - 1) // 2) + 1 == v:
                    C[(v - 1) // 2] = A[v] * 2
    """
    assert_becomes(kernel, 'reverse_compute_inline("C")', expected)


@pytest.mark.parametrize(
    ("kernel", "steps", "reason"),
    [
        (CHAIN, 'compute_inline("C")', "C is a parameter"),
        (ROW_SUMS, 'compute_inline("S")', "block 'S' is not a single store"),
        (OVERWRITTEN, 'compute_inline("B")', "the accesses to A would change their order"),
        (CHAIN.replace("B[v] =", "B[v * 3 % 8] ="), 'compute_inline("B")', "do not determine what is stored"),
        (HOLE, 'cache_read("C", B, "local"); compute_inline("B")', "elements of B that are never computed"),
        (STENCIL, 'reverse_compute_inline("C")', "one and the same element of B"),
        (ROW_SUMS, 'reverse_compute_inline("C")', "that one earlier store writes"),
        (CHAIN.replace("B[w]", "B[0]"), 'reverse_compute_inline("C")', "do not determine the loops"),
    ],
)
def test_an_illegal_inlining_is_refused_with_its_reason(kernel, steps, reason):
    with pytest.raises(RefusedError, match=reason):
        scheduled(kernel, steps)
