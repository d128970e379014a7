"""The state of one run: what all threads share, and what each has for itself."""

from collections.abc import Collection, Hashable
from dataclasses import dataclass, field

from tilefuzz.ir.expressions import Buffer, Expr
from tilefuzz.ir.limits import THREADS_AT_A_BARRIER
from tilefuzz.ir.outcomes import Verdict
from tilefuzz.ir.statements import Block, Store
from tilefuzz.oracles.arithmetic import Poison, Value
from tilefuzz.oracles.evaluator import Evaluator, Meaning, Traps
from tilefuzz.oracles.independence import WRITE, Iterations
from tilefuzz.oracles.memory import Storage
from tilefuzz.oracles.tiles.evaluator import TileMeaning, tile_meaning
from tilefuzz.oracles.tiles.memory import ArrayStorage
from tilefuzz.oracles.violations import ViolationError


class OutOfStepsError(ViolationError):
    pass


@dataclass
class Machine:
    """What all threads of a run share."""

    level: str
    steps_left: int
    traps: Traps = "nothing"
    # The names of the buffers that tile operations touch.
    tiled: Collection[str] = ()
    next_address: int = 0
    held_threads: int = 0
    saturated: bool = False
    needs_subnormals: bool = False
    counter_may_overflow: bool = False
    parameters: dict[str, Storage] = field(default_factory=dict)
    poison_stores: dict[tuple[str, int], Store] = field(default_factory=dict)
    # Of the tile operations that give scalars, by the identity of the expression.
    tile_meanings: dict[int, TileMeaning] = field(default_factory=dict)

    def spend(self, steps: int) -> None:
        self.steps_left -= steps
        if self.steps_left < 0:
            raise OutOfStepsError("too many loop steps")

    def hold_thread(self) -> None:
        self.held_threads += 1
        if self.held_threads > THREADS_AT_A_BARRIER:
            message = f"more than the limit of {THREADS_AT_A_BARRIER} threads wait at a barrier"
            raise ViolationError(message, Verdict.UNSUPPORTED)

    def refuse_poison(self) -> None:
        """Raise if a parameter holds poison at the end.

        No run can show an undefined output that is overwritten.
        """
        for name, storage in self.parameters.items():
            for index, value in storage.written.items():
                if isinstance(value, Poison):
                    message = f"{value.cause}, and that reaches {storage.describe(index)}"
                    violation = ViolationError(message, value.verdict)
                    violation.statement = self.poison_stores.get((name, index))
                    raise violation

    def allocate(self, buffer: Buffer, depth: int, kind: type[Storage] = Storage) -> Storage:
        self.next_address += buffer.size
        kind = ArrayStorage if buffer.name in self.tiled else kind
        return kind(buffer, self.next_address - buffer.size, depth, self.level)


class Thread(Evaluator):
    def __init__(self, machine: Machine, meanings: dict[int, Meaning]) -> None:
        super().__init__(machine.level == "source", meanings)
        self.machine, self.traps = machine, machine.traps
        self.write_mode = WRITE
        # The instances of each block so far, within this execution of the block around them.
        self.instances: dict[Hashable, Iterations] = {}

    def note_subnormal(self) -> None:
        self.machine.needs_subnormals = True

    def spend(self, steps: int) -> None:
        self.machine.spend(steps)

    def tile_number(self, expr: Expr) -> Value:
        if id(expr) not in self.machine.tile_meanings:
            self.machine.tile_meanings[id(expr)] = tile_meaning(expr)
        return self.machine.tile_meanings[id(expr)](self).number

    def fork(self, iterations: Iterations, value: int) -> "Thread":
        thread = Thread(self.machine, self.meanings)
        thread.variables, thread.buffers = dict(self.variables), dict(self.buffers)
        thread.write_mode, thread.instances = self.write_mode, self.instances
        thread.iteration = (*self.iteration, (iterations, value))
        return thread

    def nearest_loop(self) -> str:
        return [outer.kind for outer, _ in self.iteration if outer.kind not in ("spatial", "reduce")][-1]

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
            self.iteration = (*self.iteration, (instances, who if len(who) > 1 else who[0]))
        self.instances = {}
