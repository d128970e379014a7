import pytest

from tilefuzz.ir.dtypes import F64
from tilefuzz.oracles.reductions import Chain, exact


@pytest.mark.parametrize(
    ("op", "terms", "is_exact"),
    [
        ("+", [2.0**53 - 1, 1.0], True),
        ("+", [2.0**53, 1.0], False),
        ("+", [2.0**53, -(2.0**53), 1.0], False),
        ("+", [0.5, 2.0**-54], False),
        ("+", [0.5, 2.0**-53], True),
        ("+", [2.0**1000, 2.0**-1000], False),
        ("*", [2.0**26 + 1, 2.0**26 + 1], True),
        ("*", [2.0**27 + 1, 2.0**27 + 1], False),
        ("*", [2.0**-600, 2.0**600, 2.0**-600], False),
    ],
)
def test_an_f64_reduction_is_judged_without_rounding(op, terms, is_exact):
    chain = Chain(op, F64)
    for term in terms:
        chain.add(exact(term))
    assert chain.is_exact_in_every_order() is is_exact
