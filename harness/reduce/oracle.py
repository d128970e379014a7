"""Decide whether a candidate fails as the original does. This runs in the worker's process."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from tilefuzz.harness.checking.baseline import compared
from tilefuzz.harness.checking.blame import RANGE, blamed, goes_wrong_in
from tilefuzz.harness.checking.checker import received
from tilefuzz.harness.checking.judge import Outcome, judge, judge_batch
from tilefuzz.harness.checking.signature import Signature, signature
from tilefuzz.ir.case import Case, CaseError
from tilefuzz.ir.outcomes import Verdict
from tilefuzz.oracles.expected import Expected, expect
from tilefuzz.targets.target import Target

# NVRTC is cheaper for several at once, but all after the first that fails alike are wasted. So a compiler
# with a process of its own, which costs far more than NVRTC, gets one at a time.
BATCH = 4
# A cheaper test than a whole check with its blame. Whatever it accepts is checked in full in the end.
Shortcut = Literal["stage", "cure", "build"] | None


def shortcut_for(outcome: Outcome) -> Shortcut:
    """Choose to stop at the pass that failed, to interpret the guilty stage, or to try the one cure."""
    if outcome.verdict is Verdict.INTERNAL_ERROR and "compiler" in outcome.seen_by:
        return "build"
    if outcome.verdict.kind != "wrong code":
        return None
    return "cure" if not outcome.diff else None if RANGE in outcome.blame else "stage"


@dataclass(frozen=True)
class Goal:
    """How a candidate has to fail: with this signature, and with the verdict if there is one.

    With `shows_in_run`, an interpreted stage is not witness enough: a script could not show such a fault.
    """

    signature: Signature
    verdict: Verdict | None = None
    shows_in_run: bool = False

    def allows(self, verdict: Verdict) -> bool:
        return verdict.kind == self.signature.kind and self.verdict in (None, verdict)

    def accepts(self, outcome: Outcome) -> bool:
        return self.allows(outcome.verdict) and not (self.shows_in_run and outcome.is_only_in_stage)

    def is_met(self, case: Case, outcome: Outcome) -> bool:
        return self.accepts(outcome) and signature(case, outcome) == self.signature


def first_alike(
    target: Target, texts: Sequence[str], goal: Goal, shortcut: Shortcut, steps: int
) -> int | None:
    """Give the position of the first candidate that is valid within so many steps, and meets the goal."""
    batch: list[tuple[int, Case, list[Expected]]] = []
    for position, text in enumerate(texts):
        try:
            case = received(target, text)
            expected = expect(case, steps)
        except CaseError:
            continue
        if shortcut == "stage":
            blame, baseline = goal.signature.blame, target.baseline
            if goes_wrong_in(target, case, expected, blame, goal.verdict) and not (
                baseline and goes_wrong_in(baseline, case, expected, blame, None)
            ):
                return position
            continue
        if shortcut == "build" and not target.baseline:
            built = target.build_until(case, goal.signature.blame)
            if built and built.fault and goal.is_met(case, judge(expected, built)):
                return position
            if built:
                continue
        batch.append((position, case, expected))
        if len(batch) == (1 if target.is_isolated else BATCH):
            if (found := first_in_batch(target, batch, goal, shortcut)) is not None:
                return found
            batch.clear()
    return first_in_batch(target, batch, goal, shortcut)


def first_in_batch(
    target: Target, batch: Sequence[tuple[int, Case, list[Expected]]], goal: Goal, shortcut: Shortcut
) -> int | None:
    outcomes = judge_batch(target, [case for _, case, _ in batch], [expected for _, _, expected in batch])
    for (position, case, expected), outcome in zip(batch, outcomes, strict=True):
        if goal.allows(Verdict.NEWLY_DECLINED if outcome.verdict.is_declined else outcome.verdict):
            (outcome,) = compared(target, [case], [expected], [outcome])
        if not goal.accepts(outcome):
            continue
        is_alike = has_same_cure(target, case, expected, goal.signature.blame) if shortcut == "cure" else None
        if is_alike or (is_alike is None and goal.is_met(case, blamed(target, case, expected, outcome))):
            return position
    return None


def has_same_cure(target: Target, case: Case, expected: Sequence[Expected], blame: str) -> bool | None:
    """Tell whether a wrong kernel is cured as the original was. If nothing cured that, any fault will do."""
    if RANGE in blame:
        return True
    return target.is_cured_without(
        case, blame, lambda result: judge(expected, result).verdict is Verdict.PASS
    )
