"""Schedulable blocks with the loops around them, their bindings and their predicates."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Literal

from tilefuzz.generators import config
from tilefuzz.generators.grammar.context import Context
from tilefuzz.generators.grammar.guards import Guard, bound, repeatable
from tilefuzz.generators.grammar.loops import Header, serial, wrap
from tilefuzz.generators.grammar.terms import Term
from tilefuzz.ir.build import all_of
from tilefuzz.ir.expressions import Expr, Var
from tilefuzz.ir.statements import Axis, Block, Body
from tilefuzz.ir.walk import substitute

Predicate = Callable[[Context], Guard]


@dataclass
class Frame:
    """All of a block but its body, and the loops that run it."""

    loops: list[Header] = field(default_factory=list)
    axes: list[Axis] = field(default_factory=list)
    conditions: list[Expr] = field(default_factory=list)

    def add_axis(self, context: Context, extent: int, kind: Literal["spatial", "reduce"]) -> Term:
        """Add a block variable, with the loops that it is bound to."""
        draft = context.draft
        value = loop = draft.counter(extent)
        if extent > 2 and draft.maybe(config.TILED_BINDINGS):
            tile = draft.counter(min(context.choices.pick(config.TILE_EXTENTS), extent - 1))
            loop = loop.bounded(0, (extent - 1) // tile.span)
            value = loop * tile.span + tile
            self.loops += [serial(context, loop), serial(context, tile)]
            if value.high >= extent:
                self.conditions.append(value.expr < extent)
        else:
            self.loops.append(serial(context, loop))
            if kind == "spatial" and draft.maybe(config.REVERSED_BINDINGS):
                value = (extent - 1) - loop
        variable = draft.counter(extent, f"v{loop.var.name}")
        self.axes.append(Axis(variable.var, extent, value.expr, kind))
        return variable

    def add_predicate(self, condition: Expr) -> None:
        """Add a condition that is written in the block's variables, but is evaluated outside the block."""
        self.conditions.append(substitute(condition, {axis.var: axis.value for axis in self.axes}))

    def around(self, name: str, body: Body, init: Body = ()) -> Body:
        block = Block(name, tuple(self.axes), body, all_of(self.conditions), init)
        return wrap(self.loops, (block,))


@contextmanager
def spatial_block(context: Context, extents: Sequence[int], predicate: Predicate | None) -> Iterator[Context]:
    """Emit a block with one new variable for each extent. Its body sees block variables only."""
    frame = Frame()
    inner = context.nested()
    name = context.draft.letter("block")
    if inner.variables and context.draft.maybe(config.REBINDINGS):
        _rebind(inner, frame)
    inner.enter([frame.add_axis(context, extent, "spatial") for extent in extents])
    if predicate:
        # Both sides of `and` are evaluated, so a partial tile's predicate could not protect a load.
        drawn = bound(inner) if frame.conditions else predicate(inner)
        frame.add_predicate(drawn.condition)
        inner = inner.guarded(drawn.then)
        inner.conditions = repeatable(inner, drawn)
    yield inner
    context.emit(*frame.around(name, inner.body))


def _rebind(inner: Context, frame: Frame) -> None:
    """Give a nested block variables of its own in place of its parent's."""
    renamed: dict[Var, Expr] = {}
    for position, lane in enumerate(inner.lanes):
        own = inner.draft.counter(lane.span, lane.var.name.partition("_")[0])
        frame.axes.append(Axis(own.var, lane.span, lane.expr))
        renamed[lane.var] = own.expr
        inner.lanes[position] = own
    inner.variables = [replace(term, expr=renamed[term.var]) for term in inner.variables]
    inner.conditions = []
    inner.regions = [
        replace(
            region,
            indices=tuple(None if each is None else substitute(each, renamed) for each in region.indices),
        )
        for region in inner.regions
    ]
