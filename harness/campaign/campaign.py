"""Run a campaign: one thread for each worker takes the most urgent task, until none is left."""

import math
import shutil
import tempfile
import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from dataclasses import replace
from functools import partial
from pathlib import Path

from tilefuzz.harness.campaign import budget
from tilefuzz.harness.campaign.draw import MUTANTS, Draw
from tilefuzz.harness.campaign.explore import GUIDED, Pick, Record, explore, picked, record
from tilefuzz.harness.campaign.failures import Failure
from tilefuzz.harness.campaign.feedback import Feedback
from tilefuzz.harness.campaign.groups import KINDS, Bucket
from tilefuzz.harness.campaign.guided.guide import Guide
from tilefuzz.harness.campaign.history import Lesson, Replay, lessons, replays
from tilefuzz.harness.campaign.ledger import Ledger
from tilefuzz.harness.campaign.plan import Plan
from tilefuzz.harness.campaign.state import State
from tilefuzz.harness.campaign.store import Json, Store
from tilefuzz.harness.campaign.warm import WARM
from tilefuzz.harness.checking.checker import Checker, refused_steps
from tilefuzz.harness.checking.fingerprint import fingerprints
from tilefuzz.harness.checking.judge import harness_error, with_options
from tilefuzz.harness.checking.worker import START_SECONDS, ClosedError, WorkerLostError
from tilefuzz.harness.reduce.reducer import Reducer
from tilefuzz.ir.case import Case
from tilefuzz.ir.outcomes import BrokenEnvironmentError
from tilefuzz.ir.printer import print_case

# Confirming needs a fresh process, so it waits until the campaign has run for this many start-ups.
# A run that does not stop at its first finding waits longer as it goes on, up to a share of its time so far.
START_UPS_BETWEEN_CONFIRMATIONS, PATIENCE = (10, 50), 0.2
# The last part of a timed campaign goes to what may be new, if anything is.
CLOSING_SHARE = 0.15
# Of one job's time.
GUIDED_SHARE = 0.8
# A failure is seen only when its batch ends, and the first warm cases are the likeliest to fail.
WARM_BATCH = 4
LEAST_SCRATCH_BYTES = 64 * 2**20

Task = partial[None]


