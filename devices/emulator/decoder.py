"""Turn each instruction that does not jump or wait into steps, which are functions of the lanes."""

import re
from collections.abc import Sequence, Set
from functools import cache

import numpy as np

from tilefuzz.devices.emulator.faults import unsupported
from tilefuzz.devices.emulator.instructions import (
    comparisons,
    conversions,
    floats,
    integers,
    logic,
    matrices,
    warps,
)
from tilefuzz.devices.emulator.instructions.accesses import Transfer
from tilefuzz.devices.emulator.lanes import Lanes, Step
from tilefuzz.devices.emulator.memory import SHARED_SPACING, SPACING
from tilefuzz.devices.emulator.operation import UNSIGNED, Operation, resize, spread, width_of
from tilefuzz.devices.emulator.ptx import Address, Instruction, Not, Operand, Register, Special, Variable

FORMS = integers.FORMS | logic.FORMS | floats.FORMS | comparisons.FORMS | conversions.FORMS
# Cache hints change no value.
HINTS = r"(?:\.(?:nc|ca|cg|cs|lu|cv|wb|wt|L[12]::(?:evict_\w+|no_allocate|\d+B)))*"
TRANSFER = re.compile(
    rf"(ld|ldu|st)(?:\.weak|\.volatile)?(?:\.(global|shared|local|const|param)(?:::cta)?)?{HINTS}"
    r"(?:\.v([248]))?\.([bsuf](?:8|16|32|64))"
)
SHUFFLE = re.compile(r"shfl\.sync\.(up|down|bfly|idx)\.b32")
VOTE = re.compile(r"vote\.sync\.(?:(all|any|uni)\.pred|(ballot)\.b32)")
REDUX = re.compile(r"redux\.sync\.(?:(add|min|max)\.([su])32|(and|or|xor)\.b32)")
MATRICES = re.compile(r"(ld|st)matrix\.sync\.aligned\.m8n8\.x([124])(\.trans)?\.shared(?:::cta)?\.b16")
# Variables lie above every buffer.
FIRST_VARIABLE = 3 << 21


class OperandError(Exception):
    """An instruction has operands that the emulator does not know for it."""


