"""Chains of loop nests of all kinds, in which each reads what the one before has left."""

import math
from collections.abc import Sequence
from functools import partial

from tilefuzz.generators import config
from tilefuzz.generators.grammar.buffers import add_inputs, add_output, add_result, reopen
from tilefuzz.generators.grammar.context import Context
from tilefuzz.generators.grammar.loops import counting, independent, irregular, nest_kinds, ordered, serial
from tilefuzz.generators.grammar.statements import Filler, inner_loop, statements
from tilefuzz.generators.grammar.values import accumulate, assign, value
from tilefuzz.ir.statements import Break


def chain(context: Context) -> None:
    draft, choices = context.draft, context.choices
    count = choices.pick(config.STAGE_COUNTS)
    if count > 1:
        draft.expect_several_nests()
    extents = draft.extents(choices.pick(config.RANKS))
    for _ in range(count - 1):
        producer_nest(context, () if draft.maybe(config.SCALAR_STATEMENTS) else extents)
        if draft.maybe(config.OTHER_EXTENTS):
            extents = draft.extents(choices.pick(config.RANKS))
    final_nest(context, () if draft.maybe(config.SCALAR_STATEMENTS) else extents)


def recurrence(context: Context) -> None:
    """Emit an ordered nest that carries values from element to element, which makes most steps illegal."""
    draft, choices = context.draft, context.choices
    draft.turn_on(config.BLOCKLESS_SCHEDULES)
    rank = choices.pick(config.TILE_RANKS)
    extents = [choices.pick(config.EXTENTS[rank]) for _ in range(rank)]
    add_inputs(context, extents)
    tensor = draft.input(draft.main_type, [extent + config.MAX_DISTANCE for extent in extents])
    starts = [choices.integer(0, config.MAX_DISTANCE) for _ in extents]
    variables = [draft.counter(n).bounded(low, low + n - 1) for low, n in zip(starts, extents, strict=True)]
    with ordered(context, [serial(context, variable) for variable in variables]) as inner:
        new, old = (
            [(each + (choices.integer(0, config.MAX_DISTANCE) - each.low)).expr for each in variables]
            for _ in range(2)
        )
        accumulate(inner, tensor, new, choices.pick(config.REDUCERS), value(inner, draft.main_type), old)


def producer_nest(context: Context, extents: Sequence[int]) -> None:
    """Emit a nest that writes the whole of a buffer for later ones to read."""
    draft = context.draft
    add_inputs(context, extents)
    outer = context.nested()
    reopen(outer, is_last=False)
    kinds = nest_kinds(context, extents)
    headers = [counting(draft.counter(extent), kind) for extent, kind in zip(extents, kinds, strict=True)]
    with independent(outer, headers) as inner:
        region = add_result(
            inner, context, draft.allowed(config.RESULT_SCOPES, ["shared"] * ("grid" in kinds))
        )
        assign(inner, region)
        # A break would leave the rest of the result unwritten.
        inner.jumps = tuple(jump for jump in inner.jumps if jump is not Break)
        if len(inner.targets) > 1 or context.choices.boolean():
            statements(inner, depth=1)
    context.emit(*outer.body)
    context.publish(region.tensor)


def final_nest(context: Context, extents: Sequence[int], fill: Filler = statements) -> None:
    """Emit a nest that writes parameters.

    With no extents, its statements are outside every independent loop.
    """
    draft, choices = context.draft, context.choices
    kinds = nest_kinds(context, extents)
    headers = [irregular(context, extent, kind) for extent, kind in zip(extents, kinds, strict=True)]
    row = max(2, choices.pick(config.INNER_EXTENTS if extents else config.EXTENTS[1]))
    has_row = not extents or (math.prod(extents) * row < config.MAX_WORK and draft.maybe(config.ROWS))
    add_inputs(context, [header.variable.high + 1 for header in headers] + [row] * has_row)
    outer = context.nested()
    reopen(outer, is_last=True)
    loop = partial(inner_loop, fill=fill)
    with independent(outer, headers) as inner:
        region = add_output(inner, row * has_row)
        if draft.maybe(config.SECOND_OUTPUTS):
            add_output(inner)
        for part in choices.pick(((loop,), (fill, loop), (loop, fill))) if has_row else (fill,):
            part(inner)
    context.emit(*outer.body)
    if region.readable:
        context.publish(region.tensor)
