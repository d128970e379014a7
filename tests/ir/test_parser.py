import gc
import math
import time
import unicodedata
from concurrent.futures import ThreadPoolExecutor

import pytest

from tilefuzz.ir.case import CaseError
from tilefuzz.ir.dtypes import F16, F32, I8, I32, I64
from tilefuzz.ir.expressions import Cast, Const
from tilefuzz.ir.inputs import arguments_of
from tilefuzz.ir.parser import parse, read_case

HEAD = "def kernel(A: i32[4], F: f32[4], H: f16[4], S: i8[4], L: i64[4], P: bool[4]):\n"
VIEW = "view(A, 0, ((1, 2),), ((0, 1),))"


def stored(statement):
    return parse(f"{HEAD}    {statement}\n").kernel.body[0].value


def test_threads_can_parse_at_once():
    def let_others_run(*_):
        time.sleep(0.001)

    def parse_from(depth):
        return parse_from(depth - 1) if depth else parse(text)

    text = HEAD + "    A[0] = A[1] + A[2]\n" * 200
    gc.callbacks.append(let_others_run)
    try:
        with ThreadPoolExecutor(4) as threads:
            cases = list(threads.map(parse_from, range(8)))
    finally:
        gc.callbacks.remove(let_others_run)
    assert cases == [parse(text)] * 8


def test_a_literal_takes_the_type_of_its_surroundings():
    assert stored("H[0] = 2") == Const(2.0, F16)
    assert stored("S[0] = 1 + S[1]").left == Const(1, I8)
    assert stored("H[0] = 1 if P[0] else 2").otherwise == Const(2.0, F16)
    assert stored("P[0] = 1.5 < 2").right == Const(2.0, F32)
    assert stored("F[0] = f32(1 + 2)").value.dtype is I32


def test_the_narrower_signed_operand_widens():
    product = stored("L[0] = S[0] * L[0]")
    assert isinstance(product.left, Cast)
    assert product.left.dtype is I64


def test_a_typed_literal_is_a_constant_only_if_it_is_exact():
    assert stored("L[0] = i64(5000000000)") == Const(5_000_000_000, I64)
    assert stored("S[0] = i8(200)") == Cast(I8, Const(200))


@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        ("A[0] = ", "syntax error"),
        ("A[0] = x", "x is not defined"),
        ("A[0] = F[0]", "A holds i32, not f32"),
        ("F[0] = F[0] + H[0]", "f32 and f16"),
        ("F[0] = F[0] // 2", "needs integers"),
        ("F[0] = +F[0]", "not an expression"),
        ("P[0] = P[0] + P[1]", "needs numbers"),
        ("P[0] = A[0] and A[1]", "needs bool"),
        ("S[0] = 300", "i8 cannot hold the literal `300`"),
        ("A[0] = 0.5", "i32 cannot hold"),
        ("H[0] = 1e9", "f16 cannot hold"),
        ("A[0] = 0x" + "f" * 5000, "too large"),
        ("A[0, 1] = 1", "needs 1 indices"),
        ("A[F[0]] = 1", "must be an integer"),
        ("A[0] = [1]", "not an expression"),
        ("A[0] = A", "A is a buffer"),
        ("A[0] = min(1)", "expected min(a, b)"),
        ("A[0] = __import__('os').getpid()", "not an expression"),
        ("if A[0]: pass", "must be one bool"),
        ("return", "not a statement"),
        ("import os", "not a statement"),
        ("A = 1", "already defined"),
        ("for i in serial(4): pass", "unknown loop kind"),
        ("for i in range(F[0]): pass", "must be one integer"),
        ("for t in threads(1, 4): pass", "takes one argument"),
        ("barrier()", "threads loop"),
        ("v = spatial(4, 0)", "first in a block"),
        ("with init(): pass", "directly in a block"),
        ("T = alloc(f32[4], 'heap')", "unknown scope"),
        ("T = alloc(f128[4])", "unknown type"),
        ("T = alloc(f32[0])", "each at least 1"),
        ("T = alloc(f32[1024, 1025])", "limit of 1048576"),
        ("v = ramp(0, 1, 4)", "only in lowered stages"),
        ("A[ramp(0, 1, 4)] = 1", "only in lowered stages"),
        (f"copy({VIEW}, view(F, 0, ((1, 2),), ((0, 1),)))", "cannot turn i32 into f32"),
        (f"copy({VIEW}, view(A, 2, ((1, 2),), (0, 1)))", "differ in structure"),
        (f"copy({VIEW}, view(A, 2, ((2, 1),), ((1, 0),)))", "need one shape"),
        (f"copy({VIEW}, {VIEW}, pred=view(P, 0, (3,), (1,)))", "pred needs the shape (2,)"),
    ],
    ids=lambda text: text[:40],
)
def test_a_bad_statement_is_refused_with_its_line_and_cause(statement, cause):
    with pytest.raises(CaseError) as raised:
        parse(f"{HEAD}    A[1] = 0\n    {statement}\n")
    assert cause in raised.value.message
    assert raised.value.line == 3


