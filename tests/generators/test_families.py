import math
import os
import subprocess
import sys
from dataclasses import replace

import pytest

from tilefuzz.generators import config
from tilefuzz.generators.choices import Choices, RandomChoices
from tilefuzz.generators.families import FAMILIES, INEXACT, TileFamily, families_for, generate
from tilefuzz.generators.grammar.context import Context
from tilefuzz.generators.grammar.draft import Draft
from tilefuzz.generators.grammar.loops import irregular
from tilefuzz.generators.profile import Construct, Profile
from tilefuzz.ir.dtypes import BF16, BOOL, E4M3, E5M2, F16, F32, I32, I64, U8
from tilefuzz.ir.expressions import Buffer, Expr, Var
from tilefuzz.ir.parser import parse
from tilefuzz.ir.printer import print_case, print_kernel
from tilefuzz.ir.schedules import check_schedule
from tilefuzz.ir.statements import Barrier, Block, Copy, For, TiledCopy
from tilefuzz.ir.typecheck import verify
from tilefuzz.ir.walk import find
from tilefuzz.oracles.expected import expect

each_family = pytest.mark.parametrize("family", FAMILIES)


def has_enough_runs(family, case):
    if isinstance(FAMILIES[family], TileFamily):
        return (len(case.inputs) > 1) == bool(case.kernel.scalars)
    return len(case.inputs) >= 3


def checked(case):
    verify(case.kernel)
    check_schedule(case.kernel, case.schedule)
    return expect(case)


@each_family
def test_cases_are_valid_and_nearly_all_write_something(sample, family):
    answers = [checked(case) for case in sample(family)[:80]]
    writing = [runs for runs in answers if any(mask.any() for run in runs for mask in run.written.values())]
    assert len(writing) >= 0.95 * len(answers)


@each_family
def test_kernels_are_distinct(sample, family):
    assert len({print_kernel(case.kernel) for case in sample(family)}) >= 0.97 * len(sample(family))


@each_family
def test_cases_survive_printing_and_parsing(sample, family):
    for case in sample(family)[:25]:
        assert parse(print_case(case)) == case


@each_family
def test_each_case_has_enough_complete_input_sets(sample, family):
    for case in sample(family):
        assert has_enough_runs(family, case)
        assert all(set(run) == {param.name for param in case.kernel.params} for run in case.inputs)


@pytest.mark.parametrize("family", ["nested-predicates", "wraparound", "copy-layouts"])
def test_a_store_seldom_leaves_the_value_that_was_there(sample, family):
    written = unchanged = 0
    for case in sample(family)[:40]:
        run = expect(case)[0]
        for buffer in case.kernel.buffers:
            if buffer.dtype is not BOOL and not run.read[buffer.name].any():
                mask = run.written[buffer.name]
                written += mask.sum()
                unchanged += (run.buffers[buffer.name] == run.arguments[buffer.name])[mask].sum()
    assert unchanged < 0.01 * written


def test_inputs_have_the_python_type_of_their_buffer(sample):
    for case in sample("guarded-casts"):
        for buffer in case.kernel.buffers:
            wanted = {"bool": bool, "float": float}.get(buffer.dtype.kind, int)
            values = case.inputs[0][buffer.name]
            assert all(type(value) is wanted and (value == value or value is math.nan) for value in values)


class Extreme(Choices):
    def __init__(self, fraction):
        self.fraction = fraction

    def below(self, count):
        return round(self.fraction * (count - 1))


@each_family
@pytest.mark.parametrize("fraction", [0, 0.5, 1])
def test_a_source_that_is_stuck_still_gives_a_valid_case(family, fraction):
    case = generate(family, Extreme(fraction))
    assert len(checked(case)) == len(case.inputs)
    assert has_enough_runs(family, case)


@each_family
def test_choices_of_zero_give_a_tiny_case(family):
    assert len(print_kernel(generate(family, Extreme(0)).kernel).splitlines()) <= 12


def test_cases_do_not_depend_on_hash_randomisation(sample):
    script = (
        "from tilefuzz.generators.choices import RandomChoices\n"
        "from tilefuzz.generators.families import FAMILIES, generate\n"
        "from tilefuzz.ir.printer import print_case\n"
        "for family in FAMILIES:\n"
        "    for seed in range(20):\n"
        "        print(print_case(generate(family, RandomChoices(f'{family} {seed}'))), end='')"
    )
    environment = {**os.environ, "PYTHONHASHSEED": "12345"}
    printed = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert printed == "".join(print_case(case) for family in FAMILIES for case in sample(family)[:20])


