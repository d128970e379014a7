"""Exact calculations on loaded data, and the stores of their results."""

from functools import partial

from tilefuzz.generators import config
from tilefuzz.generators.grammar.context import Context, Region
from tilefuzz.generators.grammar.draft import Tensor
from tilefuzz.generators.grammar.formulas import draw_formula, wants_formula, written_out
from tilefuzz.generators.grammar.functions import applied, wants_function
from tilefuzz.generators.grammar.guards import guard
from tilefuzz.generators.grammar.indices import indices_of, load, neighbour
from tilefuzz.generators.grammar.inputs import supplied, with_unsigned_index
from tilefuzz.generators.grammar.integers import compare, integer
from tilefuzz.generators.grammar.terms import (
    Bounds,
    Term,
    cast,
    combine,
    confine,
    has_arithmetic,
    limits,
    literal,
    select,
)
from tilefuzz.ir.build import store
from tilefuzz.ir.dtypes import BOOL, I32, DType
from tilefuzz.ir.expressions import BinaryOp, Cast, Expr, Load, Unary


def assign(context: Context, region: Region, first: Term | None = None) -> None:
    """Store a value calculated from `first`, if given. A region of one element is readable afterwards."""
    draft, tensor = context.draft, region.tensor
    dtype = tensor.buffer.dtype
    indices = indices_of(context, region)
    is_update = region.readable and (context.overwrites(region) or draft.maybe(config.UPDATES))
    if is_update and has_arithmetic(dtype):
        first = first or load(context, [other for other in context.sources if other.tensor is not tensor])
        # Along a free axis, the old value may be a neighbour's: a recurrence.
        old = indices_of(context, region) if context.choices.boolean() else indices
        op = context.choices.pick(config.REDUCERS)
        accumulate(context, tensor, indices, op, value(context, dtype, first), old)
    elif is_update and context.overwrites(region):
        put(context, tensor, indices, value(context, dtype, first or context.read(tensor, indices)))
    elif tensor.stores and not first and draft.maybe(config.CONSTANT_STORES):
        put(context, tensor, indices, constant(context, dtype))
    else:
        put(context, tensor, indices, value(context, dtype, first))
    if None not in region.indices and not region.readable:
        context.replace(region, Region(tensor, region.indices, True, True))
    if not draft.is_full and wants_formula(draft):
        _store_formula(context)


def _store_formula(context: Context) -> None:
    """Store a formula to a new output, in which each lane has an element for each trip of a short loop."""
    draft, owned = context.draft, {lane.expr for lane in context.lanes}
    trips = [
        term - term.low
        for term in context.varying[:1]
        if term.expr not in owned and term.span <= context.repeats
    ]
    axes = [*context.lanes, *trips] or [context.constant(0)]

    def factor(dtype: DType, most: int) -> Expr | None:
        most = min(most, limits(dtype)[1])
        return converted(context, _leaf(context, dtype), dtype, (-most, most)).expr

    if formula := draw_formula(draft, draft.profile.dtypes):
        output = draft.tensor(formula.dtype, [axis.high + 1 for axis in axes]).buffer
        element = output[tuple(axis.expr for axis in axes)]
        context.emit(store(element, written_out(draft, formula, partial(supplied, context), factor)))
        draft.stores += 1


def put(context: Context, tensor: Tensor, indices: list[Expr], term: Term) -> None:
    context.write(tensor, indices, converted(context, term, tensor.buffer.dtype, tensor.room))


def accumulate(
    context: Context,
    tensor: Tensor,
    indices: list[Expr],
    op: BinaryOp,
    term: Term,
    old: list[Expr] | None = None,
) -> None:
    """Emit `tensor[indices] = op(tensor[old], term)`, exact however often it runs and in whatever order."""
    is_free = tensor.room is None
    previous = context.read(tensor, old or indices)
    floor, ceiling = limits(tensor.buffer.dtype)
    share = (ceiling - previous.magnitude) // context.repeats
    if op == "+" and is_free and share > 0:
        term = confine(term, max(floor, -share), share)
        low = previous.low + context.repeats * min(term.low, 0)
        high = previous.high + context.repeats * max(term.high, 0)
        context.write(tensor, indices, (previous + term).bounded(low, high))
        return
    if not is_free and term.dtype.is_integer and combine(op, previous, term).is_exact:
        put(context, tensor, indices, combine(op, previous, term))
        return
    if not is_free and tensor.room:
        term = confine(term, *tensor.room)
    result = combine(op, previous, term)
    # A maximum is one of its operands, and bit operations reach no higher bit by running again.
    if op == "+" or not result.is_exact or not (is_free or op == "min"):
        result = combine("max", previous, term)
    context.write(tensor, indices, result)


