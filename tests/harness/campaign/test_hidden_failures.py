"""Whole campaigns in which a failure could hide behind another, or behind a refusal."""

import shlex
from pathlib import Path

import pytest

from tilefuzz import Verdict, read_case
from tilefuzz.harness.campaign.campaign import Campaign
from tilefuzz.harness.checking.corpus import BUILT_IN
from tilefuzz.ir.outcomes import Fault

WRAPS = ("fuzz", "--json", "--family", "wraparound")
KNOWN = 'known = [{"target": "builtin", "verdicts": ["out-of-bounds", "wrong-value"], "link": "https://example.org/7"}]'


def planted(*faults):
    return [f"--plant={fault}" for fault in faults]


def test_a_run_that_is_short_of_time_saves_a_case_of_each_verdict_and_loses_none(in_process, monkeypatch):
    monkeypatch.setattr("tilefuzz.harness.campaign.budget.GRACE_SECONDS", 0)
    plants = planted("wrap-once", "wrap-zero-stride", "wrap-mixes-strides", "mask-misses-axis")
    (summary,) = in_process(*WRAPS, "--seed", 2, "--time", "0.1s", *plants, status=1).json
    saved = summary["findings"] + summary["unexamined"]
    failed = {verdict: n for verdict, n in summary["verdicts"].items() if verdict != "pass"}
    assert len(failed) > 1
    assert {verdict: sum(entry["verdict"] == verdict for entry in saved) for verdict in failed} == failed
    last = summary["unexamined"][-1]
    assert last["verdict"] in in_process(*shlex.split(last["command"])[1:], status=1).stdout


def test_a_second_bug_does_not_take_over_what_a_corpus_knows(in_process, write_case):
    write_case((BUILT_IN / "wraparound/mask-misses-axis.tile").read_text() + KNOWN, "corpus/mask.tile")
    campaign = (*WRAPS, "--seed", 1, "--cases", 60, "--corpus", "corpus")
    for faults, status, expected in [
        (["mask-misses-axis", "wrap-mixes-strides"], 1, [("new", False), ("known", True)]),
        (["wrap-mixes-strides"], 0, [("fixed", True), ("known", False)]),
    ]:
        (summary,) = in_process(*campaign, *planted(*faults), status=status).json
        assert [(finding["status"], bool(finding["link"])) for finding in summary["findings"]] == expected


@pytest.mark.usefixtures("no_reduction")
def test_a_case_that_passed_before_is_news_even_with_the_words_of_a_known_error(in_process, build):
    def failing(share):
        fault = Fault(Verdict.INTERNAL_ERROR, "lanes are odd")
        return lambda case: (
            fault if len(case.kernel.params) > 2 and len(str(case.kernel)) % 4 < share else None
        )

    build("1", failing(1))
    in_process(*WRAPS, "--seed", 1, "--cases", 12, status=1)
    build("2", failing(2))
    (summary,) = in_process(*WRAPS, "--seed", 2, "--cases", 1, status=1).json
    assert [(f["status"], f["passed_before"]) for f in summary["findings"]] == [
        ("new", True),
        ("known", False),
    ]
    assert summary["rechecked"] > summary["findings"][0]["count"] > 0


@pytest.mark.parametrize("verdict", [Verdict.REFUSED, Verdict.UNSUPPORTED])
@pytest.mark.usefixtures("no_reduction")
def test_a_build_that_turns_nearly_everything_away_is_news_and_has_fixed_nothing(in_process, build, verdict):
    campaign = (*WRAPS, "--seed", 1, "--cases", 32, "--plant", "wrap-once")
    in_process(*campaign, status=1)
    build("2", lambda case: None if case.kernel.buffers[0].shape == (4,) else Fault(verdict, "not today"))
    (summary,) = in_process(*campaign, status=1).json
    regressed, *others = summary["findings"]
    assert (regressed["status"], regressed["verdict"]) == ("regressed", verdict)
    assert {finding["status"] for finding in others} == {"now refused"}
    assert "could be checked, against 32 of 32 before" in summary["checked_less"][0]
    assert in_process(*campaign).json[0]["checked_less"] == []


def test_an_edit_that_leaves_the_version_alone_is_another_build(in_process, faulty, tmp_path):
    campaign = (*WRAPS, "--seed", 1, "--jobs", 1, *faulty("none"))
    module = tmp_path / ".site/faulty.py"
    in_process(*campaign, "--cases", 2)
    module.touch()
    assert in_process(*campaign, "--cases", 3).json[0]["checked_before"] == 2
    module.write_text(module.read_text() + "# An edit.\n")
    (summary,) = in_process(*campaign, "--cases", 4).json
    assert (summary["checked_before"], summary["rechecked"], summary["checked"]) == (0, 3, 4)


