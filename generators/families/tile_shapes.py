"""Chains of shape operations, and of copies, between a load and a store."""

import math

from tilefuzz.generators import tile_config
from tilefuzz.generators.grammar.inputs import packed_input_type
from tilefuzz.generators.grammar.tiles.accesses import store
from tilefuzz.generators.grammar.tiles.compounds import with_final_step
from tilefuzz.generators.grammar.tiles.frame import Frame
from tilefuzz.generators.grammar.tiles.loops import block_counts, independent, optional_loop
from tilefuzz.generators.grammar.tiles.rearrangements import rearranged
from tilefuzz.generators.grammar.tiles.sizes import draw_shape, most_elements
from tilefuzz.generators.grammar.tiles.staging import filled_around, patched, smaller, staged, window_of
from tilefuzz.generators.grammar.tiles.tile import Tile, capacity
from tilefuzz.generators.grammar.tiles.values import leaf, operated


def tile_shapes(frame: Frame) -> None:
    choices = frame.choices
    blocks = block_counts(frame)
    trips = frame.count(tile_config.SHAPE_LOOPS, tile_config.TRIPS)
    shape = draw_shape(frame, most_elements(frame, math.prod(blocks) * max(1, trips)))
    dtype = packed_input_type(frame.draft) or frame.dtype(lambda _: True)
    copies = frame.maybe(tile_config.COPIES)
    assert dtype is not None
    with independent(frame, blocks) as block, optional_loop(block, trips, step=shape[-1]) as body:
        tile = leaf(body, shape, dtype, capacity(dtype))
        for _ in range(choices.pick(tile_config.COPY_LENGTHS if copies else tile_config.CHAIN_LENGTHS)):
            step = _copied if copies else rearranged
            if body.oddly(tile_config.MIXED_CHAINS):
                step = choices.pick((_calculated, _copied, rearranged))
            tile = step(body, tile)
        store(body, with_final_step(body, _calculated(body, tile) if body.inherited else tile))


def _calculated(frame: Frame, tile: Tile) -> Tile:
    return operated(frame, tile, capacity(tile.dtype))


def _copied(frame: Frame, tile: Tile) -> Tile:
    match frame.choices.weighted(tile_config.COPY_STEPS):
        case "cast":
            dtype = frame.dtype(
                lambda each: tile.magnitude <= capacity(each) and frame.has_cast(tile.dtype, each)
            )
            return staged(frame, tile.cast(dtype or tile.dtype))
        case "window":
            return window_of(frame, tile, smaller(frame, tile.shape))
        case "fill":
            return filled_around(frame, tile)
        case "patch":
            return patched(frame, tile)
        case "element":
            tile = frame.named(tile)
            store(frame, window_of(frame, tile, None))
            return tile
    return staged(frame, tile)
