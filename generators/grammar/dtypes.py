"""Which of a profile's types one case draws from."""

from dataclasses import replace

from tilefuzz.generators import config
from tilefuzz.generators.choices import Choices
from tilefuzz.generators.profile import Construct, Profile
from tilefuzz.ir.dtypes import BASIC_TYPES


def case_profile(profile: Profile, choices: Choices) -> Profile:
    """Narrow a target's profile to the types of one case. Most cases keep to the basic ones.

    Blocks and threads must not write one byte, so a case that may write packed types has no loops over them.
    """
    basic = tuple(each for each in profile.dtypes if each in BASIC_TYPES)
    if basic == profile.dtypes:
        return profile
    unpacked = tuple(each for each in profile.dtypes if not each.is_packed)
    # Without these, a family that suits the target might not suit the case.
    has_choice = set(basic) >= config.PLAIN_TYPES
    kinds = {"basic": basic if has_choice else unpacked, "unpacked": unpacked, "packed": profile.dtypes}
    dtypes = kinds[choices.weighted(config.TYPE_SETS)] or profile.dtypes
    if any(each.is_packed for each in dtypes):
        return replace(profile, without=profile.without | {Construct.THREAD_LOOPS})
    return replace(profile, dtypes=dtypes)
