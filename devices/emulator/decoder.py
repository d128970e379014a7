"""What the modules of instructions build on: a row of the instruction table, and the decoding of operands."""

from collections.abc import Callable, Sequence, Set
from typing import Literal, NamedTuple

import numpy as np

from tilefuzz.devices.emulator.instructions import logic
from tilefuzz.devices.emulator.lanes import Lanes, Step
from tilefuzz.devices.emulator.memory import (
    FIRST_VARIABLE,
    SHARED_ALIGNMENT,
    SHARED_SPACING,
    SHARED_WINDOW,
    SPACING,
)
from tilefuzz.devices.emulator.operation import UNSIGNED, Operation, resize, spread
from tilefuzz.devices.emulator.references import Pointer
from tilefuzz.devices.emulator.shape import WARP
from tilefuzz.devices.emulator.syntax import Address, Instruction, Not, Operand, Register, Special, Variable


class OperandError(Exception):
    """An instruction has operands that the emulator does not know for it."""


class Barrier(NamedTuple):
    """`bar.sync`, as the names of its operands. With no `threads`, it waits for the whole CUDA block.

    An aligned one has the `origin` of the instruction that all its threads have to reach.
    """

    number: str
    threads: str | None
    origin: int | None
    only_arrives: bool

    @property
    def operands(self) -> list[str]:
        return [self.number, self.threads] if self.threads else [self.number]


class Rendezvous(NamedTuple):
    """A wait for the lanes of a warp that `members` names, or else for a whole team of this many threads.

    The lanes of an `exchange` may meet at different instructions of one opcode. Each brings its `offer`.
    """

    members: str | None
    team: int = WARP
    orders: bool = False
    exchange: Instruction | None = None
    offer: str | None = None

    @property
    def operands(self) -> list[str]:
        return [self.members] if self.members else []


class Spec(NamedTuple):
    """What an instruction reads, writes and waits for.

    `build` takes the decoder, the instruction and the groups of the opcode's pattern, and adds the steps.
    The first `results` operands are written, and with `updates` are read as well. All others are read, and
    so are the `implicit` registers. The steps run once the wait that `wait` gives is over. An asynchronous
    instruction has the `proxy` through which it reaches memory.
    """

    build: Callable[..., None]
    results: int = 1
    updates: bool = False
    wait: Callable[["Decoder", Instruction], Barrier | Rendezvous] | None = None
    implicit_reads: tuple[Register, ...] = ()
    implicit_writes: tuple[Register, ...] = ()
    proxy: Literal["generic", "async"] | None = None


# By a pattern for the whole opcode.
Specs = dict[str, Spec]


def whole_warp(*_: object) -> Rendezvous:
    return Rendezvous(None)


def nothing(*_: object) -> None:
    """Build an instruction that changes no value."""


def careful_step(lanes: Lanes, operation: Operation, result: str, sources: Sequence[str]) -> None:
    values, poison = [lanes.values[name] for name in sources], None
    if not lanes.poison.keys().isdisjoint(sources):
        poison = operation.poison(values, [lanes.poison_of(name) for name in sources])
    if operation.undefined and np.count_nonzero(undefined := operation.undefined(*values)):
        poison = spread(undefined, operation.result) | (0 if poison is None else poison)
    lanes.assign(result, operation.compute(*values), poison)


def compute_step(operation: Operation, result: str, sources: Sequence[str]) -> Step:
    """Most steps meet no poison and no waiting lane, and most of a run is spent in these few lines."""
    compute, arity = operation.compute, len(sources)
    a, b = sources[0], sources[-1]

    def step(lanes: Lanes) -> None:
        values = lanes.values
        if lanes.poison or result in lanes.kept:
            careful_step(lanes, operation, result, sources)
        elif arity == 2:
            values[result] = compute(values[a], values[b])
        elif arity == 1:
            values[result] = compute(values[a])
        else:
            values[result] = compute(*[values[name] for name in sources])

    return (lambda lanes: careful_step(lanes, operation, result, sources)) if operation.undefined else step


