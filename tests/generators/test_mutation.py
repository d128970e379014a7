import re
from contextlib import suppress

import pytest

from tilefuzz.generators.choices import ByteChoices, RandomChoices
from tilefuzz.generators.families import EVERYTHING, families_for, generate
from tilefuzz.generators.mutation import mutate
from tilefuzz.generators.profile import LOOP_TILES, Construct, Feature, Profile, TileSizes
from tilefuzz.harness.campaign import draw
from tilefuzz.harness.campaign.draw import mutant
from tilefuzz.ir.case import CaseError
from tilefuzz.ir.dtypes import F32, I32, SOURCE_TYPES
from tilefuzz.ir.expressions import Dot
from tilefuzz.ir.parser import parse
from tilefuzz.ir.printer import print_case, print_kernel
from tilefuzz.ir.shapes import shape_of
from tilefuzz.ir.walk import expressions, find
from tilefuzz.oracles.expected import expect

NARROW = Profile((I32, F32), frozenset(Construct))
FULL = Profile(SOURCE_TYPES, tiles=LOOP_TILES, atomics=True, features=frozenset(Feature))


@pytest.mark.parametrize("profile", [Profile(), NARROW, FULL], ids=["scalars", "narrow", "full"])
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


def valid_mutants(text, profile, count=250):
    parent = parse(text)
    for changed in {print_case(mutate(parent, RandomChoices(seed), profile)) for seed in range(count)}:
        with suppress(CaseError):
            expect(case := parse(changed))
            yield case


@pytest.mark.parametrize(
    ("body", "changes"),
    [
        ("for i in range(3): B[i] = A[i]", ["while ", "break", "continue", "helper", "held", "stop"]),
        ("for t in threads(32): B[t] = A[t]", ["shuffle", r"range\(thread_id"]),
        ("B[0] = floor(A[0]) * 1.5", [r"ceil\(", r"= A\[0\] \* 1.5", r"\* 3.0", r"(sqrt|exp|log)\w*\(floor"]),
        ("B[0] = A[0]", [r"A: f16.*B: f16", r"A: f32.*B: i\d", r"f32\(i\d+\(A", r"bitcast\(f32, bitcast"]),
    ],
    ids=["loops", "threads", "functions", "types"],
)
def test_control_functions_and_types_are_mutated(body, changes):
    mutants = valid_mutants(f"def kernel(A: f32[32], B: f32[32]):\n {body}", FULL, count=600)
    text = "".join(print_kernel(case.kernel) for case in mutants)
    assert [change for change in changes if not re.search(change, text)] == []


def test_no_function_type_or_control_comes_in_without_the_profile():
    text = "def kernel(A: f32[32], B: f32[32]):\n for i in range(3): B[i] = A[i] + 1"
    assert all(map(NARROW.admits, valid_mutants(text, NARROW)))


def test_tiles_grow_and_shrink_but_a_product_keeps_to_the_profile():
    text = """def kernel(A: f16[32, 16], B: f16[16, 8], C: f32[32, 8]):
        for m in grid(2):
            C[m * 16 : m * 16 + 16, :] = dot(A[m * 16 : m * 16 + 16, :], B[:, :])
    """
    sizes = TileSizes((4, 8, 16, 32), 1024, product_extents=(8, 16, 32), product_depths=(32, 64), work=10**5)
    products = [dot for case in valid_mutants(text, Profile(tiles=sizes)) for dot in find(case.kernel, Dot)]
    # A depth of 8 would be 16 bytes, and 4 columns are too few.
    assert {(*shape_of(dot.left), shape_of(dot)[1]) for dot in products} == {
        (16, 16, 8),
        (32, 32, 8),
        (16, 16, 16),
    }


def test_a_mutant_with_no_end_is_dropped_after_a_few_steps(monkeypatch):
    parent = parse("def kernel(A: i32[1]):\n A[0] = 0\n while A[0] < 3: A[0] += 1")
    endless = parse("def kernel(A: i32[1]):\n A[0] = 0\n while A[0] < 3: A[0] ^= 1")
    long = parse("def kernel(A: i32[1]):\n A[0] = 0\n while A[0] < 6000: A[0] += 1")
    edits = iter((endless, long))
    monkeypatch.setattr(draw, "mutate", lambda *_: next(edits, parent))
    assert mutant(parent, RandomChoices(0), FULL) == parent
