"""Where a tile lies in a buffer, and how it moves with the loops around it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from tilefuzz.generators import tile_config
from tilefuzz.generators.grammar.terms import Term, literal
from tilefuzz.generators.grammar.tiles.frame import Counter, Frame
from tilefuzz.generators.grammar.tiles.patterns import new_table
from tilefuzz.ir.dtypes import I32, DType
from tilefuzz.ir.expressions import Expr, Shape, Slice


@dataclass(frozen=True)
class Span:
    """What an access covers of an axis of `size` elements: a slice, or with no `extent` a single index."""

    start: Term
    extent: int | None
    size: int

    @property
    def index(self) -> Expr:
        return self.start.expr if self.extent is None else Slice(self.start.expr, self.extent)

    @property
    def sticks_out(self) -> bool:
        return not self.start.within(0, self.size - (self.extent or 1))


@dataclass(frozen=True)
class Placement:
    """An access to a buffer that is yet to be made."""

    spans: tuple[Span, ...]

    @property
    def buffer_shape(self) -> Shape:
        return tuple(span.size for span in self.spans)

    @property
    def shape(self) -> Shape:
        return tuple(span.extent for span in self.spans if span.extent is not None)

    @property
    def indices(self) -> tuple[Expr, ...]:
        return tuple(span.index for span in self.spans)

    @property
    def sticks_out(self) -> bool:
        return any(span.sticks_out for span in self.spans)


def own_axis(counter: Counter) -> Span:
    return Span(counter.trip, None, counter.trip.high + 1)


def tiling(extent: int, counters: Sequence[Counter]) -> Span:
    """Lay tiles end to end, one for each trip of the loops."""
    start, size = None, extent
    for counter in reversed(counters):
        start = counter.times(size) if start is None else counter.times(size) + start
        size *= counter.trip.high + 1
    return Span(start or literal(0, I32), extent, size)


def draw_span(
    frame: Frame, extent: int, counters: Sequence[Counter], dtype: DType, inside: bool = False
) -> Span:
    """Lay tiles end to end, and draw where the buffer starts and ends. With `inside`, it holds them all."""
    choices, span = frame.choices, tiling(extent, counters)
    unit, is_unaligned = tile_config.ROW_BYTES * 8 // dtype.bits, frame.oddly(tile_config.UNALIGNED)
    if extent % unit or is_unaligned:
        unit = 1
    if frame.oddly(tile_config.SHIFTS):
        shift = unit * choices.pick(tile_config.MARGINS)
        if frame.maybe(tile_config.RUNTIME_SHIFTS):
            start = frame.draft.scalar_between("shift", 0, shift // unit) * unit
            span = Span(start + span.start if counters else start, extent, span.size + shift)
        else:
            shift *= choices.pick((1, -1)) if 2 * shift <= extent and not inside else 1
            span = Span(span.start + shift if counters else literal(shift, I32), extent, span.size + shift)
    # Little is cut off the only tile of an axis, since that is lost to every trip.
    most = (extent - 1 if span.size >= 2 * extent else extent // tile_config.LONE_TILE_CUT) // unit
    if (
        most
        and not inside
        and frame.maybe(tile_config.UNALIGNED_TAILS if is_unaligned else tile_config.RAGGED)
    ):
        return replace(span, size=span.size - unit * choices.pick((1, most, choices.integer(1, most))))
    if frame.oddly(tile_config.PADDING):
        return replace(span, size=span.size + unit * choices.pick(tile_config.MARGINS))
    return span


def place(
    frame: Frame, shape: Shape, dtype: DType, counters: Sequence[Counter], inside: bool = False
) -> Placement:
    """Give each trip of these loops a tile of its own."""
    own: list[Span] = []
    along: list[list[Counter]] = [[] for _ in shape]
    for position, counter in enumerate(counters):
        if not shape or frame.oddly(tile_config.OWN_AXES):
            own.append(own_axis(counter))
        elif frame.oddly(tile_config.OTHER_AXES):
            frame.choices.pick(along).append(counter)
        else:
            along[-1 if counter.is_ordered else min(position, len(shape) - 1)].append(counter)
    spans = [draw_span(frame, extent, each, dtype, inside) for extent, each in zip(shape, along, strict=True)]
    return Placement((*own, *spans) or (Span(literal(0, I32), None, 1),))


def place_load(frame: Frame, shape: Shape, dtype: DType) -> Placement:
    moving = [counter for counter in frame.counters if not frame.oddly(tile_config.INVARIANT_ACCESSES)]
    return place(frame, shape, dtype, [perhaps_indirect(frame, counter) for counter in moving])


def place_store(frame: Frame, shape: Shape, dtype: DType) -> Placement:
    """Give each block and lane a tile of its own. A later trip may overwrite an earlier one's."""
    counters = frame.counters
    moving = [
        each for each in counters if not (each.is_ordered and frame.oddly(tile_config.INVARIANT_ACCESSES))
    ]
    return place(frame, shape, dtype, moving)


def has_tables(frame: Frame) -> bool:
    return I32 in frame.profile.dtypes


def looked_up(frame: Frame, counters: Sequence[Counter], low: int, high: int) -> Term:
    """Load an index from `low` to `high`, which each trip of these loops finds in a table."""
    where = place(frame, (), I32, counters)
    return Term(new_table(frame.draft, where.buffer_shape, low, high)[where.indices], low, high)


def perhaps_indirect(frame: Frame, counter: Counter) -> Counter:
    """Perhaps let a table say in which order a load takes its tiles."""
    if not (has_tables(frame) and frame.oddly(tile_config.INDIRECT_LOADS)):
        return counter
    return Counter(looked_up(frame, [counter], 0, counter.count), counter.count, counter.kind)
