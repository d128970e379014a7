from dataclasses import replace
from textwrap import dedent

import pytest

from tests.targets.checks import check, example
from tilefuzz.harness.campaign.draw import Draw, chosen_families
from tilefuzz.harness.campaign.explore import explore
from tilefuzz.harness.checking.judge import judge
from tilefuzz.ir.parser import parse
from tilefuzz.oracles.expected import expect
from tilefuzz.targets.flydsl.script import write
from tilefuzz.targets.flydsl.style import Style

pytestmark = pytest.mark.flydsl

PARTIAL = """
def kernel(A: f32[12], B: f32[16], n: i32):
    for t in threads(2):
        P = alloc(bool[2])
        for a in unrolled(2):
            P[a] = t * 8 + a * 4 < n
        R = alloc(f32[8])
        for i in range(8):
            R[i] = 0
        copy(view(A, t * 8, ((4, 2), 1), ((1, 4), 0)), view(R, 0, ((4, 2), 1), ((1, 4), 0)),
             pred=view(P, 0, (2, 1), (1, 0)))
        copy(view(R, 0, ((4, 2), 1), ((1, 4), 0)), view(B, t * 8, ((4, 2), 1), ((1, 4), 0)))

inputs = [{"n": 12}, {"n": 4}]
"""
RIGHT = {
    "a partial tile through registers": PARTIAL,
    "a mask in memory, and bytes that are flags": """
        def kernel(A: bool[8], B: bool[8], M: bool[2]):
            copy(view(A, 0, ((4, 2), 1), ((1, 4), 0)), view(B, 0, ((4, 2), 1), ((1, 4), 0)),
                 pred=view(M, 0, ((1, 2), 1), ((0, 1), 0)))
        """,
    "flags that are copied and are the predicate too": """
        def kernel(M: bool[8], B: bool[8]):
            copy(view(M, 0, ((4, 2), 1), ((1, 4), 0)), view(B, 0, ((4, 2), 1), ((1, 4), 0)),
                 pred=view(M, 0, ((1, 2), 1), ((0, 1), 0)))
        """,
    "atoms of 96 and 256 bits": """
        def kernel(A: f32[16], B: f32[6]):
            copy(view(A, 0, ((8, 1),), ((1, 0),)), view(A, 8, ((8, 1),), ((1, 0),)))
            copy(view(B, 0, ((3, 1),), ((1, 0),)), view(B, 3, ((3, 1),), ((1, 0),)))
        """,
    "a loop's variable that becomes a float by way of a binding and a select": """
        def kernel(A: f32[3]):
            for i in range(3):
                x = select(i > 1, i, 7)
                A[i] = f32(x)
        """,
    "8-bit floats that are only moved": """
        def kernel(A: e4m3[8], B: e4m3[8], M: bool[1]):
            B[7] = select(M[0], A[0], A[1])
            copy(view(A, 0, ((2, 2), 1), ((1, 4), 0)), view(B, 0, ((2, 2), 1), ((1, 2), 0)))
        """,
    "shared memory and barriers in several blocks": """
        def kernel(A: i16[2, 5]):
            for b in grid(2):
                S = alloc(i16[5], "shared")
                for t in threads(5):
                    S[t] = A[b, t]
                    barrier()
                    A[b, t] = S[4 - t]
        """,
    "an atom from the middle of shared memory": """
        def kernel(A: i32[4], B: i32[2]):
            S = alloc(i32[4], "shared")
            for t in threads(4):
                S[t] = A[t]
            copy(view(S, 2, ((2, 1), 1), ((1, 0), 0)), view(B, 0, ((2, 1), 1), ((1, 0), 0)))
        """,
    "constants that are no numbers": """
        def kernel(A: f32[2], B: f16[1], C: bf16[1]):
            A[0] = f32("nan")
            A[1] = f32("inf")
            B[0] = f16("-inf")
            C[0] = bf16("nan")
        """,
    "constants that no short decimal gives exactly": """
        def kernel(A: f32[3], B: f16[2], C: bf16[3]):
            A[0] = 16776888.0
            A[1] = -0.1
            A[2] = 1e-45
            B[0] = 0.1
            B[1] = 6e-8
            C[0] = 0.1
            C[1] = 1e-38
            C[2] = 3.3e38
        """,
    "scalars of every type": """
        def kernel(A: f32[8], a: bool, b: i8, c: u8, d: i16, e: i64, f: f16, g: bf16, h: f32):
            A[0] = f32(a) + f32(b) * f32(c) + f32(d) + f32(e >> 40)
            A[1] = f32(f) + f32(g) + h

        inputs = {"a": True, "b": -3, "c": 200, "d": -300, "e": 3298534883328, "f": 0.5, "g": -2.25, "h": 8}
        """,
    "every kind of division, in a loop that counts down": """
        def kernel(A: i32[4, 9], n: i32):
            for i in range(4, -5, -1):
                A[0, i + 4] = i // n
                A[1, i + 4] = i % n
                A[2, i + 4] = truncdiv(i, n)
                A[3, i + 4] = truncmod(i, n)

        inputs = [{"n": 3}, {"n": -3}]
        options = {"flydsl": {"count_up": True}}
        """,
    "casts to bf16 that round once, into subnormals too": """
        def kernel(A: i32[2], B: f32[3], C: bf16[5]):
            for i in range(2):
                C[i] = bf16(A[i])
            for i in range(3):
                C[i + 2] = bf16(B[i])

        inputs = {"A": [16842753, -16842753], "B": [1.01171875, 1e-39, "nan"]}
        """,
    "a clamped bf16 that crosses a barrier": """
        def kernel(B: bf16[1], R: bf16[1]):
            for i in parallel(1):
                R[0] = 0.0
            x = min(max(0.0, B[0]), 1.0)
            B[0] = x

        inputs = [{"B": [0.5]}, {"B": [-3.0]}, {"B": [2.0]}]
        """,
    "names that mean something to FlyDSL": """
        def kernel(fx: i32[2], größe: i32[2], flyc: i32):
            for launch in range(2):
                torch = fx[launch] % flyc
                größe[launch] = torch

        inputs = {"flyc": -2}
        """,
}


