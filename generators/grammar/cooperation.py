"""Phases of threads that pass data to each other through shared memory, or through fragments."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

from tilefuzz.generators import config, control_config
from tilefuzz.generators.grammar.buffers import add_inputs, add_output, add_result, allocate
from tilefuzz.generators.grammar.context import Context, Region, whole
from tilefuzz.generators.grammar.control import draw_jump
from tilefuzz.generators.grammar.guards import guard
from tilefuzz.generators.grammar.indices import load
from tilefuzz.generators.grammar.loops import Header, counting, independent, wrap
from tilefuzz.generators.grammar.statements import statements
from tilefuzz.generators.grammar.terms import Term, combine, limits
from tilefuzz.generators.grammar.values import assign, converted, put
from tilefuzz.generators.grammar.warps import exchanged, wants_warps
from tilefuzz.generators.profile import Construct
from tilefuzz.ir.build import bind
from tilefuzz.ir.expressions import Expr, Scope, Var
from tilefuzz.ir.features import Feature
from tilefuzz.ir.statements import Barrier, Body, Break, Continue, If, Let, LoopKind
from tilefuzz.ir.walk import buffers_read, substitute


def cooperation(context: Context) -> None:
    draft, choices = context.draft, context.choices
    extents = draft.extents(choices.pick(config.TILE_RANKS))
    has_warps = draft.allows("shared") and wants_warps(context, control_config.WARPS_IN_PHASES)
    if has_warps:
        extents = (choices.pick(control_config.WARP_THREADS),)
    has_grid = draft.allows("grid") and draft.on(config.GRIDS)
    grid = [_outer_loop(context, "grid")] if has_grid else []
    has_rounds = math.prod(extents) < config.MAX_WORK and draft.on(config.ROUNDS)
    rounds = [_outer_loop(context, "range")] if has_rounds else []
    with independent(context, grid) as block:
        phases = _Phases(block, rounds, extents, has_warps)
        for _ in range(choices.pick(config.PHASE_COUNTS) - 1):
            phases.produce()
            phases.between()
        phases.finish()


def _outer_loop(context: Context, kind: LoopKind) -> Header:
    hint = "block" if kind == "grid" else "turn"
    return counting(context.draft.counter(context.choices.pick(config.OUTER_EXTENTS), f"{hint}_id"), kind)


class _Phases:
    """Each phase is a nest of its own, unless all are in one, with barriers between them."""

    def __init__(
        self, block: Context, rounds: Sequence[Header], extents: Sequence[int], has_warps: bool
    ) -> None:
        draft = self.draft = block.draft
        self.block, self.rounds, self.extents, self.has_warps = block, rounds, extents, has_warps
        # Buffers are allocated outside the rounds, so that one round overwrites what the last has read.
        self.home = block.nested()
        self.home.enter([header.variable for header in rounds])
        has_threads = draft.allows("threads") and draft.allows("shared")
        by_compiler = not has_threads or (not has_warps and draft.on(config.PARALLEL_PHASES))
        self.kind: LoopKind = "parallel" if by_compiler else "threads"
        has_barriers = not by_compiler and draft.profile.allows(Construct.BARRIERS)
        self.axes: Sequence[int] = range(len(extents))  # those that the last phase ran along
        self.common = (
            self._headers(self.axes) if has_barriers and draft.on(config.EXPLICIT_BARRIERS) else None
        )
        # The body of a round. All threads agree on what is drawn in it between the phases.
        self.round = self.home.nested()
        self.round.regions = [each for each in self.round.regions if each.tensor.buffer.scope != "local"]
        self.round.jumps = (Break, Continue) if rounds else ()
        # The position from which the rest of a round is under a guard, and the guard's condition.
        self.guards: list[tuple[int, Expr]] = []
        self.spanning: list[Term] = []
        self.last: Region | None = None
        self.last_lanes: Sequence[Term] = ()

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

    def _closed(self, phase: Context, headers: Sequence[Header], is_last: bool = False) -> Body:
        if not self.common:
            return wrap(headers, phase.body)
        return (*phase.body, *([Barrier()] if self.rounds or not is_last else []))

    def _span(self, context: Context, term: Term) -> Term:
        """Bind a value for a later phase to use."""
        bound = replace(term, expr=Var(self.draft.letter("binding"), term.dtype))
        context.emit(Let(bound.var, term.expr))
        self.spanning.append(bound)
        return bound

    def _first(self, phase: Context, lanes: Sequence[Term], is_copy: bool) -> Term:
        """Give what comes in, with what earlier bindings and other threads of the warp add to it."""
        first = self._incoming(phase, lanes, is_copy)
        if is_copy:
            return first
        if self.spanning and phase.choices.boolean():
            first = _joined(phase, first, self.spanning.pop())
        if self.common and self.draft.maybe(control_config.SPANNING_BINDINGS):
            first = self._span(phase, first)
        if self.has_warps and phase.choices.boolean():
            first = exchanged(phase, first, self.home.nested())
        return first

    def _settle(self, read: Expr) -> None:
        """Keep the next phase from overwriting what all threads read. Between two nests the compiler does."""
        if self.common and any(buffer.scope == "shared" for buffer in buffers_read(read)):
            self.round.emit(Barrier())

    def _condition(self, uniform: Context) -> Expr:
        condition = guard(uniform).condition
        if not (self.common and buffers_read(condition)):
            return condition
        self.round.emit(held := bind(self.draft.letter("binding"), condition))
        self._settle(condition)
        return held.var

    def between(self) -> None:
        """Emit what may stand between two phases: a binding, a jump, a revision, and a guard on the rest."""
        draft, last, uniform = self.draft, self.last, self.round.nested()
        assert last is not None
        if last.tensor.buffer.scope == "shared":
            uniform.regions.append(whole(last.tensor))
        if uniform.sources and draft.maybe(control_config.SPANNING_BINDINGS):
            self._span(self.round, element := load(uniform))
            self._settle(element.expr)
        if uniform.jumps and draft.wants(control_config.PHASE_JUMPS, Feature.JUMPS):
            self.round.emit(If(self._condition(uniform), (draw_jump(uniform),)))
        if draft.maybe(control_config.REVISIONS):
            if draft.maybe(control_config.GUARDED_REVISIONS):
                condition, then = self._condition(uniform), self._revision(last)
                self.round.emit(If(condition, then, self._revision(last) if draft.maybe(config.ELSE) else ()))
            else:
                self.round.emit(*self._revision(last))
        if draft.maybe(control_config.GUARDED_PHASES):
            condition = self._condition(uniform)
            self.guards.append((len(self.round.statements), condition))

    def _revision(self, last: Region) -> Body:
        """Give a phase in which each thread updates the element that it wrote."""
        phase, headers, lanes = self._open(self.axes)
        renamed = {old.var: new.expr for old, new in zip(self.last_lanes, lanes, strict=True)}
        indices = [substitute(index, renamed) for index in last.indices if index is not None]
        own = phase.read(last.tensor, indices)
        add_inputs(phase, [lane.span for lane in phase.lanes])
        put(phase, last.tensor, indices, _joined(phase, own, load(phase)))
        return self._closed(phase, headers)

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
        first = self._first(phase, lanes, is_copy)
        self.axes, self.last_lanes = axes, lanes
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
        self.round.emit(*self._closed(phase, headers))

    def finish(self) -> None:
        draft = self.draft
        phase, headers, lanes = self._open(range(len(self.extents)))
        is_copy = draft.maybe(config.STAGED_COPIES) and draft.stores > 1 and not self.spanning
        first = self._first(phase, lanes, is_copy)
        for earlier in self.spanning:
            first = first if earlier is first else _joined(phase, first, earlier)
        if is_copy:
            output = draft.tensor(first.dtype, [lane.span for lane in phase.lanes])
            phase.write(output, [lane.expr for lane in phase.lanes], first)
        else:
            add_output(phase)
            phase.jumps = () if self.common else (Continue,)
            statements(phase, depth=1, first=first)
        body = (*self.round.body, *self._closed(phase, headers, is_last=True))
        for position, condition in reversed(self.guards):
            body = (*body[:position], If(condition, body[position:]))
        self.block.emit(*self.home.body, *wrap([*(self.common or ()), *self.rounds], body))


def _joined(context: Context, first: Term, second: Term) -> Term:
    """Combine two values, so that a wrong one of either shows."""
    dtype = context.draft.arithmetic_type(first.dtype)
    low, high = limits(dtype)
    left, right = (converted(context, term, dtype, (-(-low // 2), high // 2)) for term in (first, second))
    return left + right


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
