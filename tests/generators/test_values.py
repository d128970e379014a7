"""Functions, bit casts, fractions and the further types are drawn just where a profile has them."""

from dataclasses import replace
from functools import cache

import pytest

from tilefuzz.generators import config, value_config
from tilefuzz.generators.choices import RandomChoices
from tilefuzz.generators.families import EVERYTHING, families_for, generate
from tilefuzz.generators.grammar.operands import bitcast_pool, operand_pool
from tilefuzz.generators.profile import Exclusion, Feature
from tilefuzz.ir.build import store, whole
from tilefuzz.ir.case import Case
from tilefuzz.ir.dtypes import BOOL, E4M3, F16, F32, F64, I32, SOURCE_TYPES, U8, U16, U32, U64
from tilefuzz.ir.expressions import Bitcast, Buffer, Dot, Load, Math, Reduce, Var
from tilefuzz.ir.functions import SIGNATURES
from tilefuzz.ir.shapes import shape_of
from tilefuzz.ir.statements import For, Kernel, Let
from tilefuzz.ir.typecheck import verify
from tilefuzz.ir.walk import buffers_read, buffers_written, find
from tilefuzz.oracles.expected import expect

FEATURES = frozenset({Feature.MATH, Feature.INEXACT, Feature.BITCASTS})
VALUES = replace(EVERYTHING, dtypes=SOURCE_TYPES, features=FEATURES)
EXACT_FAMILIES = families_for(EVERYTHING)


def draw(profile, count):
    seeds = range(count)
    return [generate(name, RandomChoices(f"{name} {n}"), profile) for n in seeds for name in EXACT_FAMILIES]


@cache
def campaign():
    """Give about 2,000 cases."""
    return draw(VALUES, 150)


@pytest.fixture
def often(monkeypatch):
    for name in ("FUNCTIONS", "FORMULAS", "FRACTIONAL_TILES"):
        monkeypatch.setattr(value_config, name, config.Feature(1, 0.5))
    monkeypatch.setattr(config, "TYPE_SETS", {"basic": 1, "unpacked": 2, "packed": 2})


def found(cases, kind):
    return [node for case in cases for node in find(case.kernel, kind)]


def test_a_campaign_has_every_function_and_type():
    functions = found(campaign(), Math)
    assert {each.function for each in functions} == set(SIGNATURES)
    assert {bool(shape_of(each)) for each in functions} == {False, True}
    assert {each.dtype for case in campaign() for each in case.kernel.buffers} == set(SOURCE_TYPES)
    assert {each.dtype.bits for each in found(campaign(), Bitcast)} == {4, 8, 16, 32, 64}


def test_functions_reach_indices():
    assert any(find(load.indices, Math) for load in found(campaign()[:500], Load))


def first_values(case, dtypes):
    return [
        value for each in case.kernel.buffers if each.dtype in dtypes for value in case.inputs[0][each.name]
    ]


@pytest.mark.parametrize(("dtype", "least"), [(U16, 2**15), (U32, 2**31), (U64, 2**63), (F64, 2**25)])
def test_inputs_of_calculations_use_the_upper_range_of_a_further_type(dtype, least):
    cases = campaign()[EXACT_FAMILIES.index("reductions") :: len(EXACT_FAMILIES)]
    assert any(
        value >= least
        for case in cases
        if not find(case.kernel, Math)
        for value in first_values(case, [dtype])
    )


@pytest.mark.parametrize("kind", [Dot, Reduce])
def test_tiles_of_fractions_are_multiplied_and_reduced(kind):
    def has_fractions(case, node):
        sources = [let.value for let in find(case.kernel, Let) if let.var in find(node, Var)] + [node]
        loaded = buffers_read(tuple(sources)) & set(case.kernel.buffers)
        return any(value % 1 for buffer in loaded for value in case.inputs[0][buffer.name])

    plain = (case for case in campaign() if not find(case.kernel, Math))
    assert any(has_fractions(case, node) for case in plain for node in find(case.kernel, kind))


def test_blocks_and_threads_read_packed_types():
    loops = [loop for loop in found(campaign(), For) if loop.kind in ("grid", "threads")]
    assert any(each.dtype.is_packed for loop in loops for each in buffers_read(loop) - buffers_written(loop))


def test_cases_that_are_full_of_them_are_valid(often):
    for case in draw(VALUES, 8):
        verify(case.kernel)
        assert len(expect(case)) == len(case.inputs)


@pytest.mark.parametrize("feature", sorted(FEATURES))
def test_a_profile_with_one_feature_gets_that_one_alone(often, feature):
    profile = replace(EVERYTHING, dtypes=(BOOL, I32, U32, F32), features=frozenset({feature}))
    cases = draw(profile, 4)
    assert all(map(profile.admits, cases))
    assert not all(map(replace(profile, features=frozenset()).admits, cases))


def test_an_excluded_function_is_not_drawn_in_the_first_place(often, monkeypatch):
    monkeypatch.setattr(config, "MAX_DRAWS", 1)
    names = [name for name in (*SIGNATURES, "bitcast") if name != "floor"]
    profile = replace(VALUES, exclusions=tuple(Exclusion(name, SOURCE_TYPES, "why") for name in names))
    cases = draw(profile, 4)
    assert {each.function for each in found(cases, Math)} == {"floor"}
    assert not found(cases, Bitcast)


@pytest.mark.parametrize("function", SIGNATURES)
def test_a_function_is_defined_on_all_its_operands(function):
    signature = SIGNATURES[function]
    for dtype in filter(signature.takes, SOURCE_TYPES):
        pools = [operand_pool(function, dtype, position) for position in range(signature.operands)]
        shapes = [(len(pools[0]), 1), (len(pools[-1]),)]
        inputs = [Buffer(f"A{n}", dtype, shapes[n]) for n in range(len(pools))]
        value = Math(function, tuple(map(whole, inputs)))
        output = Buffer("B", value.dtype, shape_of(value))
        kernel = Kernel((*inputs, output), (store(whole(output), value),))
        (run,) = expect(Case(kernel, inputs=({f"A{n}": pool for n, pool in enumerate(pools)},)))
        assert run.written["B"].all()


def test_a_bit_cast_neither_takes_nor_gives_nan():
    halves = bitcast_pool(U16, F16, infinities=True)
    assert 0x7C00 in halves
    assert all(bits & 0x7FFF <= 0x7C00 for bits in halves)
    assert 0x7C00 not in bitcast_pool(U16, F16, infinities=False)
    assert {0x7F, 0xFF}.isdisjoint(bitcast_pool(U8, E4M3, infinities=True))
