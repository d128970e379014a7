"""What FlyDSL can express, and its names for the functions."""

from tilefuzz.generators.profile import Construct, Exclusion, Feature, Profile
from tilefuzz.ir.dtypes import SOURCE_TYPES
from tilefuzz.ir.expressions import MathFunction
from tilefuzz.ir.functions import SIGNATURES

OPERATORS: dict[MathFunction, str] = {"divide": "/", "fmod": "%"}
_LACKING: tuple[MathFunction, ...] = ("exp10", "sigmoid", "hypot", "multiply_high")
_RENAMED = {"round": "roundeven", "power": "powf", "bitwise_count": "ctpop", "leading_zeros": "ctlz"}
FUNCTIONS: dict[MathFunction, str] = {
    name: "abs" if name == "abs" else f"fx.math.{_RENAMED.get(name, name.replace('arc', 'a'))}"
    for name in SIGNATURES
    if name not in (*OPERATORS, *_LACKING, "invert")
}
# Its 8-bit floats have no arithmetic, and an element of a 4-bit type has no address of its own.
_TYPES = tuple(dtype for dtype in SOURCE_TYPES if not (dtype.is_fp8 or dtype.is_packed))
PROFILE = Profile(
    dtypes=_TYPES,
    without=frozenset({Construct.BLOCKS, Construct.SCHEDULES}),
    exclusions=(
        *(
            Exclusion(
                name, tuple(filter(SIGNATURES[name].takes, _TYPES)), "expr/math.py has no such function"
            )
            for name in _LACKING
        ),
        Exclusion("match_any", _TYPES, "extension/coop has no such operation"),
    ),
    features=frozenset(Feature) - {Feature.TUNING_STEPS},
)
