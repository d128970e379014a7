"""Which of a profile's types one case draws from."""

from collections.abc import Mapping
from dataclasses import replace

from tilefuzz.generators import config
from tilefuzz.generators.choices import Choices
from tilefuzz.generators.profile import Construct, Profile
from tilefuzz.ir.dtypes import BASIC_TYPES, F32, I32, DType


def case_profile(profile: Profile, choices: Choices) -> Profile:
    """Narrow a target's profile to the types of one case. Most cases keep to the basic ones.

    Blocks and threads must not write one byte, so a case that may write packed types has no loops over them.
    """
    basic = tuple(each for each in profile.dtypes if each in BASIC_TYPES)
    if basic != profile.dtypes and _basic_types_suffice(profile):
        unpacked = tuple(each for each in profile.dtypes if not each.is_packed)
        sets = {"basic": basic, "unpacked": unpacked, "packed": profile.dtypes}
        profile = replace(profile, dtypes=sets[choices.weighted(config.TYPE_SETS)])
    if any(each.is_packed for each in profile.dtypes):
        return replace(profile, without=profile.without | {Construct.THREAD_LOOPS})
    return profile


def _basic_types_suffice(profile: Profile) -> bool:
    """Tell whether each family that suits the profile still does without the further types."""
    needs = (("dot", F32), ("atomic_add", I32))
    return all(dtype in profile.dtypes and not profile.excludes(name, dtype) for name, dtype in needs)


def offered(weights: Mapping[DType, int], profile: Profile) -> dict[DType, int]:
    """Drop the further types that a profile lacks, so that they have no effect on its cases."""
    return {each: weight for each, weight in weights.items() if each in BASIC_TYPES or each in profile.dtypes}


def is_wide_unsigned(dtype: DType) -> bool:
    return dtype.kind == "uint" and dtype.bits >= 16
