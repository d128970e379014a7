"""`check`, `reduce` and `export`: the commands that look at given cases."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from tilefuzz.harness.checker import Checker
from tilefuzz.harness.commands.output import Exit, say, say_json, tell_bad_case, warn
from tilefuzz.harness.corpus import case_files, fails_run
from tilefuzz.harness.describe import describe, outcome_json, requoted
from tilefuzz.harness.judge import Outcome, with_options
from tilefuzz.harness.reduce.reducer import Reducer
from tilefuzz.harness.worker import WorkerLostError
from tilefuzz.ir.case import BadCaseError, Case, naming
from tilefuzz.ir.outcomes import Verdict
from tilefuzz.ir.parser import read_case
from tilefuzz.ir.printer import print_case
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
            if as_json:
                extra = {"programs": [{"name": name, "text": text} for name, text in shown]} if shown else {}
                say_json({"case": str(file), **vars(identity), **outcome_json(outcome), **extra})
            else:
                for name, text in shown:
                    say(f"# ---- {name}\n{text.rstrip()}\n")
                say(f"{file} ({identity}): {describe(case, outcome)}")
            checked += outcome.verdict.is_checked
            if outcome.verdict is Verdict.HARNESS_ERROR:
                status = Exit.BROKEN
            elif fails_run(settings.target, outcome):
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


def reduce(file: Path, settings: Settings, seconds: float, as_json: bool) -> Exit:
    with Checker(settings) as checker:
        case, outcome = failing_file(checker, file, "reduce")
        reducer = Reducer(checker, case, outcome)
        try:
            reducer.run(seconds)
        except KeyboardInterrupt:
            warn("Interrupted; checking the best case so far.")
            checker.worker.stop()
            reducer.settle()
        text = print_case(replace(reducer.case, doc=requoted(case.doc, reducer.outcome)))
        if as_json:
            facts = {"text": text, "minimal": reducer.is_minimal, "cpu_seconds": checker.cpu_seconds}
            say_json({"case": str(file), **vars(checker.identity), **outcome_json(reducer.outcome), **facts})
        else:
            say(text.rstrip())
            warn(f"{reducer.outcome} ({checker.identity})")
    if not reducer.is_minimal:
        warn("The reduction did not finish, so a smaller case may exist.")
    return Exit.NOTHING_NEW


def export(file: Path, settings: Settings, out: Path, as_json: bool) -> Exit:
    with Checker(settings) as checker:
        case, outcome = failing_file(checker, file, "export")
        texts = checker.export(case, outcome, re.sub(r"\W", "_", file.stem, flags=re.ASCII))
    files = {out / name: text for name, text in texts.items()}
    for path, text in files.items():
        if path.exists() and path.read_bytes() != text.encode():
            raise UsageError(f"{path} exists with other contents; remove it, or choose another --out")
    out.mkdir(parents=True, exist_ok=True)
    for path, text in files.items():
        path.write_bytes(text.encode())
    if as_json:
        say_json({"case": str(file), "files": list(map(str, files))})
    else:
        say("\n".join(map(str, files)))
    return Exit.NOTHING_NEW
