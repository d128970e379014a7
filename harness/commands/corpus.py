"""`replay` and `keep`: the commands that work on a corpus."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.version import Version

from tilefuzz.harness.checker import Checker
from tilefuzz.harness.commands.check import checked_file
from tilefuzz.harness.commands.output import Exit, say, say_json, tell_bad_case, warn
from tilefuzz.harness.corpus import (
    BUILT_IN,
    Status,
    case_files,
    expectation,
    replayed,
    status_of,
    with_known,
    with_metadata,
)
from tilefuzz.harness.describe import describe, outcome_json
from tilefuzz.harness.files import write_whole
from tilefuzz.harness.worker import WorkerLostError
from tilefuzz.ir.case import BadCaseError, Case, KnownFailure, naming
from tilefuzz.ir.outcomes import Verdict
from tilefuzz.ir.parser import read_case
from tilefuzz.ir.printer import print_case
from tilefuzz.targets.target import Settings, UsageError


def replay(paths: Sequence[Path], settings: Settings, as_json: bool) -> Exit:
    counts, unreadable = Counter[Status](), 0
    with Checker(settings) as checker:
        identity = checker.identity
        for file in case_files(paths or [BUILT_IN]):
            try:
                case, outcome = checked_file(checker, file, replayed)
            except BadCaseError as error:
                tell_bad_case(file, error, as_json)
                unreadable += 1
                continue
            status = status_of(case, identity, outcome)
            counts[status] += 1
            if as_json:
                say_json({"case": str(file), "status": status, **vars(identity), **outcome_json(outcome)})
            elif status in (Status.REGRESSION, Status.ERROR):
                say(
                    f"{status}: {file}: expected {expectation(case, identity)}, got {describe(case, outcome)}"
                )
            elif status is Status.FIXED:
                say(f"fixed: {file} no longer gives {expectation(case, identity)}; narrow its known versions")
            elif outcome.verdict is not Verdict.PASS:
                say(f"{status}: {file}: {outcome}".partition("\n")[0])
    tally = ", ".join(f"{counts[status]} {status}" for status in Status if counts[status])
    if tally or not unreadable:
        (warn if as_json else say)(f"{identity}: {tally or 'no cases'}")
    if unreadable:
        return Exit.BAD_INPUT
    if counts[Status.ERROR] or counts.total() == counts[Status.SKIPPED]:
        return Exit.BROKEN
    return Exit.FINDING if counts[Status.REGRESSION] else Exit.NOTHING_NEW


def keep(
    file: Path,
    settings: Settings,
    *,
    corpus: Path,
    name: str | None,
    link: str,
    versions: str | None,
    as_json: bool,
) -> Exit:
    try:
        allowed = SpecifierSet(versions or "")
    except InvalidSpecifier:
        raise UsageError(f'{versions!r} is not a version range such as ">=0.1,<0.3"') from None
    if name and name.endswith("/"):
        name += file.stem
    is_inside = name is None and file.resolve().is_relative_to(corpus.resolve())
    path = file if is_inside else corpus / f"{(name or file.stem).removesuffix('.tile')}.tile"
    with Checker(settings) as checker:
        case, outcome = checked_file(checker, file)
        identity = checker.identity
    if outcome.verdict is Verdict.HARNESS_ERROR:
        raise WorkerLostError(outcome)
    if path.exists():
        case = merged_with(path, case)
    # A planted fault is no release's bug.
    if outcome.verdict.is_finding and not settings.plants:
        if not allowed.contains(identity.version, prereleases=True):
            raise UsageError(f"{file} fails with {identity}, which --versions {versions!r} leaves out")
        span = f"=={Version(identity.version).public}" if versions is None else versions
        case = with_known(case, KnownFailure(identity.target, (outcome.verdict,), span, outcome.blame, link))
    text = (path if path.exists() else file).read_text(encoding="utf-8-sig")
    path.parent.mkdir(parents=True, exist_ok=True)
    write_whole(path, with_metadata(text, replace(case, origin=case.origin or link)))
    if as_json:
        say_json({"case": str(path), **vars(identity), **outcome_json(outcome)})
    else:
        say(f"{path}: with {identity}, expected: {expectation(case, identity)}")
    return Exit.NOTHING_NEW


def merged_with(path: Path, case: Case) -> Case:
    """The same case may be kept again, for another target or version. Another is never overwritten."""
    with naming(path):
        old = read_case(path)
    if len({print_case(Case(one.kernel, one.schedule, one.inputs)) for one in (old, case)}) > 1:
        raise UsageError(f"{path} holds another case; give this one a --name")
    return replace(old, options={**old.options, **case.options})
