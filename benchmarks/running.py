"""Run campaigns as a user does, keep results as they come, and print tables for the docs."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from tilefuzz.harness.checking.files import write_whole

TILEFUZZ = [sys.executable, "-m", "tilefuzz"]


def fuzz_in(out: Path | str, *args: object) -> dict[str, Any]:
    """Give the summary of a campaign in this folder."""
    command = [*TILEFUZZ, "fuzz", "--json", "--out", str(out), *map(str, args)]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode > 1:
        sys.exit(done.stderr)
    return json.loads(done.stdout)


def fuzz(*args: object) -> dict[str, Any]:
    """The summary of a campaign from an empty folder. Each finding gains the `text` of its reduced case."""
    with tempfile.TemporaryDirectory() as out:
        summary = fuzz_in(out, *args)
        for finding in summary["findings"]:
            finding["text"] = Path(finding["path"]).read_text(encoding="utf-8")
    return summary


class Saved:
    """The results so far, in a JSON file if one is named, so that a run that is cut short can go on."""

    def __init__(self, path: Path | None, conditions: Sequence[object] = ()) -> None:
        self.path = path
        self.results: dict[str, Any] = json.loads(path.read_bytes()) if path and path.exists() else {}
        if conditions and self.get("conditions", list, conditions) != list(conditions):
            sys.exit(f"{path} has results of other conditions: {self.results['conditions']}")

    def get(self, key: str, measure: Callable[..., Any], *args: object) -> Any:
        if key not in self.results:
            self.results[key] = measure(*args)
            if self.path:
                write_whole(self.path, json.dumps(self.results, indent=1))
        return self.results[key]


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(f"| {' | '.join(header)} |\n{'|---' * len(header)}|")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
    print()
