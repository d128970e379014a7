"""Group confirmed failures into one finding per cause, and choose which are worth reducing.

Failures with one signature share a bucket. Within it, a finding is a set of constructs that reduction
left. A new failure that has all the constructs of a finding is counted there, but for a thinning
sample. Any other is reduced, since no known cause explains it.
"""

from bisect import bisect
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field

from tilefuzz.harness.campaign.failures import Failure, Finding, Json
from tilefuzz.harness.reduce.oracle import Signature, signature
from tilefuzz.ir.case import Case
from tilefuzz.ir.outcomes import Verdict

# A finding gets a sample for each of these that its count has reached.
SAMPLED = (1, 2, 8, 16, 32, 128, 512, 2048)
# Beyond these, a bucket's failures are only counted.
WAITING_KEPT = 64
VARIANTS_KEPT = 8
# The worst first.
KINDS = ("wrong code", "error", "allocation")


@dataclass(eq=False)
class Bucket:
    signature: Signature
    is_flaky: bool = False
    findings: list[Finding] = field(default_factory=list)
    waiting: list[Failure] = field(default_factory=list)
    reductions: int = 0

    @property
    def open_findings(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.is_open]

    @property
    def unreduced(self) -> Finding | None:
        return next((f for f in self.open_findings if not f.reduced and not f.is_flaky), None)

    @property
    def unexplained(self) -> list[Failure]:
        return [failure for failure in self.waiting if not self.explanation(failure)]

    def add(self, failure: Failure) -> None:
        if self.is_flaky:
            # Nothing shows that two have one cause, so only those of one run and one verdict go together.
            verdict = failure.outcome.verdict
            alike = (f for f in self.findings if not f.is_told and f.original.outcome.verdict is verdict)
            if finding := next(alike, None):
                finding.count += 1
            else:
                self.findings.append(Finding(failure, is_flaky=True))
        elif not self.open_findings:
            self.findings.append(Finding(failure))
        else:
            self.waiting.append(failure)

    def explanation(self, failure: Failure) -> Finding | None:
        reduced = [finding for finding in self.open_findings if finding.reduced]
        fitting = [finding for finding in reduced if finding.constructs <= failure.constructs]
        # An error's words say more about its cause than the constructs do.
        fallback = reduced[0] if reduced and failure.outcome.verdict is Verdict.INTERNAL_ERROR else None
        return max(fitting, key=lambda finding: len(finding.constructs), default=fallback)

    def look_alikes(self, failure: Failure) -> Callable[[Case], bool]:
        """What to keep out of its reduction, lest a new cause be reduced into a known one."""
        known = [] if self.explanation(failure) else [f.constructs for f in self.open_findings if f.reduced]
        return lambda case: bool(known) and any(map(failure.constructs_of(case).issuperset, known))

    def count_explained(self, in_order: bool) -> None:
        """`in_order`, a failure waits for all before it, so that no verdict depends on who was quicker."""
        for failure in list(self.waiting):
            finding = None if failure.is_sample or self.unreduced else self.explanation(failure)
            if finding and not _is_worth_a_look(failure, finding):
                self._count(failure, finding)
                continue
            if finding:
                finding.samples.append(failure.outcome.verdict)
                failure.is_sample = True
            if in_order:
                return
        if len(self.waiting) > WAITING_KEPT:
            for failure in sorted(self.waiting, key=self._urgency)[WAITING_KEPT:]:
                self._count(failure, self._home(failure))

    def next_failure(self, in_order: bool) -> Failure:
        if self.unreduced:
            return self.unreduced.original
        return self.waiting[0] if in_order else min(self.waiting, key=self._urgency)

    def add_reduced(
        self, original: Failure, reduced: Failure, is_minimal: bool, settled: Collection[Finding] = ()
    ) -> None:
        """A `settled` finding also takes in what has more or fewer constructs than it has."""
        self.reductions += 1
        if original not in self.waiting and (own := self.unreduced) and own.original is original:
            own.reduced.append(reduced)
            return
        if original not in self.waiting:
            return  # It was counted meanwhile, for lack of room.
        self.waiting.remove(original)
        alike = (f for f in self.open_findings if f.is_like(reduced))
        akin = (
            f for f in self.open_findings if f in settled and _is_nested(f.constructs, reduced.constructs)
        )
        # A reduction that was cut short may hold constructs that play no part.
        is_telling = is_minimal and reduced.outcome.verdict is not Verdict.INTERNAL_ERROR
        finding = next(alike, None) or next(akin, None) or (None if is_telling else self.explanation(reduced))
        if finding:
            finding.count += 1
            variants = {variant.text: variant for variant in (reduced, *finding.reduced)}.values()
            finding.reduced = sorted(variants, key=lambda f: (len(f.constructs), f.complexity))[
                :VARIANTS_KEPT
            ]
        else:
            self.findings.append(Finding(original, [reduced]))

    def report_unexplained(self) -> None:
        """When time is up, what may be another cause is shown as it is."""
        if not self.unreduced and (unexplained := self.unexplained):
            smallest = min(unexplained, key=self._urgency)
            self.waiting.remove(smallest)
            self.findings.append(Finding(smallest))

    def counts(self) -> Counter[Finding]:
        """With the failures that still wait."""
        return Counter({f: f.count for f in self.findings}) + Counter(map(self._home, self.waiting))

    def _home(self, failure: Failure) -> Finding:
        return self.explanation(failure) or self.unreduced or self.findings[-1]

    def _urgency(self, failure: Failure) -> tuple[bool, tuple[float, ...]]:
        return self.explanation(failure) is not None, failure.complexity[1:]

    def _count(self, failure: Failure, finding: Finding) -> None:
        finding.count += 1
        self.waiting.remove(failure)

    @classmethod
    def from_json(cls, data: Json) -> "Bucket":
        parts: Json = {
            "signature": Signature(**data["signature"]),
            "findings": list(map(Finding.from_json, data["findings"])),
            "waiting": list(map(Failure.from_json, data["waiting"])),
        }
        return cls(**data | parts)


def _is_worth_a_look(failure: Failure, finding: Finding) -> bool:
    """A second bug may look like the first, but it often has another symptom."""
    is_usual = failure.outcome.verdict in (finding.original.outcome.verdict, *finding.samples)
    return not is_usual or len(finding.samples) < bisect(SAMPLED, finding.count)


def _is_nested(one: frozenset[str], other: frozenset[str]) -> bool:
    return one <= other or other <= one


class Groups:
    def __init__(self, buckets: Iterable[Bucket] = ()) -> None:
        self.buckets = {(bucket.signature, bucket.is_flaky): bucket for bucket in buckets}

    def bucket_for(self, failure: Failure, is_flaky: bool = False) -> Bucket:
        key = signature(failure.case, failure.outcome), is_flaky
        return self.buckets.setdefault(key, Bucket(*key))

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
