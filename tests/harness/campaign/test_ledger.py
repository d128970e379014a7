"""News from night to night, with the compiler's answers given by the test."""

from contextlib import closing, contextmanager
from dataclasses import replace
from types import SimpleNamespace
from xml.etree import ElementTree

import pytest

from tilefuzz import Outcome, Settings, Verdict, print_case, read_case
from tilefuzz.harness.campaign.explore import Record
from tilefuzz.harness.campaign.history import replays
from tilefuzz.harness.campaign.ledger import Ledger
from tilefuzz.harness.campaign.passing import CASES_KEPT
from tilefuzz.harness.campaign.plan import Plan
from tilefuzz.harness.campaign.state import State
from tilefuzz.harness.campaign.store import Store
from tilefuzz.harness.checking.worker import Identity
from tilefuzz.harness.commands.fuzz import progress_text
from tilefuzz.harness.report.files import write_reports
from tilefuzz.harness.report.night import Night
from tilefuzz.harness.report.terminal import summary_text

WRONG = Outcome(Verdict.WRONG_VALUE, device="emulator", seen_by=("emulator",), blame="split", diff="-")
PASS = Outcome(Verdict.PASS, device="emulator")
REFUSED = Outcome(Verdict.REFUSED, "not today", device="emulator")
CRASH = Outcome(Verdict.CRASH, device="emulator", seen_by=("compiler",))


@pytest.fixture
def night(tmp_path):
    @contextmanager
    def run(version="1", is_killed=False, state="finished", **settings):
        with closing(Store(tmp_path, writes=True)) as store:
            plan = Plan(Settings(**settings), ("mixed",), tmp_path)
            identity, times = Identity("builtin", version, "emulator"), {"cpu_seconds": 1, "seconds": 1}
            ledger = Ledger(plan, store, State.load(store, "builtin"), identity, "files", times.copy)
            yield ledger
            if not is_killed:
                ledger.close(state)
                ledger.commit()

    return run


def drawn(value, outcome, family="mixed", constructs=()):
    text = f"def kernel(A: i32[1]): A[0] = {value}"
    return Record(0, family, outcome, constructs=frozenset(constructs), text=text, key=str(value))


def replay_all(ledger, answer):
    """`answer` gives the outcome for the text of a case."""
    checker = SimpleNamespace(
        check=lambda case: answer(print_case(case)),
        provoke_crash=lambda _, outcome, __: outcome,
        worker=SimpleNamespace(refresh=lambda: None),
    )
    for replay in list(replays(ledger)):
        replay.record(replay.check(checker))


def fail(ledger, value="A[0] // 2", again=WRONG):
    """The case is minimal already."""
    ledger.checked([drawn(value, WRONG)])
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
        ([Outcome(Verdict.UNSUPPORTED, device="emulator")], "now refused"),
        ([REFUSED], "now refused"),
        ([Outcome(Verdict.PASS, device="gpu")], "known"),
    ],
)
def test_only_a_replay_that_could_show_the_fault_proves_a_fix(night, answers, status):
    with night() as ledger:
        fail(ledger)
    with night("2") as ledger:
        given = iter(answers)
        replay_all(ledger, lambda _: next(given))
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


def test_an_error_in_the_words_of_a_finding_is_counted_and_stored_with_no_second_check(night):
    error = Outcome(Verdict.INTERNAL_ERROR, "no layout", device="emulator", seen_by=("compiler",), blame="x")
    with night() as ledger:
        ledger.checked([drawn(1, error)])
        ledger.confirmed(*ledger.unconfirmed, error)
        ledger.checked([drawn(2, error), drawn(3, replace(error, message="bad stride"))])
        assert [failure.outcome.message for failure in ledger.unconfirmed] == ["bad stride"]
    with night() as ledger:
        assert [finding.count for finding in ledger.groups.findings()] == [2]


def test_a_flaky_finding_hides_no_later_one(night):
    with night() as ledger:
        fail(ledger, again=PASS)
        fail(ledger, again=PASS)
    with night() as ledger:
        fail(ledger, again=PASS)
        assert [(f.status, f.count) for f in ledger.groups.findings()] == [("known", 2), ("new", 1)]


def test_a_refusal_fixes_an_error_but_wrong_code_stays_in_doubt_until_it_is_checked(night):
    with night() as ledger:
        fail(ledger)
        fail(ledger, "1", again=CRASH)
    for version, answer, expected in [
        ("2", REFUSED, ["now refused", "fixed"]),
        ("3", REFUSED, ["now refused", "fixed"]),
        ("4", PASS, ["fixed", "fixed"]),
    ]:
        with night(version) as ledger:
            replay_all(ledger, lambda _, answer=answer: answer)
            assert statuses(ledger) == expected


