"""Tell of findings as JSON: in the summary, in `finding.json`, and to the reports."""

import re
import shlex
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path

from tilefuzz.harness.campaign.explore import text_digest
from tilefuzz.harness.campaign.failures import Failure, Finding, News
from tilefuzz.harness.campaign.groups import KINDS, Bucket, Groups
from tilefuzz.harness.campaign.readings import is_intended, reading
from tilefuzz.harness.campaign.runs import Run
from tilefuzz.harness.campaign.store import Json
from tilefuzz.harness.checking.corpus import fails_run
from tilefuzz.harness.checking.describe import outcome_json
from tilefuzz.harness.checking.judge import Outcome
from tilefuzz.ir.outcomes import Verdict
from tilefuzz.targets.target import Settings

FORMAT = 1
# A GPU stops at these, so their users know that something is wrong.
LOUD = (Verdict.OUT_OF_BOUNDS, Verdict.MISALIGNED)


def case_path(root: Path, finding: Finding) -> Path:
    return root / "findings" / finding.name / f"{finding.name}.tile"


def unexamined_path(root: Path, target: str, name: str) -> Path:
    return root / "unexamined" / f"{plain_name(target)}.{name}.tile"


def plain_name(words: str) -> str:
    return re.sub(r"[^\w-]+", "-", words, flags=re.ASCII)[:80]


def entries(root: Path, buckets: Iterable[Bucket], runs: Mapping[int, Run]) -> dict[Finding, Json]:
    """List news first, and then by harm. What only a corpus has met is left out."""
    met = (finding for bucket in buckets for finding in bucket.findings if finding.count)
    found = {finding: entry(root, finding, runs[finding.failed_in]) for finding in met}
    return dict(sorted(found.items(), key=lambda pair: report_order(*pair)))


def unexamined_entries(
    root: Path, groups: Groups, unconfirmed: Collection[Failure], runs: Sequence[Run]
) -> dict[Failure, Json]:
    """Tell of the failures that still wait to be confirmed or reduced. Those that fail the run come first."""
    found, run, by_number = {}, runs[-1], {run.number: run for run in runs}
    target = run.identity.target
    last_summary = max((earlier.number for earlier in runs[:-1] if earlier.state != "running"), default=0)
    for failure in [*(each for bucket in groups.buckets.values() for each in bucket.waiting), *unconfirmed]:
        outcome, like = failure.outcome, groups.explanation(failure)
        known = like.name if like and like.status is News.KNOWN else None
        met_in = by_number.get(failure.origin.run, run)
        # If it was met with other settings, this run could not go on with it, so it fails only until told.
        is_foreign, is_told = met_in.conditions != run.conditions, met_in.number <= last_summary
        path = unexamined_path(root, target, f"{outcome.verdict}.{text_digest(failure.text)}")
        found[failure] = {
            "verdict": outcome.verdict,
            "blame": outcome.blame or None,
            "message": outcome.message,
            "confirmed": failure not in unconfirmed,
            "passed_before": failure.passed_before,
            "looks_like": known,
            "fails_run": is_harmful(target, outcome) and not known and not (is_foreign and is_told),
            "path": str(path),
            "command": command(path, (met_in if is_foreign else run).settings),
        }
    return dict(
        sorted(found.items(), key=lambda pair: (not pair[1]["fails_run"], pair[0].outcome.verdict.rank))
    )


def report_order(finding: Finding, told: Json) -> tuple[int, ...]:
    """Put wrong code before errors, an ordinary kernel before an odd one, and then a silent fault first."""
    is_old, verdict = finding.is_told or finding.status is News.KNOWN, finding.best.outcome.verdict
    harm = KINDS.index(verdict.kind), list(News).index(finding.status), len(told["unusual"]), verdict in LOUD
    return (
        is_old,
        not finding.is_open,
        told["is_intended"],
        *harm,
        finding.found_in,
        finding.original.origin.index,
    )


def is_harmful(target: str, outcome: Outcome) -> bool:
    """A campaign holds on to a refusal only for a case that passed before."""
    return outcome.verdict.is_declined or fails_run(target, outcome)


def is_alarm(finding: Finding, run: Run) -> bool:
    outcome, target = finding.best.outcome, run.identity.target
    # A machine under load can make any case slow once.
    # What seldom fails may have missed a baseline by chance.
    is_fluke = finding.is_flaky and (outcome.verdict is Verdict.TIMEOUT or run.is_gate)
    is_open_news = finding.status in (News.NEW, News.REGRESSED) and is_harmful(target, outcome)
    return is_open_news and not is_fluke and not is_intended(finding, run)


def entry(root: Path, finding: Finding, last_failed: Run) -> Json:
    outcome, origin, path = finding.best.outcome, finding.original.origin, case_path(root, finding)
    read = reading(finding.best.text, outcome, last_failed.identity)
    return {
        "format": FORMAT,
        **vars(last_failed.identity),
        **outcome_json(outcome),
        "name": finding.name,
        "title": read.title,
        "status": finding.status,
        "is_news": finding.status is not News.KNOWN and not finding.is_told,
        "fails_run": is_alarm(finding, last_failed),
        "path": str(path),
        "command": command(path, last_failed.settings),
        "count": finding.count,
        "verdicts": finding.verdicts,
        "passed_before": finding.original.passed_before,
        "reductions": len(finding.reduced),
        "constructs": sorted(finding.constructs),
        "flaky": finding.is_flaky,
        "only_simulated": outcome.is_only_simulated,
        "family": origin.family,
        "seed": origin.seed,
        "index": origin.index,
        "found_in_run": finding.found_in,
        "found_after_cpu_seconds": round(origin.cpu_seconds, 2),
        "plants": list(last_failed.settings.plants),
        "corpus_case": finding.corpus_case,
        "link": finding.link,
        "unusual": read.unusual,
        "precedent": read.like and vars(read.like) | {"sentence": str(read.like)},
        "is_intended": is_intended(finding, last_failed),
    }


def command(path: Path, settings: Settings) -> str:
    # A path that begins with a hyphen would be taken for an option.
    file = f"./{path}" if str(path).startswith("-") else str(path)
    return shlex.join(["tilefuzz", "check", file, *arguments(settings)])


def arguments(settings: Settings) -> list[str]:
    plain = Settings()
    given = [(name, getattr(settings, name)) for name in ("target", "python", "baseline", "device", "arch")]
    pairs = [(name, value) for name, value in given if value != getattr(plain, name)]
    pairs += [("option", f"{key}={value}") for key, value in settings.options.items()]
    pairs += [("plant", plant) for plant in settings.plants]
    return [word for name, value in pairs for word in (f"--{name}", value)]
