"""Exact functions of whole numbers that give whole numbers again, on scalars and tiles alike."""

import math
from typing import cast

from tilefuzz.generators import config, value_config
from tilefuzz.generators.grammar.draft import Draft
from tilefuzz.generators.grammar.operands import CLASSES, ROUNDINGS, Supply, multiples, operand_pool
from tilefuzz.generators.grammar.terms import Term, combine, limits, literal, select
from tilefuzz.generators.profile import Feature, Profile
from tilefuzz.ir.dtypes import BOOL, DType
from tilefuzz.ir.expressions import Bitcast, Math, MathFunction, const
from tilefuzz.ir.functions import INEXACT_FUNCTIONS, SIGNATURES


def has_function(profile: Profile, function: MathFunction, dtype: DType) -> bool:
    return (
        profile.has(Feature.INEXACT if function in INEXACT_FUNCTIONS else Feature.MATH)
        and SIGNATURES[function].takes(dtype)
        and not profile.excludes(function, dtype, BOOL if function in CLASSES else dtype)
    )


def bitcast_sources(profile: Profile, dtype: DType) -> list[DType]:
    """List the types whose bits may be read as this one."""
    if dtype is BOOL or not profile.has(Feature.BITCASTS):
        return []
    alike = [each for each in profile.dtypes if each.bits == dtype.bits and each not in (dtype, BOOL)]
    return [each for each in alike if not profile.excludes("bitcast", each, dtype)]


def wants_function(draft: Draft) -> bool:
    has_any = draft.profile.has(Feature.MATH) or draft.profile.has(Feature.BITCASTS)
    return has_any and draft.maybe(value_config.FUNCTIONS)


def applied(draft: Draft, term: Term, supply: Supply | None = None, room: int = 0) -> Term:
    """Apply a function that keeps the type, if there is one. Ask the result whether it `is_exact`.

    No sum on the way needs more bits than `room` has, or by default the type. A float needs a `supply`.
    """
    profile, dtype = draft.profile, term.dtype
    twins = [each for each in bitcast_sources(profile, dtype) if each.is_integer and dtype.is_integer]
    weights = {
        name: weight
        for name, weight in value_config.WHOLE_FUNCTIONS.items()
        if (twins if name == "bitcast" else has_function(profile, cast(MathFunction, name), dtype))
    }
    if not weights:
        return term
    name = draft.choices.weighted(weights)
    if name == "bitcast":
        return _shifted_as(draft, term, twins[0])
    function = cast(MathFunction, name)
    if function == "abs":
        return Term(Math(function, (term.expr,)), max(term.low, -term.high, 0), term.magnitude)
    if dtype.is_integer:
        return _on_integer(draft, function, term)
    assert supply is not None
    return _on_float(draft, function, term, supply, room or limits(dtype)[1])


def _shifted_as(draft: Draft, term: Term, twin: DType) -> Term:
    """Shift an integer right as one of the other signedness does."""
    dtype, amount = term.dtype, draft.choices.integer(1, config.MAX_SHIFT)
    if term.within(0, limits(dtype)[1] >> (dtype.min == 0)):
        high = term.high >> amount
    else:
        high = int(twin.max) >> amount if dtype.min else int(dtype.max)
    shifted = combine(">>", Term(Bitcast(twin, term.expr), 0, 0), amount)
    return Term(Bitcast(dtype, shifted.expr), 0, high)


def _on_integer(draft: Draft, function: MathFunction, term: Term) -> Term:
    dtype = term.dtype
    if function == "multiply_high":
        factors = [int(each) for each in operand_pool(function, dtype) if abs(each) > dtype.max // 16]
        factor = literal(draft.choices.pick(factors), dtype)
        high = combine(">>", term * factor, dtype.bits)
        return Term(Math(function, (term.expr, factor.expr)), high.low, high.high)
    ones = int(dtype.min + dtype.max)
    bounds = (ones - term.high, ones - term.low) if function == "invert" else (0, dtype.bits)
    return Term(Math(function, (term.expr,)), *bounds)


def _on_float(draft: Draft, function: MathFunction, term: Term, supply: Supply, room: int) -> Term:
    dtype, choices = term.dtype, draft.choices
    if function in ROUNDINGS:
        if 4 * (term.magnitude + 1) <= room and choices.boolean():
            moved = term.expr + supply(dtype, multiples(dtype, 0.25, -1, 1))
            return Term(Math(function, (moved,)), term.low - 1, term.high + 1)
        scale = choices.pick(value_config.FRACTION_SCALES)
        scaled = Math(function, (term.expr * const(scale, dtype),))
        return Term(scaled, math.floor(term.low * scale), math.ceil(term.high * scale))
    if function == "fmod":
        divisor = literal(choices.pick(config.CONSTANTS[1:]) * choices.pick((1, -1)), dtype)
        remainder = combine("truncmod", term, divisor)
        return Term(Math(function, (term.expr, divisor.expr)), remainder.low, remainder.high)
    if function == "copysign":
        signs = supply(dtype, operand_pool(function, dtype, 1))
        return Term(Math(function, (term.expr, signs)), -term.magnitude, term.magnitude)
    is_of_class = Math(function, (supply(dtype, operand_pool(function, dtype)),))
    return select(is_of_class, term, literal(0, dtype), lazy=False)
