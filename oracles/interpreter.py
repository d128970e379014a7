"""Run a kernel in order, and hold it to the rules of its level.

A statement is looked at once, and becomes its action: a function of a thread. An action that holds a
barrier or a warp operation returns a generator, which pauses there. A `threads` loop runs each of its
threads up to the next pause before any goes on.
"""

import itertools
from collections.abc import Callable, Hashable, Iterator
from contextlib import suppress
from typing import assert_never

import numpy as np

from tilefuzz.ir.expressions import (
    Buffer,
    Const,
)
from tilefuzz.ir.inputs import Arguments
from tilefuzz.ir.outcomes import Verdict
from tilefuzz.ir.shapes import has_tiles, region_shape, works_on_tiles
from tilefuzz.ir.statements import (
    ORDERED_LOOPS,
    WARP,
    Alias,
    Alloc,
    Atomic,
    Barrier,
    Block,
    Body,
    Break,
    Call,
    ClippedStore,
    Continue,
    Copy,
    For,
    If,
    Kernel,
    Let,
    Stmt,
    Store,
    TiledCopy,
    Transfer,
    WarpOp,
    While,
)
from tilefuzz.ir.traits import writes
from tilefuzz.ir.walk import find, header, statements
from tilefuzz.ir.warps import WARP_REDUCTIONS
from tilefuzz.oracles import warps
from tilefuzz.oracles.copies import run_copy, run_transfer
from tilefuzz.oracles.evaluator import Meaning, Traps, defined, meaning
from tilefuzz.oracles.independence import INIT, Iterations
from tilefuzz.oracles.machine import Machine, OutOfStepsError, Thread
from tilefuzz.oracles.memory import Aliased, ReadOnly, Storage
from tilefuzz.oracles.stores import scalar_atomic, source_store, stage_store
from tilefuzz.oracles.tiled_copies import run_tiled_copy
from tilefuzz.oracles.tiles.evaluator import tile_meaning
from tilefuzz.oracles.tiles.writes import tile_atomic, tile_store
from tilefuzz.oracles.violations import ViolationError

# A pause names the barrier, and in a source case the iterations of the ordered loops around it.
Pauses = Iterator[Hashable]
Action = Callable[[Thread], Pauses | None]


class BreakError(Exception):
    """Carries a `break` to its loop."""


class ContinueError(Exception):
    """Carries a `continue` to the end of its loop's body."""


class Interpreter:
    """Runs one kernel, as often as asked."""

    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        self.meanings: dict[int, Meaning] = {}
        self.written = written_names(kernel.body)
        self.tiled = (
            tiled_names(kernel.body) if kernel.level == "source" and has_tiles(kernel.body) else set()
        )
        self.action = sequence(kernel.body, kernel.level == "source")

    def run(self, arguments: Arguments, steps: int, traps: Traps = "nothing") -> Machine:
        """Run once, within so many loop steps. Raises `ViolationError`."""
        machine = Machine(self.kernel.level, steps, traps, self.tiled)
        thread = Thread(machine, self.meanings)
        for buffer in self.kernel.buffers:
            storage = machine.allocate(buffer, 0, Storage if buffer.name in self.written else ReadOnly)
            storage.fill(np.asarray(arguments[buffer.name]))
            machine.parameters[buffer.name] = thread.buffers[buffer.name] = storage
        for scalar in self.kernel.scalars:
            thread.variables[scalar.name] = arguments[scalar.name].item()
        with np.errstate(all="ignore"):
            list(self.action(thread) or ())
        machine.refuse_poison()
        return machine


def written_names(body: Body) -> set[str]:
    """Name the buffers that a body writes, directly or through an alias."""
    written: set[str] = set()
    # Backwards, so that a write comes before the alias that it goes through.
    for stmt in reversed(list(statements(body))):
        for buffer in writes(stmt):
            written.add(buffer.name)
        if isinstance(stmt, Alias) and stmt.buffer.name in written:
            written.add(stmt.base.name)
    return written


def tiled_names(body: Body) -> set[str]:
    """Name the buffers that a statement on tiles touches."""
    nodes = (node for stmt in statements(body) if works_on_tiles(stmt) for node in header(stmt))
    return {buffer.name for buffer in find(tuple(nodes), Buffer)}


def can_pause(body: Body) -> bool:
    return any(isinstance(stmt, Barrier | WarpOp) for stmt in statements(body))


def sequence(body: Body, is_source: bool) -> Action:
    actions = [(action(stmt, is_source), stmt) for stmt in body]

    def straight(thread: Thread) -> None:
        for act, stmt in actions:
            try:
                if pauses := act(thread):
                    next(pauses, None)
            except ViolationError as violation:
                violation.statement = violation.statement or stmt
                raise

    def pausing(thread: Thread) -> Pauses:
        for act, stmt in actions:
            try:
                yield from act(thread) or ()
            except ViolationError as violation:
                violation.statement = violation.statement or stmt
                raise

    return pausing if can_pause(body) else straight


