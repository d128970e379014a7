"""Fuzz an old release from nothing, and list the findings that a later one gets right or refuses.

    python -m benchmarks.old_releases tilelang OLD_PYTHON NEW_PYTHON --seeds 1 2 3 --out DIR

What a later release has fixed was a bug, so this measures the fuzzer against ground truth. The campaigns
know nothing of the later release. Their folders stay in DIR, where the causes can be told apart.
"""

import argparse
from pathlib import Path
from typing import Any

from benchmarks.running import Saved, fuzz_in, print_table
from tilefuzz.harness.checking.checker import Checker
from tilefuzz.ir.outcomes import Verdict
from tilefuzz.ir.parser import read_case
from tilefuzz.ir.shapes import has_tiles
from tilefuzz.targets.target import Settings


def measure(arguments: argparse.Namespace, seed: int) -> dict[str, Any]:
    options = ["--target", arguments.target, "--python", arguments.old, "--seed", seed, "--jobs", 1]
    summary = fuzz_in(arguments.out / str(seed), *options, "--cpu-time", arguments.cpu_time)
    fixed = []
    with Checker(Settings(arguments.target, arguments.new)) as checker:
        for finding in summary["findings"]:
            case = read_case(Path(finding["path"]))
            if checker.check(case).verdict in (Verdict.PASS, Verdict.COMPILED, Verdict.REFUSED):
                fixed.append({key: finding[key] for key in ("path", "title")})
                fixed[-1]["has_tiles"] = has_tiles(case.kernel)
    return {"checked": summary["checked"], "findings": len(summary["findings"]), "fixed": fixed}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name in ("target", "old", "new"):
        parser.add_argument(name)
    parser.add_argument("--seeds", type=int, nargs="+", required=True)
    parser.add_argument("--cpu-time", default="15m")
    parser.add_argument("--out", type=Path, required=True)
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    saved, rows = Saved(arguments.out / "results.json", [arguments.target, arguments.cpu_time]), []
    for seed in arguments.seeds:
        result = saved.get(str(seed), measure, arguments, seed)
        print(*(f"{each['path']}: {each['title']}" for each in result["fixed"]), "", sep="\n")
        with_tiles = sum(each["has_tiles"] for each in result["fixed"])
        rows.append([seed, result["checked"], result["findings"], len(result["fixed"]), with_tiles])
    print_table(["Seed", "Checked", "Findings", "Fixed since", "Of those, with tiles"], rows)


if __name__ == "__main__":
    main()
