"""A campaign of the tile families on one target: what it checks and reaches, and how its findings reduce.

On the built-in compiler, it also holds the NumPy interpreter to the interpreted loops on every case.
"""

import argparse
import random
import statistics
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

from benchmarks.running import fuzz_in, print_table
from tilefuzz import Checker, Settings, expect, read_case
from tilefuzz.generators.families import families_for
from tilefuzz.harness.campaign.draw import Draw
from tilefuzz.harness.reduce.reducer import Reducer
from tilefuzz.ir.printer import print_kernel
from tilefuzz.oracles.compare import judge_stage
from tilefuzz.targets.builtin import BuiltinTarget
from tilefuzz.targets.registry import target_class
from tilefuzz.transforms.lower_tiles import lower_tiles

REDUCTION_SECONDS = 600


def tile_families(target: str) -> tuple[str, ...]:
    profile = target_class(target).profile
    scalar = families_for(replace(profile, tiles=None, atomics=False))
    return tuple(family for family in families_for(profile) if family not in scalar)


def print_campaign(summary: dict[str, Any]) -> None:
    families = {**summary["families"], "All": summary}.items()
    rows = (
        [name, own["cases"], f"{own['checked'] / own['cases']:.1%}", own["verdicts"]]
        for name, own in families
    )
    print_table(["Family", "Cases", "Checked", "Verdicts"], rows)
    print_table(["Unchecked because", "Cases"], summary["unchecked_because"].items())
    reach = summary["reach"]
    best = {
        name: max(own["families"].items(), key=lambda pair: pair[1])
        for name, own in reach["passes"].items()
        if own["families"]
    }
    print_table(
        ["Pass", "Family", "Changed"],
        ([name, family, f"{share:.1%}"] for name, (family, share) in best.items()),
    )
    print(f"Of {reach['watched']} watched programs, none reached: {', '.join(reach['never_reached'])}.")
    print(f"{len(summary['findings'])} findings, in {summary['cpu_seconds']:.0f} CPU-seconds.")


def print_agreement(draw: Draw, cases: int) -> None:
    verdicts = Counter[str]()
    for index in range(cases):
        case = draw.case(index, BuiltinTarget)[1]
        fault = judge_stage(expect(case), replace(lower_tiles(case.kernel), level="lowered"))
        verdicts[fault.verdict if fault else "agree"] += 1
    print(f"The NumPy interpreter against the interpreted loops: {dict(verdicts)}.")


def print_reductions(settings: Settings, originals: list[Path]) -> None:
    """Reduce each case as it was drawn, to the end. The time includes its first and its last check."""
    rows = []
    with Checker(settings) as checker:
        for path in originals:
            case, _, began = read_case(path), checker.identity, checker.cpu_seconds
            reducer = Reducer(checker, case, checker.check(case), keeps_verdict=True)
            reducer.run(REDUCTION_SECONDS)
            before, after = (len(print_kernel(each.kernel).splitlines()) for each in (case, reducer.case))
            rows.append((path.parent.name, before, after, round(checker.cpu_seconds - began)))
    medians = ["Median", *(statistics.median(row[column] for row in rows) for column in (1, 2, 3))]
    print_table(["Finding", "Lines as drawn", "Lines reduced", "CPU-s"], [*rows, medians])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", metavar="TARGET[=PYTHON]")
    parser.add_argument("--out", type=Path, required=True, help="a new folder for the campaign")
    parser.add_argument("--cases", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=2027)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--reductions", type=int, default=9, help="how many findings to draw and time")
    args = parser.parse_args()
    name, _, python = args.target.partition("=")
    words = ["--target", name, *(["--python", python] if python else []), "--device", "emulator"]
    words += [word for family in tile_families(name) for word in ("--family", family)]
    summary = fuzz_in(args.out, *words, "--cases", args.cases, "--seed", args.seed, "--jobs", args.jobs)
    print_campaign(summary)
    if name == BuiltinTarget.name:
        print_agreement(Draw(args.seed, tile_families(name)), args.cases)
    originals = [Path(finding["path"]).with_name("original.tile") for finding in summary["findings"]]
    if drawn := random.Random(args.seed).sample(originals, min(args.reductions, len(originals))):
        print_reductions(Settings(name, python or None, "emulator"), drawn)
