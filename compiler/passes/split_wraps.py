"""Split modular accesses, `A[(start + i * step) % m]`, into transfers of strided segments.

A tile is a nest of one or two loops. Each lane of the wrapping axis finds out for itself whether a segment
begins there, so any number of wraps needs no state, and the segments move in parallel.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from tilefuzz.compiler.lowering.accesses import Access, Path, rewrite_accesses, stride_of, uses
from tilefuzz.compiler.lowering.masks import whole_axis
from tilefuzz.compiler.lowering.tiles import Tile, tile_of
from tilefuzz.ir.build import Names, all_of, convert, loop, maximum, minimum
from tilefuzz.ir.dtypes import I32, I64
from tilefuzz.ir.expressions import (
    Binary,
    Buffer,
    Const,
    Expr,
    Select,
    Var,
)
from tilefuzz.ir.statements import (
    Alloc,
    Body,
    For,
    If,
    Kernel,
    Let,
    LoopKind,
    Stmt,
    StmtBase,
    Store,
    Strided,
    Transfer,
    Window,
)
from tilefuzz.ir.traits import body_fields
from tilefuzz.ir.walk import Node, find, map_children, rewrite
from tilefuzz.transforms.bodies import guarded, unused_names
from tilefuzz.transforms.folding import fold
from tilefuzz.transforms.intervals import Interval


@dataclass(frozen=True)
class Wrap:
    """`position` stands for `remainder`, whose dividend grows by `step` with each `lane`."""

    position: Var
    remainder: Binary
    lane: Var
    step: Expr

    def at(self, lane: Expr) -> Expr:
        return fold(self.remainder, {self.lane: lane})

    def linear(self, index: Expr) -> Expr:
        return rewrite(index, lambda node: self.position if node == self.remainder else node)

    @property
    def lowest(self) -> Expr:
        """The least value of the remainder, which has the sign of its modulus."""
        return minimum(self.remainder.right, -1) + 1

    @property
    def highest(self) -> Expr:
        return maximum(self.remainder.right, 1) - 1


@dataclass(frozen=True)
class Lanes:
    """The wrapping axis: a variable to count its lanes with, and the window of those that are enabled."""

    var: Var
    extent: int
    window: Window
    kind: LoopKind


# Given a segment's first lane, its position there and its length, the statement that moves it.
Mover = Callable[[Expr, Expr, Expr], Stmt]


def split_wraps(kernel: Kernel) -> Kernel:
    names = unused_names(kernel)

    def visit(node: Node) -> Node | Body:
        if isinstance(node, For) and (tile := tile_of(node)) and (split := split_tile(tile, names)):
            return split
        return map_children(node, visit) if isinstance(node, StmtBase) and body_fields(node) else node

    return map_children(kernel, visit)


def split_tile(tile: Tile, names: Names) -> Body:
    """What replaces the tile, or nothing if none of its accesses can be split."""
    if not any(node.op == "%" for node in find(tile.body, Binary)):
        return ()
    return as_transfers(tile, names) or with_staging(tile, names)


def as_transfers(tile: Tile, names: Names) -> Body:
    """Replace a tile that only copies by transfers alone, or give nothing if it cannot be."""
    match tile.accesses:
        case [(load, _), (Store(value=value) as store, path)] if value == load:
            wrap = wrap_of(load, tile, names) or wrap_of(store, tile, names)
            if wrap and tile.can_move(load, wrap.lane) and tile.can_move(store, wrap.lane):
                return transfers(tile, wrap, path, load, store, tile.kind, names)
    return ()


def with_staging(tile: Tile, names: Names) -> Body:
    """Stage wrapping accesses: loads fill a buffer before the tile, and stores empty one after it."""
    before: list[Stmt] = []
    after: list[Stmt] = []

    def stage(access: Access, path: Path) -> Access:
        wrap = wrap_of(access, tile, names)
        if not (wrap and tile.can_move(access, wrap.lane)):
            return access
        name = names.fresh(f"{access.buffer.name}_tile")
        slot = Buffer(name, access.buffer.dtype, (math.prod(tile.extents.values()),), "local")[
            tile.flat_index
        ]
        if isinstance(access, Store):
            moves, place = transfers(tile, wrap, path, slot, access, tile.kind, names), after
        else:
            moves, place = transfers(tile, wrap, path, access, slot, "parallel", names), before
        if not moves:
            return access
        before.append(Alloc(slot.buffer))
        place.extend(moves)
        return replace(access, buffer=slot.buffer, indices=slot.indices)

    body = rewrite_accesses(tile.body, stage)
    return (*before, *tile.around(body), *after) if before else ()


def wrap_of(access: Access, tile: Tile, names: Names) -> Wrap | None:
    """The one remainder in the index that varies, if it does so along one axis and in equal steps."""
    found = {node for node in find(access.indices, Binary) if node.op == "%" and uses(node, tile.extents)}
    match list(found):
        case [remainder] if remainder.dtype in (I32, I64) and not uses(remainder.right, tile.extents):
            lane, *others = (var for var in tile.extents if uses(remainder, [var]))
            step = stride_of(remainder.left, lane)
            if step is not None and not others:
                return Wrap(Var(names.fresh("position"), remainder.dtype), remainder, lane, step)
    return None


def transfers(
    tile: Tile, wrap: Wrap, path: Path, src: Access, dst: Access, kind: LoopKind, names: Names
) -> Body:
    """Statements that copy `src` to `dst` wherever `path` holds, or nothing if strides cannot say that."""
    mask = tile.mask_of(path)
    indices = [wrap.linear(side.indices[0]) for side in (src, dst)]
    strides = [segment_strides(index, tile, wrap) for index in indices]
    if mask is None or None in strides:
        return ()
    masks = dict(zip(tile.extents, axis_masks(tile, mask.windows), strict=True))

    def mover(first: Expr, position: Expr, length: Expr) -> Stmt:
        corner = dict.fromkeys(tile.extents, Const(0)) | {wrap.lane: first, wrap.position: position}
        source, target = (
            Strided(side.buffer, fold(index, corner), steps or ())
            for side, index, steps in zip((src, dst), indices, strides, strict=True)
        )
        shape = {var: Const(extent) for var, extent in tile.extents.items()} | {wrap.lane: length}
        return Transfer(source, target, tuple(shape.values()), tuple((masks | {wrap.lane: None}).values()))

    extent = tile.extents[wrap.lane]
    lanes = Lanes(Var(names.fresh("first")), extent, masks[wrap.lane] or whole_axis(extent), kind)
    # With no lane enabled, the source never evaluates the remainder, and its modulus may be 0.
    is_needed = [window.low < window.high for var, window in mask.windows.items() if var != wrap.lane]
    return guarded([fold(all_of([mask.condition, *is_needed]))], segments(wrap, lanes, mover))


def axis_masks(tile: Tile, windows: Mapping[Var, Window]) -> list[Window | None]:
    """A mask, or None, for each axis of the tile."""
    return [windows.get(var) for var in tile.extents]


def segment_strides(index: Expr, tile: Tile, wrap: Wrap) -> tuple[Expr, ...] | None:
    """What the index gains along each axis of the tile, between two wraps."""
    symbols = (*tile.extents, wrap.position)
    strides = {}
    for var in symbols:
        stride = stride_of(index, var)
        if stride is None or uses(stride, symbols):
            return None
        strides[var] = stride
    strides[wrap.lane] = fold(strides[wrap.lane] + strides.pop(wrap.position) * convert(wrap.step, I32))
    return tuple(strides.values())


def segments(wrap: Wrap, lanes: Lanes, mover: Mover) -> Body:
    """Build the loop in which each lane moves the segment, if any, that begins there.

    A segment begins at the first enabled lane, and wherever the step before would have left the range.
    """
    first, window, position = lanes.var, lanes.window, wrap.position
    ranges = {first: Interval(0, lanes.extent - 1)}
    previous = position - wrap.step
    begins = first.equals(window.low) | (previous < wrap.lowest) | (previous > wrap.highest)
    length = segment_length(wrap, position, window.high - first)
    segment = Let(position, wrap.at(first)), If(fold(begins), (mover(first, position, fold(length)),))
    is_enabled = fold((first >= window.low) & (first < window.high), ranges=ranges)
    return (loop(first, lanes.extent, guarded([is_enabled], segment), lanes.kind),)


def segment_length(wrap: Wrap, position: Expr, lanes_left: Expr) -> Expr:
    """The lanes from `position` up to the next wrap, or to the end."""
    return Select(wrap.step.equals(0), lanes_left, lanes_before_wrap(wrap, position, lanes_left), lazy=True)


def lanes_before_wrap(wrap: Wrap, position: Expr, lanes_left: Expr) -> Expr:
    room = Select(wrap.step > 0, wrap.highest, wrap.lowest) - position
    lanes = Binary("truncdiv", room, wrap.step) + 1
    return convert(minimum(lanes, convert(lanes_left, lanes.dtype)), I32)
