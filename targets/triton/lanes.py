"""Write the loops whose iterations run at the same time, as blocks of lanes or as programs."""

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from itertools import takewhile
from operator import is_not

from tilefuzz.ir.build import convert
from tilefuzz.ir.case import Case
from tilefuzz.ir.dtypes import I32, DType
from tilefuzz.ir.expressions import Binary, Const, Expr, Var
from tilefuzz.ir.shapes import has_tiles
from tilefuzz.ir.statements import (
    Barrier,
    Body,
    For,
    If,
    Let,
    Stmt,
    Store,
)
from tilefuzz.ir.walk import find
from tilefuzz.targets.outside.errors import UnsupportedError
from tilefuzz.targets.outside.loops import constant_trips, counts_from_zero
from tilefuzz.targets.triton import tiles, values
from tilefuzz.targets.triton.addresses import MODEST
from tilefuzz.targets.triton.launches import MAX_GRID, PERSISTENT, launched_nest
from tilefuzz.targets.triton.loops import LoopWriter, induction_value, trip_count, trip_counter
from tilefuzz.targets.triton.reductions import Reduction, reduction_of
from tilefuzz.targets.triton.style import Style
from tilefuzz.targets.triton.values import Axis, Value, infix, where
from tilefuzz.transforms.intervals import Interval, loop_interval

# These keep the time of a compile within bounds.
MAX_RANK = 3
MAX_LANES = 2048
# The rows of programs that `tl.swizzle2d` groups.
_GROUP_ROWS = 2


