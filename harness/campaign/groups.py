"""Group confirmed failures into one finding per cause, and choose which are worth reducing.

Failures with one signature share a bucket. Within it, a finding is a set of constructs that reduction
left. A failure that has the verdict and all the constructs of one of a finding's cases is counted there, but
for a thinning sample. Any other waits until it has been reduced, since no known cause explains it.
"""

from bisect import bisect
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field, replace

from tilefuzz.harness.campaign.constructs import key_constructs
from tilefuzz.harness.campaign.failures import Failure, Finding, News
from tilefuzz.harness.campaign.store import Json, rebuilt
from tilefuzz.harness.checking.signature import Signature, signature
from tilefuzz.ir.case import Case

# A finding gets a sample for each of these that its count has reached.
SAMPLED = (1, 2, 8, 16, 32, 128, 512, 2048)
# While more than these wait in a bucket, the campaign draws no case.
MOST_WAITING = 64
# The worst first.
KINDS = ("wrong code", "error", "allocation", "refused", "unsupported")


@dataclass(eq=False)
class Bucket:
    signature: Signature
    is_flaky: bool = False
    findings: list[Finding] = field(default_factory=list)
    waiting: list[Failure] = field(default_factory=list)
    reductions: int = 0

    @property
    def unreduced(self) -> Finding | None:
        return next((finding for finding in self.findings if finding.needs_reducing), None)

    @property
    def unexplained(self) -> list[Failure]:
        return [failure for failure in self.waiting if not self.explanation(failure)]

    @property
    def may_have_news(self) -> bool:
        """Whether more than samples wait to be reduced."""
        return bool(self.unreduced or self.unexplained)

    def homes(self, failure: Failure) -> list[Finding]:
        return [finding for finding in self.findings if finding.may_hold(failure)]

    def add(self, failure: Failure) -> None:
        if self.is_flaky:
            # Nothing shows that two have one cause, so only those of one run and one verdict go together.
            verdict = failure.outcome.verdict
            alike = (f for f in self.findings if not f.is_told and f.original.outcome.verdict is verdict)
            if finding := next(alike, None):
                finding.count += 1
            else:
                self.findings.append(Finding(failure, is_flaky=True))
        elif self.homes(failure):
            self.waiting.append(failure)
        else:
            status = News.REGRESSED if failure.outcome.verdict.is_declined else News.NEW
            self.findings.append(Finding(failure, status=status))

    def explanation(self, failure: Failure) -> Finding | None:
        fits = {finding: fit for finding in self.homes(failure) if (fit := finding.fit(failure)) is not None}
        return max(fits, key=fits.__getitem__, default=None)

    def look_alikes(self, failure: Failure) -> Callable[[Case], bool]:
        """Say what to keep out of its reduction, lest a new cause be reduced into a known one."""
        verdict, homes = failure.outcome.verdict, [] if self.explanation(failure) else self.homes(failure)
        known = [own.constructs for home in homes for own in home.reduced if own.outcome.verdict is verdict]
        return lambda case: bool(known) and any(map(failure.constructs_of(case).issuperset, known))

    def repeats(self, failure: Failure) -> Callable[[Case], bool]:
        """Say which of its reduced cases a finding would take in as variants."""
        homes = self.homes(failure) if failure in self.waiting else []
        alike = (
            own for home in homes for own in home.reduced if own.outcome.verdict is failure.outcome.verdict
        )
        known = {key_constructs(own.constructs) for own in alike}
        return lambda case: key_constructs(failure.constructs_of(case)) in known

    def count_explained(self, in_order: bool) -> None:
        """Count what a finding explains. With `in_order`, each waits for all the failures before it."""
        for failure in list(self.waiting):
            must_wait = (failure.is_sample or self.unreduced) and not failure.is_told_by_words
            finding = None if must_wait else self.explanation(failure)
            if finding and not _needs_sample(failure, finding):
                finding.count += 1
                self.waiting.remove(failure)
                continue
            if finding:
                finding.samples.append(failure.outcome.verdict)
                failure.is_sample = True
            if in_order:
                return

    def next_failure(self, in_order: bool) -> Failure:
        if self.unreduced:
            return self.unreduced.original
        return self.waiting[0] if in_order else min(self.waiting, key=self._urgency)

    def add_reduced(self, original: Failure, reduced: Failure, is_minimal: bool) -> None:
        self.reductions += 1
        if original in self.waiting:
            self.waiting.remove(original)
            if home := self.home_of(reduced, is_minimal):
                home.count += 1
                home.add_variant(reduced)
                return
            self.findings.append(Finding(original))
        for finding in self.findings:
            if finding.original is original:
                older = (other for other in self.findings if other.is_open and not other.may_hold(reduced))
                finding.keeps_original = any(other.fit(reduced) is not None for other in older)
                finding.reduced = [reduced]

    def home_of(self, reduced: Failure, is_minimal: bool = True) -> Finding | None:
        """A settled finding also takes in what has one of its verdicts, and more or fewer constructs."""
        homes = self.homes(reduced)
        alike = (finding for finding in homes if finding.is_like(reduced))
        settled = (f for f in homes if f.is_settled and f.reduced and reduced.outcome.verdict in f.verdicts)
        akin = (finding for finding in settled if is_minimal and _is_nested(finding.reduced[0], reduced))
        # A reduction that was cut short may hold constructs that play no part.
        is_telling = is_minimal and not reduced.is_told_by_words
        return next(alike, None) or next(akin, None) or (None if is_telling else self.explanation(reduced))

    def add_unchecked(self, failure: Failure) -> None:
        """This one failed on an earlier build, and was refused before anyone could examine it."""
        untold = (f for f in self.findings if f.status is News.NOW_REFUSED and not f.is_told)
        if finding := next((f for f in untold if failure.outcome.verdict in f.verdicts), None):
            finding.count += 1
        else:
            self.findings.append(Finding(failure, status=News.NOW_REFUSED))

    def add_survivors(self, variants: list[Failure]) -> None:
        """These were variants of a finding whose own case is fixed. They still fail, for another cause."""
        strays = []
        for variant in (replace(variant, passed_in=0) for variant in variants):
            if home := self.home_of(variant):
                home.add_variant(variant)
            else:
                strays.append(variant)
        if strays:
            self.findings.append(Finding(strays[0], strays, count=len(strays)))

    def _urgency(self, failure: Failure) -> tuple[bool, tuple[float, ...]]:
        return self.explanation(failure) is not None, failure.complexity[1:]

    @classmethod
    def from_json(cls, data: Json) -> "Bucket":
        parts: Json = {
            "signature": rebuilt(Signature, data["signature"]),
            "findings": list(map(Finding.from_json, data["findings"])),
            "waiting": list(map(Failure.from_json, data["waiting"])),
        }
        return rebuilt(cls, data | parts)


