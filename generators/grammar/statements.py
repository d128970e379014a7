"""The bodies of loops: stores under guards, bindings, inner loops, jumps, variables and scratch arrays."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from tilefuzz.generators import config, control_config
from tilefuzz.generators.grammar.buffers import allocate
from tilefuzz.generators.grammar.context import Context, Region, whole
from tilefuzz.generators.grammar.control import (
    change_index,
    draw_jump,
    guarded_jump,
    has_indices,
    mutable_index,
    stepping_loop,
)
from tilefuzz.generators.grammar.guards import Guard, guard, repeatable
from tilefuzz.generators.grammar.indices import load
from tilefuzz.generators.grammar.integers import integer
from tilefuzz.generators.grammar.loops import counting, independent, irregular, ordered, ordered_kind
from tilefuzz.generators.grammar.terms import Term
from tilefuzz.generators.grammar.values import assign, put, value
from tilefuzz.ir.expressions import Const, Var
from tilefuzz.ir.features import Feature
from tilefuzz.ir.statements import Break, If, Let

# Draws statements into a context.
Filler = Callable[[Context], None]


def store(context: Context, first: Term | None = None) -> None:
    """Emit a store. Where it would make an earlier one dead, it builds on that one or gets a guard."""
    region = context.target()
    if context.overwrites(region) and not region.readable:
        branch(context, guard(context), partial(assign, region=region, first=first))
    else:
        assign(context, region, first)


def branch(context: Context, drawn: Guard, then: Filler, otherwise: Filler | None = None) -> None:
    taken, other = context.guarded(drawn.then), context.guarded(drawn.otherwise)
    taken.conditions, other.conditions = repeatable(context, drawn), repeatable(context, drawn)
    then(taken)
    if otherwise:
        otherwise(other)
    context.emit(If(drawn.condition, taken.body, other.body))


def statements(context: Context, depth: int = 0, first: Term | None = None) -> None:
    """Emit a body with at least one store, the first of which uses `first`."""
    draft = context.draft
    for position in range(1 if depth > 1 else context.choices.pick(config.BODY_LENGTHS)):
        if position and draft.is_full:
            break
        if draft.maybe(config.BINDINGS):
            first = bind(context, first)
        if context.mutables and draft.maybe(control_config.CHANGES):
            change_index(context)
        _perhaps_jump(context, depth)
        _statement(context, depth, first)
        first = None


def _wants_jump(context: Context, feature: config.Feature) -> bool:
    draft = context.draft
    has_jumps = bool(context.jumps) and draft.profile.has(Feature.JUMPS) and draft.on(control_config.JUMPS)
    return has_jumps and draft.maybe(feature)


def _perhaps_jump(context: Context, depth: int) -> None:
    if context.varying and depth < config.MAX_DEPTH and _wants_jump(context, control_config.JUMPS):
        guarded_jump(context, store if context.draft.maybe(control_config.STORES_BEFORE_JUMPS) else None)


def _arm(context: Context, depth: int, first: Term | None = None) -> None:
    statements(context, depth, first)
    if _wants_jump(context, control_config.ARM_JUMPS):
        context.emit(draw_jump(context))


def _loop_body(context: Context, fill: Filler) -> None:
    """Fill the body of an inner loop, which may end in a `break`."""
    fill(context)
    if Break in context.jumps:
        context.jumps = (Break,)
        _perhaps_jump(context, 0)


def _statement(context: Context, depth: int, first: Term | None) -> None:
    draft = context.draft
    if depth < config.MAX_DEPTH and not draft.is_full:
        if (context.varying or not depth) and draft.maybe(config.GUARDS):
            then = partial(_arm, depth=depth + 1, first=first)
            otherwise = partial(_arm, depth=depth + 1) if draft.maybe(config.ELSE) else None
            return branch(context, guard(context), then, otherwise)
        if context.work < config.MAX_WORK and draft.maybe(config.INNER_LOOPS):
            return inner_loop(context, partial(statements, depth=depth + 1, first=first))
        if context.work < config.MAX_WORK and draft.maybe(config.SCRATCH):
            return _scratch(context, depth, first)
        if context.work < config.MAX_WORK and draft.maybe(control_config.VARIABLES):
            is_index = (
                has_indices(context) and draft.choices.weighted(control_config.VARIABLE_USES) == "index"
            )
            return (_with_index if is_index else _with_accumulator)(context, depth, first)
    return store(context, first)


def bind(context: Context, first: Term | None) -> Term | None:
    """Bind a value or an index. Returns what the next store should use."""
    draft = context.draft
    is_index = first is None and draft.maybe(config.INTEGER_BINDINGS)
    if is_index:
        term = integer(context)
    else:
        # What the body goes on to change is the most telling, since the binding must keep the old value.
        changing = [region for region in context.targets if region.readable]
        first = first or load(context, changing if context.choices.boolean() else ())
        term = value(context, first.dtype, first)
    bound = Term(Var(draft.letter("binding"), term.dtype), term.low, term.high)
    context.emit(Let(bound.var, term.expr))
    context.bindings.append(bound)
    # Indices and guards calculate freely with variables, which must therefore be far from overflow.
    if is_index and term.dtype is draft.index_type and term.magnitude <= config.MAX_INDEX_BINDING:
        context.variables.append(bound)
    return bound


def inner_loop(context: Context, fill: Filler) -> None:
    draft, choices = context.draft, context.choices
    rows = [
        high - low + 1
        for region in context.targets
        for index, (low, high) in zip(region.indices, region.tensor.box, strict=True)
        if index is None and (high - low) * context.work < config.MAX_WORK * 2
    ]
    trips = choices.pick(rows or config.INNER_EXTENTS)
    if not context.lanes and draft.index_type in draft.profile.dtypes and draft.maybe(config.CHANGED_BOUNDS):
        _loop_that_changes_its_end(context, trips, fill)
        return
    fill = partial(_loop_body, fill=fill)
    if has_indices(context) and draft.wants(control_config.STEPPING_LOOPS, Feature.WHILE_LOOPS):
        counter = stepping_loop(context, trips, fill)
        if choices.boolean():
            store(context, counter)
        return
    if rows and trips <= max(config.VECTOR_WIDTHS) and draft.maybe(config.INDEPENDENT_INNER_LOOPS):
        loop = independent(context, [counting(draft.counter(trips), "vectorized")])
    else:
        loop = ordered(context, [irregular(context, trips, ordered_kind(context, trips))])
    with loop as inner:
        fill(inner)


def _loop_that_changes_its_end(context: Context, trips: int, fill: Filler) -> None:
    """Emit a loop that clears the count it runs to. Its end is read once, though C would read it again."""
    draft = context.draft
    count = draft.input(draft.index_type, (1,), (min(2, trips), trips), "Count")
    zero = context.constant(0)
    header = replace(counting(draft.counter(trips), "range"), stop=context.read(count, [zero.expr]).expr)
    with ordered(context, [header]) as inner:
        fill(inner)
        inner.write(count, [zero.expr], zero)


def _scratch(context: Context, depth: int, first: Term | None) -> None:
    """Emit a local array that is filled, worked on, and then read into a result."""
    draft = context.draft
    extent = context.choices.pick(config.INNER_EXTENTS)
    tensor = allocate(context, draft.data_type(), (extent,), "local")
    lane = draft.counter(extent)
    kind = context.choices.pick((*config.ORDERED_KINDS, "vectorized"))
    with independent(context, [counting(lane, kind)]) as inner:
        put(inner, tensor, [lane.expr], value(inner, tensor.buffer.dtype, first))
    if context.choices.boolean():
        working = _writing_only(context, whole(tensor, writable=True))
        _statement(working, depth + 1, None)
        context.emit(*working.body)
    store(context, load(context, [whole(tensor)]))
    context.regions.append(whole(tensor))


def _writing_only(context: Context, target: Region) -> Context:
    """Open a body in which one new region is all that can be written."""
    working = context.nested()
    working.regions = [*(replace(region, writable=False) for region in working.regions), target]
    return working


def _in_loop_or_branch(context: Context, fill: Filler) -> None:
    if context.choices.boolean():
        # The body may change what the guard has read, so it assumes nothing.
        otherwise = fill if context.draft.maybe(config.ELSE) else None
        branch(context, Guard(guard(context).condition), fill, otherwise)
    else:
        inner_loop(context, fill)


def _with_index(context: Context, depth: int, first: Term | None) -> None:
    """Emit a mutable index, statements that use and change it, and a store of its last value."""
    index, body = mutable_index(context), partial(statements, depth=depth + 1, first=first)

    def fill(inner: Context) -> None:
        parts: list[Filler] = [body, change_index]
        for part in inner.choices.shuffled(parts):
            part(inner)

    _in_loop_or_branch(context, fill)
    store(context, index)


def _with_accumulator(context: Context, depth: int, first: Term | None) -> None:
    """Emit a mutable scalar of data that is set, worked on, and then read into a result."""
    tensor = allocate(context, context.draft.data_type(), (1,), "local", "acc")
    element = Region(tensor, (Const(0),), True, True)
    put(context, tensor, [Const(0)], value(context, tensor.buffer.dtype, first))
    working = _writing_only(context, element)
    _in_loop_or_branch(working, partial(statements, depth=depth + 1))
    context.emit(*working.body)
    store(context, load(context, [element]))
    context.regions.append(element)
