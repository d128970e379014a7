"""The ranges and probabilities of functions, fractions and the further types, as `config.py` has the others.

None of these has any effect on a profile that has not asked for them.
"""

from tilefuzz.generators.config import Feature
from tilefuzz.ir.dtypes import BF16, F16, F32, F64
from tilefuzz.ir.expressions import BinaryOp, MathFunction

# Further types

# An input has unsigned values beyond the signed range, or f64 values that no f32 holds.
WIDE_INPUTS = Feature(0.6, 0.7)
WIDE_F64 = 2**30
UNSIGNED_INDICES = Feature(0.4, 0.5)
UNSIGNED_STEPS = Feature(0.6, 0.3)  # a step of an integer expression is taken beyond the signed range
UNSIGNED_OPERATORS: tuple[BinaryOp, ...] = ("//", "%", "truncdiv", "truncmod", ">>", "min", "max")
PACKED_INPUTS = Feature(0.07, 0.6)  # blocks and threads read a packed type
WHOLE_BYTE_ROWS = Feature(0.8)  # each row of a packed parameter starts on a byte, as some compilers demand

# Exact functions of whole numbers, whose results any statement may use

FUNCTIONS = Feature(0.2, 0.5)
WHOLE_FUNCTIONS = {"abs": 3, "invert": 3, "bitwise_count": 2, "leading_zeros": 2, "multiply_high": 2}
WHOLE_FUNCTIONS |= {"floor": 2, "ceil": 2, "round": 3, "trunc": 2, "fmod": 2, "copysign": 2, "bitcast": 2}
WHOLE_FUNCTIONS |= {"isnan": 1, "isinf": 1, "isfinite": 1}
FRACTION_SCALES = (0.5, 0.25, 0.125)
# The operand of a reduction is made of fractions, or one of a product is and the other makes up for that.
FRACTIONAL_TILES = Feature(0.25, 0.7)

# Formulas, whose results go straight into an output

FORMULAS = Feature(0.3, 0.7)
CAST_FORMULAS = Feature(0.35)  # in guarded-casts, they take the place of the casts
# Each function has the weight 1. "fractions" is plain arithmetic on those.
OTHER_FORMULAS = {"bitcast": 5, "fractions": 3}
WORKING_TYPES = {F32: 4, F16: 2, BF16: 1, F64: 3}
OTHER_WORKING_TYPES = Feature(1, 0.25)  # an inexact result is cast on its way to the output
FACTORS = Feature(1, 0.5)  # an inexact result is multiplied with another value of the kernel
CONSTANT_OPERANDS = Feature(1, 0.3)  # the second operand of a function
FLOAT_OPERANDS = (2, 3, 0.5, -1, 1.5, -0.5, -2)
POOL_SIZE = 128
# The range of each operand of an inexact function. No second operand is 0.
DOMAINS: dict[MathFunction, tuple[tuple[float, float], ...]] = {
    "divide": ((-32, 32), (-8, 8)),
    "power": ((0.25, 4), (-3, 3)),
    "hypot": ((-16, 16), (-16, 16)),
    "sqrt": ((0, 64),),
    **dict.fromkeys(("rsqrt", "log", "log2", "log10"), ((0.125, 32),)),
    "log1p": ((-0.875, 15),),
    **dict.fromkeys(("exp", "expm1", "sinh", "cosh"), ((-5, 5),)),
    **dict.fromkeys(("exp2", "sigmoid"), ((-8, 8),)),
    "exp10": ((-2, 2),),
    **dict.fromkeys(("tanh", "erf"), ((-4, 4),)),
    **dict.fromkeys(("sin", "cos"), ((-6, 6),)),
    "tan": ((-1.4, 1.4),),
    **dict.fromkeys(("arcsin", "arccos"), ((-1, 1),)),
    **dict.fromkeys(("arctan", "arcsinh"), ((-16, 16),)),
    "arccosh": ((1, 32),),
    "arctanh": ((-0.97, 0.97),),
}
LARGEST_RESULT = 256  # of any function in those ranges
# These may be off by a part of 1, so only results of at least this magnitude can be checked.
ABSOLUTE_ERRORS = ("log", "log2", "log10", "sin", "cos", "tan", "sinh", "tanh")
LEAST_RESULTS = {BF16: 0.75, F16: 2**-3, F32: 2**-7, F64: 2**-7}
