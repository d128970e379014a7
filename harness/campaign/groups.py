"""Group confirmed failures into one finding per cause, and choose which are worth reducing.

Failures with one signature share a bucket. Within it, a finding is a set of constructs that reduction
left. A new failure that has all the constructs of a finding is counted there, but for a thinning
sample. Any other is reduced, since no known cause explains it.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

from tilefuzz.harness.campaign.constructs import constructs, conversions
from tilefuzz.harness.judge import Outcome
from tilefuzz.harness.reduce.oracle import Signature, signature
from tilefuzz.harness.reduce.order import complexity
from tilefuzz.ir.case import Case

# Which of a bucket's failures are reduced even if they look explained.
SAMPLED = (2, 3, 8, 32, 128, 512, 2048)
# Beyond these, a bucket's failures are only counted.
WAITING_KEPT = 64
# The worst first.
KINDS = ("wrong code", "error", "allocation")


@dataclass(frozen=True, eq=False)
class Failure:
    """The campaign's case number `index` fails. `cpu_seconds` is how much had been spent when it did."""

    index: int
    case: Case
    outcome: Outcome
    cpu_seconds: float = 0.0
    is_flaky: bool = False
    # False if the campaign was interrupted before it could try the case again.
    is_confirmed: bool = True

    @cached_property
    def constructs(self) -> frozenset[str]:
        has_no_stage = self.outcome.verdict.kind == "wrong code" and not self.outcome.diff
        return constructs(self.case) | (conversions(self.case) if has_no_stage else frozenset())


@dataclass(eq=False)
class Finding:
    original: Failure
    # The reduced cases, simplest first. All but the first are kept so that grouping hides nothing.
    reduced: list[Failure] = field(default_factory=list)
    count: int = 1

    @property
    def best(self) -> Failure:
        return self.reduced[0] if self.reduced else self.original

    @property
    def constructs(self) -> frozenset[str]:
        return self.best.constructs


@dataclass(eq=False)
class Bucket:
    findings: list[Finding] = field(default_factory=list)
    waiting: list[Failure] = field(default_factory=list)
    sampled: set[Failure] = field(default_factory=set)
    uncounted: int = 0
    seen: int = 0
    reductions: int = 0
    is_busy: bool = False

    def add(self, failure: Failure) -> None:
        self.seen += 1
        if self.seen in SAMPLED:
            self.sampled.add(failure)
        elif finding := self.explanation(failure):
            finding.count += 1
            return
        if len(self.waiting) < WAITING_KEPT:
            self.waiting.append(failure)
        else:
            self.uncounted += 1

    def explanation(self, failure: Failure) -> Finding | None:
        fitting = [finding for finding in self.findings if finding.constructs <= failure.constructs]
        # An error's words say more about its cause than the constructs do.
        fallback = self.findings[0] if self.findings and failure.outcome.verdict == "internal-error" else None
        return max(fitting, key=lambda finding: len(finding.constructs), default=fallback)

    def next_failure(self) -> Failure:
        """Unexplained ones first, and of those the smallest."""
        return min(self.waiting, key=lambda f: (self.explanation(f) is not None, complexity(f.case)[1:]))

    def add_reduced(self, original: Failure, reduced: Failure, is_minimal: bool) -> None:
        self.waiting.remove(original)
        self.reductions += 1
        same = next((finding for finding in self.findings if finding.constructs == reduced.constructs), None)
        # A reduction that was cut short may hold constructs that play no part.
        if finding := same or (None if is_minimal else self.explanation(reduced)):
            finding.count += 1
            finding.reduced.append(reduced)
            finding.reduced.sort(key=lambda f: (len(f.constructs), complexity(f.case)))
        else:
            finding = Finding(original, [reduced])
            self.findings.append(finding)
        self.count_explained()
        if not self.waiting:
            finding.count, self.uncounted = finding.count + self.uncounted, 0

    def count_explained(self) -> None:
        for failure in list(self.waiting):
            if failure not in self.sampled and (finding := self.explanation(failure)):
                finding.count += 1
                self.waiting.remove(failure)

    def all_findings(self) -> Iterator[Finding]:
        """What still waits is counted where it fits, and the rest makes one finding that is not reduced."""
        homes = [self.explanation(failure) for failure in self.waiting]
        uncounted = self.uncounted
        if None in homes:
            yield Finding(self.next_failure(), count=homes.count(None) + uncounted)
            uncounted = 0
        for finding in self.findings:
            yield Finding(finding.original, finding.reduced, finding.count + homes.count(finding) + uncounted)
            uncounted = 0


class Groups:
    def __init__(self) -> None:
        self.buckets: dict[tuple[Signature, bool], Bucket] = {}

    def add(self, failure: Failure) -> None:
        key = signature(failure.case, failure.outcome), failure.is_flaky
        self.buckets.setdefault(key, Bucket()).add(failure)

    def next_bucket(self) -> Bucket | None:
        """The one that has had the fewest reductions, so that a common bug does not eat the night.

        Wrong code gets several for each that an error gets.
        """
        ready = [
            ((bucket.reductions * (1 if key.kind == "wrong code" else 4), KINDS.index(key.kind)), bucket)
            for (key, is_flaky), bucket in self.buckets.items()
            if bucket.waiting and not (bucket.is_busy or is_flaky)
        ]
        return min(ready, key=lambda pair: pair[0])[1] if ready else None

    def findings(self) -> list[Finding]:
        found = [finding for bucket in self.buckets.values() for finding in bucket.all_findings()]
        return sorted(found, key=lambda f: (KINDS.index(f.best.outcome.verdict.kind), f.original.index))
