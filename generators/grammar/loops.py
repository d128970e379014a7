"""Loops: their kinds, their bounds, and the context inside them."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from tilefuzz.generators import config
from tilefuzz.generators.grammar.context import Context
from tilefuzz.generators.grammar.integers import calculated, table_lookup
from tilefuzz.generators.grammar.terms import Term
from tilefuzz.ir.expressions import Expr
from tilefuzz.ir.statements import ORDERED_LOOPS, Body, Break, Continue, For, LoopKind

THREAD_KINDS = ("parallel", "threads", "grid")


@dataclass(frozen=True)
class Header:
    """A loop without its body."""

    variable: Term
    kind: LoopKind
    start: Expr
    stop: Expr
    step: Expr


def counting(variable: Term, kind: LoopKind) -> Header:
    """The plain loop over a variable's range."""
    like = variable.expr.like
    return Header(variable, kind, like(variable.low), like(variable.high + 1), like(1))


def serial(context: Context, variable: Term) -> Header:
    """The `range` loop over a variable's range."""
    header = counting(variable, "range")
    start, stop = _bounds(context, variable.low, variable.high + 1)
    return replace(header, start=start, stop=stop)


def _bounds(context: Context, start: int, stop: int) -> tuple[Expr, Expr]:
    """Give a loop's bounds as constants, or as calculations that a compiler has to fold first."""
    if not context.draft.maybe(config.CALCULATED_BOUNDS):
        return context.constant(start).expr, context.constant(stop).expr
    return calculated(context, start) if start else context.constant(0).expr, calculated(context, stop)


def irregular(context: Context, trips: int, kind: LoopKind) -> Header:
    """A loop of up to `trips` iterations that may have a start, a step, or an end that varies."""
    draft, choices = context.draft, context.choices
    if kind in ("grid", "threads") or trips in config.LARGE_EXTENTS:
        return counting(draft.counter(trips), kind)
    start = draft.margin(config.LOOP_STARTS)
    step = choices.pick(config.STEPS) if draft.maybe(config.LOOP_STEPS) else 1
    last = start + (trips - 1) * abs(step)
    variable = draft.counter(trips).bounded(start, last)
    like = variable.expr.like
    overshoot = choices.integer(1, abs(step))
    if step < 0:
        return Header(variable, kind, like(last), like(start - overshoot), like(step))
    first, stop = like(start), like(last + overshoot)
    if kind in ("range", "parallel") and draft.maybe(config.VARIABLE_TRIPS):
        outer = [term for term in context.variables if term.span > 1 and term.within(start, last + 1)]
        if context.varying and kind == "range" and choices.boolean():
            stop = table_lookup(context, context.varying[0], start, last + 1).expr
        elif outer and kind == "range":
            limit = choices.pick(outer).expr
            first, stop = choices.pick(((first, limit), (limit, like(last + 1))))
        else:
            ends = [last + 1, *(choices.integer(start, last + 1) for _ in range(draft.runs - 1))]
            stop = draft.scalar("n", choices.shuffled(ends)).expr
    elif kind == "range":
        first, stop = _bounds(context, start, last + overshoot)
    return Header(variable, kind, first, stop, like(step))


def nest_kinds(context: Context, extents: Sequence[int]) -> list[LoopKind]:
    """Kinds for a nest, outermost first, in an order that hardware can follow."""
    kinds: list[LoopKind] = []
    for position, extent in enumerate(extents):
        weights = config.INNER_KINDS if position == len(extents) - 1 else config.OUTER_KINDS
        kinds.append(loop_kind(context, weights, extent, kinds))
    return kinds


def loop_kind(
    context: Context, weights: Mapping[LoopKind, int], extent: int, around: Sequence[LoopKind]
) -> LoopKind:
    """Draw a kind for a loop inside loops of the kinds `around`.

    `grid` loops come first, and only the user or the compiler maps to threads, never both.
    """
    without = {"unrolled"} if extent > config.MAX_UNROLLED else set()
    if extent > max(config.VECTOR_WIDTHS):
        without.add("vectorized")
    if any(kind != "grid" for kind in around):
        without.add("grid")
    if "threads" in around:
        without.add("parallel")
    if "parallel" in around:
        without.add("threads")
    return context.draft.allowed(weights, without)


def ordered_kind(context: Context, extent: int) -> LoopKind:
    return context.choices.pick(config.ORDERED_KINDS) if extent <= config.MAX_UNROLLED else "range"


def wrap(headers: Sequence[Header], body: Body) -> Body:
    for header in reversed(headers):
        var = header.variable.var
        body = (For(var, header.start, header.stop, header.step, header.kind, body),)
    return body


@contextmanager
def independent(context: Context, headers: Sequence[Header]) -> Iterator[Context]:
    """Emit loops whose iterations leave each other's elements alone, whatever their kinds."""
    inner = context.nested()
    if any(header.kind in THREAD_KINDS for header in headers):
        inner.regions = [region for region in inner.regions if region.tensor.buffer.scope != "local"]
    inner.enter([header.variable for header in headers])
    if headers:
        inner.jumps = (Break, Continue) if headers[-1].kind in ORDERED_LOOPS else (Continue,)
    yield inner
    context.emit(*wrap(headers, inner.body))


@contextmanager
def ordered(context: Context, headers: Sequence[Header]) -> Iterator[Context]:
    """Emit loops that may carry values from one iteration to the next."""
    with repeated(context, [header.variable for header in headers]) as inner:
        yield inner
    context.emit(*wrap(headers, inner.body))


@contextmanager
def repeated(context: Context, variables: Sequence[Term]) -> Iterator[Context]:
    """Open a body that runs at most once for each value of the variables. The caller emits the loops."""
    inner = context.nested()
    for variable in variables:
        inner.repeat(variable)
        inner.jumps = Break, Continue
    yield inner
    if context.repeats == 1:
        for region in inner.regions:
            region.tensor.room = None
