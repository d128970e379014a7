"""`tiled_copy` statements, for which the compiler works out each thread's share and its predicate."""

import math
from dataclasses import dataclass

from tilefuzz.generators import config
from tilefuzz.generators.grammar.buffers import allocate
from tilefuzz.generators.grammar.context import Context
from tilefuzz.generators.grammar.draft import Tensor
from tilefuzz.generators.grammar.layouts import arrange, draw_atom, draw_modes
from tilefuzz.generators.grammar.loops import counting, loop_kind, wrap
from tilefuzz.generators.grammar.terms import Term
from tilefuzz.ir.dtypes import BOOL
from tilefuzz.ir.expressions import Expr
from tilefuzz.ir.layouts import IntTree, Layout, Tiling, leaves, like, mode_sizes, ordered, size
from tilefuzz.ir.statements import Body, If, LoopKind, TiledCopy, View


def tiled_copies(context: Context) -> None:
    _Route(context).draw()


@dataclass(frozen=True)
class _Placed:
    """How the copied array lies in a buffer of `size` elements."""

    offset: Expr
    layout: Layout
    size: int

    def view(self, tensor: Tensor) -> View:
        return View(tensor.buffer, self.offset, self.layout)


class _Route:
    """One array, from an input to an output, perhaps by way of shared memory."""

    def __init__(self, context: Context) -> None:
        self.context, self.draft, self.choices = context, context.draft, context.choices
        self.dtype, self.atom = draw_atom(self.draft)
        self.rank = self.choices.pick(config.TILED_RANKS)
        # Atoms lie along this axis, so it is contiguous, and measured in whole atoms.
        self.major = self.choices.below(self.rank)
        self.units = [self.atom if axis == self.major else 1 for axis in range(self.rank)]
        self.tiling = self._tiling()
        self.shape = self._shape()

    def draw(self) -> None:
        draft, body = self.draft, self.context.nested()
        batch = (
            draft.counter(self.choices.pick(config.OUTER_EXTENTS), "tile")
            if draft.on(config.COPY_TILES)
            else None
        )
        reading, writing = self._place(batch, is_source=True), self._place(batch)
        source = reading.view(draft.input(self.dtype, (reading.size,)))
        target = draft.tensor(self.dtype, (writing.size,))
        target.low, target.high = config.INPUT_RANGES[self.dtype]
        bounds = self._bounds() if draft.on(config.TILED_BOUNDS) else ()
        if draft.allows("shared") and draft.on(config.TILED_STAGING):
            held = self._place(None)
            shared = held.view(allocate(body, self.dtype, (held.size,), "shared"))
            body.emit(*self._copy(source, shared, self._tiling(), bounds, is_whole=True))
            source = shared
        is_whole = BOOL not in draft.profile.dtypes or not draft.on(config.IDLE_THREADS)
        body.emit(*self._copy(source, writing.view(target), self.tiling, bounds, is_whole))
        kind: LoopKind = "grid" if draft.allows("grid") and self.choices.boolean() else "range"
        self.context.emit(*wrap([counting(batch, kind)] if batch else [], body.body))

    def _copy(self, src: View, dst: View, tiling: Tiling, bounds: tuple[Expr, ...], is_whole: bool) -> Body:
        thread = self.draft.counter(size(tiling.threads.shape), "t")
        who = thread.high - thread if self.draft.maybe(config.REVERSALS) else thread
        body: Body = (TiledCopy(src, dst, who.expr, tiling, bounds),)
        if not is_whole:
            # If all threads take part, it never shows which of them copied an element.
            active = self.draft.input(BOOL, (thread.span,), hint="Active")
            body = (If(active.buffer[thread.expr], body),)
        return wrap([counting(thread, loop_kind(self.context, config.COPY_KINDS, thread.span, []))], body)

    def _tiling(self) -> Tiling:
        atoms = draw_modes(self.draft, self.rank, 0, config.MAX_TILED_ATOMS)
        most = min(config.MAX_TILED_THREADS, config.MAX_COPIED // (self.atom * size(atoms)))
        threads = tuple(self.choices.shuffled(draw_modes(self.draft, self.rank, 0, most)))
        extents, order = leaves(atoms), self._order(atoms)
        if self.atom > 1:
            fastest = len(leaves(atoms[: self.major]))
            extents[fastest], order[fastest] = extents[fastest] * self.atom, -1
        values = ordered(like(atoms, iter(extents)), order)
        return Tiling(self.atom, ordered(threads, self._order(threads)), values)

    def _order(self, shape: IntTree) -> list[int]:
        return self.choices.shuffled(range(len(leaves(shape))))

    def _shape(self) -> tuple[int, ...]:
        """Draw the array's shape: some tiles along each axis, of which the last may be partial."""
        threads, values = mode_sizes(self.tiling.threads.shape), mode_sizes(self.tiling.values.shape)
        room = config.MAX_TILED_ELEMENTS // (math.prod(threads) * math.prod(values))
        shape = []
        for t, v, unit in zip(threads, values, self.units, strict=True):
            tiles = min(self.choices.pick(config.TILE_COUNTS), room)
            room //= tiles
            missing = self.choices.below(t * v // unit) if self.draft.maybe(config.PARTIAL_TILES) else 0
            shape.append(tiles * t * v - missing * unit)
        return tuple(shape)

    def _place(self, batch: Term | None, is_source: bool = False) -> _Placed:
        extents, row = [*self.shape, batch.span if batch else 1], 1
        if self.atom > 1:
            row = extents.pop(self.major)
        where = arrange(self.draft, extents, row, gaps=True, broadcasts=is_source)
        *strides, step = where.strides
        if self.atom > 1:
            strides.insert(self.major, 1)
        margin = self.draft.margin(config.SHIFTS) * self.atom
        start = where.base + margin
        offset = batch * step + start if batch and step else self.context.constant(start)
        return _Placed(offset.expr, Layout(self.shape, tuple(strides)), where.size + margin)

    def _bounds(self) -> tuple[Expr, ...]:
        return tuple(
            self._bound(extent // unit, unit).expr
            for extent, unit in zip(self.shape, self.units, strict=True)
        )

    def _bound(self, units: int, unit: int) -> Term:
        ends = [unit * (units - self.choices.below(units // 2 + 1)) for _ in range(self.draft.runs)]
        return self.draft.scalar("n", ends) if self.choices.boolean() else self.context.constant(ends[0])
