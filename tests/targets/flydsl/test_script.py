import ast

import pytest

from tilefuzz.ir.parser import parse
from tilefuzz.targets.flydsl.expressions import Style
from tilefuzz.targets.flydsl.script import write
from tilefuzz.targets.outside.errors import UnsupportedError


def written(body, parameters="A: i32[8], n: i32", inputs='{"n": 1}'):
    lines = "".join(f"    {line}\n" for line in body.splitlines())
    return write(parse(f"def kernel({parameters}):\n{lines}\ninputs = {inputs}"), Style()).text


@pytest.mark.parametrize(
    ("value", "text"),
    [
        ("i % 3", "i % 3"),
        ("n % 3", "floor_mod(n, 3)"),
        ("truncmod(n, 3)", "n % 3"),
        ("truncdiv(i, 3)", "i // 3"),
        ("truncdiv(n, 3)", "trunc_div(n, 3)"),
        ("i32(f32(i + 1))", "fx.Int32(fx.Float32(fx.Int32(i + 1)))"),
        ("select(n < 1 or not i > 2, n, 2)", "fx.Boolean((n < 1) | ~(i > 2)).select(n, fx.Int32(2))"),
    ],
)
def test_operators_are_those_that_mean_the_same_at_run_time(value, text):
    assert f"A[i] = {text}\n" in written(f"for i in range(8):\n  A[i] = {value}")


def test_python_never_calculates_with_two_plain_integers():
    text = written("for i in unrolled(2):\n  for j in unrolled(2):\n    A[i] = truncmod(i, j - 3) + (i - j)")
    assert "A[i] = i % (fx.Int32(j) - 3) + (i - fx.Int32(j))" in text


def test_names_and_strings_of_the_user_stay_text():
    body = 'with block("a\\"\\nimport os"):\n  launch = fx[0]\n  größe[0] = launch + range_'
    text = written(body, "fx: i32[1], größe: i32[1], range_: i32", '{"range_": 1}')
    kernel = next(node for node in ast.parse(text).body if getattr(node, "name", "") == "kernel")
    assert [argument.arg for argument in kernel.args.args] == ["fx_1", "gr_e_", "range_"]
    assert "import os" not in text


@pytest.mark.parametrize(
    ("parameters", "body", "reason"),
    [
        ("A: e4m3[1], B: f32[1]", "A[0] = e4m3(B[0])", "storage types"),
        ("A: f32[6]", "copy(view(A, 0, ((3, 1),), ((1, 0),)), view(A, 3, ((3, 1),), ((1, 0),)))", "96 bits"),
        (
            "A: f32[8]",
            "if False:\n  copy(view(A, 0, ((2, 1),), ((2, 0),)), view(A, 4, ((2, 1),), ((1, 0),)))",
            "contiguous atoms",
        ),
        ("A: f32[1]", 'S = alloc(f32[20000], "shared")', "shared memory"),
        ("A: f32[1]", "R = alloc(f32[20000])", "registers"),
    ],
)
def test_what_flydsl_lacks_is_unsupported(parameters, body, reason):
    with pytest.raises(UnsupportedError, match=reason):
        written(body, parameters, "{}")