def test_variants_that_outlive_the_own_case_are_one_new_finding(night):
    with night() as ledger:
        for divisor in (2, 3, 5):
            fail(ledger, f"A[0] // {divisor}")
        assert len(ledger.groups.findings()[0].reduced) == 3
    with night("2") as ledger:
        replay_all(ledger, lambda text: PASS if "// 2" in text else WRONG)
        assert statuses(ledger) == ["fixed", "new"]
    with night("2") as ledger:
        replay_all(ledger, lambda text: PASS if "// 2" in text else WRONG)
        assert statuses(ledger) == ["fixed", "known"]


def test_a_variant_that_is_fixed_stands_for_no_failure_any_more(night):
    with night() as ledger:
        fail(ledger)
        fail(ledger, "A[0] // 3", again=replace(WRONG, verdict=Verdict.RACE))
    with night("2") as ledger:
        replay_all(ledger, lambda text: WRONG if "// 2" in text else PASS)
        assert ledger.groups.findings()[0].verdicts == ["wrong-value"]


def test_the_case_of_a_fixed_finding_is_news_when_it_is_refused(night):
    with night() as ledger:
        fail(ledger)
    for version, answer in [("2", PASS), ("3", REFUSED)]:
        with night(version) as ledger:
            replay_all(ledger, lambda _, answer=answer: answer)
    assert [failure.passed_before for failure in ledger.unconfirmed] == [True]


@pytest.mark.parametrize(("device", "is_news"), [("emulator", True), ("gpu", False)])
def test_a_case_that_is_drawn_again_is_known_to_have_passed_on_its_device(night, device, is_news):
    with night() as ledger:
        ledger.checked([drawn(n, PASS) for n in range(2 * CASES_KEPT)])
        assert len(ledger.passing.kept) == CASES_KEPT
    with night("2") as ledger:
        ledger.checked([drawn(n, replace(REFUSED, device=device)) for n in (0, 2 * CASES_KEPT - 1, -1)])
        assert len(ledger.unconfirmed) == 2 * is_news


def test_a_full_set_of_passing_cases_makes_room_for_what_is_rare(night):
    with night() as ledger:
        ledger.checked([drawn(n, PASS, constructs=["condition"]) for n in range(CASES_KEPT + 50)])
        ledger.checked([drawn(-1, PASS, constructs=["fp8"]), drawn(-2, PASS, "wraparound", ["condition"])])
    with night() as ledger:
        assert not ledger.passing.due()
    with night("2") as ledger:
        assert len(ledger.passing.due()) == CASES_KEPT
        assert {"-1", "-2"} <= set(ledger.passing.due())


@pytest.mark.parametrize(
    ("value", "outcome", "is_confirmed", "fails"),
    [
        ("A[0] // 3", WRONG, True, False),
        ("A[0] // 3", replace(WRONG, blame=""), False, True),
        ("A[0] // 3", replace(WRONG, verdict=Verdict.OUT_OF_BOUNDS), True, True),
        ("A[0] & 3", WRONG, True, True),
    ],
)
def test_what_is_unexamined_is_saved_and_fails_the_run_unless_a_known_finding_fits(
    night, tmp_path, value, outcome, is_confirmed, fails
):
    with night() as ledger:
        fail(ledger)
    with night() as ledger:
        ledger.checked([drawn(value, outcome)])
        if is_confirmed:
            ledger.confirmed(*ledger.unconfirmed, outcome)
    write_reports(stored := Night.stored(tmp_path, None))
    (entry,) = stored.summary["unexamined"]
    assert (stored.fails, entry["fails_run"], stored.summary["findings"][0]["count"]) == (fails, fails, 1)
    assert value in print_case(read_case(entry["path"]))
    assert stored.headline == ("1 unexamined; 1 known" if fails else "Nothing new; 1 known; 1 unexamined")
    assert (entry["path"] in summary_text(stored)) == fails
    assert all("unexamined" in (tmp_path / name).read_text() for name in ("report.html", "summary.md"))
    suite = ElementTree.parse(tmp_path / "junit.xml").getroot()[0]
    assert (suite.get("failures"), len(list(suite.iter("failure")))) == (str(int(fails)), fails)


@pytest.mark.parametrize(
    ("checked", "told"),
    [
        ([39, 2, 2, 39], [False, True, False, False]),
        ([40, 36, 33], [False, False, False]),
        ([2, 39, 39, 0], [False, False, False, True]),
    ],
)
def test_a_sharp_fall_in_the_share_that_is_checked_is_told_once(night, tmp_path, checked, told):
    failed = []
    for number, passes in enumerate(checked):
        with night() as ledger:
            ledger.checked([drawn(100 * number + n, PASS if n < passes else REFUSED) for n in range(40)])
        failed.append(Night.stored(tmp_path, None).fails)
    assert failed == told


def recheck(ledger, answer):
    keys = ledger.passing.due()
    ledger.rechecked(keys, [drawn(key, answer(int(key))) for key in keys])
    for failure in list(ledger.unconfirmed):
        ledger.confirmed(failure, failure.outcome)


