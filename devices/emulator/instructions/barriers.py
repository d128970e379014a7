"""Barriers, fences, and the instructions that only steer the hardware."""

import numpy as np

from tilefuzz.devices.emulator.clocks import Agent
from tilefuzz.devices.emulator.decoder import (
    Barrier,
    Decoder,
    OperandError,
    Rendezvous,
    Spec,
    Specs,
    nothing,
    operands_of,
    result_names,
)
from tilefuzz.devices.emulator.instructions.accesses import SCOPE
from tilefuzz.devices.emulator.instructions.ordering import Ordering, scope_among
from tilefuzz.devices.emulator.instructions.warps import members_of
from tilefuzz.devices.emulator.lanes import Lanes, uniform
from tilefuzz.devices.emulator.syntax import Instruction


def barrier_of(decoder: Decoder, instruction: Instruction) -> Barrier:
    opcode, operands = instruction.opcode, instruction.operands
    names = [decoder.source(operand, 32) for operand in (operands[1:-1] if ".red" in opcode else operands)]
    only_arrives = ".arrive" in opcode
    if not only_arrives < len(names) <= 2:
        raise OperandError
    aligned = opcode.startswith("bar.") or ".aligned" in opcode
    return Barrier(
        names[0], names[1] if names[1:] else None, instruction.origin if aligned else None, only_arrives
    )


def warp_barrier_of(decoder: Decoder, instruction: Instruction) -> Rendezvous:
    operands_of(instruction, 1)
    return members_of(decoder, instruction)._replace(orders=True)


def build_reduction(decoder: Decoder, instruction: Instruction, connective: str | None) -> None:
    """The threads that have just left the barrier together are the active ones."""
    (result,) = result_names(instruction.operands[0], 1 if connective else 32)
    number, predicate = (
        decoder.source(instruction.operands[1], 32),
        decoder.source(instruction.operands[-1], 1),
    )

    def step(lanes: Lanes) -> None:
        uniform(lanes.gather(lanes.values[number]))
        votes = lanes.defined(predicate, "a barrier", instruction.text) != (connective == "and")
        counts = (votes & lanes.mask).reshape(len(lanes.blocks), -1).sum(axis=1, dtype=np.uint32)[lanes.block]
        lanes.assign(result, (counts == 0) == (connective == "and") if connective else counts)

    decoder.steps.append(step)


def fence_of(agent: Agent) -> Spec:
    def step(lanes: Lanes) -> None:
        lanes.clocks.fence(agent, lanes.active_warps())

    return Spec(lambda decoder, _: decoder.steps.append(step), results=0)


def build_memory_fence(decoder: Decoder, instruction: Instruction) -> None:
    scope = scope_among(instruction.opcode.split("."))
    decoder.steps.append(lambda lanes: lanes.unit(Ordering).fence(lanes.active_warps(), scope))


BARRIER = r"bar(?:rier)?(?:\.cta)?"
SPECS: Specs = {
    rf"{BARRIER}\.(?:sync|arrive)(?:\.aligned)?": Spec(nothing, results=0, wait=barrier_of),
    rf"{BARRIER}\.red\.(?:popc(?:\.aligned)?\.u32|(and|or)(?:\.aligned)?\.pred)": Spec(
        build_reduction, wait=barrier_of
    ),
    r"bar\.warp\.sync": Spec(nothing, results=0, wait=warp_barrier_of),
    rf"membar\.(?:cta|gl|sys)|fence(?:\.sc|\.acq_rel|\.acquire|\.release)?\.(?:{SCOPE})": Spec(
        build_memory_fence, results=0
    ),
    r"fence\.proxy\.async(?:\.global|\.shared::cta|\.shared::cluster)?": fence_of(Agent.ASYNC_FENCE),
    rf"fence\.proxy\.tensormap::generic\.acquire\.(?:{SCOPE})": fence_of(Agent.MAP_FENCE),
    # Within one CUDA block, and with one launch at a time, these order nothing more.
    rf"fence\.proxy\.tensormap::generic\.release\.(?:{SCOPE})|fence\.mbarrier_init\.release\.cluster"
    r"|griddepcontrol\.(?:wait|launch_dependents)": Spec(nothing, results=0),
    r"setmaxnreg\.(?:inc|dec)\.sync\.aligned\.u32|nanosleep\.u32": Spec(nothing, results=0),
}
