"""Hold a build to its baseline: only what that handles can be a finding. This runs in a worker's process."""

import difflib
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import groupby

from tilefuzz.harness.checking.blame import stage_text
from tilefuzz.harness.checking.emitted import emitted_by
from tilefuzz.harness.checking.judge import STAGE_IS_RIGHT, Outcome, judge_batch
from tilefuzz.ir.case import Case
from tilefuzz.ir.outcomes import CODEGEN, Verdict
from tilefuzz.ir.schedules import without_steps
from tilefuzz.oracles.expected import Expected
from tilefuzz.targets.target import Target

# A compiler's old bug may depend on where its objects lie in memory, and so miss the baseline once.
BASELINE_RETRIES = 2
DIFF_LINES = 200
# The name of a stage, and its text.
Listing = tuple[str, str]


def compared(
    target: Target,
    cases: Sequence[Case],
    answers: Sequence[Sequence[Expected]],
    outcomes: Sequence[Outcome],
    skip_refused: bool = False,
) -> list[Outcome]:
    """Give the cases to the baseline, if there is one, and say what their outcomes come to beside its own."""
    if not target.baseline:
        return list(outcomes)
    merged, olds = [], judge_batch(target.baseline, cases, answers, skip_refused)
    for case, expected, new, old in zip(cases, answers, outcomes, olds, strict=True):
        if old.verdict is Verdict.PASS and old.skipped_steps != new.skipped_steps:
            # The steps that count are those that the baseline takes.
            taken = replace(case, schedule=without_steps(case.schedule, old.skipped_steps))
            again = replace(judge_batch(target, [taken], [expected])[0], skipped_steps=old.skipped_steps)
            if new.verdict.is_finding and again.verdict is Verdict.PASS:
                old = Outcome(Verdict.REFUSED, "a step that this build takes")
            else:
                new = again
        merged.append(beside(new, old))
    return merged


def beside(new: Outcome, old: Outcome) -> Outcome:
    if Verdict.HARNESS_ERROR in (new.verdict, old.verdict):
        is_ours = new.verdict is Verdict.HARNESS_ERROR
        return new if is_ours else replace(old, message=f"on the baseline, {old.message}")
    differs = new.checksum != old.checksum
    new = replace(new, baseline_verdict=old.verdict, baseline_message=_first_line(old), differs=differs)
    if new.verdict.is_finding and not handles(old, new.verdict):
        return failed_before(new)
    if new.verdict.is_declined and handles(old, new.verdict):
        return replace(new, verdict=Verdict.NEWLY_DECLINED, message=f"{new.verdict}: {new.message}")
    return new


def handles(old: Outcome, failure: Verdict) -> bool:
    """Tell whether the baseline's outcome shows that it is free of such a failure."""
    if old.verdict is Verdict.COMPILED:
        return failure.kind != "wrong code" or old.message.endswith(STAGE_IS_RIGHT)
    return old.verdict is Verdict.PASS or (
        old.verdict is Verdict.OVER_ALLOCATION and failure is not old.verdict
    )


def failed_before(new: Outcome) -> Outcome:
    """Keep nothing of a failure but its first line, since nobody will look into it."""
    kept = ("device", "skipped_steps", "changed_by", "watched", "baseline_verdict", "baseline_message")
    return Outcome(Verdict.FAILED_BEFORE, _first_line(new), **{name: getattr(new, name) for name in kept})


def _first_line(outcome: Outcome) -> str:
    return str(outcome).partition("\n")[0]


def insisted(baseline: Target, case: Case, expected: Sequence[Expected], outcome: Outcome) -> Outcome:
    """Let a finding stand only if the baseline handles its case every time."""
    for _ in range(BASELINE_RETRIES):
        if outcome.verdict.is_finding:
            outcome = beside(outcome, judge_batch(baseline, [case], [expected])[0])
    return outcome


def with_divergence(target: Target, baseline: Target, case: Case, outcome: Outcome) -> Outcome:
    """Add the first stage at which the builds differ. A compiler that hangs is not made to do so again."""
    if outcome.verdict is Verdict.TIMEOUT:
        return outcome
    new, old = ([(s.name, stage_text(s)) for s in each.listings(case)] for each in (target, baseline))
    name, diff = first_difference(old, new)
    if outcome.verdict.kind == "error" and outcome.blame not in ("", CODEGEN) and old[: len(new)] == new:
        # All is the same up to the pass that fails.
        name, diff = outcome.blame, ""
    elif not name:
        new, old = (list(emitted_by(each.run([case])[0]).items()) for each in (target, baseline))
        name, diff = first_difference(old, new)
    return replace(outcome, diverges_at=name, divergence=diff)


def first_difference(old: Iterable[Listing], new: Iterable[Listing]) -> tuple[str, str]:
    """Name the first pass after which two builds have other programs, and give the diff.

    A pass that changes nothing has no listing, so the build that lacks one stays where it was.
    """
    theirs, ours, shared = _changes(old), _changes(new), ""
    while theirs and ours and theirs[0][1] == ours[0][1]:
        shared = theirs.pop(0)[1]
        ours.pop(0)
    if not (theirs or ours):
        return "", ""
    is_theirs_first = not ours or ours[0][0] in [name for name, _ in theirs[1:]]
    is_alike = bool(ours and theirs) and ours[0][0] == theirs[0][0]
    name = theirs[0][0] if is_theirs_first and not is_alike else ours[0][0]
    before, after = (each[0][1] if each and each[0][0] == name else shared for each in (theirs, ours))
    lines = difflib.unified_diff(
        before.splitlines(),
        after.splitlines(),
        f"baseline after {name}",
        f"this build after {name}",
        lineterm="",
    )
    return name, "".join(f"{line}\n" for line in list(lines)[:DIFF_LINES])


def _changes(listings: Iterable[Listing]) -> list[Listing]:
    return [next(alike) for _, alike in groupby(listings, key=lambda listing: listing[1])]
