"""Chains of nested blocks under predicates, for schedules whose region analysis must respect them."""

from collections.abc import Sequence

from tilefuzz.generators import config
from tilefuzz.generators.grammar.blocks import spatial_block
from tilefuzz.generators.grammar.buffers import add_inputs, add_output, add_result, reopen
from tilefuzz.generators.grammar.context import Context, Region
from tilefuzz.generators.grammar.guards import bound, guard
from tilefuzz.generators.grammar.statements import branch, store
from tilefuzz.generators.grammar.values import assign

FAVOURED = (config.CONSTANT_INDICES,)


def nested_predicates(context: Context) -> None:
    draft, choices = context.draft, context.choices
    count = choices.pick(config.BLOCK_STAGE_COUNTS)
    extents = draft.extents(choices.pick(config.RANKS))
    for stage in range(count):
        is_plain = count > 1 and draft.maybe(config.PLAIN_BLOCKS)
        block_stage(context, extents, is_plain, is_last=stage == count - 1)
        if draft.maybe(config.OTHER_EXTENTS):
            extents = draft.extents(choices.pick((len(extents), *config.RANKS)))
        elif draft.maybe(config.STENCILS):
            extents = tuple(max(1, extent - choices.pick(config.HALOS)) for extent in extents)


def block_stage(context: Context, extents: Sequence[int], is_plain: bool, is_last: bool) -> None:
    """Emit one outermost block. All but the last of a chain leave a result for those that follow."""
    draft = context.draft
    add_inputs(context, extents)
    outer = context.nested()
    if not is_plain:
        reopen(outer, is_last)
    # A result is known to be written only under constant bounds.
    is_guarded = max(extents) > 1 and draft.maybe(config.OUTER_PREDICATES)
    predicate = (guard if is_last else bound) if is_guarded else None
    with spatial_block(outer, extents, predicate) as inner:
        if is_last:
            row = context.choices.pick(config.INNER_EXTENTS) if draft.maybe(config.CHILD_LOOPS) else 0
            region = add_output(inner, row)
        else:
            region = add_result(inner, context, draft.allowed(config.BLOCK_RESULT_SCOPES))
        if not (is_plain or is_last) and draft.maybe(config.CHILD_PRODUCERS):
            _produce_in_child(inner, region)
        elif is_plain or not is_last or draft.maybe(config.DIRECT_ACCESSES):
            assign(inner, region)
        if not is_plain:
            if draft.maybe(config.SECOND_OUTPUTS):
                add_output(inner)
            _children(inner, depth=2)
    context.emit(*outer.body)
    if region.readable or not is_last:
        context.publish(region.tensor)


def _produce_in_child(context: Context, region: Region) -> None:
    position = context.regions.index(region)
    with spatial_block(context, [], None) as child:
        assign(child, child.regions[position])
    context.replace(region, Region(region.tensor, region.indices))
    region.tensor.awaited = True
    add_output(context)


def _children(context: Context, depth: int) -> None:
    draft, choices = context.draft, context.choices
    for position in range(choices.pick(config.CHILD_COUNTS)):
        if position and draft.is_full:
            break
        # A temporary may be in use on only a part of its last axis, and each lane needs an element of that.
        boxes = [region.tensor.box[-1] for region in context.targets if region.indices[-1] is None]
        rows = [high - low + 1 for low, high in boxes]
        extents = rows[:1] if rows and draft.maybe(config.CHILD_LOOPS) else []
        is_guarded = position or (context.varying and draft.maybe(config.CHILD_PREDICATES))
        with spatial_block(context, extents, guard if is_guarded else None) as inner:
            has_room = depth < config.MAX_BLOCK_DEPTH and inner.varying and not draft.is_full
            has_children = has_room and draft.maybe(config.GRANDCHILDREN)
            if not has_children or draft.maybe(config.DIRECT_ACCESSES):
                _store(inner)
            if has_children:
                _children(inner, depth + 1)
    updatable = [region for region in context.targets if region.readable]
    if updatable and draft.maybe(config.LATE_ACCESSES):
        assign(context, choices.pick(updatable))


def _store(context: Context) -> None:
    if context.draft.maybe(config.IFS_IN_BLOCKS):
        branch(context, guard(context), store)
    else:
        store(context)
