"""Make the layouts of tensors in registers, as text. The rules are those of Gluon's tutorial `02-layouts.py`.

A layout may be larger than its tensor, so that several threads or registers hold one element.
"""

import math
from collections.abc import Callable, Sequence

from tilefuzz.ir.expressions import Shape
from tilefuzz.ir.shapes import with_new_axis
from tilefuzz.targets.gluon.style import WARP_GROUP, Machine
from tilefuzz.targets.gluon.variants import Variant

Layout = str
AUTO, COALESCED = "gl.AutoLayout()", "gl.CoalescedLayout()"
# The compiler resolves these itself.
INFERRED = (AUTO, COALESCED)
# Code grows with the elements of a thread, so copies of elements are drawn only up to this many.
MOST_REGISTERS = 64


def bits(power_of_two: int) -> int:
    return power_of_two.bit_length() - 1


def sliced(parent: Layout, *axes: int) -> Layout:
    """Give the layout from which new axes at these positions, made from left to right, lead to `parent`."""
    for axis in sorted(axes, reverse=True) if parent not in INFERRED else ():
        parent = f"gl.SliceLayout({axis}, {parent})"
    return parent


def operand(parent: Layout, index: int, k_width: int) -> Layout:
    return f"gl.DotOperandLayout({index}, {parent}, {k_width})"


def unit_bases(shape: Shape, order: Sequence[int]) -> list[list[int]]:
    """List a basis for each bit of each axis, from the fastest on."""
    axes = range(len(shape))
    return [[(axis == own) << bit for axis in axes] for own in order for bit in range(bits(shape[own]))]


