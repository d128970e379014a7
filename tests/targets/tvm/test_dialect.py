"""What the adapter does to a case before TVM sees it. None of this needs TVM."""

from dataclasses import replace
from textwrap import dedent, indent

import pytest

from tilefuzz.generators.choices import RandomChoices
from tilefuzz.generators.families import generate
from tilefuzz.ir.parser import parse
from tilefuzz.ir.statements import Barrier, For, WarpOp
from tilefuzz.ir.walk import find
from tilefuzz.oracles.compare import judge_stage
from tilefuzz.oracles.expected import expect
from tilefuzz.targets.tvm import dialect, launches, threads
from tilefuzz.targets.tvm.script import write
from tilefuzz.targets.tvm.style import Style
from tilefuzz.targets.tvm.target import TvmTarget
from tilefuzz.transforms.lower_tiles import lower_tiles


@pytest.mark.parametrize("style", [Style(), Style(short_vectors=True, alloc_blocks=True, bind_bounds=True)])
@pytest.mark.parametrize("family", ["control-flow", "guarded-casts", "mixed"])
def test_restating_a_kernel_keeps_its_answer(family, style):
    changed = 0
    for seed in range(12):
        case = generate(family, RandomChoices(seed), TvmTarget.profile)
        if find(case.kernel, Barrier) or find(case.kernel, WarpOp):
            continue
        loops = replace(case, kernel=lower_tiles(case.kernel))
        kernel = dialect.legalize(threads.for_cuda(loops), style, cuda=True)
        assert judge_stage(expect(case), replace(kernel, level="lowered")) is None, seed
        changed += kernel != case.kernel
    assert changed


@pytest.mark.parametrize("bounds", ["n, 0, -3", "A[7], 0, -1", "1, 8, n", "7, 0, -n"])
def test_a_loop_that_may_count_down_is_written_counting_up(bounds):
    case = parse(
        f"def kernel(A: i32[9], n: i32):\n    for i in range({bounds}):\n        A[i] = A[i - 1] + A[8]\n"
        "inputs = [{'n': 8}, {'n': 3}, {'n': -4}]"
    )
    kernel = dialect.legalize(case, Style(), cuda=False)
    assert [loop.step.value for loop in find(kernel, For)] == [1]
    assert judge_stage(expect(case), replace(kernel, level="lowered")) is None


def test_only_the_outermost_independent_loop_is_parallel_on_the_cpu():
    case = parse("def kernel(A: i32[2, 2]):\n for b in grid(2):\n  for t in threads(2):\n   A[b, t] = 1")
    assert [loop.kind for loop in find(dialect.for_cpu(case.kernel), For)] == ["parallel", "range"]


def test_the_cpu_keeps_a_parallel_loop_in_a_vectorized_one():
    case = parse(
        "def kernel(A: i32[2, 2]):\n for v in vectorized(2):\n  for p in parallel(2):\n   A[v, p] = 1"
    )
    assert [loop.kind for loop in find(dialect.for_cpu(case.kernel), For)] == ["vectorized", "parallel"]


def written(body, schedule="", **style):
    """The body of the function, without its attributes."""
    case = parse(f"def kernel(A: i32[16], n: i32):\n{indent(body, '    ')}\n{schedule}\ninputs = {{'n': 2}}")
    function = write(dialect.legalize(case, Style(**style), cuda=True), {}, cuda=True).function
    return dedent("\n".join(function.splitlines()[3:]))


@pytest.mark.parametrize(
    ("loop", "header"),
    [
        ("vectorized(8)", "T.vectorized(8)"),
        ("vectorized(7)", "T.vectorized(7)"),
        ("vectorized(1, 9, 2)", "T.vectorized(1, 9, step=2)"),
        ("vectorized(2 * 3)", "T.vectorized(T.int32(2) * 3)"),
        ("vectorized(n, n + 4)", "T.vectorized(n, n + 4)"),
        ("unrolled(0)", "T.unroll(0)"),
        ("range(A[0])", "T.serial(A[0])"),
        # S-TIR has none of the following.
        ("vectorized(n)", "T.serial(n)"),
        ("vectorized(2 - 2)", "T.serial(T.int32(2) - 2)"),
        ("unrolled(n)", "T.serial(n)"),
        ("vectorized(7, 0, -2)", "T.vectorized(4)"),
    ],
)
def test_a_loop_is_written_as_it_stands_if_s_tir_has_it(loop, header):
    assert written(f"for i in {loop}:\n    A[i] = 1").splitlines()[0] == f"for i in {header}:"


def test_short_vectors_have_four_lanes():
    assert written("for i in vectorized(8):\n    A[i] = 1", short_vectors=True).splitlines()[:2] == [
        "for o in T.serial(2):",
        "    for l in T.vectorized(4):",
    ]


def test_a_bound_that_the_body_writes_is_bound_first_on_request():
    assert written("for i in range(A[0]):\n    A[i] = 1", bind_bounds=True).splitlines()[:2] == [
        "end_: T.let[T.int32] = A[0]",
        "for i in T.serial(end_):",
    ]


def test_a_buffer_in_a_loop_gets_a_block_only_on_request_or_for_a_schedule():
    body = "for i in range(2):\n R = alloc(i32[1])\n with block('b'):\n  R[0] = 1\n  A[i] = R[0]"
    assert "R_ = T.alloc_buffer(" in written(body)
    assert "R_ = T.sblock_alloc_buffer(" in written(body, alloc_blocks=True)
    assert "R_ = T.sblock_alloc_buffer(" in written(body, "def schedule():\n    unroll(i)")


def test_a_grid_may_have_more_blocks_than_a_block_has_threads():
    case = parse("def kernel(A: i32[2000]):\n for b in grid(2000):\n  A[b] = 1")
    assert threads.for_cuda(case).kernel == case.kernel


def problem(body):
    case = parse(f"def kernel(A: i32[8], B: i32[8]):\n for b in grid(1):{body}")
    return launches.mapping_problem(case.kernel, expect(case))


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


def test_a_vectorized_loop_that_holds_a_while_loop_runs_in_order():
    case = parse("def kernel(A: i32[4]):\n  for i in vectorized(4):\n    while A[i] < 9:\n      A[i] += 2\n")
    assert [loop.kind for loop in find(dialect.legalize(case, Style(), cuda=False), For)] == ["range"]
