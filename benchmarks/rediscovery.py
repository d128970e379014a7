"""How soon a campaign finds, from nothing, the bug that a given case shows in an outside compiler.

The case only says what to look for. Options after it go to `tilefuzz`, as in `--target triton`.
"""

import argparse
import json
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from benchmarks.running import TILEFUZZ, print_table
from tilefuzz import Outcome, Verdict, read_case
from tilefuzz.harness.checking.signature import Signature, signature

LIMIT_SECONDS = 300


def signature_of(entry: dict[str, Any], path: Path) -> Signature:
    outcome = Outcome(Verdict(entry["verdict"]), entry["message"], blame=entry["blame"] or "")
    return signature(read_case(path), outcome)


def matches(out: Path, goal: Signature, constructs: Sequence[str]) -> Iterator[dict[str, Any]]:
    for file in out.glob("findings/*/finding.json"):
        try:
            entry = json.loads(file.read_text(encoding="utf-8"))
        except FileNotFoundError:  # The campaign has merged it into another.
            continue
        path = Path(entry["path"])
        is_alike = entry["reductions"] and signature_of(entry, path) == goal
        if is_alike and set(constructs) <= set(entry["constructs"]):
            yield entry | {"text": path.read_text(encoding="utf-8")}


def search(options: Sequence[str], goal: Signature, constructs: Sequence[str]) -> dict[str, Any] | None:
    """The campaign ends once it has reduced a finding that fails as the case does."""
    with tempfile.TemporaryDirectory() as out:
        command = [*TILEFUZZ, "fuzz", "--jobs=1", f"--cpu-time={LIMIT_SECONDS}", f"--out={out}", *options]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as campaign:
            while True:
                has_ended = campaign.poll() is not None
                if (found := next(matches(Path(out), goal, constructs), None)) or has_ended:
                    campaign.send_signal(signal.SIGTERM)
                    return found
                time.sleep(1)


def rows(args: argparse.Namespace, options: Sequence[str]) -> Iterator[list[object]]:
    checked = subprocess.run([*TILEFUZZ, "check", "--json", args.case, *options], stdout=subprocess.PIPE)
    if checked.returncode != 1:
        sys.exit(f"{args.case} has to fail on this target")
    goal = signature_of(json.loads(checked.stdout), args.case)
    for seed in range(1, args.seeds + 1):
        found = search(
            [f"--seed={seed}", *(f"--family={f}" for f in args.family), *options], goal, args.having
        )
        if found:
            print(found["text"], file=sys.stderr)
        yield [seed, f"{found['found_after_cpu_seconds']:.0f}" if found else "not found"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", type=Path)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--family", action="append", default=[])
    parser.add_argument("--having", action="append", default=[], help="a construct that has to be left")
    print_table(["Seed", "CPU-s to find"], rows(*parser.parse_known_args()))