def action(stmt: Stmt, is_source: bool) -> Action:
    match stmt:
        case Store() if not is_source:
            return stage_store(stmt)
        case Store():
            return tile_store(stmt) if region_shape(stmt.indices) else source_store(stmt)
        case If():
            return branch(stmt, is_source)
        case For():
            loop = Loop(stmt, is_source)
            if not can_pause(stmt.body):
                return loop.one_by_one
            return loop.in_order if stmt.kind in ORDERED_LOOPS else loop.in_step
        case While():
            return while_loop(stmt, is_source)
        case Break() | Continue():
            return jump(BreakError if isinstance(stmt, Break) else ContinueError)
        case Call():
            return sequence(stmt.body, is_source)
        case WarpOp():
            return warp_op(stmt)
        case Let():
            return binding(stmt)
        case Block():
            return block(stmt, is_source)
        case Alloc() | Alias():
            return lambda thread: declare(thread, stmt)
        case Barrier():
            return lambda _: iter([id(stmt)])
        case Copy():
            return lambda thread: run_copy(thread, stmt, thread.machine.spend)
        case TiledCopy():
            return lambda thread: run_tiled_copy(thread, stmt, thread.machine.spend)
        case Transfer():
            return lambda thread: run_transfer(thread, stmt, thread.machine.spend)
        case ClippedStore():
            return tile_store(stmt)
        case Atomic():
            return tile_atomic(stmt) if is_source and region_shape(stmt.indices) else scalar_atomic(stmt)
    assert_never(stmt)


def declare(thread: Thread, stmt: Alloc | Alias) -> None:
    if isinstance(stmt, Alloc):
        thread.buffers[stmt.buffer.name] = thread.machine.allocate(stmt.buffer, len(thread.iteration))
    else:
        thread.buffers[stmt.buffer.name] = Aliased(stmt.buffer, thread.buffers[stmt.base.name], stmt.offset)


def binding(let: Let) -> Action:
    if let.var.shape:
        tile = tile_meaning(let.value)
        return lambda thread: thread.variables.update({let.var.name: tile(thread)})
    name, lanes, value = let.var.name, let.var.lanes, meaning(let.value)

    def run(thread: Thread) -> None:
        thread.variables[name] = (
            value(thread) if lanes == 1 else [thread.in_lane(lane, value) for lane in range(lanes)]
        )

    return run


def branch(stmt: If, is_source: bool) -> Action:
    condition, then = meaning(stmt.condition), sequence(stmt.then, is_source)
    otherwise = sequence(stmt.otherwise, is_source) if stmt.otherwise else None

    def run(thread: Thread) -> Pauses | None:
        holds = condition(thread)
        if holds is True or (holds is not False and defined(holds, "a branch")):
            return then(thread)
        return otherwise(thread) if otherwise else None

    return run


def jump(signal: type[Exception]) -> Action:
    def run(_: Thread) -> None:
        raise signal

    return run


def loop_body(body: Body, is_source: bool) -> Action:
    act = sequence(body, is_source)

    def continuing(thread: Thread) -> Pauses:
        with suppress(ContinueError):
            yield from act(thread) or ()

    def straight(thread: Thread) -> None:
        with suppress(ContinueError):
            act(thread)

    if not any(isinstance(stmt, Continue) for stmt in statements(body)):
        return act
    return continuing if can_pause(body) else straight


def while_loop(loop: While, is_source: bool) -> Action:
    condition, body = meaning(loop.condition), loop_body(loop.body, is_source)

    def run(thread: Thread) -> Pauses:
        with suppress(BreakError):
            for ordinal in itertools.count():
                thread.machine.spend(1)
                if not defined(condition(thread), "a branch"):
                    return
                for pause in body(thread) or ():
                    yield (pause, ordinal) if thread.strict else pause

    return run


def warp_op(stmt: WarpOp) -> Action:
    value_of, lane_of = meaning(stmt.value), None if stmt.lane is None else meaning(stmt.lane)

    def run(thread: Thread) -> Pauses:
        threads, who = next(each for each in reversed(thread.iteration) if each[0].kind == "threads")
        assert isinstance(who, int)
        warp, own = divmod(who, WARP)
        threads.offered[who] = value_of(thread)
        lane = lane_of and warps.source_lane(stmt, own, int(defined(lane_of(thread), "a lane")))
        threads.combined.clear()
        yield id(stmt)
        if not all(warp * WARP + each in threads.offered for each in range(WARP)):
            raise ViolationError(f"only some threads of a warp reach {stmt.op}", Verdict.RACE)
        offered = [threads.offered[warp * WARP + each] for each in range(WARP)]
        if stmt.op in WARP_REDUCTIONS and warp not in threads.combined:
            threads.combined[warp] = warps.combined(stmt, offered, thread.strict)
        if stmt.op in WARP_REDUCTIONS:
            result = threads.combined[warp]
        else:
            result = warps.vote(stmt, own, offered) if lane is None else offered[lane]
        thread.variables[stmt.result.name] = result
        # No thread may offer its next value before all have taken this one.
        yield id(stmt)
        threads.offered.pop(who)

    return run


