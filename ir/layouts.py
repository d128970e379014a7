"""CuTe layouts as plain data. The interpreter and the compiler each give them meaning on their own."""

import math
from dataclasses import dataclass

IntTree = int | tuple["IntTree", ...]


@dataclass(frozen=True, slots=True)
class Layout:
    """`shape` and `stride` are nested tuples of the same structure."""

    shape: IntTree
    stride: IntTree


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
