"""Find the cases of a corpus, and hold them to their recorded expectations."""

from collections.abc import Sequence
from dataclasses import replace
from enum import StrEnum
from pathlib import Path

from packaging.specifiers import SpecifierSet

import tilefuzz.corpus
from tilefuzz.harness.checking.blame import covers
from tilefuzz.harness.checking.checker import Checker
from tilefuzz.harness.checking.files import files_under
from tilefuzz.harness.checking.judge import Outcome
from tilefuzz.harness.checking.signature import normalised
from tilefuzz.harness.checking.worker import Identity
from tilefuzz.ir.case import Case, KnownFailure, Options
from tilefuzz.ir.outcomes import NOWHERE, Verdict
from tilefuzz.ir.parser import read_case
from tilefuzz.targets.target import Settings

# The verdicts whose message says something of the cause.
WORDED = (Verdict.INTERNAL_ERROR, Verdict.CRASH)
BUILT_IN = Path(tilefuzz.corpus.__file__).resolve().parent


class Status(StrEnum):
    OK = "ok"
    KNOWN = "known"
    FIXED = "fixed"
    NOW_REFUSED = "now refused"
    FAILED_BEFORE = "failed before"
    COMPILED = "compiled"
    SKIPPED = "skipped"
    REGRESSION = "regression"
    ERROR = "error"


def held_case(file: Path, settings: Settings) -> Case:
    """Read a corpus's case. Nobody has accepted what the shipped one knows, so that excuses no regression."""
    case = read_case(file)
    is_shipped = file.resolve().is_relative_to(BUILT_IN)
    return replace(case, known=()) if is_shipped and settings.baseline is not None else case


def case_files(paths: Sequence[Path]) -> list[Path]:
    """A file that is named is a case, whatever its suffix."""
    named = set(paths)
    return [file for file in files_under(paths) if file in named or file.suffix.lower() == ".tile"]


def fails_run(target: str, outcome: Outcome) -> bool:
    """No outside compiler promises a tight cache, so there a loose one is shown and no more."""
    is_only_shown = outcome.verdict is Verdict.OVER_ALLOCATION and target != "builtin"
    return outcome.verdict.is_finding and not is_only_shown


def known_failures(case: Case, identity: Identity) -> list[KnownFailure]:
    return [
        known
        for known in case.known
        if known.target == identity.target
        and (not known.versions or SpecifierSet(known.versions).contains(identity.version, prereleases=True))
    ]


def replayed(checker: Checker, case: Case) -> Outcome:
    outcome = checker.check(case)
    crashes = [known for known in known_failures(case, checker.identity) if Verdict.CRASH in known.verdicts]
    if crashes:
        return checker.provoke_crash(
            case, outcome, lambda new: any(matches(known, case, new) for known in crashes)
        )
    return outcome


def matches(known: KnownFailure, case: Case, outcome: Outcome) -> bool:
    if outcome.verdict.is_declined or outcome.verdict is Verdict.NEWLY_DECLINED:
        return any(verdict.is_declined for verdict in known.verdicts)
    # What the emulator reports as a race, a GPU can only show by its symptoms.
    is_elsewhere = known.device not in ("", outcome.device) and bool(outcome.device)
    has_verdict = any(
        verdict is outcome.verdict or (is_elsewhere and verdict.kind == outcome.verdict.kind == "wrong code")
        for verdict in known.verdicts
    )
    has_words = (
        outcome.verdict not in WORDED
        or not known.message
        or normalised(known.message, case) == normalised(outcome.message, case)
    )
    return has_verdict and has_words and (not known.blame or covers(known.blame, outcome.blame))


def is_due(known: KnownFailure, identity: Identity, outcome: Outcome) -> bool:
    """Tell whether the device that ran the case has to show this failure."""
    return known.device in ("", outcome.device or identity.device)


def status_of(case: Case, identity: Identity, outcome: Outcome, options: Options | None = None) -> Status:
    """`case` is as its file has it. The user's `options` prove no fix where they override its own."""
    expected, verdict = known_failures(case, identity), outcome.verdict
    if any(matches(known, case, outcome) for known in expected):
        return Status.KNOWN if verdict.is_finding else Status.SKIPPED
    if fails_run(identity.target, outcome):
        return Status.REGRESSION
    if verdict is Verdict.HARNESS_ERROR:
        return Status.ERROR
    if outcome.baseline_verdict:
        return status_beside_baseline(outcome)
    own = case.options.get(identity.target, {})
    is_overridden = any(own.get(key, value) != value for key, value in (options or {}).items())
    could_show = not is_overridden and any(is_due(known, identity, outcome) for known in expected)
    if verdict.is_checked:
        return Status.FIXED if could_show else Status.OK
    if expected:
        verdicts = [known_verdict for known in expected for known_verdict in known.verdicts]
        is_mended = could_show and all(verdict.mends(known_verdict) for known_verdict in verdicts)
        return Status.FIXED if is_mended else Status.NOW_REFUSED
    # Where the user has asked for no such back end, a case that has passed must still run.
    if verdict is Verdict.COMPILED and (identity.device == NOWHERE or identity.target not in case.targets):
        return Status.COMPILED
    # No target can express every case, but one that the case names has done so before.
    was_checked = verdict is Verdict.REFUSED or identity.target in case.named_targets
    return Status.REGRESSION if was_checked else Status.SKIPPED


def status_beside_baseline(outcome: Outcome) -> Status:
    """Give the status of a case that is no regression. Its baseline says more than its file does."""
    if outcome.is_fixed:
        return Status.FIXED
    others = {Verdict.FAILED_BEFORE: Status.FAILED_BEFORE, Verdict.COMPILED: Status.COMPILED}
    return Status.OK if outcome.verdict.is_checked else others.get(outcome.verdict, Status.SKIPPED)


def expectation(case: Case, identity: Identity) -> str:
    ways = [
        " or ".join(known.verdicts)
        + (f" in {known.blame}" if known.blame else "")
        + (f" ({known.message})" if known.message else "")
        + f" {known.link}".rstrip()
        + (f", which is intended: {known.intended}" if known.intended else "")
        for known in known_failures(case, identity)
    ]
    return "; ".join(ways) or "pass"
