"""Decode a kernel into basic blocks."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from tilefuzz.devices.emulator.accumulators import Accumulators
from tilefuzz.devices.emulator.decoder import Barrier, Decoder, OperandError, Rendezvous, listed
from tilefuzz.devices.emulator.effects import BRANCHES, JUMP, Effects, effects_of
from tilefuzz.devices.emulator.faults import unsupported
from tilefuzz.devices.emulator.lanes import Lanes, Step, run_masked, run_steps
from tilefuzz.devices.emulator.liveness import Liveness
from tilefuzz.devices.emulator.polls import with_polls
from tilefuzz.devices.emulator.syntax import Entry, Instruction, Not, Operand, Register, Variable

# The position after `ret`. It is the lowest, so that lanes leave before anything waits for them.
EXIT = -1
# Dead registers are dropped after about so many instructions.
SWEEP_EVERY = 8


@dataclass(slots=True)
class Block:
    """Run `steps`, wait if `wait` says so, and go to the target that the register `selector` picks.

    A block with no target traps. `last` is the text of the instruction that ends the block. `uses` has for
    each instruction the number of steps up to its end, and the registers that it reads and writes.
    """

    targets: list[int]
    steps: list[Step] = field(default_factory=list)
    selector: str | None = None
    wait: Barrier | Rendezvous | None = None
    last: str = ""
    uses: list[tuple[int, Collection[str], Collection[str]]] = field(default_factory=list)

    @property
    def wait_operands(self) -> list[str]:
        return self.wait.operands if self.wait else []


@dataclass
class Kernel:
    """`widths` has every register that is live somewhere."""

    parameters: list[Variable]
    max_threads: int | None
    blocks: list[Block]
    constants: dict[str, tuple[int, int]]
    specials: set[str]
    addresses: dict[Variable, int]
    widths: dict[str, int]
    liveness: Liveness
    proxies: set[str]

    @cached_property
    def steps_with_sweeps(self) -> list[list[Step]]:
        """Each block's steps, with others among them that drop dead registers, for a wave of many lanes."""
        return [
            with_sweeps(block, self.liveness.at(target for target in block.targets if target != EXIT))
            for block in self.blocks
        ]


def with_sweeps(block: Block, live_after: frozenset[str]) -> list[Step]:
    live, steps = {*live_after, *block.wait_operands, block.selector}, list(block.steps)
    for start in reversed(range(0, len(block.uses), SWEEP_EVERY)):
        uses = block.uses[start : start + SWEEP_EVERY]
        steps.insert(
            uses[-1][0], sweep({name for _, reads, writes in uses for name in (*reads, *writes)} - live)
        )
        for _, reads, writes in reversed(uses):
            live.difference_update(writes)
            live.update(reads)
    return steps


def sweep(names: set[str]) -> Step:
    def step(lanes: Lanes) -> None:
        for name in names:
            if name not in lanes.kept:
                lanes.values.pop(name, None)
                lanes.poison.pop(name, None)

    return step


def decode_kernel(entry: Entry) -> Kernel:
    body = list(
        guards_as_branches(item if isinstance(item, str) else effects_of(item) for item in entry.body)
    )
    instructions = [item for item in body if not isinstance(item, str)]
    builder = Builder(entry.parameters, instructions)
    for item in with_polls(body, instructions):
        if isinstance(item, str):
            builder.add_label(item)
        else:
            builder.add(item)
    decoder, blocks = builder.decoder, builder.finish()
    return Kernel(
        entry.parameters,
        entry.max_threads,
        blocks,
        decoder.constants,
        decoder.specials,
        decoder.addresses,
        builder.widths,
        builder.liveness,
        {item.spec.proxy for item in instructions if item.spec.proxy},
    )


def guards_as_branches(body: Iterable[Effects | str]) -> Iterator[Effects | str]:
    """Branch round each guarded instruction that jumps or waits."""
    for position, item in enumerate(body):
        if isinstance(item, str) or (guard := item.instruction.guard) is None:
            yield item
        elif (item.spec is JUMP or item.spec.wait) and item.instruction.opcode not in BRANCHES:
            yield effects_of(Instruction("bra", [f"after {position}"], negated(guard), item.instruction.text))
            yield effects_of(item.instruction._replace(guard=None))
            yield f"after {position}"
        else:
            yield item


def negated(guard: Operand) -> Operand:
    if isinstance(guard, Not):
        return guard.predicate
    return Not(guard) if isinstance(guard, Register) else guard


