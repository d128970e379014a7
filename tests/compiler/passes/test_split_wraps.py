import itertools

import pytest

from tests.compiler.lowering.checks import assert_keeps, assert_lowers, assert_right, case_of, emulated


def test_wrapping_columns_become_masked_transfers():
    before = """
    def kernel(A: f32[40], B: f32[32], n: i32):
        for i in parallel(4):
            for j in parallel(8):
                if i < n:
                    B[i * 8 + j] = A[i * 10 + (j * 3 + 8) % 10]
    """
    after = """
    def kernel(A: f32[40], B: f32[32], n: i32):
        if 0 < min(max(n, 0), 4):
            for first in parallel(8):
                position = (first * 3 + 8) % 10
                if first == 0 or position - 3 < 0 or position - 3 > 9:
                    transfer(
                        strided(A, position, (10, 3)),
                        strided(B, first, (8, 1)),
                        (4, min(truncdiv(9 - position, 3) + 1, 8 - first)),
                        masks=((0, min(max(n, 0), 4)), None),
                    )
    """
    assert_lowers("split-wraps", before, after)


def test_access_that_reads_what_the_tile_writes_is_left_alone():
    text = """
    def kernel(A: i32[5]):
        for i in range(8):
            A[i % 5] += 1
    """
    assert_keeps("split-wraps", text)


STEPS = [
    {"start": start, "step": step, "m": m, "n": n}
    for (start, step), (m, n) in itertools.product(
        [(8, 3), (8, -3), (13, 0), (-7, 1), (2, 25), (0, -(2**28))], [(10, 8), (-7, 5), (1, 8), (0, 0)]
    )
]


@pytest.mark.parametrize(
    "statement",
    [
        "B[i, j] = A[i, 10 + (start + j * step) % m] + 1 if j < n else -1",
        "B[i, j] = A[10 + (start + i * step) % m, j] if i < n else -1",
        "B[i, j] = A[i, 10 + (start + j * step) % m] if i < n and j >= 2 else -1",
        "if j < n: A[i, 10 + (start + j * step) % m] = B[i, j] * 2",
        "if i < n: A[10 + (start + i * step) % m, j] = B[i, j]",
    ],
)
def test_any_start_step_and_modulus_keep_the_elements_and_the_order_of_stores(statement):
    text = f"""
    def kernel(A: i32[20, 20], B: i32[8, 8], start: i32, step: i32, m: i32, n: i32):
        for i in range(8):
            for j in range(8):
                {statement}

    inputs = {STEPS}
    """
    case = case_of(text)
    assert "split-wraps" in [stage.name for stage in emulated().stages(case)]
    assert_right(case)