class Loop:
    def __init__(self, loop: For, is_source: bool) -> None:
        self.kind, self.var, self.body = loop.kind, loop.var, loop_body(loop.body, is_source)
        self.may_break = any(isinstance(stmt, Break) for stmt in statements(loop.body))
        bounds = (loop.start, loop.stop, loop.step)
        constants = [int(bound.value) for bound in bounds if isinstance(bound, Const)]
        self.bounds, self.constants = list(map(meaning, bounds)), constants if len(constants) == 3 else None

    def values(self, thread: Thread) -> range:
        start, stop, step = self.constants or [
            int(defined(bound(thread), "a loop bound")) for bound in self.bounds
        ]
        if step == 0:
            raise ViolationError(f"the loop over {self.var.name} has the step 0", Verdict.TIMEOUT)
        if thread.strict and not self.may_break and (stop - start) // step > thread.machine.steps_left:
            raise OutOfStepsError("too many loop steps")
        if max(abs(start), abs(stop), abs(stop - start)) + abs(step) > self.var.dtype.max:
            thread.machine.counter_may_overflow = True
        return range(start, stop, step)

    def iterations(self, thread: Thread, values: range) -> Iterations:
        is_checked = thread.strict or (
            thread.machine.level == "synchronized" and self.kind in ("grid", "threads")
        )
        return Iterations(self.kind, self.var.name, is_checked and bool(values[1:]))

    def one_by_one(self, thread: Thread) -> None:
        """Run a loop that has no barrier inside, so that one thread can play all the iterations."""
        name, body, outer, spend = self.var.name, self.body, thread.iteration, thread.machine.spend
        values = self.values(thread)
        iterations = None if self.kind in ORDERED_LOOPS else self.iterations(thread, values)
        for value in values:
            spend(1)
            thread.variables[name] = value
            if iterations:
                thread.iteration = (*outer, (iterations, value))
            try:
                body(thread)
            except BreakError:
                break
            except ViolationError as violation:
                violation.counters.insert(0, f"{name} = {value}")
                raise
        thread.iteration = outer

    def in_order(self, thread: Thread) -> Pauses:
        with suppress(BreakError):
            for ordinal, value in enumerate(self.values(thread)):
                for pause in self.run_iteration(thread, value):
                    yield (pause, ordinal) if thread.strict else pause

    def in_step(self, thread: Thread) -> Pauses:
        values = self.values(thread)
        iterations = self.iterations(thread, values)
        is_inner = any(outer.kind == "threads" for outer, _ in thread.iteration)
        forks = (self.run_iteration(thread.fork(iterations, value), value) for value in values)
        waiting = []
        for fork in forks:
            if (pause := next(fork, None)) is not None:
                thread.machine.hold_thread()
                waiting.append((pause, fork))
        held = len(waiting)
        while waiting:
            if len({pause for pause, _ in waiting}) > 1 or (thread.strict and len(waiting) < len(values)):
                what = "a warp operation" if iterations.offered else "a barrier"
                raise ViolationError(f"only some threads of {self.var.name} reach {what}", Verdict.RACE)
            if is_inner and thread.nearest_loop() == "threads":
                yield waiting[0][0]
            if not iterations.offered:
                iterations.uses.clear()
            waiting = [(pause, fork) for _, fork in waiting if (pause := next(fork, None)) is not None]
        thread.machine.held_threads -= held

    def run_iteration(self, thread: Thread, value: int) -> Pauses:
        thread.machine.spend(1)
        thread.variables[self.var.name] = value
        try:
            yield from self.body(thread) or ()
        except ViolationError as violation:
            violation.counters.insert(0, f"{self.var.name} = {value}")
            raise


def block(stmt: Block, is_source: bool) -> Action:
    where, init, body = meaning(stmt.where), sequence(stmt.init, is_source), sequence(stmt.body, is_source)
    axes = [(axis, meaning(axis.value)) for axis in stmt.axes]

    def run(thread: Thread) -> Pauses:
        if not defined(where(thread), "a branch"):
            return
        values: dict[str, list[int]] = {"spatial": [], "reduce": []}
        for axis, value_of in axes:
            value = thread.variables[axis.var.name] = int(defined(value_of(thread), "an address"))
            if is_source and not 0 <= value < axis.extent:
                raise ViolationError(f"{axis.var.name} = {value} is outside its extent of {axis.extent}")
            values[axis.kind].append(value)
        outer = thread.iteration, thread.instances, thread.write_mode
        if is_source:
            thread.enter_instance(stmt, tuple(values["spatial"]), tuple(values["reduce"]))
        if stmt.init and not any(values["reduce"]):
            thread.write_mode = INIT if values["reduce"] else thread.write_mode
            yield from init(thread) or ()
            thread.write_mode = outer[2]
        yield from body(thread) or ()
        thread.iteration, thread.instances, thread.write_mode = outer

    return run
