"""Launch a kernel: check its shape, give each wave of CUDA blocks its memory, and collect the races."""

from collections.abc import Sequence

import numpy as np

from tilefuzz.devices.emulator.faults import KernelError, unsupported
from tilefuzz.devices.emulator.kernel import Kernel
from tilefuzz.devices.emulator.lanes import Lanes, Shape
from tilefuzz.devices.emulator.memory import Memory, Region
from tilefuzz.devices.emulator.operation import UNSIGNED, Bits
from tilefuzz.devices.emulator.races import Race, find_races
from tilefuzz.devices.emulator.scheduler import Scheduler
from tilefuzz.ir.outcomes import Verdict

WAVE_LANES = 1 << 14
WAVE_BYTES = 1 << 26
MAX_LANES = 1 << 24
# What an sm_90 card can launch.
MAX_THREADS = 1024
MAX_BYTES = {"shared": 227 * 1024, "local": 512 * 1024}


def launch(
    kernel: Kernel,
    shape: Shape,
    arguments: Sequence[Bits],
    memory: Memory,
    *,
    dynamic_bytes: int,
    max_trips: int,
) -> list[Race]:
    """Run to the end, or raise `KernelError`. Each argument has a row of bytes for each run."""
    sizes = {base: dynamic_bytes if v.size is None else v.size for v, base in kernel.bases.items()}
    spaces = {base: variable.space for variable, base in kernel.bases.items()}
    footprint = {space: sum(sizes[base] for base in sizes if spaces[base] == space) for space in MAX_BYTES}
    check_launch(kernel, shape, arguments, footprint)
    parameters = {parameter.name: bits for parameter, bits in zip(kernel.parameters, arguments, strict=True)}
    for variable, base in kernel.bases.items():
        if variable.space not in MAX_BYTES:
            initial = np.frombuffer(variable.initial, np.uint8)
            region = Region(variable.name, variable.space, sizes[base], shape.runs, initial)
            memory.regions[base] = memory.variables.setdefault(variable.name, region)
    block_bytes = footprint["shared"] + footprint["local"] * shape.threads
    per_wave = max(1, min(WAVE_LANES // shape.threads, WAVE_BYTES // (block_bytes + 1)))
    blocks, races = range(shape.runs * shape.blocks), list[Race]()
    for start in blocks[::per_wave]:
        wave = blocks[start : start + per_wave]
        lanes = Lanes(shape, wave, memory, parameters)
        for variable, base in kernel.bases.items():
            if variable.space in MAX_BYTES:
                owners = len(wave) if variable.space == "shared" else lanes.size
                lanes.regions[base] = Region(variable.name, variable.space, sizes[base], owners)
                lanes.regions[base].alignment = variable.alignment
        run_wave(kernel, lanes, max_trips)
        for region in lanes.regions.values():
            if region.space == "shared":
                races += find_races(region, shape)
    for region in memory.regions.values():
        # Nothing lets an optimiser read global memory ahead of need, so no racy read there is excused.
        races += [race._replace(reads={}) for race in find_races(region, shape)]
    return races


def check_launch(kernel: Kernel, shape: Shape, arguments: Sequence[Bits], footprint: dict[str, int]) -> None:
    wanted, given = [parameter.size for parameter in kernel.parameters], [bits.shape[1] for bits in arguments]
    if wanted != given:
        raise KernelError(
            Verdict.HARNESS_ERROR, f"the kernel's parameters have {wanted} bytes, but it is given {given}"
        )
    limit = min(kernel.max_threads or MAX_THREADS, MAX_THREADS)
    if min(*shape.grid, *shape.block) < 1 or shape.threads > limit:
        message = f"cannot launch {shape.grid} blocks of {shape.block}; a block has 1 to {limit} threads"
        raise KernelError(Verdict.UNSUPPORTED, message)
    for space, size in footprint.items():
        if size > MAX_BYTES[space]:
            raise unsupported(f"{size} bytes of {space} memory; the limit is {MAX_BYTES[space]}")
    if shape.threads * shape.blocks > MAX_LANES:
        raise unsupported(f"more than {MAX_LANES} threads")


def run_wave(kernel: Kernel, lanes: Lanes, max_trips: int) -> None:
    for name, (value, width) in kernel.constants.items():
        lanes.values[name] = np.array([value], UNSIGNED[width]).repeat(lanes.size)
    for name in kernel.specials:
        lanes.values[name] = lanes.special(name)
    for name in kernel.liveness.at([0]):
        zeros = np.zeros(lanes.size, UNSIGNED[kernel.liveness.widths[name]])
        lanes.assign(name, zeros, ~zeros)
    with np.errstate(all="ignore"):
        Scheduler(kernel, lanes, max_trips).run()
    if lanes.memory.log_is_full:
        raise unsupported("a launch with too many accesses to check for races")
