import pytest

from tilefuzz import parse
from tilefuzz.harness.reduce.expressions import plain_functions, plain_types, shrink_constants
from tilefuzz.harness.reduce.order import complexity
from tilefuzz.harness.reduce.sizes import plain_inputs
from tilefuzz.ir.expressions import Bitcast, Math
from tilefuzz.ir.printer import print_kernel, print_statement
from tilefuzz.ir.walk import find

BURIED = """
def kernel(A: f64[4], B: f64[4], U: u64[4], H: u16[4], P: i4[4]):
    for i in range(4):
        U[i] = leading_zeros(~U[i]) + u64(abs(P[i]))
        B[i] = exp(min(round(A[i] * 0.25), f64(bitcast(f16, H[i])))) / 3
inputs = {"A": [0.5, 1.25, -3.0, 7.5], "H": [15360, 16384, 15360, 0], "P": [1, -2, 3, 7]}
"""


def simpler(reduction, case):
    return [each for each in reduction(case) if complexity(each) < complexity(case)]


def stored(reduction, value):
    case = parse(f"def kernel(A: f32[2], B: f32[2]):\n B[0] = {value}")
    return [print_statement(each.kernel.body[0]).removeprefix("B[0] = ") for each in simpler(reduction, case)]


def test_functions_and_types_that_play_no_part_go(in_process, write_case, faulty):
    (result,) = in_process("reduce", write_case(BURIED), *faulty("max-for-min"), "--json").json
    kernel = parse(result["text"]).kernel
    (only,) = kernel.body
    assert result["minimal"]
    assert only.value.op == "min"
    assert find(kernel, Math) == find(kernel, Bitcast) == []
    assert {buffer.dtype.name for buffer in kernel.buffers} == {"i32"}


@pytest.mark.parametrize(
    ("value", "plainer"),
    [
        ("erf(A[0])", ["-A[0]", "abs(A[0])"]),
        ("floor(A[0])", ["-A[0]"]),
        ("A[0] / A[1]", ["A[0] + A[1]", "A[0] * A[1]"]),
    ],
)
def test_a_function_gives_way_to_a_plainer_operation(value, plainer):
    assert stored(plain_functions, value) == plainer


def test_a_fraction_becomes_a_whole_number():
    assert stored(shrink_constants, "6.75")[-4:] == ["0.0", "1.0", "2.0", "7.0"]


def signatures(text):
    return [print_kernel(each.kernel).splitlines()[0] for each in simpler(plain_types, parse(text))]


def test_an_unsigned_type_can_stay_unsigned():
    assert "def kernel(A: u32[1]):" in signatures("def kernel(A: u64[1]):\n A[0] >>= 1")


def test_both_types_of_a_bit_cast_change_together():
    text = "def kernel(A: f16[1], B: i16[1]):\n B[0] = bitcast(i16, A[0])"
    assert "def kernel(A: f32[1], B: i32[1]):" in signatures(text)


def test_fractions_give_way_to_values_that_a_logarithm_takes():
    case = parse('def kernel(A: f32[2]):\n A[0] = log(A[1])\ninputs = {"A": [2.5, 0.75]}')
    assert {"A": (1, 1)} in [each.inputs[0] for each in simpler(plain_inputs, case)]
