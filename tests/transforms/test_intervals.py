import itertools
import math
import operator

import pytest

from tilefuzz.ir.dtypes import I8, I32
from tilefuzz.ir.expressions import Binary, Cast, Var, const
from tilefuzz.ir.statements import For
from tilefuzz.transforms.intervals import Interval, interval_of, loop_interval

X, Y = Var("x"), Var("y")
OPERATORS = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "min": min,
    "max": max,
    "//": operator.floordiv,
    "%": operator.mod,
    "truncdiv": lambda a, b: math.trunc(a / b),
    "truncmod": math.fmod,
    "&": operator.and_,
}
SPANS = [(-7, -2), (-3, 5), (0, 9), (2, 4), (6, 6)]


@pytest.mark.parametrize("op", OPERATORS)
def test_an_interval_holds_every_value(op):
    for xs, ys in itertools.product(SPANS, SPANS):
        found = interval_of(Binary(op, X, Y), {X: Interval(*xs), Y: Interval(*ys)})
        points = itertools.product(range(xs[0], xs[1] + 1), range(ys[0], ys[1] + 1))
        assert all(found.low <= OPERATORS[op](x, y) <= found.high for x, y in points if y)


def test_linear_bounds_are_tight():
    assert interval_of(7 - X * 2, {X: Interval(0, 3)}) == Interval(1, 7)


def test_what_may_wrap_can_be_anything():
    assert interval_of(X + 1, {X: Interval(0, I32.max)}) == Interval(-(2**31), 2**31 - 1)
    assert interval_of(Cast(I8, X), {X: Interval(0, 128)}) == Interval(-128, 127)


def test_a_loop_that_counts_down_stops_above_its_bound():
    assert loop_interval(For(X, const(9), const(2), const(-1), "range", ()), {}) == Interval(3, 9)
