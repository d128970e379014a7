"""A `.tile` file as a pytest item. Kernels run in a worker process, never in pytest's own."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import pytest

from tilefuzz.harness.checking.checker import Checker
from tilefuzz.harness.checking.corpus import Status, expectation, known_failures, replayed, status_of
from tilefuzz.harness.checking.describe import describe
from tilefuzz.ir.case import CaseError
from tilefuzz.ir.outcomes import BrokenEnvironmentError
from tilefuzz.ir.parser import read_case
from tilefuzz.targets.target import Settings, UsageError

# The process's checker, or why there can be none.
CHECKER = pytest.StashKey[Checker | str]()


def open_checker(config: pytest.Config) -> Checker:
    words = (config.getoption(f"tilefuzz_{name}") for name in ("python", "device", "arch", "option", "plant"))
    worker = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
    settings = replace(
        Settings.from_words(config.getoption("tilefuzz_target") or "builtin", *words), gpu_index=worker
    )
    checker = Checker(settings, config.getoption("tilefuzz_timeout"))
    config.add_cleanup(checker.close)
    checker.worker.start()
    return checker


def missing_target(files: Iterable[Path]) -> str | None:
    """Give the message that asks for a target, if some case is for an outside one."""
    for file in files:
        with suppress(CaseError):  # Its own test reports that.
            if outside := sorted(read_case(file).named_targets - {"builtin"}):
                return (
                    f"tilefuzz: {file.name} is for {' and '.join(outside)}, and no target is named. Pass"
                    f" --tilefuzz-target={outside[0]}, or set tilefuzz_target = {outside[0]} in its config."
                )
    return None


class TileFile(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        item = TileItem.from_parent(self, name="replay")
        item.add_marker("tile")
        yield item


class TileItem(pytest.Item):
    checker: Checker

    def setup(self) -> None:
        if CHECKER not in self.config.stash and not self.config.getoption("tilefuzz_target"):
            cases = (item.path for item in self.session.items if isinstance(item, TileItem))
            if message := missing_target(cases):
                self.config.stash[CHECKER] = self.session.shouldfail = message
                self.user_properties.append(("usage error", message))
        if CHECKER not in self.config.stash:
            try:
                self.config.stash[CHECKER] = open_checker(self.config)
            except (UsageError, BrokenEnvironmentError) as error:
                self.config.stash[CHECKER] = f"tilefuzz: {error}"
        checker = self.config.stash[CHECKER]
        if isinstance(checker, str):
            pytest.fail(checker, pytrace=False)
        self.checker = checker

    def runtest(self) -> None:
        case = read_case(self.path)
        outcome, identity = replayed(self.checker, case), self.checker.identity
        self.user_properties += [
            ("verdict", str(outcome.verdict)),
            ("device", outcome.device or identity.device),
        ]
        expected = expectation(case, identity)
        match status_of(case, identity, outcome, self.checker.worker.settings.options):
            case Status.KNOWN:
                pytest.xfail(f"known with {identity.target} {identity.version}: {expected}")
            case Status.FIXED:
                advice = "`tilefuzz replay --update` ends the range of its known failure."
                pytest.fail(
                    f"[XPASS(strict)] With {identity}, it no longer gives {expected}. {advice}", pytrace=False
                )
            case Status.NOW_REFUSED:
                pytest.skip(f"now refused, so {expected} may still be there: {outcome}")
            case Status.COMPILED:
                pytest.skip(str(outcome))
            case Status.SKIPPED:
                is_foreseen = known_failures(
                    case, identity
                ) or not self.checker.worker.target_class.profile.admits(case)
                self.user_properties.append(("foreseen", bool(is_foreseen)))
                pytest.skip(str(outcome))
            case Status.REGRESSION | Status.ERROR:
                pytest.fail(
                    f"With {identity}, expected {expected}, got {describe(case, outcome)}", pytrace=False
                )

    def repr_failure(self, excinfo: pytest.ExceptionInfo[BaseException], style: Any = None) -> Any:
        if isinstance(excinfo.value, CaseError):
            return excinfo.value.at(self.path)
        return super().repr_failure(excinfo, style)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.path.name
