"""These hold for TVM 0.27.0.post1, which the `tvm` tox environment pins."""

from dataclasses import replace
from textwrap import indent

import pytest

from tests.targets.checks import check, example
from tilefuzz.generators.choices import RandomChoices
from tilefuzz.generators.families import families_for, generate
from tilefuzz.harness.checking.judge import judge_batch
from tilefuzz.ir.parser import parse
from tilefuzz.ir.schedules import BASIC_SIGNATURES
from tilefuzz.ir.statements import Barrier
from tilefuzz.ir.walk import find
from tilefuzz.oracles.expected import expect
from tilefuzz.targets.target import UsageError
from tilefuzz.targets.tvm import cuda

pytestmark = pytest.mark.tvm

ERROR, WRONG = "internal-error", "wrong-value"
PIPELINE = """
def kernel(A: i32[4, 4], C: i32[4, 4]):
    B = alloc(i32[4, 4], "global")
    for i in range(4):
        for j in range(4):
            with block("B"):
                vi = spatial(4, i)
                vj = spatial(4, j)
                B[vi, vj] = A[vi, vj] * 2
    for x in range(4):
        for y in range(4):
            with block("C"):
                vx = spatial(4, x)
                vy = spatial(4, y)
                C[vx, vy] = B[vx, vy] + 1

def schedule():
"""
STEPS = {
    "split": "split(i, 3)",
    "fuse": "fuse(i, j)",
    "reorder": "reorder(j, i)",
    "vectorize": "vectorize(y)",
    "unroll": "unroll(j)",
    "bind": "bind(x, 'threads')",
    "cache_read": "cache_read('B', A, 'local')",
    "cache_write": "cache_write('C', C, 'local')",
    "compute_at": "compute_at('B', x)",
    "reverse_compute_at": "reverse_compute_at('C', i)",
    "compute_inline": "compute_inline('B')",
    "reverse_compute_inline": "reverse_compute_inline('C')",
}


def pipeline(*steps):
    return parse(PIPELINE + "".join(f"    {step}\n" for step in steps))


def on(backend, case):
    return replace(case, options={"tvm": {"backend": backend}})


@pytest.mark.parametrize(
    ("name", "verdict", "blame", "caches"),
    [
        ("nested-where-cache", "pass", "", [10]),
        ("sibling-where-cache", "pass", "", [8]),
        ("constant-index-compute-at", "pass", "", []),
        ("direct-and-guarded-read", "out-of-bounds", "cache_read", [2]),
        ("moved-block-keeps-predicate", "stray-write", "reverse_compute_at", []),
        ("fp8-rounding", "wrong-value", "FP8ComputeLegalize", []),
        ("fp8-saturation", "unsupported", "", []),
        ("repeated-wrap", "pass", "", []),
        ("hierarchical-reduced-predicate", "unsupported", "", []),
    ],
)
def test_an_example_gets_its_verdict_and_its_blame(tvm, name, verdict, blame, caches):
    outcome = check(tvm, example(name))
    assert (outcome.verdict, outcome.blame) == (verdict, blame)
    assert [cache.elements for cache in tvm.run([example(name)])[0].caches] == caches


@pytest.mark.parametrize("op", BASIC_SIGNATURES)
def test_each_step_changes_the_program_and_keeps_its_answer(tvm, op):
    case = pipeline(STEPS[op])
    assert check(tvm, case).verdict == "pass"
    stages = tvm.stages(case)
    assert [next(stages).name, next(stages).name] == ["parse", op]


def test_an_illegal_step_is_refused_or_skipped_with_all_that_needs_it(tvm):
    case = pipeline("f = fuse(i, y)", "unroll(f)", "split(x, 2)", "unroll(x)", "cache_read('C', A, 'local')")
    outcome = check(tvm, case)
    assert (outcome.verdict, outcome.blame) == ("refused", "fuse")
    outcome = check(tvm, case, skip_refused=True)
    assert (outcome.verdict, outcome.skipped_steps) == ("pass", (0, 1, 3, 4))


