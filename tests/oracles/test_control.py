"""Loops that end early, calls and warp operations. Each answer is worked out by hand."""

import textwrap

import pytest

from tilefuzz.ir.case import CaseError
from tilefuzz.ir.parser import parse
from tilefuzz.ir.printer import print_case
from tilefuzz.oracles.expected import expect


def text_of(body, before="", size=4):
    head = f"def kernel(A: i32[{size}], B: i32[{size}]):\n"
    inputs = f'inputs = {{"A": range(1, {size + 1}), "B": cycle([0])}}\n'
    return textwrap.dedent(before) + head + textwrap.indent(textwrap.dedent(body), "    ") + "\n" + inputs


def answer(*parts, **options):
    case = parse(text_of(*parts, **options))
    assert parse(print_case(case)) == case
    return expect(case)[0].buffers["B"].tolist()


def test_a_while_loop_reads_its_condition_anew():
    body = """
    n = variable(27)
    while n != 1:
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        B[0] += 1
    """
    assert answer(body) == [111, 0, 0, 0]


def test_a_jump_ends_only_the_nearest_loop():
    body = """
    for i in parallel(4):
        if i == 1:
            continue
        for j in range(1000000000):
            if j > i:
                break
            elif j == 2:
                continue
            B[i] += A[j]
    """
    assert answer(body) == [1, 0, 3, 7]


def test_an_endless_loop_is_invalid():
    with pytest.raises(CaseError, match="loop steps"):
        expect(parse(text_of("while True:\n    pass")), steps=1000)


ADD = """
def add(X: i32[4], at: i32, value: i32):
    i = at % 4
    X[i] += value
"""


def test_a_call_takes_buffers_by_reference_and_has_names_of_its_own():
    body = """
    for i in range(2):
        value = 10
        add(B, i + 3, value)
        add(A, i, B[3])
    add(B, 1, A[1])
    """
    assert answer(body, ADD) == [10, 12, 0, 10]


def test_a_function_takes_a_tile():
    before = "def twice(x: tile(i32[4]), Y: i32[4]):\n    Y[:] = 2 * x\n"
    assert answer("twice(A[:] + 1, B)", before) == [4, 6, 8, 10]


def test_calls_that_are_alike_print_as_one_function():
    text = print_case(parse(text_of("i = 1\nadd(B, i, i)\nadd(B, i, i)\nadd(A, i, i)", ADD)))
    assert [line.split("(")[0] for line in text.split("\n") if line.startswith("def")] == [
        "def add",
        "def add_1",
        "def kernel",
    ]


DOUBLING = "def f0(X: i32[4]):\n    X[0] += 1\n" + "".join(
    f"def f{n + 1}(X: i32[4]):\n    f{n}(X)\n    f{n}(X)\n" for n in range(40)
)


@pytest.mark.parametrize(
    ("body", "before", "cause"),
    [
        ("break", "", "need a loop"),
        ("for i in parallel(2):\n    break", "", "no order"),
        ("for i in range(2):\n    f()", "def f():\n    continue\n", "cannot leave a block or a function"),
        ("pass", ADD, "nothing calls add"),
        ("add(B, 1)", ADD, r"expected add\(X, at, value\)"),
        ("add(1, 1, 1)", ADD, r"X of add has the type i32\[4\], not i32"),
        ("f()", "def f():\n    f()\n", "is not a statement"),
        ("B[0] = add(B, 1, 1)", ADD, "gives its results in buffers"),
        ("f40(B)", DOUBLING, "limit of 100000 nodes"),
        ("x = 1\nx += 1", "", "variable"),
        ("x = warp_sum(1)", "", "one threads loop"),
        ("for t in threads(48):\n    x = warp_sum(t)", "", "whole warps"),
        ("for t in threads(32):\n    x = shuffle(t, 0, width=3)", "", "width"),
        ("for t in threads(32):\n    x = ballot(t)", "", "not defined on i32"),
        ("for t in threads(32):\n    x = shuffle(t, t, width=16)", "", "lane 16 in a group of 16"),
        ("for t in threads(32):\n    if t < 8:\n        x = warp_sum(t)", "", "only some threads"),
        ("for t in threads(32):\n    x = warp_sum(t * 10000000)", "", "overflows"),
        (
            "for t in threads(32):\n    if t == 0:\n        B[0] = 1\n    x = warp_sum(t)\n    y = B[0]",
            "",
            "race",
        ),
    ],
)
def test_bad_control_names_its_cause(body, before, cause):
    with pytest.raises(CaseError, match=cause):
        answer(body, before)


@pytest.mark.parametrize(
    ("operation", "right"),
    [
        ("shuffle(t, 5)", lambda t: 5 if t < 32 else 37),
        ("shuffle(t, 3 - t % 4, width=4)", lambda t: t ^ 3),
        ("shuffle_xor(t, 17)", lambda t: t ^ 17),
        ("shuffle_up(t, 3, width=8)", lambda t: t if t % 8 < 3 else t - 3),
        ("shuffle_down(t, 30)", lambda t: t + 30 if t in (0, 1, 32, 33) else t),
        ("ballot(t % 29 == 1)", lambda t: 2 + 2**30 if t < 32 else 2**27),
        ("match_any(t % 16)", lambda t: 0x10001 << t % 16),
        ("warp_any(t == 40)", lambda t: t >= 32),
        ("warp_all(t != 40)", lambda t: t < 32),
        ("warp_sum(t)", lambda t: 496 if t < 32 else 1520),
        ("warp_min(t)", lambda t: t & 32),
        ("warp_or(t)", lambda t: t | 31),
    ],
)
def test_a_warp_operation_sees_its_own_warp(operation, right):
    body = f"for t in threads(64):\n    for _ in range(2):\n        y = {operation}\n        B[t] = i32(y)"
    assert [each % 2**32 for each in answer(body, size=64)] == [right(t) for t in range(64)]
