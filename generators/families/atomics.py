"""Atomics by blocks and by lanes, in parameters and in temporary buffers."""

import math
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from tilefuzz.generators import tile_config
from tilefuzz.generators.grammar.tiles.accesses import load, store
from tilefuzz.generators.grammar.tiles.atomics import (
    Update,
    bins_of,
    draw_atomic,
    emit_atomic,
    scatters,
    update_parameter,
)
from tilefuzz.generators.grammar.tiles.frame import Frame
from tilefuzz.generators.grammar.tiles.loops import block_counts, independent, optional_loop
from tilefuzz.generators.grammar.tiles.sizes import draw_shape, most_elements
from tilefuzz.generators.grammar.tiles.tile import Tile, capacity
from tilefuzz.ir import build
from tilefuzz.ir.expressions import Buffer, Load, Scope, Shape
from tilefuzz.ir.statements import LoopKind


def atomics(frame: Frame) -> None:
    count = frame.choices.pick(tile_config.ATOMIC_COUNTS)
    form = frame.choices.weighted(tile_config.ATOMIC_FORMS)
    kind = frame.draft.allowed(tile_config.LANE_KINDS) if form == "lanes" else None
    scope = frame.draft.allowed(tile_config.ATOMIC_SCOPES)
    # Blocks cannot wait for each other, so only a single one can set a global temporary up and read it.
    with independent(frame, () if scope == "global" else block_counts(frame)) as block:
        for _ in range(count):
            trips = frame.count(tile_config.ATOMIC_LOOPS, tile_config.TRIPS)
            most = most_elements(block, max(1, trips) * count)
            if frame.maybe(tile_config.TINY_TILES):
                most = min(most, tile_config.TINY_ELEMENTS)
            if kind:
                shape: Shape = (
                    frame.choices.pick([each for each in tile_config.LANE_COUNTS if each <= most]),
                )
            else:
                shape = draw_shape(block, most) if form == "tile" else ()
            if scope == "param":
                with _issuers(block, shape, kind, trips) as body:
                    update_parameter(body, draw_atomic(body), () if kind else shape)
            else:
                _update_temporary(block, draw_atomic(block), scope, shape, kind, trips)


@contextmanager
def _issuers(frame: Frame, shape: Shape, kind: LoopKind | None, trips: int = 0) -> Iterator[Frame]:
    """Open the loops around a statement: one of so many trips, and one of lanes if there is a `kind`."""
    with (
        optional_loop(frame, trips, (None,) if kind else tile_config.STAGES) as body,
        independent(body, shape, kind) if kind else nullcontext(body) as lane,
    ):
        yield lane


def _own_part(frame: Frame, buffer: Buffer, shape: Shape) -> Load:
    """Give a lane's element of a buffer, or a block's tile or only element."""
    if frame.is_in_lanes:
        return buffer[frame.counters[-1].trip.expr]
    return build.whole(buffer) if shape else buffer[0]


def _update_temporary(
    block: Frame, update: Update, scope: Scope, shape: Shape, kind: LoopKind | None, trips: int
) -> None:
    """Set a buffer up, update it with an atomic, and copy it out."""
    hits = max(1, trips) * math.prod(shape)
    is_scattered = bool(shape) and scatters(block, update, hits)
    bins = [each for each in tile_config.BINS if kind or block.sizes.holds((each,))]
    held = (block.choices.pick(bins),) if is_scattered else shape
    buffer = block.allocate(update.dtype, held or (1,), scope, "H")
    hits, usual = (hits, hits // buffer.size) if is_scattered else (max(1, trips),) * 2
    with _issuers(block, held, kind) as body:
        first = load(body, () if kind else held, update.dtype, update.initial_budget, update.use(usual))
        body.emit(build.store(_own_part(body, buffer, held), first.expr))
    with _issuers(block, shape, kind, trips) as body:
        target, clips = _own_part(body, buffer, held), False
        if is_scattered:
            index, clips = bins_of(body, () if kind else shape, buffer.size)
            target = buffer[index]
        emit_atomic(body, update, target, hits, usual, clips)
    with _issuers(block, held, kind) as body:
        store(body, Tile(_own_part(body, buffer, held), capacity(update.dtype)))