def test_cuda_runs_a_batch_of_kernels_with_different_headers(tvm):
    names = ["fp8-rounding", "repeated-wrap", "nested-cast-guards", "nested-where-cache"]
    cases = [on("cuda", example(name)) for name in names]
    outcomes = judge_batch(tvm, cases, list(map(expect, cases)))
    assert [(outcome.verdict, outcome.device) for outcome in outcomes] == [("pass", "emulator")] * 4


def test_a_schedule_binds_cuda_threads(tvm):
    case = on("cuda", pipeline("compute_at('B', y)", "bind(x, 'grid')", "bind(y, 'threads')"))
    assert check(tvm, case).verdict == "pass"


def test_a_binding_for_which_tvm_promises_nothing_is_unsupported_or_skipped(tvm):
    case = on("cuda", pipeline("bind(x, 'threads')"))
    assert check(tvm, case).verdict == "unsupported"
    outcome = check(tvm, case, skip_refused=True)
    assert (outcome.verdict, outcome.skipped_steps) == ("pass", (0,))


def test_an_unsound_binding_adds_no_race_to_a_wrong_step(tvm):
    case = parse("""
def kernel(A: i32[1], B: i32[1], U: i32[2]):
    for i in range(2):
        with block("a"):
            v = spatial(2, i)
            U[v] = 0
    for j in range(2):
        with block("b"):
            B[0] = U[0]
            if j < 1:
                B[0] = A[j]
def schedule():
    cache_read("b", A, "local")
    bind(i, "threads")""")
    outcome = check(tvm, on("cuda", case))
    assert (outcome.verdict, outcome.blame) == ("out-of-bounds", "cache_read")


def test_barriers_and_several_launches_run_through_cuda(tvm):
    case = parse("""
def kernel(A: i32[8], B: i32[8]):
    G = alloc(i32[8], "global")
    S = alloc(i32[8], "shared")
    for t in threads(8):
        S[t] = A[t]
        barrier()
        G[t] = S[7 - t]
    for i in parallel(8):
        B[i] = G[(i + 1) % 8]
""")
    outcome = check(tvm, case)
    assert (outcome.verdict, outcome.device) == ("pass", "emulator")


@pytest.mark.parametrize("backend", ["llvm", "cuda"])
def test_names_that_mean_something_to_python_tvm_or_cuda_work(tvm, backend):
    case = parse(r"""
def kernel(T: i32[4], größe: i32[4], int: i32, main: i32):
    for sch in range(4):
        with block("a\"); import os\n#"):
            tvm = spatial(4, sch)
            größe[tvm] = T[tvm] + int * main

def schedule():
    position = cache_read("a\"); import os\n#", T, "local")
    compute_at(position, sch)

inputs = {"int": 3, "main": 5}
""")
    assert check(tvm, on(backend, case)).verdict == "pass"


@pytest.mark.parametrize(
    ("index", "verdict"), [(4, "out-of-bounds"), (-1, "out-of-bounds"), (2**29, "crash")]
)
def test_native_code_that_writes_outside_its_buffer_spoils_only_its_own_case(tvm, index, verdict):
    # No valid case does this, so it stands in for a miscompiled one.
    wild = parse(f"def kernel(A: i64[4], n: i32):\n    A[n] = 1\ninputs = {{'n': {index}}}")
    bad, good = tvm.run([wild, example("repeated-wrap")])
    assert bad.observations[-1].fault.verdict == verdict
    assert not any(observation.fault for observation in good.observations)


@pytest.mark.parametrize("backend", ["llvm", "cuda"])
def test_most_drawn_cases_are_checked_and_have_a_readable_last_stage(tvm, backend):
    drawn = [(family, seed) for family in families_for(tvm.profile) for seed in range(3)]
    cases = [on(backend, generate(family, RandomChoices(seed), tvm.profile)) for family, seed in drawn]
    results = tvm.run(cases, skip_refused=True)
    assert sum(not result.fault or result.fault.verdict.is_finding for result in results) >= 0.8 * len(cases)
    stages = [result.last_stage.kernel for result in results if not result.fault]
    assert sum(map(bool, stages)) >= 0.8 * len(stages)


