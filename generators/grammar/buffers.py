"""New inputs, outputs and temporaries, shaped after the loops that use them."""

from collections.abc import Sequence
from dataclasses import dataclass

from tilefuzz.generators import config
from tilefuzz.generators.grammar.context import Context, Region, whole
from tilefuzz.generators.grammar.draft import Tensor
from tilefuzz.generators.grammar.inputs import data_input, packed_input_type
from tilefuzz.generators.grammar.terms import Term, literal
from tilefuzz.ir.dtypes import I32, DType
from tilefuzz.ir.expressions import Scope
from tilefuzz.ir.statements import Alloc

_LOOSE = slice(-config.LOOSE_AXES, None)


@dataclass(frozen=True)
class Placement:
    """A buffer's shape, and indices into it that differ from lane to lane."""

    shape: tuple[int, ...]
    indices: tuple[Term, ...]


def placement(context: Context, lanes: Sequence[Term], dense: bool = False) -> Placement:
    """Draw a buffer's shape, and indices that give each lane an element of its own.

    With `dense`, the lanes that pass the guards so far fill the box that bounds the indices.
    """
    draft, choices = context.draft, context.choices
    axes = [(context.current(lane), lane.high + 1) for lane in lanes]
    if len(axes) > 1 and draft.maybe(config.TRANSPOSES):
        axes = choices.shuffled(axes)
    if len(axes) > 1 and axes[-1][0].span == axes[-1][1] and draft.maybe(config.FLAT_BUFFERS):
        (row, rows), (column, columns) = axes[-2:]
        pitch = columns + (0 if dense else draft.margin(config.PADDING))
        axes[-2:] = [(row * pitch + column, rows * pitch)]
    axes[_LOOSE] = [_along(context, index, extent, dense) for index, extent in axes[_LOOSE]]
    if not axes or draft.maybe(config.CONSTANT_INDICES):
        extent = choices.pick(config.CONSTANT_AXES)
        axes.insert(choices.integer(0, len(axes)), (literal(choices.below(extent), I32), extent))
    return Placement(tuple(extent for _, extent in axes), tuple(index for index, _ in axes))


def _along(context: Context, index: Term, extent: int, dense: bool) -> tuple[Term, int]:
    draft = context.draft
    if extent > 1 and draft.maybe(config.REVERSALS):
        index = (extent - 1) - index
    if not dense and draft.maybe(config.STRIDES):
        index, extent = index * 2, extent * 2 - 1
    shift = draft.margin(config.SHIFTS)
    return index + shift, extent + shift + draft.margin(config.PADDING)


def add_inputs(context: Context, extents: Sequence[int]) -> None:
    """Give a nest something to read, unless it has an earlier result waiting."""
    draft, choices = context.draft, context.choices
    waiting = any(region.tensor.awaited for region in context.sources)
    for _ in range((not waiting) + draft.maybe(config.SECOND_INPUTS)):
        shape = list(extents)
        shape[_LOOSE] = [
            n + draft.margin(config.SHIFTS) + draft.margin(config.PADDING) for n in shape[_LOOSE]
        ]
        if shape and draft.maybe(config.STRIDES):
            shape[-1] *= 2
        if len(shape) > 1 and draft.maybe(config.BROADCASTS):
            del shape[choices.below(len(shape))]
        if draft.maybe(config.TRANSPOSES):
            shape = choices.shuffled(shape)
        if not shape or draft.maybe(config.CONSTANT_INDICES):
            shape.insert(0, choices.pick(config.CONSTANT_AXES))
        context.regions.append(whole(data_input(draft, packed_input_type(draft) or draft.data_type(), shape)))


def add_output(context: Context, row: int = 0, dtype: DType | None = None) -> Region:
    """Add a parameter in which each lane owns one element, or a `row` of them."""
    draft = context.draft
    where = placement(context, context.lanes)
    shape = (*where.shape, row) if row else where.shape
    indices = (*(index.expr for index in where.indices), *([None] if row else []))
    in_place = draft.maybe(config.IN_PLACE)
    dtype = dtype or draft.data_type()
    tensor = data_input(draft, dtype, shape) if in_place else draft.tensor(dtype, shape)
    context.regions.append(Region(tensor, indices, in_place, True))
    return context.regions[-1]


def add_result(context: Context, home: Context, scope: Scope, dtype: DType | None = None) -> Region:
    """Add a buffer to `home` in which every lane must write its element, so that a later nest can read it."""
    where = placement(context, context.lanes[len(home.lanes) :], dense=True)
    tensor = allocate(home, dtype or context.draft.data_type(), where.shape, scope)
    tensor.box = tuple((index.low, index.high) for index in where.indices)
    context.regions.append(Region(tensor, tuple(index.expr for index in where.indices), False, True))
    return context.regions[-1]


def allocate(home: Context, dtype: DType, shape: Sequence[int], scope: Scope, hint: str = "") -> Tensor:
    tensor = home.draft.tensor(dtype, shape, scope, hint)
    if scope != "param":
        home.emit(Alloc(tensor.buffer))
    return tensor


def reopen(context: Context, is_last: bool) -> None:
    """Perhaps let the next nest write a buffer that an earlier one has read or written."""
    used = [region for region in context.sources if region.tensor.loads or region.tensor.stores]
    used = [region for region in used if region.tensor.buffer.scope == "param" or not is_last]
    if context.draft.allows("threads"):
        used = [region for region in used if not region.tensor.buffer.dtype.is_packed]
    if used and context.draft.maybe(config.REWRITES):
        region = context.choices.pick(used)
        context.replace(region, whole(region.tensor, writable=True))
