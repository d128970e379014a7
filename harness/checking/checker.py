"""Check cases one by one, safely: the compiler and the kernels run in a process of their own."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

from tilefuzz.harness.checking.baseline import beside, compared, insisted, with_divergence
from tilefuzz.harness.checking.blame import all_stages, blamed, stage_text
from tilefuzz.harness.checking.describe import differences_table
from tilefuzz.harness.checking.judge import Outcome, harness_error, judge_batch, with_options
from tilefuzz.harness.checking.worker import Identity, Worker, WorkerLostError
from tilefuzz.ir.case import Case, CaseError
from tilefuzz.ir.outcomes import NVRTC, PTXAS, BrokenEnvironmentError, Fault, Verdict
from tilefuzz.ir.parser import parse
from tilefuzz.ir.printer import print_case
from tilefuzz.ir.schedules import without_steps
from tilefuzz.oracles.expected import Expected, expect
from tilefuzz.targets.target import Report, Settings, Target, UsageError

# A small case takes well under a second. The margin is for a machine under load.
CASE_SECONDS = 120.0
# An outside compiler's runner has limits of its own, which have to come first.
ISOLATED_SECONDS = 1800.0
# A case gets its time limit once more for each so many loop steps, or characters of text.
WORK_PER_LIMIT = 20_000
CRASH_RETRIES = 5


class Checker:
    """Use it as a context manager, or call `close`. The process starts with the first case."""

    def __init__(
        self,
        settings: Settings | None = None,
        timeout: float | None = None,
        new_worker: Callable[[Settings], Worker] = Worker,
    ) -> None:
        self.worker = new_worker(settings or Settings())
        self.timeout = timeout or (ISOLATED_SECONDS if self.worker.target_class.is_isolated else CASE_SECONDS)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.worker.close()

    @property
    def identity(self) -> Identity:
        return self.worker.start()

    @property
    def cpu_seconds(self) -> float:
        """The CPU time of this process and the worker's together."""
        return time.process_time() + self.worker.cpu_seconds

    def check(self, case: Case, *, skip_refused: bool = False) -> Outcome:
        """Give the case its verdict and blame. Raises `CaseError` for an invalid case."""
        text, expected = print_case(case), expect(case)
        seconds = self.seconds_for(text, expected)
        try:
            return self.worker.call(seconds, check_text, text, expected, skip_refused)
        except WorkerLostError as lost:
            outcome = lost.outcome
        if self.worker.settings.baseline is None or not outcome.verdict.is_finding:
            return outcome
        try:
            return self.worker.call(seconds, held_to_baseline, text, expected, outcome)
        except WorkerLostError as lost:
            return beside(outcome, lost.outcome)

    def provoke_crash(self, case: Case, outcome: Outcome, is_as_before: Callable[[Outcome], bool]) -> Outcome:
        """Try a case that has crashed before. Corrupt memory need not kill a process always, or alike."""
        for _ in range(CRASH_RETRIES):
            if outcome.verdict not in (Verdict.PASS, Verdict.CRASH) or is_as_before(outcome):
                break
            self.worker.refresh()
            again = self.check(case)
            outcome = outcome if again.verdict is Verdict.PASS else again
        return outcome

    def seconds_for(self, text: str, expected: Sequence[Expected]) -> float:
        return self.timeout * (1 + (len(text) + sum(run.steps for run in expected)) // WORK_PER_LIMIT)

    def stages(self, case: Case) -> list[tuple[str, str]]:
        """Give each stage's name and text."""
        text = print_case(case)
        return self.worker.call(self.seconds_for(text, []), stage_texts, text)

    def source(self, case: Case) -> str:
        text = print_case(case)
        return self.worker.call(self.seconds_for(text, []), source_text, text)

    def export(self, case: Case, outcome: Outcome, stem: str, **told: Any) -> Mapping[str, str]:
        """Give the files for a failure. `told` has the fields of the report for what is known of it."""
        text = print_case(case)
        return self.worker.call(self.seconds_for(text, expect(case)), export_texts, text, outcome, stem, told)


def refused_steps(checker: Checker, case: Case) -> tuple[int, ...]:
    """Find the refused steps of a case that kills the worker, by putting them back one by one."""
    dropped: list[int] = []
    for position in range(len(case.schedule)):
        later = range(position + 1, len(case.schedule))
        head = replace(case, schedule=without_steps(case.schedule, [*dropped, *later]))
        if checker.check(head).verdict is Verdict.REFUSED:
            dropped.append(position)
    return tuple(dropped)


# The rest runs in the worker's process. Cases travel as text, which has no limit on depth as pickles do.


def received(target: Target, text: str) -> Case:
    case = with_options(parse(text), target.settings)
    try:
        target.check_options(case.options.get(target.name, {}))
    except UsageError as error:
        raise CaseError(f"options: {error}") from None
    return case


def check_text(
    target: Target, text: str, expected: Sequence[Expected], skip_refused: bool = False
) -> Outcome:
    case = received(target, text)
    outcomes = judge_batch(target, [case], [expected], skip_refused)
    (outcome,) = compared(target, [case], [expected], outcomes, skip_refused)
    accepted = replace(case, schedule=without_steps(case.schedule, outcome.skipped_steps))
    try:
        if target.baseline:
            outcome = insisted(target.baseline, accepted, expected, outcome)
        outcome = blamed(target, accepted, expected, outcome)
        if target.baseline and outcome.verdict.is_finding:
            outcome = with_divergence(target, target.baseline, accepted, outcome)
        return outcome
    except BrokenEnvironmentError:
        raise
    except Exception as error:
        return harness_error(error)


def held_to_baseline(target: Target, text: str, expected: Sequence[Expected], outcome: Outcome) -> Outcome:
    assert target.baseline
    return insisted(target.baseline, received(target, text), expected, outcome)


def stage_texts(target: Target, text: str) -> list[tuple[str, str]]:
    return [(stage.name, stage_text(stage)) for stage in all_stages(target, received(target, text))]


def source_text(target: Target, text: str) -> str:
    return target.source(received(target, text))


def export_texts(
    target: Target, text: str, outcome: Outcome, stem: str, told: Mapping[str, Any]
) -> dict[str, str]:
    from tilefuzz.targets.outside.export.plain_cuda import export_cuda

    case = received(target, text)
    fault = Fault(outcome.verdict, outcome.message, outcome.quote)
    table = differences_table(case, outcome.differences, shown=4, with_runs=len(case.inputs) > 1)
    report = Report(case, expect(case), fault, outcome.blame, outcome.seen_by[0], table, outcome.diff, **told)
    report = replace(report, had_gpu=outcome.device == "gpu", wrong=outcome.differences)
    program = target.cuda_program(case) if outcome.blame in (NVRTC, PTXAS) else None
    return export_cuda(report, stem, program) if program else dict(target.export(report, stem))
