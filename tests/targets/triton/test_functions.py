"""Each function and each further type, on Triton 3.9.0."""

import pytest

from tests.targets.checks import check
from tests.targets.triton.programs import with_options
from tests.targets.triton.writing import written
from tilefuzz.ir.dtypes import DTYPES
from tilefuzz.ir.functions import SIGNATURES
from tilefuzz.ir.parser import parse

OPERATORS = {"divide": "x / y", "invert": "~x"}


def every_function(name):
    """Give a kernel that applies each function of a type to numbers that it is defined for."""
    dtype, lines = DTYPES[name], []
    for function, signature in SIGNATURES.items():
        if signature.takes(dtype):
            arguments = "y" if function == "arccosh" else ", ".join("xy"[: signature.operands])
            value = OPERATORS.get(function, f"{function}({arguments})")
            lines.append(f"B[{len(lines)}, :] = {name}({value})")
    inputs = (
        {"X": [0.25, 0.75], "Y": [2.5, 3]} if dtype.is_float else {"X": [5, dtype.max], "Y": [dtype.max, 9]}
    )
    body = "\n    ".join(["x = X[:]", "y = Y[:]", *lines])
    return (
        f"def kernel(X: {name}[2], Y: {name}[2], B: {name}[{len(lines)}, 2]):\n    {body}\ninputs = {inputs}"
    )


@pytest.mark.triton
@pytest.mark.parametrize("dtype", ["f16", "f32", "f64", "i32", "u16", "u32", "u64"])
def test_every_function_passes(triton, dtype):
    assert str(check(triton, parse(every_function(dtype)))) == "pass"


@pytest.mark.triton
def test_libdevice_has_the_functions_of_the_language_too(triton):
    options = {"math": "libdevice", "divide": "ieee"}
    assert str(check(triton, with_options(every_function("bf16"), options))) == "pass"


@pytest.mark.triton
def test_scalars_and_constants_keep_all_their_bits(triton):
    case = parse("""
def kernel(D: f64[3], U: u64[2], d: f64, a: u32, b: u64):
    D[0] = d
    D[1] = 0.1
    D[2] = bitcast(f64, b)
    U[0] = u64(a >> 1)
    U[1] = b // 3
inputs = [{"d": 0.3, "a": 4000000000, "b": 13835058055282163712}, {"d": 1, "a": 1, "b": 1}]""")
    assert str(check(triton, case)) == "pass"


def test_a_narrow_float_is_widened_for_a_function_and_a_predicate_stays_a_bool():
    source = written("x = A[0]\nA[0] = floor(x)\nB[0] = isnan(x)", "A: f16[1], B: bool[1]")
    assert "tl.store(A, tl.floor(x.to(tl.float32)).to(tl.float16))" in source
    assert "tl.store(B, libdevice.isnan(x.to(tl.float32)))" in source


@pytest.mark.triton
def test_a_double_that_is_widened_on_its_way_to_8_bits_rounds_only_once(triton):
    text = """
def kernel(A: f64[8], B: e4m3[8], C: e5m2[2], D: f64[2]):
    B[:] = e4m3(A[:])
    D[:] = f64(C[:])
inputs = {"A": [1.0625, 1.06250000001, 1.18749999999, -1.06250000001, 1e300, -1e-300, "nan", "inf"]}"""
    assert str(check(triton, with_options(text, {"widen_fp8": True}))) == "pass"
