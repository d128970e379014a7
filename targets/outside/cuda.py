"""Compile and run the CUDA C++ that a compiler emits, and tell when NVIDIA's tools are at fault."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from tilefuzz.devices.device import Device, Job, Module
from tilefuzz.devices.emulator.device import Emulator
from tilefuzz.devices.nvrtc import Nvrtc
from tilefuzz.ir.case import Case
from tilefuzz.ir.outcomes import CODEGEN, NVRTC, PTXAS, Fault, Observation, Verdict
from tilefuzz.oracles.compare import has_undefined_arithmetic
from tilefuzz.oracles.expected import expect
from tilefuzz.targets.target import CudaProgram, Result

# The level `mid` would not do: it changes all later compiles in the process, and so hides failures.
UNOPTIMISED = "--Ofast-compile=max"
_FUNCTION_START = re.compile(r"\n(?=(?:\.\w+ )?\.(?:entry|func) )")
# Comments, and the numbers that count through a whole module.
_OF_THE_MODULE = re.compile(r"//.*|(?<=\$L__BB)\d+|(?<=__local_depot)\d+|(?<=\$str)\$\d+|(?<=__unnamed_)\d+")


@dataclass(frozen=True)
class Built:
    """`outcome` has the observations of the program's job, or why it does not compile."""

    program: CudaProgram
    outcome: list[Observation] | Fault
    # The PTX of the job's own entries.
    ptx: str = ""


@dataclass(frozen=True)
class Pending:
    """A case that is lowered to CUDA, and waits for the rest of its batch. Its `result` has no runs yet.

    Programs with the same `unit` can share a translation unit.
    """

    result: Result
    program: CudaProgram
    unit: str = ""


def run_pending(batch: Sequence[Result | Pending], device: Callable[[], Device]) -> list[Result]:
    """Compile and run the pending programs of a batch. The device is asked for only if there are some."""
    results = [each.result if isinstance(each, Pending) else each for each in batch]
    units: dict[tuple[Nvrtc, str], dict[int, CudaProgram]] = defaultdict(dict)
    for position, each in enumerate(batch):
        if isinstance(each, Pending):
            units[each.program.nvrtc, each.unit][position] = each.program
    for (nvrtc, _), programs in units.items():
        sources, jobs = [p.source for p in programs.values()], [p.job for p in programs.values()]
        for position, built in zip(programs, build_and_run(nvrtc, device(), sources, jobs), strict=True):
            results[position] = with_outcome(results[position], built)
    return results


def reused(pending: Pending, other: Result) -> Result | Pending:
    """Give a program the runs that another build's had, if it is that program and has the same headers."""
    ours, theirs = pending.program, other.cuda
    if not theirs or (ours.source, ours.nvrtc.fingerprint) != (theirs.source, theirs.nvrtc.fingerprint):
        return pending
    # A job holds arrays, which `==` does not compare.
    if _content(ours.job) != _content(theirs.job):
        return pending
    return with_outcome(pending.result, Built(ours, list(other.observations), other.emitted["ptx"]))


def _content(job: Job) -> object:
    runs = [{name: (value.dtype, value.tobytes()) for name, value in run.items()} for run in job.runs]
    return replace(job, runs=()), runs


def build_and_run(nvrtc: Nvrtc, device: Device, sources: Sequence[str], jobs: Sequence[Job]) -> list[Built]:
    """Compile the sources in one translation unit, and run the job of each."""
    outcomes: dict[int, list[Observation] | Fault] = {}
    positions: dict[Module, list[int]] = defaultdict(list)
    for position, built in enumerate(nvrtc.compile(sources)):
        if isinstance(built, Fault):
            outcomes[position] = built
        else:
            positions[built].append(position)
    entries: dict[str, str] = {}
    for module, batch in positions.items():
        outcomes.update(zip(batch, device.run(module, [jobs[position] for position in batch]), strict=True))
        entries |= entries_of(module.ptx)
    own = ["\n".join(entries.get(launch.entry, "") for launch in job.launches) for job in jobs]
    return [Built(CudaProgram(nvrtc, text, jobs[n]), outcomes[n], own[n]) for n, text in enumerate(sources)]


def entries_of(ptx: str) -> dict[str, str]:
    """Give the text of each kernel by name, as it would be in a module of its own."""
    functions = _FUNCTION_START.split(_OF_THE_MODULE.sub("", ptx))
    named = ((re.match(r"[.\w ]*\.entry ([\w$]+)", text), text) for text in functions)
    return {name[1]: text[: text.rfind("\n}") + 2] for name, text in named if name}


def with_outcome(lowered: Result, built: Built) -> Result:
    emitted = {"cuda": built.program.source, "ptx": built.ptx}
    if isinstance(built.outcome, Fault):
        return replace(lowered, fault=built.outcome, failed_in=CODEGEN, emitted=emitted)
    return replace(lowered, observations=built.outcome, cuda=built.program, emitted=emitted)


def guilty_tool(case: Case, wrong: Result, passes: Callable[[Result], bool]) -> str:
    """Name `ptxas` if the PTX of a wrong kernel is right, and `nvrtc` if its CUDA is."""
    faults = {seen.fault.verdict for seen in wrong.observations if seen.fault}
    # Without the optimiser, a misaligned vector is moved lane by lane.
    # A busy card can make any kernel slow.
    if not (program := wrong.cuda) or faults & {Verdict.MISALIGNED, Verdict.TIMEOUT}:
        return ""

    def is_right(source: str, *options: str) -> bool:
        (module,) = program.nvrtc.compile([source], options)
        emulator = Emulator(program.nvrtc.arch)
        return isinstance(module, Module) and passes(Result(emulator.run(module, [program.job])[0]))

    if wrong.device == "gpu" and is_right(program.source):
        return PTXAS
    if not is_right(program.source, UNOPTIMISED):
        return ""
    # An optimiser may break a program that overflows, or that shares `__restrict__` memory among threads.
    stage = wrong.last_stage and wrong.last_stage.kernel
    if not stage or has_undefined_arithmetic(expect(case), stage):
        return ""
    breaks_promise = "__syncthreads" in program.source and is_right(f"#define __restrict__\n{program.source}")
    return "" if breaks_promise else NVRTC
