from dataclasses import replace
from pathlib import Path

from tilefuzz import Outcome, Verdict, print_case
from tilefuzz.harness.campaign.constructs import constructs
from tilefuzz.harness.campaign.draw import Draw
from tilefuzz.harness.campaign.explore import Record
from tilefuzz.harness.campaign.feedback import Feedback
from tilefuzz.targets.builtin import BuiltinTarget

DRAW = Draw(1, ("wraparound", "guarded-casts", "control-flow", "index-arithmetic", "reductions"))


def learnt(outcome_of, aim=()):
    feedback = Feedback(aim)
    for index in range(60):
        family, case = DRAW.case(index, BuiltinTarget)
        feedback.learn(
            Record(index, family, outcome_of(family, index), "", constructs(case), None, print_case(case))
        )
    return feedback.steered(DRAW, range(100, 140))


def fresh_families(draw):
    return [draw.case(index, BuiltinTarget)[0] for index in range(100, 140) if index not in draw.parents]


def test_the_draw_leans_to_where_the_builds_differ_and_mutates_those_cases():
    draw = learnt(
        lambda family, _: Outcome(Verdict.PASS, baseline_verdict="pass", differs=family == "reductions")
    )
    families = fresh_families(draw)
    assert families.count("reductions") > 0.4 * len(families)
    differing = {print_case(DRAW.case(index, BuiltinTarget)[1]) for index in range(4, 60, 5)}
    assert draw.parents
    assert set(draw.parents.values()) <= differing
    assert draw.compared == draw.parents.keys()


def test_a_case_is_kept_only_if_it_shows_something_new():
    draw = learnt(lambda _, index: Outcome(Verdict.PASS, kinds=("add", "mma") if index == 7 else ("add",)))
    assert set(draw.parents.values()) == {print_case(DRAW.case(n, BuiltinTarget)[1]) for n in (0, 7)}


def test_the_draw_leans_away_from_old_bugs():
    draw = learnt(
        lambda family, _: Outcome(Verdict.FAILED_BEFORE if family == "wraparound" else Verdict.PASS)
    )
    assert fresh_families(draw).count("wraparound") < 3


def test_aiming_at_a_pass_makes_it_change_more_cases(in_process):
    def changed(*words):
        families = [word for name in DRAW.families for word in ("--family", name)]
        (summary,) = in_process("fuzz", "--cases", 128, "--seed", 1, *families, *words, "--json").json
        return sum(own["changed_by"].get("split-wraps", 0) for own in summary["families"].values())

    assert changed("--aim", "Split-Wraps", "--out", "aimed") > 1.5 * changed()
    assert "split-wraps changed" in Path("aimed/summary.md").read_text()


def test_a_misspelt_pass_is_pointed_out(in_process):
    done = in_process("fuzz", "--cases", 2, "--family", "wraparound", "--aim", "split-wrap")
    assert "No case met a pass called split-wrap. Is it split-wraps?" in done.stdout


def test_aimed_cases_are_leads_though_the_builds_differ_on_all():
    feedback = Feedback(["fuse"])
    for index in range(20):
        changed_by = ("fuse",) * (index == 3)
        outcome = Outcome(Verdict.PASS, changed_by=changed_by, watched=("fuse",), baseline_verdict="pass")
        feedback.learn(Record(index, "mixed", replace(outcome, differs=True), text=f"case {index}"))
    assert [lead.text for lead in feedback.leads] == ["case 3"]


def test_a_first_case_that_differs_is_a_lead_once_that_proves_rare():
    feedback = Feedback([])
    for index in range(5):
        outcome = Outcome(Verdict.PASS, baseline_verdict="pass", differs=index == 0)
        feedback.learn(Record(index, "mixed", outcome, text=f"case {index}"))
    assert [lead.text for lead in feedback.leads] == ["case 0"]
