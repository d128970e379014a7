"""`check`: give each case its verdict and blame."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from tilefuzz.harness.campaign.precedents import precedent
from tilefuzz.harness.checking.checker import Checker
from tilefuzz.harness.checking.corpus import case_files, fails_run
from tilefuzz.harness.checking.describe import describe, outcome_json
from tilefuzz.harness.checking.judge import Outcome, with_options
from tilefuzz.harness.checking.worker import WorkerLostError
from tilefuzz.harness.commands.output import Exit, say, say_json, tell_bad_case, warn
from tilefuzz.ir.case import BadCaseError, Case, naming
from tilefuzz.ir.outcomes import Verdict
from tilefuzz.ir.parser import read_case
from tilefuzz.targets.registry import target_names
from tilefuzz.targets.target import Settings, UsageError


def checked_file(checker: Checker, file: Path) -> tuple[Case, Outcome]:
    with naming(file):
        case = with_options(read_case(file), checker.worker.settings)
        return case, checker.check(case)


def check(paths: Sequence[Path], settings: Settings, stages: bool, source: bool, as_json: bool) -> Exit:
    status, checked, targets = Exit.NOTHING_NEW, 0, target_names()
    with Checker(settings) as checker:
        for file in case_files(paths):
            try:
                case, outcome = checked_file(checker, file)
            except BadCaseError as error:
                tell_bad_case(file, error, as_json)
                status = max(status, Exit.BAD_INPUT)
                continue
            # No error, since it may be another package's target that is not installed here.
            for name in sorted(case.options.keys() - targets):
                warn(f"{file}: there is no target {name!r} here, so its options are ignored")
            shown = programs(checker, case, outcome, stages, source)
            identity = replace(checker.identity, device=outcome.device or checker.identity.device)
            like = precedent(case, outcome, identity)
            if as_json:
                extra: dict[str, object] = {"precedent": vars(like)} if like else {}
                extra |= {"programs": [{"name": name, "text": text} for name, text in shown]} if shown else {}
                say_json({"case": str(file), **vars(identity), **outcome_json(outcome), **extra})
            else:
                for name, text in shown:
                    say(f"# ---- {name}\n{text.rstrip()}\n")
                say(f"{file} ({identity}): {describe(case, outcome)}" + (f"\n\n    {like}" if like else ""))
            checked += outcome.verdict.is_answered
            if outcome.verdict is Verdict.HARNESS_ERROR:
                status = Exit.BROKEN
            elif fails_run(settings.target, outcome) and not (
                like and like.intended and not identity.baseline
            ):
                status = max(status, Exit.FINDING)
    if not checked and not status:
        warn("Nothing could be checked.")
    return status if checked or status else Exit.BROKEN


def programs(
    checker: Checker, case: Case, outcome: Outcome, stages: bool, source: bool
) -> list[tuple[str, str]]:
    shown = []
    if outcome.verdict is not Verdict.UNSUPPORTED or outcome.device:
        try:
            shown += checker.stages(case) if stages else []
            shown += [("emitted source", checker.source(case))] if source else []
        except WorkerLostError as lost:
            warn(f"No more can be shown: {lost}")
    return shown


def failing_file(checker: Checker, file: Path, purpose: str) -> tuple[Case, Outcome]:
    case, outcome = checked_file(checker, file)
    if outcome.verdict is Verdict.HARNESS_ERROR:
        raise WorkerLostError(outcome)
    if not outcome.verdict.is_finding:
        raise UsageError(
            f"{file} earns `{outcome}` with {checker.identity}, so there is nothing to {purpose}"
        )
    return case, outcome