def value(context: Context, dtype: DType, first: Term | None = None) -> Term:
    draft = context.draft
    term = first or load(context)
    if isinstance(term.expr, Load) and has_arithmetic(term.dtype) and draft.maybe(config.STENCILS):
        other = neighbour(context, term.expr)
        both = other and combine(context.choices.pick(config.FLOAT_OPERATORS), term, other)
        term = both if both and both.is_exact else term
    term = with_unsigned_index(draft, term)
    count = context.choices.pick(config.OPERATION_COUNTS)
    if count:
        term = converted(
            context, term, draft.arithmetic_type(term.dtype if context.choices.boolean() else dtype)
        )
    for _ in range(count):
        result = _operate(context, term)
        term = result if result.is_exact else term
    return converted(context, term, dtype)


def _operate(context: Context, term: Term) -> Term:
    draft, choices = context.draft, context.choices
    if wants_function(draft):
        return applied(draft, term, partial(supplied, context))
    if draft.maybe(config.SELECTS):
        drawn = guard(context)
        lazy = not draft.maybe(config.EAGER_SELECT)
        # A lazy arm may rely on its condition, as a load that would otherwise be out of bounds does.
        other = _operand(context.nested(drawn.then) if lazy else context, term)
        return select(drawn.condition, other, term, lazy)
    if not isinstance(term.expr, Unary) and draft.maybe(config.NEGATIONS):
        return -term
    if term.dtype.is_integer and draft.maybe(config.DATA_DIVISIONS):
        return combine(choices.pick(config.DIVISIONS), term, choices.pick(config.CONSTANTS[1:]))
    op = choices.pick(config.FLOAT_OPERATORS if term.dtype.is_float else config.INTEGER_OPERATORS)
    return combine(op, term, _operand(context, term))


def _operand(context: Context, beside: Term) -> Term:
    """A second operand that is not simply the first again."""
    other = _leaf(context, beside.dtype)
    return constant(context, beside.dtype) if other == beside else other


def _leaf(context: Context, dtype: DType) -> Term:
    choices = context.choices
    match choices.weighted(config.OPERANDS):
        case "load" if context.sources:
            return converted(context, load(context), dtype)
        case "binding" if context.bindings:
            return converted(context, choices.pick(context.bindings[::-1]), dtype)
        case "variable" if context.variables:
            wild = context.draft.maybe(config.WILD_INDICES)
            return converted(context, integer(context) if wild else choices.pick(context.variables), dtype)
    return constant(context, dtype)


def constant(context: Context, dtype: DType) -> Term:
    if dtype is BOOL:
        return literal(context.choices.integer(0, 1), BOOL)
    if (
        dtype in context.draft.profile.dtypes
        and has_arithmetic(dtype)
        and context.draft.maybe(config.SCALAR_OPERANDS)
    ):
        return context.draft.scalar_between("alpha", 0, max(config.CONSTANTS), dtype)
    if dtype.is_integer and context.draft.maybe(config.EXTREME_CONSTANTS):
        return literal(context.choices.pick(limits(dtype)[::-1]), dtype)
    return literal(min(context.choices.pick(config.CONSTANTS), limits(dtype)[1]), dtype)


def converted(context: Context, term: Term, dtype: DType, room: Bounds | None = None) -> Term:
    """The term in another type, first brought within the type's limits, or within `room`."""
    low, high = room or limits(dtype)
    if term.dtype is dtype and term.within(low, high):
        return term
    if not has_arithmetic(term.dtype) and (dtype is BOOL or not term.within(low, high)):
        wider = context.draft.arithmetic_type(term.dtype)
        term = cast(term, wider if term.within(*limits(wider)) else I32)
    if dtype is BOOL:
        return Term(compare(context, term), 0, 1)
    may_wrap = not room and has_arithmetic(dtype) and dtype.kind == term.dtype.kind == "int"
    if may_wrap and not term.within(low, high):
        wrapped = Term(Cast(dtype, term.expr), int(dtype.min), int(dtype.max))
        # Halving removes the most negative value, which has no negation.
        return combine(">>", wrapped, 1)
    return cast(confine(term, low, high), dtype)
