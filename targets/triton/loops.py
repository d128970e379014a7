"""Write the loops whose iterations take turns."""

import math
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import replace

from tilefuzz.ir.dtypes import I32
from tilefuzz.ir.expressions import Binary, Const, Dot, Expr, Var
from tilefuzz.ir.statements import (
    Body,
    For,
    While,
)
from tilefuzz.ir.walk import buffers_read, find
from tilefuzz.targets.outside.accesses import accesses
from tilefuzz.targets.outside.loops import constant_trips, counts_from_zero
from tilefuzz.targets.outside.writer import indent
from tilefuzz.targets.triton import values
from tilefuzz.targets.triton.accesses import divisor_of
from tilefuzz.targets.triton.addresses import MODEST
from tilefuzz.targets.triton.barriers import loop_carried
from tilefuzz.targets.triton.memory import MemoryWriter
from tilefuzz.targets.triton.values import Value, call, infix, where
from tilefuzz.transforms.intervals import loop_interval

# This keeps the time of a compile within bounds.
MAX_UNROLLED = 16


class LoopWriter(MemoryWriter):
    @abstractmethod
    def body(self, body: Body) -> None:
        """Write statements."""

    @contextmanager
    def suite(self, header: str) -> Iterator[None]:
        outer, self.lines = self.lines, []
        yield
        self.lines = [*outer, header, *indent(self.lines or ["pass"])]

    def let(self, var: Var, expr: Expr) -> None:
        value = self.expr(expr)
        self.bind(var, value if value.literal else self.assigned(self.identifier(var), value), expr)
        self.divisors[var] = divisor_of(expr, self.divisors) if var.dtype.is_integer else 1
        self.definitions[var] = var if buffers_read(expr) else expr

    def state_range(self, var: Var) -> None:
        """Say what an integer can hold, where no lane is open and so its range holds without a condition."""
        known, name = self.ranges[var], self.variables[var].text
        if known.size and not self.axes and not self.guards:
            self.lines += self.facts(f"{name} >= {known.low}", f"{name} <= {known.high}")

    def ordered(self, loop: For) -> None:
        loop = self.with_fixed_bounds(loop)
        if self._fits_range(loop) and (counts_from_zero(loop) or not self.style.count_trips):
            with self.serial(loop):
                self.body(loop.body)
        else:
            self._counted(loop)

    def _fits_range(self, loop: For) -> bool:
        """Tell whether `range` can take a loop's bounds.

        Bounds have to be scalars, and a run-time step positive (compiler/code_generator.py, `visit_For`).

        A mask is no branch: a loop under it runs even if no lane is enabled, whatever its bounds are.
        """
        bounds = (loop.start, loop.stop, loop.step)
        if values.axes_of(map(self.expr, bounds)):
            return False
        is_directed = (
            loop.step.value != 0 if isinstance(loop.step, Const) else self.interval(loop.step).low > 0
        )
        return is_directed and (not self.guards or all(self.interval(each).within(MODEST) for each in bounds))

    def with_fixed_bounds(self, loop: For) -> For:
        return replace(
            loop,
            start=self.bound_once(loop.start),
            stop=self.bound_once(loop.stop),
            step=self.bound_once(loop.step),
        )

    def bound_once(self, bound: Expr) -> Expr:
        if isinstance(bound, Const | Var):
            return bound
        return self.placeholder(self.assigned(self.fresh("bound"), values.typed(self.expr(bound))), bound)

    @contextmanager
    def serial(self, loop: For, restated: For | None = None) -> Iterator[None]:
        """Open a loop whose bounds all lanes share, perhaps to count the trips of `restated`."""
        start, stop, step = (self.expr(bound) for bound in (loop.start, loop.stop, loop.step))
        # The widest bound gives the variable its type.
        bounds = [start.text, values.argument(stop).text, *([step.text] if step.text != "1" else [])]
        name, trips = self.name(loop.var.name), constant_trips(loop) if loop.kind == "unrolled" else None
        is_unrolled = bool(trips and trips <= MAX_UNROLLED)
        is_static = is_unrolled and self.choice("static_range", loop.var.name)
        if is_static:
            header = (
                f"{name}_number in tl.static_range({', '.join(each.text for each in (start, stop, step))})"
            )
        else:
            hints = [f"loop_unroll_factor={trips}"] if is_unrolled else self._hints(loop)
            header = f"{name} in {'tl.' * bool(hints)}range({', '.join(bounds + hints)})"
        self.variables[loop.var], self.ranges[loop.var] = Value(name), loop_interval(loop, self.ranges)
        self.divisors[loop.var] = math.gcd(
            *(divisor_of(each, self.divisors) for each in (loop.start, loop.step))
        )
        increments = self.start_pointers(loop) if self.style.of("advance", loop.var.name) else []
        with (
            self.barriers.loop(loop_carried(restated or loop)),
            self.suite(f"for {header}:"),
        ):
            if is_static:
                # The counter is a bare number.
                self.assigned(name, values.typed(Value(f"{name}_number", literal=loop.var.dtype)))
            self.state_range(loop.var)
            yield
            self.lines += increments
        self.drop_pointers(loop)

    def _hints(self, loop: For) -> list[str]:
        """Give the keywords of `tl.range` that ask for a way to run a loop."""
        hints = [] if loop.stages is None else [f"num_stages={loop.stages}"]
        if (factor := self.choice("loop_unroll_factor", loop.var.name)) != 1:
            hints.append(f"loop_unroll_factor={factor}")
        switches = ["disable_licm", *["disallow_acc_multi_buffer"] * bool(find(loop.body, Dot))]
        hints += [f"{key}=True" for key in switches if self.choice(key, loop.var.name)]
        # A loop may have been restated, but has kept its body.
        return hints + [
            f"{key}=True"
            for key, loops in self.hinted.items()
            if any(each.body == loop.body for each in loops)
        ]

    def while_loop(self, loop: While) -> None:
        """Write a `while` loop. If lanes can disagree, it goes on while any does, with the others masked."""
        before = len(self.lines)
        condition = values.typed(self.expr(loop.condition))
        is_masked = bool(condition.axes or self.guards)
        is_bare = not is_masked and len(self.lines) == before
        enabled = values.conjunction([*filter(None, [self.mask(condition)]), condition])
        going = condition if is_bare else self.assigned(self.fresh("going"), enabled or condition)
        test = f"{call('max', values.converted(going, I32)).text} > 0" if going.axes else going.text
        if self.choice("disable_licm"):
            test = f"tl.condition({test}, disable_licm=True)"
        with (
            self.barriers.loop(accesses(loop)),
            self.suite(f"while {test}:"),
            self.guarded(going) if is_masked else nullcontext(),
        ):
            self.body(loop.body)
            if not is_bare:
                again = values.typed(self.expr(loop.condition))
                self.assigned(going.text, infix("&", going, again) if is_masked else again)

    def _counted(self, loop: For) -> None:
        """Count up to the most trips of any enabled lane, and mask the lanes that have finished."""
        span = trip_count(loop)
        trips = self.assigned(self.fresh("trips"), values.typed(self.expr(span)))
        mask = self.mask(trips)
        most = where(mask, trips, self.expr(span.like(0))) if mask else trips
        most = Value(call("max", most).text) if most.axes else most
        trip = trip_counter(loop)
        stop = self.placeholder(most, span)
        counting = For(trip, trip.like(0), stop, trip.like(1), "range", loop.body, loop.stages)
        with self.serial(counting, None if trips.axes else loop), ExitStack() as stack:
            if trips.axes:
                stack.enter_context(self.guarded(self.named("mask", infix("<", self.expr(trip), trips))))
            self.let(loop.var, induction_value(loop, trip))
            self.body(loop.body)


def trip_counter(loop: For) -> Var:
    return Var(f"{loop.var.name} turn", loop.var.dtype)


def trip_count(loop: For) -> Expr:
    """Give an expression for how often the loop runs. A number below 0 stands for never."""
    if (trips := constant_trips(loop)) is not None:
        return loop.var.like(min(trips, loop.var.dtype.max))
    if not isinstance(loop.step, Const):
        return -((loop.start - loop.stop) // loop.step)
    span, step = loop.stop - loop.start, loop.step.value
    return span if step == 1 else Binary("truncdiv", span + (step - math.copysign(1, step)), loop.step)


def induction_value(loop: For, trip: Var) -> Expr:
    """Give the value of the loop's variable after `trip` trips."""
    scaled = trip if loop.step == trip.like(1) else trip * loop.step
    return scaled if loop.start == trip.like(0) else loop.start + scaled
