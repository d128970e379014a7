"""Every family as a Hypothesis strategy."""

from hypothesis import strategies as st

from tilefuzz.generators.choices import Choices
from tilefuzz.generators.families import SCALARS, default_profile, families_for, generate, require_family
from tilefuzz.generators.profile import Profile
from tilefuzz.ir.case import Case


class _DrawnChoices(Choices):
    def __init__(self, draw: st.DrawFn) -> None:
        self._draw = draw

    def below(self, count: int) -> int:
        return self._draw(st.integers(0, count - 1))


@st.composite
def _cases(draw: st.DrawFn, families: tuple[str, ...], profile: Profile | None) -> Case:
    choices = _DrawnChoices(draw)
    return generate(choices.pick(families), choices, profile)


def cases(*families: str, profile: Profile | None = None) -> st.SearchStrategy[Case]:
    """Valid cases of these families, or of all that suit the profile.

    With no profile, only a family of tiles that is named gives tiles or atomics.
    """
    for family in families:
        require_family(family, profile or default_profile(family))
    suitable = families_for(profile or SCALARS)
    if not suitable:
        raise ValueError("no family suits a profile that has no types")
    return _cases(families or tuple(suitable), profile)


def nested_predicates(*, profile: Profile | None = None) -> st.SearchStrategy[Case]:
    return cases("nested-predicates", profile=profile)


def guarded_casts(*, profile: Profile | None = None) -> st.SearchStrategy[Case]:
    return cases("guarded-casts", profile=profile)


def wraparound(*, profile: Profile | None = None) -> st.SearchStrategy[Case]:
    return cases("wraparound", profile=profile)


def copy_layouts(*, profile: Profile | None = None) -> st.SearchStrategy[Case]:
    return cases("copy-layouts", profile=profile)


def control_flow(*, profile: Profile | None = None) -> st.SearchStrategy[Case]:
    return cases("control-flow", profile=profile)


def index_arithmetic(*, profile: Profile | None = None) -> st.SearchStrategy[Case]:
    return cases("index-arithmetic", profile=profile)


def reductions(*, profile: Profile | None = None) -> st.SearchStrategy[Case]:
    return cases("reductions", profile=profile)


def matmul(*, profile: Profile | None = None) -> st.SearchStrategy[Case]:
    return cases("matmul", profile=profile)


def pipelines(*, profile: Profile | None = None) -> st.SearchStrategy[Case]:
    return cases("pipelines", profile=profile)


def tile_reductions(*, profile: Profile | None = None) -> st.SearchStrategy[Case]:
    return cases("tile-reductions", profile=profile)


def tile_shapes(*, profile: Profile | None = None) -> st.SearchStrategy[Case]:
    return cases("tile-shapes", profile=profile)


def atomics(*, profile: Profile | None = None) -> st.SearchStrategy[Case]:
    return cases("atomics", profile=profile)


def fused(*, profile: Profile | None = None) -> st.SearchStrategy[Case]:
    return cases("fused", profile=profile)


def mixed(*, profile: Profile | None = None) -> st.SearchStrategy[Case]:
    return cases("mixed", profile=profile)
