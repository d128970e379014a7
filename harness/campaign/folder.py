"""Keep a campaign's findings as plain files, up to date at every moment."""

import json
import os
import re
import shutil
from collections.abc import Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

from tilefuzz.harness.campaign.explore import Draw, Record
from tilefuzz.harness.campaign.groups import Finding
from tilefuzz.harness.corpus import fails_run
from tilefuzz.harness.describe import describe, outcome_json
from tilefuzz.harness.worker import Identity
from tilefuzz.ir.outcomes import Verdict
from tilefuzz.ir.printer import print_case

FORMAT = 1
HARNESS_ERRORS_KEPT = 10


def write_whole(path: Path, text: str) -> None:
    """A reader, or a kill, never meets half a file."""
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    partial.write_text(text, encoding="utf-8")
    partial.replace(path)


def new_directory(parent: Path, name: str) -> Path:
    """What an earlier campaign left is never overwritten."""
    for number in count(1):
        path = parent / (name if number == 1 else f"{name}-{number}")
        try:
            path.mkdir(parents=True)
        except FileExistsError:
            continue
        return path
    raise AssertionError


class Folder:
    def __init__(self, root: Path, identity: Identity, draw: Draw, plants: Sequence[str]) -> None:
        self.root, self.identity, self.draw, self.plants = root, identity, draw, plants
        self.harness_errors: list[Path] = []
        # By the number of a finding's original case.
        self._directories: dict[int, Path] = {}
        self._entries: dict[int, dict[str, Any]] = {}

    @property
    def entries(self) -> list[dict[str, Any]]:
        return list(self._entries.values())

    def save_findings(self, findings: Sequence[Finding]) -> None:
        self._entries = {finding.original.index: self._save(finding) for finding in findings}
        for merged in self._directories.keys() - self._entries.keys():
            shutil.rmtree(self._directories.pop(merged), ignore_errors=True)

    def save_harness_error(self, record: Record) -> None:
        if len(self.harness_errors) < HARNESS_ERRORS_KEPT:
            directory = new_directory(self.root / "harness-errors", f"{self.draw.seed}-{record.index}")
            write_whole(directory / "report.txt", f"{record.outcome}\n\n{record.outcome.quote}\n")
            if record.text:
                write_whole(directory / "original.tile", record.text)
            self.harness_errors.append(directory)

    def _save(self, finding: Finding) -> dict[str, Any]:
        original, best = finding.original, finding.best
        if original.index not in self._directories:
            words = [self.identity.target, original.outcome.blame or original.outcome.verdict]
            name = re.sub(r"[^\w-]+", "-", "-".join(words), flags=re.ASCII)[:80]
            directory = new_directory(self.root / "findings", f"{name}-{self.draw.seed}-{original.index}")
            self._directories[original.index] = directory
        directory = self._directories[original.index]
        entry = self._entry(finding, directory / f"{directory.name}.tile")
        if entry != self._entries.get(original.index):
            doc = str(best.outcome).partition("\n")[0]
            write_whole(directory / "original.tile", print_case(original.case))
            write_whole(Path(entry["path"]), print_case(replace(best.case, doc=doc)))
            for number, other in enumerate(finding.reduced[1:], start=2):
                write_whole(directory / f"variant-{number}.tile", print_case(other.case))
            write_whole(directory / "report.txt", f"{self.identity}\n{describe(best.case, best.outcome)}\n")
            write_whole(directory / "finding.json", json.dumps(entry, indent=1) + "\n")
        return entry

    def _entry(self, finding: Finding, path: Path) -> dict[str, Any]:
        outcome, original = finding.best.outcome, finding.original
        # A machine under load can make any case slow once.
        is_fluke = original.is_flaky and outcome.verdict is Verdict.TIMEOUT
        return {
            "format": FORMAT,
            **vars(self.identity),
            **outcome_json(outcome),
            "path": str(path),
            "count": finding.count,
            "reductions": len(finding.reduced),
            "constructs": sorted(finding.constructs),
            "confirmed": original.is_confirmed and not original.is_flaky,
            "flaky": original.is_flaky,
            "only_simulated": outcome.is_only_simulated,
            "fails_run": fails_run(self.identity.target, outcome) and not is_fluke,
            "family": self.draw.family(original.index),
            "seed": self.draw.seed,
            "index": original.index,
            "found_after_cpu_seconds": round(original.cpu_seconds, 2),
            "plants": list(self.plants),
        }
