import pytest

from tilefuzz.ir.parser import parse
from tilefuzz.targets.tvm.style import Style
from tilefuzz.targets.tvm.writer import StirWriter


def written(expression, **options):
    signature = "A: i32[4], F: f16[4], U: u8[4], a: i32, b: i32"
    case = parse(f"def kernel({signature}):\n    x = {expression}\ninputs = {{'a': 1, 'b': 2}}")
    return StirWriter(Style(**options)).expr(case.kernel.body[0].value)


@pytest.mark.parametrize(
    ("source", "text"),
    [
        ("a - (b - 1)", "a - (b - 1)"),
        ("(a - b) - 1", "a - b - 1"),
        ("(a + b) * 2 // (b % 3)", "(a + b) * 2 // (b % 3)"),
        ("(a & b) << 1 | 3", "(a & b) << 1 | 3"),
        ("(a < b) == (b < 3)", "(a < b) == (b < 3)"),
        ("not (a < 1 or b < 1) and a < b", "not (a < 1 or b < 1) and a < b"),
        ("-(a + b)", "-(a + b)"),
        ("-U[0]", "-U[0]"),
        ("truncmod(a, 3)", "T.truncmod(a, T.int32(3))"),
        ("A[0] if a < b else 7", "T.if_then_else(a < b, A[0], T.int32(7))"),
        ("select(a < b, F[0], f16('-inf'))", 'T.Select(a < b, F[0], T.float16(float("-inf")))'),
        ("e4m3(F[a] * 0.5)", 'T.Cast("float8_e4m3fn", F[a] * T.float16(0.5))'),
    ],
)
def test_an_expression_keeps_its_structure_and_its_types(source, text):
    assert written(source) == text


def test_two_literals_are_left_for_the_compiler_to_fold():
    assert written("7 // 2") == "T.int32(7) // 2"


def test_an_integer_is_subtracted_from_zero_on_request():
    assert written("-U[0]", zero_minus=True) == "T.uint8(0) - U[0]"
    assert written("-F[0]", zero_minus=True) == "-F[0]"
