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
from tilefuzz.harness.campaign.explore import Record, text_digest
from tilefuzz.harness.campaign.failures import Failure, Finding, News, Origin
from tilefuzz.harness.campaign.folder import Folder, save_finding
from tilefuzz.harness.campaign.groups import Bucket
from tilefuzz.harness.campaign.passing import Passing
from tilefuzz.harness.campaign.plan import Plan
from tilefuzz.harness.campaign.runs import Run, Series
from tilefuzz.harness.campaign.shares import falls
from tilefuzz.harness.campaign.state import State
from tilefuzz.harness.campaign.steering import spelling_steering, steering
from tilefuzz.harness.campaign.store import Json, Store, Table
from tilefuzz.harness.campaign.tally import Tally
from tilefuzz.harness.checking.judge import Outcome
from tilefuzz.harness.checking.worker import Identity
from tilefuzz.ir.outcomes import BrokenEnvironmentError, Verdict

# So many say that something else is wrong, and bound the folder's size.
MOST_OPEN_FINDINGS = 1000


class Ledger:
    """Not for several threads at once. `times` gives the run's seconds so far, as a summary has them."""

    def __init__(
        self,
        plan: Plan,
        store: Store,
        state: State,
        identity: Identity,
        files: str,
        times: Callable[[], Json],
        baseline_files: str = "",
    ) -> None:
        store.upgrade()
        self.plan, self.folder, self.tally = plan, Folder(plan.out), Tally()
        self._store, self._times, self._changes = store, times, dict[tuple[Table, str], Any]()
        self.runs, self.groups, self.unconfirmed = state.runs, state.groups, state.unconfirmed
        self._earlier, self._falls = list(self.runs.values()), list[str]()
        # A seed that is used again draws these once more, and one case is one failure.
        self._failed_recheck = set[str]()
        # The next commit stores these too.
        self._recounted = set[Bucket]()
        last = self._earlier[-1] if self._earlier else None
        self.run = self._next_run(state.last_run + 1, identity, (files, baseline_files), last)
        self.series = self._series(state.series.get(self.run.series))
        self.draw = Draw(self.run.seed, plan.families, self.series.steering)
        self.checked_before = self.series.count(self.run.build, plan.cases)
        self.runs[self.run.number] = self.run
        self.passing = Passing(state.kept, list(self.runs.values()), store, self._changes)
        for finding in self.groups.findings() if last and last.state != "running" else ():
            # What a change has broken fails its gate every time, until it is fixed.
            if not (self.run.is_gate and self.is_alarm(finding)):
                finding.is_told, finding.status = True, News.KNOWN if finding.is_open else finding.status
        for bucket in self.groups.buckets.values():
            # What only a corpus has met is learnt anew.
            bucket.findings = [finding for finding in bucket.findings if finding.count or bucket.waiting]
        finished = [run for run in self._earlier if run.state == "finished"]
        # On the build of the last whole run nothing has regressed, so a new way to meet a bug is no news.
        is_build_unchanged = all(map(self.run.has_build_of, finished[-1:] or self._earlier))
        for finding in self.groups.findings():
            finding.is_settled = is_build_unchanged and finding.status is News.KNOWN and finding.count > 0
        if last and last.build != self.run.build:
            self.doubt(self.groups.buckets.values())
        self.commit(self.groups.buckets.values())

    def _next_run(self, number: int, identity: Identity, files: tuple[str, str], last: Run | None) -> Run:
        plan, settings = self.plan, self.plan.settings
        what = [identity.target, identity.version, identity.device]
        build = json.dumps([*what, settings.arch, settings.options, settings.plants], sort_keys=True)
        ours, theirs = files

        def with_seed(seed: int) -> Run:
            series = json.dumps([seed, plan.families, plan.mutates, *["feedback"] * plan.has_feedback])
            run = Run(number, identity, settings, seed, series, build + theirs + ours, time.time())
            return replace(run, files=ours, baseline_files=theirs, has_feedback=plan.has_feedback)

        if plan.seed is not None:
            return with_seed(plan.seed)
        if last and last.state != "finished":
            resumed = with_seed(last.seed)
            if resumed.series == last.series and resumed.has_build_of(last):
                return resumed
        return with_seed(secrets.randbelow(10**6))

    def _series(self, series: Series | None) -> Series:
        run = self.run
        if series is None:
            drawn = sum((Counter(old.figures["constructs"]) for old in self._earlier), Counter[str]())
            shares = steering(self.groups.findings(), drawn)
            for last in self._earlier[-1:]:
                shares |= spelling_steering(last.figures["failures_with"], last.figures["constructs"])
            return Series(shares)
        earlier = [old for old in self._earlier if (old.series, old.build) == (run.series, run.build)]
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
            if record.outcome.is_fixed:
                self.tally.comparison.add_fixed(record, self.folder.save_fixed)
            if record.outcome.verdict is Verdict.PASS:
                self.passing.passed(record)
            elif record.key not in self._failed_recheck:
                self._did_not_pass(record, Origin(record.family, self.run.seed, record.index))
        if indices:
            self.series.add(self.run.build, indices)
        self.commit()

    def rechecked(self, keys: Sequence[str], records: Sequence[Record]) -> None:
        """These are cases that the folder kept because they passed on another build."""
        for key, record in zip(keys, records, strict=True):
            self.tally.rechecked += 1
            self.passing.tried(key, has_passed=record.outcome.verdict is Verdict.PASS)
            if record.outcome.verdict is Verdict.INVALID:
                self.passing.drop(key)
            elif record.outcome.verdict is not Verdict.PASS:
                self._did_not_pass(replace(record, key=key), Origin(self.passing.kept[key].family))
                self._failed_recheck.add(key)
        self.commit()

    def replayed(self, case: Failure, is_as_before: bool) -> None:
        """This is a case of a finding, with today's outcome."""
        key, outcome = text_digest(case.text), case.outcome
        if outcome.verdict is Verdict.PASS:
            self.passing.remember(key, outcome.device)
        elif is_as_before:
            self.passing.failed(key, outcome.device)
        else:
            self._did_not_pass(Record(-1, "", outcome, text=case.text, key=key), case.origin)

    def _did_not_pass(self, record: Record, origin: Origin) -> None:
        outcome = record.outcome
        if outcome.verdict is Verdict.HARNESS_ERROR:
            self.harness_error(outcome, record.text)
        elif outcome.verdict is not Verdict.INVALID:
            # A case that is turned away early may have reached no device.
            passed_in = self.passing.failed(record.key, outcome.device or self.run.identity.device)
            if passed_in or outcome.verdict.is_finding:
                origin = replace(origin, cpu_seconds=self._times()["cpu_seconds"])
                self._failed(Failure(record.text, outcome, origin, passed_in=passed_in))

    def _failed(self, failure: Failure) -> None:
        """An error with the blame and the words of one that has been confirmed is only counted."""
        is_old = failure.outcome.verdict is Verdict.INTERNAL_ERROR and not failure.passed_before
        if is_old and (finding := self.groups.explanation(failure)):
            finding.count += 1
            self._recounted.add(self.groups.bucket_for(failure))
        else:
            self.suspect(failure)

    def harness_error(self, outcome: Outcome, text: str) -> None:
        self.folder.save_harness_error(self.run.number, outcome, text)

    def suspect(self, failure: Failure) -> None:
        if not failure.is_stale:
            failure.origin = replace(failure.origin, run=self.run.number)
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

    @property
    def confirmable(self) -> list[Failure]:
        """What failed on another device or architecture, or with other options, waits for a run like that."""
        reachable = {0, *(run.number for run in self.runs.values() if run.conditions == self.run.conditions)}
        return [failure for failure in self.unconfirmed if failure.origin.run in reachable]

    def confirmed(self, failure: Failure, again: Outcome) -> None:
        self._changes["unconfirmed", self.unconfirmed.pop(failure)] = None
        repeats = again.verdict.is_finding or (failure.passed_before and again.verdict.is_declined)
        if again.verdict is Verdict.HARNESS_ERROR:
            self.harness_error(again, failure.text)
        if failure.passed_before and not repeats:
            # No finding will be closed on its behalf.
            self.passing.wake(self.run.number + 1)
        if again.verdict is Verdict.FAILED_BEFORE:
            self.tally.comparison.missed_baseline += 1
        elif repeats or not failure.is_stale:
            outcome = again if repeats else failure.outcome
            bucket = self.groups.bucket_for(replace(failure, outcome=outcome), is_flaky=not repeats)
            bucket.add(replace(failure, outcome=outcome, is_stale=False))
            self.commit([bucket])
            if sum(finding.is_open for finding in self.groups.findings()) > MOST_OPEN_FINDINGS:
                raise BrokenEnvironmentError(f"{self.plan.out} has over {MOST_OPEN_FINDINGS} open findings")
        elif again.verdict.is_declined and not again.verdict.mends(failure.outcome.verdict):
            (bucket := self.groups.bucket_for(failure)).add_unchecked(failure)
            self.commit([bucket])
        self.commit()

    def reduced(self, bucket: Bucket, original: Failure, reduced: Failure, is_minimal: bool) -> None:
        bucket.add_reduced(original, reduced, is_minimal)
        self.commit([bucket])

    def postponed(self, bucket: Bucket, original: Failure, smaller: Failure) -> None:
        """The run's end cut its reduction short, so it goes on waiting."""
        bucket.waiting[bucket.waiting.index(original)] = smaller
        self.commit([bucket])

    def close(self, state: Literal["interrupted", "finished"]) -> None:
        """End the run. With the next commit, its news counts as told."""
        self._falls = falls(self.run, self._earlier, self.plan.families)
        self.commit(self.groups.buckets.values())
        self.run.state = state

    def commit(self, buckets: Collection[Bucket] = ()) -> None:
        run, buckets = self.run, list(dict.fromkeys([*buckets, *self._recounted]))
        self._recounted.clear()
        for bucket in buckets:
            bucket.count_explained(in_order=not self.plan.is_timed)
            for finding in bucket.findings:
                self._name(finding)
            self._changes["buckets", json.dumps([*astuple(bucket.signature), bucket.is_flaky])] = bucket
        run.figures = self.tally.as_json() | self._times()
        run.figures |= {"checked_before": self.checked_before, "steering": self.series.steering}
        run.figures |= {
            "unconfirmed": len(self.unconfirmed),
            "checked_less": self._falls,
            "aim": self.plan.aim,
        }
        run.figures |= {"harness_errors": list(map(str, self.folder.harness_errors))}
        self._changes |= {("runs", str(run.number)): run, ("series", run.series): self.series}
        self._store.save(run.identity.target, self._changes)
        self._changes.clear()
        for finding, entry in entries(self.plan.out, buckets, self.runs).items():
            save_finding(self.plan.out, finding, entry, self.runs[finding.failed_in].identity)

    def _name(self, finding: Finding) -> None:
        if not finding.name:
            taken = {other.name for other in self.groups.findings()}
            finding.name = self.folder.new_name(self.run.identity.target, finding, taken)
            finding.found_in = finding.failed_in = self.run.number

    @property
    def backlog(self) -> int:
        """Count the failures that wait to be confirmed or reduced."""
        buckets = self.groups.buckets.values()
        return len(self.confirmable) + sum(len(bucket.waiting) + bool(bucket.unreduced) for bucket in buckets)

    @property
    def news(self) -> int:
        """Count the findings that fail the run."""
        return sum(map(self.is_alarm, self.groups.findings()))

    def is_alarm(self, finding: Finding) -> bool:
        return is_alarm(finding, self.run)
