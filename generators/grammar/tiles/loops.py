"""The loops and guards around statements on tiles."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext

from tilefuzz.generators import control_config, tile_config
from tilefuzz.generators.grammar.restatements import ending_with, restated
from tilefuzz.generators.grammar.terms import Term, cast, literal
from tilefuzz.generators.grammar.tiles.accesses import store
from tilefuzz.generators.grammar.tiles.frame import Counter, Frame
from tilefuzz.generators.grammar.tiles.jumps import with_jumps
from tilefuzz.generators.grammar.tiles.placement import has_tables, looked_up
from tilefuzz.ir import build
from tilefuzz.ir.dtypes import I32
from tilefuzz.ir.expressions import Var
from tilefuzz.ir.features import Feature
from tilefuzz.ir.statements import Body, Break, Continue, For, LoopKind


def closed(outer: Frame, inner: Frame) -> Body:
    """End a body. It stores those of its own values that nothing has used, so that none is dead."""
    for tile in inner.offered[len(outer.offered) :]:
        if tile in inner.waiting:
            inner.waiting.remove(tile)
            store(inner, tile)
    return tuple(inner.statements)


def block_counts(frame: Frame) -> tuple[int, ...]:
    """Draw the extents of a grid, which has no loops at all if the kernel can have none."""
    return frame.choices.pick(tile_config.BLOCK_COUNTS) if frame.draft.allows("grid") else ()


@contextmanager
def independent(frame: Frame, counts: Sequence[int], kind: LoopKind = "grid") -> Iterator[Frame]:
    """Draw the body of a perfect nest of independent loops."""
    counters = [Counter(frame.draft.counter(count), count, kind) for count in counts]
    inner = frame.nested(*counters)
    yield inner
    body = closed(frame, inner)
    if (
        counts
        and kind == "grid"
        and frame.profile.has(Feature.JUMPS)
        and frame.oddly(control_config.BLOCK_JUMPS)
    ):
        body = with_jumps(inner, frame, body, [Continue])
    for counter in reversed(counters):
        body = (build.loop(counter.value.var, counter.count, body, kind),)
    is_restated = kind == "grid" and frame.maybe(control_config.RESTATED_TILES)
    frame.emit(*(restated(frame.draft, body) if is_restated else body))


@contextmanager
def ordered(
    frame: Frame,
    count: int,
    stages: Sequence[int | None] = tile_config.STAGES,
    step: int = 1,
    full: bool = False,
) -> Iterator[Frame]:
    """Draw the body of a loop of at most `count` trips, or of just that many if it is `full`.

    Its variable may count in units of `step`.
    """
    draft, choices = frame.draft, frame.choices
    form = _form(frame, count) if not full and frame.oddly(tile_config.ODD_LOOPS) else None
    step = step if form in (None, "carried") and frame.maybe(tile_config.STEPPED_LOOPS) else 1
    first = choices.pick(tile_config.LOOP_STARTS) if form == "start" else 0
    var = Var(draft.letter("loop"), draft.index_type)
    value = Term(var, first, first + (count - 1) * step)
    stop = literal(count * step, var.dtype) if full else _stop(frame, form, first, count, step)
    bounds = var.like(first), cast(stop, var.dtype).expr, var.like(step)
    if form == "backward":
        last = literal(stop.low - 1, var.dtype) if stop.span == 1 else stop - 1
        bounds = last.expr, var.like(-1), var.like(-1)
    before: Body = ()
    after: Body = ()
    if form == "carried":
        # The offset is carried from trip to trip, as a pointer often is.
        offset, is_early = frame.allocate(I32, (1,), "local", "offset")[0], choices.boolean()
        frame.emit(build.store(offset, -step if is_early else 0))
        advance = (build.store(offset, offset + step),)
        before, after = (advance, ()) if is_early else ((), advance)
        value = Term(offset, value.low, value.high)
    kind: LoopKind = "unrolled" if form == "unrolled" else "range"
    inner = frame.nested(Counter(value, count, kind, step))
    yield inner
    body = closed(frame, inner)
    if not full and frame.profile.has(Feature.JUMPS) and frame.oddly(control_config.TILE_JUMPS):
        body = with_jumps(inner, frame, body, [Break, Continue])
    body = (*before, *ending_with(body, after))
    frame.emit(For(var, *bounds, kind, body, choices.pick(stages) if kind == "range" else None))


def optional_loop(
    frame: Frame, count: int, stages: Sequence[int | None] = tile_config.STAGES, step: int = 1
) -> AbstractContextManager[Frame]:
    """Draw the body of an `ordered` loop, or with a count of 0 go on outside any."""
    return ordered(frame, count, stages, step) if count else nullcontext(frame)


def _form(frame: Frame, count: int) -> str | None:
    needs = {
        "triangular": bool(frame.counters) and count > 1,
        "loaded": has_tables(frame),
        "carried": has_tables(frame),
    }
    return frame.choose(tile_config.LOOP_FORMS, lambda form: needs.get(form, True))


def _stop(frame: Frame, form: str | None, first: int, count: int, step: int) -> Term:
    draft, choices = frame.draft, frame.choices
    if form == "triangular":
        outer = choices.pick(frame.counters).trip
        return outer + (count - outer.high) if outer.span <= count + 1 else outer % count + 1
    if form == "loaded":
        return looked_up(frame, frame.counters, 0 if frame.visits > 1 else count, count)
    if form != "unrolled" and frame.maybe(tile_config.RUNTIME_TRIPS):
        # One run takes all the trips. The others take fewer, which may not fill a pipeline.
        trips = [count, *(choices.below(count) for _ in range(draft.runs - 1))]
        return draft.scalar("n", [first + each * step for each in trips])
    return literal(first + (0 if frame.oddly(tile_config.NO_TRIPS) else count * step), draft.index_type)
