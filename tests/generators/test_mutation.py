import pytest

from tilefuzz.generators.choices import ByteChoices, RandomChoices
from tilefuzz.generators.families import EVERYTHING, families_for, generate
from tilefuzz.generators.mutation import mutate
from tilefuzz.generators.profile import Construct, Profile
from tilefuzz.harness.campaign.draw import mutant
from tilefuzz.ir.dtypes import F32, I32
from tilefuzz.ir.parser import parse
from tilefuzz.ir.printer import print_kernel
from tilefuzz.ir.shapes import shape_of
from tilefuzz.ir.walk import expressions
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


@pytest.mark.parametrize("family", ["matmul", "pipelines", "tile-reductions", "tile-shapes", "atomics"])
def test_mutants_of_tiles_are_valid_new_and_within_the_sizes(sample, family):
    parents = sample(family)[:5]
    mutants = [mutant(parent, RandomChoices(seed), EVERYTHING) for seed, parent in enumerate(parents)]
    assert all(expect(case) and EVERYTHING.admits(case) for case in mutants)
    assert all(
        EVERYTHING.tiles.holds(shape_of(expr)) for case in mutants for expr in expressions(case.kernel)
    )
    assert sum(old != new for old, new in zip(parents, mutants, strict=True)) >= 4


@pytest.mark.parametrize(
    ("body", "changes"),
    [
        ("B[:] = sum(A[:, :], axis=1)", ["axis=0", "amax(", "flip(A"]),
        ("B[:] = cumsum(B[:], axis=0)", ["reverse=True", "minimum.accumulate("]),
        ("B[:] = load(B[1:5], pad=0)", ["pad=3", "B[2:6]", "store(B[1:5]"]),
        ("for k in range(2, stages=2): B[:] += 1", ["stages=4", "range(2):"]),
        ("atomic_add(B[:], 2)", ["atomic_max(", "atomic_cas(", "clip=True"]),
        ("T = alloc(i32[4], 'tile'); T[:] = 1; B[:] = T[:]", ['"shared"']),
    ],
)
def test_each_part_of_a_tile_node_is_mutated(body, changes):
    parent = parse(f"def kernel(A: i32[4, 4], B: i32[4]):\n {body}")
    mutants = {mutate(parent, RandomChoices(seed), EVERYTHING).kernel for seed in range(200)}
    text = "".join(map(print_kernel, mutants))
    assert [change for change in changes if change not in text] == []
