from dataclasses import replace
from itertools import count

import pytest

from tilefuzz import Outcome, Verdict
from tilefuzz.harness.campaign.failures import VARIANTS_KEPT, Failure, News, Origin
from tilefuzz.harness.campaign.groups import MOST_WAITING, Groups

INDICES = count()
DIVISION, BITS, BOTH = "A[0] // 2", "A[0] & 2", "A[0] // 2 & 2"


def failure(value, verdict=Verdict.WRONG_VALUE, blame="simplify", message=""):
    text = f"def kernel(A: i32[1], width: i32[1]): A[0] = {value}"
    return Failure(text, Outcome(verdict, message, blame=blame), Origin(index=next(INDICES)))


def add(groups, new, in_order=False):
    bucket = groups.bucket_for(new)
    bucket.add(new)
    bucket.count_explained(in_order)


def reduce_all(groups, reduce, in_order=False):
    while bucket := groups.next_bucket():
        original = bucket.next_failure(in_order)
        text = failure(reduce(original.text.partition("= ")[2])).text
        bucket.add_reduced(original, replace(original, text=text), True)
        bucket.count_explained(in_order)


def counted(groups):
    return [(sorted(finding.constructs), finding.count) for finding in groups.findings()]


def grouped(values, reduce, groups=None, **how):
    """Feed failures in, and reduce whichever the groups ask for."""
    groups = groups or Groups()
    for value in values:
        add(groups, failure(value))
        reduce_all(groups, reduce, **how)
    return groups


def test_a_common_bug_is_one_finding_and_is_reduced_only_a_few_times():
    groups = grouped([BOTH] * 200, lambda _: DIVISION)
    assert counted(groups) == [(["division"], 200)]
    assert [bucket.reductions for bucket in groups.buckets.values()] == [7]


def test_a_rare_bug_with_the_same_blame_gets_its_own_finding():
    assert counted(grouped([DIVISION] * 50 + [BITS], str)) == [(["division"], 50), (["bits"], 1)]


def test_a_new_symptom_is_looked_at_though_a_finding_seems_to_explain_it():
    groups = grouped([DIVISION] * 20, str)
    add(groups, failure(BOTH))
    assert not groups.next_bucket()
    add(groups, failure(BOTH, Verdict.STRAY_WRITE))
    reduce_all(groups, str)
    assert counted(groups) == [(["division"], 21), (["bits", "division"], 1)]


def test_a_new_cause_is_not_reduced_into_a_known_one():
    (bucket,) = grouped([DIVISION], str).buckets.values()
    avoids = bucket.look_alikes(failure(BITS))
    assert [avoids(failure(value).case) for value in (BITS, DIVISION, "0")] == [False, True, False]


def test_failures_that_no_finding_explains_are_all_kept_and_none_is_counted():
    groups = grouped([DIVISION], str)
    for _ in range(MOST_WAITING):
        add(groups, failure(BITS))
    assert not groups.is_congested
    add(groups, failure(BITS))
    assert groups.is_congested
    assert counted(groups) == [(["division"], 1)]
    reduce_all(groups, str)
    assert (counted(groups), groups.is_congested) == (
        [(["division"], 1), (["bits"], MOST_WAITING + 1)],
        False,
    )


def test_only_a_reduced_case_of_the_same_verdict_stands_for_a_failure():
    groups = grouped([DIVISION] * 20, str)
    for _ in range(3):
        add(groups, failure(BOTH, Verdict.OUT_OF_BOUNDS))
    assert counted(groups) == [(["division"], 20)]
    reduce_all(groups, lambda _: "A[0] // 3")
    (finding,) = groups.findings()
    assert (finding.count, finding.verdicts) == (23, ["wrong-value", "out-of-bounds"])


def test_a_told_finding_keeps_its_own_case_and_one_of_each_verdict():
    (finding,) = grouped([BOTH], str).findings()
    finding.status, own = News.KNOWN, finding.best
    finding.add_variant(failure(f"{BOTH} & 7", Verdict.RACE))
    for divisor in range(2, 4 + VARIANTS_KEPT):
        finding.add_variant(failure(f"A[0] // {divisor}"))
    assert (finding.best, finding.verdicts) == (own, ["wrong-value", "race"])
    assert len(finding.reduced) == VARIANTS_KEPT + 1


@pytest.mark.parametrize("verdict", [Verdict.WRONG_VALUE, Verdict.INTERNAL_ERROR])
def test_cases_that_passed_before_get_one_finding_though_they_look_like_a_known_one(verdict):
    groups = Groups()
    add(groups, failure(DIVISION, verdict))
    reduce_all(groups, str)
    (old,) = groups.findings()
    old.status, old.is_settled = News.KNOWN, True
    for _ in range(5):
        add(groups, replace(failure(BOTH, verdict), origin=Origin(run=2), passed_in=1))
    reduce_all(groups, lambda _: DIVISION)
    # The reduced case may be the old bug, so the new finding shows the case that passed.
    assert counted(groups) == [(["division"], 1), (["bits", "division"], 5)]


def test_errors_are_told_apart_by_their_words_not_by_names_or_numbers():
    groups = Groups()
    for message in [
        "width has 12 lanes of f16",
        "A has 7 lanes of i32",
        "A has 2 lanes: T.min(0, vi)",
        "width is unbound",
    ]:
        add(groups, failure(BITS, Verdict.INTERNAL_ERROR, message=message))
    assert [cases for _, cases in counted(groups)] == [3, 1]


@pytest.mark.parametrize(("is_settled", "findings"), [(False, 2), (True, 1)])
def test_a_variant_of_a_settled_finding_is_no_news(is_settled, findings):
    groups = grouped([DIVISION], str)
    groups.findings()[0].is_settled = is_settled
    assert len(grouped([BOTH], str, groups).findings()) == findings
    assert len(grouped([BITS], str, groups).findings()) == findings + 1


@pytest.mark.parametrize(("verdict", "is_minimal"), [(Verdict.RACE, True), (Verdict.WRONG_VALUE, False)])
def test_a_settled_finding_takes_in_no_other_verdict_and_no_unfinished_reduction(verdict, is_minimal):
    (bucket,) = grouped([BOTH], str).buckets.values()
    bucket.findings[0].is_settled = True
    assert bucket.home_of(failure(DIVISION)) is bucket.findings[0]
    assert bucket.home_of(failure(DIVISION, verdict), is_minimal) is None


def test_in_order_the_findings_do_not_depend_on_when_reductions_end():
    values = [BOTH, BITS, BOTH, DIVISION, "min(A[0], 2) & 2", BOTH, DIVISION] * 12
    results = []
    for every in (1, 5, len(values)):
        groups = Groups()
        for number, value in enumerate(values, start=1):
            add(groups, failure(value), in_order=True)
            if number % every == 0 or number == len(values):
                reduce_all(groups, lambda value: DIVISION if value == BOTH else value, in_order=True)
        results.append(counted(groups))
    assert results == [[(["division"], 60), (["bits"], 12), (["bits", "min-max"], 12)]] * 3


def test_only_a_case_with_the_verdict_and_constructs_of_a_finding_repeats_it():
    groups = grouped([BOTH], lambda _: DIVISION)
    alike, other = failure(BOTH), failure(BOTH, Verdict.OUT_OF_BOUNDS)
    for each in (alike, other):
        add(groups, each)
    (bucket,) = groups.buckets.values()
    assert bucket.repeats(alike)(failure("A[0] // 3").case)
    assert not bucket.repeats(alike)(failure(BITS).case)
    assert not bucket.repeats(other)(failure(DIVISION).case)
