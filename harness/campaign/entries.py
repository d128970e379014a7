"""Tell of findings as JSON: in the summary, in `finding.json`, and to the reports."""

import shlex
from collections.abc import Iterable, Mapping
from pathlib import Path

from tilefuzz.harness.campaign.failures import Finding, Json, News
from tilefuzz.harness.campaign.groups import KINDS, Bucket
from tilefuzz.harness.campaign.runs import Run
from tilefuzz.harness.corpus import fails_run
from tilefuzz.harness.describe import outcome_json
from tilefuzz.ir.outcomes import Verdict
from tilefuzz.targets.target import Settings

FORMAT = 1


def case_path(root: Path, finding: Finding) -> Path:
    return root / "findings" / finding.name / f"{finding.name}.tile"


def entries(root: Path, buckets: Iterable[Bucket], runs: Mapping[int, Run]) -> dict[Finding, Json]:
    """News first, and wrong code before errors. What only a corpus has met is left out."""
    found = {
        finding: entry(root, finding, count, runs[finding.failed_in])
        for bucket in buckets
        for finding, count in bucket.counts().items()
    }
    return dict(sorted(found.items(), key=lambda pair: loudness(pair[0])))


def loudness(finding: Finding) -> tuple[bool, bool, int, int, int, int]:
    is_old, kind = finding.is_told or finding.status is News.KNOWN, finding.best.outcome.verdict.kind
    status = list(News).index(finding.status)
    return (
        is_old,
        not finding.is_open,
        KINDS.index(kind),
        status,
        finding.found_in,
        finding.original.origin.index,
    )


def is_alarm(finding: Finding, target: str) -> bool:
    outcome = finding.best.outcome
    # A machine under load can make any case slow once.
    is_fluke = finding.is_flaky and outcome.verdict is Verdict.TIMEOUT
    return finding.status in (News.NEW, News.REGRESSED) and fails_run(target, outcome) and not is_fluke


def entry(root: Path, finding: Finding, count: int, last_failed: Run) -> Json:
    outcome, origin, path = finding.best.outcome, finding.original.origin, case_path(root, finding)
    return {
        "format": FORMAT,
        **vars(last_failed.identity),
        **outcome_json(outcome),
        "name": finding.name,
        "status": finding.status,
        "is_news": finding.status is not News.KNOWN and not finding.is_told,
        "fails_run": is_alarm(finding, last_failed.identity.target),
        "path": str(path),
        "command": shlex.join(["tilefuzz", "check", str(path), *arguments(last_failed.settings)]),
        "count": count,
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
    }


def arguments(settings: Settings) -> list[str]:
    plain = Settings()
    given = [(name, getattr(settings, name)) for name in ("target", "python", "device", "arch")]
    pairs = [(name, value) for name, value in given if value != getattr(plain, name)]
    pairs += [("option", f"{key}={value}") for key, value in settings.options.items()]
    pairs += [("plant", plant) for plant in settings.plants]
    return [word for name, value in pairs for word in (f"--{name}", value)]
