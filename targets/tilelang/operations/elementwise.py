"""Select copies, fills, transposes, views and atomics. What none of them says is left to `T.Parallel`."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import TypeGuard

from tilefuzz.ir.build import Names, loop, store, whole
from tilefuzz.ir.dtypes import DType
from tilefuzz.ir.expressions import (
    TRUE,
    Broadcast,
    Buffer,
    Cast,
    Const,
    Expr,
    Load,
    PaddedLoad,
    Reshape,
    Shape,
    Slice,
    Transpose,
    Var,
)
from tilefuzz.ir.shapes import region_shape, shape_of
from tilefuzz.ir.statements import Alias, Alloc, Atomic, ClippedStore, For, If, Stmt, Store, Write
from tilefuzz.ir.walk import Node, buffers_read, map_children, rewrite
from tilefuzz.targets.tilelang.operations.forms import TILE_ATOMICS, is_box, is_whole, long_axes, squeezed
from tilefuzz.targets.tilelang.operations.scopes import Tiles
from tilefuzz.targets.tilelang.style import Style
from tilefuzz.transforms.affine import affine_of
from tilefuzz.transforms.intervals import Interval, interval_of, loop_interval
from tilefuzz.transforms.lower_tiles import Filler, Lowering, reads_other_elements
from tilefuzz.transforms.tile_elements import ZERO


@dataclass(frozen=True)
class Surroundings:
    """What lies around a statement."""

    ranges: dict[Var, Interval] = field(default_factory=dict)
    is_guarded: bool = False
    is_pipelined: bool = False


class ElementwiseSelection(Lowering):
    """`style` is that of the statement at hand."""

    def __init__(self, names: Names, style: Style) -> None:
        super().__init__(names)
        self.style = style
        self.tiles = Tiles()
        self.around = Surroundings()
        # The temporaries, each of which keeps its value for as long as it is in use.
        self.constant: set[Buffer] = set()

    @contextmanager
    def inside(self, stmt: Stmt) -> Iterator[None]:
        outer = self.around
        if isinstance(stmt, For):
            ranges = outer.ranges | {stmt.var: loop_interval(stmt, outer.ranges)}
            self.around = replace(outer, ranges=ranges, is_pipelined=outer.is_pipelined or bool(stmt.stages))
        elif isinstance(stmt, If):
            self.around = replace(outer, is_guarded=True)
        yield
        self.around = outer

    def tile(self, hint: str, dtype: DType, shape: Shape) -> Load:
        """Allocate a tile, which has one element if the shape is a scalar's."""
        buffer = Buffer(self.names.fresh(hint), dtype, shape or (1,), "tile")
        self.lowered.append(Alloc(buffer))
        self.tiles.styles[buffer] = self.style
        self.constant.add(buffer)
        return whole(buffer)

    def temporary(self, hint: str, dtype: DType, shape: Shape) -> Load:
        return self.tile(hint, dtype, shape) if shape else super().temporary(hint, dtype, shape)

    def nest(self, shape: Shape, fill: Filler) -> None:
        if shape and not long_axes(shape):
            # Outside `T.Parallel` one thread would run it, and a fragment is that of all.
            body = self.filled(fill, (ZERO,) * len(shape))
            self.lowered.append(loop(Var(self.names.fresh("e")), 1, body, "parallel"))
        else:
            super().nest(shape, fill)

    def viewed(self, reshape: Reshape) -> Expr:
        """Give a reshaped tile as a view of a temporary, where `T.reshape` has anything to do."""
        value = reshape.value
        is_trivial = long_axes(shape_of(value)) == long_axes(reshape.shape) or not buffers_read(value)
        if is_trivial or not self.style.uses("T.reshape"):
            return reshape
        if not (
            isinstance(value, Load)
            and is_whole(value)
            and value.buffer in self.constant - self.tiles.accumulators
        ):
            value = self.kept(value, "t")
        base = self.tiles.base(value.buffer)
        view = replace(base, name=self.names.fresh(base.name), shape=reshape.shape)
        self.lowered.append(Alias(view, base))
        self.tiles.views[view] = base
        self.tiles.usually_shared.add(base)
        self.constant.add(view)
        return whole(view)

    def write(self, stmt: Write) -> None:
        if not region_shape(stmt.indices):
            super().write(stmt)
            return
        if reads_other_elements(stmt):
            stmt = map_children(stmt, lambda operand: self.apart_from(stmt.buffer, operand))
        if self._takes_box(stmt):
            stmt = self._through_own_tile(stmt)
            if operation := self._operation(stmt):
                self.lowered.append(operation)
                return
        stmt = replace(stmt, value=self.loaded(stmt.value, but_for=stmt.buffer))
        if self._takes_box(stmt) and (operation := self._operation(stmt)):
            self.lowered.append(operation)
        else:
            super().write(stmt)

    def _takes_box(self, stmt: Write) -> bool:
        """Tell whether an operation of TileLang can have the statement's target."""
        if isinstance(stmt, Store):
            return is_box(stmt.indices)
        if stmt.where != TRUE or not is_box(stmt.indices):
            return False
        if isinstance(stmt, Atomic) and (stmt.op not in TILE_ATOMICS or stmt.old is not None):
            return False
        return (isinstance(stmt, Atomic) and not stmt.clips) or self._is_guarded(stmt.buffer, stmt.indices)

    def _is_guarded(self, buffer: Buffer, indices: Sequence[Expr]) -> bool:
        """Tell whether TileLang itself leaves out what lies outside the buffer, and reads it as 0.

        It does for global memory (docs/programming_guides/instructions.md). But an index that it can prove
        to be negative counts from the end (src/transform/legalize_negative_index.cc).
        """
        starts = (index.start if isinstance(index, Slice) else index for index in indices)
        return buffer.scope == "param" and not any(map(self._may_be_proved_negative, starts))

    def _may_be_proved_negative(self, index: Expr) -> bool:
        values = interval_of(index, self.around.ranges)
        is_exact = not self.around.is_guarded and all(t in self.around.ranges for t in affine_of(index).terms)
        return values.low < 0 and not (is_exact and values.high >= 0)

    def _through_own_tile(self, stmt: Write) -> Write:
        """Put the value into a tile first, if a parameter's option `scope` or `copy` asks for that."""
        shape = region_shape(stmt.indices)
        if stmt.buffer.scope != "param" or (self.style.scope == "plain" and self.style.copy != "tma"):
            return stmt
        if stmt.buffer in buffers_read(stmt.value):
            return stmt
        home = self.tile(stmt.buffer.name, stmt.buffer.dtype, shape)
        self.write(store(home, stmt.value))
        return replace(stmt, value=home)

    def _operation(self, stmt: Write) -> Write | None:
        """Give a statement as one operation, if it is one."""
        value = squeezed(stmt.value)
        if isinstance(value, Broadcast) and not shape_of(value.value):
            value = value.value
        if stmt.buffer in buffers_read(value):
            return None
        plain = stmt if shape_of(value) else replace(stmt, value=value)
        fits = long_axes(shape_of(stmt.value)) == long_axes(region_shape(stmt.indices))
        if isinstance(stmt, Atomic):
            # An element of a buffer would stand for the box that starts there.
            is_source = isinstance(value, Const) or (
                fits and isinstance(value, Load) and is_box(value.indices)
            )
            return plain if is_source and self.style.uses("T.atomic") else None
        if not shape_of(value):
            return plain if not isinstance(stmt, ClippedStore) and self.style.uses("T.fill") else None
        source = value.value if isinstance(value, Cast) else value
        if fits and self._is_copied(source):
            if self.around.is_pipelined and source.buffer.scope == "param" and stmt.buffer in self.constant:
                self.tiles.usually_shared.add(stmt.buffer)
            return plain
        return plain if isinstance(stmt, Store) and self._is_transposed(stmt) else None

    def _is_copied(self, source: Node) -> TypeGuard[Load | PaddedLoad]:
        """Tell whether `T.copy` can have an expression as its source."""
        if not (isinstance(source, Load | PaddedLoad) and is_box(source.indices)):
            return False
        if not self.style.uses("T.copy"):
            return False
        if isinstance(source, Load):
            return True
        pad = self.tiles.pads.get(source.buffer, source.like(0))
        return (source.pad, source.where) == (pad, TRUE) and self._is_guarded(source.buffer, source.indices)

    def _is_transposed(self, stmt: Store) -> bool:
        match stmt.value:
            case Transpose(Load(source, indices), axes) if source.scope != "param":
                rank = len(axes) if self.style.transpose == "batched" else 2
                is_shared = stmt.buffer.scope == "shared" or (
                    stmt.buffer in self.constant - self.tiles.accumulators and self.style.scope != "fragment"
                )
                are_matrices = len(indices) == len(stmt.indices) == rank and is_box(indices)
                are_matrices = are_matrices and axes == (*range(rank - 2), rank - 1, rank - 2)
                fits = shape_of(stmt.value) == region_shape(stmt.indices)
                return is_shared and are_matrices and fits and self.style.uses("T.transpose")
        return False

    def loaded(self, value: Expr, but_for: Buffer | None = None) -> Expr:
        """Copy each box of a parameter into a tile, if that pads it, or lets a pipeline load it early."""

        def visit(node: Node) -> Node:
            if not self._is_copied(node) or node.buffer.scope != "param" or node.buffer == but_for:
                return node
            gains = isinstance(node, PaddedLoad) or self.around.is_pipelined
            return self.kept(node, node.buffer.name) if gains else node

        return rewrite(value, visit)
