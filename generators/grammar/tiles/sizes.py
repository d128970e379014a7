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
    larger_half = fitting[len(fitting) // 2 :]
    return frame.choices.pick(fitting if frame.oddly(tile_config.SMALL_TILES) else larger_half)


def draw_shape(frame: Frame, most: int) -> Shape:
    """Draw the shape of a tile of at most so many elements."""
    shape: Shape = ()
    for axes_left in reversed(range(frame.choices.pick(tile_config.RANKS))):
        # The last axis comes first, and leaves each of the others room for two.
        limit = most // math.prod(shape) // 2**axes_left
        extents = frame.sizes.extents
        shape = (extent_among(frame, extents, limit) if limit >= min(extents) else 1, *shape)
    return shape
