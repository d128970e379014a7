"""Loops that end early, mutable scalars and calls."""

import pytest

from tests.targets.checks import check
from tests.targets.triton.programs import CALL, with_options
from tests.targets.triton.writing import text, written
from tilefuzz.ir.parser import parse
from tilefuzz.targets.triton.style import Style
from tilefuzz.targets.triton.writer import write

SKIPPING = """
def kernel(A: i32[4, 8], B: i32[4, 8]):
    for b in grid(4):
        if b % 2 == 1:
            continue
        for k in range(40):
            if A[b, k] % 5 == 0:
                break
            B[b, :] += A[b, :]
"""
KERNELS = {
    "lanes that stop one by one": """
def kernel(A: i32[5], B: i32[5]):
    for i in parallel(5):
        n = variable(A[i])
        while n != 1:
            n = n // 2 if n % 2 == 0 else 3 * n + 1
            B[i] += 1""",
    "a loop on memory that no lane enters": """
def kernel(A: i32[4], B: i32[4], n: i32):
    for i in parallel(4):
        if i == n:
            while A[0] < 9:
                A[0] += 2
inputs = [{"n": 2}, {"n": 7}]""",
    "jumps in lanes": """
def kernel(A: i32[6], B: i32[6]):
    for i in parallel(6):
        if i == 1:
            continue
        for j in range(1000000000):
            if j > i:
                break
            elif j == 2:
                continue
            B[i] += A[j]""",
    "a program that returns": SKIPPING,
    "a bound that the body overwrites": """
def kernel(A: i32[8]):
    n = variable(A[3])
    for k in range(n):
        n = 1
        A[k] += n""",
    "a call on tiles and in lanes": """
def twice(x: tile(i32[4]), Y: i32[4]):
    Y[:] = 2 * x
def put(Y: i32[4], at: i32):
    Y[at] += at
def kernel(A: i32[4], B: i32[4]):
    T = alloc(i32[4], "tile")
    twice(A[:] + 1, T)
    twice(T[:], B)
    for i in parallel(4):
        if i > 0:
            put(B, i)""",
}


def test_a_loop_on_a_variable_reads_as_in_python():
    assert written("n = variable(A[0])\nwhile n < 9:\n    n += 2\nB[0] = n") == text("""
        n = tl.zeros((), tl.int32)
        loaded = tl.load(A)
        n = loaded
        while n < 9:
            n = n + 2
        tl.store(B, n)
    """)


def test_a_program_returns_unless_it_has_more_iterations_to_take():
    case = parse(SKIPPING)
    assert "== 1:\n        return\n" in write(case, Style()).text
    assert "return" not in write(case, Style(by_name={"launch": "persistent"})).text


def test_a_function_returns_the_variables_that_it_changes():
    source = write(parse(CALL), Style()).text
    assert "total_ = function(A, n, total_)" in source
    assert "    return total_\n" in source


def test_a_function_of_tensors_is_always_inlined():
    assert (
        "noinline"
        not in write(parse(KERNELS["a call on tiles and in lanes"]), Style(by_name={"noinline": True})).text
    )


@pytest.mark.triton
@pytest.mark.parametrize("name", KERNELS)
def test_right_code_passes(triton, name):
    assert str(check(triton, parse(KERNELS[name]))) == "pass"


@pytest.mark.triton
def test_a_persistent_program_goes_on_after_a_continue(triton):
    options = {"launch": "persistent", "disable_licm": True}
    assert str(check(triton, with_options(SKIPPING, options))) == "pass"
