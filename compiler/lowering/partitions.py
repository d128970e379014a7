"""Share a tile out among threads, by CuTe's products, inverses and compositions."""

from tilefuzz.compiler.lowering.layouts import flat_modes, joined, modes
from tilefuzz.ir.layouts import Layout, Tiling, leaves, like, mode_sizes, size


def from_modes(pairs: list[tuple[int, int]]) -> Layout:
    if len(pairs) < 2:
        return Layout(*pairs[0]) if pairs else Layout(1, 0)
    return Layout(*zip(*pairs, strict=True))


def composition(outer: Layout, inner: Layout) -> Layout:
    """Compose `outer(inner(k))`, with the modes of `inner`.

    The shape does not depend on the strides of `outer`.
    """
    if not isinstance(inner.shape, int) or not isinstance(inner.stride, int):
        return joined(*(composition(outer, mode) for mode in modes(inner)))
    count, step = inner.shape, inner.stride
    pairs = []
    for extent, stride in flat_modes(outer):
        if count == 1:
            break
        if step % extent == 0:
            step //= extent
            continue
        taken = min(extent // step, count)
        assert extent % step == 0, f"the stride of {inner} cuts through a mode of {outer}"
        assert count % taken == 0, f"{inner} ends inside a mode of {outer}"
        pairs.append((taken, stride * step))
        count, step = count // taken, 1
    assert count == 1, f"{inner} reaches beyond {outer}"
    return from_modes(pairs)


def right_inverse(layout: Layout) -> Layout:
    """Invert a layout that takes each index below its size once: give the element that has each index."""
    by_stride, span = [], 1
    for extent, stride in flat_modes(layout):
        if extent > 1:
            by_stride.append((stride, extent, span))
        span *= extent
    return from_modes([(extent, span) for _, extent, span in sorted(by_stride)])


def raked_product(block: Layout, tiler: Layout) -> Layout:
    """A copy of the compact `block` for each element of `tiler`, interleaved along every mode."""
    strides = (stride * size(block.shape) for stride in leaves(tiler.stride))
    copies = Layout(tiler.shape, like(tiler.stride, strides))
    return joined(*map(joined, modes(copies), modes(block)))


def thread_value_layout(tiling: Tiling) -> Layout:
    """Give the layout that maps `(THREAD, (V, REST_V))` to the element of a tile."""
    threads, atom = size(tiling.threads.shape), tiling.atom
    shape = threads, (atom, size(tiling.values.shape) // atom)
    by_thread = Layout(shape, (1, (threads, threads * atom)))
    return composition(right_inverse(raked_product(tiling.threads, tiling.values)), by_thread)


def partition(tiling: Tiling, layout: Layout) -> tuple[Layout, Layout]:
    """Where each thread starts in a view, and its share from there on: `((V, REST_V), TILES...)`."""
    extents = mode_sizes(raked_product(tiling.threads, tiling.values).shape)
    tile = Layout(tuple(extents), layout.stride)
    tiles = [
        Layout(-(-whole // part), part * stride)
        for part, (whole, stride) in zip(extents, flat_modes(layout), strict=True)
    ]
    starts, share = modes(composition(tile, thread_value_layout(tiling)))
    return starts, joined(share, *tiles)
