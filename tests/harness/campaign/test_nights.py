"""One folder over several runs."""

import json
import shlex

import pytest

from tilefuzz.harness.checking.corpus import BUILT_IN

COPIES = ("fuzz", "--json", "--jobs", 1, "--family", "copy-layouts", "--seed", 2, "--cases", 2)
PLANT = ("--plant", "predicate-by-rank")


def statuses(done):
    return [(finding["status"], finding["is_news"]) for finding in done.json[0]["findings"]]


def test_a_finding_is_new_then_known_then_fixed_then_regressed(in_process, tmp_path):
    first = in_process(*COPIES, *PLANT, status=1)
    assert statuses(first) == [("new", True)]
    assert statuses(in_process(*COPIES, *PLANT)) == [("known", False)]
    assert statuses(in_process(*COPIES)) == [("fixed", True)]
    assert statuses(in_process(*COPIES)) == [("fixed", False)]
    last = in_process(*COPIES, *PLANT, "--first", status=1)
    assert statuses(last) == [("regressed", True)]
    (old,), (finding,) = first.json[0]["findings"], last.json[0]["findings"]
    assert (finding["path"], finding["count"]) == (old["path"], 3 * old["count"])
    assert (
        json.loads((tmp_path / finding["path"]).with_name("finding.json").read_text())["status"]
        == "regressed"
    )
    assert "expand-copies" in in_process(*shlex.split(finding["command"])[1:], status=1).stdout


@pytest.mark.usefixtures("no_reduction")
def test_a_finding_is_not_fixed_by_an_option_that_avoids_it(in_process, faulty):
    args = shlex.split("fuzz --json --jobs 1 --family index-arithmetic --seed 1 --cases 4")
    assert statuses(in_process(*args, *faulty("bad-syntax"), status=1)) == [("new", True)]
    assert statuses(in_process(*args, *faulty("none"))) == [("known", False)]


def test_what_a_corpus_knows_is_counted_and_does_not_fail_the_run(in_process, write_case):
    known = 'known = [{"target": "builtin", "verdicts": ["internal-error"], "link": "https://example.org/7"}]'
    kernel = (BUILT_IN / "copy-layouts/predicate-by-rank.tile").read_text().partition("known = ")[0]
    write_case(kernel + known, "corpus/rank.tile")
    (finding,) = in_process(*COPIES, *PLANT, "--corpus", "corpus").json[0]["findings"]
    assert (finding["status"], finding["link"]) == ("known", "https://example.org/7")
    assert finding["count"] >= 1


def test_a_run_that_breaks_down_leaves_no_old_report(in_process, tmp_path):
    in_process(*COPIES)
    in_process(*COPIES, "--target", "flydsl", "--python", "no-such-build", status=3)
    assert "broke down" in (tmp_path / "tilefuzz-out/summary.md").read_text()
    assert 'errors="1"' in (tmp_path / "tilefuzz-out/junit.xml").read_text()


def test_more_cases_of_a_seed_repeat_none(in_process):
    in_process(*COPIES)
    (summary,) = in_process(*COPIES, "--cases", 5).json
    assert (summary["checked_before"], summary["cases"]) == (2, 3)
