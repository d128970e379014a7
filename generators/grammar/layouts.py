"""Atoms, hierarchical shapes, and the strides that place them in a buffer."""

from collections.abc import Sequence
from dataclasses import dataclass

from tilefuzz.generators import config
from tilefuzz.generators.grammar.draft import Draft
from tilefuzz.ir.dtypes import DType
from tilefuzz.ir.layouts import IntTree, size


@dataclass(frozen=True)
class Arrangement:
    """Where atoms lie in a buffer: a stride for each value mode, then one for each outer coordinate."""

    strides: tuple[int, ...]
    base: int
    size: int


def draw_atom(draft: Draft) -> tuple[DType, int]:
    """An element type, and how many elements make an atom."""
    dtype = draft.choices.pick(draft.profile.dtypes)
    return dtype, draft.choices.pick(
        [each for each in config.ATOM_BYTES if each >= dtype.bytes]
    ) // dtype.bytes


def _mode(draft: Draft, depth: int, budget: int) -> IntTree:
    """A tree of extents whose product is at most `budget`."""
    if depth >= config.MAX_HIERARCHY or not draft.maybe(config.HIERARCHY):
        return min(draft.choices.pick(config.MODE_EXTENTS), budget)
    return draw_modes(draft, draft.choices.pick(config.MODE_RANKS), depth + 1, budget)


def draw_modes(draft: Draft, rank: int, depth: int, budget: int) -> tuple[IntTree, ...]:
    modes: list[IntTree] = []
    for _ in range(rank):
        modes.append(_mode(draft, depth + (depth > 0 and draft.choices.boolean()), budget))
        budget //= size(modes[-1])
    return tuple(modes)


def arrange(
    draft: Draft, extents: Sequence[int], atom: int, gaps: bool, broadcasts: bool = False
) -> Arrangement:
    """Strides in any order that keep atoms aligned, and apart unless it `broadcasts`."""
    order = list(range(len(extents)))
    strides, base, reach = [0] * len(extents), 0, atom
    for mode in draft.choices.shuffled(order) if draft.maybe(config.PERMUTED_MODES) else order:
        extent = extents[mode]
        if extent == 1:
            strides[mode] = draft.choices.pick((0, reach))
        elif not (broadcasts and draft.maybe(config.BROADCAST_MODES)):
            stride = reach + atom * (gaps and draft.maybe(config.PADDED_MODES))
            reach += stride * (extent - 1)
            is_reversed = draft.maybe(config.NEGATIVE_MODES)
            strides[mode] = -stride if is_reversed else stride
            base += is_reversed * stride * (extent - 1)
    return Arrangement(tuple(strides), base, reach)