def _spare_bits(shape: Shape, machine: Machine, variant: Variant) -> int:
    """Choose how often the elements of a thread may double for the sake of copies."""
    affordable = bits(MOST_REGISTERS) - bits(max(math.prod(shape) // machine.threads, 1))
    return max(min(variant.pick((0, 0, 1, 2)), affordable), 0)


def spread(count: int, room: list[int], order: Sequence[int], variant: Variant, spare: int = 0) -> list[int]:
    """Share `count` among the axes, and take it from their `room`. Only `spare` doublings ignore that."""
    counts = [1] * len(room)
    for bit in range(bits(count)):
        axis = variant.pick([axis for axis in order if room[axis] > 1 or bit < spare] or order)
        counts[axis] *= 2
        room[axis] = max(room[axis] // 2, 1)
    return counts


def _across_cluster(shape: Shape, machine: Machine, variant: Variant) -> list[list[int]]:
    """Give the `cga_layout`: the second block of a cluster has half of an axis, or a copy of everything."""
    if machine.ctas == 1:
        return []
    halved = variant.pick([*(axis for axis, extent in enumerate(shape) if extent > 1), None])
    return [[int(axis == halved) for axis in range(len(shape))]]


def _text(kind: str, *fields: object, cluster: Sequence[Sequence[int]]) -> Layout:
    return f"gl.{kind}{(*fields, cluster) if cluster else fields}"


def _blocked_fields(shape: Shape, machine: Machine, variant: Variant) -> list[list[int]]:
    """Choose the elements of a thread, the lanes and the warps along each axis, and the order of the axes."""
    order, room, spare = variant.order(len(shape)), list(shape), _spare_bits(shape, machine, variant)
    share = max(math.prod(shape) // machine.threads, 1) << spare
    own = min(variant.pick((1, 2, 4, 4, 8, 16)), share)
    sizes = spread(own, room, variant.pick((order[:1], order)), variant, spare)
    lanes = spread(machine.lanes, room, order, variant, variant.pick((0, spare)))
    return [sizes, lanes, spread(machine.warps, room, order, variant), order]


def blocked(shape: Shape, machine: Machine, variant: Variant) -> Layout:
    fields = _blocked_fields(shape, machine, variant)
    return _text("BlockedLayout", *fields, cluster=_across_cluster(shape, machine, variant))


def is_blocked(layout: Layout) -> bool:
    return layout.startswith("gl.BlockedLayout")


def in_pairs(shape: Shape, machine: Machine, variant: Variant) -> Layout:
    """Give a layout in which a thread holds both of each pair along the last axis, as `split` demands."""
    pairs = (*shape[:-1], shape[-1] // 2)
    sizes, lanes, warps, order = _blocked_fields(pairs, machine, variant)
    sizes[-1] = 2 * min(sizes[-1], pairs[-1])
    if pairs[-1] == 1:
        # Threads that are left over have to hold copies along another axis.
        for counts in (lanes, warps) if len(shape) > 1 else ():
            counts[0], counts[-1] = counts[0] * counts[-1], 1
    order.sort(key=lambda axis: axis != len(shape) - 1)
    return _text(
        "BlockedLayout", sizes, lanes, warps, order, cluster=_across_cluster(pairs, machine, variant)
    )


def linear(shape: Shape, machine: Machine, variant: Variant) -> Layout:
    """Deal the bits of the axes to lanes, warps, blocks and registers. A basis of zeros makes copies."""
    bases = unit_bases(shape, variant.order(len(shape)))
    lanes, threads, spread_out = (
        bits(n) for n in (machine.lanes, machine.threads, machine.threads * machine.ctas)
    )
    copies = max(spread_out - len(bases), 0) + _spare_bits(shape, machine, variant)
    bases = variant.shuffled([*bases, *[[0] * len(shape)] * copies])
    registers = bases[spread_out:]
    if variant.pick((False, True)):
        # Wide accesses need neighbours in one thread.
        registers.sort(key=sum)
    fields = registers, bases[:lanes], bases[lanes:threads], bases[threads:spread_out], [*shape]
    return f"gl.DistributedLinearLayout{fields}"


def slice_of_another(shape: Shape, machine: Machine, variant: Variant) -> Layout:
    axis = variant.pick(range(len(shape) + 1))
    parent = with_new_axis(shape, axis, 1 << _spare_bits(shape, machine, variant))
    return sliced(variant.pick((blocked, blocked, linear))(parent, machine, variant), axis)


def mma_v2(shape: Shape, machine: Machine, variant: Variant) -> Layout:
    """Give the layout of the accumulator of `mma_v2`, which has two or three axes."""
    instruction = [1, 16, 8][-len(shape) :]
    room = [max(extent // size, 1) for extent, size in zip(shape, instruction, strict=True)]
    warps = spread(machine.warps, room, range(len(shape)), variant, _spare_bits(shape, machine, variant))
    cluster = _across_cluster(tuple(room), machine, variant)
    return _text("NVMMADistributedLayout", [2, 0], warps, instruction, cluster=cluster)


def mma_v3(shape: Shape, machine: Machine, variant: Variant, depth: int = 16) -> Layout:
    """Give the layout of the accumulator of `warpgroup_mma`, by the rules of the tutorial `05-wgmma.py`."""
    room = [max(shape[0] // 64, 1), max(shape[1] // 8, 1)]
    groups, across = spread(machine.warps // WARP_GROUP, room, (0, 1), variant)
    columns = variant.pick([n for n in (128, 64, 32, 16, 8) if n <= max(shape[1] // across, 8)])
    return f"gl.NVMMADistributedLayout([3, 0], {[WARP_GROUP * groups, across]}, {[16, columns, depth]})"


def mfma(shape: Shape, machine: Machine, variant: Variant, terms: int = 4, size: int = 0) -> Layout:
    """Give the layout of the accumulator of an `mfma`, which takes so many `terms` from each lane."""
    size = size or variant.pick([n for n in (16, 32) if n <= max(min(shape[-2:]), 16)])
    room = [*shape[:-2], *(max(extent // size, 1) for extent in shape[-2:])]
    warps = spread(machine.warps, room, range(len(shape)), variant)
    fields = machine.cdna, [size, size, terms * machine.lanes // size], variant.pick((True, False)), warps
    tiles = [*[1] * (len(shape) - 2), *(variant.pick((1, 1, min(left, 2))) for left in room[-2:])]
    return f"gl.amd.AMDMFMALayout{(*fields, 32, tiles) if max(tiles) > 1 else fields}"


def _of_tensor_cores(shape: Shape, machine: Machine, variant: Variant, is_operand: bool) -> Layout:
    """Give an accumulator's or an operand's layout, or a slice of one. If none suits, give a blocked one."""
    axes = [variant.pick((0, 1))] if len(shape) == 1 else []
    whole = with_new_axis(shape, axes[0], 1) if axes else shape
    padded = math.prod(whole[:-2]) * max(whole[-2], 16) * max(whole[-1], 8)
    if len(whole) > 3 or padded > MOST_REGISTERS * machine.lanes * 2:
        return blocked(shape, machine, variant)
    is_v3 = machine.has_wgmma and len(whole) == 2 and variant.pick((False, False, True))
    layout = (mfma if machine.cdna else mma_v3 if is_v3 else mma_v2)(whole, machine, variant)
    if is_operand:
        # Only the left operand of `warpgroup_mma` may lie in registers.
        index = 0 if is_v3 else variant.pick((0, 1))
        layout = operand(layout, index, variant.pick((2, 1, 4) if is_v3 else (2, 1, 4, 8)))
    return sliced(layout, *axes)


def accumulator(shape: Shape, machine: Machine, variant: Variant) -> Layout:
    return _of_tensor_cores(shape, machine, variant, is_operand=False)


def dot_operand(shape: Shape, machine: Machine, variant: Variant) -> Layout:
    return _of_tensor_cores(shape, machine, variant, is_operand=True)


def restated(shape: Shape, machine: Machine, variant: Variant) -> Layout:
    """Let the compiler turn a layout of another kind into a linear one."""
    make = variant.pick((blocked, slice_of_another, accumulator, dot_operand))
    return f"gl.to_linear_layout({make(shape, machine, variant)}, {[*shape]})"


KINDS: dict[str, Callable[[Shape, Machine, Variant], Layout]] = {
    "blocked": blocked,
    "sliced": slice_of_another,
    "linear": linear,
    "mma": accumulator,
    "operand": dot_operand,
    "restated": restated,
}
