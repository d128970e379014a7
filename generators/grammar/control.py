"""Jumps, mutable indices, and while loops whose trips depend on data."""

from collections.abc import Callable

from tilefuzz.generators import control_config
from tilefuzz.generators.grammar.context import Context
from tilefuzz.generators.grammar.guards import Guard, guard
from tilefuzz.generators.grammar.integers import integer, table_lookup
from tilefuzz.generators.grammar.loops import repeated
from tilefuzz.generators.grammar.restatements import ending_with
from tilefuzz.generators.grammar.terms import Term, cast, combine, confine
from tilefuzz.ir.build import store
from tilefuzz.ir.control import variable
from tilefuzz.ir.expressions import FALSE, Load, Select
from tilefuzz.ir.statements import Break, If, Jump, While


def draw_jump(context: Context) -> Jump:
    is_break = Break in context.jumps and context.choices.boolean(control_config.BREAKS)
    return Break() if is_break else context.jumps[-1]()


def guarded_jump(context: Context, before: Callable[[Context], None] | None = None) -> None:
    """Emit a jump under a guard, after what `before` draws. The rest of the body may assume that it fails."""
    drawn = guard(context)
    # A jump in the first trip would leave little to run.
    if drawn.then and drawn.then[0].low == context.current(drawn.then[0]).low:
        drawn = Guard(~drawn.condition, drawn.otherwise, drawn.then)
    taken = context.guarded(drawn.then)
    if before:
        before(taken)
    context.emit(If(drawn.condition, (*taken.body, draw_jump(context))))
    context.variables = context.nested(drawn.otherwise).variables


def has_indices(context: Context) -> bool:
    """Tell whether a buffer, and so a mutable scalar, can have the type of an index."""
    return context.draft.index_type in context.draft.profile.dtypes


def _index(context: Context, low: int, high: int) -> Term:
    """Draw an index within bounds, which may differ from trip to trip and from run to run."""
    draft, choices = context.draft, context.choices
    match choices.below(4):
        case 1 if context.varying:
            term = table_lookup(context, context.varying[0], low, high)
        case 2:
            term = confine(integer(context), low, high)
        case 3:
            term = draft.scalar_between("n", low, high)
        case _:
            term = context.constant(choices.integer(low, high))
    return cast(term, draft.index_type)


def _declared(context: Context, first: Term, high: int) -> Term:
    element, declaration = variable(context.draft.name("at"), first.expr)
    context.emit(*declaration)
    return Term(element, 0, high)


def _assign(context: Context, index: Term, value: Term) -> None:
    assert isinstance(index.expr, Load)
    context.emit(store(index.expr, cast(value, index.dtype).expr))


def mutable_index(context: Context) -> Term:
    """Declare a scalar that indices, bounds and guards may use, and that keeps its bounds as it changes."""
    high = context.choices.pick(control_config.VARIABLE_EXTENTS) - 1
    index = _declared(context, _index(context, 0, high), high)
    context.variables.append(index)
    context.mutables += (index,)
    return index


def change_index(context: Context) -> None:
    """Give a mutable index another value, unless a guard has promised something about each."""
    choices = context.choices
    free = [index for index in context.mutables if context.current(index).span == index.span]
    if not free:
        return
    index = choices.pick(free[::-1])
    match choices.weighted(control_config.CHANGE_FORMS):
        case "variable":
            value = index + choices.pick(context.variables)
        case "integer":
            value = _index(context, 0, index.high)
        case _:
            value = index + choices.integer(1, min(control_config.MAX_STRIDE, index.high))
    _assign(context, index, confine(value, 0, index.high))


def stepping_loop(context: Context, trips: int, fill: Callable[[Context], None]) -> Term:
    """Emit a `while` loop of at most so many trips, and give the counter as the loop leaves it."""
    draft, choices = context.draft, context.choices
    form = choices.weighted(control_config.STEPPING_FORMS)
    is_up = form == "up"
    first = _index(context, 0, trips) if choices.boolean() else context.constant(0 if is_up else trips)
    counter = _declared(context, first, trips + control_config.MAX_STRIDE * is_up)
    inside = counter.bounded(0, trips - 1) if is_up else counter.bounded(1, trips)
    condition = counter.expr < trips if is_up else counter.expr > 0
    with repeated(context, [inside]) as inner:
        if draft.maybe(control_config.SECOND_CONDITIONS):
            condition = Select(condition, guard(inner).condition, FALSE, lazy=True)
        last = inner.nested()
        if form == "halve":
            _assign(last, counter, choices.pick((inside // 2, combine(">>", inside, 1))))
        elif form == "lowest-bit":
            _assign(last, counter, combine("&", inside, inside - 1))
        else:
            stride = _index(last, 1, control_config.MAX_STRIDE)
            _assign(last, counter, inside + stride if is_up else combine("max", inside - stride, 0))
        fill(inner)
    context.emit(While(condition, ending_with(inner.body, last.body)))
    return counter
