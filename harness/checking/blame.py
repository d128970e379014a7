"""Name the schedule step or pass after which a program goes wrong, by interpreting each stage."""

import difflib
from collections.abc import Iterator, Sequence
from dataclasses import replace

from tilefuzz.harness.checking.judge import Outcome, judge
from tilefuzz.ir.case import Case
from tilefuzz.ir.outcomes import CODEGEN, NVRTC, PTXAS, Verdict
from tilefuzz.ir.printer import print_kernel
from tilefuzz.oracles.compare import judge_stage
from tilefuzz.oracles.evaluator import Traps
from tilefuzz.oracles.expected import Expected
from tilefuzz.targets.target import Stage, Target

RANGE = ".."


def covers(recorded: str, blame: str) -> bool:
    """Tell whether a blame is the recorded one. `codegen`, or no blame, covers NVIDIA's tools too."""
    return recorded == blame or (blame in (NVRTC, PTXAS) and recorded.rpartition(RANGE)[2] in (CODEGEN, ""))


def all_stages(target: Target, case: Case) -> Iterator[Stage]:
    yield Stage("source", case.kernel)
    yield from target.stages(case)


def verdict_of(stage: Stage, expected: Sequence[Expected], traps: Traps = "nothing") -> Verdict:
    """A stage that cannot be read or interpreted earns a verdict that is not `is_checked`."""
    if stage.kernel is None:
        return Verdict.UNSUPPORTED
    fault = None if stage.kernel.level == "source" else judge_stage(expected, stage.kernel, traps)
    return fault.verdict if fault else Verdict.PASS


def blamed(target: Target, case: Case, expected: Sequence[Expected], outcome: Outcome) -> Outcome:
    """The outcome with its blame, and the diff across the guilty stage."""
    was_not_built = "compiler" in outcome.seen_by or outcome.verdict is Verdict.NEWLY_DECLINED
    if was_not_built or not outcome.verdict.is_finding:
        return outcome
    stages = list(all_stages(target, case))
    if outcome.verdict is Verdict.OVER_ALLOCATION:
        steps = [n for n, stage in enumerate(stages) if stage.name == outcome.blame]
        return replace(outcome, diff="".join(diff(stages[n - 1], stages[n]) for n in steps))
    # From the end, since a stage that a later one puts right again is not why the kernel fails.
    wrong, trapped = len(stages), outcome.verdict is Verdict.CRASH and "SIGFPE" in outcome.message
    for right in reversed(range(len(stages))):
        verdict = verdict_of(stages[right], expected, "division" if trapped else "nothing")
        if verdict is Verdict.PASS:
            break
        wrong = right if verdict.is_finding else wrong
    if wrong == len(stages):
        if outcome.is_only_simulated and not outcome.quote:
            outcome = replace(outcome, listing=stage_text(stages[-1]))
        cure = target.explain(case, lambda result: judge(expected, result).verdict is Verdict.PASS)
        if cure:
            return replace(outcome, blame=cure)
    names = [*(stage.name for stage in stages), CODEGEN]
    blame = names[wrong] if wrong == right + 1 else f"{names[right + 1]}{RANGE}{names[wrong]}"
    return replace(
        outcome, blame=blame, diff=diff(stages[right], stages[wrong]) if wrong < len(stages) else ""
    )


def goes_wrong_in(
    target: Target, case: Case, expected: Sequence[Expected], name: str, verdict: Verdict | None
) -> bool:
    """Tell whether a stage called `name` is wrong after a right one, and in the way of `verdict` if given.

    It compiles no further than it must.
    """
    steps = [step.op for step in case.schedule]
    stages = all_stages(target, case)
    before = next(stages)
    for stage in stages:
        if stage.name == name:
            if (earned := verdict_of(stage, expected)).is_finding:
                return verdict in (None, earned) and verdict_of(before, expected) is Verdict.PASS
            if name in steps:
                steps.remove(name)
                if name not in steps:
                    break
        before = stage
    return False


def stage_text(stage: Stage) -> str:
    return stage.text or (print_kernel(stage.kernel) if stage.kernel else "")


def diff(before: Stage, after: Stage) -> str:
    if not (before.text and after.text):
        before, after = replace(before, text=""), replace(after, text="")
    old, new = (stage_text(stage).splitlines() for stage in (before, after))
    lines = difflib.unified_diff(old, new, f"before {after.name}", f"after {after.name}", lineterm="", n=6)
    return "".join(f"{line}\n" for line in lines)
