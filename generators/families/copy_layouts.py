"""Layout copies through hierarchical thread and value layouts, with no, reduced or full predicates."""

import math
from collections.abc import Sequence

from tilefuzz.generators import config
from tilefuzz.generators.grammar.buffers import allocate
from tilefuzz.generators.grammar.context import Context
from tilefuzz.generators.grammar.data import cast_inputs
from tilefuzz.generators.grammar.draft import Tensor
from tilefuzz.generators.grammar.layouts import Arrangement, arrange, draw_atom, draw_modes
from tilefuzz.generators.grammar.loops import counting, loop_kind, ordered_kind, wrap
from tilefuzz.generators.grammar.terms import Term, has_arithmetic
from tilefuzz.generators.grammar.tiled_copies import tiled_copies
from tilefuzz.generators.profile import Construct
from tilefuzz.ir.build import store
from tilefuzz.ir.dtypes import BOOL
from tilefuzz.ir.expressions import Expr
from tilefuzz.ir.layouts import IntTree, Layout, leaves, like, size
from tilefuzz.ir.statements import Barrier, Copy, View


def copy_layouts(context: Context) -> None:
    if context.draft.on(config.TILED_COPIES):
        tiled_copies(context)
    else:
        _LayoutCopy(context).draw()


class _LayoutCopy:
    def __init__(self, context: Context) -> None:
        draft = self.draft = context.draft
        choices = self.choices = context.choices
        self.context = context
        self.dtype, self.atom = draw_atom(draft)
        self.modes = draw_modes(draft, 1 + choices.pick(config.REST_COUNTS), 0, config.MAX_ATOMS)
        self.extents = leaves(self.modes)
        self.tile = (
            draft.counter(choices.pick(config.OUTER_EXTENTS), "tile") if draft.on(config.COPY_TILES) else None
        )
        most = config.MAX_COPIED // (self.atom * size(self.modes) * (self.tile.span if self.tile else 1))
        count = choices.pick([each for each in config.THREAD_EXTENTS if each <= most] or [1])
        factors = [each for each in range(2, count) if count % each == 0]
        first = choices.pick(factors) if factors and draft.on(config.THREAD_LAYOUTS) else count
        self.threads = [first, count // first] if first < count else [count]
        self.kind = loop_kind(context, config.COPY_KINDS, count, [])
        self.route = choices.weighted(config.COPY_ROUTES)
        if not draft.allows(self.route):
            self.route = "local"
        self.predicate = choices.weighted(config.PREDICATES) if BOOL in draft.profile.dtypes else "none"
        self._add_parameters()

    def _add_parameters(self) -> None:
        draft, choices = self.draft, self.choices
        extents = [*self.extents, *self.threads, *([self.tile.span] if self.tile else [])]
        is_same = draft.on(config.SAME_LAYOUT)
        self.reading = arrange(draft, extents, self.atom, gaps=True, broadcasts=not is_same)
        self.writing = self.reading if is_same else arrange(draft, extents, self.atom, gaps=True)
        self.limit: Term | None = None
        length = self.reading.size
        if self.predicate != "none" and choices.weighted(config.PREDICATE_SOURCES) == "bounds":
            # The tile is partial: the source ends before its last atoms.
            atoms = length // self.atom
            ends = [
                self.atom * choices.integer(max(1, atoms // 3), max(1, atoms - 1)) for _ in range(draft.runs)
            ]
            self.limit = draft.scalar("n", ends) if choices.boolean() else self.context.constant(ends[0])
            length = self.limit.high
        self.calculates = (
            has_arithmetic(self.dtype) and self.route == "local" and draft.on(config.REGISTER_ARITHMETIC)
        )
        self.clears = self.route != "direct" and (self.calculates or draft.on(config.CLEARED_REGISTERS))
        draft.main_type = self.dtype
        self.source = draft.input(self.dtype, (length,))
        if not self.calculates and (not has_arithmetic(self.dtype) or draft.on(config.SPECIAL_COPIES)):
            draft.fill(
                self.source, cast_inputs(self.dtype, self.dtype, self.dtype, exact=True, saturating=False)
            )
        self.target = draft.tensor(
            self.dtype, (length if is_same and not self.clears else self.writing.size,)
        )
        self.target.low, self.target.high = self.source.low, self.source.high
        if self.predicate != "none" and self.limit is None:
            self.masking = arrange(draft, extents, 1, gaps=False, broadcasts=True)
            self.mask = draft.input(BOOL, (self.masking.size,), hint="Mask")

    def draw(self) -> None:
        draft, tile = self.draft, self.context.nested()
        thread = draft.counter(math.prod(self.threads), "t")
        inner = tile.nested()
        if self.route == "shared":
            thread, inner = self._through_shared(tile, thread)
        else:
            self._by_one_thread(inner, thread)
        tile.emit(*wrap([counting(thread, self.kind)], inner.body))
        is_grid = draft.allows("grid") and self.choices.boolean()
        self.context.emit(
            *wrap([counting(self.tile, "grid" if is_grid else "range")] if self.tile else [], tile.body)
        )

    def _by_one_thread(self, context: Context, thread: Term) -> None:
        outer = self._coordinates(thread)
        source, target = (
            self._view(self.source, self.reading, outer),
            self._view(self.target, self.writing, outer),
        )
        predicate = self._predicate(context, outer)
        if self.route == "direct":
            context.emit(Copy(source, target, predicate))
            return
        held = arrange(self.draft, self.extents, self.atom, gaps=False)
        registers = allocate(context, self.dtype, (held.size,), "local")
        self._clear(context, registers)
        context.emit(Copy(source, self._view(registers, held, []), predicate))
        if self.calculates:
            lane = self.draft.counter(held.size)
            element = registers.buffer[lane.expr]
            context.emit(*wrap([counting(lane, "range")], (store(element, element + 1),)))
        context.emit(Copy(self._view(registers, held, []), target, None if self.clears else predicate))

    def _through_shared(self, tile: Context, thread: Term) -> tuple[Term, Context]:
        """Emit copies in which each thread writes out what another has read in.

        Returns the last loop's variable and body.
        """
        draft = self.draft
        held = arrange(draft, [*self.extents, *self.threads], self.atom, gaps=True)
        shared = allocate(tile, self.dtype, (held.size,), "shared")
        self._clear(tile, shared)
        inner, outer = tile.nested(), self._coordinates(thread)
        source = self._view(self.source, self.reading, outer)
        inner.emit(Copy(source, self._view(shared, held, outer), self._predicate(inner, outer)))
        if self.kind == "threads" and draft.profile.allows(Construct.BARRIERS) and self.choices.boolean():
            inner.emit(Barrier())
        else:
            tile.emit(*wrap([counting(thread, self.kind)], inner.body))
            inner, thread = tile.nested(), draft.counter(thread.span, "t")
        outer = self._coordinates(self.choices.pick((thread.high - thread, (thread + 1) % thread.span)))
        predicate = None if self.clears else self._predicate(inner, outer)
        inner.emit(
            Copy(self._view(shared, held, outer), self._view(self.target, self.writing, outer), predicate)
        )
        return thread, inner

    def _clear(self, context: Context, tensor: Tensor) -> None:
        if self.clears:
            lane = self.draft.counter(tensor.buffer.size)
            kind = "parallel" if tensor.buffer.scope == "shared" else ordered_kind(context, lane.span)
            context.emit(*wrap([counting(lane, kind)], (store(tensor.buffer[lane.expr], 0),)))

    def _coordinates(self, thread: Term) -> list[Term]:
        split = [thread % self.threads[0], thread // self.threads[0]] if len(self.threads) > 1 else [thread]
        return [*split, *([self.tile] if self.tile else [])]

    def _offset(self, base: int, coordinates: Sequence[Term], strides: Sequence[int]) -> Expr:
        terms = [term * stride for term, stride in zip(coordinates, strides, strict=False) if stride]
        return (sum(terms[1:], terms[0]) + base if terms else self.context.constant(base)).expr

    def _parts(self, where: Arrangement, outer: Sequence[Term]) -> tuple[Expr, tuple[IntTree, ...]]:
        """A view's offset, and the strides of its value modes."""
        values = iter(where.strides)
        strides = tuple(like(mode, values) for mode in self.modes)
        return self._offset(where.base, outer, list(values)), strides

    def _view(self, tensor: Tensor, where: Arrangement, outer: Sequence[Term]) -> View:
        offset, strides = self._parts(where, outer)
        within = 1 if self.atom > 1 else self.choices.integer(0, 1)
        return View(tensor.buffer, offset, Layout(_atoms(self.atom, self.modes), _atoms(within, strides)))

    def _predicate(self, context: Context, outer: Sequence[Term]) -> View | None:
        if self.predicate == "none":
            return None
        if self.limit is None:
            flags, (offset, strides) = self.mask, self._parts(self.masking, outer)
        else:
            where = arrange(self.draft, self.extents, 1, gaps=False)
            flags, (offset, strides) = (
                allocate(context, BOOL, (where.size,), "local", "P"),
                self._parts(where, []),
            )
            self._compare_with_limit(context, flags, where, outer, self.limit)
        if self.predicate == "reduced":
            return View(flags.buffer, offset, Layout(self.modes, strides))
        return View(
            flags.buffer, offset, Layout(_atoms(1, self.modes), _atoms(self.choices.integer(0, 1), strides))
        )

    def _compare_with_limit(
        self, context: Context, flags: Tensor, where: Arrangement, outer: Sequence[Term], limit: Term
    ) -> None:
        modes = [mode for mode, extent in enumerate(self.extents) if extent > 1]
        lanes = [self.draft.counter(self.extents[mode]) for mode in modes]
        flag = self._offset(where.base, lanes, [where.strides[mode] for mode in modes])
        strides = [
            *(self.reading.strides[mode] for mode in modes),
            *self.reading.strides[len(self.extents) :],
        ]
        is_inside = self._offset(self.reading.base, [*lanes, *outer], strides) < limit.expr
        context.emit(
            *wrap([counting(lane, "unrolled") for lane in lanes], (store(flags.buffer[flag], is_inside),))
        )


def _atoms(first: int, modes: tuple[IntTree, ...]) -> IntTree:
    """Build the tree `((first, REST_V), REST...)` from `(REST_V, REST...)`."""
    return ((first, modes[0]), *modes[1:])
