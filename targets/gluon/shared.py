"""Make layouts of shared memory, and the views through which a tensor is kept there, as text."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from tilefuzz.ir.dtypes import DType
from tilefuzz.ir.expressions import Shape
from tilefuzz.ir.shapes import with_extent
from tilefuzz.targets.gluon.layouts import unit_bases
from tilefuzz.targets.gluon.variants import Variant
from tilefuzz.targets.triton.values import triton_type

# An NVMMA swizzle repeats after so many rows.
SWIZZLE_ROWS = 8


@dataclass(frozen=True)
class SharedLayout:
    """A slice must not split the swizzle. `cuts` has the axes that may be halved."""

    text: str
    cuts: Sequence[int] = ()


def swizzles(shape: Shape, dtype: DType, transposed: bool = False) -> list[int]:
    """List the NVMMA swizzles that fit, the widest first (language/_layouts.py, `get_default_for`)."""
    row = shape[0] if transposed else shape[-1]
    has_rows = len(shape) > 1 and math.prod(shape) // row >= SWIZZLE_ROWS
    return [*(width for width in (128, 64, 32) if has_rows and row * dtype.bytes >= width), 0]


def nvmma_text(swizzle: int, dtype: DType, rank: int, transposed: bool = False) -> str:
    return f"gl.NVMMASharedLayout({swizzle}, {dtype.bits}, {rank}{', transposed=True' * transposed})"


def nvmma(shape: Shape, dtype: DType, variant: Variant) -> SharedLayout:
    transposed = len(shape) == 2 and variant.pick((False, True))
    swizzle = variant.pick(swizzles(shape, dtype, transposed))
    rows = [int(transposed)] if len(shape) == 2 and shape[transposed] > SWIZZLE_ROWS else []
    return SharedLayout(nvmma_text(swizzle, dtype, len(shape), transposed), rows)


def swizzled(shape: Shape, _: DType, variant: Variant) -> SharedLayout:
    order = variant.order(len(shape))
    vec, per_phase, phases = (variant.pick((1, 2, 4, 8)) for _ in range(3))
    cuts = [axis for axis in order[1:] if axis != order[1] or shape[axis] > per_phase * phases]
    return SharedLayout(f"gl.SwizzledSharedLayout({vec}, {per_phase}, {phases}, {order})", cuts)


def padded(shape: Shape, dtype: DType, variant: Variant) -> SharedLayout:
    intervals = variant.shuffled((32, 8, 16, 64, 128, 4))[: variant.pick((1, 1, 2))]
    # Wide accesses are misaligned past padding of less than 16 bytes, so that is seldom drawn.
    wide = 16 // dtype.bytes
    paddings = (*[wide, 2 * wide] * 7, 1, 2)
    pairs = [[interval, min(variant.pick(paddings), interval)] for interval in intervals]
    order = variant.order(len(shape))
    if variant.pick((True, False)):
        return SharedLayout(f"gl.PaddedSharedLayout.with_identity_for({pairs}, {[*shape]}, {order})", order)
    return SharedLayout(
        f"gl.PaddedSharedLayout({pairs}, {variant.shuffled(unit_bases(shape, order))}, [], {[*shape]})"
    )


def linear(shape: Shape, _: DType, variant: Variant) -> SharedLayout:
    """Permute the bits of the offset, and add some to others. The map stays a bijection."""
    bases = unit_bases(shape, variant.order(len(shape)))
    kept = variant.pick((3, 0, 1, 2))
    bases[kept:] = variant.shuffled(bases[kept:])
    for high in range(1, len(bases)):
        if variant.pick((False, False, True)):
            low = bases[variant.pick(range(high))]
            bases[high] = [a ^ b for a, b in zip(bases[high], low, strict=True)]
    return SharedLayout(f"gl.SharedLinearLayout({bases})")


KINDS: dict[str, Callable[[Shape, DType, Variant], SharedLayout]] = {
    "swizzled": swizzled,
    "nvmma": nvmma,
    "padded": padded,
    "linear": linear,
}


def allocation(dtype: DType, shape: Shape, layout: str, *value: str) -> str:
    return f"gl.allocate_shared_memory({', '.join([triton_type(dtype), str([*shape]), layout, *value])})"


def storage(kind: str, shape: Shape, dtype: DType, variant: Variant) -> str:
    """Write new shared memory for a tensor: an allocation, or a view of one of another shape."""
    # A layout that is given by its bases, as that of a reshaped view is, needs at least one.
    make = KINDS[kind] if math.prod(shape) > 1 else swizzled

    def whole(own: Shape) -> str:
        return allocation(dtype, own, make(own, dtype, variant).text)

    match variant.pick(("whole", "whole", "index", "permute", "reshape", "slice")):
        case "index":
            layout = make(shape, dtype, variant).text
            return f"{allocation(dtype, (2, *shape), layout)}.index({variant.pick((1, 0))})"
        case "permute" if len(shape) > 1:
            axes = variant.order(len(shape))
            return f"{whole(tuple(shape[axes.index(n)] for n in range(len(shape))))}.permute({axes})"
        case "reshape" if math.prod(shape) > 1:
            rows = min(variant.pick((8, 1, 2, 32)), math.prod(shape))
            return f"{whole((rows, math.prod(shape) // rows))}.reshape({[*shape]})"
        case "slice":
            axis = variant.pick(range(len(shape)))
            doubled = with_extent(shape, axis, 2 * shape[axis])
            if axis in (large := make(doubled, dtype, variant)).cuts:
                start = variant.pick((shape[axis], 0))
                return f"{allocation(dtype, doubled, large.text)}.slice({start}, {shape[axis]}, {axis})"
    return whole(shape)