class Campaign:
    """The caller owns the store and the checkers, though a run's end closes the checkers."""

    def __init__(
        self,
        plan: Plan,
        store: Store,
        state: State,
        checkers: Sequence[Checker],
        corpus: dict[Path, Case],
        parents: Sequence[str],
    ) -> None:
        self.plan, self._checkers, self._parents = plan, checkers, parents
        self._guide = Guide(plan) if plan.is_guided else None
        identity, self._started = checkers[0].identity, time.monotonic()
        self._seconds_by_task = defaultdict[str, float](float)
        files, baseline_files = checkers[0].worker.call(START_SECONDS, fingerprints)
        self.ledger = Ledger(plan, store, state, identity, files, self._times, baseline_files)
        self._feedback, self._warm = Feedback(plan.aim) if plan.has_feedback else None, list(plan.warm_start)
        self._batch_size = checkers[0].worker.target_class.batch_size
        # One phase ends before the next begins, and the plan's time counts from the end of all.
        self._phases = deque[Iterator[Task]](
            [
                (partial(self._look_back, replay) for replay in list(replays(self.ledger))),
                (partial(self._look_back, lesson) for lesson in lessons(self.ledger, corpus)),
                self._rechecks(),
            ]
        )
        self._began = 0.0 if plan.counts_cpu else self._started
        self._lock = threading.RLock()
        self._batches = self.ledger.batches(self._batch_size)
        self._next_batch = next(self._batches, None)
        self._drawing: set[range] = set()
        self._reducing, self._postponed = set[Bucket](), set[Bucket]()
        self._confirmed_at = -math.inf
        self._is_confirming = self._is_guiding = self._has_drawn = self._is_over = False
        self._warm_cases_owed = 0
        self._budget, self._guiding_seconds = budget.Budget(plan, len(checkers)), 0.0
        self._running = 0

    @property
    def elapsed(self) -> float:
        """The seconds that the run has used, on the clock that the plan counts by."""
        return (self.cpu_seconds if self.plan.counts_cpu else time.monotonic()) - self._began

    @property
    def cpu_seconds(self) -> float:
        workers = sum(checker.worker.cpu_seconds for checker in self._checkers)
        return time.process_time() + workers + (self._guide.cpu_seconds if self._guide else 0)

    def _times(self) -> Json:
        return {
            "seconds": round(time.monotonic() - self._started, 2),
            "cpu_seconds": round(self.cpu_seconds, 2),
            "compiler_cpu_seconds": round(sum(c.worker.compiler_cpu_seconds for c in self._checkers), 2),
            "cpu_seconds_by_task": {name: round(spent, 2) for name, spent in self._seconds_by_task.items()},
        }

    def run(self, on_progress: Callable[[], None], on_end: Callable[[], None]) -> None:
        was_interrupted = False
        with ThreadPoolExecutor(len(self._checkers)) as threads:
            try:
                pending = {threads.submit(self._work, checker) for checker in self._checkers}
                while pending:
                    done, pending = wait(pending, timeout=0.25, return_when=FIRST_EXCEPTION)
                    for thread in done:
                        thread.result()
                    with self._lock:
                        on_progress()
            except KeyboardInterrupt:
                was_interrupted = True
            finally:
                on_end()
                self._is_over = True
                for checker in self._checkers:
                    checker.close()
                if self._guide:
                    self._guide.close()
        self.ledger.close("interrupted" if was_interrupted else "finished")

    def _work(self, checker: Checker) -> None:
        if checker.identity != self.ledger.run.identity:
            raise BrokenEnvironmentError(
                f"One job has {self.ledger.run.identity}, and another {checker.identity}."
            )
        while not self._is_over:
            with self._lock:
                task = self._next_task(checker)
                if task is None and not self._running:
                    return
                self._running += task is not None
            if task is None:
                time.sleep(0.05)
                continue
            began = checker.worker.cpu_seconds
            task(checker)
            with self._lock:
                self._seconds_by_task[task.func.__name__.lstrip("_")] += checker.worker.cpu_seconds - began
                self._running -= 1

    def _next_task(self, checker: Checker) -> Task | None:
        while self._phases:
            if looking_back := next(self._phases[0], None):
                return looking_back
            if self._running:
                return None
            self._phases.popleft()
        plan, ledger, elapsed = self.plan, self.ledger, self.elapsed
        has_enough = plan.stop_at_first and self._has_drawn and bool(ledger.news)
        if has_enough and ledger.run.is_gate:
            return self._first_reduction()
        has_time = elapsed < plan.seconds or not self._has_drawn
        may_draw = self._next_batch is not None and has_time and not has_enough
        is_closing = not may_draw or elapsed > plan.seconds * (1 - CLOSING_SHARE)
        if (ready := self._ready_to_confirm()) and not self._is_confirming and not self._is_overdue:
            least, most = (checker.worker.start_seconds * n for n in START_UPS_BETWEEN_CONFIRMATIONS)
            pause = least if plan.stop_at_first or is_closing else min(max(least, PATIENCE * elapsed), most)
            if not may_draw or elapsed - self._confirmed_at > (pause / 3 if is_closing else pause):
                self._is_confirming = True
                return partial(self._confirm, ready)
        if (bucket := ledger.groups.next_bucket(self._reducing | self._postponed)) and (
            bucket.unreduced or not has_enough
        ):
            is_urgent = ledger.groups.is_congested or (is_closing if bucket.may_have_news else not may_draw)
            if (seconds := self._budget.allowance(bucket, elapsed, is_urgent)) > 1:
                self._reducing.add(bucket)
                task = self._reduce if bucket.may_have_news else self._sample
                return partial(task, bucket, bucket.next_failure(not plan.is_timed), seconds)
        if not (may_draw and self._next_batch) or (self._has_drawn and ledger.groups.is_congested):
            return None
        if (
            self._guide
            and self._has_drawn
            and not self._is_guiding
            and self._guiding_seconds < GUIDED_SHARE * elapsed
        ):
            self._is_guiding = True
            return partial(self._follow, self._guide)
        # Once some case is on target, drawn cases take turns with the warm ones.
        takes_turns = self._feedback and self._feedback.leads and self._next_batch.stop < plan.cases
        if self._warm and (self._warm_cases_owed > 0 or not takes_turns):
            texts, self._warm = self._warm[:WARM_BATCH], self._warm[WARM_BATCH:]
            self._warm_cases_owed, self._has_drawn = self._warm_cases_owed - len(texts), True
            return partial(self._warm_up, texts)
        self._warm_cases_owed = self._batch_size
        batch, self._next_batch, self._has_drawn = self._next_batch, next(self._batches, None), True
        self._drawing.add(batch)
        draw = ledger.draw.with_parents(batch, self._parents)
        return partial(self._explore, self._feedback.steered(draw, batch) if self._feedback else draw, batch)

    def _first_reduction(self) -> Task | None:
        """A gate has its answer once one finding is reduced."""
        buckets = [
            b for b in self.ledger.groups.buckets.values() if any(map(self.ledger.is_alarm, b.findings))
        ]
        bucket = min(buckets, key=lambda bucket: KINDS.index(bucket.signature.kind))
        if self._reducing or not all(each.unreduced for each in buckets):
            return None
        self._reducing.add(bucket)
        return partial(self._reduce, bucket, bucket.next_failure(in_order=True), budget.MOST_SECONDS)

    @property
    def _is_overdue(self) -> bool:
        """A run that fails anyway need not confirm failure after failure, each of which may be a hang."""
        end = (0 if self.plan.stop_at_first else self.plan.seconds) + budget.GRACE_SECONDS
        is_decided = self.plan.stop_at_first and self.ledger.run.is_gate
        return (is_decided or self.elapsed > end) and bool(self.ledger.news)

    def _rechecks(self) -> Iterator[Task]:
        """Run the kept cases again. Once one has failed, they get no more time than the plan has."""
        due, began = self.ledger.passing.due(), time.monotonic()
        for start in range(0, len(due), self._batch_size):
            is_late = self.plan.stop_at_first or time.monotonic() - began > max(
                self.plan.seconds, budget.GRACE_SECONDS
            )
            if is_late and any(failure.passed_before for failure in self.ledger.confirmable):
                return
            yield partial(self._recheck, due[start : start + self._batch_size])

    def _ready_to_confirm(self) -> list[Failure]:
        """Failures go in the order of the cases, so that findings do not depend on which job was quicker."""
        first_missing = min((batch.start for batch in self._drawing), default=math.inf)
        ready = (failure for failure in self.ledger.confirmable if failure.origin.index < first_missing)
        return sorted(ready, key=lambda failure: failure.origin.index)

    def _look_back(self, step: Replay | Lesson, checker: Checker) -> None:
        tried = step.check(checker)
        with self._lock:
            step.record(tried)
            self._began += self.elapsed

    def _recheck(self, keys: Sequence[str], checker: Checker) -> None:
        texts = [self.ledger.passing.kept[key].text for key in keys]
        records = self._records(self.ledger.draw, texts, checker, skip_refused=False)
        with self._lock:
            self.ledger.rechecked(keys, records)
            self._began += 0 if self._has_drawn else self.elapsed

    def _warm_up(self, texts: Sequence[str], checker: Checker) -> None:
        records = self._records(self.ledger.draw, texts, checker)
        with self._lock:
            self._checked([replace(record, family=WARM) for record in records])

    def _explore(self, draw: Draw, batch: range, checker: Checker) -> None:
        records = self._records(draw, batch, checker)
        with self._lock:
            self._checked(records, batch)
            self._drawing.remove(batch)

    def _checked(self, records: Sequence[Record], batch: range | None = None) -> None:
        self.ledger.checked(records, batch)
        if self._feedback:
            for each in records:
                self._feedback.learn(each, is_mutant=each.family == MUTANTS)

    def _follow(self, guide: Guide, checker: Checker) -> None:
        began = self.elapsed
        found = guide.advance(checker.worker.target_class.batch_size, checker.timeout)
        records = self._records(self.ledger.draw, list(dict.fromkeys(found.novel + found.suspect)), checker)
        records += [Record(-1, GUIDED, error) for error in found.errors]
        with self._lock:
            for text in found.novel:
                self.ledger.folder.keep_case(text)
            self.ledger.tally.interpreted += found.tried
            self.ledger.tally.guide_restarts += found.was_fatal
            self.ledger.checked(records)
            self._guiding_seconds, self._is_guiding = self._guiding_seconds + self.elapsed - began, False

    def _records(
        self, draw: Draw, picks: Sequence[Pick], checker: Checker, skip_refused: bool = True
    ) -> list[Record]:
        try:
            return checker.worker.call(checker.timeout, explore, draw, picks, skip_refused) if picks else []
        except WorkerLostError as lost:
            if len(picks) > 1:
                return [
                    found for pick in picks for found in self._records(draw, [pick], checker, skip_refused)
                ]
            index, family, case = picked(draw, picks[0], checker.worker.target_class)
            case = with_options(case, self.plan.settings)
            refused = refused_steps(checker, case) if skip_refused else ()
            return [record(index, family, case, replace(lost.outcome, skipped_steps=refused))]

    def _confirm(self, failures: Sequence[Failure], checker: Checker) -> None:
        checker.worker.refresh()
        for failure in failures:
            again = checker.check(failure.case)
            # A compiler with no room for its files fails in all manner of ways.
            if shutil.disk_usage(tempfile.gettempdir()).free < LEAST_SCRATCH_BYTES:
                raise BrokenEnvironmentError(f"The disk that holds {tempfile.gettempdir()} is nearly full.")
            with self._lock:
                self.ledger.confirmed(failure, again)
                if self._is_overdue:
                    break
        with self._lock:
            self._confirmed_at, self._is_confirming = self.elapsed, False
            if any(f.passed_before for f in failures) and not self.ledger.news and self.ledger.passing.due():
                # What cut the rechecks short was no news. The empty phase lets running tasks end first.
                self._phases += [iter(()), self._rechecks()]

    def _sample(self, bucket: Bucket, failure: Failure, seconds: float, checker: Checker) -> None:
        self._reduce(bucket, failure, seconds, checker, is_sample=True)

    def _reduce(
        self, bucket: Bucket, failure: Failure, seconds: float, checker: Checker, is_sample: bool = False
    ) -> None:
        # With no time to keep to, a reduction should get as far on a busy machine as on an idle one.
        is_by_cpu = self.plan.counts_cpu or not self.plan.is_timed
        clock: Callable[[], float] = (lambda: checker.cpu_seconds) if is_by_cpu else time.monotonic
        began = clock()
        with self._lock:
            avoids, is_repeat = bucket.look_alikes(failure), bucket.repeats(failure)
        # Only a case with the same verdict can stand for later failures.
        reducer = Reducer(
            checker, failure.case, failure.outcome, clock, avoids, keeps_verdict=True, is_repeat=is_repeat
        )
        try:
            reducer.run(seconds)
        except (ClosedError, BrokenEnvironmentError):
            raise
        except Exception as error:  # A slip in the reducer must not end the night.
            with self._lock:
                self.ledger.harness_error(harness_error(error), failure.text)
        with self._lock:
            self._budget.spend(clock() - began, is_sample)
            reduced = replace(failure, text=print_case(reducer.case), outcome=reducer.outcome)
            if not reducer.is_minimal and seconds < budget.LEAST_SECONDS and failure in bucket.waiting:
                self.ledger.postponed(bucket, failure, reduced)
                # A sample has no time left, but its bucket may yet get a failure that has.
                self._postponed.update([] if is_sample else [bucket])
            else:
                self.ledger.reduced(bucket, failure, reduced, reducer.is_minimal)
            self._reducing.remove(bucket)
