"""The rules that a tiled copy obeys whatever its inputs are."""

from tilefuzz.ir import limits
from tilefuzz.ir.case import CaseError
from tilefuzz.ir.layouts import Layout, congruent, leaves, ordered, size
from tilefuzz.ir.statements import TiledCopy


def check_shapes(copy: TiledCopy) -> None:
    shape, tiling = copy.src.layout.shape, copy.tiling
    if shape != tuple(leaves(shape)) or shape != copy.dst.layout.shape:
        shapes = f"{shape} and {copy.dst.layout.shape}"
        raise CaseError(f"src and dst need one shape with an extent for each axis, like (8, 4), not {shapes}")
    axes = len(leaves(shape))
    if copy.bounds and len(copy.bounds) != axes:
        raise CaseError(f"bounds needs {axes} values, one for each axis")
    check_numbering("threads", tiling.threads, axes)
    check_numbering("values", tiling.values, axes)
    if size(tiling.threads.shape) * size(tiling.values.shape) > limits.BUFFER_ELEMENTS:
        raise CaseError(f"a tile has more than the limit of {limits.BUFFER_ELEMENTS} elements")
    modes = zip(leaves(tiling.values.shape), leaves(tiling.values.stride), strict=True)
    fastest = max((extent for extent, stride in modes if stride == 1), default=1)
    if tiling.atom < 1 or fastest % tiling.atom:
        raise CaseError(f"the atom must divide {fastest}, the extent of the value mode that has stride 1")


def check_numbering(name: str, layout: Layout, axes: int) -> None:
    if (
        isinstance(layout.shape, int)
        or len(layout.shape) != axes
        or not congruent(layout.shape, layout.stride)
    ):
        raise CaseError(
            f"{name} needs a shape and a stride of one structure, with {axes} modes: one for each axis"
        )
    extents, strides = leaves(layout.shape), leaves(layout.stride)
    if min(extents) < 1:
        raise CaseError(f"each extent of {name} must be at least 1")
    compact = leaves(ordered(layout.shape, strides).stride)
    if any(extent > 1 and a != b for extent, a, b in zip(extents, strides, compact, strict=True)):
        raise CaseError(f"{name} must give each index from 0 to {size(layout.shape) - 1} once")
