"""The share of the built-in compiler's branches that cases reach. As a program, that of a guided run."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path

from benchmarks.running import TILEFUZZ

ROOT = Path(__file__).parents[1]
SOURCES = f"{ROOT / 'compiler'},{ROOT / 'transforms'}"
# It runs in a process of its own, so that what happens at import is seen.
COMPILE = """
import json, sys
from tilefuzz import parse
from tilefuzz.compiler.errors import RefusedError
from tilefuzz.compiler.faults import catalog
from tilefuzz.targets.builtin import compilation_of

for text in json.load(sys.stdin):
    try:
        compilation_of(parse(text), skip_refused=True).finish("kernel")
    except RefusedError:
        pass
"""


def branch_coverage(texts: Iterable[str], shows_missing: bool = False) -> float:
    with tempfile.TemporaryDirectory() as folder:
        script, report = Path(folder, "compile.py"), Path(folder, "coverage.json")
        script.write_text(COMPILE, encoding="utf-8")

        environment = os.environ | {"PYTHONPATH": str(ROOT)}

        def coverage(command: str, *args: object, given: str = "") -> None:
            words = [sys.executable, "-m", "coverage", command, f"--data-file={folder}/data", *map(str, args)]
            subprocess.run(words, input=given, text=True, check=True, env=environment)

        coverage(
            "run",
            "--branch",
            f"--source={SOURCES}",
            script,
            given=json.dumps(list(texts)),
        )
        coverage("json", "--quiet", "-o", report)
        if shows_missing:
            coverage("report", "--show-missing", "--skip-covered")
        totals = json.loads(report.read_text(encoding="utf-8"))["totals"]
    return float(totals["covered_branches"] / totals["num_branches"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cpu-time", default="6m")
    parser.add_argument("--out", type=Path, required=True, help="a campaign folder; a used one goes on")
    args = parser.parse_args()
    options = ["--guided", "--jobs=1", "--seed=1", f"--cpu-time={args.cpu_time}", f"--out={args.out}"]
    subprocess.run([*TILEFUZZ, "fuzz", *options], check=False)
    kept = [path.read_text(encoding="utf-8") for path in args.out.glob("cases/*.tile")]
    share = branch_coverage(kept, shows_missing=True)
    print(f"The {len(kept)} cases that it kept cover {share:.1%} of the branches in the built-in compiler.")
