"""`keep`: add cases to a corpus."""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from tilefuzz.harness.checking.checker import Checker
from tilefuzz.harness.checking.corpus import case_files, expectation, replayed
from tilefuzz.harness.checking.describe import outcome_json
from tilefuzz.harness.checking.expectations import recorded, save
from tilefuzz.harness.checking.judge import with_options
from tilefuzz.harness.checking.worker import WorkerLostError
from tilefuzz.harness.commands.output import Exit, say, say_json, tell_bad_case, warn
from tilefuzz.ir.case import BadCaseError, Case, naming
from tilefuzz.ir.outcomes import Verdict
from tilefuzz.ir.parser import read_case
from tilefuzz.ir.printer import print_case
from tilefuzz.targets.target import Settings, UsageError


@dataclass(frozen=True)
class Destination:
    """Where the cases go, and what is recorded with them. A `name` that ends in a slash is a folder."""

    corpus: Path
    name: str | None
    link: str
    versions: str | None

    def path_for(self, file: Path) -> Path:
        if self.name is None and any(
            folder.resolve() == self.corpus.resolve() for folder in _folders_of(file)
        ):
            return file
        name = (self.name or "") + file.stem * (not self.name or self.name.endswith("/"))
        return self.corpus / f"{name.removesuffix('.tile')}.tile"


def _folders_of(file: Path) -> list[Path]:
    """A corpus may reach the file through a link, or the user may."""
    return [*Path(os.path.abspath(file)).parents, *file.resolve().parents]


def keep(paths: Sequence[Path], settings: Settings, destination: Destination, as_json: bool) -> Exit:
    try:
        SpecifierSet(destination.versions or "")
    except InvalidSpecifier:
        raise UsageError(f'{destination.versions!r} is not a version range such as ">=0.1,<0.3"') from None
    if not (files := [file for file in case_files(paths) if file in paths or not is_beside_a_finding(file)]):
        raise UsageError("there is no case to keep")
    if len(files) > 1 and destination.name and not destination.name.endswith("/"):
        raise UsageError(f"for several cases, --name has to be a folder, such as {destination.name}/")
    status = Exit.NOTHING_NEW
    with Checker(settings) as checker:
        checker.worker.start()
        for file in files:
            try:
                keep_one(checker, file, destination, as_json)
            except BadCaseError as error:
                tell_bad_case(file, error, as_json)
                status = Exit.BAD_INPUT
            except UsageError as error:
                warn(f"tilefuzz: {error}")
                status = Exit.BAD_INPUT
    return status


def is_beside_a_finding(file: Path) -> bool:
    """A finding's folder also holds the case as it was drawn, and variants."""
    return file.with_name("finding.json").exists() and file.stem != file.absolute().parent.name


def keep_one(checker: Checker, file: Path, destination: Destination, as_json: bool) -> None:
    identity, settings, path = checker.identity, checker.worker.settings, destination.path_for(file)
    if settings.target == "builtin" and (summary := file.with_name("finding.json")).exists():
        found_on = json.loads(summary.read_bytes())["target"]
        if found_on != settings.target:
            raise UsageError(f"{file} was found on {found_on}; pass --target {found_on}")
    with naming(file):
        case = with_options(read_case(file), settings)
    if path.exists():
        case = merged_with(path, case, identity.target)
    with naming(file):
        outcome = replayed(checker, case)
    if outcome.verdict is Verdict.HARNESS_ERROR:
        raise WorkerLostError(outcome)
    # A planted fault is no release's bug.
    if not settings.plants:
        versions = destination.versions
        if outcome.verdict.is_finding and not SpecifierSet(versions or "").contains(identity.version, True):
            raise UsageError(f"{file} fails with {identity}, which --versions {versions!r} leaves out")
        case = recorded(case, identity, outcome, versions, destination.link)
    save(path if path.exists() else file, path, replace(case, origin=case.origin or destination.link))
    if as_json:
        say_json({"case": str(path), **vars(identity), **outcome_json(outcome)})
    else:
        say(f"{path}: with {identity}, expected: {expectation(case, identity)}")


def merged_with(path: Path, case: Case, target: str) -> Case:
    """The same case may be kept again, for another target or version. Another is never overwritten."""
    with naming(path):
        old = read_case(path)
    if len({print_case(Case(one.kernel, one.schedule, one.inputs)) for one in (old, case)}) > 1:
        raise UsageError(f"{path} holds another case; give this one a --name")
    had, has = old.options.get(target, {}), case.options.get(target, {})
    if target in old.named_targets and had != has:
        raise UsageError(
            f"{path} tests {target} with the options {dict(had)}, not {dict(has)}; give this one a --name"
        )
    return replace(old, options={**old.options, target: has} if has else old.options)
