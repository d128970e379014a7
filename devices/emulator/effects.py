"""The table of all instructions, and the registers that one instruction reads and writes by it."""

import re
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
    if "_" in reads:
        raise unsupported(f"these operands of {opcode}", text)
    if guard is not None:
        reads |= registers_in([guard])
    return Effects._make((instruction, spec, groups, reads, writes))
