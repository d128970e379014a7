"""Run campaigns as a user does, and print tables for the docs."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

TILEFUZZ = [sys.executable, "-m", "tilefuzz"]


def fuzz(*args: object) -> dict[str, Any]:
    """The summary of a campaign from an empty folder. Each finding gains the `text` of its reduced case."""
    with tempfile.TemporaryDirectory() as out:
        command = [*TILEFUZZ, "fuzz", "--json", "--out", out, *map(str, args)]
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode > 1:
            sys.exit(done.stderr)
        summary: dict[str, Any] = json.loads(done.stdout)
        for finding in summary["findings"]:
            finding["text"] = Path(finding["path"]).read_text(encoding="utf-8")
    return summary


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(f"| {' | '.join(header)} |\n{'|---' * len(header)}|")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
    print()
