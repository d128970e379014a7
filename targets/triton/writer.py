"""Write a case as a Triton kernel: independent loops become blocks of lanes, and guards become masks."""

import math
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import assert_never

from tilefuzz.ir.build import convert
from tilefuzz.ir.case import Case
from tilefuzz.ir.dtypes import BOOL, E5M2, F32, I32, Number
from tilefuzz.ir.expressions import Binary, Buffer, Const, Expr, Var
from tilefuzz.ir.inputs import arguments_of
from tilefuzz.ir.shapes import has_tiles
from tilefuzz.ir.statements import (
    ORDERED_LOOPS,
    Alias,
    Alloc,
    Atomic,
    Barrier,
    Block,
    Body,
    ClippedStore,
    Copy,
    For,
    If,
    Let,
    Stmt,
    Store,
    TiledCopy,
    Transfer,
)
from tilefuzz.ir.walk import buffers_read, find
from tilefuzz.targets.outside.errors import UnsupportedError
from tilefuzz.targets.outside.loops import constant_trips, counts_from_zero
from tilefuzz.targets.outside.writer import indent
from tilefuzz.targets.triton import tiles, values
from tilefuzz.targets.triton.barriers import loop_carried
from tilefuzz.targets.triton.descriptors import Descriptor
from tilefuzz.targets.triton.memory import MODEST, MemoryWriter
from tilefuzz.targets.triton.reductions import FUNCTIONS, Reduction, needless_starts, reduction_of
from tilefuzz.targets.triton.style import Style
from tilefuzz.targets.triton.values import Axis, Value, call, infix, triton_type, where
from tilefuzz.transforms.intervals import Interval, loop_interval
from tilefuzz.transforms.lower_blocks import lower_blocks

# These keep the time of a compile within bounds.
MAX_RANK = 3
MAX_LANES = 2048
MAX_UNROLLED = 16
# The most blocks along each axis of a CUDA grid.
MAX_GRID = (2**31 - 1, 65535, 65535)


@dataclass(frozen=True)
class Script:
    """`kernel` takes the case's parameters, a workspace for each of `scratch`, and `descriptors`.

    `function` has its text, after that of the functions that it calls.
    """

    function: str
    identifiers: dict[str, str]
    scratch: tuple[Buffer, ...]
    descriptors: dict[str, Descriptor]
    grid: tuple[int, ...]
    imports: tuple[str, ...] = ("import triton", "import triton.language as tl")

    @property
    def text(self) -> str:
        return "\n".join([*self.imports, "", "", self.function, ""])


def write(case: Case, style: Style) -> Script:
    """Write a case in Triton, or raise `UnsupportedError`."""
    return script_of(case, Writer(case, style))


def script_of(case: Case, writer: "Writer") -> Script:
    """Write a case with a new writer, which may be of a subclass."""
    if case.schedule:
        raise UnsupportedError("Triton has no schedule steps")
    identifiers = {parameter.name: writer.name(parameter.name) for parameter in case.kernel.params}
    runs = [arguments_of(case.kernel, run) for run in case.inputs]
    for scalar in case.kernel.scalars:
        writer.scalar(scalar, [arguments[scalar.name].item() for arguments in runs])
    writer.kernel(lower_blocks(case.kernel).body)
    parameters = [
        *identifiers.values(),
        *(buffer.name for buffer in writer.scratch),
        *writer.host_descriptors,
    ]
    kernel = _function(f"kernel({', '.join(parameters)})", writer.prologue + writer.lines or ["pass"])
    called = [
        _function(f"{name}(a, b)", [f"return {result}"])
        for name, result in tiles.COMBINERS.values()
        if re.search(rf"\b{name}\b", kernel)
    ]
    text, grid = "\n\n\n".join([*called, kernel]), tuple(writer.grid or [1])
    return Script(text, identifiers, tuple(writer.scratch), writer.host_descriptors, grid)


def _function(signature: str, lines: list[str]) -> str:
    return "\n".join(["@triton.jit", f"def {signature}:", *indent(lines)])


