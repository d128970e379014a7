"""Choose a target's warm start: few of a survey's passing cases that reach all that they all reach."""

import argparse
import json
import re
from pathlib import Path

from benchmarks.survey import PASSING
from tilefuzz.harness.campaign.warm import RULE, warm_path

# A case takes about as long as so many more characters would.
FIXED_COST = 2000


def bare(kind: str) -> str:
    """Leave out modifiers and types, whose combinations would take several times as many cases."""
    return re.split(r"[. ]", kind)[0]


def cover(cases: dict[str, frozenset[str]]) -> list[str]:
    """Take the case that adds the most for its length, again and again."""
    chosen, missing = [], frozenset().union(*cases.values())
    while missing:
        chosen.append(max(cases, key=lambda text: len(cases[text] & missing) / (FIXED_COST + len(text))))
        missing -= cases[chosen[-1]]
    for text in reversed(list(chosen)):
        if cases[text] <= frozenset().union(*(cases[other] for other in chosen if other != text)):
            chosen.remove(text)
    return chosen


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target")
    parser.add_argument(
        "surveys", nargs="+", type=Path, metavar="DIR", help="the --out of `benchmarks.survey`"
    )
    args = parser.parse_args()
    lines = [line for out in args.surveys for line in (out / PASSING).read_bytes().splitlines()]
    cases = {text: frozenset([*passes, *map(bare, kinds)]) for text, passes, kinds in map(json.loads, lines)}
    chosen = cover(cases)
    warm_path(args.target).write_text(RULE.join(chosen), encoding="utf-8")
    reached = frozenset().union(*cases.values())
    print(f"{len(chosen)} of {len(cases)} cases reach all {len(reached)} passes and kinds.")
