"""Turn each tiled copy into a layout copy of the thread's share, with a predicate if a tile is partial."""

from dataclasses import replace
from itertools import accumulate
from operator import mul

from tilefuzz.compiler.lowering.layouts import joined, offset_of
from tilefuzz.compiler.lowering.partitions import partition
from tilefuzz.compiler.passes.expand_copies import atom_and_rest
from tilefuzz.ir.build import Names, all_of, convert, loop, store
from tilefuzz.ir.dtypes import BOOL, I32
from tilefuzz.ir.expressions import Buffer, Const, Expr, Var
from tilefuzz.ir.layouts import Layout, leaves, like, size
from tilefuzz.ir.statements import Alloc, Body, Copy, Kernel, Stmt, TiledCopy, View
from tilefuzz.transforms.bodies import Replacement, rewrite_statements, unused_names
from tilefuzz.transforms.folding import fold
from tilefuzz.transforms.loops import bound_once


def partition_copies(kernel: Kernel) -> Kernel:
    names = unused_names(kernel)

    def lower(stmt: Stmt) -> Replacement:
        return partitioned(stmt, names) if isinstance(stmt, TiledCopy) else stmt

    return replace(kernel, body=rewrite_statements(kernel.body, lower))


def partitioned(copy: TiledCopy, names: Names) -> Body:
    binding, thread = bound_once(convert(copy.thread, I32), "thread", names)
    src, dst = (share_of(view, copy, thread) for view in (copy.src, copy.dst))
    if not copy.bounds and size(src.layout.shape) * size(copy.tiling.threads.shape) == size(
        copy.src.layout.shape
    ):
        return (*binding, Copy(src, dst))
    shape = joined(*atom_and_rest(src.layout)[1]).shape
    flags, atom = Buffer(names.fresh("inside"), BOOL, (size(shape),), "local"), Var(names.fresh("atom"))
    fill = loop(atom, flags.size, [store(flags[atom], is_inside(copy, thread, atom))])
    pred = View(flags, Const(0), Layout(shape, like(shape, accumulate(leaves(shape), mul, initial=1))))
    return (*binding, Alloc(flags), fill, Copy(src, dst, pred))


def share_of(view: View, copy: TiledCopy, thread: Expr) -> View:
    starts, share = partition(copy.tiling, view.layout)
    return View(view.buffer, convert(view.offset, I32) + fold(offset_of(starts, thread)), share)


def is_inside(copy: TiledCopy, thread: Expr, atom: Expr) -> Expr:
    """Build the condition that a thread's atom lies within the bounds.

    The layout with stride 1 on one axis and 0 on the others gives the coordinate on that axis.
    """
    extents = leaves(copy.src.layout.shape)
    conditions = []
    for axis, bound in enumerate(copy.bounds or map(Const, extents)):
        unit = tuple(int(other == axis) for other in range(len(extents)))
        starts, share = partition(copy.tiling, Layout(copy.src.layout.shape, unit))
        coordinate = offset_of(starts, thread) + offset_of(joined(*atom_and_rest(share)[1]), atom)
        conditions.append(coordinate < convert(bound, I32))
    return all_of(conditions)
