"""Shuffles, votes and reductions among the threads of a warp."""

from collections.abc import Callable
from dataclasses import replace

from tilefuzz.generators import config, control_config
from tilefuzz.generators.grammar.buffers import add_inputs, add_output
from tilefuzz.generators.grammar.context import Context
from tilefuzz.generators.grammar.guards import guard
from tilefuzz.generators.grammar.indices import load
from tilefuzz.generators.grammar.integers import compare, integer, table_lookup
from tilefuzz.generators.grammar.loops import counting, independent, ordered_kind, wrap
from tilefuzz.generators.grammar.statements import statements
from tilefuzz.generators.grammar.terms import (
    Term,
    cast,
    combine,
    confine,
    has_arithmetic,
    limits,
    literal,
    select,
)
from tilefuzz.generators.grammar.values import converted, put, value
from tilefuzz.ir.build import store
from tilefuzz.ir.control import variable
from tilefuzz.ir.dtypes import BOOL, I32, U32, DType
from tilefuzz.ir.expressions import Binary, Expr, Var
from tilefuzz.ir.features import Feature
from tilefuzz.ir.statements import WARP, If, WarpFunction, WarpOp
from tilefuzz.ir.warps import SHUFFLES, WARP_REDUCTIONS, WIDTHS, result_type, takes


def wants_warps(context: Context, feature: config.Feature) -> bool:
    return context.draft.allows("threads") and context.draft.wants(feature, Feature.WARP_OPS)


def warp_kernel(context: Context) -> None:
    """Emit a loop of whole warps, whose threads exchange what they load and store what they get."""
    draft, choices = context.draft, context.choices
    has_grid = draft.allows("grid") and draft.on(config.GRIDS)
    grid = [counting(draft.counter(choices.pick(config.OUTER_EXTENTS), "block_id"), "grid")] * has_grid
    threads = counting(draft.counter(choices.pick(control_config.WARP_THREADS), "t"), "threads")
    add_inputs(context, [header.variable.span for header in (*grid, threads)])
    with independent(context, grid) as block, independent(block, [threads]) as thread:
        # No thread may jump past a warp operation.
        kinds, thread.jumps = thread.jumps, ()
        result = exchanged(thread, load(thread), block.nested(), _stored)
        thread.jumps = kinds
        _stored(thread, result)


def _stored(context: Context, term: Term) -> None:
    """Emit statements that store a value to a new output. A mask is stored whole."""
    inner = context.nested()
    region = add_output(inner, dtype=term.dtype if term.dtype in context.draft.profile.dtypes else None)
    if term.dtype is U32:
        put(inner, region.tensor, [index for index in region.indices if index is not None], term)
    else:
        statements(inner, depth=1, first=term)
    context.emit(*inner.body)


def exchanged(
    context: Context, term: Term, uniform: Context, between: Callable[[Context, Term], None] | None = None
) -> Term:
    """Pass a value through some warp operations. All threads agree on what is drawn in `uniform`."""
    draft, choices = context.draft, context.choices
    for position in range(choices.pick(control_config.WARP_STEP_COUNTS)):
        if position and between and (term.dtype in (BOOL, U32) or draft.maybe(control_config.DIVERGENCE)):
            between(context, term)
        form = choices.weighted(control_config.WARP_STEPS)
        if term.dtype is BOOL or not has_arithmetic(term.dtype):
            form = "single"
        if form == "guarded" and term.dtype in draft.profile.dtypes:
            term = _under_guard(context, term, guard(uniform).condition)
        else:
            term = (form == "ladder" and _ladder(context, term)) or _single(context, term)
    return term


def _types(context: Context, op: WarpFunction) -> list[DType]:
    """Give the types on which an operation may be drawn."""
    profile = context.draft.profile
    known = (BOOL, *(each for each in profile.dtypes if op in SHUFFLES or has_arithmetic(each)))
    return [
        each
        for each in known
        if takes(op, each)
        and result_type(op, each) in known + (U32,) * (U32 in profile.dtypes)
        and not profile.excludes(op, each)
    ]


def _emit(
    context: Context, op: WarpFunction, operand: Expr, lane: Expr | None = None, width: int = WARP
) -> Var:
    result = Var(context.draft.letter("binding"), result_type(op, operand.dtype))
    context.emit(WarpOp(op, result, operand, lane, width))
    return result


