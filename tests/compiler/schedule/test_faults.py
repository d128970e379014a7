import pytest

from tests.compiler.schedule.checking import case_of, outcome
from tests.compiler.schedule.kernels import CONSTANT_INDEX, NESTED, NESTED_TWICE, SIBLINGS
from tilefuzz.compiler.faults.catalog import planted
from tilefuzz.ir.outcomes import Verdict


@pytest.mark.parametrize(
    ("fault", "kernel", "verdict"),
    [
        ("cache-ignores-inner-predicate", NESTED, Verdict.OVER_ALLOCATION),
        ("cache-intersects-siblings", SIBLINGS, Verdict.OUT_OF_BOUNDS),
        ("cache-unions-descendants", NESTED_TWICE, Verdict.OVER_ALLOCATION),
    ],
)
@pytest.mark.parametrize("step", ['cache_read("outer", A, "local")', 'cache_write("outer", B, "local")'])
def test_a_cache_fault_shows_only_while_it_is_planted(fault, kernel, verdict, step):
    case = case_of(kernel, step)
    with planted([fault]):
        assert outcome(case)[1].verdict is verdict
    assert outcome(case)[1] is None


@pytest.mark.parametrize("step", ['compute_at("B", j)', 'reverse_compute_at("C", i)'])
def test_a_constant_index_breaks_a_move_only_while_the_fault_is_planted(step):
    case = case_of(CONSTANT_INDEX, step)
    with planted(["constant-index-region"]), pytest.raises(OverflowError):
        outcome(case)
    assert outcome(case)[1] is None
