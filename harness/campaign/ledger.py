"""All that a run knows, and each way in which that changes. A change is stored before anyone hears of it."""

import json
import secrets
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import astuple, replace
from typing import Any, Literal
from uuid import uuid4

from tilefuzz.harness.campaign.draw import Draw
from tilefuzz.harness.campaign.entries import entries, is_alarm
from tilefuzz.harness.campaign.explore import Record
from tilefuzz.harness.campaign.failures import Failure, Finding, Json, News, Origin
from tilefuzz.harness.campaign.folder import Folder
from tilefuzz.harness.campaign.groups import Bucket, Groups
from tilefuzz.harness.campaign.plan import Plan
from tilefuzz.harness.campaign.runs import Run, Series
from tilefuzz.harness.campaign.steering import steering
from tilefuzz.harness.campaign.store import Store, Table
from tilefuzz.harness.campaign.tally import Tally
from tilefuzz.harness.judge import Outcome
from tilefuzz.harness.worker import Identity
from tilefuzz.ir.outcomes import BrokenEnvironmentError, Verdict

# So many say that something else is wrong, and bound the folder's size.
MOST_OPEN_FINDINGS = 1000


class Ledger:
    """Not for several threads at once. `times` gives the run's seconds so far, as a summary has them."""

    def __init__(self, plan: Plan, store: Store, identity: Identity, times: Callable[[], Json]) -> None:
        self.plan, self.folder, self.tally = plan, Folder(plan.out), Tally()
        self._store, self._times, self._changes = store, times, dict[tuple[Table, str], Any]()
        target = identity.target
        self.runs = {int(key): Run.from_json(data) for key, data in store.load("runs", target).items()}
        self.groups = Groups(map(Bucket.from_json, store.load("buckets", target).values()))
        self.unconfirmed = {Failure.from_json(d): key for key, d in store.load("unconfirmed", target).items()}
        last = self.runs[max(self.runs)] if self.runs else None
        self.run = self._next_run(identity, last)
        self.series = self._series()
        self.draw = Draw(self.run.seed, plan.families, self.series.steering)
        self.checked_before = self.series.count(self.run.build, plan.cases)
        self.runs[self.run.number] = self.run
        for finding in self.groups.findings() if last and last.state != "running" else ():
            finding.is_told, finding.status = True, News.KNOWN if finding.is_open else News.FIXED
        for bucket in self.groups.buckets.values():
            # What only a corpus has met is learnt anew.
            bucket.findings = [finding for finding in bucket.findings if finding.count or bucket.waiting]
        finished = [run.build for run in self.runs.values() if run.state == "finished"]
        # On the build of the last whole run nothing has regressed, so a new way to meet a bug is no news.
        self.is_build_changed = bool(finished) and finished[-1] != self.run.build
        known = (finding for finding in self.groups.findings() if finding.status is News.KNOWN)
        self.settled = set() if self.is_build_changed else set(known)
        if last and last.build != self.run.build:
            self.doubt(self.groups.buckets.values())
        self.commit(self.groups.buckets.values())

    def _next_run(self, identity: Identity, last: Run | None) -> Run:
        plan, settings = self.plan, self.plan.settings
        build = json.dumps(
            [*astuple(identity), settings.arch, settings.options, settings.plants], sort_keys=True
        )

        def series(seed: int) -> str:
            return json.dumps([seed, plan.families, plan.mutates])

        seed = plan.seed
        if seed is None:
            resumes = (
                last and last.state != "finished" and (last.series, last.build) == (series(last.seed), build)
            )
            seed = last.seed if last and resumes else secrets.randbelow(10**6)
        number = max(map(int, self._store.load("runs")), default=0) + 1
        return Run(number, identity, settings, seed, series(seed), build, time.time())

    def _series(self) -> Series:
        run = self.run
        if not (stored := self._store.load("series", run.identity.target).get(run.series)):
            drawn = sum((Counter(old.figures["constructs"]) for old in self.runs.values()), Counter[str]())
            return Series(steering(self.groups.findings(), drawn))
        series = Series(**stored)
        earlier = [old for old in self.runs.values() if (old.series, old.build) == (run.series, run.build)]
        # With nothing to resume, the same cases can only have been asked for to check them again.
        if (
            earlier
            and earlier[-1].state == "finished"
            and series.count(run.build, self.plan.cases) == self.plan.cases
        ):
            del series.done[run.build]
        return series

    def batches(self, size: int) -> Iterator[range]:
        return self.series.batches(self.run.build, size, self.plan.cases)

    def checked(self, records: Sequence[Record], indices: range | None = None) -> None:
        for record in records:
            self.tally.add(record)
            if record.outcome.verdict is Verdict.HARNESS_ERROR:
                self.harness_error(record.outcome, record.text)
            elif record.outcome.verdict.is_finding:
                origin = Origin(record.family, self.run.seed, record.index, self._times()["cpu_seconds"])
                self.suspect(Failure(record.text, record.outcome, origin))
        if indices:
            self.series.add(self.run.build, indices)
        self.commit()

    def harness_error(self, outcome: Outcome, text: str) -> None:
        self.folder.save_harness_error(self.run.number, outcome, text)

    def suspect(self, failure: Failure) -> None:
        key = self.unconfirmed[failure] = uuid4().hex
        self._changes["unconfirmed", key] = failure

    def doubt(self, buckets: Collection[Bucket]) -> None:
        """The compiler has changed, so what waits has to fail again before it counts."""
        for failure in list(self.unconfirmed):
            self._changes["unconfirmed", self.unconfirmed.pop(failure)] = None
            self.suspect(replace(failure, is_stale=True))
        for bucket in buckets:
            while bucket.waiting:
                self.suspect(replace(bucket.waiting.pop(0), is_stale=True))

    def confirmed(self, failure: Failure, again: Outcome) -> None:
        self._changes["unconfirmed", self.unconfirmed.pop(failure)] = None
        repeats = again.verdict.is_finding
        if again.verdict is Verdict.HARNESS_ERROR:
            self.harness_error(again, failure.text)
        elif repeats or not failure.is_stale:
            outcome = again if repeats else failure.outcome
            bucket = self.groups.bucket_for(replace(failure, outcome=outcome), is_flaky=not repeats)
            bucket.add(Failure(failure.text, outcome, failure.origin))
            self.commit([bucket])
            if sum(finding.is_open for finding in self.groups.findings()) > MOST_OPEN_FINDINGS:
                raise BrokenEnvironmentError(f"{self.plan.out} has over {MOST_OPEN_FINDINGS} open findings")
        self.commit()

    def reduced(self, bucket: Bucket, original: Failure, reduced: Failure, is_minimal: bool) -> None:
        bucket.add_reduced(original, reduced, is_minimal, self.settled)
        self.commit([bucket])

    def close(self, state: Literal["interrupted", "finished"]) -> None:
        """With the next commit, the run's news counts as told."""
        buckets = self.groups.buckets.values()
        for bucket in buckets if state == "finished" else ():
            bucket.report_unexplained()
        self.commit(buckets)
        self.run.state = state

    def commit(self, buckets: Collection[Bucket] = ()) -> None:
        run = self.run
        for bucket in buckets:
            bucket.count_explained(in_order=not self.plan.is_timed)
            for finding in bucket.findings:
                self._name(finding)
            self._changes["buckets", json.dumps([*astuple(bucket.signature), bucket.is_flaky])] = bucket
        run.figures = self.tally.as_json() | self._times()
        run.figures |= {"checked_before": self.checked_before, "steering": self.series.steering}
        run.figures |= {"unconfirmed": len(self.unconfirmed)}
        run.figures |= {"harness_errors": list(map(str, self.folder.harness_errors))}
        self._changes |= {("runs", str(run.number)): run, ("series", run.series): self.series}
        self._store.save(run.identity.target, self._changes)
        self._changes.clear()
        for finding, entry in entries(self.plan.out, buckets, self.runs).items():
            self.folder.save_finding(finding, entry, self.runs[finding.failed_in].identity)

    def _name(self, finding: Finding) -> None:
        if not finding.name:
            taken = {other.name for other in self.groups.findings()}
            finding.name = self.folder.new_name(self.run.identity.target, finding, taken)
            finding.found_in = finding.failed_in = self.run.number

    @property
    def backlog(self) -> int:
        """How many failures wait to be confirmed or reduced."""
        buckets = self.groups.buckets.values()
        return len(self.unconfirmed) + sum(len(bucket.waiting) + bool(bucket.unreduced) for bucket in buckets)

    @property
    def news(self) -> int:
        """How many findings fail the run."""
        return sum(is_alarm(finding, self.run.identity.target) for finding in self.groups.findings())
