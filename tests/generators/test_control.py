"""While loops, jumps, calls and warp operations are drawn in all their forms, and only where asked for."""

import re
from contextlib import suppress
from dataclasses import replace
from functools import cache

import pytest

from tilefuzz.generators import config, control_config
from tilefuzz.generators.choices import RandomChoices
from tilefuzz.generators.families import generate
from tilefuzz.generators.grammar.draft import Draft
from tilefuzz.generators.grammar.restatements import restated
from tilefuzz.generators.mutation import mutate
from tilefuzz.generators.profile import LOOP_TILES, Exclusion, Profile
from tilefuzz.ir.case import CaseError
from tilefuzz.ir.dtypes import BASIC_TYPES, U32
from tilefuzz.ir.features import Feature, feature_of
from tilefuzz.ir.parser import parse
from tilefuzz.ir.printer import print_case, print_kernel
from tilefuzz.ir.statements import WarpOp
from tilefuzz.ir.typecheck import verify
from tilefuzz.ir.walk import find, walk
from tilefuzz.ir.warps import SHUFFLES
from tilefuzz.oracles.expected import expect

CONTROL = (Feature.WHILE_LOOPS, Feature.JUMPS, Feature.CALLS, Feature.WARP_OPS)
PROFILE = Profile((*BASIC_TYPES, U32), tiles=LOOP_TILES, atomics=True, features=frozenset(CONTROL))
FORMS = {
    "control-flow": {
        "a while loop with a counter": r"while \w+_at\[0\] < ",
        "a while loop that only a break ends": r"while True:",
        "a while loop that reads a parameter": r"while .*\b[A-N]\[",
        "a stride that is loaded": r"at\w*\[0\] \+= .*Index",
        "a while loop around threads": r"\n( +)while .*\n(\1 .*\n)*\1 +for \w+ in (parallel|threads)",
        "a break in an unrolled loop": r"\n( +)for \w+ in unrolled.*\n(\1 .*\n)*\1 +break",
        "a continue in a parallel loop": r"parallel\(.*\n +if .*:\n +continue",
        "a store before a jump": r"\] \+?= .*\n +(break|continue)",
        "a jump after a barrier": r"barrier\(\)\n +if .*:\n +(break|continue)",
        "a mutable index": r"[A-N]\[[^\]\n]*\bat\w*\[0\]",
        "a mutable accumulator": r"\bacc\w*\[0\] \+= ",
        "a bound that the body changes": r"(?s)range\([^\n]*stop\[0\].*stop\[0\] \+?= ",
        "a persistent block": r"grid\(.*\n(.*alloc.*\n)* +for \w+ in range\(block_id",
        "persistent threads": r"range\(thread_id",
        "a function that is called twice": r"(?s)def kernel.*\n +(helper\w*\([^\n]*)\n.*\n +\1\n",
        "a function that calls another": r"def helper.*\n( .*\n)* +helper",
        "threads under a guard": r"\n( +)if .*:\n\1 +for \w+ in (threads|parallel)",
        "a binding between two nests": r"\n( +)\w+ = S\w*\[.*\n\1(for|if) ",
        "a narrow shuffle": r"shuffle\w*\(.*width=",
        "a shuffle in a loop": r"shuffle\w*\(total",
    },
    "pipelines": {
        "a jump in a pipelined loop": r"stages=[2-5]\):\n +if .*:\n +(break|continue)",
        "a jump that depends on a tile": r"if amax\(.*:\n +(break|continue)",
        "a tile that a while loop carries": r"(?s)while .*acc\w*\[:",
        "a tile as an argument": r"def helper.*: tile\(",
        "a persistent block": r"range\(block_id",
    },
}


@cache
def drawn(family, profile=PROFILE, count=500):
    return [generate(family, RandomChoices(seed), profile) for seed in range(count)]


def features_of(case):
    return set(CONTROL) & set(map(feature_of, walk(case.kernel)))


@pytest.mark.parametrize(("family", "form"), [(family, form) for family in FORMS for form in FORMS[family]])
def test_a_family_draws_the_form(family, form):
    assert any(re.search(FORMS[family][form], print_kernel(case.kernel)) for case in drawn(family))


def test_every_warp_operation_is_drawn():
    ops = {stmt.op for case in drawn("control-flow") for stmt in find(case.kernel, WarpOp)}
    assert ops == set(control_config.WARP_OPS)


@pytest.mark.parametrize("family", ["control-flow", "pipelines", "mixed"])
def test_cases_with_control_are_valid_and_survive_printing(family):
    cases = [case for case in drawn(family, count=80) if features_of(case)]
    assert 15 < len(cases) < 65
    for case in cases:
        assert parse(print_case(case)) == case
        expect(case)


@pytest.mark.parametrize("feature", CONTROL)
def test_a_feature_is_neither_drawn_nor_mutated_in_without_the_profile(feature):
    profile = replace(PROFILE, features=PROFILE.features - {feature})
    for seed, case in enumerate(drawn("control-flow", profile, 60) + drawn("pipelines", profile, 30)):
        assert feature not in features_of(case) | features_of(mutate(case, RandomChoices(seed), profile))


def test_an_excluded_warp_operation_is_left_out():
    profile = replace(PROFILE, exclusions=(Exclusion("warp_sum", PROFILE.dtypes, "it is not there"),))
    ops = {stmt.op for case in drawn("control-flow", profile, 150) for stmt in find(case.kernel, WarpOp)}
    assert "shuffle" in ops
    assert "warp_sum" not in ops


def test_a_mutation_changes_a_warp_operation_into_another_valid_one():
    case = parse("def kernel(A: i32[32]):\n for t in threads(32):\n  y = warp_sum(t)\n  A[t] = y")
    ops = set()
    for seed in range(400):
        with suppress(CaseError):
            verify(kernel := mutate(case, RandomChoices(seed), PROFILE).kernel)
            ops |= {stmt.op for stmt in find(kernel, WarpOp)}
    assert ops - set(SHUFFLES) == {"warp_sum", "warp_min", "warp_max", "warp_and", "warp_or"}


def test_a_restated_kernel_gives_the_same_answer(monkeypatch):
    cases = drawn("control-flow", count=60)
    for name in ("WHILE_LOOPS", "CHANGED_BOUNDS", "PERSISTENT", "CALLS", "REPEATED_CALLS"):
        monkeypatch.setattr(control_config, name, config.Feature(1, 0.6))
    changed = 0
    for seed, case in enumerate(cases):
        draft = Draft(RandomChoices(seed), PROFILE)
        for node in walk(case.kernel):
            draft.name(getattr(node, "name", "unused"))
        kernel = replace(case.kernel, body=restated(draft, case.kernel.body))
        verify(kernel)
        changed += kernel != case.kernel
        for right, found in zip(expect(case), expect(replace(case, kernel=kernel)), strict=True):
            assert all(found.buffers[name].tobytes() == old.tobytes() for name, old in right.buffers.items())
    assert changed > 40
