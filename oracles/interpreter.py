"""Run a kernel in order, and hold it to the rules of its level.

Statements run inside generators, which pause at each barrier. A `threads` loop runs each of its threads
up to the next barrier before any goes on.
"""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field

import numpy as np

from tilefuzz.ir.expressions import Buffer, Cast, Expr
from tilefuzz.ir.inputs import Arguments
from tilefuzz.ir.outcomes import Verdict
from tilefuzz.ir.statements import (
    ORDERED_LOOPS,
    Alias,
    Alloc,
    Barrier,
    Block,
    Body,
    Copy,
    For,
    If,
    Kernel,
    Let,
    Stmt,
    Store,
    TiledCopy,
    Transfer,
)
from tilefuzz.ir.walk import lanes_of
from tilefuzz.oracles import arithmetic
from tilefuzz.oracles.arithmetic import Poison, Value, ViolationError
from tilefuzz.oracles.copies import run_copy, run_transfer
from tilefuzz.oracles.evaluator import Evaluator, Meaning, defined, flat_index, meaning, rounds
from tilefuzz.oracles.independence import INIT, WRITE, Iterations
from tilefuzz.oracles.memory import Aliased, Storage
from tilefuzz.oracles.reductions import Accumulation, Chain, accumulation
from tilefuzz.oracles.tiled_copies import run_tiled_copy

# A pause names the barrier, and in a source case the iterations of the ordered loops around it.
Pauses = Iterator[Hashable]


class OutOfStepsError(ViolationError):
    pass


@dataclass(frozen=True, slots=True)
class StorePlan:
    """What a store does in every run. `value` is what comes before a cast that may round."""

    lanes: int
    index: Callable[[Evaluator], int]
    value: Meaning
    rounding: Cast | None
    accumulation: Accumulation | None


def plan_of(store: Store, is_source: bool) -> StorePlan:
    # The one place where a source case's cast may round.
    may_round = is_source and store.buffer.scope == "param"
    rounding = store.value if may_round and isinstance(store.value, Cast) else None
    return StorePlan(
        max(map(lanes_of, store.indices), default=1),
        flat_index(store.buffer, store.indices),
        meaning(store.value if rounding is None else rounding.value),
        rounding,
        accumulation(store) if is_source else None,
    )


class Interpreter:
    """Runs one kernel. What it works out about a node is kept, by the node's identity, for every run."""

    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        self.meanings: dict[int, Meaning] = {}
        self.plans: dict[int, StorePlan] = {}

    def run(self, arguments: Arguments, steps: int) -> "Machine":
        """Run once, within so many loop steps. Raises `ViolationError`."""
        machine = Machine(self.kernel.level, steps)
        thread = Thread(self, machine)
        for buffer in self.kernel.buffers:
            storage = machine.allocate(buffer, 0)
            storage.initial = arguments[buffer.name].tolist()
            machine.parameters[buffer.name] = thread.buffers[buffer.name] = storage
        for scalar in self.kernel.scalars:
            thread.variables[scalar.name] = arguments[scalar.name].item()
        with np.errstate(all="ignore"):
            list(thread.body(self.kernel.body))
        machine.refuse_poison()
        return machine


@dataclass
class Machine:
    """What all threads of a run share."""

    level: str
    steps_left: int
    next_address: int = 0
    saturated: bool = False
    strains_counter: bool = False
    parameters: dict[str, Storage] = field(default_factory=dict)
    poison_stores: dict[tuple[str, int], Store] = field(default_factory=dict)

    def spend(self, steps: int) -> None:
        self.steps_left -= steps
        if self.steps_left < 0:
            raise OutOfStepsError("too many loop steps")

    def refuse_poison(self) -> None:
        """Only in the end: no run can show an undefined output that is overwritten."""
        for name, storage in self.parameters.items():
            for index, value in storage.written.items():
                if isinstance(value, Poison):
                    message = f"{value.cause}, and that reaches {storage.describe(index)}"
                    violation = ViolationError(message, value.verdict)
                    violation.statement = self.poison_stores.get((name, index))
                    raise violation

    def allocate(self, buffer: Buffer, depth: int) -> Storage:
        self.next_address += buffer.size
        return Storage(buffer, self.next_address - buffer.size, depth, self.level)