@pytest.mark.parametrize("name", RIGHT)
def test_what_flydsl_gets_right_passes(flydsl, name):
    outcome = check(flydsl, parse(dedent(RIGHT[name])))
    assert (outcome.verdict, outcome.device) == ("pass", "cpu"), outcome


@pytest.mark.parametrize(
    ("right", "wrong", "verdict", "message"),
    [
        ("< n", "<= n", "out-of-bounds", "a read of 16 bytes at byte 48 of A, which has 48"),
        ("B), t * 8", "B), t * 8 - 4", "out-of-bounds", "a write of 16 bytes at byte -16 of B"),
        ("range(8)", "range(9)", "out-of-bounds", "at byte 32 of a local buffer"),
        ("A), t * 8", "A), t * 7", "misaligned", "at byte 28 of A"),
        ("range(8)", "range(7)", "wrong-value", "B.flat[15]"),
    ],
)
def test_a_kernel_that_goes_wrong_is_seen(flydsl, right, wrong, verdict, message):
    case = parse(PARTIAL)
    script = write(case, Style())
    spoiled = replace(script, definitions=script.definitions.replace(right, wrong))
    outcome = judge(expect(case), flydsl.attempt(case, spoiled))
    assert outcome.verdict == verdict
    assert message in outcome.message


@pytest.mark.parametrize(
    ("name", "verdict", "blame"),
    [
        ("hierarchical-reduced-predicate", "internal-error", "fly-promote-regmem-to-vectorssa"),
        ("flydsl-constant-remainder-floors", "wrong-value", "constant-folding"),
        ("flydsl-loop-variable-shifts-unsigned", "wrong-value", "loop-variable"),
        ("flydsl-broadcast-source", "crash", "fly-layout-lowering"),
        ("fp8-saturation", "internal-error", "translate-to-llvm-ir"),
    ],
)
def test_a_failure_is_blamed_and_the_next_case_runs(flydsl, name, verdict, blame):
    outcome = check(flydsl, example(name))
    assert (outcome.verdict, outcome.blame) == (verdict, blame)
    assert check(flydsl, parse(PARTIAL)).verdict == "pass"


def test_a_byte_above_127_is_seen_to_be_widened_with_a_sign(flydsl):
    case = parse('def kernel(A: u8[2], B: i64[1]):\n B[0] = i64(A[1])\ninputs = {"A": [0, 200]}')
    outcome = check(flydsl, case)
    assert (outcome.verdict, outcome.blame) == ("wrong-value", "unsigned-load")
    assert [difference.actual for difference in outcome.differences] == [-56]


@pytest.mark.parametrize(
    ("name", "option", "blame"),
    [
        ("flydsl-unsigned-byte", "wrap_bytes", "unsigned-load"),
        ("flydsl-descending-loop-never-runs", "count_up", "loop-step"),
        ("flydsl-and-drops-condition", "bitwise", "logical-operator"),
        ("flydsl-loop-variable-shifts-unsigned", "wrap_counters", "loop-variable"),
        ("flydsl-predicate-in-memory", "load_flags", "convert-fly-to-rocdl"),
    ],
)
def test_the_plain_spelling_meets_a_bug_that_its_option_sees_past(flydsl, name, option, blame):
    case = example(name)
    assert check(flydsl, case).blame == blame
    assert check(flydsl, replace(case, options={"flydsl": {option: True}})).verdict == "pass"


def test_a_case_that_meets_two_bugs_is_blamed_on_one_of_them(flydsl):
    kernel = "def kernel(A: u8[1], B: i32[2]):\n for i in range(1, 0, -1):\n  B[i] = i32(A[0])"
    assert check(flydsl, parse(kernel + '\ninputs = {"A": [200]}')).blame == "loop-step"


def test_a_constant_division_by_zero_that_never_runs_is_refused(flydsl):
    outcome = check(flydsl, parse("def kernel(A: i32[1]):\n if A[0] < 0:\n  A[0] = 1 // 0"))
    assert (outcome.verdict, outcome.blame) == ("refused", "trace")


def test_stages_run_from_the_traced_module_to_llvm_ir(flydsl):
    stages = {stage.name: stage.text for stage in flydsl.stages(parse(PARTIAL))}
    assert "fly.copy(" in stages["trace"]
    assert "fly.copy(" not in stages["fly-layout-lowering"]
    assert "define amdgpu_kernel" in stages["translate-to-llvm-ir"]


def test_drawn_cases_are_checked(flydsl):
    records = explore(flydsl, Draw(0, chosen_families((), type(flydsl))), range(35))
    assert sum(record.outcome.verdict.is_checked for record in records) >= 0.8 * len(records)
    assert not [record.outcome for record in records if record.outcome.verdict == "harness-error"]
