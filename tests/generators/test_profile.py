import re
from dataclasses import replace

import pytest

from tilefuzz.generators import config
from tilefuzz.generators.choices import ByteChoices, RandomChoices
from tilefuzz.generators.families import FAMILIES, default_profile, generate
from tilefuzz.generators.mutation import mutate
from tilefuzz.generators.profile import Exclusion, Profile
from tilefuzz.ir.dtypes import BOOL, E4M3, F16, F32, I32, I64
from tilefuzz.ir.expressions import Binary
from tilefuzz.ir.parser import parse
from tilefuzz.ir.printer import print_kernel
from tilefuzz.ir.walk import find
from tilefuzz.oracles.expected import expect


def excluding(operation, *dtypes, results=()):
    return Profile(exclusions=(Exclusion(operation, dtypes, "see its manual", results),))


def has(case, op, dtype):
    return any((node.op, node.dtype) == (op, dtype) for node in find(case.kernel, Binary))


@pytest.mark.parametrize(
    ("profile", "excluded", "admitted"),
    [
        (excluding("min", F16), "H[0] = min(H[0], H[1])", "F[0] = min(F[0], f32(max(H[0], H[1])))"),
        (excluding("+", F32), "F[0] += 1", "F[A[0] + 1] = 1"),
        (excluding("%", I32), "F[A[0] % 2] = 1", "F[i64(A[0]) % 2] = 1"),
        (excluding("<", F16), "if H[0] < H[1]: pass", "if F[0] < F[1]: pass"),
        (excluding("negate", F32), "F[0] = -F[1]", "F[0] = 0 - F[1]"),
        (excluding("not", BOOL), "if not A[0] < 1: pass", "A[0] = -A[1]"),
        (excluding("select", F16), "H[0] = H[1] if A[0] < 1 else 0", "A[0] = select(H[0] < 1, A[1], 0)"),
        (excluding("cast", F16), "F[0] = f32(H[0])", "H[0] = f16(F[0])"),
        (excluding("cast", F32, results=(F16,)), "H[0] = f16(F[0])", "A[0] = i32(F[0])"),
    ],
)
def test_an_operation_is_excluded_on_the_listed_types_only(profile, excluded, admitted):
    bad, good = (
        parse(f"def kernel(A: i32[2], F: f32[2], H: f16[2]):\n {line}") for line in (excluded, admitted)
    )
    assert not profile.admits(bad)
    assert profile.exclusion_in(bad.kernel).reason == "see its manual"
    assert profile.admits(good)


@pytest.mark.parametrize("family", ["wraparound", "index-arithmetic", "mixed"])
def test_an_operation_is_drawn_unless_the_profile_excludes_it(family):
    seeds = range(25)
    assert any(has(generate(family, RandomChoices(seed)), "%", I32) for seed in seeds)
    cases = [generate(family, RandomChoices(seed), excluding("%", I32)) for seed in seeds]
    assert not any(has(case, "%", I32) for case in cases)
    assert len({print_kernel(case.kernel) for case in cases}) == len(cases)
    assert all(map(expect, cases[:8]))


@pytest.mark.parametrize("family", FAMILIES)
def test_an_exclusion_changes_no_case_that_keeps_to_it(sample, family):
    profile = replace(default_profile(family), exclusions=excluding("cast", I64, results=(E4M3,)).exclusions)
    for seed, case in enumerate(sample(family)[:10]):
        assert (generate(family, RandomChoices(f"{family} {seed}"), profile) == case) == profile.admits(case)


def test_a_source_that_has_run_dry_still_gets_round_an_exclusion():
    assert has(generate("wraparound", ByteChoices(b"")), "%", I32)
    first, second = (generate("wraparound", ByteChoices(b""), excluding("%", I32)) for _ in range(2))
    assert not has(first, "%", I32)
    assert first == second


def test_a_family_that_cannot_get_round_an_exclusion_is_refused_with_the_reason(monkeypatch):
    monkeypatch.setattr(config, "MAX_DRAWS", 1)
    with pytest.raises(ValueError, match="family wraparound.*" + re.escape("`%` of i32 (see its manual)")):
        generate("wraparound", ByteChoices(b""), excluding("%", I32))


def test_no_mutation_adds_an_excluded_operation():
    parent = parse("def kernel(A: f32[2]):\n A[0] = A[0] - A[1]")

    def sums(profile):
        return sum(has(mutate(parent, RandomChoices(seed), profile), "+", F32) for seed in range(60))

    assert sums(Profile()) > 0
    assert sums(excluding("+", F32)) == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("mod", (I32,), "why"), "unknown operation 'mod'; the operations are .* truncmod"),
        (("%", (), "why"), "needs at least one type"),
        (("%", (I32,), ""), "and a reason"),
    ],
)
def test_an_exclusion_that_would_say_nothing_is_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        Exclusion(*arguments)