@cache
def operation_for(opcode: str) -> Operation | None:
    for pattern, build in FORMS.items():
        if match := re.fullmatch(pattern, opcode):
            return build(*match.groups())
    return None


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
    """Collects a kernel's steps, and the constants, special registers and variables that they use."""

    def __init__(self, parameters: Sequence[Variable], used: Set[str]) -> None:
        self.parameters, self.used = parameters, used
        self.steps: list[Step] = []
        self.constants: dict[str, tuple[int, int]] = {}
        self.specials: set[str] = set()
        self.bases: dict[Variable, int] = {}

    def decode(self, instruction: Instruction) -> None:
        opcode, operands = instruction.opcode, instruction.operands
        if operation := operation_for(opcode):
            self.operation(operation, opcode, operands)
        elif match := TRANSFER.fullmatch(opcode):
            self.transfer(instruction, match[1] == "st", match[2], int(match[3] or 1), match[4])
        elif (match := SHUFFLE.fullmatch(opcode)) and len(operands) == 5:
            results = [register(item).name for item in listed(operands[0])]
            sources = [self.source(operand, 32) for operand in operands[1:]]
            self.steps.append(warps.shuffle(match[1], results, sources, instruction.text))
        elif (match := VOTE.fullmatch(opcode)) and len(operands) == 3:
            predicate, members = self.source(operands[1], 1), self.source(operands[2], 32)
            self.steps.append(
                warps.vote(match[1] or match[2], register(operands[0]).name, predicate, members)
            )
        elif (match := REDUX.fullmatch(opcode)) and len(operands) == 3:
            value, members = (self.source(operand, 32) for operand in operands[1:])
            op, result = match[1] or match[3], register(operands[0]).name
            self.steps.append(warps.redux(op, match[2] == "s", result, value, members))
        elif match := MATRICES.fullmatch(opcode):
            self.matrices(instruction, match[1] == "st", int(match[2]), bool(match[3]))
        else:
            raise unsupported(opcode, instruction.text)

    def operation(self, operation: Operation, opcode: str, operands: list[Operand]) -> None:
        match operands:
            case [Register() as result, list(parts)] if is_packing(opcode, operation, parts):
                self.apply(logic.pack(operation.result, len(parts)), result, parts)
            case [Register() as result, *sources]:
                self.apply(operation, result, sources)
            case [list(parts), source] if is_packing(opcode, operation, parts):
                for index, part in enumerate(parts):
                    self.apply(logic.unpack(operation.result, len(parts), index), register(part), [source])
            case [[Register() as low, Register() as high], a, b] if re.fullmatch("setp.*x2", opcode):
                self.apply(operation, low, [a, b])
                upper = [self.temporary(logic.unpack(32, 2, 1), [self.source(pair, 32)]) for pair in (a, b)]
                wide = [self.temporary(resize(16, 32, signed=False), [half]) for half in upper]
                self.apply(operation, high, [Register(name, 32) for name in wide])
            case [[Register() as holds, Register() as fails], a, b] if opcode.startswith("setp"):
                self.apply(operation, holds, [a, b])
                self.apply(logic.unary(np.invert, "pred"), fails, [holds])
            case _:
                raise OperandError

    def apply(self, operation: Operation, result: Register, operands: Sequence[Operand]) -> None:
        if len(operands) != len(operation.sources):
            raise OperandError
        sources = list(map(self.source, operands, operation.sources))
        if result.width == operation.result:
            self.steps.append(compute_step(operation, result.name, sources))
        elif result.name != "_":
            self.extend(self.temporary(operation, sources), operation.result, result, operation.signed)

    def temporary(self, operation: Operation, sources: Sequence[str]) -> str:
        name = f"temporary {len(self.steps)}"
        self.steps.append(compute_step(operation, name, sources))
        return name

    def extend(self, name: str, width: int, result: Register, signed: bool) -> None:
        if not 1 < width < result.width:
            raise OperandError
        self.steps.append(compute_step(resize(width, result.width, signed=signed), result.name, [name]))

    def source(self, operand: Operand, width: int) -> str:
        """The name under which the lanes hold an operand's low `width` bits."""
        match operand:
            case Register(name, held) if held == width:
                return name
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
            case Variable(space=space) if space == "shared" or (space != "param" and width == 64):
                return self.source(self.base_of(operand), width)
        raise OperandError

    def base_of(self, variable: Variable) -> int:
        if variable not in self.bases:
            number = len(self.bases) + 2
            if variable.space != "shared":
                self.bases[variable] = (FIRST_VARIABLE + number) * SPACING
            else:
                # Every name for dynamic shared memory starts at the same byte.
                self.bases[variable] = (1 if variable.size is None else number) * SHARED_SPACING
        return self.bases[variable]

    def transfer(
        self, instruction: Instruction, stores: bool, space: str | None, count: int, name: str
    ) -> None:
        match instruction.operands[::-1] if stores else instruction.operands:
            case [data, Address(base, offset)] if len(listed(data)) == count:
                items, width = listed(data), width_of(name)
            case _:
                raise OperandError
        if stores:
            registers = [(position, self.source(item, width)) for position, item in enumerate(items)]
        else:
            results = [(position, register(item)) for position, item in enumerate(items)]
            results = [pair for pair in results if pair[1].name in self.used] or results
            registers = [(at, to.name if to.width == width else f"element {at}") for at, to in results]
        if isinstance(base, Variable) and base in self.parameters and not stores:
            self.steps += [parameter_step(base, offset + at * width // 8, width, to) for at, to in registers]
        else:
            space = "local" if space == "param" else space
            access = Transfer(instruction.text, space, (self.pointer(base), offset), width, count, registers)
            self.steps.append(access.store if stores else access.load)
        for position, result in [] if stores else results:
            if result.width != width:
                self.extend(f"element {position}", width, result, name[0] == "s")

    def pointer(self, base: Operand) -> str:
        return self.source(base, 32 if isinstance(base, Register) and base.width == 32 else 64)

    def matrices(self, instruction: Instruction, stores: bool, count: int, is_transposed: bool) -> None:
        match instruction.operands[::-1] if stores else instruction.operands:
            case [data, Address(base, offset)] if len(listed(data)) == count:
                # A load may overwrite the register that holds its address.
                rows = self.temporary(resize(32, 32, signed=False), [self.source(base, 32)]), offset
            case _:
                raise OperandError
        halves = [Register(f"half {half}", 16) for half in range(2)]
        for matrix, item in enumerate(listed(data)):
            if is_transposed and stores:
                self.operation(logic.pack(32, 2), "mov.b32", [list(halves), item])
            for half, part in enumerate(halves) if is_transposed else [(None, item)]:
                self.steps.append(matrices.element_address("element", rows, matrix, half, instruction.text))
                operands: list[Operand] = [part, Address(Register("element", 32), offset)]
                access = instruction._replace(operands=operands[::-1] if stores else operands)
                self.transfer(access, stores, "shared", 1, "b16" if is_transposed else "b32")
            if is_transposed and not stores:
                self.apply(logic.pack(32, 2), register(item), halves)


def is_packing(opcode: str, operation: Operation, parts: list[Operand]) -> bool:
    return opcode.startswith("mov.b") and len(parts) in (1, 2, 4) and operation.result >= 8 * len(parts)


def parameter_step(parameter: Variable, offset: int, width: int, result: str) -> Step:
    end = offset + width // 8
    if offset < 0 or end > (parameter.size or 0):
        raise OperandError

    def step(lanes: Lanes) -> None:
        by_run = lanes.parameters[parameter.name][:, offset:end].view(UNSIGNED[width])
        lanes.assign(result, by_run[:, 0][lanes.run])

    return step


def listed(operand: Operand) -> list[Operand]:
    return operand if isinstance(operand, list) else [operand]


def register(operand: Operand) -> Register:
    if not isinstance(operand, Register):
        raise OperandError
    return operand
