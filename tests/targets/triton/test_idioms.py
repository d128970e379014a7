"""Each idiom is offered where it applies, is written as its option says, and gives the right answer."""

import pytest

from tests.targets.checks import check
from tests.targets.triton.programs import BLOCKS, ELEMENTS, SPELLINGS, with_options
from tests.targets.triton.writing import case_of, written
from tilefuzz.ir.parser import parse
from tilefuzz.targets.target import option_key
from tilefuzz.targets.triton.style import IDIOMS, RECENT_IDIOMS, Style
from tilefuzz.targets.triton.target import TritonTarget
from tilefuzz.targets.triton.writer import write


@pytest.mark.parametrize("name", SPELLINGS)
def test_an_option_that_is_drawn_puts_its_idiom_in_the_source(name):
    text, idioms = SPELLINGS[name]
    case = parse(text)
    plain, spelt = write(case, Style()).text, write(case, Style(by_name=dict(idioms.keys()))).text
    offered = TritonTarget.options_for(case)
    for (key, value), words in idioms.items():
        assert value in offered[key]
        assert words in spelt
        assert words not in plain


def test_every_idiom_has_an_example():
    assert {option_key(key) for _, idioms in SPELLINGS.values() for key, _ in idioms} >= set(IDIOMS)


@pytest.mark.triton
@pytest.mark.parametrize("name", SPELLINGS)
def test_each_idiom_passes(triton, name):
    text, idioms = SPELLINGS[name]
    # For Hopper, this one is a finding of the corpus.
    arch = "sm_120" if name == "imprecise" else "sm_90"
    assert str(check(triton, with_options(text, [*idioms, ("arch", arch)]))) == "pass"


def test_a_copy_is_offered_no_idiom_of_arithmetic():
    offered = TritonTarget.options_for(case_of("B[0] = A[0]", "A: f32[1], B: f32[1]"))
    assert {key for key in offered if option_key(key) in IDIOMS} == {"const", "load.A", "store.B"}


def test_an_idiom_that_a_version_lacks_is_written_plainly():
    case = parse(ELEMENTS)
    assert write(case, Style(by_name={"fma": True}, lacking=RECENT_IDIOMS)) == write(case, Style())


@pytest.mark.parametrize(("values", "divisor"), [([16, 48], 16), ([16, 6], 2), ([0], 256), ([16, -1], 1)])
def test_a_hint_claims_only_what_holds_in_every_run(values, divisor):
    inputs, options = [{"n": n} for n in values], {"hints": True, "facts": "assume"}
    source = written("B[0:8] = load(A[n : n + 8])", "A: i32[64], B: i32[8], n: i32", inputs, by_name=options)
    assert f"tl.multiple_of(n + tl.arange(0, 8), {divisor})" in source
    assert source.startswith(f"tl.assume(n >= {min(values)})\ntl.assume(n <= {max(values)})\n")


def test_nothing_is_assumed_of_a_loop_that_runs_for_disabled_lanes_too():
    body = "for i in parallel(8):\n    if i < 2:\n        for k in range(3):\n            B[i] = k"
    assert "assume" not in written(body, by_name={"facts": "assume"})


def test_an_atomic_keeps_to_its_block_only_if_there_is_no_other():
    assert "scope" not in write(parse(BLOCKS), Style(by_name={"scope": "cta"})).text
    assert 'scope="cta"' in written("atomic_add(A[0], 1)", by_name={"scope": "cta"})


def test_bounds_that_cross_make_no_clamp_of_two_sides():
    source = written("B[0] = min(max(A[0], 5), 2)", by_name={"clamp": True})
    assert source.count("tl.clamp(") == 2


def test_a_persistent_kernel_has_fewer_programs():
    grids = [write(parse(BLOCKS), Style(by_name={"launch": how})).grid for how in IDIOMS["launch"][2:]]
    assert grids == [(3, 5), (7,), (7,), (15,), (15,)]
