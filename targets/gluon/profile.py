"""What campaigns draw for Gluon: all that they draw for Triton, but for what its language lacks."""

from dataclasses import replace

from tilefuzz.generators.profile import Exclusion
from tilefuzz.targets.triton import profile as triton

EXCLUSIONS = (Exclusion("sort", triton.PROFILE.dtypes, "gluon/language/_standard.py has no `sort`"),)
PROFILE = replace(triton.PROFILE, exclusions=(*triton.PROFILE.exclusions, *EXCLUSIONS))
