import itertools
import math
import operator

import pytest

from tilefuzz.generators.grammar.terms import Term, combine
from tilefuzz.ir.expressions import Var

MEANINGS = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "min": min,
    "max": max,
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
    "//": operator.floordiv,
    "%": operator.mod,
    "truncdiv": lambda a, b: math.trunc(a / b),
    "truncmod": math.fmod,
    "<<": operator.lshift,
    ">>": operator.rshift,
}
POSITIVE = [(1, 1), (1, 4), (3, 8)]
NEGATIVE = [(-1, -1), (-8, -2)]
ANY = [*POSITIVE, *NEGATIVE, (0, 0), (0, 7), (-4, 5), (-9, 0)]


@pytest.mark.parametrize("op", MEANINGS)
def test_bounds_hold_every_result(op):
    is_division = op in ("//", "%", "truncdiv", "truncmod")
    rights = POSITIVE if op in ("<<", ">>") else POSITIVE + NEGATIVE if is_division else ANY
    for left, right in itertools.product(ANY, rights):
        term = combine(op, Term(Var("a"), *left), Term(Var("b"), *right))
        for a, b in itertools.product(range(left[0], left[1] + 1), range(right[0], right[1] + 1)):
            assert term.low <= MEANINGS[op](a, b) <= term.high


def test_a_sum_past_the_largest_integer_is_not_exact():
    lane = Term(Var("i"), 0, 7)
    assert (lane + (2**31 - 8)).is_exact
    assert not (lane + (2**31 - 7)).is_exact
