"""A pass that shrinks tiled copies."""

from collections.abc import Iterator
from dataclasses import replace

from tilefuzz.harness.reduce.edits import edited, smaller
from tilefuzz.harness.reduce.sizes import get, modes, put
from tilefuzz.ir.case import Case
from tilefuzz.ir.layouts import Layout, Tiling, leaves, ordered, size
from tilefuzz.ir.statements import TiledCopy, View
from tilefuzz.ir.walk import Node


def shrink_tilings(case: Case) -> Iterator[Case]:
    def edit(node: Node) -> Iterator[TiledCopy]:
        if isinstance(node, TiledCopy):
            yield replace(node, bounds=())
            extents = leaves(node.src.layout.shape)
            yield from (without_axis(node, axis) for axis in range(len(extents)) if len(extents) > 1)
            yield from (replace(node, tiling=tiling) for tiling in smaller_tilings(node.tiling))
            for axis, extent in enumerate(extents):
                yield from (with_extent(node, axis, new) for new in smaller(extent, least=1))

    return edited(case, edit)


def smaller_tilings(tiling: Tiling) -> Iterator[Tiling]:
    yield from (replace(tiling, atom=atom) for atom in smaller(tiling.atom, least=1))
    yield from (replace(tiling, threads=layout) for layout in smaller_numberings(tiling.threads))
    yield from (replace(tiling, values=layout) for layout in smaller_numberings(tiling.values))


def smaller_numberings(layout: Layout) -> Iterator[Layout]:
    """Flatten or shrink one mode. The others keep their order, and the gaps close."""
    for path, mode in modes(layout.shape):
        order = leaves(put(layout.stride, path, min(leaves(get(layout.stride, path)))))
        for extent in smaller(mode, least=1) if isinstance(mode, int) else (1, size(mode)):
            yield ordered(put(layout.shape, path, extent), order)


def without_axis(copy: TiledCopy, axis: int) -> TiledCopy:
    def thinner(layout: Layout) -> Layout:
        return Layout(put(layout.shape, (axis,), None), put(layout.stride, (axis,), None))

    src, dst = (replace(view, layout=thinner(view.layout)) for view in (copy.src, copy.dst))
    threads, values = (
        ordered(layout.shape, leaves(layout.stride))
        for layout in map(thinner, (copy.tiling.threads, copy.tiling.values))
    )
    bounds = copy.bounds[:axis] + copy.bounds[axis + 1 :]
    return TiledCopy(src, dst, copy.thread, Tiling(copy.tiling.atom, threads, values), bounds)


def with_extent(copy: TiledCopy, axis: int, extent: int) -> TiledCopy:
    def shorter(view: View) -> View:
        return replace(view, layout=replace(view.layout, shape=put(view.layout.shape, (axis,), extent)))

    return replace(copy, src=shorter(copy.src), dst=shorter(copy.dst))
