"""Every family as a Hypothesis strategy."""

from hypothesis import strategies as st

from tilefuzz.generators.choices import Choices
from tilefuzz.generators.families import EVERYTHING, families_for, generate, require_family
from tilefuzz.generators.profile import Profile
from tilefuzz.ir.case import Case


class _DrawnChoices(Choices):
    def __init__(self, draw: st.DrawFn) -> None:
        self._draw = draw

    def below(self, count: int) -> int:
        return self._draw(st.integers(0, count - 1))


@st.composite
def _cases(draw: st.DrawFn, families: tuple[str, ...], profile: Profile) -> Case:
    choices = _DrawnChoices(draw)
    return generate(choices.pick(families), choices, profile)


def cases(*families: str, profile: Profile = EVERYTHING) -> st.SearchStrategy[Case]:
    """Valid cases of these families, or of all that suit the profile."""
    for family in families:
        require_family(family, profile)
    if not families_for(profile):
        raise ValueError("no family suits a profile that has no types")
    return _cases(families or tuple(families_for(profile)), profile)


def nested_predicates(*, profile: Profile = EVERYTHING) -> st.SearchStrategy[Case]:
    return cases("nested-predicates", profile=profile)


def guarded_casts(*, profile: Profile = EVERYTHING) -> st.SearchStrategy[Case]:
    return cases("guarded-casts", profile=profile)


def wraparound(*, profile: Profile = EVERYTHING) -> st.SearchStrategy[Case]:
    return cases("wraparound", profile=profile)


def copy_layouts(*, profile: Profile = EVERYTHING) -> st.SearchStrategy[Case]:
    return cases("copy-layouts", profile=profile)


def control_flow(*, profile: Profile = EVERYTHING) -> st.SearchStrategy[Case]:
    return cases("control-flow", profile=profile)


def index_arithmetic(*, profile: Profile = EVERYTHING) -> st.SearchStrategy[Case]:
    return cases("index-arithmetic", profile=profile)


def reductions(*, profile: Profile = EVERYTHING) -> st.SearchStrategy[Case]:
    return cases("reductions", profile=profile)


def mixed(*, profile: Profile = EVERYTHING) -> st.SearchStrategy[Case]:
    return cases("mixed", profile=profile)
