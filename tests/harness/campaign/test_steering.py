import pytest

from tilefuzz import Outcome, Verdict
from tilefuzz.harness.campaign.constructs import constructs
from tilefuzz.harness.campaign.draw import Draw
from tilefuzz.harness.campaign.failures import Failure, Finding, News
from tilefuzz.harness.campaign.steering import spelling_steering, steering
from tilefuzz.targets.builtin import BuiltinTarget


@pytest.mark.parametrize(
    ("count", "status", "shares"),
    [
        (25, News.KNOWN, {"fp8": 0.2}),
        (10, News.KNOWN, {"fp8": 0.5}),
        (5, News.KNOWN, {}),
        (25, News.FIXED, {}),
    ],
)
def test_the_rarest_construct_of_a_common_bug_is_drawn_less(count, status, shares):
    text = "def kernel(A: e4m3[1], B: i32[1]):\n if B[0] > 0: A[0] = 1"
    failure = Failure(text, Outcome(Verdict.INTERNAL_ERROR))
    assert (
        steering([Finding(failure, [failure], count, status=status)], {"fp8": 100, "condition": 900})
        == shares
    )


def test_steering_thins_a_construct_out_and_leaves_some():
    def with_division(shares):
        draw = Draw(1, ("wraparound", "reductions"), shares)
        return sum("division" in constructs(draw.case(n, BuiltinTarget)[1]) for n in range(100))

    assert 0 < with_division({"division": 0.2}) < with_division({}) / 2


def test_a_spelling_that_keeps_failing_gives_way_to_its_rivals():
    cases = {"style=plain": 100, "style=wrapped": 100, "staged=true": 100, "staged=false": 100, "fp8": 50}
    failures = {"style=plain": 20, "style=wrapped": 2, "staged=true": 12, "staged=false": 10, "fp8": 22}
    assert spelling_steering(failures, cases) == {"style=plain": 0.25}

    class Spelt(BuiltinTarget):
        drawn_options = {"style": ("plain", "wrapped")}  # noqa: RUF012

    draw = Draw(1, ("wraparound",), {"style=plain": 0.25})
    assert 5 < sum("style=plain" in constructs(draw.case(n, Spelt)[1]) for n in range(100)) < 35
