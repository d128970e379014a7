"""How much of a campaign goes to checking cases once the corpus is known, and where the rest goes.

The yardstick is the rate of the same seed's first passing cases, in a process that has started already.
"""

import argparse
from pathlib import Path
from typing import Any

from benchmarks.running import Saved, fuzz, print_table
from benchmarks.throughput import STAGES, batches, passing_indices, run_all
from tilefuzz import Settings
from tilefuzz.harness.campaign.draw import Draw, chosen_families
from tilefuzz.targets.registry import target_class

TASKS = {
    "explore": "Check cases",
    "look_back": "Replay the corpus",
    "confirm": "Confirm and blame",
    "reduce": "Reduce what may be new",
    "sample": "Reduce samples",
}


def passing_rate(settings: Settings, seed: int, cases: int) -> float:
    target = target_class(settings.target)
    draw = Draw(seed, chosen_families((), target))
    passing = passing_indices(settings, draw, cases)
    seconds = run_all(settings, draw, batches(passing, target.batch_size), jobs=1)
    return len(passing) / sum(seconds.get(stage, 0) for stage in STAGES)


def campaign(settings: Settings, seed: int, time: str) -> dict[str, Any]:
    own = [f"--target={settings.target}", f"--python={settings.python}", "--device=emulator"]
    return fuzz(*own, "--corpus=builtin", "--jobs=1", f"--seed={seed}", f"--cpu-time={time}")


def row(summary: dict[str, Any], allowed: float) -> list[object]:
    total, by_task = summary["cpu_seconds"], summary["cpu_seconds_by_task"]
    # A passing case would have been checked, so those that could not be take time but count for nothing.
    rate = summary["checked"] / total
    new = sum(finding["status"] == "new" for finding in summary["findings"])
    shares = [f"{by_task.get(task, 0) / total:.0%}" for task in TASKS]
    return [
        f"{allowed:.2f}",
        f"{rate:.2f}",
        f"{rate / allowed:.0%}",
        *shares,
        new,
        len(summary["unexamined"]),
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="+", metavar="TARGET=PYTHON")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--cpu-time", default="10m")
    parser.add_argument("--cases", type=int, default=192, help="of how many cases to time those that pass")
    parser.add_argument("--save", type=Path, help="a file for the results so far; a used one goes on")
    args = parser.parse_args()
    saved, rows = Saved(args.save, [args.seed, args.cpu_time, args.cases]), []
    for name, _, python in (word.partition("=") for word in args.targets):
        settings = Settings(name, python, "emulator")
        summary = saved.get(f"{name} campaign", campaign, settings, args.seed, args.cpu_time)
        allowed = saved.get(f"{name} passing", passing_rate, settings, args.seed, args.cases)
        rows.append([name, *row(summary, allowed)])
    rates = ["Passing per CPU-s", "Checked per CPU-s", "Share"]
    print_table(["Target", *rates, *TASKS.values(), "New findings", "Unexamined"], rows)
