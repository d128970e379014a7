"""Masks of tiles, and conditions that a whole block agrees on."""

from tilefuzz.generators import tile_config
from tilefuzz.generators.grammar.terms import Term, widened
from tilefuzz.generators.grammar.tiles.frame import Frame
from tilefuzz.generators.grammar.tiles.placement import has_tables, looked_up
from tilefuzz.generators.grammar.tiles.tile import positions
from tilefuzz.ir.expressions import Compare, CompareOp, Expr, Shape


def _compared(op: CompareOp, left: Term, right: Term | int) -> Expr:
    return Compare(op, *(term.expr for term in widened(left, right)))


def _periodic(frame: Frame, index: Term) -> Expr:
    period = frame.choices.pick(tile_config.MASK_PERIODS)
    return _compared("!=", index % period, frame.choices.below(min(period, index.span)))


def mask(frame: Frame, shape: Shape) -> Expr:
    """Draw a mask of positions that enables about half of a tile or more."""
    choices = frame.choices
    axes = choices.shuffled([axis for axis, extent in enumerate(shape) if extent > 1][::-1])
    if not axes:
        return condition(frame)
    index, extent = positions(shape, axes[0]), shape[axes[0]]
    form = frame.choose(tile_config.MASK_FORMS, lambda form: form != "triangle" or len(axes) > 1)
    if form == "period":
        return _periodic(frame, index)
    if form == "triangle":
        other = positions(shape, axes[1])
        return _compared(">=" if index.span >= other.span else "<=", index, other)
    if frame.maybe(tile_config.RUNTIME_MASKS):
        return _compared("<", index, frame.draft.scalar_between("n", extent // 2, extent))
    return _compared("<", index, choices.integer(extent // 2, extent - 1))


def condition(frame: Frame) -> Expr:
    """Draw a scalar condition that holds in some trips, blocks or runs."""
    draft, choices = frame.draft, frame.choices
    varying = [counter for counter in frame.counters[::-1] if counter.count > 1]
    form = frame.choose(
        tile_config.CONDITIONS,
        lambda form: form == "scalar" or (varying and (form != "loaded" or has_tables(frame))),
    )
    if form == "scalar":
        return _compared(">", draft.scalar("flag", [(run + 1) % 2 for run in range(draft.runs)]), 0)
    if form == "loaded":
        return _compared("!=", looked_up(frame, varying[::-1], 0, 2), 0)
    trip = choices.pick((varying[0], *varying)).trip
    if form == "parity":
        return _periodic(frame, trip)
    return _compared(choices.pick(("<", ">=", "!=", "==")), trip, choices.integer(trip.low + 1, trip.high))
