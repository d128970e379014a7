"""The interval of an inexact value holds what a compiler may give, and little else."""

import itertools
import math

import numpy as np
import pytest

from tilefuzz.ir.case import CaseError
from tilefuzz.ir.functions import INEXACT_FUNCTIONS, SIGNATURES
from tilefuzz.ir.outcomes import Observation, Verdict
from tilefuzz.ir.parser import parse
from tilefuzz.ir.printer import print_case
from tilefuzz.oracles.compare import judge_runs
from tilefuzz.oracles.expected import expect

SCALAR, TILE = "for i in range(4):\n        x = A[i]\n        B[i] = ", "x = A[:]\n    B[:] = "
TRUE_VALUES = {
    "divide": lambda x, y: x / y,
    "rsqrt": lambda x: x**-0.5,
    "power": math.pow,
    "exp10": lambda x: 10**x,
    "sigmoid": lambda x: (1 + math.tanh(x / 2)) / 2,
}


def run_of(body, inputs=(0.25, 0.5, 0.75, 0.875), dtype="f32", result=None):
    head = f"def kernel(A: {dtype}[4], B: {result or dtype}[4]):\n    "
    case = parse(f'{head}{body}\ninputs = {{"A": {list(inputs)}, "B": cycle([0])}}')
    assert parse(print_case(case)) == case
    return expect(case)[0]


def verdict(run, values):
    buffers = {**run.buffers, "B": np.array(values, run.buffers["B"].dtype)}
    fault = judge_runs([run], [Observation(buffers)])
    return fault.verdict if fault else Verdict.PASS


@pytest.mark.parametrize("form", [SCALAR, TILE], ids=["scalar", "tile"])
@pytest.mark.parametrize(("dtype", "off"), [("f16", 2e-2), ("f32", 1e-3), ("f64", 1e-12)])
def test_each_function_takes_its_true_value_and_no_distant_one(form, dtype, off):
    for name in INEXACT_FUNCTIONS:
        count = SIGNATURES[name].operands
        inputs = [x + (name == "arccosh") for x in (0.25, 0.5, 0.75, 0.875)]
        true = TRUE_VALUES.get(name) or getattr(math, name.replace("arc", "a"))
        values = np.array([true(*(x, 1.5)[:count]) for x in inputs])
        run = run_of(f"{form}{name}({', '.join(['x', '1.5'][:count])})", inputs, dtype)
        assert verdict(run, values) is Verdict.PASS, name
        assert verdict(run, values * [1 + off, 1, 1, 1]) is Verdict.WRONG_VALUE, name
        assert verdict(run, [*values[:3], math.nan]) is Verdict.WRONG_VALUE, name


@pytest.mark.parametrize(
    "body",
    [
        "B[0] = sum(A[:] / 3)",
        "for i in range(4):\n        B[0] += A[i] / 3",
        "for i in grid(4):\n        atomic_add(B[0], A[i] / 3)",
        "atomic_add(B[arange(4) * 0], A[:] / 3)",
        "B[:] = cumsum(A[:] / 3, reverse=True)",
    ],
)
def test_a_sum_may_come_in_any_order(body):
    inputs = (3e4, 1, -3e4, 1000)
    run, terms = run_of(body, inputs), np.array(inputs, np.float32) / np.float32(3)
    totals = {sum(order, np.float32(0)) for order in itertools.permutations(terms)}
    low, high = (ends[0] for ends in run.intervals["B"])
    assert len(totals) > 1
    assert low < min(totals) < max(totals) < high < low + 0.1


@pytest.mark.parametrize(
    "body",
    [
        "B[0:1] = sum(A[:], keepdims=True) + A[3:4] / 3",
        "for i in range(4):\n        B[0] += A[i] if i < 3 else 1 + A[i] / 3",
    ],
)
def test_an_inexact_term_may_come_between_exact_ones(body):
    low, high = (ends[0] for ends in run_of(body, (4096, 0, -4096, 1)).intervals["B"])
    first = np.float32(4 / 3) + np.float32(4096) - np.float32(4096)
    assert abs(first - 4 / 3) > 1e-4
    assert low < first < high


def test_a_product_may_cut_its_f32_operands():
    run = run_of("x = reshape(A[:] / 3, (2, 2))\n    B[:] = reshape(x @ x, 4)")
    x = (np.array(run.arguments["A"]) / np.float32(3)).reshape(2, 2)
    cut = (x.view(np.uint32) & 0xFFFFE000).view(np.float32)
    assert verdict(run, (cut @ cut).ravel()) is verdict(run, (x @ x).ravel()) is Verdict.PASS
    assert verdict(run, (x @ x).ravel() * 1.004) is Verdict.WRONG_VALUE


def test_a_cast_into_a_parameter_has_to_round_to_nearest():
    run = run_of(TILE + "bf16(x / 3)", (1, 1, 1, 1), result="bf16")
    assert verdict(run, [171 / 512] * 4) is Verdict.PASS
    assert verdict(run, [170 / 512] * 4) is Verdict.WRONG_VALUE


def test_an_exact_element_beside_inexact_ones_is_compared_bit_for_bit():
    run = run_of(TILE + "select(x < 0.6, exp(x), 1.0)")
    right = [math.exp(0.25), math.exp(0.5), 1, 1]
    assert verdict(run, right) is Verdict.PASS
    assert verdict(run, [*right[:3], 1 + 2**-23]) is Verdict.WRONG_VALUE


def test_a_wrong_element_is_shown_with_its_interval():
    run = run_of(TILE + "sqrt(x)")
    fault = judge_runs([run], [Observation({**run.buffers, "B": np.ones(4, np.float32)})])
    assert fault.message.startswith("B.flat[0] is 1.0, not from 0.49999")


@pytest.mark.parametrize("form", [SCALAR, TILE], ids=["scalar", "tile"])
@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ("f32(exp(x) > 1)", "an inexact value reaches"),
        ("A[i32(exp(x))]", "an inexact value reaches a cast to i32"),
        ("floor(exp(x))", "an inexact value reaches floor"),
        ("f32(bitcast(i32, exp(x)))", "an inexact value reaches a bit cast"),
        ("log(x - 0.25)", "the operand of log may be 0"),
        ("1 / (exp(x) - exp(x))", "the magnitude of a divisor may be 0"),
        ("exp(x * 1024)", "may overflow f32"),
        ("(exp(x) - exp(x)) * 65536", "too wide to check"),
    ],
)
def test_a_case_that_no_interval_can_judge_is_invalid(form, value, cause):
    with pytest.raises(CaseError, match=cause):
        run_of(form + value)


@pytest.mark.parametrize(
    ("body", "given", "allowed"), [("exp(x) + exp(x)", -17.5, 2.0**-24), ("sigmoid(x)", -12.0, 0.0)]
)
def test_what_half_precision_gives_among_its_subnormals_is_allowed(body, given, allowed):
    run = run_of(SCALAR + body, [given] * 4, "f16")
    assert judge_runs([run], [Observation({**run.buffers, "B": np.full(4, allowed, np.float16)})]) is None
