"""What a tiled copy means. Layouts are only ever evaluated at one point: there is no algebra here."""

import itertools
import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from operator import add, lt, mul

from tilefuzz.ir.layouts import Layout, leaves, mode_sizes, size
from tilefuzz.ir.statements import TiledCopy
from tilefuzz.oracles.copies import move_atom, positions
from tilefuzz.oracles.evaluator import Evaluator
from tilefuzz.oracles.independence import Iterations
from tilefuzz.oracles.violations import ViolationError

Point = tuple[int, ...]


def points(extents: Sequence[int]) -> list[Point]:
    """Every coordinate, with the leftmost axis running fastest."""
    return [point[::-1] for point in itertools.product(*map(range, reversed(extents)))]


@lru_cache(maxsize=64)
def coordinates(layout: Layout) -> dict[int, Point]:
    """For each index that the layout gives, the coordinate that has it."""
    return dict(zip(positions(layout), points(mode_sizes(layout.shape)), strict=True))


def tile_counts(copy: TiledCopy) -> list[int]:
    threads, values = mode_sizes(copy.tiling.threads.shape), mode_sizes(copy.tiling.values.shape)
    axes = zip(leaves(copy.src.layout.shape), threads, values, strict=True)
    return [math.ceil(extent / (t * v)) for extent, t, v in axes]


def tiled_copy_steps(copy: TiledCopy) -> int:
    return math.prod(tile_counts(copy)) * size(copy.tiling.values.shape)


def run_tiled_copy(thread: Evaluator, copy: TiledCopy, spend: Callable[[int], None]) -> None:
    tiling, extents = copy.tiling, leaves(copy.src.layout.shape)
    who = thread.integer(copy.thread)
    if not 0 <= who < size(tiling.threads.shape):
        raise ViolationError(f"there is no thread {who} in a layout of {size(tiling.threads.shape)} threads")
    bounds = [thread.integer(bound) for bound in copy.bounds] or extents
    if not all(0 <= bound <= extent for bound, extent in zip(bounds, extents, strict=True)):
        raise ViolationError(f"the bounds {bounds} are not between 0 and the extents {extents}")
    src_offset, dst_offset = thread.integer(copy.src.offset), thread.integer(copy.dst.offset)

    threads, values = mode_sizes(tiling.threads.shape), mode_sizes(tiling.values.shape)
    spend(tiled_copy_steps(copy))
    of_thread, of_value = coordinates(tiling.threads)[who], coordinates(tiling.values)

    def corner(tile: Point) -> list[int]:
        """Where this thread's values begin in a tile."""
        axes = zip(tile, threads, of_thread, values, strict=True)
        return [(which * t + own) * v for which, t, own, v in axes]

    src_strides, dst_strides = leaves(copy.src.layout.stride), leaves(copy.dst.layout.stride)
    atoms = Iterations("atoms", "atom", is_checked=thread.strict)
    firsts = range(0, math.prod(values), tiling.atom)
    for number, (start, first) in enumerate(
        itertools.product(map(corner, points(tile_counts(copy))), firsts)
    ):
        atom = [tuple(map(add, start, of_value[value])) for value in range(first, first + tiling.atom)]
        within = [all(map(lt, point, bounds)) for point in atom]
        if all(within):
            sources, targets = flat(src_strides, src_offset, atom), flat(dst_strides, dst_offset, atom)
            move_atom(thread, copy, sources, targets, (*thread.iteration, (atoms, number)))
        elif any(within):
            raise ViolationError(f"the bounds {bounds} cut through the atom at {list(atom[0])}")


def flat(strides: Sequence[int], offset: int, atom: Sequence[Point]) -> list[int]:
    return [offset + sum(map(mul, point, strides)) for point in atom]
