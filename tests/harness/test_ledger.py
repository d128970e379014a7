"""News from night to night, with the compiler's answers given by the test."""

from contextlib import closing, contextmanager
from types import SimpleNamespace

import pytest

from tilefuzz import Outcome, Settings, Verdict
from tilefuzz.harness.campaign.explore import Record
from tilefuzz.harness.campaign.history import replays
from tilefuzz.harness.campaign.ledger import Ledger
from tilefuzz.harness.campaign.plan import Plan
from tilefuzz.harness.campaign.store import Store
from tilefuzz.harness.commands.fuzz import progress_text
from tilefuzz.harness.worker import Identity

WRONG = Outcome(Verdict.WRONG_VALUE, device="emulator", seen_by=("emulator",), blame="split", diff="-")
PASS = Outcome(Verdict.PASS, device="emulator")
CRASH = Outcome(Verdict.CRASH, device="emulator", seen_by=("compiler",))


@pytest.fixture
def night(tmp_path):
    @contextmanager
    def run(version="1", is_killed=False):
        with closing(Store(tmp_path, writes=True)) as store:
            plan = Plan(Settings(), ("mixed",), tmp_path)
            ledger = Ledger(plan, store, Identity("builtin", version, "emulator"), {"cpu_seconds": 1}.copy)
            yield ledger
            if not is_killed:
                ledger.close("finished")
                ledger.commit()

    return run


def fail(ledger, value="A[0] // 2", again=WRONG):
    """The case is minimal already."""
    ledger.checked([Record(0, "mixed", WRONG, text=f"def kernel(A: i32[1]): A[0] = {value}")])
    ledger.confirmed(*ledger.unconfirmed, again)
    while bucket := ledger.groups.next_bucket():
        failure = bucket.next_failure(in_order=True)
        ledger.reduced(bucket, failure, failure, is_minimal=True)


def statuses(ledger):
    return [finding.status for finding in ledger.groups.findings()]


@pytest.mark.parametrize(
    ("answers", "status"),
    [
        ([PASS], "fixed"),
        ([CRASH, CRASH], "fixed"),
        ([CRASH, WRONG], "known"),
        ([Outcome(Verdict.TIMEOUT, device="emulator")] * 2, "known"),
        ([Outcome(Verdict.UNSUPPORTED, device="emulator")], "known"),
        ([Outcome(Verdict.PASS, device="gpu")], "known"),
    ],
)
def test_only_a_replay_that_could_show_the_fault_proves_a_fix(night, answers, status):
    with night() as ledger:
        fail(ledger)
    with night("2") as ledger:
        given = iter(answers)
        checker = SimpleNamespace(check=lambda _: next(given), worker=SimpleNamespace(stop=lambda: None))
        (replay,) = replays(ledger)
        replay.record(replay.check(checker))
        assert statuses(ledger) == [status]


@pytest.mark.parametrize(("version", "expected"), [("1", ["known"]), ("2", ["known", "new"])])
def test_a_variant_is_news_on_a_changed_build_even_after_a_kill(night, version, expected):
    with night() as ledger:
        fail(ledger)
    with night(version, is_killed=True):
        pass
    with night(version) as ledger:
        fail(ledger, "A[0] // 2 & 1")
        assert statuses(ledger) == expected


def test_progress_counts_the_failures_that_an_earlier_run_left_waiting(night):
    with night() as ledger:
        assert progress_text(ledger) == "0 checked, 0 failed, 0 new"
        ledger.checked([Record(n, "mixed", WRONG, text="def kernel(A: i32[1]): A[0] = 1") for n in range(4)])
        for failure in list(ledger.unconfirmed)[:3]:
            ledger.confirmed(failure, WRONG)
    with night() as ledger:
        assert progress_text(ledger) == "0 checked, 0 failed, 0 new, 4 to confirm or reduce"


def test_a_flaky_finding_hides_no_later_one(night):
    with night() as ledger:
        fail(ledger, again=PASS)
        fail(ledger, again=PASS)
    with night() as ledger:
        fail(ledger, again=PASS)
        assert [(f.status, f.count) for f in ledger.groups.findings()] == [("known", 2), ("new", 1)]
