"""Run a campaign: one thread for each worker takes the most urgent task, until none is left."""

import math
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from tilefuzz.harness.campaign.explore import Draw, Record, explore, record
from tilefuzz.harness.campaign.folder import Folder
from tilefuzz.harness.campaign.groups import Bucket, Failure, Groups
from tilefuzz.harness.campaign.tally import Tally
from tilefuzz.harness.checker import Checker
from tilefuzz.harness.judge import harness_error, with_options
from tilefuzz.harness.reduce.reducer import Reducer
from tilefuzz.harness.worker import ClosedError, WorkerLostError
from tilefuzz.ir.outcomes import BrokenEnvironmentError, Verdict
from tilefuzz.ir.parser import parse
from tilefuzz.targets.target import Settings

# One reduction gets a fiftieth of the campaign, within these bounds.
REDUCTION_SECONDS = (20.0, 60.0)
# A reduction starts only while reductions have had less than this of the time: a cause's first, and the rest.
FIRST_SHARE, LATER_SHARE = 0.6, 0.35
# Confirming needs a fresh process, so it waits until the campaign has run for this many start-ups.
START_UPS_BETWEEN_CONFIRMATIONS = 10
# The last part of a timed campaign goes to what is waiting, if anything is.
CLOSING_SHARE = 0.15
# First reductions may run so long past the end.
GRACE_SECONDS = 20.0

Task = Callable[[Checker], None]


@dataclass(frozen=True)
class Plan:
    settings: Settings
    draw: Draw
    out: Path
    jobs: int = 1
    seconds: float = math.inf
    cases: float = math.inf
    # Whether `seconds` is CPU time, which is the same on a busy machine as on an idle one.
    counts_cpu: bool = False
    # Draw no more once a case has failed.
    stop_at_first: bool = False