class Decoder:
    """Collects a kernel's steps, and the constants, special registers and variables that they use.

    `used` has the registers that any instruction reads.
    """

    def __init__(self, parameters: Sequence[Variable], used: Set[str]) -> None:
        self.parameters, self.used = parameters, used
        self.steps: list[Step] = []
        self.constants: dict[str, tuple[int, int]] = {}
        self.specials: set[str] = set()
        self.addresses: dict[Variable, int] = {}
        self.temporaries = 0
        self._window_end = SHARED_WINDOW

    def apply(self, operation: Operation, result: Register, operands: Sequence[Operand]) -> None:
        if len(operands) != len(operation.sources):
            raise OperandError
        sources = list(map(self.source, operands, operation.sources))
        if result.width == operation.result:
            self.steps.append(compute_step(operation, result.name, sources))
        elif result.name != "_":
            self.extend(self.temporary(operation, sources), operation.result, result, operation.signed)

    def fresh(self, width: int) -> str:
        """Name a register that lives for one instruction."""
        self.temporaries += 1
        return f"temporary {self.temporaries}:{width}"

    def temporary(self, operation: Operation, sources: Sequence[str]) -> str:
        name = self.fresh(operation.result)
        self.steps.append(compute_step(operation, name, sources))
        return name

    def extend(self, name: str, width: int, result: Register, signed: bool) -> None:
        if not 1 < width < result.width:
            raise OperandError
        self.steps.append(compute_step(resize(width, result.width, signed=signed), result.name, [name]))

    def source(self, operand: Operand, width: int) -> str:
        """Give the name under which the lanes hold an operand's low `width` bits."""
        if type(operand) is Register and operand.width == width:
            return operand.name
        match operand:
            case int():
                value = int(operand != 0) if width == 1 else operand % (1 << width)
                name = f"{value}:{width}"
                self.constants[name] = (value, width)
                return name
            case Register(name, held) if held > width > 1:
                return self.temporary(resize(held, width, signed=False), [name])
            case Special(name):
                self.specials.add(name)
                return self.source(Register(name, 32), width)
            case Not(predicate) if width == 1:
                return self.temporary(logic.unary(np.invert, "pred"), [predicate.name])
            case Variable() if self.address_of(operand) >> width == 0:
                return self.source(self.addresses[operand], width)
            case float() if width >= 16:
                return self.source(np.array(operand, f"f{width // 8}").view(UNSIGNED[width]).item(), width)
        raise OperandError

    def sources(self, operand: Operand, width: int, count: int) -> list[str]:
        """Decode a vector."""
        return [self.source(item, width) for item in vector(operand, count)]

    def address_of(self, variable: Variable, *, escapes: bool = True) -> int:
        """Place a variable. A compiler may keep any address but a global one in 32 bits, if it takes it."""
        if variable not in self.addresses:
            number = 1 + sum(address < SPACING for address in self.addresses.values())
            if variable.space == "global" or (variable.space == "local" and not escapes):
                address = FIRST_VARIABLE + len(self.addresses) * SPACING
            elif variable.space != "shared":
                address = number * SHARED_SPACING
            elif variable.size is None:
                # Every name for dynamic shared memory starts at the same byte.
                address = SHARED_ALIGNMENT
            else:
                self._window_end = self._window_end - variable.size & -SHARED_ALIGNMENT
                address = number * SHARED_SPACING + self._window_end % SHARED_WINDOW
            self.addresses[variable] = address
        return self.addresses[variable]

    def pointer(self, operand: Operand) -> Pointer:
        if not isinstance(operand, Address):
            raise OperandError
        if isinstance(operand.base, Variable):
            self.address_of(operand.base, escapes=False)
        is_narrow = isinstance(operand.base, Register) and operand.base.width == 32
        return Pointer(self.source(operand.base, 32 if is_narrow else 64), operand.offset)


def listed(operand: Operand) -> list[Operand]:
    return operand if isinstance(operand, list) else [operand]


def vector(operand: Operand, count: int) -> list[Operand]:
    if len(items := listed(operand)) != count:
        raise OperandError
    return items


def operands_of(instruction: Instruction, count: int, optional: int = 0) -> list[Operand]:
    """Give the first `count` operands. Up to `optional` more are hints."""
    if not count <= len(instruction.operands) <= count + optional:
        raise OperandError
    return instruction.operands[:count]


def register(operand: Operand) -> Register:
    if not isinstance(operand, Register):
        raise OperandError
    return operand


def result_names(operand: Operand, width: int, count: int = 1) -> list[str]:
    """Give the names of registers that are written whole."""
    results = list(map(register, vector(operand, count)))
    if any(result.width not in (width, 0) for result in results):
        raise OperandError
    return [result.name if result.width else f"_:{width}" for result in results]


def immediate(operand: Operand) -> int:
    if not isinstance(operand, int):
        raise OperandError
    return operand
