"""A campaign folder's plain files. They are written from the stored state, and never before it."""

import json
import os
import shutil
from collections.abc import Collection, Mapping
from dataclasses import replace
from itertools import count
from pathlib import Path

from tilefuzz.harness.campaign.entries import case_path, plain_name, unexamined_path
from tilefuzz.harness.campaign.explore import text_digest
from tilefuzz.harness.campaign.failures import Failure, Finding
from tilefuzz.harness.campaign.store import Json
from tilefuzz.harness.checking.describe import describe
from tilefuzz.harness.checking.files import PARTIAL, write_whole
from tilefuzz.harness.checking.judge import Outcome
from tilefuzz.harness.checking.worker import Identity
from tilefuzz.ir.printer import print_case

HARNESS_ERRORS_PER_RUN = 10
HARNESS_ERRORS_KEPT = 100
CASES = "cases"
CASES_KEPT = 5000


def kept_cases(root: Path) -> list[Path]:
    return sorted((root / CASES).glob("*.tile"))


def save_finding(
    root: Path, finding: Finding, entry: Json, identity: Identity, only_missing: bool = False
) -> None:
    """Write what is missing or out of date. `finding.json` comes last, and says what the others hold."""
    path, best = case_path(root, finding), finding.best
    summary = path.with_name("finding.json")
    revision = text_digest(json.dumps([str(best.outcome), *(failure.text for failure in finding.cases)]))
    old = summary.read_text(encoding="utf-8", errors="replace") if summary.exists() else ""
    is_outdated = revision not in old and not only_missing
    variants = {f"variant-{number}.tile": other for number, other in enumerate(finding.cases[1:], start=2)}
    path.parent.mkdir(parents=True, exist_ok=True)
    for name, failure in ({"original.tile": finding.original} | variants).items():
        if is_outdated or not path.with_name(name).exists():
            write_whole(path.with_name(name), failure.text)
    if is_outdated or not path.exists():
        write_whole(path, print_case(replace(best.case, doc=str(best.outcome).partition("\n")[0])))
    if is_outdated or not path.with_name("report.txt").exists():
        write_whole(path.with_name("report.txt"), f"{identity}\n{describe(best.case, best.outcome)}\n")
    for file in path.parent.glob("variant-*.tile") if is_outdated else ():
        if file.name not in variants and file.stem.removeprefix("variant-").isdigit():
            file.unlink()
    new = json.dumps(entry | {"revision": revision}, indent=1) + "\n"
    if new != old and not (old and only_missing):
        write_whole(summary, new)


def save_unexamined(root: Path, target: str, entries: Mapping[Failure, Json]) -> None:
    """The files of those that have been examined since are removed."""
    texts = {Path(entry["path"]): failure.text for failure, entry in entries.items()}
    pattern = unexamined_path(root, target, "*")
    for file in set(pattern.parent.glob(pattern.name)) - texts.keys():
        file.unlink(missing_ok=True)
    for path, text in texts.items():
        path.parent.mkdir(exist_ok=True)
        write_whole(path, text)


class Folder:
    def __init__(self, root: Path) -> None:
        self.root, self.cases = root, root / CASES
        self.harness_errors: list[Path] = []
        self._cases_kept = len(kept_cases(root))
        for leftover in [*root.glob(f".*{PARTIAL}"), *root.glob(f"findings/*/.*{PARTIAL}")]:
            leftover.unlink(missing_ok=True)

    def new_name(self, target: str, finding: Finding, taken: Collection[str]) -> str:
        outcome, origin = finding.original.outcome, finding.original.origin
        words = plain_name(f"{target}-{outcome.blame or outcome.verdict}")
        stem = f"{words}-{origin.seed}-{origin.index}" if origin.index >= 0 else words
        names = (stem if number == 1 else f"{stem}-{number}" for number in count(1))
        return next(n for n in names if n not in taken and not (self.root / "findings" / n).exists())

    def save_harness_error(self, run: int, outcome: Outcome, text: str) -> None:
        if len(self.harness_errors) == HARNESS_ERRORS_PER_RUN:
            return
        directory = self.root / "harness-errors" / f"run-{run}-{len(self.harness_errors) + 1}"
        self.harness_errors.append(directory)
        directory.mkdir(parents=True, exist_ok=True)
        write_whole(directory / "report.txt", f"{outcome}\n\n{outcome.quote}\n")
        if text:
            write_whole(directory / "original.tile", text)
        for old in sorted(directory.parent.glob("run-*-*"), key=os.path.getmtime)[:-HARNESS_ERRORS_KEPT]:
            shutil.rmtree(old)

    def save_fixed(self, text: str) -> Path:
        """Save a case that fails on the baseline alone."""
        path = self.root / "fixed" / f"{text_digest(text)}.tile"
        path.parent.mkdir(exist_ok=True)
        write_whole(path, text)
        return path

    def keep_case(self, text: str) -> None:
        """Keep a case that reached new code."""
        path = self.cases / f"{text_digest(text)}.tile"
        if self._cases_kept < CASES_KEPT and not path.exists():
            self.cases.mkdir(exist_ok=True)
            write_whole(path, text)
            self._cases_kept += 1
