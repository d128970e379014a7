from tilefuzz.harness.checking.checker import Checker
from tilefuzz.harness.reduce import reducer
from tilefuzz.harness.reduce.expressions import fix_scalars
from tilefuzz.harness.reduce.ordinary import ordinary_constants, ordinary_inputs
from tilefuzz.ir.parser import parse
from tilefuzz.targets.target import Settings

EXTREME = """
def kernel(A: f32[4], B: i32[1], n: i32):
    B[0] = (n ^ 2147483647) + 100
inputs = {"A": ["inf", 0.5, 1e-40, -3], "n": 9}
"""
WRAPPING = """
def kernel(A: i32[10], B: i32[8], n: i32):
    for i in range(8):
        B[i] = A[(8 + i * 3) % 10] ^ n
inputs = {"A": [2147483647, -2147483648, 5, 77777, 1, 2, 3, 4, 900, 6], "n": 2000000000}
"""


def test_only_the_extreme_constants_are_replaced():
    assert list(ordinary_constants(parse(EXTREME))) == [parse(EXTREME.replace("2147483647", "3"))]


def test_unusual_inputs_go_all_at_once_and_then_all_but_one():
    tried = [case.inputs[0]["A"] for case in ordinary_inputs(parse(EXTREME))]
    assert tried[:2] == [(1, 0.5, 3, -3), (float("inf"), 0.5, 3, -3)]
    assert len(tried) == 3


def test_no_step_of_a_reduction_turns_an_extreme_input_into_a_constant(no_workers, monkeypatch):
    for group in ("COARSE", "MEDIUM", "FINE"):
        monkeypatch.setattr(reducer, group, (fix_scalars,))
    with Checker(Settings(plants=("wrap-once",))) as checker:
        for n, scalars in (("20", 0), ("2000000000", 1)):
            case = parse(WRAPPING.replace("2000000000", n))
            reduction = reducer.Reducer(checker, case, checker.check(case))
            reduction.run(30)
            assert len(reduction.case.kernel.scalars) == scalars
