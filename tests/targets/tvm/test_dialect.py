"""What the adapter does to a case before TVM sees it. None of this needs TVM."""

from contextlib import nullcontext
from dataclasses import replace

import pytest

from tilefuzz.generators.choices import RandomChoices
from tilefuzz.generators.families import generate
from tilefuzz.ir.parser import parse
from tilefuzz.ir.statements import Barrier, For
from tilefuzz.ir.walk import find
from tilefuzz.oracles.compare import judge_stage
from tilefuzz.oracles.expected import expect
from tilefuzz.targets.outside.errors import UnsupportedError
from tilefuzz.targets.tvm import dialect, threads
from tilefuzz.targets.tvm.target import TvmTarget


@pytest.mark.parametrize("family", ["control-flow", "guarded-casts", "mixed"])
def test_restating_a_kernel_keeps_its_answer(family):
    changed = 0
    for seed in range(12):
        case = generate(family, RandomChoices(seed), TvmTarget.profile)
        if find(case.kernel, Barrier):
            continue
        kernel = dialect.restate(threads.for_cuda(case), cuda=True)
        assert judge_stage(expect(case), replace(kernel, level="lowered")) is None, seed
        changed += kernel != case.kernel
    assert changed


def test_a_loop_that_counts_down_is_written_counting_up():
    case = parse(
        "def kernel(A: i32[9], n: i32):\n    for i in range(n, 0, -3):\n        A[i] = A[i - 1] + A[8]\n"
        "inputs = [{'n': 8}, {'n': 6}, {'n': -4}]"
    )
    kernel = dialect.restate(case, cuda=False)
    assert [loop.step.value for loop in find(kernel, For)] == [1]
    assert judge_stage(expect(case), replace(kernel, level="lowered")) is None


def test_only_the_outermost_independent_loop_is_parallel_on_the_cpu():
    case = parse("def kernel(A: i32[2, 2]):\n for b in grid(2):\n  for t in threads(2):\n   A[b, t] = 1")
    assert [loop.kind for loop in find(dialect.for_cpu(case.kernel), For)] == ["parallel", "range"]


def test_only_a_cast_that_has_to_saturate_is_unsupported():
    text = "def kernel(A: f32[1], B: e4m3[1]):\n    B[0] = e4m3(A[0])\ninputs = {'A': [%s]}"
    dialect.require_ordinary_fp8(parse(text % 448))
    with pytest.raises(UnsupportedError, match="saturate"):
        dialect.require_ordinary_fp8(parse(text % 500))


@pytest.mark.parametrize(
    ("body", "is_promised"),
    [
        ("B[0] = f32(A[0])", True),
        ("B[0] = f32(A[1])", False),
        ("B[0] = f32(A[0]); B[1] = C[0]", True),
        ("A[0] = e5m2(C[0])", False),
        ("x = A[1]; B[0] = f32(x)", False),
    ],
)
def test_nan_and_infinity_are_unsupported_only_in_a_cast_of_an_8_bit_float(body, is_promised):
    inputs = "inputs = {'A': [1, 'inf'], 'C': ['nan']}"
    case = parse(f"def kernel(A: e5m2[2], B: f32[2], C: f32[1]):\n    {body}\n{inputs}")
    with nullcontext() if is_promised else pytest.raises(UnsupportedError, match="NaN"):
        dialect.require_ordinary_fp8(case)


def problem(body):
    case = parse(f"def kernel(A: i32[8], B: i32[8]):\n for b in grid(1):{body}")
    return threads.mapping_problem(case.kernel, expect(case))


@pytest.mark.parametrize(
    "body",
    [
        "\n  for k in range(2):\n   for t in threads(4):\n    B[k * 4 + t] = A[t]",
        "\n  S = alloc(i32[4], 'shared')\n  for t in threads(4):\n   S[t] = A[t]"
        "\n  for t in threads(4):\n   B[t] = S[3 - t]",
        "\n  for t in threads(4):\n   A[t] = t\n  for t in threads(4):\n   B[t] = A[t]",
    ],
)
def test_a_mapping_that_needs_no_barrier_but_for_shared_buffers_is_sound(body):
    assert problem(body) is None


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("\n  for t in threads(4):\n   A[t] = t\n  for t in threads(4):\n   B[t] = A[3 - t]", "an order"),
        ("\n  for k in range(2):\n   for t in threads(4):\n    B[k + t] += 1", "an order"),
        ("\n  B[7] += 1\n  for t in threads(4):\n   B[t] = 0", "every thread would do them"),
        ("\n  for t in threads(4):\n   for u in threads(1):\n    B[t] = 0", "different extents"),
        (
            "\n  S = alloc(i32[4], 'shared')\n  for t in threads(4):\n   S[t] = 1\n   A[t] = t"
            "\n  for t in threads(4):\n   B[t] = A[3 - t] + S[t]",
            "shared buffers only",
        ),
    ],
)
def test_a_mapping_that_tvm_does_not_keep_right_has_a_problem(body, reason):
    assert reason in problem(body)