def test_a_kernel_that_python_cannot_nest_is_unsupported(tvm):
    loops = "".join(f"{' ' * depth}for i{depth} in range(1):\n" for depth in range(1, 31))
    assert check(tvm, parse(f"def kernel(A: i32[1]):\n{loops}{' ' * 31}A[0] = 1")).verdict == "unsupported"


@pytest.mark.parametrize(
    "kernel",
    [
        # The store to A is outside every block, so TVM would fill the cache before it.
        """
    A[0] = 7
    for i in range(2):
        with block("B"):
            v = spatial(2, i)
            B[v] = A[v]
def schedule():
    cache_read("B", A, "local")""",
        # The block has no variables, so TVM would take its instances to be independent.
        """
    for i in range(2):
        with block("B"):
            B[0] = A[i]
            B[1] = A[1 - i]
def schedule():
    bind(i, "grid")""",
    ],
)
def test_tvm_is_told_of_dependences_that_its_blocks_would_not_show(tvm, kernel):
    outcome = check(tvm, parse(f"def kernel(A: i32[2], B: i32[2]):{kernel}"))
    assert outcome.verdict in ("pass", "refused")


def test_a_buffer_in_a_loop_of_a_scheduled_block_is_well_formed(tvm):
    case = parse("""
def kernel(A: i32[4], B: i32[4]):
    for i in range(4):
        with block("b"):
            v = spatial(4, i)
            for j in range(2):
                R = alloc(i32[2], "local")
                R[j] = A[v]
                B[v] = R[j]
def schedule():
    unroll(i)""")
    assert check(tvm, case).verdict == "pass"


def test_an_unknown_backend_is_bad_usage(tvm):
    with pytest.raises(UsageError, match="llvm"):
        tvm.check_options({"backend": "metal"})


def small(body, signature="A: i32[8], B: i32[8]", rest="", **options):
    case = parse(f"def kernel({signature}):\n{indent(body, '    ')}\n{rest}")
    return replace(case, options={"tvm": options})


@pytest.mark.parametrize(
    ("option", "body", "signature", "backend", "verdict"),
    [
        ("short_vectors", "for i in vectorized(8):\n B[i] = A[i] + 1", "A: i8[8], B: i8[8]", "cuda", ERROR),
        ("bind_bounds", "for i in range(A[1]):\n A[1] = 0\n B[i] = 9", "A: i32[2], B: i32[2]", "cuda", WRONG),
        ("zero_minus", "A[0] = -(A[0] // 2)", "A: u8[1]", "llvm", ERROR),
        (
            "alloc_blocks",
            "with block('b'):\n v = spatial(1, 0)\n"
            " for j in range(2):\n  R = alloc(i32[2])\n  R[j] = 1\n  A[v] = R[j]",
            "A: i32[2]",
            "llvm",
            ERROR,
        ),
    ],
)
def test_the_plain_spelling_shows_a_bug_that_an_option_sees_past(
    tvm, option, body, signature, backend, verdict
):
    assert check(tvm, small(body, signature, backend=backend)).verdict == verdict
    assert check(tvm, small(body, signature, backend=backend, **{option: True})).verdict == "pass"


def test_a_type_that_cuda_lacks_is_an_internal_error_and_its_step_is_not_skipped(tvm):
    body = "for i in range(8):\n with block('b'):\n  v = spatial(8, i)\n  B[v] = A[v]"
    case = small(body, "A: bool[8], B: bool[8]", "def schedule():\n    vectorize(i)", backend="cuda")
    outcome = check(tvm, case, skip_refused=True)
    assert (outcome.verdict, outcome.skipped_steps) == (ERROR, ())
    assert "boolx8 to CUDA type" in outcome.message


def test_an_unsound_binding_takes_no_other_step_with_it(tvm):
    outcome = check(tvm, on("cuda", pipeline("vectorize(y)", "bind(x, 'threads')")), skip_refused=True)
    assert (outcome.verdict, outcome.skipped_steps) == ("pass", (1,))


