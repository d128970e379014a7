"""The `fused` family draws what its documentation lists, and its intervals hold a separate evaluation."""

from dataclasses import replace
from functools import cache

import pytest

from benchmarks.intervals.__main__ import catches_dropped_term, elements_outside
from tilefuzz.generators.choices import RandomChoices
from tilefuzz.generators.families import EVERYTHING, INEXACT, families_for, generate
from tilefuzz.generators.profile import Exclusion, TileSizes
from tilefuzz.ir.case import CaseError
from tilefuzz.ir.dtypes import F32
from tilefuzz.ir.printer import print_case
from tilefuzz.ir.shapes import shape_of
from tilefuzz.ir.walk import expressions
from tilefuzz.oracles.expected import expect

LARGER = replace(INEXACT, tiles=TileSizes((1, 2, 8, 16, 32), 1024, (16, 32), (32, 64), 100_000))


@cache
def drawn(profile):
    cases = [generate("fused", RandomChoices(seed), profile) for seed in range(40)]
    valid = []
    for case in cases:
        try:
            valid.append((case, expect(case)[0]))
        except CaseError as error:
            assert "too wide" in error.message  # noqa: PT017 - nothing else may make one invalid
    assert len(valid) >= 38
    return valid


def test_it_needs_the_functions():
    assert "fused" in families_for(INEXACT)
    assert "fused" not in families_for(EVERYTHING)
    assert "fused" not in families_for(replace(INEXACT, exclusions=(Exclusion("exp", (F32,), "none"),)))


@pytest.mark.parametrize("profile", [INEXACT, LARGER], ids=["small", "larger"])
def test_cases_keep_to_the_profile_and_to_their_intervals(profile):
    for seed, (case, right) in enumerate(drawn(profile)):
        assert profile.admits(case)
        assert all(profile.tiles.holds(shape_of(expr)) for expr in expressions(case.kernel))
        assert right.intervals
        assert elements_outside(case, right, seed) == 0


def test_the_evaluation_notices_intervals_that_are_too_narrow():
    case, right = drawn(INEXACT)[0]
    halves = {name: ((low + high) / 2, high) for name, (low, high) in right.intervals.items()}
    assert elements_outside(case, replace(right, intervals=halves), 0) > 0


def test_a_dropped_term_is_nearly_always_caught():
    caught = [catches_dropped_term(case, right, 0) for case, right in drawn(LARGER)]
    assert caught.count(True) >= 35
    assert caught.count(False) <= 2


@pytest.mark.parametrize(
    "part", ["decay = ", "centred = ", "rsqrt(", "exp2(", "dot(", "-1024.0)", "squares["]
)
def test_it_draws(part):
    assert any(part in print_case(case) for case, _ in drawn(LARGER) + drawn(INEXACT))
