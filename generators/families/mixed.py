"""Parts from all the other families in one kernel, with their features free to meet."""

from collections.abc import Sequence

from tilefuzz.generators import config, tile_config
from tilefuzz.generators.families.control_flow import control_flow
from tilefuzz.generators.grammar.context import Context
from tilefuzz.generators.grammar.cooperation import cooperation
from tilefuzz.generators.grammar.nests import final_nest, producer_nest
from tilefuzz.generators.grammar.restatements import restated
from tilefuzz.generators.grammar.statements import Filler


def mixed(context: Context, parts: Sequence[Filler], tile_parts: Sequence[Filler]) -> None:
    draft, choices = context.draft, context.choices
    draft.expect_several_nests()
    extents = draft.extents(choices.pick(config.RANKS))
    if draft.on(config.LEADING_RESULTS):
        producer_nest(context, extents)
    count = choices.pick(config.PART_COUNTS)
    tiled = choices.below(count) if tile_parts and choices.boolean(tile_config.TILE_PARTS) else None
    for position in range(count):
        if position == tiled:
            choices.pick(tile_parts)(context)
        elif not (position and draft.is_full):
            start, part = len(context.statements), choices.pick([*parts, cooperation])
            part(context)
            if part is not control_flow:
                context.statements[start:] = restated(draft, context.body[start:])
        # A later part may run on other threads.
        context.regions = [region for region in context.regions if region.tensor.buffer.scope != "local"]
    if any(region.tensor.awaited and region.tensor.buffer.scope != "param" for region in context.regions):
        final_nest(context, extents)
