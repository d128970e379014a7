"""A long campaign on the built-in compiler: false alarms, variety, speed and coverage."""

import argparse
import json
import tempfile
from pathlib import Path
from typing import Any

from coverage import Coverage

from benchmarks.running import fuzz, print_table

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


def branch_coverage(families: tuple[str, ...], cases: int) -> float:
    """Compile the campaign's first cases again, in this process."""
    coverage = Coverage(data_file=None, branch=True, source=[str(Path(__file__).parents[1] / "compiler")])
    with coverage.collect():
        # Here, so that what runs at import is seen.
        from tilefuzz.compiler.errors import RefusedError
        from tilefuzz.compiler.pipeline import Compilation
        from tilefuzz.harness.campaign.explore import Draw
        from tilefuzz.targets.builtin import BuiltinTarget

        for index in range(cases):
            case = Draw(SEED, families).case(index, BuiltinTarget)
            threads = int(case.options["builtin"]["threads"])
            try:
                Compilation(case.kernel, case.schedule, threads, skip_refused=True).finish("kernel")
            except RefusedError:
                continue
    with tempfile.NamedTemporaryFile() as report:
        coverage.json_report(outfile=report.name)
        totals = json.loads(Path(report.name).read_text())["totals"]
    return float(totals["covered_branches"] / totals["num_branches"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=20_000)
    parser.add_argument("--covered-cases", type=int, default=3000)
    args = parser.parse_args()
    summary = fuzz("--seed", SEED, "--cases", args.cases, "--device", "emulator")
    print(f"Verdicts: {summary['verdicts']}. Unchecked because: {summary['unchecked_because']}.")
    for finding in summary["findings"]:
        print(finding["text"])
    seconds = summary["cpu_seconds"]
    print(f"{summary['checked'] / seconds:.1f} checked cases per CPU-second, over {seconds:.0f} CPU-seconds.")
    print(f"The compiler and NVRTC took {summary['compiler_cpu_seconds'] / seconds:.0%} of them.\n")
    print_families(summary)
    print_stages(summary)
    covered = min(args.cases, args.covered_cases)
    share = branch_coverage(tuple(summary["families"]), covered)
    print(f"The first {covered} cases cover {share:.1%} of the branches in compiler/.")
