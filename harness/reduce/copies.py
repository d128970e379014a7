"""Passes that shrink the layouts of copies and tiled copies."""

from collections.abc import Iterator
from dataclasses import replace

from tilefuzz.harness.reduce.edits import Replacement, edited, smaller
from tilefuzz.ir.case import Case
from tilefuzz.ir.layouts import IntTree, Layout, Tiling, leaves, ordered, size
from tilefuzz.ir.statements import Copy, TiledCopy, View
from tilefuzz.ir.walk import Node

# Where a mode lies in a nested shape.
Path = tuple[int, ...]


def shrink_layouts(case: Case) -> Iterator[Case]:
    """Shrink or remove one mode in all views of a copy, or give one view a smaller stride."""

    def edit(node: Node) -> Iterator[Replacement]:
        if isinstance(node, Copy):
            yield replace(node, pred=None)
            for path, mode in modes(node.src.layout.shape):
                for new in [None, *smaller(mode, least=1)] if isinstance(mode, int) else [None, 1]:
                    yield with_mode(node, path, new)
        elif isinstance(node, View):
            for path, stride in modes(node.layout.stride):
                for less in smaller(stride) if isinstance(stride, int) else ():
                    yield replace(node, layout=Layout(node.layout.shape, put(node.layout.stride, path, less)))

    return edited(case, edit)


def modes(tree: IntTree, path: Path = ()) -> Iterator[tuple[Path, IntTree]]:
    for position, mode in enumerate(() if isinstance(tree, int) else tree):
        yield (*path, position), mode
        yield from modes(mode, (*path, position))


def get(tree: IntTree, path: Path) -> IntTree:
    return tree if not path or isinstance(tree, int) else get(tree[path[0]], path[1:])


def put(tree: IntTree, path: Path, new: IntTree | None, is_top: bool = True) -> IntTree:
    """Replace a mode, or with None remove it. An inner tuple that is left with one mode becomes that mode."""
    if not path or isinstance(tree, int):
        return 1 if new is None else new
    changed = () if len(path) == 1 and new is None else (put(tree[path[0]], path[1:], new, is_top=False),)
    rest = tree[: path[0]] + changed + tree[path[0] + 1 :]
    return rest[0] if len(rest) == 1 and not is_top else rest or 1


def with_mode(copy: Copy, path: Path, extent: int | None) -> Copy:
    def changed(view: View, at: Path) -> View:
        shape, stride = view.layout.shape, view.layout.stride
        new_stride = None if extent is None else leaves(get(stride, at))[0]
        return replace(view, layout=Layout(put(shape, at, extent), put(stride, at, new_stride)))

    pred = copy.pred
    # The predicate has no mode for the atom's elements, and a reduced one lacks the level around it too.
    if pred and path not in ((0,), (0, 0)):
        is_reduced = get(pred.layout.shape, (0,)) == get(copy.src.layout.shape, (0, 1))
        pred = changed(pred, (0, *path[2:]) if is_reduced and path[0] == 0 else path)
    return Copy(changed(copy.src, path), changed(copy.dst, path), pred)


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
