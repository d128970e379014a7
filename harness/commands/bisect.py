"""`check --bisect`: judge one commit of a compiler for `git bisect run`."""

from collections.abc import Callable, Sequence
from pathlib import Path

from tilefuzz.harness.checking.checker import Checker
from tilefuzz.harness.checking.corpus import case_files
from tilefuzz.harness.checking.judge import Outcome
from tilefuzz.harness.commands.output import say, warn
from tilefuzz.ir.case import BadCaseError, naming
from tilefuzz.ir.outcomes import BrokenEnvironmentError, Verdict
from tilefuzz.ir.parser import read_case
from tilefuzz.targets.target import Settings, UsageError

# Git takes every other status below 128 for a bad commit, so no mistake may end in one.
GOOD, BAD, SKIP, ABORT = 0, 1, 125, 128


def bisect_step(paths: Sequence[Path], settings: Callable[[], Settings], sought: str | None) -> int:
    try:
        kinds = {verdict.kind for verdict in Verdict if verdict.is_finding and sought in (None, verdict)}
        if not kinds:
            raise UsageError(f"{sought!r} is not the verdict of a finding")
        verdicts = [outcome.verdict for outcome in outcomes(paths, settings())]
    except (UsageError, BadCaseError) as error:
        warn(f"tilefuzz: {error}")
        return ABORT
    except Exception as error:
        cause = error if isinstance(error, BrokenEnvironmentError) else repr(error)
        warn(f"tilefuzz: this commit cannot be judged: {cause}")
        return SKIP
    if any(verdict.kind in kinds for verdict in verdicts):
        return BAD
    return GOOD if set(verdicts) <= {Verdict.PASS, *[Verdict.COMPILED] * ("error" in kinds)} else SKIP


def outcomes(paths: Sequence[Path], settings: Settings) -> list[Outcome]:
    if not (files := case_files(paths)):
        raise UsageError("there is no case to check")
    found = []
    with Checker(settings) as checker:
        for file in files:
            with naming(file):
                found.append(checker.check(read_case(file)))
            say(f"{file} ({checker.identity}): {found[-1]}")
    return found
