"""Shapes within the profile, and within the work that a run may take."""

import math
from collections.abc import Sequence

from tilefuzz.generators import tile_config
from tilefuzz.generators.grammar.tiles.frame import Frame
from tilefuzz.ir.expressions import Shape


def most_elements(frame: Frame, visits: int = 1) -> int:
    """Bound the size of a tile in a statement that runs `visits` times as often as the frame's do."""
    sizes = frame.sizes
    per_run = min(
        sizes.elements * tile_config.LARGEST_TILES_PER_RUN, sizes.work // tile_config.WORK_PER_ELEMENT
    )
    return max(1, min(sizes.elements, per_run // (frame.visits * max(visits, 1))))


def extent_among(frame: Frame, extents: Sequence[int], most: int) -> int:
    """Draw one of the extents up to `most`, or give the least of them if none is that small."""
    fitting = sorted(extent for extent in extents if extent <= most) or [min(extents)]
    return frame.choices.pick(
        fitting if frame.oddly(tile_config.SMALL_TILES) else fitting[len(fitting) // 2 :]
    )


def draw_shape(frame: Frame, most: int, rank: int = 0) -> Shape:
    """Draw the shape of a tile of at most so many elements."""
    rank = rank or frame.choices.pick(tile_config.RANKS)
    shape: Shape = ()
    for axes_left in reversed(range(rank)):
        # The last axis comes first, and leaves each of the others room for two.
        limit = most // math.prod(shape) // 2**axes_left
        shape = (
            extent_among(frame, (1, *frame.sizes.extents) if limit < 2 else frame.sizes.extents, limit),
            *shape,
        )
    return shape if frame.sizes.holds(shape) else (min(frame.sizes.extents),)