class LaneWriter(LoopWriter):
    def __init__(self, case: Case, style: Style) -> None:
        super().__init__(case, style)
        # Programs cannot wait for each other, so they share out only a loop that is the whole kernel.
        self.grid_candidate: Stmt | None = None

    def as_reduction(self, loop: For) -> Reduction | None:
        found = reduction_of(loop) if self.style.reductions else None
        return found if found and found.trips <= self._max_axis_size() else None

    def _max_axis_size(self) -> int:
        """The most lanes that a new axis may have."""
        return MAX_LANES // math.prod(axis.size for axis in self.axes) if len(self.axes) < MAX_RANK else 1

    def independent(self, loop: For) -> None:
        can_use_grid = loop is self.grid_candidate
        if can_use_grid and (nest := launched_nest(loop)):
            self._launch(nest)
            return
        if loop.kind == "grid" and has_tiles(loop.body):
            self.ordered(loop)
            return
        loop = self._from_zero(self.with_fixed_bounds(loop))
        trips = constant_trips(loop)
        most = max(self.interval(loop.stop).high, 1)
        waits = loop.kind == "threads" and bool(find(loop.body, Barrier))
        size = min(_power_of_two(most), self._max_axis_size(), MAX_LANES if waits else self.style.block)
        if waits and size < most:
            raise UnsupportedError(f"threads that meet at a barrier do not fit {MAX_LANES} lanes")
        if size >= most:
            with self._lanes(loop, size):
                self.body(loop.body)
        elif can_use_grid and trips:
            with (
                self._programs([-(-trips // size)]) as programs,
                self._lanes(loop, size, convert(next(programs), loop.var.dtype) * size),
            ):
                self.body(loop.body)
        elif size > 1 and most <= MODEST.high and not self.expr(loop.stop).axes:
            first = Var(f"{loop.var.name} first", loop.var.dtype)
            with (
                self.serial(replace(loop, var=first, step=first.like(size))),
                self._lanes(loop, size, first),
            ):
                self.body(loop.body)
        else:
            self.body((replace(loop, kind="range"),))

    def _from_zero(self, loop: For) -> For:
        """Make a loop count from 0. Lanes come from `tl.arange`, which has no step and a constant start."""
        if counts_from_zero(loop):
            return loop
        trip = trip_counter(loop)
        body = (Let(loop.var, induction_value(loop, trip)), *loop.body)
        return For(trip, trip.like(0), self.bound_once(trip_count(loop)), trip.like(1), loop.kind, body)

    def _launch(self, nest: Sequence[For]) -> None:
        """Give each iteration of a nest of loops that is the whole kernel to a program."""
        with self._programs([constant_trips(loop) or 0 for loop in nest]) as programs:
            for loop, inner in zip(nest, [*nest[1:], None], strict=True):
                self.let(loop.var, convert(next(programs), loop.var.dtype))
                self.body(tuple(takewhile(partial(is_not, inner), loop.body)))

    @contextmanager
    def _programs(self, counts: Sequence[int]) -> Iterator[Iterator[Var]]:
        """Open the launch grid, and give each program's position along so many axes.

        A persistent kernel has fewer programs, which loop over the positions.
        """
        how, total, self.grid_candidate = self.choice("launch"), math.prod(counts), None
        is_persistent = how in PERSISTENT
        self.grid += counts if how == "programs" else [max(total // 2, 1) if is_persistent else total]
        if any(count > most for count, most in zip(self.grid, MAX_GRID, strict=False)):
            raise UnsupportedError(f"a launch grid has no room for {self.grid} programs")
        positions = [tiles.function("program_id", axis) for axis in range(len(counts))]
        with ExitStack() as stack:
            if is_persistent:
                positions[0], flatten = Value(self.fresh("tile")), ", flatten=True" * (how == "flattened")
                turns = f"tl.range(tl.program_id(0), {total}, tl.num_programs(0){flatten})"
                stack.enter_context(self.suite(f"for {positions[0].text} in {turns}:"))
            if how != "programs" and len(counts) > 1:
                positions = self._unravelled(self.named("pid", positions[0]), counts, how == "grouped")
            yield map(self._program, positions, counts)

    def _unravelled(self, flat: Value, counts: Sequence[int], is_grouped: bool) -> list[Value]:
        """Turn a program's number into positions, which `tl.swizzle2d` may put in another order."""
        texts = [f"{flat.text} // {math.prod(counts[n + 1 :])} % {count}" for n, count in enumerate(counts)]
        if is_grouped:
            pair = self.named("grouped", tiles.function("swizzle2d", *texts[:2], *counts[:2], _GROUP_ROWS))
            texts[:2] = (f"{pair.text}[{n}]" for n in range(2))
        return list(map(Value, texts))

    def _program(self, position: Value, count: int) -> Var:
        program = self.placeholder(self.assigned(self.fresh("pid"), position), Const(0))
        self.ranges[program] = Interval(0, count - 1)
        self.state_range(program)
        self.positions.append((program, count))
        return program

    @contextmanager
    def _lanes(self, loop: For, size: int, first: Expr | None = None) -> Iterator[Axis]:
        """Open an axis for `size` iterations, from `first` on, of a loop that counts from 0."""
        axis = Axis(len(self.axes), size)
        self.paddings[axis] = None
        position = self.placeholder(Value(f"tl.arange(0, {size})", (axis,)), Const(0))
        lane = convert(position, loop.var.dtype)
        self.let(loop.var, lane if first is None else first + lane)
        self.ranges[loop.var] = loop_interval(loop, self.ranges)
        self.positions.append((position, size))
        trips = constant_trips(loop)
        with ExitStack() as stack:
            if not trips or trips % size:
                mask = self.named("mask", self.expr(loop.var < loop.stop))
                if trips:
                    self.paddings[axis] = mask
                else:
                    stack.enter_context(self.guarded(mask))
            yield axis
        self.positions.pop()
        del self.paddings[axis]

    def reduction(self, loop: For, reduction: Reduction, is_first: bool) -> None:
        """Write a loop as one reduction. If it `is_first`, the total has nothing in it yet."""
        total, trips, counts = reduction.total, reduction.trips, counts_from_zero(loop)
        trip = loop.var if counts else trip_counter(loop)
        counting = For(trip, trip.like(0), trip.like(trips), trip.like(1), "parallel", ())
        outer = len(self.guards)
        with self._lanes(counting, _power_of_two(trips)) as axis, ExitStack() as stack:
            if not counts:
                self.let(loop.var, induction_value(loop, trip))
            for condition in reduction.conditions:
                stack.enter_context(self.guarded(self.named("mask", self.expr(condition))))
            terms = self.expr(reduction.term)
            mask = values.conjunction([*filter(None, [self.paddings[axis]]), *self.guards[outer:]])
            if mask:
                terms = where(mask, terms, self.expr(reduction.identity))
            result = self._reduced_along(reduction.op, terms, axis, total.dtype)
        result = self.named("total", result)
        gathered = self.placeholder(result, total)
        update = gathered if is_first else Binary(reduction.op, total, gathered)
        body: Body = (Store(total.buffer, total.indices, update),)
        if mask and reduction.conditions and not is_first:
            # Where no term is enabled, the total must not even be read.
            most = self._reduced_along("max", values.converted(mask, I32), axis, I32)
            some = infix(">", most, self.expr(Const(0)))
            body = (If(self.placeholder(some, reduction.conditions[0]), body),)
        self.body(body)

    def _reduced_along(self, op: str, value: Value, axis: Axis, dtype: DType) -> Value:
        axes = tuple(sorted({*value.axes, axis}))
        shape = tuple(each.size for each in axes)
        total = self.reduced(op, values.broadcast(value, axes), shape, axes.index(axis), dtype)
        return Value(total.text, tuple(each for each in axes if each != axis))


def _power_of_two(least: int) -> int:
    return 1 << (least - 1).bit_length()
