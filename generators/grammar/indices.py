"""Indices that stay in bounds, and the loads that use them."""

from collections.abc import Sequence

from tilefuzz.generators import config
from tilefuzz.generators.grammar.context import Context, Region
from tilefuzz.generators.grammar.integers import integer, table_lookup
from tilefuzz.generators.grammar.terms import Term, clamp, confine, limits, literal
from tilefuzz.ir.dtypes import I32
from tilefuzz.ir.expressions import Expr, Load


def load(context: Context, among: Sequence[Region] = ()) -> Term:
    """Read an element. What nothing has read yet comes first, so that no result goes unused."""
    regions = among or context.sources
    unread = [region for region in regions if not region.tensor.loads]
    results = [region for region in regions if region.tensor.awaited]
    region = context.choices.pick(results or unread or regions[::-1])
    return context.read(region.tensor, indices_of(context, region))


def neighbour(context: Context, element: Load) -> Term | None:
    """Read an element near this one, as a stencil does. Past the edge, the index is clamped or wraps."""
    choices = context.choices
    options = [
        (region.tensor, axis)
        for region in context.sources
        if region.tensor.buffer == element.buffer and set(region.indices) == {None}
        for axis, (low, high) in enumerate(region.tensor.box)
        if low < high
    ]
    if not options:
        return None
    tensor, axis = choices.pick(options)
    (low, high), indices = tensor.box[axis], list(element.indices)
    if (variable := context.variable_in(indices[axis])) and variable.span <= high - low:
        indices[axis] = (variable + choices.integer(low - variable.low, high - variable.high)).expr
    else:
        moved = Term(indices[axis], low, high) + choices.pick(config.NEIGHBOURS)
        indices[axis] = choices.pick((clamp, confine))(moved, low, high).expr
    return context.read(tensor, indices)


def indices_of(context: Context, region: Region) -> list[Expr]:
    """Give each free axis an index, usually along a variable of its own that has the same extent."""
    spare = list(context.variables)
    if len(spare) > 1 and context.draft.maybe(config.TRANSPOSES):
        spare = context.choices.shuffled(spare)
    indices = list(region.indices)
    along: dict[int, Term] = {}
    free = [axis for axis in reversed(range(len(indices))) if indices[axis] is None]
    for matching in (True, False):
        for axis in free:
            extent = region.tensor.buffer.shape[axis]
            options = [term for term in spare if (term.span == extent if matching else extent > 1)]
            if options and axis not in along:
                along[axis] = options[-1]
                spare.remove(options[-1])
    return [
        index_between(context, *region.tensor.box[axis], along.get(axis)).expr if index is None else index
        for axis, index in enumerate(indices)
    ]


def index_between(context: Context, low: int, high: int, variable: Term | None) -> Term:
    draft, choices = context.draft, context.choices
    extent = high - low + 1
    if (
        variable is None
        or extent == 1 < variable.span
        or (draft.maybe(config.CONSTANT_INDICES) and choices.boolean())
    ):
        return literal(choices.integer(low, high), I32)
    if extent > 1 and draft.maybe(config.WILD_INDICES):
        return wild_index(context, low, high)
    if extent > 1 and draft.maybe(config.INDIRECT_INDICES):
        return table_lookup(context, variable, low, high)
    index = variable
    if 2 * index.span - 1 <= extent and draft.maybe(config.STRIDES):
        index *= 2
    others = [term for term in context.variables if term is not variable and term.span > 1]
    if others and extent > 1 and draft.maybe(config.WINDOWS):
        other = choices.pick(others)
        index = choices.pick((index + other, index - other, other * index.span + index))
    if index.span < extent and draft.maybe(config.RUNTIME_OFFSETS):
        index += draft.scalar_between("offset", 0, extent - index.span)
    if index.span > extent:
        return _folded(context, index, low, high)
    return context.slide(index, low, high)


def wild_index(context: Context, low: int, high: int) -> Term:
    return _folded(context, integer(context), low, high)


def _folded(context: Context, index: Term, low: int, high: int) -> Term:
    """Bring an index of any range into bounds, by a shift, a remainder, a clamp or a quotient."""
    extent = high - low + 1
    if index.magnitude < limits(index.dtype)[1] // 4:
        if index.span <= extent:
            return context.slide(index, low, high)
        if index.span <= 4 * extent and context.choices.boolean():
            if index.low < high and low < index.high and context.choices.boolean():
                return clamp(index, low, high)
            return (index - index.low) // -(-index.span // extent) + low
    return confine(index, low, high)
