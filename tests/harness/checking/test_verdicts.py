"""Each verdict, provoked by a pass or a code generator that really is faulty."""

import pytest

from tilefuzz import Checker, Settings, parse
from tilefuzz.harness.checking.checker import refused_steps

MIN = "def kernel(A: i32[4], B: i32[4]):\n for i in range(4): B[i] = min(A[i], 2)\n"
GUARDS = """
def kernel(A: f16[16], B: f32[16]):
    for i in vectorized(16):
        if i < 12:
            if i >= 4:
                B[i] = f32(A[i])
"""
WRAP = "def kernel(A: i32[{}], B: i32[8]):\n for i in parallel(8): B[i] = A[i * 3 % 10]\n"
SCATTER = "def kernel(A: i32[8], B: i32[32]):\n for i in parallel(8): B[i * 3 % 10] = A[i]\n"
TWO_PHASES = """
def kernel(A: i32[4], B: i32[4]):
    for t in threads(4):
        A[t] = t + 10
    for t in threads(4):
        B[t] = A[3 - t]
"""
SHIFTED = "def kernel(A: i32[9], B: i32[8]):\n for i in vectorized(8): B[i] = A[i + 1]\n"
CACHED = """
def kernel(A: i32[16], B: i32[16]):
    for i in range(16):
        with block("outer"):
            v = spatial(16, i)
            with block("inner", where=v < 10):
                B[v] = A[v]
def schedule():
    cache_read("outer", A, "local")
"""
CARRIED = "def kernel(A: i32[5]):\n for i in range(4): A[i + 1] = A[i]\ndef schedule(): vectorize(i)\n"


@pytest.mark.parametrize(
    ("text", "plant", "verdict", "blame"),
    [
        (WRAP.format(10), "wrap-once", "out-of-bounds", "split-wraps"),
        (WRAP.format(32), "wrap-once", "wrong-value", "split-wraps"),
        (SCATTER, "wrap-once", "stray-write", "split-wraps"),
        (GUARDS, "cast-keeps-one-guard", "uninitialized-read", "stage-casts"),
        (CACHED, "cache-ignores-inner-predicate", "over-allocation", "cache_read"),
        (CARRIED, "wrap-once", "refused", "vectorize"),
        (MIN, "wrap-once", "pass", ""),
    ],
    ids=lambda value: value if len(value) < 30 else "",
)
@pytest.mark.usefixtures("no_workers")
def test_a_planted_fault_earns_its_verdict(text, plant, verdict, blame):
    with Checker(Settings(device="emulator", plants=(plant,))) as checker:
        outcome = checker.check(parse(text))
    assert (outcome.verdict, outcome.blame) == (verdict, blame)
    assert bool(outcome.diff) == outcome.verdict.is_finding


@pytest.mark.parametrize(
    ("text", "defect", "verdict", "blame", "seen_by"),
    [
        (TWO_PHASES, "no-barriers", "race", "place-barriers", ("emulator", "stage")),
        (SHIFTED, "no-alignment", "misaligned", "codegen", ("emulator",)),
        (MIN, "max-for-min", "wrong-value", "codegen", ("emulator",)),
        (MIN, "bad-syntax", "internal-error", "codegen", ("compiler",)),
        (MIN, "segfault", "crash", "", ("compiler",)),
        (MIN, "adapter", "harness-error", "", ()),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 30 else "",
)
@pytest.mark.usefixtures("faulty")
def test_a_defect_earns_its_verdict_and_the_next_case_passes(text, defect, verdict, blame, seen_by):
    with Checker(Settings("faulty", device="emulator", options={"defect": defect})) as checker:
        outcome = checker.check(parse(text))
        assert (outcome.verdict, outcome.blame, outcome.seen_by) == (verdict, blame, seen_by)
        assert checker.check(parse(GUARDS)).verdict == "pass"


@pytest.mark.usefixtures("faulty")
def test_a_pass_that_never_ends_is_a_timeout():
    with Checker(Settings("faulty", options={"defect": "hang"}), timeout=2) as checker:
        assert checker.check(parse(MIN)).verdict == "timeout"


def test_what_the_emulator_cannot_run_is_unsupported_and_nothing_was_checked(in_process, faulty, write_case):
    done = in_process(
        "check", write_case(MIN), *faulty("profiled"), "--device", "emulator", "--json", status=3
    )
    assert done.json[0]["verdict"] == "unsupported"


def test_a_case_that_kills_the_worker_loses_its_refused_steps(faulty):
    kernel = 'def kernel(A: i32[4]):\n for i in range(4):\n  with block("a"): A[i] = min(A[i], 0)\n'
    case = parse(kernel + 'def schedule():\n compute_inline("a")\n unroll(i)')
    with Checker(Settings("faulty", options={"defect": "segfault"})) as checker:
        assert checker.check(case).verdict == "refused"
        assert refused_steps(checker, case) == (0,)
