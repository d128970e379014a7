"""Export each failure that the corpus knows in a compiler, run its script, and see that it fails as stated.

    python -m benchmarks.exports tilelang=PYTHON --out DIR [--only PATTERN]

The files stay in DIR, and a second run goes on where the first stopped.
"""

import argparse
import re
import signal
import statistics
import subprocess
import sys
from pathlib import Path
from typing import Any

from benchmarks.running import TILEFUZZ, Saved, print_table
from tilefuzz.harness.checking.checker import Checker
from tilefuzz.harness.checking.corpus import BUILT_IN, case_files, known_failures, replayed
from tilefuzz.harness.checking.judge import Outcome
from tilefuzz.harness.commands.export import files_for
from tilefuzz.ir.case import Case
from tilefuzz.ir.outcomes import Verdict
from tilefuzz.ir.parser import read_case
from tilefuzz.targets.target import Settings, option

SECONDS = 300
MOST_LINES = 40
# A script's error has to hold this share of the words of the stated one, whose names and numbers may differ.
SHARED_WORDS = 0.6
OF_VALUES = (Verdict.UNINITIALIZED_READ, Verdict.OVER_ALLOCATION)


def fails_as_stated(outcome: Outcome, done: subprocess.CompletedProcess[str]) -> bool:
    said = done.stdout + done.stderr
    if outcome.verdict is Verdict.TIMEOUT:
        return abs(done.returncode) % 128 == signal.SIGPROF or "tilefuzz: timeout" in said
    if outcome.verdict is Verdict.CRASH and not 0 <= done.returncode < 128:
        return True
    if outcome.verdict in (Verdict.CRASH, Verdict.INTERNAL_ERROR):
        words = set(re.findall(r"[A-Za-z]{3,}", outcome.message.partition(": ")[2] or outcome.message))
        return done.returncode != 0 and sum(word in said for word in words) >= SHARED_WORDS * len(words)
    if f"tilefuzz: {outcome.verdict}" in said or re.search(r"Error: .*outside|AccessError", said):
        return True
    # Wrong values alone do not show a race or a stray access.
    shows_in_values = bool(outcome.differences) or outcome.verdict in OF_VALUES
    return done.returncode == 1 and shows_in_values and "\nAssertionError" in said


def measure(checker: Checker, case: Case, folder: Path, python: str) -> dict[str, Any] | None:
    outcome = replayed(checker, case)
    if not outcome.verdict.is_finding:
        return None
    folder.mkdir(parents=True, exist_ok=True)
    texts = files_for(checker, case, outcome, folder.name)
    for name, text in texts.items():
        (folder / name).write_text(text, encoding="utf-8")
    script, issue = (next(name for name in texts if name.startswith(kind)) for kind in ("repro_", "issue_"))
    stand_in = re.search(r"`tilefuzz run (--arch \w+)", texts[issue])
    command = [*TILEFUZZ, "run", "--python", python, *stand_in[1].split()] if stand_in else [python]
    done = subprocess.run([*command, script], cwd=folder, capture_output=True, text=True, timeout=SECONDS)
    (folder / "output.txt").write_text(done.stdout + done.stderr, encoding="utf-8")
    return {
        "lines": len(texts[script].splitlines()),
        "is_emulated": bool(stand_in),
        "fails": fails_as_stated(outcome, done),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("targets", nargs="+", metavar="TARGET=PYTHON")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--only", default="", help="Measure the cases whose names match this again.")
    parser.add_argument("--option", action="append", default=[], metavar="KEY=VALUE")
    arguments = parser.parse_args()
    rows, missed = [], []
    for target, _, python in (each.partition("=") for each in arguments.targets):
        (out := arguments.out / target).mkdir(parents=True, exist_ok=True)
        saved, results = Saved(out / "results.json"), {}
        with Checker(Settings(target, python, options=dict(map(option, arguments.option)))) as checker:
            for file in case_files([BUILT_IN]):
                case = read_case(file)
                known = known_failures(case, checker.identity)
                if not any(each.verdicts[0].is_finding and not each.intended for each in known):
                    continue
                if arguments.only and re.search(arguments.only, file.stem):
                    saved.results.pop(file.stem, None)
                elif arguments.only and file.stem not in saved.results:
                    continue
                if result := saved.get(file.stem, measure, checker, case, out / file.stem, python):
                    results[file.stem] = result
        lines = [each["lines"] for each in results.values()]
        counts = (sum(each[key] for each in results.values()) for key in ("fails", "is_emulated"))
        rows.append([target, len(results), *counts, statistics.median_low(lines), max(lines)])
        missed += [f"{target}: {name}" for name, each in results.items() if not each["fails"]]
        missed += [f"{target}: {name}" for name, each in results.items() if each["lines"] > MOST_LINES]
    print_table(["Target", "Scripts", "Fail as stated", "Under `run`", "Median lines", "Most lines"], rows)
    sys.exit("These do not fail as stated, or are too long:\n" + "\n".join(missed) if missed else 0)


if __name__ == "__main__":
    main()
