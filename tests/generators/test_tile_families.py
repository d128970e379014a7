"""The families of tiles keep to each profile, draw what their documentation lists, and hide few mistakes."""

import re
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from tilefuzz.generators.choices import RandomChoices
from tilefuzz.generators.families import EVERYTHING, FAMILIES, TileFamily, families_for, generate
from tilefuzz.generators.profile import Construct, Exclusion, Profile, TileSizes
from tilefuzz.ir.case import Ref
from tilefuzz.ir.dtypes import BF16, BOOL, E4M3, E5M2, F16, F32, I8, I32, I64, U8
from tilefuzz.ir.expressions import Buffer, Dot, Reduce, Scan
from tilefuzz.ir.printer import print_case, print_kernel
from tilefuzz.ir.shapes import has_tiles, shape_of
from tilefuzz.ir.statements import Atomic, For
from tilefuzz.ir.typecheck import verify
from tilefuzz.ir.walk import buffers_read, buffers_written, expressions, find
from tilefuzz.oracles.expected import expect

# The exact ones. `test_fused.py` has the other.
TILED = [name for name in families_for(EVERYTHING) if isinstance(FAMILIES[name], TileFamily)]
each_family = pytest.mark.parametrize("family", TILED)
SIZES = TileSizes((1, 2, 4, 8, 16, 32, 64, 128), 4096, (16, 32, 64, 128), (32, 64, 128), 1_000_000)
LARGE = Profile(tiles=SIZES, atomics=True)
PROFILES = {
    "large": LARGE,
    "small types": replace(LARGE, dtypes=(U8, I8, BF16, F16, E5M2)),
    "no constructs": replace(EVERYTHING, without=frozenset(Construct), atomics=False),
    "no arithmetic": replace(LARGE, dtypes=(BOOL, E4M3)),
}


@cache
def drawn(family, profile, count):
    return [generate(family, RandomChoices(f"{family} {seed}"), profile) for seed in range(count)]


@pytest.mark.parametrize("profile", PROFILES.values(), ids=PROFILES)
def test_cases_are_valid_and_keep_to_the_profile_and_its_sizes(profile):
    for case in (
        case for name in families_for(profile) if name in TILED for case in drawn(name, profile, 12)
    ):
        verify(case.kernel)
        assert len(expect(case)) == len(case.inputs)
        assert profile.admits(case)
        for shape in map(shape_of, expressions(case.kernel)):
            assert profile.tiles.holds(shape)


def test_sizes_hold_a_tile_by_its_extents_and_its_elements():
    assert all(map(SIZES.holds, [(), (1, 128), (64, 64), (2, 4, 8)]))
    assert not any(map(SIZES.holds, [(3,), (256,), (64, 128)]))


def test_a_family_is_offered_only_where_the_profile_has_what_it_needs():
    def offered(profile):
        return [name for name in families_for(profile) if name in TILED]

    assert offered(Profile()) == offered(Profile(atomics=True)) == []
    assert offered(Profile(tiles=SIZES)) == ["matmul", "pipelines", "tile-reductions", "tile-shapes"]
    assert offered(replace(LARGE, dtypes=(I64,))) == [
        "pipelines",
        "tile-reductions",
        "tile-shapes",
        "atomics",
    ]
    assert offered(PROFILES["no arithmetic"]) == ["tile-shapes"]


def test_products_keep_to_their_own_sizes():
    products = [product for case in drawn("matmul", LARGE, 60) for product in find(case.kernel, Dot)]
    assert {extent for product in products for extent in shape_of(product)[-2:]} == {16, 32, 64, 128}
    for product in products:
        depth = shape_of(product.left)[-1]
        assert depth >= 16
        assert depth * product.left.dtype.bits // 8 in SIZES.product_depths


def test_a_good_share_of_the_products_are_as_a_tutorial_has_them():
    loop = re.compile(r"stages=[2-5]\):\n +a = .*\n +b = .*\n +acc\[:, :\] = dot\(\S+, \S+, acc\[:, :\]\)\n")
    cases = drawn("matmul", LARGE, 60)
    plain = [case for case in cases if loop.search(print_kernel(case.kernel))]
    aligned = [
        case for case in plain if all(b.shape[-1] * b.dtype.bytes % 16 == 0 for b in case.kernel.buffers)
    ]
    assert len(aligned) >= len(cases) / 6


