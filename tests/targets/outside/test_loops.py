import pytest

from tilefuzz.ir.parser import parse
from tilefuzz.targets.outside.loops import constant_trips


@pytest.mark.parametrize(
    ("bounds", "trips"),
    [
        ("1, 8, 3", 3),
        ("7, 0, -2", 4),
        ("5, 2", 0),
        ("A[0]", None),
        (f"i64({-(2**62)}), i64({2**62})", 2**63),
    ],
)
def test_a_loop_between_literals_has_constant_trips_however_many(bounds, trips):
    (loop,) = parse(f"def kernel(A: i32[1]):\n for i in range({bounds}):\n  A[0] = 1").kernel.body
    assert constant_trips(loop) == trips
