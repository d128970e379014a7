"""Choose a target's warm start: few of a survey's passing cases that reach all that they all reach."""

import argparse
import json
import re
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

from benchmarks.survey import PASSING
from tilefuzz.harness.campaign.warm import RULE, warm_path

LINE = re.compile(r":\d+$")


def bare(kind: str) -> str:
    """Leave out modifiers and types, whose combinations would take several times as many cases."""
    return re.split(r"[. ]", kind)[0]


def weights(features: frozenset[str]) -> dict[str, float]:
    """Weigh each feature. A line, named `file:number`, weighs the less the more its file has."""
    files = {feature: feature.partition(":")[0] if LINE.search(feature) else "" for feature in features}
    sizes = Counter(files.values())
    return {feature: sizes[file] ** -0.5 for feature, file in files.items()}


def cover(cases: Mapping[str, frozenset[str]], costs: Mapping[str, float]) -> list[str]:
    """Take the case that adds the most for its cost, again and again."""
    chosen, adds = [], dict(cases)
    weight = weights(frozenset().union(*cases.values()))
    while adds:
        chosen.append(max(adds, key=lambda text: sum(map(weight.__getitem__, adds[text])) / costs[text]))
        adds = {text: rest for text, own in adds.items() if (rest := own - cases[chosen[-1]])}
    for text in reversed(list(chosen)):
        if cases[text] <= frozenset().union(*(cases[other] for other in chosen if other != text)):
            chosen.remove(text)
    return chosen


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target")
    parser.add_argument("surveys", nargs="+", type=Path, help="each --out of `survey`, or else of `lines`")
    args = parser.parse_args()
    rows = [json.loads(line) for out in args.surveys for line in (out / PASSING).read_bytes().splitlines()]
    cases = {text: frozenset([*reached, *map(bare, kinds)]) for text, reached, kinds, _ in rows}
    chosen = cover(cases, {text: cost for text, *_, cost in rows})
    warm_path(args.target).write_text(RULE.join(chosen), encoding="utf-8")
    reached = frozenset().union(*cases.values())
    print(f"{len(chosen)} of {len(cases)} cases reach all {len(reached)} passes, kinds and lines.")
