"""CuTe layouts as plain data. The interpreter and the compiler each give them meaning on their own."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

IntTree = int | tuple["IntTree", ...]


@dataclass(frozen=True, slots=True)
class Layout:
    """`shape` and `stride` are nested tuples of the same structure."""

    shape: IntTree
    stride: IntTree


@dataclass(frozen=True, slots=True)
class Tiling:
    """How threads share a tile. Each layout has a mode for each axis, and numbers its threads or values."""

    atom: int
    threads: Layout
    values: Layout


def leaves(tree: IntTree) -> list[int]:
    """The integers of a tree, leftmost first."""
    return [tree] if isinstance(tree, int) else [leaf for branch in tree for leaf in leaves(branch)]


def size(shape: IntTree) -> int:
    return math.prod(leaves(shape))


def congruent(a: IntTree, b: IntTree) -> bool:
    """Whether two trees have the same structure."""
    if isinstance(a, int) or isinstance(b, int):
        return isinstance(a, int) and isinstance(b, int)
    return len(a) == len(b) and all(map(congruent, a, b))


def mode_sizes(shape: IntTree) -> list[int]:
    return [shape] if isinstance(shape, int) else list(map(size, shape))


def like(tree: IntTree, values: Iterator[int]) -> IntTree:
    """A tree of the same structure, with these leaves."""
    return next(values) if isinstance(tree, int) else tuple(like(branch, values) for branch in tree)


def ordered(shape: IntTree, order: Sequence[int]) -> Layout:
    """The layout with no gaps in which a leaf runs faster than those with a higher `order`."""
    extents, strides, span = leaves(shape), [0] * len(order), 1
    for leaf in sorted(range(len(order)), key=order.__getitem__):
        strides[leaf] = span
        span *= extents[leaf]
    return Layout(shape, like(shape, iter(strides)))
