"""Calls and jumps go, and the interpreter finds that the kernel is still valid and means the same."""

import textwrap
from dataclasses import replace

import pytest

from tilefuzz.ir.parser import parse
from tilefuzz.ir.shapes import has_tiles
from tilefuzz.ir.statements import Call, For, Jump, While
from tilefuzz.ir.typecheck import verify
from tilefuzz.ir.walk import find
from tilefuzz.oracles.expected import expect
from tilefuzz.transforms.lower_control import inline_calls, lower_jumps
from tilefuzz.transforms.lower_tiles import lower_tiles


def case_of(body, before=""):
    head = "def kernel(A: i32[4], B: i32[4], n: i32):\n"
    inputs = 'inputs = [{"A": range(1, 5), "B": cycle([0]), "n": 3}, {"n": -2}]\n'
    return parse(before + head + textwrap.indent(textwrap.dedent(body), "    ") + "\n" + inputs)


def lowered(case, lowering):
    kernel = lowering(case.kernel)
    verify(kernel)
    runs = zip(expect(case), expect(replace(case, kernel=kernel), steps=10_000), strict=True)
    for right, found in runs:
        assert found.buffers["B"].tolist() == right.buffers["B"].tolist()
    return kernel


BODIES = [
    "if B[0] > 5:\n    break\nB[0] += 2",
    "B[0] += 1\nif B[0] % 2 == 0:\n    x = 1\n    continue\nx = 2\nB[1] += x\nif B[0] > 4:\n    break",
    "B[0] += 1\nif n > 0:\n  if B[0] == 2:\n    continue\n  elif B[0] == 4:\n    break\nB[1] += B[0]",
    "B[0] += 1\nif B[0] < 3:\n    B[1] += 1\nelse:\n    break\nB[2] += 1",
    "for j in range(4):\n    if j > n:\n        break\n    B[j] += 1\nbreak\nB[0] = 7",
    "B[:] += A[:]\nif sum(B[:]) > 25:\n    break",
]


@pytest.mark.parametrize("body", BODIES)
@pytest.mark.parametrize(
    "loop",
    ["for i in unrolled(6)", "for i in range(n)", "for i in range(7, 5 * n, n)", "while B[0] < 30"],
)
def test_a_loop_without_its_jumps_means_the_same(loop, body):
    kernel = lowered(case_of(f"{loop}:\n{textwrap.indent(body, '    ')}"), lower_jumps)
    assert not find(kernel, Jump)


def test_a_long_loop_ends_at_its_break():
    lowered(case_of("for i in range(2000000000):\n    if i == 4:\n        break\n    B[i] = i"), lower_jumps)


@pytest.mark.parametrize("bounds", ["2147483640, 2147483647, 5", "-2147483640, -2147483647, -5"])
def test_a_counter_does_not_overflow_past_the_end(bounds):
    start, stop, step = bounds.split(", ")
    body = f"for i in range({start}, {stop} + n * 0, {step}):\n    if n < 0:\n        break\n    B[0] = i"
    assert find(lowered(case_of(body), lower_jumps), While)


def test_a_condition_is_not_read_after_a_break():
    body = "at = variable(0)\nwhile A[at] > 0:\n    at += 1\n    if at == 4:\n        break\nB[0] = at"
    lowered(case_of(body), lower_jumps)


def test_a_plain_continue_becomes_a_branch():
    jumping = case_of("for i in vectorized(4):\n    if i == n:\n        continue\n    B[i] = 1")
    branching = case_of("for i in vectorized(4):\n    if i == n:\n        pass\n    else:\n        B[i] = 1")
    assert lowered(jumping, lower_jumps) == branching.kernel


def test_two_calls_get_names_of_their_own():
    before = "def add(X: i32[4], at: i32):\n    for i in range(2):\n        X[at] += i\n    y = at\n"
    kernel = lowered(case_of("add(B, n % 4)\nadd(B, 0)\ny = 1", before), inline_calls)
    assert not find(kernel, Call)
    assert len({loop.var for loop in find(kernel, For)}) == 2


def test_a_condition_on_tiles_is_computed_for_each_trip():
    body = "while sum(B[:]) < 200:\n    B[:] += abs(A[:])\n    if n < 0:\n        continue\n    B[0] += 1"
    assert not has_tiles(lowered(case_of(body), lower_tiles))
