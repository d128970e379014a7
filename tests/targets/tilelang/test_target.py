"""The target and the TIR reader, held to the interpreter on a real TileLang."""

from dataclasses import replace

import pytest
from packaging.version import Version

from tests.targets.checks import check, example
from tilefuzz.harness.checking.judge import judge_batch
from tilefuzz.ir.outcomes import Verdict
from tilefuzz.ir.parser import parse
from tilefuzz.oracles.compare import judge_runs, judge_stage
from tilefuzz.oracles.expected import expect
from tilefuzz.targets.tilelang.back_ends import tvm_target
from tilefuzz.targets.tir.stages import signature

pytestmark = pytest.mark.tilelang

KERNELS = {
    "rounding": """
def kernel(A: f32[8], B: e4m3[8]):
    for i in vectorized(8):
        if i < 7:
            B[i] = e4m3(A[i])
inputs = {"A": [17, 19, 7.96875, -0.0, 500, -0.3125, 0.0029296875, 3]}
""",
    "wrapping": """
def kernel(A: f32[10], B: f32[8], start: i32, stride: i32):
    for i in parallel(8):
        B[i] = A[(start + i * stride) % 10]
inputs = [{"start": 8, "stride": 3}, {"start": -7, "stride": -4}, {"start": 13, "stride": 0}]
""",
    "merged-shared-memory": """
def kernel(A: f16[4, 16], B: f32[4, 16], C: bool[4, 4]):
    S = alloc(f16[4, 16], "shared")
    R = alloc(i32[64], "shared")
    for i in parallel(4):
        for j in parallel(16):
            S[i, j] = A[i, j]
    for k in parallel(64):
        R[k] = i32(S[3 - k // 16, k % 16])
    for m in parallel(4):
        for n in parallel(16):
            B[m, n] = f32(R[63 - m * 16 - n]) if C[m, n % 4] else f32(S[m, n])
""",
    "fragments": """
def kernel(A: i32[4, 32], R: i32[4], B: i32[4, 32]):
    F = alloc(i32[4, 32])
    for i in range(4):
        for j in range(32):
            F[i, j] = A[i, j]
    for k in range(2):
        for m in parallel(4):
            for n in parallel(32):
                F[m, n] += R[m] * k
    for p in range(4):
        for q in range(32):
            B[p, q] = F[p, q]
""",
    "run-once": """
def kernel(A: i32[64], B: i32[1]):
    for k in range(2):
        x = A[63]
        B[0] += x
        for i in parallel(64):
            A[i] += B[0] + x
""",
    "barriers": """
def kernel(A: i16[2, 6], B: i16[2, 6]):
    for b in grid(2):
        S = alloc(i16[6], "shared")
        for t in threads(6):
            S[t] = A[b, t]
            barrier()
            B[b, t] = S[5 - t] ^ (S[t] >> 1)
""",
    "blocks": """
def kernel(T: i32[4, 3], int: i32[4]):
    for größe in range(4):
        for k in range(3):
            with block('a "quoted" name', where=größe != 2):
                v = spatial(4, größe)
                r = reduce(3, k)
                with init():
                    int[v] = 0
                int[v] += T[v, r]
""",
}
STYLES = {"plain": {}, "tiles": {"copies": True, "fragments": True, "staged": True, "threads": 64}}
NESTED_GUARDS = parse("""
def kernel(A: f16[16], B: f32[16]):
    for i in vectorized(16):
        if i < 12:
            if i >= 4:
                B[i] = f32(A[i])
""")
TILE_STORES = parse("""
def kernel(X: f32[4, 8], Y: f32[12, 16], n: i32):
    S = alloc(f32[4, 8], "shared")
    R = alloc(f32[2, 4], "shared")
    for i in parallel(4):
        for j in parallel(8):
            S[i, j] = X[3 - i, j]
    for k in parallel(2):
        for l in parallel(4):
            R[k, l] = X[k, 7 - l]
    for a in parallel(4):
        for b in parallel(8):
            Y[a + n, b + 4] = S[a, b]
    for c in parallel(2):
        for d in parallel(4):
            Y[c + 10, d] = R[c, d]
inputs = [{"n": 0}, {"n": 3}]
options = {"tilelang": {"copies": True}}
""")


def case_of(name, style="plain"):
    # Its threads pass data through a parameter, which is the subject of `tilelang-restrict-across-barrier`.
    options = STYLES[style] | {"no_restrict": name == "run-once"}
    return replace(parse(KERNELS[name]), options={"tilelang": options})


def fault_of(case, result):
    expected = expect(case)
    return (
        result.fault
        or judge_runs(expected, result.observations)
        or judge_stage(expected, result.last_stage.kernel)
    )


@pytest.mark.parametrize("style", STYLES)
def test_a_batch_of_kernels_gives_the_interpreters_answers(target, style):
    cases = [case_of(name, style) for name in KERNELS]
    assert list(map(fault_of, cases, target.run(cases))) == [None] * len(cases)


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("name", KERNELS)
def test_every_stage_of_a_right_compilation_is_readable_and_right(target, name, style):
    case = case_of(name, style)
    stages = list(target.stages(case))
    assert [stage.text for stage in stages if stage.kernel is None] == []
    assert [
        (stage.name, fault) for stage in stages if (fault := judge_stage(expect(case), stage.kernel))
    ] == []
    assert (stages[0].name, stages[0].kernel.level) == ("frontend", "lowered")
    assert stages[-1].kernel.level == "synchronized"


