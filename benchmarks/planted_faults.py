"""How soon each planted fault is found with all families on, and how well it is blamed and reduced.

Options that it does not know, such as `--guided`, go to `tilefuzz fuzz`.
"""

import argparse
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.running import TILEFUZZ, Saved, fuzz, print_table
from tilefuzz import Checker
from tilefuzz.compiler.faults.catalog import FAULTS
from tilefuzz.ir.parser import parse
from tilefuzz.ir.printer import print_kernel

LIMIT_SECONDS = 120


def fails_unplanted(text: str) -> bool:
    with Checker() as checker:
        return checker.check(parse(text)).verdict.is_finding


def first_finding(fault: str, seed: int, options: list[str]) -> dict[str, Any] | None:
    summary = fuzz(
        "--plant", fault, "--seed", seed, "--first", "--jobs", 1, "--cpu-time", LIMIT_SECONDS, *options
    )
    news = [finding for finding in summary["findings"] if finding["is_news"]]
    first: dict[str, Any] | None = min(
        news, key=lambda finding: finding["found_after_cpu_seconds"], default=None
    )
    if first and fails_unplanted(first["text"]):
        # NVRTC has bugs of its own. Once this one is known, the run goes past it.
        with tempfile.TemporaryDirectory() as corpus:
            (case := Path(corpus, "case.tile")).write_text(first["text"], encoding="utf-8")
            subprocess.run([*TILEFUZZ, "keep", case, "--corpus", corpus], check=True, capture_output=True)
            return first_finding(fault, seed, [*options, "--corpus", corpus])
    if first:
        first["lines"] = len(print_kernel(parse(first["text"]).kernel).splitlines())
        # An upper bound: it includes confirming the batch's failures, and reducing its other findings.
        first["reduction"] = summary["cpu_seconds"] - first["found_after_cpu_seconds"]
        first["is_blamed"] = all(finding["blame"] in FAULTS[fault].stages for finding in news)
    return first


def row(name: str, found: list[dict[str, Any]], tries: int) -> list[object]:
    def spread(key: str) -> str:
        values = [finding[key] for finding in found]
        return f"{median(values):.0f} / {max(values):.0f}" if values else ""

    blamed = sum(finding["is_blamed"] for finding in found)
    return [
        name,
        f"{len(found)} of {tries}",
        blamed,
        *map(spread, ("found_after_cpu_seconds", "lines", "reduction")),
    ]


def rows(seeds: int, options: list[str], saved: Saved) -> Iterator[list[object]]:
    everything = []
    for fault in FAULTS:
        tries = ((fault, seed, options) for seed in range(1, seeds + 1))
        found = [finding for args in tries if (finding := saved.get(str(args), first_finding, *args))]
        everything += found
        yield row(f"`{fault}`", found, seeds)
    yield row("All", everything, seeds * len(FAULTS))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--save", type=Path, help="a file for the results so far; a used one goes on")
    header = ["Fault", "Found", "Blamed right", "CPU-s to find", "Kernel lines", "CPU-s to reduce"]
    args, options = parser.parse_known_args()
    print_table(header, rows(args.seeds, options, Saved(args.save)))