@pytest.mark.usefixtures("no_reduction")
def test_a_finding_in_a_folder_that_looks_like_an_option_is_repeated_and_written_again(in_process):
    campaign = shlex.split("fuzz --json --family copy-layouts --seed 2 --cases 2 --plant predicate-by-rank")
    (finding,) = in_process(*campaign, "--out", "./-n", status=1).json[0]["findings"]
    path = Path(finding["path"])
    files = {file: file.read_text() for file in path.parent.iterdir() if file.suffix != ".json"}
    for again in ([*campaign, "--out", "./-n"], ["report", "./-n"]):
        for file in files:
            file.unlink()
        in_process(*again)
        assert {file: file.read_text() for file in files} == files
    assert read_case(path).doc in in_process(*shlex.split(finding["command"])[1:], status=1).stdout


@pytest.mark.parametrize("was_met", [False, True])
def test_a_bug_that_a_corpus_knows_is_news_when_it_comes_back(in_process, write_case, was_met):
    text = (BUILT_IN / "copy-layouts/predicate-by-rank.tile").read_text().partition("known = ")[0]
    write_case(text + 'known = [{"target": "builtin", "verdicts": ["internal-error"]}]', "rank.tile")
    campaign = ("fuzz", "--json", "--seed", 2, "--cases", 2, "--corpus", "rank.tile", "--family")
    in_process(*campaign, "copy-layouts" if was_met else "reductions", *planted("predicate-by-rank"))
    in_process(*campaign, "reductions")
    (finding,) = in_process(*campaign, "reductions", *planted("predicate-by-rank"), status=1).json[0][
        "findings"
    ]
    assert finding["status"] == ("regressed" if was_met else "new")


def test_a_case_of_the_corpus_that_fails_in_another_way_is_news(in_process, write_case):
    text = (BUILT_IN / "wraparound/wrap-once.tile").read_text()
    write_case(text + 'known = [{"target": "builtin", "verdicts": ["race"]}]', "wrap.tile")
    campaign = (
        "fuzz",
        "--json",
        "--seed",
        1,
        "--cases",
        1,
        "--corpus",
        "wrap.tile",
        "--family",
        "copy-layouts",
    )
    (finding,) = in_process(*campaign, *planted("wrap-once"), status=1).json[0]["findings"]
    assert finding["verdict"] == "out-of-bounds"


@pytest.mark.usefixtures("no_reduction")
def test_first_stops_at_the_first_batch_that_no_longer_passes(in_process, build):
    build("1")
    in_process(*WRAPS, "--seed", 1, "--cases", 40)
    build("2", lambda case: None if case.kernel.buffers[0].shape == (4,) else Fault(Verdict.REFUSED, "no"))
    (summary,) = in_process(*WRAPS, "--seed", 1, "--first", status=1).json
    assert (summary["rechecked"], summary["findings"][0]["status"]) == (32, "regressed")


@pytest.mark.usefixtures("no_reduction")
def test_kept_cases_that_a_known_failure_cuts_short_are_run_before_the_run_ends(in_process, build):
    build("1")
    in_process(*WRAPS, "--seed", 1, "--cases", 100)
    build("2", lambda case: Fault(Verdict.INTERNAL_ERROR, "odd") if case.kernel.scalars else None)
    campaign = (*WRAPS, "--seed", 2, "--cases", 1, "--jobs", 1, "--first")
    rechecked = [in_process(*campaign, status=status).json[0]["rechecked"] for status in (1, 0)]
    assert rechecked == [32, 68]


def test_a_signal_while_a_failure_waits_is_not_green(in_process, tmp_path, monkeypatch):
    campaign = ("fuzz", "--json", "--family=wraparound", "--seed=2", "--plant=wrap-once")
    in_process(*campaign, "--cases=1", status=1)

    def interrupt(ledger):
        if ledger.unconfirmed:
            raise KeyboardInterrupt
        return ""

    # The progress line is written in the thread that a signal interrupts.
    monkeypatch.setattr("tilefuzz.harness.commands.fuzz.progress_text", interrupt)
    monkeypatch.setattr(Campaign, "_ready_to_confirm", lambda _: [])
    (summary,) = in_process(*campaign, "--plant=wrap-zero-stride", "--time=1h", status=1).json
    assert summary["interrupted"]
    assert len(summary["unexamined"]) == summary["checked"] - summary["verdicts"]["pass"]
    assert "<failure" in (tmp_path / "tilefuzz-out/junit.xml").read_text()