def _needs_sample(failure: Failure, finding: Finding) -> bool:
    """A second bug may look like the first until it is reduced."""
    return not failure.is_told_by_words and len(finding.samples) < bisect(SAMPLED, finding.count)


def _is_nested(one: Failure, other: Failure) -> bool:
    return one.constructs <= other.constructs or other.constructs <= one.constructs


class Groups:
    def __init__(self, buckets: Iterable[Bucket] = ()) -> None:
        self.buckets = {(bucket.signature, bucket.is_flaky): bucket for bucket in buckets}

    def bucket_for(self, failure: Failure, is_flaky: bool = False) -> Bucket:
        key = signature(failure.case, failure.outcome), is_flaky
        return self.buckets.setdefault(key, Bucket(*key))

    def explanation(self, failure: Failure) -> Finding | None:
        bucket = self.buckets.get((signature(failure.case, failure.outcome), False))
        return bucket.explanation(failure) if bucket else None

    @property
    def is_congested(self) -> bool:
        return any(len(bucket.waiting) > MOST_WAITING for bucket in self.buckets.values())

    def next_bucket(self, busy: Collection[Bucket] = ()) -> Bucket | None:
        """New causes come before samples. Then the fewest reductions, so that no bug eats the night.

        Wrong code gets several for each that an error gets.
        """

        def rank(bucket: Bucket) -> tuple[bool, bool, int, int]:
            kind = bucket.signature.kind
            turns = bucket.reductions * (1 if kind == "wrong code" else 4)
            return not bucket.unreduced, not bucket.unexplained, turns, KINDS.index(kind)

        ready = [b for b in self.buckets.values() if (b.waiting or b.unreduced) and b not in busy]
        return min(ready, key=rank, default=None)

    def findings(self) -> list[Finding]:
        return [finding for bucket in self.buckets.values() for finding in bucket.findings]
