"""What campaigns draw for Gluon: all that they draw for Triton, but for what its language lacks."""

from dataclasses import replace

from tilefuzz.generators.profile import Exclusion
from tilefuzz.targets.triton import profile as triton

EXCLUSIONS = tuple(
    Exclusion(name, triton.PROFILE.dtypes, f"gluon/language/__init__.py has no `{name}`")
    for name in ("sort", "sigmoid")
)
PROFILE = replace(triton.PROFILE, exclusions=(*triton.PROFILE.exclusions, *EXCLUSIONS))
