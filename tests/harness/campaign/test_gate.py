"""Campaigns with a baseline."""

from pathlib import Path

import pytest

from tilefuzz.harness.reduce.reducer import Reducer

DRAW = ("--family", "wraparound", "--cases", 24, "--seed", 1, "--no-feedback", "--json")


def test_old_bugs_are_counted_and_never_reduced(in_process, builds, monkeypatch):
    monkeypatch.delattr(Reducer, "run")
    (summary,) = in_process("fuzz", *DRAW, *builds("wrap-once", "wrap-once")).json
    assert summary["verdicts"]["failed-before"]
    assert not summary["findings"]
    assert not summary["harness_errors"]
    assert summary["comparison"]["passed_on_both"]
    assert not summary["comparison"]["differing"]
    assert "the same files" in Path("tilefuzz-gate/summary.md").read_text()


def test_the_first_finding_ends_the_run_once_it_is_reduced(in_process, builds):
    words = ("--family", "wraparound", "--cases", 400, "--seed", 1, "--first", "--json")
    (summary,) = in_process("fuzz", *words, *builds("wrap-once", "clean"), status=1).json
    (finding,) = summary["findings"]
    assert summary["cases"] < 100
    assert (finding["reductions"], finding["on_baseline"]["first_stage"]) == (1, "split-wraps")
    assert "--baseline clean" in finding["command"]
    assert (
        "From the baseline to this build, after split-wraps" in Path("tilefuzz-gate/report.html").read_text()
    )
    assert "first differ after split-wraps" in Path("tilefuzz-gate/summary.md").read_text()


@pytest.mark.usefixtures("no_reduction")
@pytest.mark.parametrize(("both", "status"), [("clean", "fixed"), ("fails-on-min", "in the baseline")])
def test_a_finding_fails_every_run_for_as_long_as_the_builds_differ(in_process, builds, build, both, status):
    build("1")

    def statuses(new, old, status):
        (summary,) = in_process("fuzz", *DRAW, *builds(new, old), status=status).json
        return {finding["status"] for finding in summary["findings"]}

    for _ in range(2):
        assert statuses("fails-on-min", "clean", 1) == {"new"}
    assert statuses(both, both, 0) == {status}
    assert statuses("fails-on-min", "clean", 1) == {"regressed"}


def test_what_fails_on_the_baseline_alone_is_saved_and_shown_as_fixed(in_process, builds):
    chosen = builds("clean", "wrap-once")
    (summary,) = in_process("fuzz", *DRAW, "--cases", 96, *chosen).json
    fix = summary["comparison"]["fixed"][0]
    assert in_process("check", fix["path"], *chosen, "--json").json[0]["on_baseline"]["fixed"]
    assert all(
        "Fixed since the baseline" in Path("tilefuzz-gate", n).read_text()
        for n in ("report.html", "summary.md")
    )


def test_a_folder_takes_runs_with_a_baseline_or_without(in_process, builds):
    alone, gate = builds("clean", "clean")[:-2], builds("clean", "clean")
    for out, first, second in (("a", alone, gate), ("b", gate, alone)):
        in_process("fuzz", "--cases", 1, "--out", out, *first)
        assert "another --out" in in_process("fuzz", "--cases", 1, "--out", out, *second, status=2).stderr
        assert Path(out, "report.html").exists()