# Patterns in the printed kernel.
FEATURES = {
    "matmul": {
        "a transposed left operand": r"dot\(transpose\(",
        "a transposed right operand": r"dot\(\w+, transpose\(",
        "a window": r"dot\(.*S\w*\[[^]]*\d:\d",
        "a ragged edge": r"(?s)a = load\(.*pad=0.*store\(",
        "a chain": r"(?s)p = .*dot\(.*dot\(p",
        "an operand from before the loop": r"(?s)\n( +)q = .*\n\1for .*dot\((transpose\()?q",
        "a batch": r"matmul\(",
        "an f16 accumulator": r"acc = alloc\(f16",
        "an accumulator that is loaded": r"acc\[:, :\] = (load\()?[A-N]\[",
        "one that is cleared in each round": r"range\(.*\n +acc\[:, :\] = 0",
        "one that the first trip clears": r"== 0:\n +acc\[:, :\] = dot",
        "a split with atomics": r"atomic_add\(",
        "a split with a workspace": r"([A-N])\[0, .* \+ .*\1\[1, ",
        "a prologue": r"dot\([^,]*\ba [-+*] ",
        "an epilogue": r"acc\[:, :\] [-+*] ",
        "no loop": r"(?s)^(?!.*range).*dot\(",
    },
    "pipelines": {
        **{f"{stages} stages": rf"stages={stages}\)" for stages in range(6)},
        "no trips": r"range\((0|0, 0, \d+), stages",
        "fewer trips than stages": r"range\([12], stages=[345]",
        "trips at run time": r"range\(n, stages",
        "a loaded trip count": r"range\(I\w*\[",
        "a nest": r"\n( +)for .*stages.*\n(\1 .*\n)*\1    for .*stages",
        "a guarded load": r"if .*:\n +\w+ = (load\()?[A-N]\[",
        "an else": r"else:",
        "a store before a load": r"\n( +)[A-N]\[.*\] = .*\n\1\w+ = (load\()?[A-N]\[",
        "a carried scalar": r"acc\w*\[0\] \+?= .*[A-N]\[",
        "a carried offset": r"\[.*offset\[0\]",
        "a tile carried in shared memory": r'acc\w* = alloc\(.*"shared"',
        "a load of what an earlier trip stored": r"([A-N])\[(\w) \+ \d, .*\] = \1\[\2, ",
        "an indirect load": r"= (load\()?[A-N]\[.*I\w*\[",
        "a product": r"dot\(",
    },
    "tile-reductions": {
        "a maximum of sums": r"= max\(acc\[:\], sum\(",
        "a sum of extrema": r"acc\w*\[[:, 0]+\] \+= (amax|amin)\(",
        "a bare load": r"sum\([A-N]\[[^]]*\], axis",
        "a start that is the identity": r"acc\[:\] = 0\b",
        "another start": r"acc\[:\] = [1-7]\b",
        "a window": r"(sum|amax|amin)\(S\w*\[[^]]*\d:\d",
        "a broadcast result": r"(\w) - (sum|amax|amin)\(\1, ",
        "a reduction after the loop": r"(sum|amax|amin)\(acc",
        "all axes at once": r"(sum|amax|amin)\(\w\)",
    },
    "tile-shapes": {
        **{name: rf"{name}\(" for name in ("transpose", "reshape", "stack", "split", "flip", "sort")},
        "a gather": r"take_along_axis\(",
        "a broadcast": r"broadcast_to\(",
        "a chain": r"(transpose|reshape|flip)\((transpose|reshape|flip)\((transpose|reshape|flip)\(",
        "a copy through shared memory": r"(?s)S\[:, :\] = .*= S\[:, :\]",
        "a copy through registers": r'"tile"',
        "a tail": r"(?s)load\(.*store\(",
        "a fill": r"S\[:, :\] = \d",
        "a cast": r"S\w*\[:, :\] = [fi]\d+\(",
        "a single element in": r"S\w*\[\d+, \d+\] = ",
        "a single element out": r"= S\w*\[\d+, \d+\]",
    },
    "atomics": {
        "in a parallel loop": r"parallel\(\d+\):\n +atomic",
        "in a threads loop": r"threads\(\d+\):\n +atomic",
        "one element for a block": r"grid\(\d\):\n +atomic_\w+\(\w\[\w\], ",
        "a mask": r"atomic.*where=",
        "a clipped tile": r"atomic_\w+\(\w\[[^]]*:.*clip=True",
        "blocks that collide": r"grid\([234]\):\n +atomic_\w+\(\w\[:(, :)?\]",
        "elements that collide": r"atomic_\w+\(\w\[I\[[^]]*:",
        "a replicated value": r"atomic_\w+\(\w\[[^]]*:[^]]*\], \d",
        "a histogram": r"atomic_add\(\w\[I\[[^]]*:[^]]*\]\], \d",
        "the old value": r"old = atomic",
        "shared memory": r'(?s)"shared".*atomic_\w+\(H',
        "a global temporary": r'(?s)"global".*atomic_\w+\(H',
    },
}


