"""The shipped cases with which feedback starts."""

import pytest

from benchmarks.warm import cover
from tilefuzz import expect, parse
from tilefuzz.harness.campaign import warm
from tilefuzz.harness.campaign.feedback import Feedback
from tilefuzz.harness.checking.corpus import BUILT_IN
from tilefuzz.targets.registry import target_class


@pytest.mark.parametrize("target", ["tilelang", "triton", "gluon", "tvm"])
def test_the_shipped_cases_are_for_their_target(target):
    cases = list(map(parse, warm.warm_cases(target)))
    assert len(cases) > 10
    assert all(target_class(target).profile.admits(case) for case in cases)
    assert expect(cases[0])


@pytest.mark.parametrize(("words", "count"), [(["--feedback"], 2), ([], 0)])
def test_feedback_checks_them_besides_the_drawn_cases(in_process, tmp_path, monkeypatch, words, count):
    texts = [f"def kernel(A: i32[1]):\n    A[0] = {value}\n" for value in (1, 2)]
    (tmp_path / "warm.tiles").write_text(warm.RULE.join(texts))
    monkeypatch.setattr(warm, "warm_path", lambda _: tmp_path / "warm.tiles")
    (summary,) = in_process("fuzz", "--cases", 2, "--seed", 1, "--json", *words).json
    assert summary["families"].get("warm", {"cases": 0})["cases"] == count
    assert summary["cases"] == 2 + count


def test_a_cover_has_no_case_that_the_others_make_needless():
    cases = {"wide": frozenset("abcd"), "left": frozenset("abe"), "right": frozenset("cdf")}
    assert sorted(cover(cases, dict.fromkeys(cases, 1))) == ["left", "right"]


@pytest.mark.parametrize(("aim", "before_last"), [("split-wraps", True), ("no-such-pass", False)])
def test_drawn_cases_take_turns_with_them_once_one_is_on_target(in_process, monkeypatch, aim, before_last):
    wrap = (BUILT_IN / "wraparound/repeated-wrap.tile").read_text()
    plain = [f"def kernel(A: i32[1]):\n    A[0] = {value}\n" for value in range(7)]
    monkeypatch.setattr("tilefuzz.harness.commands.fuzz.warm_cases", lambda _: [wrap, *plain])
    families, learn = [], Feedback.learn

    def watched(feedback, record, is_mutant):
        families.append(record.family)
        learn(feedback, record, is_mutant)

    monkeypatch.setattr(Feedback, "learn", watched)
    in_process("fuzz", "--cases", 33, "--seed", 1, "--aim", aim)
    assert families.count("warm") == 8
    assert (set(families[:8]) != {"warm"}) is before_last
