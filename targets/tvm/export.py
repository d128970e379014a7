"""Decide how an exported script shows a failure: on which backend, and with which checks."""

import re
from bisect import bisect_left
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from tilefuzz.ir.build import Names
from tilefuzz.ir.case import Case
from tilefuzz.ir.expressions import Buffer
from tilefuzz.ir.outcomes import Verdict
from tilefuzz.ir.packing import packed
from tilefuzz.ir.schedules import SIGNATURES, without_steps
from tilefuzz.ir.walk import names
from tilefuzz.oracles.allocation import judge_cache
from tilefuzz.oracles.compare import judge_runs
from tilefuzz.targets.outside.export.arrays import Array, Library
from tilefuzz.targets.outside.export.files import export_files
from tilefuzz.targets.outside.export.steps import Passing
from tilefuzz.targets.target import Report, Result, Target
from tilefuzz.targets.tir.stages import is_wrong
from tilefuzz.targets.tvm.control import as_plain_loops
from tilefuzz.targets.tvm.profile import needs_cuda
from tilefuzz.targets.tvm.script import IMPORTS, Script
from tilefuzz.targets.tvm.threads import for_cuda

# Native code can do these and still give the right result.
_HIDDEN = (Verdict.OUT_OF_BOUNDS, Verdict.UNINITIALIZED_READ)


@dataclass(frozen=True)
class Reproducer:
    """The case that a script runs, and its result. Its last cache may have `allowed` elements."""

    case: Case
    result: Result
    allowed: int | None = None


def simplest_reproducer(target: Target, report: Report, *, on_cuda: bool) -> Reproducer:
    (result,) = target.run([report.case])
    may_move = on_cuda and not needs_cuda(report.case.kernel)
    case, result = (_on_cpu(target, report, result) if may_move else None) or (report.case, result)
    if report.fault.verdict is not Verdict.OVER_ALLOCATION:
        return Reproducer(case, result)
    case, allowed = _up_to_large_cache(case, result)
    return Reproducer(case, result, allowed)


def export(
    report: Report,
    stem: str,
    reproducer: Reproducer,
    script: Script,
    backend: Mapping[str, str],
    version: str,
) -> dict[str, str]:
    """Give the files for a failure. `script` and `backend` are those of the reproducer's case."""
    result, allowed, on_cuda = reproducer.result, reproducer.allowed, script.for_cuda
    # Only a GPU's build runs NVRTC.
    fails_to_build = result.fault is not None and not result.fault.message.startswith("NVRTC")
    sanitize = report.fault.verdict in _HIDDEN and not on_cuda
    runs_right = not (on_cuda or result.fault or judge_runs(report.expected, result.observations))
    code = result.emitted.get("cuda", "")
    is_run = allowed is None and not fails_to_build and report.seen_by != "compiler"
    return export_files(
        Path(__file__).parent,
        report,
        stem,
        script.identifiers,
        _passing(report.case, on_cuda) if is_run else None,
        compiler="TVM",
        version=version,
        imports=IMPORTS,
        helpers=[*re.findall(r"^def (\w+)", script.helpers, re.MULTILINE), *["sanitized"] * sanitize],
        program=script,
        target=backend,
        needs_gpu=on_cuda and not fails_to_build and allowed is None,
        unoptimised=runs_right and not sanitize and allowed is None,
        allowed=allowed,
        code=code[code.rfind('extern "C"') :],
        in_schedule=report.blame.partition("(")[0] in SIGNATURES,
    )


def _passing(case: Case, on_cuda: bool) -> Passing:
    """Pass 4-bit elements as bytes, since `tensor` and `numpy` order a byte's halves as no kernel does."""

    def stored(buffer: Buffer, elements: Array) -> Array:
        return packed(elements) if buffer.dtype.is_packed else elements.reshape(buffer.shape)

    in_bytes = (each for each in case.kernel.buffers if each.dtype.is_packed)
    views = {each.name: f'{{}}._create_view({each.shape}, "{each.dtype.numpy.name}")' for each in in_bytes}
    placed = "tvm.runtime.tensor({}, tvm.cuda())" if on_cuda else "tvm.runtime.tensor({})"
    return Passing(Library("np", placed, "{}.numpy()"), stored, views, is_signed=True)


def _on_cpu(target: Target, report: Report, own: Result) -> tuple[Case, Result] | None:
    """Move a case to the CPU, as it is or in the form that CUDA gets, if it fails there as in `own`."""
    for form in (report.case, for_cuda(as_plain_loops(report.case))):
        case = replace(form, options={target.name: {**form.options.get(target.name, {}), "backend": "llvm"}})
        (result,) = target.run([case], skip_refused=True)
        case = replace(case, schedule=without_steps(case.schedule, result.skipped_steps))
        if own.fault or result.fault:
            is_same = (result.fault, result.failed_in) == (own.fault, own.failed_in)
        elif report.fault.verdict is Verdict.OVER_ALLOCATION:
            is_same = any(map(judge_cache, result.caches))
        else:
            guilty = (stage for stage in target.stages(case) if stage.name == report.blame)
            is_same = is_wrong(report, result.last_stage) and any(is_wrong(report, s) for s in guilty)
        if is_same:
            return case, result
    return None


def _up_to_large_cache(case: Case, result: Result) -> tuple[Case, int]:
    """The case up to the step whose cache is too large, and the most elements that cache may have."""
    # A result has the caches of the leading steps.
    position, cache = next((n, cache) for n, cache in enumerate(result.caches) if judge_cache(cache))
    too_many = bisect_left(
        range(cache.elements), True, key=lambda n: bool(judge_cache(replace(cache, elements=n)))
    )
    taken = [*names(case.kernel), *(name for step in case.schedule for name in step.results)]
    last = replace(case.schedule[position], results=(Names(taken).fresh("cache"),))
    return replace(case, schedule=(*case.schedule[:position], last)), too_many - 1
