"""Functions of hard operands, on scalars and tiles alike. Their results are only stored, never used again."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import cast

from tilefuzz.generators import config, value_config
from tilefuzz.generators.grammar.draft import Draft
from tilefuzz.generators.grammar.functions import bitcast_sources, has_function
from tilefuzz.generators.grammar.operands import CLASSES, Supply, bitcast_pool, multiples, operand_pool
from tilefuzz.generators.profile import Construct, Feature, Profile
from tilefuzz.ir.build import convert
from tilefuzz.ir.dtypes import BF16, BOOL, DType
from tilefuzz.ir.expressions import Binary, BinaryOp, Bitcast, Expr, Math, MathFunction, const
from tilefuzz.ir.functions import INEXACT_FUNCTIONS, SIGNATURES

# Gives a whole number of the kernel in a float type, if it has one up to that magnitude.
Factor = Callable[[DType, int], Expr | None]

_SUMS: tuple[BinaryOp, ...] = ("+", "-")
_WEIGHTS: dict[str, int] = {**dict.fromkeys(map(str, SIGNATURES), 1), **value_config.OTHER_FORMULAS}


@dataclass(frozen=True)
class Formula:
    """A function, "bitcast" or "fractions", with the type of its operands and that of its result."""

    name: str
    source: DType
    dtype: DType


def wants_formula(draft: Draft, feature: config.Feature = value_config.FORMULAS) -> bool:
    has_any = draft.profile.features & {Feature.MATH, Feature.INEXACT, Feature.BITCASTS}
    return bool(has_any) and draft.maybe(feature)


def draw_formula(draft: Draft, dtypes: Sequence[DType]) -> Formula | None:
    """Draw a formula whose result has one of these types, if the profile has any."""
    untried = dict(_WEIGHTS)
    while untried:
        name = draft.choices.weighted(untried)
        if results := [each for each in dtypes if _sources(draft.profile, name, each)]:
            dtype = BOOL if name in CLASSES and BOOL in results else _pick_type(draft, results)
            sources = _sources(draft.profile, name, dtype)
            stays = dtype in sources and not draft.maybe(value_config.OTHER_WORKING_TYPES)
            return Formula(name, dtype if stays else _pick_type(draft, sources), dtype)
        del untried[name]
    return None


def _pick_type(draft: Draft, dtypes: Sequence[DType]) -> DType:
    return draft.choices.weighted({each: value_config.WORKING_TYPES.get(each, 2) for each in dtypes})


def _sources(profile: Profile, name: str, dtype: DType) -> list[DType]:
    """List the types of the operands from which a formula can give this type."""
    if name == "bitcast":
        return bitcast_sources(profile, dtype)
    is_float = dtype in value_config.WORKING_TYPES
    if name == "fractions":
        return [dtype] if is_float and profile.has(Feature.MATH) else []
    may_cast = name in CLASSES or (is_float and name in INEXACT_FUNCTIONS)
    sources = profile.dtypes if may_cast else (dtype,)
    return [each for each in sources if has_function(profile, cast(MathFunction, name), each)]


def written_out(draft: Draft, formula: Formula, supply: Supply, factor: Factor | None = None) -> Expr:
    """Draw a formula's operands, and build it."""
    name, source, dtype = formula.name, formula.source, formula.dtype
    if name == "bitcast":
        infinities = draft.profile.allows(Construct.FP8_SPECIALS) or dtype.bits > 8
        return Bitcast(dtype, supply(source, bitcast_pool(source, dtype, infinities)))
    if name == "fractions":
        return _on_fractions(draft, dtype, supply)
    function = cast(MathFunction, name)
    operands = [supply(source, operand_pool(function, source))]
    if SIGNATURES[function].operands > 1:
        operands.append(_second_operand(draft, function, source, supply))
    result: Expr = Math(function, tuple(operands))
    # After one more rounding, some of those in bf16 would be too uncertain.
    is_coarse = source is BF16 and function in value_config.ABSOLUTE_ERRORS
    if factor and function in INEXACT_FUNCTIONS and not is_coarse and draft.maybe(value_config.FACTORS):
        other = factor(source, int(min(source.max, dtype.max)) // 2 // value_config.LARGEST_RESULT)
        result = result if other is None else Binary("*", *draft.choices.shuffled((result, other)))
    return convert(result, dtype)


def _second_operand(draft: Draft, function: MathFunction, dtype: DType, supply: Supply) -> Expr:
    pool = operand_pool(function, dtype, 1)
    if draft.maybe(value_config.CONSTANT_OPERANDS):
        return const(draft.choices.pick(value_config.FLOAT_OPERANDS if dtype.is_float else pool), dtype)
    return supply(dtype, pool)


def _on_fractions(draft: Draft, dtype: DType, supply: Supply) -> Expr:
    """Combine three quarters with at most one product, which even bf16 holds."""
    quarters = multiples(dtype, 0.25, -2.5, 2.5)
    operators = [draft.choices.pick(config.FLOAT_OPERATORS), draft.choices.pick(_SUMS)]
    result = supply(dtype, quarters)
    for op in draft.choices.shuffled(operators):
        is_constant = draft.maybe(value_config.CONSTANT_OPERANDS)
        other = const(draft.choices.pick(quarters), dtype) if is_constant else supply(dtype, quarters)
        result = Binary(op, result, other)
    return result