def _width(context: Context) -> int:
    return context.choices.pick(WIDTHS[:-1]) if context.draft.maybe(control_config.NARROW_SHUFFLES) else WARP


def _single(context: Context, term: Term) -> Term:
    draft, choices = context.draft, context.choices
    weights = {op: weight for op, weight in control_config.WARP_OPS.items() if _types(context, op)}
    if not weights:
        return term
    op = choices.weighted(weights)
    dtypes = _types(context, op)
    if dtypes == [BOOL]:
        return Term(_emit(context, op, _vote(context, op, term)), 0, int(result_type(op, BOOL).max))
    dtype = term.dtype if term.dtype in dtypes else draft.any_type(dtypes)
    term = value(context, dtype, term) if choices.boolean() else converted(context, term, dtype)
    if op in SHUFFLES:
        width = _width(context)
        lane = literal(choices.integer(op != "shuffle", width - 1), I32)
        if draft.maybe(control_config.VARYING_LANES):
            lane = cast(confine(integer(context), 0, width - 1), I32)
        return replace(term, expr=_emit(context, op, term.expr, lane.expr, width))
    if op == "match_any":
        return Term(_emit(context, op, (term % control_config.MATCHED_VALUES).expr), 0, int(U32.max))
    return _reduced(context, op, term)


def _rare(context: Context, count: int) -> Expr:
    """Draw a condition that holds in `count` of `RARE_VALUES` threads."""
    return table_lookup(context, context.lanes[-1], 0, control_config.RARE_VALUES - 1).expr < count


def _vote(context: Context, op: WarpFunction, term: Term) -> Expr:
    """Draw a condition of a value. If threads disagreed at random, `any` and `all` would never vary."""
    if term.dtype is BOOL:
        own = term.expr
    else:
        own = compare(context, converted(context, term, context.draft.arithmetic_type(term.dtype)))
    if op == "ballot" or not context.choices.boolean(control_config.RARE_VOTES):
        return own
    rare = _rare(context, 2)
    return rare & own if op == "warp_any" else ~rare | own


def _reduced(context: Context, op: WarpFunction, term: Term) -> Term:
    low, high = limits(term.dtype)
    if op == "warp_sum":
        term = confine(term, -(-low // WARP), high // WARP)
        return Term(_emit(context, op, term.expr), min(term.low, 0) * WARP, max(term.high, 0) * WARP)
    if op in ("warp_min", "warp_max"):
        return replace(term, expr=_emit(context, op, term.expr))
    # The bits of a whole warp would be all set or all clear.
    term = confine(term, 0, high)
    ones = (1 << term.high.bit_length()) - 1
    neutral = literal(ones if WARP_REDUCTIONS[op] == "&" else 0, term.dtype)
    sparse = select(_rare(context, control_config.RARE_BITS), term, neutral, lazy=False)
    return Term(_emit(context, op, sparse.expr), 0, ones)


def _under_guard(context: Context, term: Term, condition: Expr) -> Term:
    """Emit a variable that a warp operation replaces if a condition holds."""
    element, declaration = variable(context.draft.name("held"), term.expr)
    inner = context.nested()
    new = converted(inner, _single(inner, replace(term, expr=element)), term.dtype)
    context.emit(*declaration, If(condition, (*inner.body, store(element, new.expr))))
    return Term(element, min(term.low, new.low), max(term.high, new.high))


def _ladder(context: Context, term: Term) -> Term | None:
    """Emit a loop that combines a variable with another lane's, at distances that double or halve."""
    draft, choices = context.draft, context.choices
    shuffles = [op for op in SHUFFLES[1:] if term.dtype in _types(context, op)]
    if not shuffles:
        return None
    width, op = _width(context), choices.pick(control_config.LADDER_OPERATORS)
    growth, (low, high) = width if op == "+" else 1, limits(term.dtype)
    term = confine(term, -(-low // growth), high // growth)
    total, declaration = variable(draft.name("total"), term.expr)
    level = draft.counter(width.bit_length() - 1, "level")
    distance = choices.pick(
        (combine("<<", context.constant(1), level), combine(">>", context.constant(width // 2), level))
    )
    inner = context.nested()
    other = _emit(inner, choices.pick(shuffles), total, cast(distance, I32).expr, width)
    inner.emit(store(total, Binary(op, total, other)))
    context.emit(*declaration, *wrap([counting(level, ordered_kind(context, level.span))], inner.body))
    return Term(total, min(term.low, term.low * growth), max(term.high, term.high * growth))
