"""What each inexact function means, where it may be used, and how far off a compiler may be.

The errors are the largest that the CUDA Programming Guide and the PTX ISA give for any form of the function,
the fast intrinsics included.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from tilefuzz.ir.dtypes import F32, F64, DType
from tilefuzz.ir.expressions import MathFunction
from tilefuzz.oracles.inexact.values import Array, Inexact, epsilon, hull, least_step, rounded, working_type
from tilefuzz.oracles.violations import ViolationError

Range = tuple[float, float]
EVERYWHERE, POSITIVE = (-math.inf, math.inf), (F32.smallest_normal, math.inf)
# `div.approx` gives 0 for a larger divisor.
DIVISORS = (2.0**-126, 2.0**126)
# The absolute error of `sin.approx` and `cos.approx` within two turns is 2^-20.5.
CIRCULAR, TURNS = 5.7, (-2 * math.pi, 2 * math.pi)
RIGHT_ANGLES = tuple(k * math.pi / 2 for k in range(-3, 4))
# What the instructions for f16 and bf16 may add, in units of that type's last place.
NARROW_ULPS = 2


@dataclass(frozen=True)
class Approximation:
    """Errors count in units of the last place: `ulps` of the result, and `absolute` ones of 1.

    `growth` gives further ulps from the operands, and `coarse` a relative error that f64 does not have.
    `domain` holds the first operand. Between its `turns`, the function only rises or only falls in each.
    """

    evaluate: Callable[..., Array]
    ulps: float = 2
    absolute: float = 0
    domain: Range = EVERYWHERE
    turns: tuple[float, ...] = ()
    growth: Callable[..., Array] | None = None
    coarse: float = 0


def _power_growth(x: Array, y: Array) -> Array:
    # It is `exp2(y * log2(x))`, so the errors of the logarithm and of the product become relative ones.
    return np.asarray(np.abs(y) * 3 * np.maximum(1, np.abs(np.log2(x))))


def _tangent_growth(x: Array) -> Array:
    # It is the quotient of the two approximations. That of the sine is under `absolute`.
    return np.asarray(2 * CIRCULAR / np.cos(x))


APPROXIMATIONS: dict[MathFunction, Approximation] = {
    "divide": Approximation(np.divide),
    "sqrt": Approximation(np.sqrt, 3, domain=(0, math.inf)),
    "rsqrt": Approximation(lambda x: 1 / np.sqrt(x), 3, domain=POSITIVE),
    "power": Approximation(np.power, 4, domain=POSITIVE, growth=_power_growth),
    "hypot": Approximation(np.hypot, 3, turns=(0,)),
    "exp": Approximation(np.exp, growth=lambda x: 1.173 * np.abs(x)),
    "exp2": Approximation(np.exp2),
    "exp10": Approximation(lambda x: 10.0**x, growth=lambda x: 2.97 * np.abs(x)),
    "expm1": Approximation(np.expm1),
    "log": Approximation(np.log, 3, 3.1, POSITIVE),
    "log2": Approximation(np.log2, 2, 2, POSITIVE),
    "log10": Approximation(np.log10, 3, 1, POSITIVE),
    "log1p": Approximation(np.log1p, domain=(-1 + 2.0**-24, math.inf)),
    "sigmoid": Approximation(lambda x: 1 / (1 + np.exp(-x)), 5, growth=lambda x: 1.173 * np.abs(x)),
    "erf": Approximation(np.vectorize(math.erf, otypes=[np.float64])),
    "sin": Approximation(np.sin, 2, CIRCULAR, TURNS, RIGHT_ANGLES),
    "cos": Approximation(np.cos, 2, CIRCULAR, TURNS, RIGHT_ANGLES),
    "tan": Approximation(np.tan, 4, 2 * CIRCULAR, (-1.5, 1.5), growth=_tangent_growth),
    # Compilers also expand these three with `exp`, whose terms cancel near 0 and overflow early.
    "sinh": Approximation(np.sinh, 3, 2, (-10, 10), growth=lambda x: 1.173 * np.abs(x)),
    "cosh": Approximation(np.cosh, 3, 0, (-10, 10), (0,), lambda x: 1.173 * np.abs(x)),
    "tanh": Approximation(np.tanh, 2, 2, coarse=2.0**-11),
    "arcsin": Approximation(np.arcsin, domain=(-1, 1)),
    "arccos": Approximation(np.arccos, domain=(-1, 1)),
    "arctan": Approximation(np.arctan),
    "arcsinh": Approximation(np.arcsinh, 3),
    "arccosh": Approximation(np.arccosh, 4, domain=(1, math.inf)),
    "arctanh": Approximation(np.arctanh, 3, domain=(-1 + 2.0**-24, 1 - 2.0**-24)),
}


def approximate(function: MathFunction, dtype: DType, operands: Sequence[Inexact]) -> Inexact:
    how = APPROXIMATIONS[function]
    _require_within(f"the operand of {function}", operands[0], how.domain)
    if function == "divide":
        _require_within("the magnitude of a divisor", absolute(operands[1]), DIVISORS)
    corners = list(itertools.product(*(_critical_points(each, how.turns) for each in operands)))
    result = hull([how.evaluate(*corner) for corner in corners])
    growth = reduce(np.maximum, [how.growth(*corner) for corner in corners]) if how.growth else 0
    unit = epsilon(working_type(dtype))
    relative, least = (how.ulps + growth) * unit + how.coarse * (dtype is not F64), how.absolute * unit
    if dtype.bits < F32.bits:
        relative, least = relative + NARROW_ULPS * epsilon(dtype), least + epsilon(dtype) * bool(least)
        least += NARROW_ULPS * least_step(dtype)
    # As `1 / (1 + exp(-x))`, it is 0 once the power overflows.
    least += (function == "sigmoid") / dtype.max
    return rounded(result.widened(relative * result.magnitude + least), dtype)


def absolute(value: Inexact) -> Inexact:
    return hull([np.abs(point) for point in _critical_points(value, (0,))])


def _critical_points(value: Inexact, turns: Sequence[float]) -> list[Array]:
    """Give the points among which a function that turns only at `turns` has its least and greatest value."""
    return [value.low, value.high, *(np.clip(turn, value.low, value.high) for turn in turns)]


def _require_within(what: str, value: Inexact, allowed: Range) -> None:
    low, high = float(value.low.min()), float(value.high.max())
    if low < allowed[0] or high > allowed[1]:
        worst = low if low < allowed[0] else high
        raise ViolationError(f"{what} may be {worst:g}, and has to lie from {allowed[0]:g} to {allowed[1]:g}")
