import ast

import pytest

from tilefuzz.ir.parser import parse
from tilefuzz.targets.flydsl.script import write
from tilefuzz.targets.flydsl.style import DRAWN, Style
from tilefuzz.targets.outside.errors import UnsupportedError


def written(body, parameters="A: i32[8], n: i32", inputs='{"n": 1}', **style):
    lines = "".join(f"    {line}\n" for line in body.splitlines())
    return write(parse(f"def kernel({parameters}):\n{lines}\ninputs = {inputs}"), Style(**style)).text


@pytest.mark.parametrize(
    ("value", "text"),
    [
        ("i % 3", "i % 3"),
        ("n % 3", "floor_mod(n, 3)"),
        ("truncmod(n, 3)", "n % 3"),
        ("truncdiv(i, 3)", "i // 3"),
        ("truncdiv(n, 3)", "trunc_div(n, 3)"),
        ("i32(f32(i + 1))", "fx.Int32(fx.Float32(fx.Int32(i + 1)))"),
        ("select(n < 1 or not i > 2, n, 2)", "(n < 1 or not i > 2).select(n, fx.Int32(2))"),
        ("i32(i64(i))", "fx.Int32(fx.Int64(i))"),
    ],
)
def test_operators_are_those_that_mean_the_same_at_run_time(value, text):
    assert f"A[i] = {text}\n" in written(f"for i in range(8):\n  A[i] = {value}")


MASKED_COPY = (
    "copy(view(A, 0, ((1, 1),), ((1, 0),)), view(A, 1, ((1, 1),), ((1, 0),)), pred=view(M, 0, (1,), (0,)))"
)


@pytest.mark.parametrize(
    ("option", "body", "plain", "other"),
    [
        ("wrap_bytes", "A[0] = i32(U[0])", "fx.Int32(U[0])", "fx.Int32(fx.Uint8(U[0]))"),
        ("wrap_counters", "for i in range(2):\n  x = i", "(2):\n        x = i\n", "i = fx.Int32(i)"),
        ("bitwise", "M[0] = M[0] and not n > 0", "M[0] and not n > 0", "M[0] & ~(n > 0)"),
        ("count_up", "for i in range(7, 0, -2):\n  A[i] = 0", "i in range(7, 0, -2)", "k in range(4)"),
        ("count_up", "for i in range(0, 7, n):\n  A[i] = 0", "i in range(0, 7, n)", "i = k * n"),
        ("load_flags", MASKED_COPY, "pred=fx.make_view(fx.get_iter(M)", "pred=flags"),
    ],
)
def test_the_plain_spelling_is_the_default_and_an_option_gives_the_other(option, body, plain, other):
    parameters = "A: i32[8], U: u8[1], M: bool[1], n: i32"
    default, chosen = written(body, parameters), written(body, parameters, **{option: True})
    assert (plain in default, other in default) == (True, False)
    assert (plain in chosen, other in chosen) == (False, True)


def test_the_first_value_of_each_drawn_option_is_its_default():
    assert Style(**{key: values[0] for key, values in DRAWN.items()}) == Style()


def test_a_loop_over_64_bits_counts_its_trips_in_32():
    assert "for k in range(3):" in written("for i in range(i64(1), 7, 2):\n  A[i] = 0")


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
        ("A: e4m3[1]", "A[0] = A[0] + A[0]", "storage types"),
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
