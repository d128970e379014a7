"""Before a run draws anything: replay the folder's findings, and learn those that a corpus knows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from tilefuzz.harness.campaign.explore import text_digest
from tilefuzz.harness.campaign.failures import Failure, Finding, News
from tilefuzz.harness.campaign.groups import Bucket
from tilefuzz.harness.campaign.ledger import Ledger
from tilefuzz.harness.campaign.runs import Run
from tilefuzz.harness.checking.checker import Checker
from tilefuzz.harness.checking.corpus import Status, known_failures, replayed, status_of
from tilefuzz.harness.checking.judge import Outcome, with_options
from tilefuzz.harness.checking.signature import signature
from tilefuzz.ir.case import Case, naming
from tilefuzz.ir.outcomes import Verdict
from tilefuzz.ir.printer import print_case


@dataclass(frozen=True)
class Replay:
    """`check` needs no lock, and `record` takes in what it gives."""

    ledger: Ledger
    bucket: Bucket
    finding: Finding

    def check(self, checker: Checker) -> dict[Failure, Outcome]:
        """Give today's outcome of the finding's own case and, unless nothing has changed, of the others."""
        finding, own = self.finding, self.finding.best
        tried = {own: self._outcome(checker, own)}
        still_fails = self._is_alike(own, tried[own])
        if not (still_fails and self._last_failed.build == self.ledger.run.build):
            # Reduction may have slipped from one bug to another, and then only the original shows the first.
            others = [*finding.cases[1:], *[finding.original] * (finding.is_open and not still_fails)]
            tried |= {other: self._outcome(checker, other) for other in others if other.text != own.text}
        return tried

    def record(self, tried: dict[Failure, Outcome]) -> None:
        finding, own = self.finding, self.finding.best
        alike = [case for case, outcome in tried.items() if self._is_alike(case, outcome)]
        if self._is_read_anew(tried[own]):
            self._refile(tried)
            return
        if own in alike or (alike and not finding.is_open):
            self._still_fails(tried, alike)
        elif self._could_show(own, tried[own]):
            self._no_longer_fails(tried, alike)
        for case, outcome in tried.items():
            text = print_case(with_options(case.case, self.ledger.run.settings))
            self.ledger.replayed(Failure(text, outcome, case.origin), is_as_before=case in alike)
        self.ledger.commit([self.bucket])

    def _still_fails(self, tried: dict[Failure, Outcome], alike: list[Failure]) -> None:
        """A variant that is fixed explains no failure any more."""
        finding, old = self.finding, self.finding.reduced
        others = [case for case in old if case not in alike]
        unproven = [case for case in others if case not in tried or not self._could_show(case, tried[case])]
        finding.reduced = [replace(case, outcome=tried[case]) for case in old if case in alike] + unproven
        finding.failed_in = self.ledger.run.number
        if not finding.is_open:
            finding.status, finding.is_told = News.REGRESSED, False
            finding.regressed_in = finding.failed_in

    def _no_longer_fails(self, tried: dict[Failure, Outcome], alike: list[Failure]) -> None:
        finding, own = self.finding, self.finding.best
        status = News.FIXED if tried[own].verdict.mends(own.outcome.verdict) else News.NOW_REFUSED
        status = News.IN_BASELINE if tried[own].verdict is Verdict.FAILED_BEFORE else status
        if finding.status in (status, News.FIXED):
            return
        finding.status, finding.is_told = status, False
        self.ledger.doubt([self.bucket])
        self.ledger.passing.wake(finding.broke_in)
        survivors = [case for case in finding.reduced if case in alike]
        finding.reduced = [case for case in finding.reduced if case not in survivors]
        self.bucket.add_survivors([replace(case, outcome=tried[case]) for case in survivors])
        if finding.original in alike and not survivors:
            original = finding.original
            self.ledger.suspect(Failure(original.text, tried[original], original.origin, is_sample=True))

    def _is_read_anew(self, outcome: Outcome) -> bool:
        """Tell whether the finding fails as it did, though an earlier tilefuzz filed that elsewhere."""
        then, own = self._last_failed, self.finding.best
        if (
            not self.finding.is_open
            or outcome.verdict is not own.outcome.verdict
            or self._is_alike(own, outcome)
        ):
            return False
        is_same_build = not then.files and self.ledger.run.has_build_of(then)
        return is_same_build or signature(own.case, own.outcome) == signature(own.case, outcome)

    def _refile(self, tried: dict[Failure, Outcome]) -> None:
        finding = self.finding
        bucket = self.ledger.groups.bucket_for(replace(finding.best, outcome=tried[finding.best]))
        self.bucket.findings.remove(finding)
        bucket.findings.append(finding)
        finding.original.outcome = tried.get(finding.original, finding.original.outcome)
        finding.failed_in = self.ledger.run.number
        self.ledger.commit([self.bucket])
        replace(self, bucket=bucket).record(tried)

    @property
    def _last_failed(self) -> Run:
        return self.ledger.runs[self.finding.failed_in]

    def _outcome(self, checker: Checker, failure: Failure) -> Outcome:
        outcome = checker.check(failure.case)
        if self.finding.is_open and failure.outcome.verdict is Verdict.CRASH:
            outcome = checker.provoke_crash(failure.case, outcome, partial(self._is_alike, failure))
        if outcome.verdict.is_finding and not self._is_alike(failure, outcome):
            # A process can die once for reasons of its own.
            checker.worker.refresh()
            outcome = checker.check(failure.case)
        return outcome

    def _is_alike(self, failure: Failure, outcome: Outcome) -> bool:
        if failure.outcome.verdict.is_declined:
            return outcome.verdict.is_declined
        return signature(failure.case, outcome) == self.bucket.signature

    def _could_show(self, failure: Failure, outcome: Outcome) -> bool:
        """A case proves nothing if it gave no answer, or ran where the fault need not show."""
        old, case, now = failure.outcome, failure.case, self.ledger.run.settings
        is_same_device = outcome.device in (old.device, "") or "compiler" in old.seen_by
        is_same_case = with_options(case, now).options == case.options
        has_answer = outcome.verdict not in (Verdict.TIMEOUT, Verdict.HARNESS_ERROR)
        return is_same_device and is_same_case and has_answer and self._last_failed.settings.arch == now.arch


@dataclass(frozen=True)
class Lesson:
    """A corpus case that is known to fail on this version. If it does, failures like it are known too."""

    ledger: Ledger
    path: Path
    case: Case

    def check(self, checker: Checker) -> dict[Failure, Outcome]:
        case = with_options(self.case, checker.worker.settings)
        with naming(self.path):
            outcome = replayed(checker, case)
        return {Failure(print_case(case), outcome): outcome}

    def record(self, tried: dict[Failure, Outcome]) -> None:
        (failure,), ledger = tried, self.ledger
        # Where it passes, fails in another way or passed before, it is a case like any other.
        is_known = status_of(self.case, ledger.run.identity, failure.outcome) is Status.KNOWN
        if not is_known or ledger.passing.passed_in(text_digest(failure.text), failure.outcome.device):
            ledger.replayed(failure, is_as_before=False)
            ledger.commit()
            return
        bucket = ledger.groups.bucket_for(failure)
        alike = [finding for finding in bucket.homes(failure) if finding.is_like(failure)]
        if any(finding.status is News.REGRESSED for finding in alike):
            return
        # A regression that has yet to be told is not excused by a case that merely looks like it.
        same = (f for f in alike if not (f.original.passed_before and f.status is News.NEW))
        if not (finding := next(same, None)):
            bucket.findings.append(finding := Finding(failure, [failure], count=0))
        links = [known.link for known in known_failures(self.case, ledger.run.identity)]
        finding.status, finding.corpus_case = News.KNOWN, str(self.path)
        finding.link = next(filter(None, [*links, self.case.origin]), "")
        finding.add_variant(failure)
        ledger.commit([bucket])


def replays(ledger: Ledger) -> Iterator[Replay]:
    """Replay every finding but the flaky ones, whose passing would prove nothing."""
    for bucket in ledger.groups.buckets.values():
        yield from (Replay(ledger, bucket, finding) for finding in bucket.findings if not finding.is_flaky)


def lessons(ledger: Ledger, corpus: dict[Path, Case]) -> Iterator[Lesson]:
    identity = ledger.run.identity
    return (Lesson(ledger, path, case) for path, case in corpus.items() if known_failures(case, identity))
