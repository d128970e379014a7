"""Guards that read what their bodies write, look-alike guards, bindings, selects and irregular loops."""

from tilefuzz.generators import config
from tilefuzz.generators.grammar.context import Context
from tilefuzz.generators.grammar.cooperation import cooperation
from tilefuzz.generators.grammar.nests import chain, recurrence
from tilefuzz.generators.grammar.terms import has_arithmetic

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
    if context.draft.maybe(config.COOPERATION):
        cooperation(context)
    elif has_arithmetic(context.draft.main_type) and context.draft.maybe(config.RECURRENCES):
        recurrence(context)
    else:
        chain(context)
