"""Compile the CUDA C++ that an outside compiler emits, in batches, and run it on a device."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from tilefuzz.devices.device import Device, Job, Module
from tilefuzz.devices.nvrtc import Nvrtc
from tilefuzz.ir.outcomes import Fault, Observation
from tilefuzz.targets.target import Result


def build_and_run(
    nvrtc: Nvrtc, device: Device, sources: Sequence[str], jobs: Sequence[Job]
) -> list[list[Observation] | Fault]:
    """Per source, its job's observations, or why it does not compile. The sources share one unit."""
    outcomes: dict[int, list[Observation] | Fault] = {}
    positions: dict[Module, list[int]] = defaultdict(list)
    for position, built in enumerate(nvrtc.compile(sources)):
        if isinstance(built, Fault):
            outcomes[position] = built
        else:
            positions[built].append(position)
    for module, batch in positions.items():
        outcomes.update(zip(batch, device.run(module, [jobs[position] for position in batch]), strict=True))
    return [outcomes[position] for position in range(len(sources))]


def with_outcome(lowered: Result, outcome: list[Observation] | Fault) -> Result:
    if isinstance(outcome, Fault):
        return replace(lowered, fault=outcome, failed_in="codegen")
    return replace(lowered, observations=outcome)
