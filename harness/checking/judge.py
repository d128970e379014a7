"""Give cases their verdicts: run them on a target, and hold all that comes back to the right answer."""

import traceback
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress, islice

from tilefuzz.harness.checking.emitted import checksum, kinds_in
from tilefuzz.harness.checking.masks import packed
from tilefuzz.ir.case import Case, Options
from tilefuzz.ir.outcomes import NOWHERE, BrokenEnvironmentError, Fault, Observation, Verdict
from tilefuzz.oracles.allocation import judge_cache
from tilefuzz.oracles.compare import Difference, differences, judge_runs, observe_stage, wrong_elements
from tilefuzz.oracles.expected import Expected
from tilefuzz.targets.registry import target_class
from tilefuzz.targets.target import Result, Settings, Target, UsageError

# These two are our own code, and could be wrong themselves.
SIMULATED = ("emulator", "stage")
DIFFERENCES_KEPT = 1000
STAGE_IS_RIGHT = ", and its last stage is right"


@dataclass(frozen=True)
class Outcome:
    """What a case earned."""

    verdict: Verdict
    message: str = ""
    # The faulty PTX or statement, or the traceback of a harness error.
    quote: str = ""
    device: str = ""
    # Of "gpu", "cpu", "emulator", "stage", and "compiler" for a build that failed.
    seen_by: tuple[str, ...] = ()
    blame: str = ""
    # Across the guilty stage.
    diff: str = ""
    differences: tuple[Difference, ...] = ()
    # For each buffer, in the run of the first difference: all its wrong elements, as `packed` writes them.
    wrong_masks: tuple[str, ...] = ()
    skipped_steps: tuple[int, ...] = ()
    changed_by: tuple[str, ...] = ()
    watched: tuple[str, ...] = ()
    # For a pass, the kinds of instruction and operation that were emitted.
    kinds: tuple[str, ...] = ()
    # The last stage, where only our own code saw the fault and nothing narrower shows it.
    listing: str = ""
    # Of the emitted code, or 0 if there is none.
    checksum: int = 0
    # The verdict that the baseline gave the case, if it had it, and all of the first line that told of it.
    baseline_verdict: str = ""
    baseline_message: str = ""
    # Whether the baseline emitted other code.
    differs: bool = False
    # For a finding, the first stage at which the two builds differ, and the diff from the baseline's to this.
    diverges_at: str = ""
    divergence: str = ""

    @property
    def is_fixed(self) -> bool:
        """Whether the baseline has a failure that this outcome mends."""
        old = Verdict(self.baseline_verdict or Verdict.PASS)
        return old.is_finding and not self.verdict.is_finding and self.verdict.mends(old)

    @property
    def is_only_simulated(self) -> bool:
        return bool(self.seen_by) and set(self.seen_by) <= set(SIMULATED)

    @property
    def is_only_in_stage(self) -> bool:
        return self.seen_by == ("stage",)

    def __str__(self) -> str:
        blame = f" in {self.blame}" if self.blame else ""
        return f"{self.verdict}{blame}" + (f": {self.message}" if self.message else "")


STRAINED = Outcome(
    Verdict.UNSUPPORTED, "a loop comes so near the end of its type that counting could overflow"
)


def harness_error(error: BaseException) -> Outcome:
    trace = "".join(traceback.format_exception(error))
    return Outcome(Verdict.HARNESS_ERROR, f"{type(error).__name__}: {error}", trace)


def stored_options(settings: Settings) -> Options:
    """Give the user's options that bear on a case, and not on this machine."""
    local = target_class(settings.target).local_options
    return {key: value for key, value in settings.options.items() if key not in local}


def with_options(case: Case, settings: Settings) -> Case:
    """The case with the user's options written in, so that a stored finding repeats without them."""
    own = {**case.options.get(settings.target, {}), **stored_options(settings)}
    return replace(case, options={**case.options, settings.target: own}) if own else case


def misfit(target: Target, case: Case, expected: Sequence[Expected]) -> Outcome | None:
    """Give the outcome of a case that the target must not be given, or None for any other."""
    if lacking := target.profile.lacks(case.kernel):
        return Outcome(Verdict.UNSUPPORTED, f"{target.name} takes no {lacking}")
    return (
        STRAINED if not target.counts_exactly and any(run.counter_may_overflow for run in expected) else None
    )


def judge_batch(
    target: Target, cases: Sequence[Case], answers: Sequence[Sequence[Expected]], skip_refused: bool = False
) -> list[Outcome]:
    """An error of ours costs only the case that provokes it."""
    misfits = [misfit(target, case, runs) for case, runs in zip(cases, answers, strict=True)]
    fits = [outcome is None for outcome in misfits]
    try:
        results = iter(
            target.run(list(compress(cases, fits)), skip_refused=skip_refused) if any(fits) else []
        )
        return [outcome or judge(runs, next(results)) for runs, outcome in zip(answers, misfits, strict=True)]
    except (BrokenEnvironmentError, UsageError):
        raise
    except Exception as error:
        if len(cases) == 1:
            return [harness_error(error)]
    pairs = zip(cases, answers, strict=True)
    return [judge_batch(target, [case], [expected], skip_refused)[0] for case, expected in pairs]


def judge(expected: Sequence[Expected], result: Result) -> Outcome:
    passed = Outcome(Verdict.PASS, device=result.device, skipped_steps=result.skipped_steps)
    passed = replace(passed, changed_by=result.changed_by, watched=result.watched, checksum=checksum(result))
    if result.fault:
        seen_by = ("compiler",) if result.fault.verdict.is_finding else ()
        return replace(earned(passed, result.fault), blame=result.failed_in, seen_by=seen_by)
    has_run = result.device != NOWHERE
    witnesses: dict[str, Sequence[Observation]] = {result.device: result.observations} if has_run else {}
    if result.last_stage and result.last_stage.kernel:
        witnesses["stage"] = observe_stage(expected, result.last_stage.kernel)
    faults = {witness: judge_runs(expected, observations) for witness, observations in witnesses.items()}
    findings = {witness: fault for witness, fault in faults.items() if fault and fault.verdict.is_finding}
    if findings:
        # A kernel that dies is only a symptom of what the stage shows.
        cause = min(findings.values(), key=lambda fault: (fault.verdict.kind == "error", fault.verdict.rank))
        return with_differences(
            replace(earned(passed, cause), seen_by=tuple(findings)), expected, witnesses[next(iter(findings))]
        )
    if not has_run:
        stage = STAGE_IS_RIGHT if faults.get("stage", True) is None else ""
        return replace(passed, verdict=Verdict.COMPILED, message=f"nothing here can run the kernel{stage}")
    if unchecked := faults[result.device]:
        return earned(passed, unchecked)
    for cache in result.caches:
        if fault := judge_cache(cache):
            return replace(earned(passed, fault), blame=cache.step, seen_by=("stage",))
    return replace(passed, kinds=kinds_in(result))


def with_differences(
    outcome: Outcome, expected: Sequence[Expected], observed: Sequence[Observation]
) -> Outcome:
    wrong = tuple(islice(differences(expected, observed), DIFFERENCES_KEPT))
    if not wrong:
        return outcome
    right, actual = expected[wrong[0].run - 1], observed[wrong[0].run - 1].buffers
    masks = (
        packed(wrong_elements(right, name, actual.get(name, right.buffers[name]))) for name in right.buffers
    )
    return replace(outcome, differences=wrong, wrong_masks=tuple(masks))


def earned(outcome: Outcome, fault: Fault) -> Outcome:
    return replace(outcome, verdict=fault.verdict, message=fault.message, quote=fault.quote)
