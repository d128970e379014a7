"""Hold the intervals of `fused` cases to an evaluation in extended precision.

Each case is evaluated with no error, with all errors upward, all downward, and twice with random signs. No
element may fall outside its interval. Then one term of one row is dropped from a sum or a product, and
some element should.
"""

import argparse
import itertools
import random
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks.intervals.precise import Array, Run
from tilefuzz.generators.choices import RandomChoices
from tilefuzz.generators.families import generate
from tilefuzz.ir.case import Case, CaseError
from tilefuzz.oracles.compare import wrong_elements
from tilefuzz.oracles.expected import Expected, expect
from tilefuzz.targets.registry import target_class

# The cases have the tile sizes of these in turn.
TARGETS = ("triton", "tilelang", "builtin")
# A term that changes no output by this much plays no part: it is masked, or in a clipped row.
UNCHANGED = 2.0**-40
TRIES = 20


def elements_outside(case: Case, right: Expected, seed: int) -> int:
    coins = np.random.default_rng(seed)
    signs: list[Callable[[tuple[int, ...]], Any]] = [lambda _: 0, lambda _: 1, lambda _: -1]
    signs += [lambda shape: coins.integers(0, 2, shape) * 2 - 1] * 2
    outside = 0
    for sign in signs:
        outputs = Run(sign).outputs(case.kernel, right.arguments)
        for name, (low, high) in right.intervals.items():
            outside += int(((low < high) & ~((low <= outputs[name]) & (outputs[name] <= high))).sum())
    return outside


def catches_dropped_term(case: Case, right: Expected, seed: int) -> bool | None:
    """Give None if no term that was tried plays a part."""
    seen: list[Array] = []

    def noting(values: Array) -> Array:
        seen.append(values)
        return values

    draw, whole = random.Random(seed), Run(lambda _: 0, noting).outputs(case.kernel, right.arguments)
    for _ in range(TRIES if seen else 0):
        which = draw.randrange(len(seen))
        dropping = without(which, draw.randrange(seen[which].size))
        broken = Run(lambda _: 0, dropping).outputs(case.kernel, right.arguments)
        if not all(np.allclose(broken[name], whole[name], UNCHANGED, UNCHANGED) for name in whole):
            with np.errstate(all="ignore"):
                held = {name: broken[name].astype(float).astype(right.buffers[name].dtype) for name in broken}
            return any(wrong_elements(right, name, held[name]).any() for name in held)
    return None


def without(which: int, position: int) -> Callable[[Array], Array]:
    counter = itertools.count()

    def dropping(values: Array) -> Array:
        if next(counter) == which:
            values = values.copy()
            values.flat[position] = 0
        return values

    return dropping


def measure(seed: int, cases: int) -> Counter[str]:
    counts = Counter[str]()
    for index in range(cases):
        profile = target_class(TARGETS[index % len(TARGETS)]).profile
        case = generate("fused", RandomChoices(f"{seed}/{index}"), profile)
        try:
            answers = expect(case)
        except CaseError:
            counts["invalid"] += 1
            continue
        counts["cases"] += 1
        for right in answers:
            counts["inexact elements"] += sum(
                int((low < high).sum()) for low, high in right.intervals.values()
            )
            counts["outside"] += elements_outside(case, right, index)
        outcome = catches_dropped_term(case, answers[0], index)
        counts[{True: "caught", False: "missed", None: "no term to drop"}[outcome]] += 1
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--cases", type=int, default=5000)
    arguments = parser.parse_args()
    counts = measure(arguments.seed, arguments.cases)
    for name in ("cases", "invalid", "inexact elements", "outside", "caught", "missed", "no term to drop"):
        print(f"{name}: {counts[name]}")
    print(f"share caught: {counts['caught'] / (counts['caught'] + counts['missed']):.2%}")


if __name__ == "__main__":
    main()
