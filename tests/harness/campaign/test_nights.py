"""One folder over several runs."""

import json
import shlex
from itertools import islice

import pytest

from tilefuzz import Outcome, Verdict
from tilefuzz.harness.campaign.constructs import constructs
from tilefuzz.harness.campaign.draw import Draw
from tilefuzz.harness.campaign.failures import Failure, Finding, News
from tilefuzz.harness.campaign.runs import Series
from tilefuzz.harness.campaign.steering import spelling_steering, steering
from tilefuzz.harness.checking.corpus import BUILT_IN
from tilefuzz.targets.builtin import BuiltinTarget

COPIES = ("fuzz", "--json", "--jobs", 1, "--family", "copy-layouts", "--seed", 1, "--cases", 2)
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


def test_a_finding_is_not_fixed_by_an_option_that_avoids_it(tilefuzz, faulty):
    args = shlex.split("fuzz --json --jobs 1 --family index-arithmetic --seed 1 --cases 4 --time 1s")
    assert statuses(tilefuzz(*args, *faulty("bad-syntax"), status=1)) == [("new", True)]
    assert statuses(tilefuzz(*args, *faulty("none"))) == [("known", False)]


def test_what_a_corpus_knows_is_counted_and_does_not_fail_the_run(in_process, write_case):
    known = 'known = [{"target": "builtin", "verdicts": ["internal-error"], "link": "https://example.org/7"}]'
    kernel = (BUILT_IN / "copy-layouts/predicate-by-rank.tile").read_text().partition("known = ")[0]
    write_case(kernel + known, "corpus/rank.tile")
    (finding,) = in_process(*COPIES, *PLANT, "--corpus", "corpus").json[0]["findings"]
    assert (finding["status"], finding["link"]) == ("known", "https://example.org/7")
    assert finding["count"] >= 1


def test_a_run_that_breaks_down_leaves_no_old_report(tilefuzz, tmp_path):
    tilefuzz(*COPIES)
    tilefuzz(*COPIES, "--target", "flydsl", "--python", "no-such-build", status=3)
    assert "broke down" in (tmp_path / "tilefuzz-out/summary.md").read_text()
    assert 'errors="1"' in (tmp_path / "tilefuzz-out/junit.xml").read_text()


def test_more_cases_of_a_seed_repeat_none(in_process):
    in_process(*COPIES)
    (summary,) = in_process(*COPIES, "--cases", 5).json
    assert (summary["checked_before"], summary["cases"]) == (2, 3)


def test_a_series_gives_only_the_gaps():
    series = Series({})
    for done in (range(8, 12), range(3), range(3, 5)):
        series.add("build", done)
    assert series.done == {"build": [[0, 5], [8, 12]]}
    assert list(series.batches("build", 2, 15)) == [range(5, 7), range(7, 8), range(12, 14), range(14, 15)]
    assert list(islice(series.batches("another", 4, float("inf")), 2)) == [range(4), range(4, 8)]
    assert series.count("build", 10) == 7


@pytest.mark.parametrize(
    ("count", "status", "shares"),
    [
        (25, News.KNOWN, {"fp8": 0.2}),
        (10, News.KNOWN, {"fp8": 0.5}),
        (5, News.KNOWN, {}),
        (25, News.FIXED, {}),
    ],
)
def test_the_rarest_construct_of_a_common_bug_is_drawn_less(count, status, shares):
    text = "def kernel(A: e4m3[1], B: i32[1]):\n if B[0] > 0: A[0] = 1"
    failure = Failure(text, Outcome(Verdict.INTERNAL_ERROR))
    assert (
        steering([Finding(failure, [failure], count, status=status)], {"fp8": 100, "condition": 900})
        == shares
    )


def test_steering_thins_a_construct_out_and_leaves_some():
    def with_division(shares):
        draw = Draw(1, ("wraparound", "reductions"), shares)
        return sum("division" in constructs(draw.case(n, BuiltinTarget)[1]) for n in range(100))

    assert 0 < with_division({"division": 0.2}) < with_division({}) / 2


def test_a_spelling_that_keeps_failing_gives_way_to_its_rivals():
    cases = {"style=plain": 100, "style=wrapped": 100, "staged=true": 100, "staged=false": 100, "fp8": 50}
    failures = {"style=plain": 20, "style=wrapped": 2, "staged=true": 12, "staged=false": 10, "fp8": 22}
    assert spelling_steering(failures, cases) == {"style=plain": 0.25}

    class Spelt(BuiltinTarget):
        drawn_options = {"style": ("plain", "wrapped")}  # noqa: RUF012

    draw = Draw(1, ("wraparound",), {"style=plain": 0.25})
    assert 5 < sum("style=plain" in constructs(draw.case(n, Spelt)[1]) for n in range(100)) < 35
