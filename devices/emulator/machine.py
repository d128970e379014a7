"""Launch a kernel: check its shape, and give each wave of CUDA blocks its memory."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from tilefuzz.devices.emulator.faults import DeadlockError, KernelError, unsupported
from tilefuzz.devices.emulator.history import History
from tilefuzz.devices.emulator.instructions.copies import PendingStores
from tilefuzz.devices.emulator.instructions.mbarriers import Mbarriers
from tilefuzz.devices.emulator.instructions.specials import special
from tilefuzz.devices.emulator.kernel import Kernel
from tilefuzz.devices.emulator.lanes import Host, Lanes
from tilefuzz.devices.emulator.memory import Memory, Region, nearest_base
from tilefuzz.devices.emulator.operation import UNSIGNED, Bits
from tilefuzz.devices.emulator.scheduler import MANY_LANES, Scheduler
from tilefuzz.devices.emulator.shape import Shape
from tilefuzz.devices.emulator.syntax import Variable
from tilefuzz.ir.outcomes import Verdict

WAVE_LANES = 1 << 14
WAVE_BYTES = 1 << 26
HEAP_BYTES = 30 << 20
MAX_LANES = 1 << 30
# What an sm_90 card can launch.
MAX_THREADS = 1024
MAX_BYTES = {"shared": 227 * 1024, "local": 512 * 1024}


@dataclass
class Machine:
    """What the launches of one job share. Their races gather in `history`."""

    memory: Memory
    max_trips: int
    history: History = field(default_factory=History)
    host: Host = field(default_factory=Host)

    def launch(self, kernel: Kernel, shape: Shape, arguments: Sequence[Bits], dynamic_bytes: int) -> None:
        """Run to the end, or raise `KernelError`. Each argument has a row of bytes for each run."""
        sizes = {each: dynamic_bytes if each.size is None else each.size for each in kernel.addresses}
        footprint = {
            space: sum(
                {kernel.addresses[each]: sizes[each] for each in sizes if each.space == space}.values()
            )
            for space in MAX_BYTES
        }
        check_launch(kernel, shape, arguments, footprint)
        parameters = {each.name: bits for each, bits in zip(kernel.parameters, arguments, strict=True)}
        block_bytes = footprint["shared"] + footprint["local"] * shape.threads
        per_wave = max(1, min(WAVE_LANES // shape.threads, WAVE_BYTES // (block_bytes + 1)))
        blocks, constants = range(shape.runs * shape.blocks), dict[str, Bits]()
        self.history.shape, self.history.has_proxy = shape, "async" in kernel.proxies
        if len(blocks) * shape.threads >= MANY_LANES:
            # Once glibc has freed so large a block, it stops mapping and unmapping each register's memory.
            np.empty(HEAP_BYTES, np.uint8)
        try:
            for start in blocks[::per_wave]:
                lanes = Lanes(shape, blocks[start : start + per_wave], self.memory, parameters, self.history)
                lanes.host, self.history.clocks = self.host, lanes.clocks
                lanes.can_race = shape.threads * shape.blocks > 1 or bool(kernel.proxies)
                for variable, address in kernel.addresses.items():
                    region = lanes.regions[nearest_base(address)] = self.region(
                        variable, sizes[variable], lanes
                    )
                    region.skew = address - nearest_base(address)
                if not constants or len(lanes.blocks) < per_wave:
                    constants = {
                        name: np.array([value], UNSIGNED[width]).repeat(lanes.size)
                        for name, (value, width) in kernel.constants.items()
                    }
                lanes.values |= constants | {
                    name: special(name, lanes, dynamic_bytes) for name in kernel.specials
                }
                self.run_wave(kernel, lanes)
        finally:
            self.history.close_all()

    def region(self, variable: Variable, size: int, lanes: Lanes) -> Region:
        name, space, runs = variable.name, variable.space, lanes.shape.runs
        if space == "param":
            return Region(name, space, size, runs, lanes.parameters[name])
        if space not in MAX_BYTES:
            if name not in self.memory.variables:
                initial = np.frombuffer(variable.initial, np.uint8)
                self.memory.variables[name] = Region(name, space, size, runs, initial)
            return self.memory.variables[name]
        region = Region(name, space, size, len(lanes.blocks) if space == "shared" else lanes.size)
        region.alignment = variable.alignment
        return region

    def run_wave(self, kernel: Kernel, lanes: Lanes) -> None:
        for name in kernel.liveness.at([0]):
            zeros = np.zeros(lanes.size, UNSIGNED[kernel.widths[name]])
            lanes.assign(name, zeros, ~zeros)
        blocks = lanes.shape.runs * lanes.shape.blocks
        try:
            with np.errstate(all="ignore"):
                Scheduler(kernel, lanes, self.max_trips).run()
        except DeadlockError as error:
            if lanes.polls_global_memory and lanes.blocks.stop < blocks:
                what = f"blocks that may wait for later ones, when only {len(lanes.blocks)} run at once"
                raise unsupported(what, *error.fault.quote.splitlines()) from None
            raise
        if "async" in kernel.proxies:
            lanes.unit(PendingStores).require_read(lanes)
            lanes.unit(Mbarriers).require_landed(lanes)
        self.history.close(region for region in lanes.regions.values() if region.space == "shared")
        if self.host.progress:
            self.host.progress(lanes.blocks.stop, blocks)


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
    if shape.threads * shape.blocks * shape.runs > MAX_LANES:
        raise unsupported(f"more than {MAX_LANES} threads")
