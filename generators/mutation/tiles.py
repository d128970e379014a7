"""Small changes to the nodes of the tile language, each of which keeps its shape, and other tile sizes."""

from dataclasses import replace
from itertools import permutations
from typing import get_args

from tilefuzz.generators import tile_config
from tilefuzz.generators.choices import Choices
from tilefuzz.generators.profile import TileSizes
from tilefuzz.ir.case import Case
from tilefuzz.ir.expressions import (
    TRUE,
    Const,
    Dot,
    Expr,
    ExprBase,
    Flip,
    Gather,
    Load,
    PaddedLoad,
    Reduce,
    ReduceOp,
    Scan,
    ScanOp,
    Shape,
    Slice,
    Sort,
    Split,
    Stack,
    Transpose,
    const,
)
from tilefuzz.ir.resizing import with_tile_extent
from tilefuzz.ir.shapes import has_tiles, shape_of
from tilefuzz.ir.statements import Atomic, AtomicOp, ClippedStore, For, Kernel, Stmt, Store
from tilefuzz.ir.walk import Node, expressions, find


def with_other_tile_size(case: Case, choices: Choices, sizes: TileSizes) -> Case:
    """Put a nearby extent of the profile in the place of one that the tiles have."""
    known = sorted({extent for shape in _shapes(case.kernel) for extent in shape} - {1})
    changes = [
        (old, new)
        for old in known
        for new in sizes.all_extents
        if new != old and max(old, new) <= tile_config.MAX_SIZE_FACTOR * min(old, new)
    ]
    return with_tile_extent(case, *choices.pick(changes)) if changes else case


def keeps_sizes(old: Kernel, new: Kernel, sizes: TileSizes) -> bool:
    """Tell whether each tile and each product that a mutation has brought in is within the sizes."""
    return all(map(sizes.holds, _shapes(new) - _shapes(old))) and all(
        {rows, columns} <= set(sizes.product_extents) and depth in sizes.product_depths
        for rows, columns, depth in _products(new) - _products(old)
    )


def _shapes(kernel: Kernel) -> set[Shape]:
    return set(map(shape_of, expressions(kernel)))


def _products(kernel: Kernel) -> set[tuple[int, int, float]]:
    """Give the rows, the columns and the depth in bytes of each product."""
    factors = [(shape_of(dot.left), shape_of(dot.right), dot.left.dtype.bits) for dot in find(kernel, Dot)]
    return {(left[-2], right[-1], left[-1] * bits / 8) for left, right, bits in factors}


def has_tile_mutations(node: Node) -> bool:
    if isinstance(node, For):
        return node.kind == "range" and has_tiles(node)
    if isinstance(node, Load | Store):
        return any(isinstance(index, Slice) for index in node.indices)
    kinds = Reduce | Scan | Sort | Flip | Transpose | Split | Stack | Gather | Dot | PaddedLoad
    return isinstance(node, kinds | ClippedStore | Atomic)


def mutated_tile(choices: Choices, node: Expr | Stmt) -> Node:
    """Change a node that `has_tile_mutations`."""
    if not isinstance(node, ExprBase):
        return choices.pick([edit for edit in _statement_edits(choices, node) if edit != node] or [node])
    shape = shape_of(node)
    edits = [edit for edit in _expression_edits(choices, node) if edit != node and shape_of(edit) == shape]
    return choices.pick(edits or [node])


def _expression_edits(choices: Choices, expr: Expr) -> list[Expr]:
    axes = range(len(shape_of(expr)))
    match expr:
        case Reduce():
            others = [replace(expr, axis=axis) for axis in range(len(shape_of(expr.value)))]
            return [*others, *(replace(expr, op=op) for op in get_args(ReduceOp))]
        case Scan():
            turned = [replace(expr, axis=axis, reverse=way) for axis in axes for way in (False, True)]
            return [*turned, *(replace(expr, op=op) for op in get_args(ScanOp))]
        case Sort():
            return [replace(expr, axis=axis, descending=way) for axis in axes for way in (False, True)]
        case Flip():
            return [expr.value, *(replace(expr, axis=axis) for axis in axes)]
        case Transpose():
            return [expr.value, *(replace(expr, axes=order) for order in permutations(axes))]
        case Split():
            return [replace(expr, part=part) for part in range(expr.sections)]
        case Stack():
            return [replace(expr, values=expr.values[::-1]), *(replace(expr, axis=axis) for axis in axes)]
        case Gather():
            return [expr.value, *(replace(expr, positions=Flip(expr.positions, axis)) for axis in axes)]
        case Dot():
            return _product_edits(expr)
        case PaddedLoad():
            pad = const(choices.pick((0, *tile_config.CONSTANTS)), expr.dtype)
            moved = _moved(choices, expr.indices)
            return [replace(expr, pad=pad), replace(expr, indices=moved), replace(expr, where=TRUE)]
        case Load():
            padded = PaddedLoad(expr.buffer, _moved(choices, expr.indices), const(0, expr.dtype), TRUE)
            return [padded, Flip(expr, choices.pick(axes)), Transpose(expr, tuple(choices.shuffled(axes)))]
    return []


def _product_edits(product: Dot) -> list[Expr]:
    left, right, addend = product.left, product.right, product.addend
    rank = len(shape_of(product))
    edits: list[Expr] = [replace(product, left=Flip(left, rank - 1))]
    if shape_of(left) == shape_of(right):
        edits.append(Dot(right, left, addend))
    if addend is not None and (alone := Dot(left, right)).dtype is addend.dtype:
        edits += [addend + alone, alone + addend, addend - alone]
    return edits


def _statement_edits(choices: Choices, stmt: Stmt) -> list[Stmt]:
    match stmt:
        case For():
            return [replace(stmt, stages=stages) for stages in dict.fromkeys(tile_config.STAGES)]
        case Store():
            return [ClippedStore(stmt.buffer, _moved(choices, stmt.indices), stmt.value)]
        case ClippedStore():
            return [replace(stmt, indices=_moved(choices, stmt.indices)), replace(stmt, where=TRUE)]
        case Atomic():
            expected = stmt.value.like(1) if stmt.expected is None else stmt.expected
            others = [
                replace(stmt, op=op, expected=expected if op == "cas" else None) for op in get_args(AtomicOp)
            ]
            moved = replace(stmt, indices=_moved(choices, stmt.indices), clips=True)
            return [*others, moved, moved, replace(stmt, where=TRUE)]
    return []


def _moved(choices: Choices, indices: tuple[Expr, ...]) -> tuple[Expr, ...]:
    """Move an access along one axis."""
    axis, shift = choices.below(len(indices)), choices.pick(tile_config.SLICE_SHIFTS)

    def shifted(index: Expr) -> Expr:
        if isinstance(index, Slice):
            return replace(index, start=shifted(index.start))
        if isinstance(index, Const):
            return index.like(index.value + shift)
        return index + shift if shift > 0 else index - -shift

    return (*indices[:axis], shifted(indices[axis]), *indices[axis + 1 :])