def test_the_cpu_takes_parallel_loops_side_by_side_but_not_nested(tvm):
    assert check(tvm, pipeline("bind(i, 'grid')", "bind(x, 'grid')")).verdict == "pass"
    assert check(tvm, pipeline("bind(x, 'grid')", "bind(y, 'threads')")).verdict == "unsupported"


def test_nested_parallel_loops_are_unsupported_beside_a_cache_of_run_time_size(tvm):
    case = parse("""
def kernel(B: i32[1]):
    for i in range(1):
        for j in range(1):
            with block("a"):
                v = spatial(1, j)
                B[v] = 0
def schedule():
    bind(j, "threads")
    cache_write("a", B, "shared")
    bind(i, "grid")
options = {"tvm": {"symbolic": "strides"}}""")
    assert check(tvm, case).verdict == "unsupported"
    assert check(tvm, case, skip_refused=True).skipped_steps == (0, 2)


def test_a_module_that_llvm_rejects_gives_llvms_reason(tvm):
    outcome = check(tvm, example("tvm-equal-conditions"))
    assert outcome.message.endswith("verification failed: Invalid operand types for FCmp instruction")


@pytest.mark.parametrize(
    ("body", "verdict"),
    [
        ("if A[0] < 0: A[0] = A[1] // 0", "refused"),
        ("if A[0] < 0: A[0] = A[1] << 32", "refused"),
        ("for i in range(7, 0, -A[1]): B[i] = i", "pass"),
    ],
)
def test_what_tir_cannot_say_is_refused_or_restated(tvm, body, verdict):
    assert check(tvm, small(body)).verdict == verdict


def test_tvm_may_place_a_barrier_in_a_branch_that_all_threads_take(tvm):
    body = """\
S = alloc(i32[8], "shared")
if n > 0:
    for t in threads(8):
        S[t] = A[t]
    for u in threads(8):
        B[u] = S[7 - u]"""
    case = small(body, "A: i32[8], B: i32[8], n: i32", "inputs = [{'n': 1}, {'n': 0}]", backend="cuda")
    assert "threadIdx.x" in tvm.source(case)
    assert check(tvm, case).verdict == "pass"
    assert tvm.run([case])[0].last_stage.kernel is not None


def test_cudas_own_8_bit_floats_have_to_saturate(tvm):
    assert check(tvm, on("cuda", example("fp8-saturation"))).verdict == "pass"


def test_a_barrier_of_the_case_is_read_back_from_the_first_stage_and_the_last(tvm):
    body = "S = alloc(i32[2], 'shared')\nfor t in threads(2):\n S[t] = A[t]\n barrier()\n B[t] = S[1 - t]"
    case = small(body)
    assert check(tvm, case).verdict == "pass"
    assert find(next(tvm.stages(case)).kernel, Barrier)
    assert find(tvm.run([case])[0].last_stage.kernel, Barrier)


@pytest.mark.parametrize(
    ("name", "verdict"),
    [("moved-block-keeps-predicate", "stray-write"), ("nested-where-cache", "unsupported")],
)
def test_a_kernel_that_cannot_be_launched_is_still_judged_by_its_last_stage(tvm, monkeypatch, name, verdict):
    program = cuda.program
    monkeypatch.setattr(cuda, "program", lambda case, source, _, *rest: program(case, source, None, *rest))
    assert check(tvm, on("cuda", example(name))).verdict == verdict


def test_a_sample_of_the_cases_tells_which_passes_changed_them(tvm):
    cases = [parse(f"def kernel(A: i32[2, {n}]):\n    A[1, 1] = 1") for n in range(2, 18)]
    watched = [result for result in tvm.run(cases) if result.watched]
    assert 0 < len(watched) < len(cases)
    assert "FlattenBuffer" in watched[0].changed_by
    assert "VectorizeLoop" in set(watched[0].watched) - set(watched[0].changed_by)