@pytest.mark.parametrize(
    ("rest", "cause"),
    [
        ('inputs = {"n": 1, "B": [1]}', "no parameter 'B'"),
        ('inputs = {"A": [1, 2, 3, 4]}', "must give the scalar n"),
        ('inputs = {"n": 1, "n": 2}', "given twice"),
        ('inputs = {"n": 1.5}', "cannot hold 1.5"),
        ('inputs = {"n": 1, "A": [1, 2, 3]}', "expected 4 values, got 3"),
        ('inputs = {"n": 1, "A": [[1, 2, 3], [4]]}', "expected 2 values, got 3"),
        ('inputs = {"n": 1, "A": range(10000000000000000000000)}', "expected 4 values"),
        ('inputs = {"n": 1, "A": [1, 2, 3, "nan"]}', "cannot hold nan"),
        ("inputs = []", "from 1 to 64"),
        ("format = 3", "reads formats 1 to 2"),
        ("print(1)", "is not one of"),
        ("def kernel(): pass", "defined twice"),
        ("def schedule(): tile(i, 2)", "unknown schedule step"),
        ("def schedule(): split(j, 2)", "no loop j"),
        ("def schedule(): split(i, 0)", "factor must be"),
        ("def schedule(): a = split(i, 2)", "returns 2"),
        ("def schedule(): i, b = split(i, 2)", "already taken"),
        ("def schedule(): cache_read('b', A, 'local')", "no block 'b'"),
        ("def schedule(): bind(i, 'warp')", "binding must be one of"),
        ('inputs = {"n": 1}; known = [{"target": "tvm", "verdicts": ["pass"]}]', "verdicts must list"),
        (
            'inputs = {"n": 1}; known = [{"target": "t", "verdicts": ["race"], "versions": "1"}]',
            "version range",
        ),
    ],
)
def test_a_bad_section_is_refused_with_its_line_and_cause(rest, cause):
    with pytest.raises(CaseError) as raised:
        parse(f"def kernel(A: i32[2, 2], n: i32):\n    for i in range(2):\n        A[i, i] = n\n{rest}\n")
    assert cause in raised.value.message
    assert raised.value.line == 4


def nested(depth):
    ifs = "".join(f"{' ' * (level + 1)}if P[0]:\n" for level in range(depth))
    return f"{HEAD}{ifs}{' ' * (depth + 1)}A[0] = 1\n"


def chained(depth):
    return "P[0]" if depth == 0 else f"P[0] == ({chained(depth - 1)}) == P[1]"


def test_nesting_of_64_is_read():
    assert parse(nested(64)).kernel.body


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (nested(81), "nested too deeply"),
        (nested(500), "nested too deeply"),
        (f"{HEAD} A[0] = {'(' * 5000}1{')' * 5000}", "nested too deeply"),
        (f"{HEAD} A[0] = 1{' + 1' * 50_000}", "nested too deeply"),
        (f"{HEAD} P[0] = True{' and True' * 5000}", "nested too deeply"),
        (f"{HEAD} P[0] = {chained(40)}", "larger than the limit"),
        ("#" * (2**21 + 1), "longer than the limit"),
        ("", "no def kernel"),
        ("\0", "syntax error"),
    ],
    ids=range(9),
)
def test_what_is_beyond_a_limit_is_refused(tmp_path, text, cause):
    (path := tmp_path / "case.tile").write_text(text)
    with pytest.raises(CaseError, match=cause):
        read_case(path)


def test_inputs_may_be_nested_ranges_or_special():
    case = parse(
        "def kernel(A: i32[2, 2], F: f16[3]): pass\n"
        'inputs = {"A": [range(2), [7, 8]], "F": ["-inf", "nan", 0.1]}'
    )
    assert case.inputs == ({"A": (0, 1, 7, 8), "F": (-math.inf, math.nan, 0.0999755859375)},)


def test_a_buffer_that_is_left_out_gets_the_documented_pattern():
    case = parse("def kernel(A: i32[3], B: f32[3], C: e5m2[3], P: bool[3]): pass")
    values = {name: array.tolist() for name, array in arguments_of(case.kernel, {}).items()}
    assert values == {"A": [1, 2, 3], "B": [18, 19, 20], "C": [7, 1, 2], "P": [True, False, True]}


def test_a_file_as_people_save_it_is_the_same_case(tmp_path):
    clean = '"""Größe.\nZwei."""\ndef kernel(größe: i32[1]):\n    größe[0] = 1\ninputs = {"größe": [5]}\n'
    head, _, rest = clean.partition("def")
    saved = head + "def" + unicodedata.normalize("NFD", rest).replace("    ", "\t")
    (tmp_path / "a.tile").write_text(saved, encoding="utf-8-sig", newline="\r\n")
    assert read_case(tmp_path / "a.tile") == parse(clean)


def test_a_file_that_is_not_utf8_says_so(tmp_path):
    (tmp_path / "a.tile").write_bytes("# größe".encode("latin-1"))
    with pytest.raises(CaseError, match="not UTF-8"):
        read_case(tmp_path / "a.tile")
