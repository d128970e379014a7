"""Decide how an exported script shows a failure: on which backend, and with which checks."""

from bisect import bisect_left
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from tilefuzz.ir.build import Names
from tilefuzz.ir.case import Case
from tilefuzz.ir.outcomes import Fault, Verdict
from tilefuzz.ir.schedules import SIGNATURES
from tilefuzz.ir.walk import names
from tilefuzz.oracles.allocation import judge_cache
from tilefuzz.oracles.compare import judge_runs, judge_stage
from tilefuzz.targets.export.files import export_files
from tilefuzz.targets.target import Report, Result
from tilefuzz.targets.tvm.script import IMPORTS

if TYPE_CHECKING:
    from tilefuzz.targets.tvm.target import TvmTarget


def export(target: "TvmTarget", report: Report, stem: str) -> dict[str, str]:
    case, result = _simplest_backend(target, report)
    allowed = None
    if report.fault.verdict is Verdict.OVER_ALLOCATION:
        case, allowed = _up_to_large_cache(case, result)
    script, on_cuda = target.script(case), target.uses_cuda(case)
    # Only a GPU's build runs NVRTC.
    fails_to_build = result.fault is not None and not result.fault.message.startswith("NVRTC")
    check_bounds = report.fault.verdict is Verdict.OUT_OF_BOUNDS and not on_cuda
    return export_files(
        Path(__file__).parent,
        report,
        stem,
        script.parameters,
        compiler="TVM",
        version=target.version,
        imports=IMPORTS.replace("\n", "\nimport tvm_ffi\n", 1) if check_bounds else IMPORTS,
        script=script,
        target=target.backend(case),
        needs_gpu=on_cuda and not fails_to_build and allowed is None,
        check_bounds=check_bounds,
        allowed=allowed,
        in_schedule=report.blame.partition("(")[0] in SIGNATURES,
    )


def _simplest_backend(target: "TvmTarget", report: Report) -> tuple[Case, Result]:
    """The CPU, if the failure shows there too."""
    on_cpu = replace(report.case, options={target.name: {"backend": "llvm"}})
    cpu_result, own_result = target.run([on_cpu, report.case])
    if any(fault.verdict is report.fault.verdict for fault in _faults(report, cpu_result)):
        return on_cpu, cpu_result
    return report.case, own_result


def _faults(report: Report, result: Result) -> list[Fault]:
    last = result.last_stage.kernel if result.last_stage else None
    faults = [
        result.fault or judge_runs(report.expected, result.observations),
        judge_stage(report.expected, last) if last else None,
        *map(judge_cache, result.caches),
    ]
    return [fault for fault in faults if fault]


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