def has_scope(case, scope):
    in_kernel = any(buffer.scope == scope for buffer in find(case.kernel, Buffer))
    return in_kernel or any(scope in step.args for step in case.schedule)


USES = {
    Construct.BLOCKS: lambda case: find(case.kernel, Block),
    Construct.SCHEDULES: lambda case: case.schedule,
    Construct.BLOCKLESS_STEPS: lambda case: case.schedule and not find(case.kernel, Block),
    Construct.COPIES: lambda case: find(case.kernel, Copy) or find(case.kernel, TiledCopy),
    Construct.THREAD_LOOPS: lambda case: (
        any(loop.kind in ("grid", "threads") for loop in find(case.kernel, For))
        or any(step.op == "bind" for step in case.schedule)
    ),
    Construct.BARRIERS: lambda case: find(case.kernel, Barrier),
    Construct.SHARED_BUFFERS: lambda case: has_scope(case, "shared"),
    Construct.GLOBAL_TEMPORARIES: lambda case: has_scope(case, "global"),
}


def within(profile, count):
    families = families_for(profile)
    return [generate(family, RandomChoices(seed), profile) for family in families for seed in range(count)]


@pytest.mark.parametrize("construct", USES)
def test_a_construct_is_drawn_unless_the_profile_lacks_it(sample, construct):
    assert any(USES[construct](case) for case in sample("mixed"))
    assert not any(USES[construct](case) for case in within(Profile(without=frozenset({construct})), 25))


@pytest.mark.parametrize("kind", [Copy, TiledCopy])
def test_each_kind_of_copy_is_drawn_and_needs_a_profile_with_copies(sample, kind):
    cases = [case for case in sample("mixed") if find(case.kernel, kind)]
    assert cases
    assert all(map(Profile().admits, cases))
    assert not any(map(Profile(without=frozenset({Construct.COPIES})).admits, cases))


def test_fp8_casts_saturate_unless_the_profile_lacks_it():
    def saturations(*without):
        profile = Profile((F32, E4M3, E5M2), frozenset(without))
        cases = [generate("guarded-casts", RandomChoices(seed), profile) for seed in range(40)]
        return sum(run.saturated for case in cases for run in expect(case))

    assert saturations() > 0
    assert saturations(Construct.FP8_OVERFLOW) == 0


@pytest.mark.parametrize("dtypes", [(F16,), (U8, I64), (BOOL, E4M3)])
def test_the_barest_profile_gets_valid_cases_in_its_own_types(dtypes):
    for case in within(Profile(dtypes, frozenset(Construct)), 12):
        checked(case)
        assert {buffer.dtype for buffer in find(case.kernel, Buffer)} <= set(dtypes)
        # Indices and conditions need these two in every compiler.
        assert {expr.dtype for expr in find(case.kernel, Expr)} <= {*dtypes, I32, BOOL}


def test_families_that_a_profile_cannot_express_are_left_out():
    profile = replace(INEXACT, without=frozenset({Construct.BLOCKS, Construct.COPIES}))
    assert set(FAMILIES) - set(families_for(profile)) == {"nested-predicates", "copy-layouts"}
    with pytest.raises(ValueError, match="cannot express the family copy-layouts"):
        generate("copy-layouts", RandomChoices(0), profile)


def test_an_unknown_family_is_refused_with_the_known_ones():
    with pytest.raises(ValueError, match=r"unknown family 'wrap'.*wraparound"):
        generate("wrap", RandomChoices(0))


def test_a_binding_near_overflow_is_not_used_as_a_loop_variable_would_be(monkeypatch):
    for name in ("NEAR_OVERFLOW", "INTEGER_BINDINGS"):
        monkeypatch.setattr(config, name, config.Feature(1, 0.9))
    for seed in range(60):
        checked(generate("control-flow", RandomChoices(seed)))


def test_a_stepped_loop_whose_start_varies_stays_within_its_variables_bounds(monkeypatch):
    for name in ("LOOP_STEPS", "VARIABLE_TRIPS"):
        monkeypatch.setattr(config, name, config.Feature(1))
    for seed in range(60):
        context = Context(Draft(RandomChoices(seed), Profile()))
        context.repeat(context.draft.counter(2))
        header = irregular(context, 3, "range")
        if isinstance(header.start, Var):
            assert range(1, header.stop.value, header.step.value)[-1] <= header.variable.high


def test_a_child_loop_fits_the_part_of_a_temporary_that_is_in_use():
    case = generate("mixed", RandomChoices("r255"), Profile(dtypes=(I32, I64, F16, BF16, F32)))
    assert any(written.any() for written in expect(case)[0].written.values())
