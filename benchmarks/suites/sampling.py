"""Split a suite's tests into two halves, and put each half in the order in which it is sampled."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable
from itertools import zip_longest

HALVES = ("debug", "report")


def lot(seed: int, purpose: str, name: str) -> int:
    return int.from_bytes(hashlib.sha256(f"{seed} {purpose} {name}".encode()).digest()[:8])


def half_of(test: str, seed: int) -> str:
    """A test's half depends on its id alone, so it is the same on every architecture and in every subset."""
    return HALVES[lot(seed, "half", test) % 2]


def sampling_order(tests: Iterable[str], half: str, seed: int, *, by_function: bool) -> list[str]:
    """Shuffle a half. By function, take one test of each function in turn, round after round.

    A function with thousands of parameter sets then weighs little more than one with a few.
    """
    chosen = [
        test for test in sorted(tests, key=lambda t: lot(seed, "test", t)) if half_of(test, seed) == half
    ]
    if not by_function:
        return chosen
    functions = defaultdict(list)
    for test in chosen:
        functions[test.partition("[")[0]].append(test)
    shuffled = [functions[name] for name in sorted(functions, key=lambda name: lot(seed, "function", name))]
    return [test for turn in zip_longest(*shuffled) for test in turn if test]