@each_family
def test_each_listed_feature_is_drawn(sample, family):
    texts = [print_kernel(case.kernel) for case in sample(family)]
    missing = [
        name for name, pattern in FEATURES[family].items() if not any(re.search(pattern, t) for t in texts)
    ]
    assert missing == []


def found(cases, kind):
    return [node for case in cases for node in find(case.kernel, kind)]


def test_products_have_every_type(sample):
    types = {(each.left.dtype, each.right.dtype) for each in found(sample("matmul"), Dot)}
    assert types == {(each, each) for each in (F16, BF16, F32, I8, E4M3, E5M2)} | {(E4M3, E5M2), (E5M2, E4M3)}


def test_folds_have_every_operator_axis_and_direction(sample):
    reductions, scans = (found(sample("tile-reductions"), kind) for kind in (Reduce, Scan))
    assert {each.op for each in reductions} == {"+", "min", "max", "&", "|", "^", "argmin", "argmax"}
    assert {each.axis for each in reductions} == {None, 0, 1, 2}
    assert {each.op for each in scans} >= {"+", "min", "max", "^"}
    assert {(each.axis, each.reverse) for each in scans} >= {(0, False), (0, True), (1, False), (1, True)}


def test_atomics_have_every_operation_on_every_type(sample):
    wanted = {(op, dtype) for op in ("add", "min", "max", "exchange") for dtype in (I32, I64, F16, BF16, F32)}
    wanted |= {(op, dtype) for op in ("and", "or", "xor", "cas") for dtype in (I32, I64)}
    assert {(each.op, each.buffer.dtype) for each in found(sample("atomics"), Atomic)} == wanted


def test_buffers_have_the_sizes_that_matter():
    buffers = [buffer for case in drawn("matmul", LARGE, 60) for buffer in case.kernel.buffers]
    extents = {extent for buffer in buffers for extent in buffer.shape}
    assert 1 in extents
    assert extents & {31, 63, 127}
    assert extents & {33, 65, 129}
    assert {buffer.shape[-1] * buffer.dtype.bytes % 16 == 0 for buffer in buffers} == {False, True}


@each_family
def test_few_results_are_mostly_one_value(family):
    shares = []
    for case in drawn(family, LARGE, 12):
        run = expect(case)[0]
        results = [
            run.buffers[name][mask].astype(float) for name, mask in run.written.items() if mask.sum() >= 8
        ]
        shares += [np.unique(each, return_counts=True)[1].max() / each.size for each in results]
    assert sum(share > 0.75 for share in shares) <= len(shares) / 5


@each_family
def test_no_value_is_dead_and_texts_are_short(sample, family):
    for case in sample(family)[:60]:
        text = print_kernel(case.kernel)
        assert all(len(re.findall(rf"\b{name}\b", text)) > 1 for name in re.findall(r"\n +(\w+) = ", text))
        assert {each for each in find(case.kernel, Buffer) if each.scope != "param"} <= buffers_read(
            case.kernel
        )
    assert np.median([len(print_case(case)) for case in drawn(family, LARGE, 12)]) < 5000


def test_an_excluded_operation_is_not_drawn_in_the_first_place(monkeypatch):
    monkeypatch.setattr("tilefuzz.generators.config.MAX_DRAWS", 1)
    operations = ("sum", "cumsum", "sort", "take_along_axis", "dot", "atomic_add", "atomic_max")
    profile = replace(EVERYTHING, exclusions=tuple(Exclusion(name, (F32, F16), "why") for name in operations))
    assert all(profile.admits(case) for family in TILED for case in drawn(family, profile, 25))


def is_tiled(stmt):
    return has_tiles(stmt) or bool(find(stmt, Atomic))


def test_a_third_of_mixed_cases_have_tiles_which_meet_the_scalar_parts_and_get_no_steps():
    cases = drawn("mixed", EVERYTHING, 120)
    tiled = [case for case in cases if is_tiled(case.kernel)]
    assert 0.2 < len(tiled) / len(cases) < 0.45
    takes = gives = 0
    for case in tiled:
        assert expect(case)
        tiles, scalars = (tuple(s for s in case.kernel.body if is_tiled(s) == way) for way in (True, False))
        takes += bool(buffers_read(tiles) & buffers_written(scalars))
        gives += bool(buffers_read(scalars) & buffers_written(tiles))
        named = {arg.name for step in case.schedule for arg in step.args if isinstance(arg, Ref)}
        assert named.isdisjoint(loop.var.name for loop in find(tiles, For))
    assert takes > 0
    assert gives > 0
    assert any(case.schedule for case in tiled)


def test_with_no_profile_only_a_family_of_tiles_has_tiles(sample):
    assert all(map(Profile().admits, sample("mixed")))
    assert all(is_tiled(case.kernel) for family in TILED for case in sample(family)[:20])
