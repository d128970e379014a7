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


def sampling_order(tests: Iterable[str], half: str, seed: int) -> list[str]:
    """Take one test of each function in turn, round after round, with functions and tests shuffled.

    So in any first part of the order, a function with thousands of parameter sets has at most one test more
    than any other that has tests left.
    """
    functions = defaultdict(list)
    for test in sorted(tests, key=lambda test: lot(seed, "test", test)):
        if half_of(test, seed) == half:
            functions[test.partition("[")[0]].append(test)
    shuffled = [functions[name] for name in sorted(functions, key=lambda name: lot(seed, "function", name))]
    return [test for turn in zip_longest(*shuffled) for test in turn if test]
