"""A campaign folder's plain files. They are written from the stored state, and never before it."""

import hashlib
import json
import os
import re
import shutil
from collections.abc import Collection
from dataclasses import replace
from itertools import count
from pathlib import Path

from tilefuzz.harness.campaign.entries import case_path
from tilefuzz.harness.campaign.failures import Finding, Json
from tilefuzz.harness.describe import describe
from tilefuzz.harness.files import PARTIAL, write_whole
from tilefuzz.harness.judge import Outcome
from tilefuzz.harness.worker import Identity
from tilefuzz.ir.printer import print_case

HARNESS_ERRORS_PER_RUN = 10
HARNESS_ERRORS_KEPT = 100
CASES = "cases"
CASES_KEPT = 5000


def kept_cases(root: Path) -> list[Path]:
    return sorted((root / CASES).glob("*.tile"))


class Folder:
    def __init__(self, root: Path) -> None:
        self.root, self.cases = root, root / CASES
        self.harness_errors: list[Path] = []
        self._cases_kept = len(kept_cases(root))
        for leftover in [*root.glob(f".*{PARTIAL}"), *root.glob(f"findings/*/.*{PARTIAL}")]:
            leftover.unlink(missing_ok=True)

    def new_name(self, target: str, finding: Finding, taken: Collection[str]) -> str:
        outcome, origin = finding.original.outcome, finding.original.origin
        words = re.sub(r"[^\w-]+", "-", f"{target}-{outcome.blame or outcome.verdict}", flags=re.ASCII)[:80]
        stem = f"{words}-{origin.seed}-{origin.index}" if origin.index >= 0 else words
        names = (stem if number == 1 else f"{stem}-{number}" for number in count(1))
        return next(n for n in names if n not in taken and not (self.root / "findings" / n).exists())

    def save_finding(self, finding: Finding, entry: Json, identity: Identity) -> None:
        """`finding.json` comes last, and says which cases the other files hold."""
        path, best = case_path(self.root, finding), finding.best
        summary = path.with_name("finding.json")
        texts = [str(best.outcome), *(failure.text for failure in finding.reduced)]
        revision = hashlib.blake2b(json.dumps(texts).encode(), digest_size=8).hexdigest()
        old = summary.read_text(encoding="utf-8") if summary.exists() else ""
        if revision not in old:
            path.parent.mkdir(parents=True, exist_ok=True)
            write_whole(path.with_name("original.tile"), finding.original.text)
            write_whole(path, print_case(replace(best.case, doc=str(best.outcome).partition("\n")[0])))
            for number, other in enumerate(finding.reduced[1:], start=2):
                write_whole(path.with_name(f"variant-{number}.tile"), other.text)
            write_whole(path.with_name("report.txt"), f"{identity}\n{describe(best.case, best.outcome)}\n")
        if (new := json.dumps(entry | {"revision": revision}, indent=1) + "\n") != old:
            write_whole(summary, new)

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

    def keep_case(self, text: str) -> None:
        """One that reached new code."""
        path = self.cases / f"{hashlib.blake2b(text.encode(), digest_size=8).hexdigest()}.tile"
        if self._cases_kept < CASES_KEPT and not path.exists():
            self.cases.mkdir(exist_ok=True)
            write_whole(path, text)
            self._cases_kept += 1