class Campaign:
    def __init__(self, plan: Plan) -> None:
        self.plan, self.tally, self.groups = plan, Tally(), Groups()
        self.was_interrupted = False
        self._checkers = [Checker(replace(plan.settings, gpu_index=job)) for job in range(plan.jobs)]
        self._lock = threading.RLock()
        self._next_index = 0
        self._unconfirmed: list[Failure] = []
        self._confirmed_at = -math.inf
        self._is_confirming = False
        self._reducing_seconds = 0.0
        self._running = 0
        self._is_over = False
        try:
            self.identity = self._checkers[0].identity
        except BaseException:
            self.close()
            raise
        self.folder = Folder(plan.out, self.identity, plan.draw, plan.settings.plants)
        self._began = time.monotonic()

    @property
    def elapsed(self) -> float:
        """On the clock that the plan counts by."""
        return self.cpu_seconds if self.plan.counts_cpu else time.monotonic() - self._began

    @property
    def cpu_seconds(self) -> float:
        return time.process_time() + sum(checker.worker.cpu_seconds for checker in self._checkers)

    def run(self, on_progress: Callable[[], None] = lambda: None) -> None:
        """On an interrupt, all that was found so far is saved, confirmed or not."""
        with ThreadPoolExecutor(self.plan.jobs) as threads:
            try:
                pending = {threads.submit(self._work, checker) for checker in self._checkers}
                while pending:
                    done, pending = wait(pending, timeout=0.25, return_when=FIRST_EXCEPTION)
                    for thread in done:
                        thread.result()
                    with self._lock:
                        on_progress()
            except KeyboardInterrupt:
                self.was_interrupted = True
            finally:
                self.close()
                threads.shutdown()
                for failure in self._unconfirmed:
                    self.groups.add(replace(failure, is_confirmed=False))
                self.folder.save_findings(self.groups.findings())

    def close(self) -> None:
        self._is_over = True
        for checker in self._checkers:
            checker.close()

    def summary(self) -> dict[str, Any]:
        compiler = sum(checker.worker.compiler_cpu_seconds for checker in self._checkers)
        return {
            **vars(self.identity),
            "seed": self.plan.draw.seed,
            **self.tally.as_json(),
            "findings": self.folder.entries,
            "harness_errors": list(map(str, self.folder.harness_errors)),
            "interrupted": self.was_interrupted,
            "seconds": round(time.monotonic() - self._began, 2),
            "cpu_seconds": round(self.cpu_seconds, 2),
            "compiler_cpu_seconds": round(compiler, 2),
        }

    def _work(self, checker: Checker) -> None:
        while not self._is_over:
            with self._lock:
                task = self._next_task(checker)
                if task is None and not self._running:
                    return
                self._running += task is not None
            if task is None:
                time.sleep(0.05)
                continue
            task(checker)
            with self._lock:
                self._running -= 1

    def _next_task(self, checker: Checker) -> Task | None:
        plan, elapsed = self.plan, self.elapsed
        has_failed = any(verdict.is_finding for verdict in self.tally.verdicts)
        has_enough = plan.stop_at_first and has_failed
        has_time = elapsed < plan.seconds or not self._next_index
        may_draw = self._next_index < plan.cases and has_time and not has_enough
        is_closing = not may_draw or elapsed > plan.seconds * (1 - CLOSING_SHARE)
        if self._unconfirmed and not self._is_confirming:
            pause = checker.worker.start_seconds * START_UPS_BETWEEN_CONFIRMATIONS
            if not may_draw or elapsed - self._confirmed_at > (pause / 3 if is_closing else pause):
                self._is_confirming = True
                return partial(self._confirm, list(self._unconfirmed))
        if (bucket := self.groups.next_bucket()) and not (has_enough and bucket.reductions):
            seconds = self._reduction_seconds(not bucket.reductions, is_closing)
            if seconds > 1:
                bucket.is_busy = True
                return partial(self._reduce, bucket, bucket.next_failure(), seconds)
        if not may_draw:
            return None
        start = self._next_index
        self._next_index = int(min(start + checker.worker.target_class.batch_size, plan.cases))
        return partial(self._explore, range(start, self._next_index))

    def _reduction_seconds(self, is_first: bool, is_closing: bool) -> float:
        plan, elapsed = self.plan, self.elapsed
        spent = elapsed * (1 if plan.counts_cpu else plan.jobs)
        if not is_closing and self._reducing_seconds >= (FIRST_SHARE if is_first else LATER_SHARE) * spent:
            return 0
        least, most = REDUCTION_SECONDS
        return min(max(least, plan.seconds / 50), most, plan.seconds + GRACE_SECONDS * is_first - elapsed)

    def _explore(self, indices: Sequence[int], checker: Checker) -> None:
        draw = self.plan.draw
        try:
            records = checker.worker.call(checker.timeout, explore, draw, indices)
        except WorkerLostError as lost:
            if len(indices) > 1:
                for index in indices:
                    self._explore([index], checker)
                return
            case = draw.case(indices[0], checker.worker.target_class)
            records = [record(indices[0], with_options(case, self.plan.settings), lost.outcome)]
        with self._lock:
            for found in records:
                self._count(found)

    def _count(self, found: Record) -> None:
        self.tally.add(self.plan.draw.family(found.index), found)
        if found.outcome.verdict is Verdict.HARNESS_ERROR:
            self.folder.save_harness_error(found)
        elif found.outcome.verdict.is_finding:
            self._unconfirmed.append(Failure(found.index, parse(found.text), found.outcome, self.cpu_seconds))

    def _confirm(self, failures: Sequence[Failure], checker: Checker) -> None:
        checker.worker.stop()
        for failure in failures:
            again = checker.check(failure.case)
            repeats = again.verdict.kind == failure.outcome.verdict.kind
            with self._lock:
                if again.verdict is Verdict.HARNESS_ERROR:
                    self.folder.save_harness_error(record(failure.index, failure.case, again))
                self.groups.add(
                    replace(failure, outcome=again) if repeats else replace(failure, is_flaky=True)
                )
                self._unconfirmed.remove(failure)
        with self._lock:
            self._confirmed_at, self._is_confirming = self.elapsed, False
            self.folder.save_findings(self.groups.findings())

    def _reduce(self, bucket: Bucket, failure: Failure, seconds: float, checker: Checker) -> None:
        clock = (lambda: checker.cpu_seconds) if self.plan.counts_cpu else time.monotonic
        began = clock()
        reducer = Reducer(checker, failure.case, failure.outcome, clock)
        try:
            reducer.run(seconds)
        except (ClosedError, BrokenEnvironmentError):
            raise
        except Exception as error:  # A slip in the reducer must not end the night.
            with self._lock:
                self.folder.save_harness_error(record(failure.index, failure.case, harness_error(error)))
        with self._lock:
            self._reducing_seconds += clock() - began
            reduced = replace(failure, case=reducer.case, outcome=reducer.outcome)
            bucket.add_reduced(failure, reduced, reducer.is_minimal)
            bucket.is_busy = False
            self.folder.save_findings(self.groups.findings())