def test_the_lost_guard_is_blamed_on_its_pass_until_it_is_fixed(target):
    (result,) = target.run([NESTED_GUARDS])
    expected = expect(NESTED_GUARDS)
    wrong = [stage.name for stage in target.stages(NESTED_GUARDS) if judge_stage(expected, stage.kernel)]
    if Version(target.version) < Version("0.1.16"):
        assert fault_of(NESTED_GUARDS, result).verdict in (Verdict.UNINITIALIZED_READ, Verdict.STRAY_WRITE)
        assert wrong[0] == "DecoupleTypeCast"
    else:
        assert (fault_of(NESTED_GUARDS, result), wrong) == (None, [])


def test_a_stage_that_uses_what_our_ir_lacks_is_unreadable_and_says_why(target):
    case = parse("def kernel(A: f32[4]):\n    A[0] = A[1] + A[2]")
    source = target.source(case).replace("A[1] + A[2]", "T.nextafter(A[1], A[2])")
    reply = target.runner.request(
        "build", source=source, parameters=signature(case.kernel), target=tvm_target("sm_90"), stages="every"
    )
    assert {stage["kernel"] for stage in reply.all("stage")} == {None}
    assert "it uses nextafter" in reply.all("stage")[0]["text"]


def test_a_refusal_or_an_unsupported_case_leaves_the_rest_of_its_batch_alone(target):
    refused = parse("""
def kernel(A: i32[8]):
    for i in parallel(8):
        L = alloc(i32[8])
        L[i] = 1
        A[i] = L[i]
""")
    scheduled = parse(
        "def kernel(A: i32[8]):\n    for i in range(8):\n        A[i] = 1\ndef schedule():\n    unroll(i)"
    )
    first, second, third = target.run([refused, scheduled, case_of("wrapping")])
    assert first.fault.verdict is Verdict.REFUSED
    assert second.fault.verdict is Verdict.UNSUPPORTED
    assert fault_of(case_of("wrapping"), third) is None


@pytest.mark.parametrize(
    ("body", "verdict"),
    [
        ('F[0] = f32("nan"); F[1] = f32("-inf")', "pass"),
        ('S = alloc(i32[20000], "shared"); S[A[0]] = 7; A[1] = S[1]', "pass"),
        ('S = alloc(i32[60000], "shared"); S[A[0]] = 7; A[1] = S[1]', "unsupported"),
        ("for l in range(2): A[0] = select(l >= 1, 0, A[l * 2 % 2 + 1])", "pass"),
        ("for i in range(2147483640, 2147483647, 4): A[0] = i", "unsupported"),
        ("if A[0] < 0: A[0] = A[1] // 0", "refused"),
    ],
)
def test_what_is_not_tilelangs_fault_is_no_finding(target, body, verdict):
    case = parse(f"def kernel(A: i32[2], F: f32[2], H: f16[1]):\n    {body}")
    assert judge_batch(target, [case], [expect(case)])[0].verdict == verdict


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("tilelang-fragment-wider-than-block", "no available layout found"),
        ("tilelang-half-infinity", "numeric_limits"),
        ("tilelang-wide-bool-vector", "Cannot convert type boolx8"),
    ],
)
def test_a_valid_kernel_that_does_not_build_is_an_internal_error(target, name, words):
    outcome = check(target, example(name))
    assert outcome.verdict == "internal-error"
    assert words in outcome.message


@pytest.mark.parametrize(
    ("option", "body", "verdict"),
    [
        ("bind_bounds", "for i in range(A[1]): A[1] = 0; A[i + 2] = 9", "wrong-value"),
        ("int32_loops", "for i in parallel(i64(8)): A[i] = 1", "internal-error"),
        ("no_restrict", "A[0] = 0\n    for t in threads(2): A[t + 1] = A[0]", "race"),
        ("zero_minus", "U[0] = -(U[0] // 64)", "internal-error"),
    ],
)
def test_the_plain_spelling_shows_a_bug_that_an_option_sees_past(target, option, body, verdict):
    case = parse(f"def kernel(A: i32[8], U: u8[1]):\n    {body}")
    assert check(target, case).verdict == verdict
    assert check(target, replace(case, options={"tilelang": {option: True}})).verdict == "pass"


def test_tiles_are_stored_through_the_tensor_maps_that_the_host_would_make(target):
    (result,) = target.run([TILE_STORES])
    maps = result.cuda.job.maps.values()
    assert [(each.buffer, each.sizes, each.strides, each.box) for each in maps] == [
        ("Y", (16, 12), (64,), (8, 4)),
        ("Y", (16, 12), (64,), (4, 2)),
    ]
    assert judge_runs(expect(TILE_STORES), result.observations) is None
    (without,) = target.run(
        [replace(TILE_STORES, options={"tilelang": {"copies": True, "disable_tma": True}})]
    )
    assert (without.cuda.job.maps, fault_of(TILE_STORES, without)) == ({}, None)


def test_hopper_gets_its_specific_architecture(target):
    (module,) = target.nvrtc.compile(
        ['extern "C" __global__ void k(float* a) { a[0] = a[1] * a[2] + a[3]; }']
    )
    assert target.arch == "sm_90a"
    assert ".target sm_90a" in module.ptx
    # TileLang neither forbids contraction nor asks for fast arithmetic.
    assert "fma.rn.f32" in module.ptx