class Writer(MemoryWriter):
    """Writes statements. Gluon's writer overrides public methods, and then gives each tensor a layout."""

    def __init__(self, case: Case, style: Style) -> None:
        super().__init__(case, style)
        self.grid: list[int] = []
        self._grid_candidate: Stmt | None = None

    def scalar(self, scalar: Var, numbers: list[Number]) -> None:
        """Bind a scalar parameter with its own type.

        A launch passes an i32 or an f32 where it can, and makes a constant of an integer that is 1.

        Bare constants follow Python's rules (triton-semantics.rst), so such a scalar gets its type back too.
        """
        name = self.name(scalar.name)
        self.variables[scalar] = Value(name)
        if scalar.dtype is E5M2 and any(map(math.isinf, numbers)):
            # The cast from the f32 that is passed would saturate.
            raise UnsupportedError("a launch cannot pass an infinite e5m2")
        if scalar.dtype.is_integer:
            self.ranges[scalar] = Interval.around(*map(int, numbers))
        if scalar.dtype not in (BOOL, F32, I32) or (scalar.dtype is I32 and 1 in numbers):
            self.lines.append(f"{name} = tl.cast({name}, {triton_type(scalar.dtype)})")

    def kernel(self, body: Body) -> None:
        """Write the kernel's body.

        Programs cannot wait for each other, so they share out only a loop that is the whole kernel.
        """
        self._grid_candidate = _only_work(body)
        self._body(body)

    def _body(self, body: Body) -> None:
        starts = needless_starts(body, self._as_reduction)
        for position, stmt in enumerate(body):
            match stmt:
                case Store() if position in starts.values():
                    pass
                case Store() | ClippedStore():
                    self.store(stmt)
                case Atomic():
                    self.atomic(stmt)
                case Let(var, value):
                    self._let(var, value)
                case Alloc(buffer):
                    self.alloc(buffer, body[position + 1 :])
                case If():
                    self._if(stmt)
                case For() if found := self._as_reduction(stmt):
                    self._reduction(stmt, found, is_first=position in starts)
                case For(kind=kind):
                    (self._ordered if kind in ORDERED_LOOPS else self._independent)(stmt)
                case Barrier():
                    pass  # Lanes move in step, and accesses get the barriers that they need.
                case Block() | Copy() | TiledCopy() | Alias() | Transfer():
                    raise UnsupportedError(f"Triton has no {type(stmt).__name__.lower()} statement")
                case _:
                    assert_never(stmt)

    @contextmanager
    def _suite(self, header: str) -> Iterator[None]:
        outer, self.lines = self.lines, []
        yield
        self.lines = [*outer, header, *indent(self.lines or ["pass"])]

    def _let(self, var: Var, expr: Expr) -> None:
        value = self.expr(expr)
        self.bind(var, value if value.literal else self.assigned(self.identifier(var), value), expr)

    def _if(self, stmt: If) -> None:
        condition = self.expr(stmt.condition)
        if condition.axes:
            # A register could change under the first branch.
            mask = self.assigned(self.fresh("mask"), condition)
            for guard, body in ((mask, stmt.then), (values.prefix("~", mask), stmt.otherwise)):
                with self.guarded(guard):
                    self._body(body)
            return
        arms = (f"if {condition.text}:", stmt.then), ("else:", stmt.otherwise)
        for header, body in self.barriers.branches(*arms):
            if body or header != "else:":
                with self._suite(header):
                    self._body(body)

    def _as_reduction(self, loop: For) -> Reduction | None:
        found = reduction_of(loop) if self.style.reductions else None
        return found if found and found.trips <= self._max_axis_size() else None

    def _ordered(self, loop: For) -> None:
        loop = self._with_fixed_bounds(loop)
        if self._fits_range(loop) and (counts_from_zero(loop) or not self.style.count_trips):
            with self._serial(loop):
                self._body(loop.body)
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

    def _with_fixed_bounds(self, loop: For) -> For:
        return replace(
            loop,
            start=self._bound_once(loop.start),
            stop=self._bound_once(loop.stop),
            step=self._bound_once(loop.step),
        )

    def _bound_once(self, bound: Expr) -> Expr:
        if isinstance(bound, Const | Var):
            return bound
        return self.placeholder(self.assigned(self.fresh("bound"), values.typed(self.expr(bound))), bound)

    @contextmanager
    def _serial(self, loop: For, restated: For | None = None) -> Iterator[None]:
        """Open a loop whose bounds all lanes share, perhaps to count the trips of `restated`."""
        start, stop, step = (self.expr(bound) for bound in (loop.start, loop.stop, loop.step))
        # The widest bound gives the variable its type.
        bounds = [start.text, values.argument(stop).text, *([step.text] if step.text != "1" else [])]
        trips = constant_trips(loop) if loop.kind == "unrolled" else None
        if trips and trips <= MAX_UNROLLED:
            header = f"tl.range({', '.join(bounds)}, loop_unroll_factor={trips})"
        else:
            hints = self._hints(loop)
            header = f"{'tl.' * bool(hints)}range({', '.join(bounds + hints)})"
        counter = self.variables[loop.var] = Value(self.name(loop.var.name))
        self.ranges[loop.var] = loop_interval(loop, self.ranges)
        increments = self.start_pointers(loop) if self.style.of("advance", loop.var.name) else []
        with (
            self.barriers.loop(loop_carried(restated or loop)),
            self._suite(f"for {counter.text} in {header}:"),
        ):
            yield
            self.lines += increments
        self.drop_pointers(loop)

    def _hints(self, loop: For) -> list[str]:
        """Give the keywords of `tl.range` that ask for a way to run a loop."""
        hints = [] if loop.stages is None else [f"num_stages={loop.stages}"]
        # A loop may have been restated, but has kept its body.
        return hints + [
            f"{key}=True"
            for key, loops in self.hinted.items()
            if any(each.body == loop.body for each in loops)
        ]

    def _counted(self, loop: For) -> None:
        """Count up to the most trips of any enabled lane, and mask the lanes that have finished."""
        span = _trips(loop)
        trips = self.assigned(self.fresh("trips"), values.typed(self.expr(span)))
        mask = self.mask(trips)
        most = where(mask, trips, self.expr(span.like(0))) if mask else trips
        most = Value(call("max", most).text) if most.axes else most
        trip = _trip_counter(loop)
        stop = self.placeholder(most, span)
        counting = For(trip, trip.like(0), stop, trip.like(1), "range", loop.body, loop.stages)
        with self._serial(counting, None if trips.axes else loop), ExitStack() as stack:
            if trips.axes:
                stack.enter_context(self.guarded(self.named("mask", infix("<", self.expr(trip), trips))))
            self._let(loop.var, _induction_value(loop, trip))
            self._body(loop.body)

    def _max_axis_size(self) -> int:
        """The most lanes that a new axis may have."""
        return MAX_LANES // math.prod(axis.size for axis in self.axes) if len(self.axes) < MAX_RANK else 1

    def _independent(self, loop: For) -> None:
        can_use_grid = loop is self._grid_candidate
        if loop.kind == "grid" and has_tiles(loop.body):
            self._grid_of_tiles(loop)
            return
        loop = self._from_zero(self._with_fixed_bounds(loop))
        trips = constant_trips(loop)
        most = max(self.interval(loop.stop).high, 1)
        waits = loop.kind == "threads" and bool(find(loop.body, Barrier))
        size = min(_power_of_two(most), self._max_axis_size(), MAX_LANES if waits else self.style.block)
        if waits and size < most:
            raise UnsupportedError(f"threads that meet at a barrier do not fit {MAX_LANES} lanes")
        if loop.kind == "grid" and can_use_grid and trips:
            self._let(loop.var, convert(self._program(trips), loop.var.dtype))
            self._body(loop.body)
        elif size >= most:
            with self._lanes(loop, size):
                self._body(loop.body)
        elif can_use_grid and trips and not self.grid:
            with self._lanes(loop, size, convert(self._program(-(-trips // size)), loop.var.dtype) * size):
                self._body(loop.body)
        elif size > 1 and most <= MODEST.high and not self.expr(loop.stop).axes:
            first = Var(f"{loop.var.name} first", loop.var.dtype)
            with (
                self._serial(replace(loop, var=first, step=first.like(size))),
                self._lanes(loop, size, first),
            ):
                self._body(loop.body)
        else:
            self._body((replace(loop, kind="range"),))

    def _grid_of_tiles(self, loop: For) -> None:
        """Give a loop that is the whole kernel an axis of the launch grid. Any other takes turns."""
        trips = constant_trips(loop)
        if loop is self._grid_candidate and trips and len(self.grid) < len(MAX_GRID):
            if trips > MAX_GRID[len(self.grid)]:
                raise UnsupportedError(f"a launch grid has no room for {trips} programs on this axis")
            self._let(loop.var, convert(self._program(trips), loop.var.dtype))
            inner = _only_work(loop.body)
            self._grid_candidate = inner if inner and has_tiles(inner) else None
            self._body(loop.body)
        else:
            self._ordered(loop)

    def _from_zero(self, loop: For) -> For:
        """Make a loop count from 0. Lanes come from `tl.arange`, which has no step and a constant start."""
        if counts_from_zero(loop):
            return loop
        trip = _trip_counter(loop)
        body = (Let(loop.var, _induction_value(loop, trip)), *loop.body)
        return For(trip, trip.like(0), self._bound_once(_trips(loop)), trip.like(1), loop.kind, body)

    def _program(self, count: int) -> Var:
        position = self.assigned(self.fresh("pid"), tiles.function("program_id", len(self.grid)))
        program = self.placeholder(position, Const(0))
        self.ranges[program] = Interval(0, count - 1)
        self.grid.append(count)
        self.positions.append((program, count))
        self._grid_candidate = None
        return program

    @contextmanager
    def _lanes(self, loop: For, size: int, first: Expr | None = None) -> Iterator[Axis]:
        """Open an axis for `size` iterations, from `first` on, of a loop that counts from 0."""
        axis = Axis(len(self.axes), size)
        self.paddings[axis] = None
        position = self.placeholder(Value(f"tl.arange(0, {size})", (axis,)), Const(0))
        lane = convert(position, loop.var.dtype)
        self._let(loop.var, lane if first is None else first + lane)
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

    def _reduction(self, loop: For, reduction: Reduction, is_first: bool) -> None:
        """Write a loop as one reduction. If it `is_first`, the total has nothing in it yet."""
        total, trips, counts = reduction.total, reduction.trips, counts_from_zero(loop)
        trip = loop.var if counts else _trip_counter(loop)
        counting = For(trip, trip.like(0), trip.like(trips), trip.like(1), "parallel", ())
        outer = len(self.guards)
        with self._lanes(counting, _power_of_two(trips)) as axis, ExitStack() as stack:
            if not counts:
                self._let(loop.var, _induction_value(loop, trip))
            for condition in reduction.conditions:
                stack.enter_context(self.guarded(self.named("mask", self.expr(condition))))
            terms = self.expr(reduction.term)
            mask = values.conjunction([*filter(None, [self.paddings[axis]]), *self.guards[outer:]])
            if mask:
                terms = where(mask, terms, self.expr(reduction.identity))
            result = _reduced_along(FUNCTIONS[reduction.op], terms, axis)
        # Triton reduces narrow types in wider ones (language/standard.py, `max` and `_pick_sum_dtype`).
        result = self.named(
            "total", values.converted(result, total.dtype) if total.dtype.bits < 32 else result
        )
        gathered = self.placeholder(result, total)
        update = gathered if is_first else Binary(reduction.op, total, gathered)
        body: Body = (Store(total.buffer, total.indices, update),)
        if mask and reduction.conditions and not is_first:
            # Where no term is enabled, the total must not even be read.
            some = infix(">", _reduced_along("max", values.converted(mask, I32), axis), self.expr(Const(0)))
            body = (If(self.placeholder(some, reduction.conditions[0]), body),)
        self._body(body)


def _only_work(body: Body) -> Stmt | None:
    """Give the one statement of a body that touches memory, if no other does."""
    work = [stmt for stmt in body if not isinstance(stmt, Alloc | Let) or buffers_read(stmt)]
    return work[0] if len(work) == 1 else None


def _reduced_along(function: str, value: Value, axis: Axis) -> Value:
    return values.reduced(function, values.broadcast(value, tuple(sorted({*value.axes, axis}))), axis)


def _trip_counter(loop: For) -> Var:
    return Var(f"{loop.var.name} turn", loop.var.dtype)


def _trips(loop: For) -> Expr:
    """Give an expression for how often the loop runs. A number below 0 stands for never."""
    if (trips := constant_trips(loop)) is not None:
        return loop.var.like(min(trips, loop.var.dtype.max))
    if not isinstance(loop.step, Const):
        return -((loop.start - loop.stop) // loop.step)
    span, step = loop.stop - loop.start, loop.step.value
    return span if step == 1 else Binary("truncdiv", span + (step - math.copysign(1, step)), loop.step)


def _induction_value(loop: For, trip: Var) -> Expr:
    """Give the value of the loop's variable after `trip` trips."""
    scaled = trip if loop.step == trip.like(1) else trip * loop.step
    return scaled if loop.start == trip.like(0) else loop.start + scaled


def _power_of_two(least: int) -> int:
    return 1 << (least - 1).bit_length()
