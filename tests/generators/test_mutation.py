import pytest

from tilefuzz.generators.choices import ByteChoices, RandomChoices
from tilefuzz.generators.families import families_for, generate
from tilefuzz.generators.profile import Construct, Profile
from tilefuzz.harness.campaign.draw import mutant
from tilefuzz.ir.dtypes import F32, I32
from tilefuzz.ir.parser import parse
from tilefuzz.oracles.expected import expect

NARROW = Profile((I32, F32), frozenset(Construct))


@pytest.mark.parametrize("profile", [Profile(), NARROW], ids=["everything", "narrow"])
def test_mutants_are_valid_new_and_within_the_profile(profile):
    families = families_for(profile) * 3
    parents = [generate(family, RandomChoices(seed), profile) for seed, family in enumerate(families)]
    mutants = [mutant(parent, RandomChoices(seed), profile) for seed, parent in enumerate(parents)]
    assert all(expect(case) and profile.admits(case) for case in mutants)
    assert sum(old != new for old, new in zip(parents, mutants, strict=True)) >= 0.9 * len(parents)


def test_a_profile_does_not_admit_what_it_lacks():
    assert not NARROW.admits(generate("nested-predicates", RandomChoices(0)))
    assert not NARROW.admits(generate("copy-layouts", RandomChoices(0)))


def test_bytes_give_choices_and_then_the_simplest():
    choices = ByteChoices(bytes([7, 1, 4]))
    assert [choices.below(count) for count in (5, 1, 1000, 9)] == [2, 0, 260, 0]


def test_a_block_that_has_lost_its_body_still_gets_schedules():
    parent = parse("def kernel():\n for i in range(4):\n  with block('B'):\n   v = spatial(4, i)")
    assert any(mutant(parent, RandomChoices(seed), Profile()).schedule for seed in range(20))
