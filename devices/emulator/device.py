"""The emulator as a device."""

import sys
from collections.abc import Callable, Sequence
from functools import lru_cache, partial

import numpy as np

from tilefuzz.devices.architectures import DEFAULT_ARCH, compute_capability
from tilefuzz.devices.device import Arguments, Job, Module
from tilefuzz.devices.emulator.faults import KernelError
from tilefuzz.devices.emulator.harm import Buffers, harmful_race, with_cause
from tilefuzz.devices.emulator.history import History
from tilefuzz.devices.emulator.kernel import Kernel, decode_kernel
from tilefuzz.devices.emulator.lanes import Host, Progress
from tilefuzz.devices.emulator.machine import Machine
from tilefuzz.devices.emulator.memory import Memory, Region
from tilefuzz.devices.emulator.operation import Bits
from tilefuzz.devices.emulator.ptx import PtxModule
from tilefuzz.devices.emulator.shape import Shape
from tilefuzz.devices.emulator.tensor_maps import encode
from tilefuzz.ir.outcomes import Observation, Verdict

Kernels = Callable[[str], Kernel]
SPARE_TRIPS = 30_000
KEPT_KERNELS = 16


class Emulator:
    """`progress` hears how many of a launch's blocks are done, and `output` gets what kernels print."""

    name = "emulator"

    def __init__(
        self,
        arch: str = DEFAULT_ARCH,
        *,
        progress: Progress | None = None,
        output: Callable[[str], object] | None = None,
    ) -> None:
        self.arch, self.capability = arch, compute_capability(arch)
        self.description = f"PTX emulator ({arch})"
        self.host = Host(progress, output)
        parse = lru_cache(1)(PtxModule)
        self._decode = lru_cache(KEPT_KERNELS)(lambda ptx, name: decode_kernel(parse(ptx).entry(name)))

    def run(self, module: Module, jobs: Sequence[Job]) -> list[list[Observation]]:
        return [run_job(job, partial(self._decode, module.ptx), self.host) for job in jobs]

    def close(self) -> None:
        self._decode.cache_clear()


def max_trips(job: Job) -> int:
    return sys.maxsize if job.trips is None else SPARE_TRIPS + job.trips


def run_job(job: Job, kernels: Kernels, host: Host) -> list[Observation]:
    """Runs side by side cost about as much as one. Only if that goes wrong is each tried alone."""
    layouts = {tuple((name, value.dtype, value.shape) for name, value in run.items()) for run in job.runs}
    if len(job.runs) > 1 and len(layouts) == 1 and not host.output:
        history = History()
        try:
            observations = execute(job, job.runs, kernels, history, host)
            if not history.races:
                return observations
        except KernelError:
            pass
    observations = []
    for run in job.runs:
        observations.append(run_alone(job, run, kernels, host))
        if observations[-1].fault:
            break
    return observations


def run_alone(job: Job, run: Arguments, kernels: Kernels, host: Host) -> Observation:
    history = History()
    try:
        (observation,) = execute(job, [run], kernels, history, host)
    except KernelError as error:
        return Observation(fault=with_cause(error, list(history.races.values())))

    def rerun(changed: History) -> Buffers:
        return execute(job, [run], kernels, changed, Host(host.progress))[0].buffers

    races = list(history.races.values())
    return Observation(observation.buffers, harmful_race(races, observation.buffers, rerun))


def execute(
    job: Job, runs: Sequence[Arguments], kernels: Kernels, history: History, host: Host
) -> list[Observation]:
    arguments: dict[str, Bits] = {}
    regions = {name: Region(name, "global", size, len(runs)) for name, size in job.scratch.items()}
    for name, value in runs[0].items():
        whole = np.array([run[name] for run in runs]) if len(runs) > 1 else np.ascontiguousarray(value)
        rows = whole.reshape(len(runs), value.size).view(np.uint8)
        if isinstance(value, np.ndarray):
            regions[name] = Region(name, "global", value.nbytes, len(runs), rows)
            regions[name].element_size = value.itemsize
        else:
            arguments[name] = rows
    machine = Machine(Memory(), max_trips(job), history, host)
    placed_first = sorted(regions, key=lambda name: name not in job.addresses)
    addresses = {name: machine.memory.add(regions[name], job.addresses.get(name)) for name in placed_first}
    packed = {name: address.to_bytes(8, "little") for name, address in addresses.items()}
    packed |= {name: encode(each, addresses[each.buffer]) for name, each in job.maps.items()}
    for name, data in packed.items():
        arguments[name] = np.frombuffer(data * len(runs), np.uint8).reshape(len(runs), -1)
    for step in job.launches:
        if missing := [name for name in step.parameters if name not in arguments]:
            raise KernelError(Verdict.HARNESS_ERROR, f"{step.entry} is given no value for {missing[0]!r}")
        shape, given = Shape(step.grid, step.block, len(runs)), [arguments[name] for name in step.parameters]
        machine.launch(kernels(step.entry), shape, given, step.dynamic_shared_bytes)
    for region in regions.values():
        region.require_defined()
    buffers = {name: value for name, value in runs[0].items() if isinstance(value, np.ndarray)}
    return [
        Observation({name: regions[name].rows[row, : a.nbytes].view(a.dtype) for name, a in buffers.items()})
        for row in range(len(runs))
    ]
