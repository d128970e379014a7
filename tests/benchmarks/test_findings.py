import re

import pytest

from benchmarks.findings.causes import causes
from benchmarks.findings.page import PAGE, page, row

KERNEL = '"""{doc}"""\ndef kernel(A: i32[4]):\n    A[0] = 1\nknown = {known}\n'


@pytest.fixture
def corpus(tmp_path):
    def write(name, *known):
        keys = ("target", "versions", "verdicts")
        entries = [dict(zip(keys, (target, span, [verdict]), strict=True)) for target, span, verdict in known]
        (tmp_path / f"{name}.tile").write_text(KERNEL.format(doc=f"It is {name}.", known=entries))

    write("shared", ("tvm", ">=0.25", "crash"), ("tilelang", ">=0.1.12,<0.1.16", "race"))
    write("old", ("tvm", ">=0.25,<0.26", "wrong-value"), ("triton", ">=3.6", "wrong-value"))
    write("declined", ("tvm", "", "refused"))
    return tmp_path


def test_a_case_counts_once_in_each_code_base_by_what_the_newest_releases_do(corpus):
    assert {
        (cause.code_base, cause.mechanism, cause.kind, cause.is_live) for cause in causes(corpus, {})
    } == {
        ("tir", "It is shared.", "error", True),
        ("tir", "It is old.", "wrong code", False),
        ("triton", "It is old.", "wrong code", True),
    }


def test_cases_with_one_cause_share_a_row(corpus):
    found = causes(corpus, {"tir": [{"mechanism": "a | b", "cases": ["shared", "old"]}]})
    assert [row(cause) for cause in found if cause.code_base == "tir"] == [
        "| a \\| b | `crash` |  | TVM from 0.25; TileLang from 0.1.12, not 0.1.16"
        " | [shared](../corpus/shared.tile), [old](../corpus/old.tile) |"
    ]


def test_a_label_for_a_case_that_does_not_fail_is_an_error(corpus):
    with pytest.raises(ValueError, match="declined"):
        causes(corpus, {"tir": [{"cases": ["declined"]}]})


def test_the_page_and_the_readme_are_as_the_corpus_has_it():
    assert PAGE.read_text(encoding="utf-8") == page(), "run: python -m benchmarks.findings"
    live = [cause.kind for cause in causes() if cause.is_live and not cause.is_intended]
    readme = (PAGE.parents[1] / "README.md").read_text(encoding="utf-8")
    (counts,) = re.findall(r"(\d+) \[distinct causes\].*?(\d+) are wrong code", readme, re.DOTALL)
    assert counts == (str(len(live)), str(live.count("wrong code")))


def test_each_shipped_case_of_a_reported_cause_links_a_report_for_its_export():
    reported = (cause for cause in causes() if any(each.known.link for each in cause.sightings))
    live = (each for cause in reported for each in cause.sightings if each.is_live)
    assert [each.path.stem for each in live if not each.known.link] == []
