from itertools import count

from tilefuzz import Outcome, Verdict, parse
from tilefuzz.harness.campaign.groups import Failure, Groups

INDICES = count()
DIVISION, BITS, BOTH = "A[0] // 2", "A[0] & 2", "A[0] // 2 & 2"


def failure(value, verdict=Verdict.WRONG_VALUE, blame="simplify", message=""):
    case = parse(f"def kernel(A: i32[1], width: i32[1]): A[0] = {value}")
    return Failure(next(INDICES), case, Outcome(verdict, message, blame=blame))


def grouped(values, reduce):
    """Feed failures in, and reduce whichever the groups ask for. Gives the groups and the number reduced."""
    groups, reductions = Groups(), 0
    for value in values:
        groups.add(failure(value))
        while bucket := groups.next_bucket():
            original = bucket.next_failure()
            bucket.add_reduced(original, failure(reduce(value)), is_minimal=True)
            reductions += 1
    return [(sorted(finding.constructs), finding.count) for finding in groups.findings()], reductions


def test_a_common_bug_is_one_finding_and_is_reduced_only_a_few_times():
    assert grouped([BOTH] * 200, lambda _: DIVISION) == ([(["division"], 200)], 6)


def test_a_rare_bug_with_the_same_blame_gets_its_own_finding():
    findings, _ = grouped([DIVISION] * 50 + [BITS], lambda value: value)
    assert findings == [(["division"], 50), (["bits"], 1)]


def test_failures_that_were_never_reduced_are_still_reported():
    groups = Groups()
    for _ in range(100):
        groups.add(failure(BOTH))
    groups.add(failure(BOTH, blame="vectorize"))
    assert [finding.count for finding in groups.findings()] == [100, 1]


def test_errors_are_told_apart_by_their_words_not_by_names_or_numbers():
    groups = Groups()
    for message in ["width has 12 lanes of f16", "A has 7 lanes of i32", "width is unbound"]:
        groups.add(failure(BITS, Verdict.INTERNAL_ERROR, message=message))
    assert [finding.count for finding in groups.findings()] == [2, 1]
