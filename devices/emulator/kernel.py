"""Decode a kernel into basic blocks."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from tilefuzz.devices.emulator.decoder import Decoder, OperandError, listed
from tilefuzz.devices.emulator.faults import unsupported
from tilefuzz.devices.emulator.lanes import Step
from tilefuzz.devices.emulator.liveness import Liveness
from tilefuzz.devices.emulator.ptx import Entry, Instruction, Not, Operand, Register, Variable

# The position after `ret`. It is the lowest, so that lanes leave before anything waits for them.
EXIT = -1
BRANCHES = {"bra", "bra.uni"}
JUMPS = BRANCHES | {"brx.idx", "brx.idx.uni", "ret", "ret.uni", "exit", "trap"}
BARRIER = re.compile(r"bar(?:\.cta)?\.sync|barrier(?:\.cta)?\.sync(?:\.aligned)?")
WARP_BARRIER = "bar.warp.sync"
EXCHANGES = ("shfl.sync", "vote.sync", "redux.sync")
# These wait for the whole warp.
MATRIX_MOVES = ("ldmatrix", "stmatrix")
# Not PTX: the wait that each exchange implies.
EXCHANGE_WAIT = "bar.exchange"


class Barrier(NamedTuple):
    """`bar.sync`, as the names of its operands. With no `threads`, it waits for the whole CUDA block."""

    number: str
    threads: str | None
    aligned: bool


class Rendezvous(NamedTuple):
    """A wait for the lanes of a warp that `members` names. Only a warp barrier orders their accesses."""

    members: str
    orders: bool


@dataclass(slots=True)
class Block:
    """Run `steps`, wait if `wait` says so, and go to the target that the register `selector` picks.

    A block with no target traps. `last` is the text of the instruction that ends the block.
    """

    instructions: list[Instruction] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)
    targets: list[int] = field(default_factory=list)
    selector: str | None = None
    wait: Barrier | Rendezvous | None = None
    last: str = ""


class Kernel(NamedTuple):
    parameters: list[Variable]
    max_threads: int | None
    blocks: list[Block]
    constants: dict[str, tuple[int, int]]
    specials: set[str]
    bases: dict[Variable, int]
    liveness: Liveness


def decode_kernel(entry: Entry) -> Kernel:
    blocks, labels = split_blocks(entry.body)
    liveness = Liveness([block.instructions for block in blocks])
    decoder = Decoder(entry.parameters, liveness.widths.keys())
    for position, block in enumerate(blocks):
        decoder.steps, block.targets = block.steps, [position + 1 if position + 1 < len(blocks) else EXIT]
        for instruction in block.instructions:
            try:
                if instruction.opcode in JUMPS:
                    decode_jump(block, instruction, labels, decoder)
                elif instruction.opcode.startswith("bar"):
                    decode_wait(block, instruction, decoder)
                else:
                    decoder.decode(instruction)
            except OperandError:
                raise unsupported(f"these operands of {instruction.opcode}", instruction.text) from None
    shorten_exits(blocks)
    liveness.solve([[target for target in block.targets if target != EXIT] for block in blocks])
    return Kernel(
        entry.parameters,
        entry.max_threads,
        blocks,
        decoder.constants,
        decoder.specials,
        decoder.bases,
        liveness,
    )


def explicit(body: Iterable[Instruction | str]) -> Iterator[Instruction | str]:
    """Turn guards into branches, and put a wait before each exchange within a warp."""
    for position, item in enumerate(body):
        if isinstance(item, str) or item.opcode in BRANCHES:
            yield item
            continue
        if item.guard is not None:
            yield Instruction("bra", [f"after {position}"], negated(item.guard), item.text)
        if item.opcode.startswith(EXCHANGES):
            yield Instruction(EXCHANGE_WAIT, item.operands[-1:], None, item.text)
        elif item.opcode.startswith(MATRIX_MOVES):
            yield Instruction(EXCHANGE_WAIT, [-1], None, item.text)
        if item.guard is None:
            yield item
        else:
            yield item._replace(guard=None)
            yield f"after {position}"


def negated(guard: Operand) -> Operand:
    if isinstance(guard, Not):
        return guard.predicate
    return Not(guard) if isinstance(guard, Register) else guard


def split_blocks(body: Iterable[Instruction | str]) -> tuple[list[Block], dict[str, int]]:
    blocks = [Block()]
    labels: dict[str, int] = {}
    for item in explicit(body):
        if isinstance(item, str):
            if item in labels:
                raise unsupported("a label that is defined twice")
            if blocks[-1].instructions:
                blocks.append(Block())
            labels[item] = len(blocks) - 1
        else:
            blocks[-1].instructions.append(item)
            if item.opcode in JUMPS or item.opcode.startswith("bar"):
                blocks[-1].last = item.text
                blocks.append(Block())
    return blocks, labels


def decode_jump(block: Block, jump: Instruction, labels: dict[str, int], decoder: Decoder) -> None:
    def position(label: Operand) -> int:
        if not isinstance(label, str) or label not in labels:
            raise OperandError
        return labels[label]

    match jump.opcode.partition(".")[0], jump.operands, jump.guard:
        case "bra", [label], None:
            block.targets = [position(label)]
        case "bra", [label], Register(name, 1):
            block.selector, block.targets = name, [*block.targets, position(label)]
        case "bra", [label], Not(Register(name, 1)):
            block.selector, block.targets = name, [position(label), *block.targets]
        case "brx", [index, table], None:
            block.selector, block.targets = decoder.source(index, 32), list(map(position, listed(table)))
        case "ret" | "exit", [], None:
            block.targets = [EXIT]
        case "trap", [], None:
            block.targets = []
        case _:
            raise OperandError


def decode_wait(block: Block, wait: Instruction, decoder: Decoder) -> None:
    if not (BARRIER.fullmatch(wait.opcode) or wait.opcode in (WARP_BARRIER, EXCHANGE_WAIT)):
        raise unsupported(wait.opcode, wait.text)
    match [decoder.source(operand, 32) for operand in wait.operands]:
        case [members] if not BARRIER.fullmatch(wait.opcode):
            block.wait = Rendezvous(members, orders=wait.opcode == WARP_BARRIER)
        case [number, *count] if len(count) < 2:
            aligned = wait.opcode.startswith("bar.") or wait.opcode.endswith("aligned")
            block.wait = Barrier(number, count[0] if count else None, aligned)
        case _:
            raise OperandError


def shorten_exits(blocks: list[Block]) -> None:
    exits = {EXIT}
    for position, block in reversed(list(enumerate(blocks))):
        block.targets = [EXIT if target in exits else target for target in block.targets]
        if block.targets == [EXIT] and not block.steps and not block.wait:
            exits.add(position)
    for block in blocks:
        block.targets = [EXIT if target in exits else target for target in block.targets]
