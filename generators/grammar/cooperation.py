"""Phases of threads that pass data to each other through shared memory, or through fragments."""

import math
from collections.abc import Iterable, Sequence

from tilefuzz.generators import config
from tilefuzz.generators.grammar.buffers import add_inputs, add_output, add_result, allocate
from tilefuzz.generators.grammar.context import Context, Region, whole
from tilefuzz.generators.grammar.indices import load
from tilefuzz.generators.grammar.loops import Header, counting, independent, wrap
from tilefuzz.generators.grammar.statements import statements
from tilefuzz.generators.grammar.terms import Term, combine
from tilefuzz.generators.grammar.values import assign
from tilefuzz.generators.profile import Construct
from tilefuzz.ir.expressions import Scope
from tilefuzz.ir.statements import Barrier, LoopKind, Stmt


def cooperation(context: Context) -> None:
    draft, choices = context.draft, context.choices
    extents = draft.extents(choices.pick(config.TILE_RANKS))
    has_grid = draft.allows("grid") and draft.on(config.GRIDS)
    grid = [_outer_loop(context, "grid")] if has_grid else []
    has_rounds = math.prod(extents) < config.MAX_WORK and draft.on(config.ROUNDS)
    rounds = [_outer_loop(context, "range")] if has_rounds else []
    with independent(context, grid) as block:
        phases = _Phases(block, rounds, extents)
        for _ in range(choices.pick(config.PHASE_COUNTS) - 1):
            phases.produce()
        phases.finish()


def _outer_loop(context: Context, kind: LoopKind) -> Header:
    hint = "block" if kind == "grid" else "turn"
    return counting(context.draft.counter(context.choices.pick(config.OUTER_EXTENTS), f"{hint}_id"), kind)


class _Phases:
    """Each phase is a nest of its own, unless all are in one, with barriers between them."""

    def __init__(self, block: Context, rounds: Sequence[Header], extents: Sequence[int]) -> None:
        draft = self.draft = block.draft
        self.block, self.rounds, self.extents = block, rounds, extents
        # Buffers are allocated outside the rounds, so that one round overwrites what the last has read.
        self.home = block.nested()
        self.home.enter([header.variable for header in rounds])
        by_compiler = not (draft.allows("threads") and draft.allows("shared")) or draft.on(
            config.PARALLEL_PHASES
        )
        self.kind: LoopKind = "parallel" if by_compiler else "threads"
        has_barriers = not by_compiler and draft.profile.allows(Construct.BARRIERS)
        self.axes: Sequence[int] = range(len(extents))  # those that the last phase ran along
        self.common = (
            self._headers(self.axes) if has_barriers and draft.on(config.EXPLICIT_BARRIERS) else None
        )
        self.body: list[Stmt] = []
        self.last: Region | None = None

    def _headers(self, axes: Iterable[int]) -> list[Header]:
        return [counting(self.draft.counter(self.extents[axis]), self.kind) for axis in axes]

    def _next_axes(self) -> Sequence[int]:
        """Draw the axes that the next phase runs along.

        The first phase may be transposed or lack an axis, so that the next has another thread layout.
        """
        axes = range(len(self.extents))
        if self.last or self.common or len(axes) == 1 or not self.draft.on(config.RESHAPED_PHASES):
            return axes
        return self.draft.choices.pick(((0,), (1,), (1, 0)))

    def _open(self, axes: Iterable[int]) -> tuple[Context, list[Header], list[Term]]:
        headers = self.common or self._headers(axes)
        phase = self.home.nested()
        phase.regions = [region for region in phase.regions if region.tensor.buffer.scope != "local"]
        lanes = [header.variable for header in headers]
        phase.enter(lanes)
        return phase, headers, lanes

    def _close(self, phase: Context, headers: Sequence[Header], is_last: bool) -> None:
        if not self.common:
            self.body += wrap(headers, phase.body)
        else:
            self.body += [*phase.body, *([Barrier()] if self.rounds or not is_last else [])]

    def _incoming(self, phase: Context, lanes: Sequence[Term], is_copy: bool) -> Term:
        """The value that a phase starts from: an input at first, and then what the last phase left."""
        if self.last is None:
            shape = [lane.span for lane in phase.lanes]
            if not is_copy:
                add_inputs(phase, shape)
                return load(phase)
            source = self.draft.input(self.draft.data_type(), shape)
            return phase.read(source, [lane.expr for lane in phase.lanes])
        tensor, lanes = self.last.tensor, [lanes[axis] for axis in self.axes]
        is_fragment = tensor.buffer.scope == "local"
        phase.regions.append(
            Region(tensor, tuple(lane.expr for lane in lanes)) if is_fragment else whole(tensor)
        )
        if tensor.box != tuple((0, lane.high) for lane in lanes):
            return load(phase, [whole(tensor)])
        stays = is_fragment or is_copy or not self.draft.maybe(config.SHUFFLES)
        return phase.read(tensor, [(lane if stays else _neighbour(phase, lane)).expr for lane in lanes])

    def produce(self) -> None:
        draft = self.draft
        axes = self._next_axes()
        phase, headers, lanes = self._open(axes)
        is_copy = draft.maybe(config.STAGED_COPIES) and self.last is None
        first = self._incoming(phase, lanes, is_copy)
        self.axes = axes
        scope: Scope = "shared" if draft.allows("shared") else "local"
        if self.kind == "parallel" and draft.maybe(config.FRAGMENTS):
            scope = "local"
        if is_copy or scope == "local" or phase.choices.boolean():
            dtype = first.dtype if is_copy else draft.data_type()
            tensor = allocate(self.home, dtype, [lane.span for lane in lanes], scope)
            self.last = Region(tensor, tuple(lane.expr for lane in lanes), False, True)
            phase.regions.append(self.last)
        else:
            self.last = add_result(phase, self.home, scope)
        if is_copy:
            phase.write(self.last.tensor, [lane.expr for lane in lanes], first)
        else:
            assign(phase, self.last, first)
        self._close(phase, headers, is_last=False)

    def finish(self) -> None:
        draft = self.draft
        phase, headers, lanes = self._open(range(len(self.extents)))
        is_copy = draft.maybe(config.STAGED_COPIES) and draft.stores > 1
        first = self._incoming(phase, lanes, is_copy)
        if is_copy:
            output = draft.tensor(first.dtype, [lane.span for lane in phase.lanes])
            phase.write(output, [lane.expr for lane in phase.lanes], first)
        else:
            add_output(phase)
            statements(phase, depth=1, first=first)
        self._close(phase, headers, is_last=True)
        if self.common:
            body = wrap([*self.common, *self.rounds], tuple(self.body))
        else:
            body = wrap(self.rounds, tuple(self.body))
        self.block.emit(*self.home.body, *body)


def _neighbour(context: Context, lane: Term) -> Term:
    """Another thread's position: mirrored, rotated, in the same pair, or the same for many."""
    distance = context.choices.integer(1, max(1, lane.high))
    options = [
        lane.high - lane,
        (lane + distance) % lane.span,
        lane // 2,
        context.constant(distance % lane.span),
    ]
    if lane.span % 2 == 0:
        options.append(combine("^", lane, 1))
    return context.choices.pick(options)
