"""Softmax, normalisation and attention-shaped kernels, whose results are known only to lie in intervals."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from tilefuzz.generators import fused_config
from tilefuzz.generators.grammar.fused.accesses import (
    float_type,
    load,
    multiplied,
    new_fractions,
    read,
    scaled,
    store,
)
from tilefuzz.generators.grammar.fused.layers import activated, biased, inexact, masked, normalised, over_root
from tilefuzz.generators.grammar.fused.reals import (
    Real,
    applied,
    combined,
    exponential,
    greatest,
    named,
    number,
    quotient,
    spread,
    total,
)
from tilefuzz.generators.grammar.tiles.atomics import has_atomic
from tilefuzz.generators.grammar.tiles.frame import Frame
from tilefuzz.generators.grammar.tiles.loops import block_counts, independent, ordered
from tilefuzz.generators.grammar.tiles.placement import place
from tilefuzz.generators.grammar.tiles.products import product_depths, result_types
from tilefuzz.generators.grammar.tiles.sizes import extent_among, most_elements
from tilefuzz.generators.profile import Profile
from tilefuzz.ir import build
from tilefuzz.ir.dtypes import BF16, F32, DType
from tilefuzz.ir.expressions import Load, Shape
from tilefuzz.ir.features import Feature
from tilefuzz.ir.statements import Atomic

OPERATIONS = ("divide", "exp", "exp2", "log", "sqrt", "rsqrt", "sum", "amax", "max", "select", "expand_dims")


@dataclass(frozen=True)
class Plan:
    """The shape of a tile of scores, and the products of `factors` before and after it. A 0 means none."""

    dtype: DType
    rows: int
    columns: int
    factors: DType = F32
    depth: int = 0
    width: int = 0


def _can_compute(profile: Profile, dtype: DType) -> bool:
    return dtype in profile.dtypes and not any(profile.excludes(each, dtype) for each in OPERATIONS)


def has_fusions(profile: Profile) -> bool:
    return profile.has(Feature.INEXACT, Feature.MATH) and _can_compute(profile, F32)


def fused(frame: Frame) -> None:
    blocks, form = block_counts(frame), frame.choices.weighted(fused_config.FORMS)
    trips = 1 if form == "resident" else frame.choices.pick(fused_config.TRIPS)
    plan = _plan(frame, math.prod(blocks) * trips, has_products=form != "moments")
    with independent(frame, blocks) as block:
        if form == "moments":
            _two_passes(block, plan, trips)
        elif form == "resident":
            _finish(block, _resident(block, plan))
        else:
            _finish(block, _streamed(block, plan, trips, is_shifted=form == "online-softmax"))


def _plan(frame: Frame, visits: int, has_products: bool) -> Plan:
    sizes, profile, most = frame.sizes, frame.profile, most_elements(frame, 2 * visits)
    before, after = (
        frame.maybe(each) for each in (fused_config.PRODUCT_SCORES, fused_config.PRODUCT_RESULTS)
    )

    def inner_extents(dtype: DType) -> list[int]:
        """List the extents that one product may give, and another sum over."""
        depths = product_depths(profile, dtype) if F32 in result_types(profile, dtype) else []
        limit = fused_config.BF16_DEPTH if dtype is BF16 and after else math.inf
        return [each for each in depths if each in sizes.product_extents and 1 < each <= limit]

    factors = frame.choose(fused_config.FACTOR_TYPES, inner_extents)
    if factors is None or not (has_products and (before or after)):
        dtype = frame.choose(fused_config.WORKING_TYPES, partial(_can_compute, profile)) or F32
        columns = extent_among(frame, [each for each in sizes.extents if each > 1], most // 2)
        return Plan(dtype, extent_among(frame, sizes.extents, most // columns), columns)
    work, least = sizes.work // visits // 2, min(sizes.product_extents)
    columns = extent_among(frame, inner_extents(factors), min(work // least**2, sizes.elements // least))
    rows = extent_among(frame, sizes.product_extents, min(work // least, sizes.elements) // columns)
    room = min(work // rows // columns, sizes.elements // max(rows, columns))
    depth = extent_among(frame, product_depths(profile, factors), room)
    return Plan(
        F32, rows, columns, factors, depth * before, extent_among(frame, sizes.product_extents, room) * after
    )


def _scores(block: Frame, plan: Plan) -> Callable[[Frame], Real]:
    """Give what draws a tile of scores, in the block or in a loop of it. The queries are loaded only once."""
    shape = plan.rows, plan.depth
    queries = named(block, load(block, shape, plan.factors, plan.factors), "q") if plan.depth else None

    def draw(frame: Frame) -> Real:
        if queries:
            scores = scaled(frame, multiplied(frame, queries, plan.columns, plan.factors), plan.depth)
        else:
            scores = load(frame, (plan.rows, plan.columns), plan.dtype)
        scores = biased(frame, scores)
        return activated(frame, scores) if frame.maybe(fused_config.PROLOGUES) else scores

    return draw


def _resident(block: Frame, plan: Plan) -> Real:
    axis = 0 if plan.rows > 1 and not plan.width and block.maybe(fused_config.COLUMNS) else 1
    if plan.width:
        # Rounding for the product would hide the loss of a small term from a statistic.
        block.draft.turn_on(fused_config.STATISTICS)
    value = normalised(block, _scores(block, plan)(block), axis)
    return multiplied(block, named(block, value, "p"), plan.width, plan.factors) if plan.width else value


def _carried(block: Frame, dtype: DType, shape: Shape, hint: str, first: float) -> Load:
    element = build.whole(block.allocate(dtype, shape, "tile", hint))
    block.emit(build.store(element, first))
    return element


def _streamed(block: Frame, plan: Plan, trips: int, is_shifted: bool) -> Real:
    """Weigh values with the exponentials of their scores. A running maximum may shift those down."""
    dtype, scores_in = plan.dtype, _scores(block, plan)
    # The norm starts at 1, so that a loop with no trips divides by no zero.
    norm = Real(norm_home := _carried(block, dtype, (plan.rows,), "norm", 1))
    result = Real(home := _carried(block, dtype, (plan.rows, plan.width or plan.columns), "acc", 0))
    top = _carried(block, dtype, (plan.rows,), "top", fused_config.MASKED) if is_shifted else None
    with ordered(block, trips, step=plan.columns) as body:
        both, old_norm, old = partial(combined, body), norm, result
        scores = named(body, masked(body, scores_in(body)), "scores")
        if top is not None:
            so_far = Real(top, scores.bound - fused_config.MASKED, scores.unit)
            new_top = named(body, both("max", so_far, greatest(scores, 1)), "new_top")
            decay = named(body, exponential(body, both("-", so_far, new_top)), "decay")
            scores = both("-", scores, spread(new_top, 1))
            old_norm, old = both("*", norm, decay), both("*", result, spread(decay, 1))
            body.emit(build.store(top, new_top.expr))
        weights = named(body, exponential(body, scores), "weights")
        body.emit(build.store(norm_home, both("+", old_norm, total(body, weights, 1)).expr))
        if not plan.width:
            new = both("+", old, both("*", weights, load(body, weights.shape, dtype)))
        elif body.choices.boolean():
            new = multiplied(body, weights, plan.width, plan.factors, old)
        else:
            new = both("+", old, multiplied(body, weights, plan.width, plan.factors))
        body.emit(build.store(home, new.expr))
    if top is not None and block.maybe(fused_config.STATISTICS):
        store(block, combined(block, "+", Real(top), applied("log", norm)))
    return quotient(block, result, spread(norm, 1))


def _two_passes(block: Frame, plan: Plan, trips: int) -> None:
    """Gather the moments of each row in one loop, and normalise it in another."""
    dtype, shape = plan.dtype, (plan.rows, plan.columns)
    stored, is_centred = float_type(block, fused_config.INPUT_TYPES, dtype), block.choices.boolean()
    # The sums are either taken in each trip, or left until the loop has ended.
    is_late = block.choices.boolean()
    homes = [
        _carried(block, dtype, shape[: 1 + is_late], hint, 0)
        for hint in ("squares", "sums")[: 1 + is_centred]
    ]
    with ordered(block, trips, step=plan.columns) as body:
        where = place(body, shape, stored, body.counters)
        x = named(body, read(new_fractions(body, stored, where.buffer_shape), where, dtype), "x")
        x = named(body, inexact(body, x), "y") if body.maybe(fused_config.PROLOGUES) else x
        for home, terms in zip(homes, (combined(body, "*", x, x), x), strict=False):
            body.emit(build.store(home, home + (terms if is_late else total(body, terms, 1)).expr))
    count = number(trips * plan.columns, dtype)
    square, *centre = (
        applied("divide", total(block, Real(home), 1) if is_late else Real(home), count) for home in homes
    )
    centre = [named(block, each, "mean") for each in centre]
    for mean in centre:
        square = combined(block, "-", square, combined(block, "*", mean, mean))
    square = named(block, square, "variance")
    with ordered(block, trips, step=plan.columns, full=True) as body:
        x = load(body, shape, dtype, stored)
        for mean in centre:
            x = combined(body, "-", x, spread(mean, 1))
        _finish(body, over_root(body, x, square, 1))


def _finish(frame: Frame, value: Real) -> None:
    value = biased(frame, value) if frame.maybe(fused_config.EPILOGUES) else value
    can_add = has_atomic(frame.profile, "add", value.dtype)
    match frame.choose(fused_config.ENDINGS, lambda ending: ending != "atomic" or can_add):
        case "sum" | "max" as ending:
            value = named(frame, value, "result")
            store(frame, value)
            # The values themselves would cancel, and leave little but their errors.
            squares = combined(frame, "*", value, value)
            store(frame, total(frame, squares, 0) if ending == "sum" else greatest(value, 0))
        case "atomic":
            # All blocks add to the same elements, as the gradient of a weight does.
            where = place(frame, value.shape, value.dtype, ())
            sums = new_fractions(frame, value.dtype, where.buffer_shape)
            frame.emit(Atomic("add", sums, where.indices, value.expr, clips=where.sticks_out))
        case _:
            store(frame, value)
