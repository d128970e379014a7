import pytest

from benchmarks.suites.results import classify, has_failed, is_counted
from benchmarks.suites.sampling import sampling_order

TESTS = [f"a.py::test_many[{n}]" for n in range(400)] + [
    f"a.py::test_{f}[{n}]" for f in "xyz" for n in range(40)
]


def result(outcome="failed", message="", verdicts=("pass",)):
    return {
        "test": "t",
        "outcome": outcome,
        "message": message,
        "verdicts": verdicts,
        "launches": len(verdicts),
    }


def test_the_halves_share_no_test_and_miss_none_and_the_seed_chooses_them():
    debug, report = (sampling_order(TESTS, half, 0, by_function=False) for half in ("debug", "report"))
    assert sorted(debug + report) == sorted(TESTS)
    assert debug == sampling_order(reversed(TESTS), "debug", 0, by_function=False)
    assert set(debug) != set(sampling_order(TESTS, "debug", 1, by_function=False))


def test_a_function_with_many_parameters_gets_no_more_of_a_sample_than_the_others():
    assert sum("many" in test for test in sampling_order(TESTS, "debug", 0, by_function=True)[:20]) == 5


def test_only_a_test_that_launches_and_is_not_skipped_counts():
    assert is_counted(result())
    assert not is_counted(result(verdicts=()))
    assert not is_counted(result("skipped"))


def test_a_test_does_not_pass_by_catching_the_emulators_refusal():
    assert has_failed(result("passed", verdicts=["unsupported"]))
    assert not has_failed(result("passed", verdicts=["crash"]))


@pytest.mark.parametrize(
    ("failure", "kind"),
    [
        (result(message="RuntimeError: CUDA graphs need a real GPU"), "real GPU"),
        (result(verdicts=["pass", "unsupported"]), "unsupported"),
        (result(message="KernelError: race in kernel: thread 1", verdicts=["race"]), "ours"),
    ],
)
def test_a_failure_that_nothing_explains_is_ours(failure, kind):
    assert classify(failure)[0] == kind