class Builder:
    """`converged` is the size of the teams that are known to run the present block together."""

    def __init__(self, parameters: Sequence[Variable], instructions: Sequence[Effects]) -> None:
        self.widths = {name: width for item in instructions for name, width in item.reads.items()}
        self.decoder = Decoder(parameters, set(self.widths))
        self.accumulators = Accumulators(instructions)
        self.liveness = Liveness()
        self.blocks: list[Block] = []
        self.labels: dict[str, int] = {}
        self.jumps: list[tuple[Block, Instruction]] = []
        self.begin_block()

    def begin_block(self, converged: int = 0) -> None:
        self.blocks.append(Block([len(self.blocks) + 1]))
        self.decoder.steps, self.converged = self.blocks[-1].steps, converged
        self.liveness.begin_block()

    def add_label(self, label: str) -> None:
        if label in self.labels:
            raise unsupported("a label that is defined twice")
        if self.blocks[-1].uses:
            self.begin_block()
        self.labels[label] = len(self.blocks) - 1

    def add(self, item: Effects) -> None:
        (instruction, spec, groups, reads, writes), decoder = item, self.decoder
        decoder.temporaries = 0
        try:
            if spec.wait:
                self.add_wait(spec.wait(decoder, instruction), instruction, reads)
            start = len(decoder.steps)
            if self.accumulators.products:
                decoder.steps += self.accumulators.steps_before(item)
            spec.build(decoder, instruction, *groups)
            if spec is JUMP:
                self.add_jump(instruction)
            elif instruction.guard is not None:
                decoder.steps[start:] = [guarded(instruction, decoder.steps[start:])]
                # The other lanes keep their values.
                reads = reads | {name: width for name, width in writes.items() if name in decoder.used}
        except OperandError:
            raise unsupported(f"these operands of {instruction.opcode}", instruction.text) from None
        self.note(reads, writes)
        if spec is JUMP:
            self.begin_block()

    def note(self, reads: Collection[str], writes: Collection[str]) -> None:
        self.liveness.note(reads, writes)
        self.blocks[-1].uses.append((len(self.decoder.steps), reads, writes))

    def add_wait(self, wait: Barrier | Rendezvous, instruction: Instruction, reads: Collection[str]) -> None:
        team = wait.team if isinstance(wait, Rendezvous) and not wait.exchange else 0
        if not 0 < team <= self.converged or (isinstance(wait, Rendezvous) and wait.orders):
            self.blocks[-1].wait, self.blocks[-1].last = wait, instruction.text
            self.note(reads, [])
            self.begin_block(team)

    def add_jump(self, jump: Instruction) -> None:
        block = self.blocks[-1]
        block.last = jump.text
        match jump.opcode.partition(".")[0], jump.operands, jump.guard:
            case "bra", [_], None | Register(_, 1) | Not(Register(_, 1)):
                self.jumps.append((block, jump))
            case "brx", [index, _], None:
                block.selector = self.decoder.source(index, 32)
                self.jumps.append((block, jump))
            case "ret" | "exit", [], None:
                block.targets = [EXIT]
            case "trap" | "brkpt", [], None:
                block.targets = []
            case _:
                raise OperandError

    def finish(self) -> list[Block]:
        self.blocks[-1].targets = [EXIT]
        for block, jump in self.jumps:
            labels = listed(jump.operands[-1])
            targets = [
                self.labels[label] for label in labels if isinstance(label, str) and label in self.labels
            ]
            if len(targets) != len(labels) or (len(targets) != 1 and not block.selector):
                raise unsupported(f"these operands of {jump.opcode}", jump.text)
            match jump.guard:
                case Register(name):
                    block.selector, block.targets = name, block.targets + targets
                case Not(Register(name)):
                    block.selector, block.targets = name, targets + block.targets
                case _:
                    block.targets = targets
        shorten_exits(self.blocks)
        self.liveness.solve([[target for target in block.targets if target != EXIT] for block in self.blocks])
        return self.blocks


def guarded(instruction: Instruction, steps: list[Step]) -> Step:
    match instruction.guard:
        case Register(name, 1):
            wanted = True
        case Not(Register(name, 1)):
            wanted = False
        case _:
            raise OperandError

    def step(lanes: Lanes) -> None:
        holds = lanes.defined(name, "a guard", instruction.text)
        mask = lanes.mask & holds if wanted else lanes.mask & ~holds
        if (count := np.count_nonzero(mask)) == len(lanes.active):
            run_steps(lanes, steps)
        elif count:
            run_masked(lanes, mask, steps)

    return step


def shorten_exits(blocks: list[Block]) -> None:
    exits = {EXIT}
    for position, block in reversed(list(enumerate(blocks))):
        block.targets = [EXIT if target in exits else target for target in block.targets]
        if block.targets == [EXIT] and not block.steps and not block.wait:
            exits.add(position)
    for block in blocks:
        block.targets = [EXIT if target in exits else target for target in block.targets]
