"""Guards, bindings, selects, loops of all forms, jumps, calls, and threads that work together."""

from tilefuzz.generators import config, control_config
from tilefuzz.generators.grammar.context import Context
from tilefuzz.generators.grammar.cooperation import cooperation
from tilefuzz.generators.grammar.nests import chain, recurrence
from tilefuzz.generators.grammar.restatements import restated
from tilefuzz.generators.grammar.terms import has_arithmetic
from tilefuzz.generators.grammar.warps import wants_warps, warp_kernel

FAVOURED = (
    config.BINDINGS,
    config.CALCULATED_BOUNDS,
    config.DATA_CONDITIONS,
    config.IN_PLACE,
    config.INNER_LOOPS,
    config.LOOK_ALIKES,
    config.LOOP_STARTS,
    config.LOOP_STEPS,
    config.SELECTS,
)


def control_flow(context: Context) -> None:
    context.draft.turn_on(config.GUARDS)
    start = len(context.statements)
    if wants_warps(context, control_config.WARPS):
        warp_kernel(context)
    elif context.draft.maybe(config.COOPERATION):
        cooperation(context)
    elif has_arithmetic(context.draft.main_type) and context.draft.maybe(config.RECURRENCES):
        recurrence(context)
    else:
        chain(context)
    context.statements[start:] = restated(context.draft, context.body[start:])
