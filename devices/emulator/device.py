"""The emulator as a device."""

import sys
from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from tilefuzz.devices.architectures import DEFAULT_ARCH, compute_capability
from tilefuzz.devices.device import Arguments, Job, Module
from tilefuzz.devices.emulator.faults import KernelError
from tilefuzz.devices.emulator.kernel import Kernel, decode_kernel
from tilefuzz.devices.emulator.lanes import Shape
from tilefuzz.devices.emulator.machine import launch
from tilefuzz.devices.emulator.memory import Memory, Region
from tilefuzz.devices.emulator.operation import Bits
from tilefuzz.devices.emulator.ptx import PtxModule
from tilefuzz.devices.emulator.races import Race
from tilefuzz.ir.outcomes import Fault, Observation, Verdict

Kernels = Callable[[str], Kernel]


class Emulator:
    name = "emulator"

    def __init__(self, arch: str = DEFAULT_ARCH) -> None:
        self.arch, self.capability = arch, compute_capability(arch)
        self.description = f"PTX emulator ({arch})"

    def run(self, module: Module, jobs: Sequence[Job]) -> list[list[Observation]]:
        ptx = PtxModule(module.ptx)
        return [run_job(job, cache(lambda name: decode_kernel(ptx.entry(name)))) for job in jobs]

    def close(self) -> None:
        pass


def max_trips(job: Job) -> int:
    """A schedule may recompute a producer for each element of its consumer, which squares the work."""
    if job.steps is None:
        return sys.maxsize
    return 30_000 + min(job.steps**2, 4 * max(job.steps, 10**6))


def run_job(job: Job, kernels: Kernels) -> list[Observation]:
    """Runs side by side cost about as much as one. Only if that goes wrong is each tried alone."""
    layouts = {tuple((name, value.dtype, value.shape) for name, value in run.items()) for run in job.runs}
    if len(job.runs) > 1 and len(layouts) == 1:
        try:
            observations, races = execute(job, job.runs, kernels, Memory())
            if not races:
                return observations
        except KernelError:
            pass
    observations = []
    for run in job.runs:
        observations.append(run_alone(job, run, kernels))
        if observations[-1].fault:
            break
    return observations


def run_alone(job: Job, run: Arguments, kernels: Kernels) -> Observation:
    try:
        (observation,), races = execute(job, [run], kernels, Memory())
    except KernelError as error:
        return Observation(fault=error.fault)
    return Observation(observation.buffers, harmful_race(job, run, kernels, races))


def harmful_race(job: Job, run: Arguments, kernels: Kernels, races: list[Race]) -> Fault | None:
    """An optimiser may read shared memory ahead of need, so such a read races only if its value is used."""
    for race in sorted(races, key=lambda race: bool(race.reads)):
        if not race.reads:
            return race.error.fault
        try:
            execute(job, [run], kernels, Memory(distrusted=race.reads))
        except KernelError:
            return race.error.fault
    return None


def execute(
    job: Job, runs: Sequence[Arguments], kernels: Kernels, memory: Memory
) -> tuple[list[Observation], list[Race]]:
    arguments: dict[str, Bits] = {}
    regions = {name: Region(name, "global", size, len(runs)) for name, size in job.scratch.items()}
    for name, value in runs[0].items():
        rows = np.array([run[name] for run in runs]).reshape(len(runs), value.size).view(np.uint8)
        if isinstance(value, np.ndarray):
            regions[name] = Region(name, "global", value.nbytes, len(runs), rows)
        else:
            arguments[name] = rows
    for name, region in sorted(regions.items(), key=lambda item: item[0] not in job.addresses):
        arguments[name] = np.array(
            [[memory.add(region, job.addresses.get(name))]] * len(runs), np.uint64
        ).view(np.uint8)
    races = []
    for step in job.launches:
        if missing := [name for name in step.parameters if name not in arguments]:
            raise KernelError(Verdict.HARNESS_ERROR, f"{step.entry} is given no value for {missing[0]!r}")
        races += launch(
            kernels(step.entry),
            Shape(step.grid, step.block, len(runs)),
            [arguments[name] for name in step.parameters],
            memory,
            dynamic_bytes=step.dynamic_shared_bytes,
            max_trips=max_trips(job),
        )
    for region in regions.values():
        region.require_defined()
    buffers = {name: value for name, value in runs[0].items() if isinstance(value, np.ndarray)}
    return [
        Observation({name: regions[name].rows[row, : a.nbytes].view(a.dtype) for name, a in buffers.items()})
        for row in range(len(runs))
    ], races
