"""Cases with no steering on one target: what is checked, which passes are reached, and how failures reduce.

Each failing case is saved in the folder, and blamed. `passing.jsonl` there has the others, for `warm`.
"""

import argparse
import json
import random
import statistics
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from benchmarks.running import print_table
from benchmarks.throughput import BATCH_SECONDS, STAGES, batches, run_all
from tilefuzz import Checker, Settings, Verdict, parse, print_case
from tilefuzz.harness.campaign.draw import Draw, chosen_families
from tilefuzz.harness.campaign.explore import Record, explore
from tilefuzz.harness.campaign.tally import Tally
from tilefuzz.harness.checking.signature import Signature, signature
from tilefuzz.harness.checking.worker import Worker
from tilefuzz.harness.reduce.reducer import Reducer
from tilefuzz.ir.printer import print_kernel
from tilefuzz.targets.registry import target_class

REDUCTION_SECONDS = 300
PASSING = "passing.jsonl"
# A case takes about as long as so many more characters would.
FIXED_COST = 2000


def survey(settings: Settings, draw: Draw, cases: int, timed: int, out: Path) -> list[Record]:
    """Check the cases as a campaign does, print the figures, and give the failures."""
    tally, failures, passing = Tally(), [], []
    with closing(Worker(settings)) as worker, (out / PASSING).open("w", encoding="utf-8") as lines:
        for batch in batches(range(cases), worker.target_class.batch_size):
            for record in worker.call(BATCH_SECONDS, explore, draw, batch):
                tally.add(record)
                if (outcome := record.outcome).verdict is Verdict.PASS:
                    passing.append(record.index)
                    cost = FIXED_COST + len(record.text)
                    print(json.dumps([record.text, outcome.changed_by, outcome.kinds, cost]), file=lines)
                elif record.outcome.verdict.is_finding:
                    failures.append(record)
                    text = print_case(replace(parse(record.text), doc=str(record.outcome)))
                    (out / f"{record.outcome.verdict}-{record.index}.tile").write_text(text, encoding="utf-8")
    print_figures(tally)
    if timed:
        print_cost(settings, draw, passing[:timed])
    return failures


def print_figures(tally: Tally) -> None:
    figures, reach = tally.as_json(), tally.reach()
    rows = [
        [
            name,
            own["cases"],
            f"{own['checked'] / own['cases']:.1%}",
            {str(v): n for v, n in own["verdicts"].items()},
        ]
        for name, own in {**figures["families"], "All": figures}.items()
    ]
    print_table(["Family", "Cases", "Checked", "Verdicts"], rows)
    print_table(["Unchecked because", "Cases"], tally.reasons.most_common())
    shares = {name: Counter(own["families"]).most_common(1) for name, own in reach["passes"].items()}
    rows = [[name, family, f"{share:.1%}"] for name, best in shares.items() for family, share in best]
    print_table(["Pass", "Family", "Changed"], rows)
    print(f"Of {reach['watched']} watched programs, none reached: {', '.join(reach['never_reached'])}.")


def print_cost(settings: Settings, draw: Draw, passing: Sequence[int]) -> None:
    seconds = run_all(settings, draw, batches(passing, target_class(settings.target).batch_size), jobs=1)
    total = sum(seconds.get(stage, 0) for stage in STAGES)
    each, ratio = total / len(passing), total / seconds["floor"]
    print(f"A passing case takes {each:.2f} CPU-s, which is {ratio:.2f} times the compiler's own.")


def grouped(checker: Checker, failures: Sequence[Record]) -> list[list[Record]]:
    """Sort the failures by their signatures. Wrong code has none until it is blamed."""
    groups: dict[Signature, list[Record]] = defaultdict(list)
    for record in failures:
        case = parse(record.text)
        outcome = record.outcome if record.outcome.blame else checker.check(case)
        groups[signature(case, outcome)].append(record)
    rows = ([*vars(key).values(), [record.index for record in group]] for key, group in groups.items())
    print_table(["Class", "Blame", "Error", "Cases"], rows)
    return list(groups.values())


def print_reductions(checker: Checker, failures: Sequence[Record], out: Path) -> None:
    """Reduce each case to the end. The time includes its first and its last check."""
    rows = []
    for record in failures:
        case, began = parse(record.text), checker.cpu_seconds
        reducer = Reducer(checker, case, checker.check(case), keeps_verdict=True)
        reducer.run(REDUCTION_SECONDS)
        before, after = (len(print_kernel(each.kernel).splitlines()) for each in (case, reducer.case))
        rows.append((record.index, before, after, round(checker.cpu_seconds - began)))
        text = print_case(replace(reducer.case, doc=str(reducer.outcome)))
        (out / f"reduced-{record.index}.tile").write_text(text, encoding="utf-8")
    medians = ["Median", *(statistics.median(row[column] for row in rows) for column in (1, 2, 3))]
    print_table(["Case", "Lines as drawn", "Lines reduced", "CPU-s"], [*rows, medians])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", metavar="TARGET[=PYTHON]")
    parser.add_argument("--out", type=Path, required=True, help="a folder for the failing cases")
    parser.add_argument("--family", action="append", default=[], help="all of them, if none is named")
    parser.add_argument("--cases", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=2028)
    parser.add_argument(
        "--reductions", type=int, default=11, help="of how many signatures to reduce the first"
    )
    parser.add_argument("--timed", type=int, default=96, help="how many passing cases to time")
    args = parser.parse_args()
    name, _, python = args.target.partition("=")
    settings = Settings(name, python or None, "emulator")
    draw = Draw(args.seed, chosen_families(args.family, target_class(name)))
    args.out.mkdir(parents=True, exist_ok=True)
    failures = survey(settings, draw, args.cases, args.timed, args.out)
    with Checker(settings) as checker:
        firsts = [group[0] for group in grouped(checker, failures)]
        if drawn := random.Random(args.seed).sample(firsts, min(args.reductions, len(firsts))):
            print_reductions(checker, drawn, args.out)
