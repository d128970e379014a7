"""A long campaign on the built-in compiler: false alarms, variety, speed and coverage."""

import argparse
from typing import Any

from benchmarks.branches import branch_coverage
from benchmarks.running import fuzz, print_table
from tilefuzz import print_case
from tilefuzz.harness.campaign.draw import Draw, chosen_families
from tilefuzz.targets.builtin import BuiltinTarget

SEED = 1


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


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=20_000)
    parser.add_argument("--covered-cases", type=int, default=3000)
    args = parser.parse_args()
    summary = fuzz("--seed", SEED, "--cases", args.cases, "--device", "emulator", "--jobs", 1)
    print(f"Verdicts: {summary['verdicts']}. Unchecked because: {summary['unchecked_because']}.")
    for finding in summary["findings"]:
        print(finding["text"])
    seconds = summary["cpu_seconds"]
    print(f"{summary['checked'] / seconds:.1f} checked cases per CPU-second, over {seconds:.0f} CPU-seconds.")
    print_families(summary)
    print_stages(summary)
    draw, covered = Draw(SEED, chosen_families((), BuiltinTarget)), min(args.cases, args.covered_cases)
    share = branch_coverage(print_case(draw.case(index, BuiltinTarget)[1]) for index in range(covered))
    print(f"The first {covered} cases cover {share:.1%} of the branches in compiler/.")
