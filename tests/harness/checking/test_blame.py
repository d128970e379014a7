from dataclasses import replace
from types import SimpleNamespace

import pytest

from tilefuzz import Outcome, Verdict, expect, parse
from tilefuzz.harness.checking.blame import blamed
from tilefuzz.targets.target import Stage

CASE = parse("def kernel(A: i32[1]): A[0] = 5")
KERNELS = {
    "right": replace(CASE.kernel, level="lowered"),
    "wrong": parse('level = "lowered"\ndef kernel(A: i32[1]): A[0] = 6').kernel,
    "hoisted": parse(
        'level = "lowered"\ndef kernel(A: i32[1]):\n  x = 1 // (A[0] - A[0])\n  A[0] = 5'
    ).kernel,
    "unread": None,
}
WRONG = Outcome(Verdict.WRONG_VALUE, seen_by=("cpu",))


def blame(states, cure="", outcome=WRONG):
    stages = [Stage(name, KERNELS[state]) for name, state in zip("abcd", states.split(), strict=False)]
    target = SimpleNamespace(stages=lambda _: iter(stages), explain=lambda *_: cure)
    return blamed(target, CASE, expect(CASE), outcome)


@pytest.mark.parametrize(
    ("states", "guilty"),
    [
        ("wrong wrong", "a"),
        ("right wrong unread wrong", "b"),
        ("wrong right wrong", "c"),
        ("right unread unread wrong", "b..d"),
        ("right right", "codegen"),
        ("right unread", "b..codegen"),
    ],
)
def test_the_stage_after_the_last_right_one_is_blamed(states, guilty):
    assert blame(states).blame == guilty


@pytest.mark.parametrize(("signal", "guilty"), [("SIGFPE", "b"), ("SIGSEGV", "codegen")])
def test_an_unused_division_by_zero_is_blamed_only_if_it_trapped(signal, guilty):
    death = Outcome(Verdict.CRASH, f"died of {signal}", seen_by=("cpu",))
    assert blame("right hoisted hoisted", outcome=death).blame == guilty


def test_the_diff_is_across_the_guilty_stage():
    assert "-    A[0] = 5\n+    A[0] = 6\n" in blame("right wrong").diff


def test_a_cure_is_named_only_where_no_stage_is_wrong():
    assert blame("right unread", cure="num_warps").blame == "num_warps"
    assert blame("right wrong", cure="num_warps").blame == "b"
