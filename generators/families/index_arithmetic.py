"""Integer expressions of every kind, as values, as the indices of loads and stores, and in guards."""

from functools import partial

from tilefuzz.generators import config
from tilefuzz.generators.grammar.context import Context
from tilefuzz.generators.grammar.guards import Guard
from tilefuzz.generators.grammar.indices import wild_index
from tilefuzz.generators.grammar.integers import compare, integer
from tilefuzz.generators.grammar.nests import final_nest
from tilefuzz.generators.grammar.statements import bind, branch, store
from tilefuzz.generators.grammar.values import put, value

FAVOURED = (
    config.BIT_OPERATIONS,
    config.INDIRECT_INDICES,
    config.NEGATIVE_DIVISORS,
    config.RUNTIME_SCALARS,
)


def index_arithmetic(context: Context) -> None:
    draft = context.draft
    draft.turn_on(config.WILD_INDICES)
    if draft.index_type in draft.profile.dtypes and draft.on(config.INTEGER_DATA):
        draft.main_type = draft.index_type
    final_nest(context, draft.extents(context.choices.pick(config.RANKS)), _uses)


def _uses(context: Context) -> None:
    """Emit one use of an integer expression for each target."""
    for _ in context.targets:
        if context.draft.maybe(config.BINDINGS):
            store(context, bind(context, integer(context)))
        else:
            _use(context, context.choices.weighted(config.INTEGER_USES))


def _use(context: Context, use: str) -> None:
    draft, choices = context.draft, context.choices
    match use:
        case "value":
            store(context, integer(context))
        case "guard":
            otherwise = store if draft.maybe(config.ELSE) else None
            branch(context, Guard(compare(context, integer(context))), partial(_use, use="index"), otherwise)
        case "index":
            shape = [max(2, extent) for extent in draft.extents(choices.pick(config.TILE_RANKS))]
            table = draft.input(draft.main_type, shape)
            store(context, context.read(table, [wild_index(context, 0, extent - 1).expr for extent in shape]))
        case "scatter":
            # Each lane has a row of its own, so that any index into it is free of races.
            extent = choices.pick(config.INNER_EXTENTS) + 1
            rows = draft.tensor(draft.main_type, [*(lane.high + 1 for lane in context.lanes), extent])
            indices = [*(lane.expr for lane in context.lanes), wild_index(context, 0, extent - 1).expr]
            put(context, rows, indices, value(context, draft.main_type))
