"""The table of all instructions, and the registers that one instruction reads and writes by it."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import NamedTuple

from tilefuzz.devices.emulator.decoder import Spec, Specs, nothing
from tilefuzz.devices.emulator.faults import unsupported
from tilefuzz.devices.emulator.instructions import (
    accesses,
    atomics,
    barriers,
    calls,
    copies,
    matrices,
    mbarriers,
    products,
    tensors,
    values,
    warpgroups,
    warps,
)
from tilefuzz.devices.emulator.syntax import Instruction, registers_in

BRANCHES = {"bra", "bra.uni"}
JUMP = Spec(nothing, results=0)
SPECS: Specs = {r"(?:bra|brx\.idx|ret)(?:\.uni)?|exit|trap|brkpt": JUMP}
for group in (
    accesses,
    atomics,
    barriers,
    calls,
    copies,
    matrices,
    mbarriers,
    products,
    tensors,
    values,
    warpgroups,
    warps,
):
    SPECS |= group.SPECS


class Effects(NamedTuple):
    """An instruction with its row of the table. Registers are widths by name."""

    instruction: Instruction
    spec: Spec
    groups: tuple[str | None, ...]
    reads: dict[str, int]
    writes: dict[str, int]


@cache
def spec_for(opcode: str) -> tuple[Spec, tuple[str | None, ...]] | None:
    if values.operation_for(opcode) or values.three_source_operation_for(opcode):
        return values.OPERATION, ()
    for pattern, spec in SPECS.items():
        if match := re.fullmatch(pattern, opcode):
            return spec, match.groups()
    return None


def effects_of(instruction: Instruction) -> Effects:
    opcode, operands, guard, text, _ = instruction
    if not (found := spec_for(opcode)):
        raise unsupported(opcode, text)
    spec, groups = found
    reads = registers_in(operands if spec.updates else operands[spec.results :])
    writes = registers_in(operands[: spec.results])
    if spec.implicit_reads or spec.implicit_writes:
        reads, writes = reads | dict(spec.implicit_reads), writes | dict(spec.implicit_writes)
    if guard is not None:
        reads |= registers_in([guard])
    return Effects._make((instruction, spec, groups, reads, writes))


def with_polls(body: Sequence[Effects | str]) -> Iterator[Effects | str]:
    """Make atomic the volatile loads on which a loop spins. Any other may race as a plain load does."""
    labels = {item: position for position, item in enumerate(body) if isinstance(item, str)}
    loops = [
        range(labels[target], position + 1)
        for position, item in enumerate(body)
        if not isinstance(item, str) and item.instruction.opcode in BRANCHES
        for target in item.instruction.operands
        if isinstance(target, str) and labels.get(target, position) < position
    ]
    for position, item in enumerate(body):
        if isinstance(item, str) or not item.instruction.opcode.startswith("ld.volatile"):
            yield item
            continue
        loop = min((loop for loop in loops if position in loop), key=len, default=range(0))
        inner_labels = [label for label, place in labels.items() if place in loop[1:]]
        if decides_exit(item, body[position + 1 : loop.stop], inner_labels):
            opcode = item.instruction.opcode.replace("volatile", "relaxed.sys")
            yield effects_of(item.instruction._replace(opcode=opcode))
        else:
            yield item


def decides_exit(load: Effects, rest: Iterable[Effects | str], inner_labels: list[str]) -> bool:
    """Tell whether a load's value reaches a branch, in the rest of its loop, that repeats or leaves it."""
    reached = set(load.writes)
    for item in rest:
        if not isinstance(item, str) and not reached.isdisjoint(item.reads):
            if item.spec is JUMP and not any(label in item.instruction.operands for label in inner_labels):
                return True
            reached.update(item.writes)
    return False
