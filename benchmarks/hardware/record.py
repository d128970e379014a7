"""Collect kernels from targets and from dumped launches, and write as many as fit."""

import pickle
import random
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.hardware.recording import Recorded, compressed
from tilefuzz import Settings, expect, parse, print_case
from tilefuzz.devices.device import Job, Module
from tilefuzz.devices.emulator.device import Emulator
from tilefuzz.harness.campaign.draw import Draw, chosen_families
from tilefuzz.harness.checking.checker import ISOLATED_SECONDS, received
from tilefuzz.harness.checking.corpus import BUILT_IN, case_files
from tilefuzz.harness.checking.worker import Worker, WorkerLostError
from tilefuzz.ir.case import CaseError
from tilefuzz.ir.outcomes import Observation, Verdict
from tilefuzz.targets.builtin import BuiltinTarget
from tilefuzz.targets.registry import target_class
from tilefuzz.targets.target import Target

MAX_BYTES = 29_000_000
# One launch with large buffers would crowd out many others.
MAX_BUFFER_BYTES = 2_000_000
SEED = 1
# What makes a target choose CUDA, where it has a choice.
CUDA_OPTIONS = {"tvm": {"backend": "cuda"}}
NO_ANSWER = (Verdict.UNSUPPORTED, Verdict.HARNESS_ERROR)
Calls = list[tuple[Module, Job, list[Observation]]]


class RecordingEmulator(Emulator):
    """It passes for a GPU, so that a target builds what one needs, such as a cubin."""

    name = "gpu"

    def __init__(self, arch: str) -> None:
        super().__init__(arch)
        self.calls: Calls = []

    def run(self, module: Module, jobs: Sequence[Job]) -> list[list[Observation]]:
        results = super().run(module, jobs)
        self.calls += [(module, job, list(seen)) for job, seen in zip(jobs, results, strict=True)]
        return results


def device_calls(target: Target, text: str) -> Calls:
    """Build and run a case, and give all that reached the device. This runs in a worker."""
    attribute = "_device" if isinstance(target, BuiltinTarget) else "cuda_device"
    if not hasattr(target, attribute):
        return []
    recorder = RecordingEmulator(getattr(target, attribute).arch)
    setattr(target, attribute, recorder)
    with suppress(CaseError):
        case = received(target, text)
        expect(case)
        target.run([case], skip_refused=True)
    return recorder.calls


def cases_for(target: type[Target], count: int) -> Iterator[tuple[str, str]]:
    """Give drawn cases and then the target's known failures, on which a card can confirm a fault."""
    draw = Draw(SEED, chosen_families((), target))
    for index in range(count):
        yield f"case {index}", print_case(draw.case(index, target)[1])
    for path in case_files([BUILT_IN]):
        text = path.read_text(encoding="utf-8")
        verdicts = [v for known in parse(text).known if known.target == target.name for v in known.verdicts]
        if any(verdict.kind == "wrong code" for verdict in verdicts):
            yield path.stem, text


def from_target(word: str, arch: str, count: int) -> Iterator[Recorded | str]:
    """`word` is `TARGET[=PYTHON]`. A string in the results is a reason for leaving something out."""
    name, _, python = word.partition("=")
    settings = Settings(name, python or None, "emulator", arch, CUDA_OPTIONS.get(name, {}))
    with closing(Worker(settings)) as worker:
        origin = f"{name} {worker.start().version}"
        for label, text in cases_for(target_class(name), count):
            try:
                calls = worker.call(ISOLATED_SECONDS, device_calls, text)
            except WorkerLostError:
                calls = []
            yield from [Recorded(origin, label, *call, case=text) for call in calls] or ["no CUDA kernel"]


def from_launches(folder: Path) -> Iterator[Recorded | str]:
    """Take what `tilefuzz run` has dumped, in a shuffled order so that any part of it is a fair sample."""
    paths = sorted(folder.rglob("*.job"))
    random.Random(SEED).shuffle(paths)
    for path in paths:
        module = Module(path.with_suffix(".ptx").read_text(encoding="utf-8"))
        job = without_addresses(pickle.loads(path.read_bytes()))
        if job is None:
            yield "a pointer in memory or into the middle of a buffer"
        elif sum(value.nbytes for run in job.runs for value in run.values()) > MAX_BUFFER_BYTES:
            yield "large buffers"
        else:
            (answers,) = Emulator().run(module, [job])
            yield Recorded(str(folder), str(path.relative_to(folder).with_suffix("")), module, job, answers)


def without_addresses(job: Job) -> Job | None:
    """A GPU chooses its own addresses, so pass buffers by name. Give None if some pointer cannot be."""
    (run,), starts = job.runs, {address: name for name, address in job.addresses.items()}
    words = {name: value for name, value in run.items() if value.dtype in (np.int64, np.uint64)}
    buffers = {
        name: starts[int(word)] for name, word in words.items() if not word.ndim and int(word) in starts
    }
    for name in words.keys() - buffers.keys():
        for address, buffer in starts.items():
            if ((words[name] >= address) & (words[name] <= address + run[buffer].nbytes)).any():
                return None
    launches = tuple(
        replace(launch, parameters=tuple(buffers.get(name, name) for name in launch.parameters))
        for launch in job.launches
    )
    kept = {name: value for name, value in run.items() if name not in buffers}
    return replace(job, launches=launches, runs=[kept], addresses={})


def record(path: Path, sources: Mapping[str, Iterator[Recorded | str]], limit: int = MAX_BYTES) -> bool:
    """Each source gets an equal share of the bytes that are left. Tell whether all of them gave a kernel."""
    counts = []
    with path.open("wb") as file:
        for position, (name, source) in enumerate(sources.items()):
            end = file.tell() + (limit - file.tell()) // (len(sources) - position)
            count, left_out = 0, Counter[str]()
            for each in source:
                if isinstance(each, str):
                    left_out[each] += 1
                elif any(seen.fault and seen.fault.verdict in NO_ANSWER for seen in each.answers):
                    left_out["no answer from the emulator"] += 1
                elif file.tell() + len(data := compressed(each)) > end:
                    left_out["no room, and all that follow"] += 1
                    break
                else:
                    file.write(data)
                    count += 1
            reasons = "".join(f" Left out for {reason}: {number}." for reason, number in left_out.items())
            print(f"{name}: {count} recorded.{reasons}", flush=True)
            counts.append(count)
        print(f"{path} has {file.tell() / 1e6:.1f} MB.")
    return all(counts)
