"""A long campaign on the built-in compiler: false alarms, variety, speed, memory and coverage."""

import argparse
import threading
import time
from contextlib import suppress
from typing import Any

import psutil

from benchmarks.branches import branch_coverage
from benchmarks.running import fuzz, print_table
from tilefuzz import print_case
from tilefuzz.harness.campaign.draw import Draw, chosen_families
from tilefuzz.targets.builtin import BuiltinTarget

SEED = 1
SAMPLE_SECONDS = 5
WARM_UP_SECONDS = 300


def print_families(summary: dict[str, Any]) -> None:
    def shares(family: dict[str, Any]) -> list[str]:
        valid = family["cases"] - family["verdicts"].get("invalid", 0)
        return [f"{count / family['cases']:.1%}" for count in (valid, family["distinct"], family["checked"])]

    rows = ([f"`{name}`", family["cases"], *shares(family)] for name, family in summary["families"].items())
    print_table(["Family", "Cases", "Valid", "Distinct", "Checked"], rows)


def print_stages(summary: dict[str, Any]) -> None:
    """Each step and pass, with the family in which it changes the program most often."""
    best: dict[str, tuple[float, str]] = {}
    for name, family in summary["families"].items():
        for stage, count in family["changed_by"].items():
            best[stage] = max(best.get(stage, (0, "")), (count / family["cases"], name))
    rows = ([f"`{stage}`", f"`{name}`", f"{share:.0%}"] for stage, (share, name) in best.items())
    print_table(["Step or pass", "Family", "Cases changed"], rows)


def watch_memory(megabytes: list[float], done: threading.Event) -> None:
    """Of the campaign and all of its processes."""
    while not done.wait(SAMPLE_SECONDS):
        with suppress(psutil.NoSuchProcess):
            family = psutil.Process().children(recursive=True)
            megabytes.append(sum(process.memory_info().rss for process in family) / 2**20)


def print_memory(megabytes: list[float]) -> None:
    warm = WARM_UP_SECONDS // SAMPLE_SECONDS
    if len(megabytes) > warm:
        early, late = max(megabytes[:warm]), max(megabytes[warm:])
        print(f"Peak memory: {early:.0f} MB in the first 5 minutes, and {late:.0f} MB after them.\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=20_000)
    parser.add_argument("--covered-cases", type=int, default=3000)
    args = parser.parse_args()
    megabytes: list[float] = []
    done, began = threading.Event(), time.monotonic()
    threading.Thread(target=watch_memory, args=[megabytes, done], daemon=True).start()
    summary = fuzz("--seed", SEED, "--cases", args.cases, "--device", "emulator", "--jobs", 1)
    done.set()
    print(f"Verdicts: {summary['verdicts']}. Unchecked because: {summary['unchecked_because']}.")
    for finding in summary["findings"]:
        print(finding["text"])
    seconds, minutes = summary["cpu_seconds"], (time.monotonic() - began) / 60
    print(f"{summary['checked'] / seconds:.1f} checked cases per CPU-second, over {seconds:.0f} CPU-seconds.")
    print(f"The compiler and NVRTC took {summary['compiler_cpu_seconds'] / seconds:.0%} of them.")
    print(f"It ran for {minutes:.0f} minutes.")
    print_memory(megabytes)
    print_families(summary)
    print_stages(summary)
    draw, covered = Draw(SEED, chosen_families((), BuiltinTarget)), min(args.cases, args.covered_cases)
    share = branch_coverage(print_case(draw.case(index, BuiltinTarget)[1]) for index in range(covered))
    print(f"The first {covered} cases cover {share:.1%} of the branches in compiler/.")
