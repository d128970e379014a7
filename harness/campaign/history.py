"""Before a run draws anything: replay the folder's findings, and learn those that a corpus knows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from tilefuzz.harness.campaign.failures import Failure, Finding, News
from tilefuzz.harness.campaign.groups import Bucket
from tilefuzz.harness.campaign.ledger import Ledger
from tilefuzz.harness.checker import Checker
from tilefuzz.harness.corpus import Status, known_failures, replayed, status_of
from tilefuzz.harness.judge import with_options
from tilefuzz.harness.reduce.oracle import signature
from tilefuzz.ir.case import Case, naming
from tilefuzz.ir.outcomes import Verdict
from tilefuzz.ir.printer import print_case


@dataclass(frozen=True)
class Replay:
    """`check` needs no lock, and `record` takes in what it gives."""

    ledger: Ledger
    bucket: Bucket
    finding: Finding

    def check(self, checker: Checker) -> list[Failure]:
        """Each of its cases with today's outcome, up to the first that fails as it did."""
        tried = []
        for failure in self.finding.reduced or [self.finding.original]:
            outcome = checker.check(failure.case)
            if self.finding.is_open and failure.outcome.verdict is Verdict.CRASH:
                outcome = checker.provoke_crash(failure.case, outcome)
            tried.append(replace(failure, outcome=outcome))
            if tried[-1].outcome.verdict.is_finding and not self._is_alike(tried[-1]):
                # A process can die once for reasons of its own.
                checker.worker.stop()
                tried[-1] = replace(failure, outcome=checker.check(failure.case))
            if self._is_alike(tried[-1]):
                break
        return tried

    def record(self, tried: list[Failure]) -> None:
        finding, ledger = self.finding, self.ledger
        if self._is_alike(tried[-1]):
            finding.failed_in = ledger.run.number
            if finding.reduced:
                del finding.reduced[len(tried) - 1]
                finding.reduced.insert(0, tried[-1])
            if not finding.is_open:
                finding.status, finding.is_told = News.REGRESSED, False
        elif finding.is_open and self._proves_fix(tried):
            finding.status, finding.is_told = News.FIXED, False
            ledger.doubt([self.bucket])
            for other in tried:
                if other.outcome.verdict.is_finding:
                    ledger.suspect(other)
        ledger.commit([self.bucket])

    def _is_alike(self, failure: Failure) -> bool:
        return signature(failure.case, failure.outcome) == self.bucket.signature

    def _proves_fix(self, tried: list[Failure]) -> bool:
        """Not if a case went unchecked, or ran where the fault need not show."""
        then, now = self.ledger.runs[self.finding.failed_in].settings, self.ledger.run.settings
        for old, new in zip(self.finding.reduced or [self.finding.original], tried, strict=True):
            verdict, case = new.outcome.verdict, old.case
            is_same_device = new.outcome.device == old.outcome.device or "compiler" in old.outcome.seen_by
            is_same_case = with_options(case, now).options == case.options
            has_answer = (verdict.is_checked or verdict is Verdict.REFUSED) and verdict is not Verdict.TIMEOUT
            if not (is_same_device and is_same_case and has_answer):
                return False
        return then.arch == now.arch


@dataclass(frozen=True)
class Lesson:
    """A corpus case that is known to fail on this version. If it does, failures like it are known too."""

    ledger: Ledger
    path: Path
    case: Case

    def check(self, checker: Checker) -> list[Failure]:
        case = with_options(self.case, checker.worker.settings)
        with naming(self.path):
            return [Failure(print_case(case), replayed(checker, case))]

    def record(self, tried: list[Failure]) -> None:
        (failure,), ledger = tried, self.ledger
        if status_of(self.case, ledger.run.identity, failure.outcome) is not Status.KNOWN:
            return
        bucket = ledger.groups.bucket_for(failure)
        same = (finding for finding in bucket.open_findings if finding.is_like(failure))
        if not (finding := next(same, None)):
            bucket.findings.append(finding := Finding(failure, [failure], count=0))
        links = [known.link for known in known_failures(self.case, ledger.run.identity)]
        finding.status, finding.corpus_case = News.KNOWN, str(self.path)
        finding.link = next(filter(None, [*links, self.case.origin]), "")
        if not ledger.is_build_changed:
            ledger.settled.add(finding)
        ledger.commit([bucket])


def replays(ledger: Ledger) -> Iterator[Replay]:
    """That a flaky case passes proves nothing."""
    for bucket in ledger.groups.buckets.values():
        yield from (Replay(ledger, bucket, finding) for finding in bucket.findings if not finding.is_flaky)


def lessons(ledger: Ledger, corpus: dict[Path, Case]) -> Iterator[Lesson]:
    identity = ledger.run.identity
    return (Lesson(ledger, path, case) for path, case in corpus.items() if known_failures(case, identity))
