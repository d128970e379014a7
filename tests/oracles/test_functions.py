"""The exact functions, bit casts and the further types. Each holds for a scalar and for a tile."""

import numpy as np
import pytest

from tilefuzz.ir.case import CaseError
from tilefuzz.ir.dtypes import I4
from tilefuzz.ir.packing import packed, unpacked
from tilefuzz.ir.parser import parse
from tilefuzz.ir.printer import print_case
from tilefuzz.oracles.expected import expect

FORMS = {"scalar": "for i in range({n}):\n        x = A[i]\n        B[i]", "tile": "x = A[:]\n    B[:]"}


def answer(form, types, value, inputs):
    (source, result), n = types.split(), len(inputs)
    head = f"def kernel(A: {source}[{n}], B: {result}[{n}]):\n    "
    case = parse(f'{head}{FORMS[form].format(n=n)} = {value}\ninputs = {{"A": {inputs}}}')
    assert parse(print_case(case)) == case
    return expect(case)[0].buffers["B"].tolist()


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("types", "value", "inputs", "right"),
    [
        ("f32 f32", "round(x)", [0.5, 1.5, 2.5, -2.75], [0, 2, 2, -3]),
        ("f16 f16", "floor(x) + 10 * ceil(x) + 100 * trunc(x)", [1.5, -1.5], [121, -112]),
        ("f32 f32", "copysign(3, x)", [-0.0, 0.0, -2], [-3, 3, -3]),
        ("f64 f64", "fmod(x, 2.5)", [6, -6], [1, -1]),
        ("f32 i32", "i32(isnan(x)) + 2 * i32(isinf(x))", ["nan", "-inf", 1], [1, 2, 0]),
        ("i8 i8", "abs(x) + ~x", [-60, 5], [119, -1]),
        ("u16 u16", "~x", [0, 65534], [65535, 1]),
        ("i32 i32", "bitwise_count(x) * 100 + leading_zeros(x)", [-1, 0, 5], [3200, 32, 229]),
        ("u64 u64", "multiply_high(x, x)", [2**64 - 1, 2**33], [2**64 - 2, 4]),
        ("i32 i32", "multiply_high(x, 4)", [-1, 2**30], [-1, 1]),
        ("f32 u32", "bitcast(u32, x)", [1, -2], [0x3F800000, 0xC0000000]),
        ("u4 e2m1", "bitcast(e2m1, x)", [1, 7, 13], [0.5, 6, -3]),
        ("u32 u32", "x * x", [65535], [2**32 - 2**17 + 1]),
        ("u64 f64", "f64(x)", [2**64 - 1, 2**53 + 1], [2.0**64, 2.0**53]),
        ("f64 u64", "u64(x)", [2.0**63], [2**63]),
        ("f64 f64", "x * x", [2**26 + 1], [2**52 + 2**27 + 1]),
        ("f64 f16", "f16(x)", [1 + 2**-11 + 2**-40], [1 + 2**-10]),
        ("f32 e2m1", "e2m1(x)", [0.25, 0.75, 5, -100], [0, 1, 4, -6]),
        ("i32 i4", "i4(x)", [7, 8, -9], [7, -8, 7]),
    ],
)
def test_answers(form, types, value, inputs, right):
    assert answer(form, types, value, inputs) == right


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("types", "value", "inputs", "cause"),
    [
        ("i8 i8", "abs(x)", [-128], "overflows i8"),
        ("u32 u32", "x * x", [65536], "overflows u32"),
        ("f64 f64", "x * x", [2**27 + 1], "not exact in f64"),
        ("f32 f32", "fmod(1, x)", [0], "divides by zero"),
        ("f32 f32", "floor(x)", ["inf"], "an infinity"),
        ("f32 f32", "copysign(1, x - x)", [1], "may have either"),
        ("f32 i32", "bitcast(i32, x - x)", [1], "several answers"),
        ("f32 i32", "bitcast(i32, x)", ["nan"], "several answers"),
        ("f32 i16", "bitcast(i16, x)", [1], "cannot turn f32 into i16"),
        ("f32 e2m1", "e2m1(x)", ["nan"], "cannot hold NaN"),
        ("e2m1 e2m1", "x", [7], "cannot hold 7"),
        ("i32 i32", "x / 2", [1], "`/` needs f16, bf16, f32 or f64, not i32"),
        ("f32 f32", "~x", [1], "`~` needs integers"),
    ],
)
def test_a_case_with_no_single_answer_names_its_cause(form, types, value, inputs, cause):
    with pytest.raises(CaseError, match=cause):
        answer(form, types, value, inputs)


def test_threads_may_not_share_a_byte_but_a_parallel_loop_may():
    text = "def kernel(B: i4[4]):\n    for i in {}(4):\n        B[i] = i4(i - 2)"
    assert expect(parse(text.format("parallel")))[0].buffers["B"].tolist() == [-2, -1, 0, 1]
    with pytest.raises(CaseError, match=r"touch the byte of B\[1\]"):
        expect(parse(text.format("threads")))
    with pytest.raises(CaseError, match=r"touch the byte of B\[0\]"):
        expect(parse("def kernel(B: i4[4]):\n    for i in grid(4):\n        B[i : i + 1] = 1"))


def test_the_first_of_two_neighbours_takes_the_low_half():
    memory = packed(np.array([1, -2, 7], I4.numpy))
    assert memory.tolist() == [0xE1, 0x07]
    assert unpacked(memory, I4, 3).tolist() == [1, -2, 7]
