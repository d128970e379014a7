"""Lay out a buffer's wrong elements in two dimensions. Their pattern tells a lane, a warp or an edge."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from tilefuzz.harness.checking.judge import Outcome
from tilefuzz.harness.checking.masks import unpacked
from tilefuzz.harness.report.pictures import ELEMENTS_SHOWN
from tilefuzz.ir.case import Case
from tilefuzz.ir.expressions import Buffer
from tilefuzz.oracles.expected import Mask, expect

# The most rows, and the most columns. A larger buffer shows the part with its first wrong element.
SIDE = 256
# A buffer of one axis is folded into rows of a warp's width.
FOLD = 32
GRID_STEP = 8
# In pixels: the longer side of a map, and the most for one element.
MAP_SIZE, CELL_SIZE = 520, 16


@dataclass(frozen=True)
class Map:
    """`paths` has SVG paths called `right`, `wrong`, `stray` and `grid`, in which an element is one unit."""

    buffer: Buffer
    run: int
    wrong: int
    rows: range
    columns: range
    paths: dict[str, str]

    @property
    def scale(self) -> int:
        return min(CELL_SIZE, MAP_SIZE // max(len(self.rows), len(self.columns)))


def maps(case: Case, outcome: Outcome) -> Iterator[Map]:
    """Draw a map of each buffer that differs in the first wrong run, unless its strip shows it as well."""
    if not outcome.wrong_masks:
        return
    run = outcome.differences[0].run
    expected = expect(case)[run - 1]
    for buffer, text in zip(case.kernel.buffers, outcome.wrong_masks, strict=True):
        if text and (len(buffer.shape) > 1 or buffer.size > ELEMENTS_SHOWN):
            flat = unpacked(text, buffer.size)
            wrong, written = _folded(flat, buffer), _folded(expected.written[buffer.name], buffer)
            corner = (int(first) // SIDE * SIDE for first in np.argwhere(wrong)[0])
            rows, columns = (
                range(at, min(at + SIDE, end)) for at, end in zip(corner, wrong.shape, strict=True)
            )
            kinds = {"right": written & ~wrong, "wrong": written & wrong, "stray": wrong & ~written}
            paths = {kind: _path(mask[np.ix_(rows, columns)]) for kind, mask in kinds.items()}
            grid = _grid(len(rows), len(columns))
            yield Map(buffer, run, int(flat.sum()), rows, columns, paths | {"grid": grid})


def _folded(mask: Mask, buffer: Buffer) -> Mask:
    width = buffer.shape[-1] if len(buffer.shape) > 1 else FOLD
    return np.pad(mask, (0, -mask.size % width)).reshape(math.ceil(mask.size / width), width)


def _path(mask: Mask) -> str:
    """Outline each stretch of marked elements in each row."""
    edges = np.argwhere(np.diff(np.pad(mask, ((0, 0), (1, 1))), axis=1)).reshape(-1, 4).tolist()
    return "".join(f"M{start} {row}H{stop}v1H{start}z" for row, start, _, stop in edges)


def _grid(rows: int, columns: int) -> str:
    across = (f"M0 {row}H{columns}" for row in range(GRID_STEP, rows, GRID_STEP))
    down = (f"M{column} 0V{rows}" for column in range(GRID_STEP, columns, GRID_STEP))
    return "".join((*across, *down))
