"""Turn the runner's reply into a result: its runs, its fault, its last stage and its caches."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from tilefuzz.ir.case import Case, Ref
from tilefuzz.ir.outcomes import Fault, Observation, Verdict
from tilefuzz.ir.schedules import ROOT
from tilefuzz.ir.statements import Block, Kernel
from tilefuzz.ir.walk import find
from tilefuzz.oracles.allocation import Cache
from tilefuzz.targets.outside.process import Reply
from tilefuzz.targets.outside.target import decoded_buffers
from tilefuzz.targets.target import Result
from tilefuzz.targets.tir.errors import tir_fault
from tilefuzz.targets.tir.stages import stage_of, with_changes
from tilefuzz.targets.tvm.refusals import INAPPLICABLE, REFUSALS
from tilefuzz.targets.tvm.script import Script


@dataclass(frozen=True)
class Attempt:
    """One request to the runner. `skipped` has the positions of the steps that were left out."""

    script: Script
    reply: Reply
    skipped: frozenset[int]


def _observation(kernel: Kernel, run: Mapping[str, Any]) -> Observation:
    buffers = decoded_buffers(kernel, {name: zone["bytes"] for name, zone in run.items()})
    for buffer in kernel.buffers:
        if (offset := run[buffer.name]["trampled"]) is not None:
            message = f"{buffer.name}.flat[{offset // buffer.dtype.bytes}] was written, outside the buffer"
            return Observation(buffers, Fault(Verdict.OUT_OF_BOUNDS, message))
    return Observation(buffers)


def result_of(case: Case, attempt: Attempt) -> Result:
    reply, fault = attempt.reply, tir_fault(attempt.reply, case.kernel, REFUSALS)
    if fault and fault.message.startswith(INAPPLICABLE):
        fault = Fault(Verdict.UNSUPPORTED, f"{reply.running}: {fault.message.partition(': ')[2]}")
    observations = [_observation(case.kernel, run) for run in reply.all("run")]
    if fault and reply.running == "run":
        # The kernel died, not the compiler. Its last stage may say why.
        observations, fault = [*observations, Observation(fault=fault)], None
    last = reply.last("last_stage")
    result = Result(
        observations,
        fault,
        failed_in=reply.running if fault else "",
        last_stage=stage_of(last) if last else None,
        caches=list(_caches(case, attempt)),
        skipped_steps=tuple(sorted(attempt.skipped)),
    )
    return with_changes(result, reply)


def _caches(case: Case, attempt: Attempt) -> Iterator[Cache]:
    """The caches for which the source still says who uses the buffer: those before any other kind of step."""
    sizes = {cache["position"]: cache["elements"] for cache in attempt.reply.all("cache")}
    cached = set()
    for position, step in enumerate(case.schedule):
        if position in attempt.skipped:
            continue
        match step.args:
            case (str(block), Ref(buffer), _) if position in sizes and buffer not in cached:
                cached.add(buffer)
                # TVM makes every block in the scope use the cache, not just the one that the step names.
                yield Cache(step.op, case.kernel, _scope_of(case.kernel, block), buffer, sizes[position])
            case _:
                return


def _scope_of(kernel: Kernel, name: str) -> str:
    around = [block for block in find(kernel, Block) if any(b.name == name for b in find(block.body, Block))]
    return around[-1].name if around else ROOT
