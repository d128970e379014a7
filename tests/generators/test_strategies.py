import re
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import Phase, find, given, settings
from hypothesis import strategies as st

from tilefuzz.generators import config, strategies
from tilefuzz.generators.families import FAMILIES, default_profile
from tilefuzz.generators.profile import Construct, Profile
from tilefuzz.ir import walk
from tilefuzz.ir.dtypes import F16, F32
from tilefuzz.ir.expressions import Transpose
from tilefuzz.ir.statements import For, If, Store
from tilefuzz.oracles.expected import expect

QUICK = settings(max_examples=10, derandomize=True, deadline=None, database=None)


@pytest.mark.parametrize("family", FAMILIES)
@QUICK
@given(data=st.data())
def test_each_family_has_a_strategy_that_keeps_to_a_profile(family, data):
    dtype = F32 if family == "fused" else F16
    profile = replace(default_profile(family), dtypes=(dtype,))
    case = data.draw(getattr(strategies, family.replace("-", "_"))(profile=profile))
    assert {buffer.dtype for buffer in case.kernel.buffers} == {dtype}
    assert len(expect(case)) == len(case.inputs)


def test_a_case_shrinks_to_one_store():
    search = settings(QUICK, max_examples=100)
    case = find(strategies.cases("wraparound"), lambda case: walk.find(case.kernel, If), settings=search)
    assert len(walk.find(case.kernel, Store)) == 1
    (loop,) = walk.find(case.kernel, For)
    # An aligned tile takes fewer choices than a plain one, so to Hypothesis the least of each is a minimum.
    assert loop.stop.value in (config.EXTENTS[1][0], config.ALIGNED_EXTENTS[0])


def test_a_case_of_tiles_shrinks_to_one_operation_between_a_load_and_a_store():
    search = settings(QUICK, max_examples=100, phases=(Phase.generate, Phase.shrink))
    case = find(strategies.tile_shapes(), lambda case: walk.find(case.kernel, Transpose), settings=search)
    assert len(walk.find(case.kernel, Transpose)) == len(case.kernel.body) == 1
    assert len(case.kernel.params) == 2


@QUICK
@given(case=strategies.cases())
def test_with_no_family_and_no_profile_a_case_suits_a_target_that_asks_for_nothing(case):
    assert Profile().admits(case)


def test_an_impossible_strategy_is_refused_at_once():
    with pytest.raises(ValueError, match="cannot express the family copy-layouts"):
        strategies.copy_layouts(profile=Profile(without=frozenset({Construct.COPIES})))
    with pytest.raises(ValueError, match="no types"):
        strategies.cases(profile=Profile(dtypes=()))


def test_the_documented_example_runs():
    page = (Path(__file__).parents[2] / "docs" / "families.md").read_text()
    (example,) = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    names = {"__name__": "example"}
    exec(example, names)
    names["test_printing_keeps_the_case"]()
