"""The compiler's own algebra of CuTe layouts."""

from tilefuzz.ir.expressions import Const, Expr
from tilefuzz.ir.layouts import IntTree, Layout, leaves


def modes(layout: Layout) -> list[Layout]:
    """Give a layout's top-level modes. A plain integer is its own only mode."""
    if isinstance(layout.shape, int) or isinstance(layout.stride, int):
        return [layout]
    return [Layout(shape, stride) for shape, stride in zip(layout.shape, layout.stride, strict=True)]


def flat_modes(layout: Layout) -> list[tuple[int, int]]:
    return list(zip(leaves(layout.shape), leaves(layout.stride), strict=True))


def joined(*layouts: Layout) -> Layout:
    """The layout that has these as its modes."""
    return Layout(tuple(layout.shape for layout in layouts), tuple(layout.stride for layout in layouts))


def coalesced(layout: Layout) -> Layout:
    """Give the layout of the same function that has the fewest modes, all flat."""
    shape: list[int] = []
    stride: list[int] = []
    for extent, step in flat_modes(layout):
        if extent == 1:
            continue
        if shape and step == shape[-1] * stride[-1]:
            shape[-1] *= extent
        else:
            shape.append(extent)
            stride.append(step)
    flat: tuple[IntTree, IntTree] = (tuple(shape), tuple(stride)) if shape else ((1,), (0,))
    return Layout(*flat)


def offset_of(layout: Layout, k: Expr) -> Expr:
    """Where element `k` lies. The leftmost mode runs fastest."""
    offset: Expr = Const(0)
    span = 1
    for extent, stride in flat_modes(coalesced(layout)):
        offset += k // span % extent * stride
        span *= extent
    return offset
