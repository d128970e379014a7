"""Turn the runner's reply into a result: its runs, its fault, its last stage and its caches."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from tilefuzz.ir.case import Case, Ref
from tilefuzz.ir.outcomes import Fault, Verdict
from tilefuzz.ir.schedules import ROOT
from tilefuzz.ir.statements import Block, Kernel
from tilefuzz.ir.walk import find
from tilefuzz.oracles.allocation import Cache
from tilefuzz.targets.outside.process import Reply
from tilefuzz.targets.target import Result
from tilefuzz.targets.tir.errors import tir_fault
from tilefuzz.targets.tir.native import native_result
from tilefuzz.targets.tir.stages import stage_of, with_changes
from tilefuzz.targets.tvm.refusals import INAPPLICABLE, REFUSALS
from tilefuzz.targets.tvm.script import Script


@dataclass(frozen=True)
class Attempt:
    """One request to the runner. `skipped` has the positions of the steps that were left out.

    `mapping_problem` says why the scheduled kernel must not be launched, if that is so.
    """

    script: Script
    reply: Reply
    skipped: frozenset[int]
    mapping_problem: str | None = None


def result_of(case: Case, attempt: Attempt) -> Result:
    reply, fault = attempt.reply, tir_fault(attempt.reply, case.kernel, REFUSALS)
    if fault and fault.message.startswith(INAPPLICABLE):
        fault = Fault(Verdict.UNSUPPORTED, f"{reply.running}: {fault.message.partition(': ')[2]}")
    last = reply.last("last_stage")
    result = replace(
        native_result(case.kernel, reply, fault),
        last_stage=stage_of(last) if last else None,
        # TVM cannot size a cache by extents that it learns only at run time.
        caches=[] if attempt.script.sizes else list(_caches(case, attempt)),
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