def test_each_build_that_breaks_more_cases_is_news_though_no_run_ever_finishes(night):
    with night(state="interrupted") as ledger:
        ledger.checked([drawn(n, PASS) for n in range(6)])
    for version, refused, expected in [
        ("2", 2, ["regressed"]),
        ("3", 2, ["known"]),
        ("4", 4, ["known", "regressed"]),
    ]:
        with night(version, state="interrupted") as ledger:
            recheck(ledger, lambda n, refused=refused: REFUSED if n < refused else PASS)
            assert statuses(ledger) == expected


def test_cases_that_broke_together_are_not_fixed_because_one_of_them_is(night):
    with night() as ledger:
        ledger.checked([drawn(n, PASS) for n in range(3)])
    with night("2") as ledger:
        recheck(ledger, lambda _: REFUSED)
    with night("3") as ledger:
        replay_all(ledger, lambda _: PASS)
        recheck(ledger, lambda n: REFUSED if n else PASS)
        assert [(f.status, f.count) for f in ledger.groups.findings()] == [("fixed", 3), ("regressed", 2)]


def test_an_unexamined_failure_is_dropped_only_by_a_run_that_could_have_shown_it(night, tmp_path):
    with night() as ledger:
        ledger.checked([drawn(n, WRONG) for n in range(3)])
    with night(options={"threads": 4}) as ledger:
        assert not ledger.confirmable
    stored = Night.stored(tmp_path, None)
    assert (len(stored.unexamined), stored.fails) == (3, False)
    with night("2") as ledger:
        for failure, again in zip(ledger.confirmable, [PASS, REFUSED, REFUSED], strict=True):
            ledger.confirmed(failure, again)
        assert [(f.status, f.count) for f in ledger.groups.findings()] == [("now refused", 2)]


def test_a_failure_that_a_killed_run_met_with_other_options_fails_one_run_only(night, tmp_path):
    with night(is_killed=True, options={"threads": 4}) as ledger:
        ledger.checked([drawn(0, WRONG)])
    for fails in (True, False):
        with night():
            pass
        stored = Night.stored(tmp_path, None)
        assert stored.fails == fails
        assert "--option threads=4" in stored.summary["unexamined"][0]["command"]


def test_a_case_that_passed_beside_a_regression_is_no_part_of_it(night):
    with night() as ledger:
        ledger.checked([drawn(n, PASS) for n in range(2)])
    with night("2") as ledger:
        recheck(ledger, lambda n: PASS if n else REFUSED)
    with night("3") as ledger:
        recheck(ledger, lambda _: PASS)
    # The build is one that the folder has had, though not with this answer.
    with night("2") as ledger:
        recheck(ledger, lambda _: REFUSED)
        assert [(f.status, f.count) for f in ledger.groups.findings()] == [("known", 1), ("regressed", 1)]


def test_a_case_that_a_later_run_of_its_build_would_have_passed_is_no_part_of_that_runs_finding(night):
    with night() as ledger:
        ledger.checked([drawn(0, PASS)])
        ledger.passing.remember("1", "emulator")
    with night("2") as ledger:
        recheck(ledger, lambda _: PASS)
    with night("2") as ledger:
        ledger.checked([drawn(1, REFUSED)])
        ledger.confirmed(*ledger.unconfirmed, REFUSED)
    with night("3") as ledger:
        recheck(ledger, lambda _: REFUSED)
        assert statuses(ledger) == ["known", "regressed"]


def test_cases_that_break_with_a_regressed_finding_are_run_again_once_it_is_fixed(night):
    with night() as ledger:
        fail(ledger)
    with night("2") as ledger:
        replay_all(ledger, lambda _: PASS)
        ledger.checked([drawn(0, PASS)])
    with night("3") as ledger:
        replay_all(ledger, lambda _: WRONG)
        recheck(ledger, lambda _: WRONG)
        assert statuses(ledger) == ["regressed"]
    with night("4") as ledger:
        assert not ledger.passing.due()
        replay_all(ledger, lambda _: PASS)
        assert ledger.passing.due() == ["0"]


def test_a_kept_case_whose_failure_does_not_repeat_is_run_on_the_next_build(night):
    with night() as ledger:
        ledger.checked([drawn(0, PASS)])
    with night("2", state="interrupted") as ledger:
        ledger.rechecked(["0"], [drawn(0, WRONG)])
    with night("3") as ledger:
        ledger.confirmed(*ledger.unconfirmed, PASS)
        assert (statuses(ledger), ledger.passing.due()) == ([], ["0"])


def test_a_run_that_is_stopped_after_a_kept_case_has_failed_has_news_and_no_problem(night, tmp_path):
    with night() as ledger:
        ledger.checked([drawn(0, PASS)])
    with night("2", state="interrupted") as ledger:
        recheck(ledger, lambda _: WRONG)
    stored = Night.stored(tmp_path, None)
    assert (stored.fails, stored.problems) == (True, [])
