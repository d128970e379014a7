"""`check`, `reduce` and `replay` with a baseline."""

from pathlib import Path

import pytest

from tilefuzz import Outcome, Settings, Verdict, expect, parse
from tilefuzz.harness.checking.baseline import compared, first_difference
from tilefuzz.harness.checking.corpus import BUILT_IN
from tilefuzz.targets.registry import target_class

WRAP = BUILT_IN / "wraparound" / "repeated-wrap.tile"
GUARDS = BUILT_IN / "guarded-casts" / "nested-cast-guards.tile"
BLOCK = """
def kernel(A: i32[4]):
    for i in range(4):
        with block("A"):
            v = spatial(4, i)
            A[v] = 1


def schedule():
    compute_inline("A")
"""
MIN = "def kernel(A: i32[4]):\n    A[1] = 3\n    A[0] = min(A[2], A[3])\n"


def test_a_failure_of_the_build_alone_is_a_finding_and_has_the_first_stage_that_differs(in_process, builds):
    (line,) = in_process("check", WRAP, *builds("wrap-once", "clean"), "--json", status=1).json
    assert (line["blame"], line["baseline"]) == ("split-wraps", "1+clean")
    assert line["on_baseline"]["verdict"] == "pass"
    assert line["on_baseline"]["first_stage"] == "split-wraps"
    assert line["on_baseline"]["diff"].startswith("--- baseline after split-wraps")


def test_a_failure_that_the_baseline_has_too_is_no_finding(in_process, builds):
    done = in_process("check", WRAP, *builds("wrap-once+cast-ignores-else", "wrap-once"))
    assert "failed-before" in done.stdout
    assert "The baseline gives" in done.stdout


def test_a_failure_of_the_baseline_alone_is_shown_as_fixed(in_process, builds):
    assert "This is fixed" in in_process("check", WRAP, *builds("clean", "wrap-once")).stdout


@pytest.mark.parametrize(
    ("new", "old", "verdict", "status"),
    [
        ("refuses-min", "clean", "newly-declined", 1),
        ("refuses-min", "refuses-min", "refused", 3),
        ("refuses-min", "fails-on-min", "refused", 3),
        ("fails-on-min", "refuses-min", "failed-before", 0),
        ("fails-on-min", "clean", "internal-error", 1),
        ("fails-on-min", "flaky", "failed-before", 0),
    ],
)
def test_only_what_the_baseline_always_handles_can_be_a_finding(
    in_process, builds, write_case, new, old, verdict, status
):
    (line,) = in_process("check", write_case(MIN), *builds(new, old), "--json", status=status).json
    assert line["verdict"] == verdict


def test_a_failure_in_a_step_that_the_baseline_refuses_is_never_taken_for_a_pass(builds):
    target = target_class("builds")(Settings("builds", "clean", baseline="clean"))
    case = parse(BLOCK)
    (outcome,) = compared(target, [case], [expect(case)], [Outcome(Verdict.WRONG_VALUE)], skip_refused=True)
    assert (outcome.verdict, outcome.baseline_verdict) == ("failed-before", "refused")


def test_a_new_refusal_is_reduced(in_process, builds, write_case):
    (line,) = in_process("reduce", write_case(MIN), *builds("refuses-min", "clean"), "--json").json
    assert line["verdict"] == "newly-declined"
    assert len(parse(line["text"]).kernel.body) == 1


def test_reduction_does_not_slip_into_a_bug_of_the_baseline(in_process, builds, write_case):
    chosen = builds("cast-keeps-one-guard+cast-ignores-else", "cast-ignores-else")
    reduced = write_case(in_process("reduce", GUARDS, *chosen, "--time", "20s").stdout)
    assert (
        in_process("check", reduced, *chosen, "--json", status=1).json[0]["on_baseline"]["verdict"] == "pass"
    )


def test_an_old_failure_is_not_reduced(in_process, builds):
    assert (
        "nothing to reduce" in in_process("reduce", WRAP, *builds("wrap-once", "wrap-once"), status=2).stderr
    )


def test_replay_tells_what_broke_what_is_old_and_what_is_fixed(in_process, builds, write_case):
    chosen = builds("wrap-once+fails-on-min", "fails-on-min+cast-keeps-one-guard")
    lines = in_process("replay", WRAP, write_case(MIN), GUARDS, *chosen, "--json", status=1).json
    assert [line["status"] for line in lines] == ["regression", "failed before", "fixed"]


@pytest.mark.parametrize(("is_shipped", "status"), [(True, 1), (False, 0)])
def test_only_a_corpus_of_the_user_accepts_a_regression(
    in_process, builds, write_case, monkeypatch, is_shipped, status
):
    known = 'known = [{"target": "builds", "verdicts": ["internal-error"]}]\n'
    case = write_case(MIN + known, "own/min.tile")
    if is_shipped:
        monkeypatch.setattr("tilefuzz.harness.checking.corpus.BUILT_IN", Path(case).resolve().parent)
    (line,) = in_process("replay", case, *builds("fails-on-min", "clean"), "--json", status=status).json
    assert line["status"] == ("regression" if is_shipped else "known")


@pytest.mark.parametrize("command", [("check", WRAP), ("reduce", WRAP), ("replay",), ("fuzz",)])
def test_a_baseline_that_cannot_start_gives_one_message(in_process, builds, command):
    done = in_process(*command, *builds("clean", "broken"), status=3)
    assert done.stderr == "tilefuzz: The baseline cannot be used: it cannot be imported\n"


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (("check", WRAP, "--baseline", "python"), "outside compiler"),
        (("check", WRAP, "--target", "tvm", "--baseline", ""), "needs the path"),
        (("replay", WRAP, "--update", "--target", "tvm", "--baseline", "python"), "takes no --baseline"),
    ],
)
def test_a_baseline_that_would_mean_nothing_is_refused(in_process, words, cause):
    assert cause in in_process(*words, status=2).stderr


@pytest.mark.parametrize(
    ("old", "new", "name", "changed"),
    [
        ("a1 b2 c3", "a1 b2 c3", "", []),
        ("a1 b2 c3", "a1 b4 c5", "b", ["-2", "+4"]),
        ("a1 b2 c3", "a1 c4", "b", ["-2", "+1"]),
        ("a1 c3", "a1 b2 c4", "b", ["-1", "+2"]),
        ("a1 b1 c3", "a1 c4", "c", ["-3", "+4"]),
        ("a1 b2", "a1", "b", ["-2", "+1"]),
    ],
)
def test_a_pass_that_changes_the_program_in_one_build_only_is_where_they_differ(old, new, name, changed):
    found, diff = first_difference(*([tuple(stage) for stage in each.split()] for each in (old, new)))
    assert (found, diff.splitlines()[3:]) == (name, changed)
