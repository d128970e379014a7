from itertools import count

import pytest

from tilefuzz import Outcome, Verdict
from tilefuzz.harness.campaign.failures import Failure, Origin
from tilefuzz.harness.campaign.groups import WAITING_KEPT, Groups

INDICES = count()
DIVISION, BITS, BOTH = "A[0] // 2", "A[0] & 2", "A[0] // 2 & 2"


def failure(value, verdict=Verdict.WRONG_VALUE, blame="simplify", message=""):
    text = f"def kernel(A: i32[1], width: i32[1]): A[0] = {value}"
    return Failure(text, Outcome(verdict, message, blame=blame), Origin(index=next(INDICES)))


def add(groups, new, in_order=False):
    bucket = groups.bucket_for(new)
    bucket.add(new)
    bucket.count_explained(in_order)


def reduce_all(groups, reduce, in_order=False, settled=()):
    while bucket := groups.next_bucket():
        original = bucket.next_failure(in_order)
        bucket.add_reduced(original, failure(reduce(original.text.partition("= ")[2])), True, settled)
        bucket.count_explained(in_order)


def counted(groups):
    counts = [pair for bucket in groups.buckets.values() for pair in bucket.counts().items()]
    return [(sorted(finding.constructs), cases) for finding, cases in counts]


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


def test_failures_that_were_never_reduced_are_counted_but_few_are_kept():
    groups = Groups()
    for _ in range(100):
        add(groups, failure(BOTH))
    add(groups, failure(BOTH, blame="vectorize"))
    assert [cases for _, cases in counted(groups)] == [100, 1]
    assert [len(bucket.waiting) for bucket in groups.buckets.values()] == [WAITING_KEPT, 0]


def test_what_no_finding_explains_is_shown_when_time_is_up():
    groups = grouped([DIVISION] * 3, str)
    add(groups, failure(BITS))
    (bucket,) = groups.buckets.values()
    bucket.report_unexplained()
    assert counted(groups) == [(["division"], 3), (["bits"], 1)]


def test_errors_are_told_apart_by_their_words_not_by_names_or_numbers():
    groups = Groups()
    for message in ["width has 12 lanes of f16", "A has 7 lanes of i32", "width is unbound"]:
        add(groups, failure(BITS, Verdict.INTERNAL_ERROR, message=message))
    assert [cases for _, cases in counted(groups)] == [2, 1]


@pytest.mark.parametrize(("is_settled", "findings"), [(False, 2), (True, 1)])
def test_a_variant_of_a_settled_finding_is_no_news(is_settled, findings):
    groups = grouped([DIVISION], str)
    grouped([BOTH], str, groups, settled=groups.findings() if is_settled else ())
    assert len(groups.findings()) == findings
    assert len(grouped([BITS], str, groups, settled=groups.findings()[:1]).findings()) == findings + 1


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
