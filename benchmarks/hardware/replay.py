"""Run a recording on a GPU, and list where the card and the emulator disagree."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from enum import StrEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks.hardware.recording import Recorded
from benchmarks.running import print_table
from tilefuzz.devices.architectures import ARCH, runs_on
from tilefuzz.devices.device import Arguments, Device
from tilefuzz.ir.outcomes import BrokenEnvironmentError, Fault, Observation, Verdict

# A case's results are exact. A program's launch may approximate, fuse and reorder sums, so its floats may be
# off by this share of the largest finite magnitude that it wrote to the buffer.
TOLERANCES = {
    "float64": 2**-30,
    "float32": 2**-10,
    "float16": 2**-8,
    "bfloat16": 2**-6,
    "float8_e4m3fn": 2**-3,
    "float8_e5m2": 2**-2,
}


class Agreement(StrEnum):
    SAME = "Agree"
    HIDDEN = "Hidden by the GPU"
    DIFFERENT = "Disagree"
    NOT_RUN = "Not run"


def can_hide(fault: Fault) -> bool:
    """A GPU need not notice a race, a stray or undefined read, or a stray write that has no guard zone."""
    if fault.verdict is Verdict.OUT_OF_BOUNDS:
        return not re.search(r"\bwrites\b.* of global ", fault.message)
    return fault.verdict in (Verdict.RACE, Verdict.UNINITIALIZED_READ)


def differing(before: NDArray[Any], ours: NDArray[Any], theirs: NDArray[Any], is_exact: bool) -> NDArray[Any]:
    """Give the indices of the elements that differ. All NaNs are alike."""
    bits = f"u{ours.itemsize}"
    differs = ours.view(bits) != theirs.view(bits)
    if ours.dtype.name in TOLERANCES:
        with np.errstate(all="ignore"):
            x, y = ours.astype(np.float64), theirs.astype(np.float64)
            differs &= ~(np.isnan(x) & np.isnan(y))
            if not is_exact:
                written = np.isfinite(x) & (ours.view(bits) != before.view(bits))
                differs &= ~(abs(x - y) <= TOLERANCES[ours.dtype.name] * abs(x[written]).max(initial=0))
    return np.flatnonzero(differs)


def compare_run(
    run: Arguments, ours: Observation, theirs: Observation, is_exact: bool
) -> tuple[Agreement, str]:
    """Where both have a fault they agree, since a GPU shows most faults only by their symptoms."""
    if theirs.fault and not (ours.fault and theirs.fault.verdict.is_finding):
        return Agreement.DIFFERENT, f"only the GPU has {theirs.fault.verdict}: {theirs.fault.message}"
    if ours.fault and not theirs.fault:
        agreement = Agreement.HIDDEN if can_hide(ours.fault) else Agreement.DIFFERENT
        return agreement, f"only the emulator has {ours.fault.verdict}: {ours.fault.message}"
    for name, buffer in {} if ours.fault else ours.buffers.items():
        if len(wrong := differing(run[name], buffer, theirs.buffers[name], is_exact)):
            values = f"{theirs.buffers[name][wrong[0]]} on the GPU and {buffer[wrong[0]]} on the emulator"
            return (
                Agreement.DIFFERENT,
                f"{name}[{wrong[0]}] is {values}; {len(wrong)} of {len(buffer)} differ",
            )
    return Agreement.SAME, ""


def compare(gpu: Device, recorded: Recorded) -> tuple[Agreement, str]:
    target = re.search(rf"\.target\s+({ARCH.pattern})", recorded.module.ptx)
    if target and not runs_on(target[1], gpu.capability):
        return Agreement.NOT_RUN, f"it is built for {target[1]}"
    try:
        (seen,) = gpu.run(recorded.module, [recorded.job])
    except BrokenEnvironmentError as error:
        return Agreement.NOT_RUN, str(error)
    # Each device stops at its first fault.
    for number, runs in enumerate(zip(recorded.job.runs, recorded.answers, seen, strict=False), start=1):
        agreement, why = compare_run(*runs, is_exact=bool(recorded.case))
        if agreement is not Agreement.SAME:
            return agreement, f"{why} (run {number})"
    return Agreement.SAME, ""


def replay(gpu: Device, recording: Iterable[Recorded]) -> bool:
    """Print a report, and tell whether something ran and nothing disagreed."""
    counts: dict[str, Counter[Agreement]] = defaultdict(Counter)
    notes: dict[Agreement, list[str]] = defaultdict(list)
    for recorded in recording:
        agreement, why = compare(gpu, recorded)
        counts[recorded.origin][agreement] += 1
        case = re.sub(r"(?m)^(?=.)", "    ", recorded.case) if agreement is Agreement.DIFFERENT else ""
        notes[agreement].append(f"- {recorded.origin}, {recorded.name}: {why}\n{case}".rstrip())
    for agreement in (Agreement.NOT_RUN, Agreement.HIDDEN, Agreement.DIFFERENT):
        if notes[agreement]:
            print(f"{agreement}:", *notes[agreement], "", sep="\n")
    print(f"On {gpu.description}:")
    rows = ([origin, *(count[agreement] for agreement in Agreement)] for origin, count in counts.items())
    print_table(["Kernels of", *Agreement], rows)
    return bool(notes[Agreement.SAME] or notes[Agreement.HIDDEN]) and not notes[Agreement.DIFFERENT]
