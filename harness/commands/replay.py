"""`replay`: hold a corpus to its expectations."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from tilefuzz.harness.checking.checker import Checker
from tilefuzz.harness.checking.corpus import (
    BUILT_IN,
    Status,
    case_files,
    expectation,
    held_case,
    replayed,
    status_of,
)
from tilefuzz.harness.checking.describe import describe, outcome_json
from tilefuzz.harness.checking.expectations import recorded, save
from tilefuzz.harness.checking.judge import Outcome, with_options
from tilefuzz.harness.checking.worker import Identity
from tilefuzz.harness.commands.output import Exit, say, say_json, tell_bad_case, warn
from tilefuzz.ir.case import BadCaseError, Case, naming
from tilefuzz.ir.outcomes import Verdict
from tilefuzz.targets.target import Settings, UsageError


def replay(paths: Sequence[Path], settings: Settings, updates: bool, as_json: bool) -> Exit:
    if updates and not paths:
        raise UsageError("--update rewrites cases, so name the corpus")
    if updates and settings.plants:
        raise UsageError("--update records what a release does, so it takes no --plant")
    if updates and settings.baseline:
        raise UsageError("--update records what a release does, so it takes no --baseline")
    counts, unreadable, checked = Counter[Status](), 0, 0
    with Checker(settings) as checker:
        identity = checker.identity
        for file in case_files(paths or [BUILT_IN]):
            try:
                with naming(file):
                    case = held_case(file, settings)
                    outcome = replayed(checker, case)
            except BadCaseError as error:
                tell_bad_case(file, error, as_json)
                unreadable += 1
                continue
            status = status_of(case, identity, outcome, settings.options)
            counts[status] += 1
            checked += outcome.verdict.is_answered
            is_updated = updates and status in (Status.FIXED, Status.KNOWN)
            is_updated = is_updated and update(file, case, settings, identity, outcome)
            if as_json:
                facts = {"case": str(file), "status": status, "updated": is_updated}
                say_json(facts | vars(identity) | outcome_json(outcome))
            elif status is not Status.OK or outcome.verdict is not Verdict.PASS:
                say(f"{status}: {file}{detail(case, identity, outcome, status, is_updated)}")
    tally = ", ".join(f"{counts[status]} {status}" for status in Status if counts[status])
    if tally or not unreadable:
        (warn if as_json else say)(f"{identity}: {tally or 'no cases'}")
    if unreadable:
        return Exit.BAD_INPUT
    if counts[Status.ERROR] or not (checked or counts[Status.REGRESSION]):
        return Exit.BROKEN
    return Exit.FINDING if counts[Status.REGRESSION] else Exit.NOTHING_NEW


def update(file: Path, case: Case, settings: Settings, identity: Identity, outcome: Outcome) -> bool:
    """Tell whether the file has changed."""
    if with_options(case, settings).options != case.options:
        warn(f"{file} is not updated, since --option makes it another case")
        return False
    if (updated := recorded(case, identity, outcome)) != case:
        save(file, file, updated)
    return updated != case


def detail(case: Case, identity: Identity, outcome: Outcome, status: Status, is_updated: bool) -> str:
    expected = expectation(case, identity)
    if status in (Status.REGRESSION, Status.ERROR):
        return f": expected {expected}, got {describe(case, outcome)}"
    if status is Status.FIXED and outcome.is_fixed:
        return f": the baseline gives {outcome.baseline_message}"
    if status is Status.FAILED_BEFORE:
        return f": {outcome.message}"
    if status is Status.FIXED:
        advice = "its range now ends here" if is_updated else "--update ends its range"
        return f" no longer gives {expected}; {advice}"
    return f": {outcome}".partition("\n")[0] + " (updated)" * is_updated