class Thread(Evaluator):
    def __init__(self, interpreter: Interpreter, machine: Machine) -> None:
        super().__init__(machine.level == "source", interpreter.meanings)
        self.plans = interpreter.plans
        self.machine = machine
        self.write_mode = WRITE
        # The instances of each block so far, within this execution of the block around them.
        self.instances: dict[Hashable, Iterations] = {}

    def body(self, body: Body) -> Pauses:
        for stmt in body:
            try:
                yield from self.statement(stmt)
            except ViolationError as violation:
                violation.statement = violation.statement or stmt
                raise

    def statement(self, stmt: Stmt) -> Pauses | tuple[Hashable, ...]:
        match stmt:
            case Store():
                plan = self.plans.get(id(stmt)) or self.plans.setdefault(id(stmt), plan_of(stmt, self.strict))
                (self.source_store if self.strict else self.stage_store)(stmt, plan)
            case If():
                return self.body(stmt.then if self.number(stmt.condition, "a branch") else stmt.otherwise)
            case For():
                return self.loop(stmt)
            case Let():
                self.variables[stmt.var.name] = (
                    self.value(stmt.value) if stmt.var.lanes == 1 else self.vector(stmt.value, stmt.var.lanes)
                )
            case Block():
                return self.block(stmt)
            case Alloc(buffer):
                self.buffers[buffer.name] = self.machine.allocate(buffer, len(self.place))
            case Alias(buffer, base, offset):
                self.buffers[buffer.name] = Aliased(buffer, self.buffers[base.name], offset)
            case Barrier():
                return (id(stmt),)
            case Copy():
                run_copy(self, stmt, self.machine.spend)
            case TiledCopy():
                run_tiled_copy(self, stmt, self.machine.spend)
            case Transfer():
                run_transfer(self, stmt, self.machine.spend)
        return ()

    def loop(self, loop: For) -> Pauses:
        use = "a loop bound"
        start, stop, step = (
            self.integer(loop.start, use),
            self.integer(loop.stop, use),
            self.integer(loop.step, use),
        )
        if step == 0:
            raise ViolationError(f"the loop over {loop.var.name} has the step 0", Verdict.TIMEOUT)
        if self.strict and (stop - start) // step > self.machine.steps_left:
            raise OutOfStepsError("too many loop steps")
        values = range(start, stop, step)
        if max(abs(start), abs(stop), abs(stop - start)) + abs(step) > loop.var.dtype.max:
            self.machine.strains_counter = True
        if loop.kind in ORDERED_LOOPS:
            for ordinal, value in enumerate(values):
                for pause in self.iteration(loop, value):
                    yield (pause, ordinal) if self.strict else pause
            return
        is_checked = self.strict or (
            self.machine.level == "synchronized" and loop.kind in ("grid", "threads")
        )
        iterations = Iterations(loop.kind, loop.var.name, is_checked)
        is_inner = any(outer.kind == "threads" for outer, _ in self.place)
        threads = (self.fork(iterations, value).iteration(loop, value) for value in values)
        # A thread that finishes is dropped at once, so a loop without barriers needs no memory.
        waiting = [(pause, thread) for thread in threads if (pause := next(thread, None)) is not None]
        while waiting:
            if len({pause for pause, _ in waiting}) > 1 or (self.strict and len(waiting) < len(values)):
                raise ViolationError(f"only some threads of {loop.var.name} reach a barrier", Verdict.RACE)
            if is_inner and self.nearest_loop() == "threads":
                yield waiting[0][0]
            iterations.uses.clear()
            waiting = [(pause, thread) for _, thread in waiting if (pause := next(thread, None)) is not None]

    def nearest_loop(self) -> str:
        return [outer.kind for outer, _ in self.place if outer.kind not in ("spatial", "reduce")][-1]

    def fork(self, iterations: Iterations, value: int) -> "Thread":
        # As `copy.copy` would, in a fifth of the time.
        thread = object.__new__(Thread)
        thread.__dict__.update(self.__dict__)
        thread.variables, thread.buffers = dict(self.variables), dict(self.buffers)
        thread.place = (*self.place, (iterations, value))
        return thread

    def iteration(self, loop: For, value: int) -> Pauses:
        self.machine.spend(1)
        self.variables[loop.var.name] = value
        try:
            yield from self.body(loop.body)
        except ViolationError as violation:
            violation.counters.insert(0, f"{loop.var.name} = {value}")
            raise

    def block(self, block: Block) -> Pauses:
        if not self.number(block.where, "a branch"):
            return
        values: dict[str, list[int]] = {"spatial": [], "reduce": []}
        for axis in block.axes:
            value = self.variables[axis.var.name] = self.integer(axis.value)
            if self.strict and not 0 <= value < axis.extent:
                raise ViolationError(f"{axis.var.name} = {value} is outside its extent of {axis.extent}")
            values[axis.kind].append(value)
        outer = self.place, self.instances, self.write_mode
        if self.strict:
            self.enter_instance(block, tuple(values["spatial"]), tuple(values["reduce"]))
        if not any(values["reduce"]):
            self.write_mode = INIT if values["reduce"] else self.write_mode
            yield from self.body(block.init)
            self.write_mode = outer[2]
        yield from self.body(block.body)
        self.place, self.instances, self.write_mode = outer

    def enter_instance(self, block: Block, spatial: tuple[int, ...], reduce: tuple[int, ...]) -> None:
        for kind, key, who in (("spatial", id(block), spatial), ("reduce", (id(block), spatial), reduce)):
            if not who:
                continue
            instances = self.instances.get(key)
            # A reduce variable that repeats a value has begun its reduction anew.
            if instances is None or who in instances.seen:
                variables = ", ".join(axis.var.name for axis in block.axes if axis.kind == kind)
                instances = self.instances[key] = Iterations(kind, variables)
            if kind == "reduce":
                instances.seen.add(who)
            self.place = (*self.place, (instances, who if len(who) > 1 else who[0]))
        self.instances = {}

    def vector(self, expr: Expr, lanes: int) -> list[Value]:
        return [self.in_lane(lane, lambda thread: thread.value(expr)) for lane in range(lanes)]

    def stage_store(self, store: Store, plan: StorePlan) -> None:
        lanes = []
        for self.lane in range(plan.lanes):
            lanes.append((plan.index(self), plan.value(self)))
        self.lane = 0
        for index, value in lanes:
            self.buffers[store.buffer.name].store(index, value, self.place, WRITE)
            if isinstance(value, Poison):
                self.machine.poison_stores[store.buffer.name, index] = store

    def source_store(self, store: Store, plan: StorePlan) -> None:
        storage = self.buffers[store.buffer.name]
        assert isinstance(storage, Storage)
        index = plan.index(self)
        gathers = self.accumulation = plan.accumulation
        before = defined(plan.value(self), "a store")
        value: Value = before
        if plan.rounding is not None:
            value = arithmetic.cast(before, plan.rounding.value.dtype, store.buffer.dtype, strict=True)
        if gathers and gathers.op in ("+", "*"):
            self.gather(storage, index, gathers, value, id(store))
        else:
            storage.chains.pop(index, None)
        storage.store(index, value, self.place, gathers.op if gathers else self.write_mode)
        if value is not before and rounds(before, value):
            storage.rounded.add(index)
            self.machine.saturated |= arithmetic.saturates(before, store.buffer.dtype)

    def gather(self, storage: Storage, index: int, gathers: Accumulation, new: Value, statement: int) -> None:
        old = storage.peek(index)
        assert isinstance(old, int | float)
        assert isinstance(new, int | float)
        chain = storage.chains.get(index)
        if chain is None or chain.op != gathers.op:
            chain = storage.chains[index] = Chain(gathers.op, storage.buffer.dtype)
            chain.add(old)
        for term in (
            [new - old] if gathers.op == "+" else [self.number(term, "a term") for term in gathers.terms]
        ):
            chain.add(term)
        # A compiler may reorder only a statement that comes round again, or the instances of a block.
        is_reduction = statement in chain.statements or any(each.kind == "reduce" for each, _ in self.place)
        if is_reduction and not chain.is_exact_in_every_order():
            element = storage.describe(index)
            raise ViolationError(f"the reduction into {element} rounds or overflows in some order")
        chain.statements.add(statement)
