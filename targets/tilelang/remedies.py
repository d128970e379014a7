"""What a kernel on tiles can do without, to blame wrong code that no stage can show."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import reduce

from tilefuzz.targets.target import Result
from tilefuzz.targets.tilelang.style import Style


@dataclass(frozen=True)
class Trial:
    """One way to compile a case: its spelling, passes to skip, and switches to set."""

    style: Style
    arch: str
    skipped: tuple[str, ...] = ()
    switches: Mapping[str, bool] = field(default_factory=dict)


@dataclass(frozen=True)
class Evidence:
    """What the wrong compilation shows of the things that took part in it."""

    script: str
    cuda: str = ""
    changed_by: Collection[str] = ()


# Each optimisation by its blame: the passes to skip, or the switch of tilelang/transform/pass_config.py, and
# for a switch the words that show it in the CUDA. One comes before those whose removal takes it away too.
SKIPPED = {
    "MergeIfStmt": ("MergeIfStmt",),
    "HoistIfThenElse": ("HoistIfThenElse",),
    "LoopUnswitching": ("LoopUnswitching",),
    "FuseMBarrierArriveExpectTx": ("FuseMBarrierArriveExpectTx",),
    "AnnotateWarpGroupRegAlloc": ("AnnotateWarpGroupRegAlloc",),
    "DecoupleTypeCast": ("DecoupleTypeCast",),
    "MaterializeWSSchedule": ("AutoWarpSpecialization", "MaterializeWSSchedule"),
    "ProducerConsumerWarpSpecialized": ("ProducerConsumerWarpSpecialized",),
    "InjectSoftwarePipeline": ("PipelinePlanning", "InjectSoftwarePipeline"),
}
SWITCHES = {
    "StorageRewrite": ("tirx.disable_storage_rewrite", True),
    "MergeSharedMemoryAllocations": ("tl.disable_shared_memory_reuse", True),
    "ReducerPlanAndMaterialize": ("tl.reducer_force_baseline", True),
    "cp.async": ("tl.enable_async_copy", False),
    "wgmma": ("tl.disable_wgmma", True),
    "VectorizeLoop": ("tirx.disable_vectorize", True),
}
INSTRUCTIONS = {"cp.async": "cp_async", "wgmma": "wgmma", "TMA": "tl::tma_"}
OPTIMISATIONS = (
    "MergeIfStmt",
    "HoistIfThenElse",
    "LoopUnswitching",
    "FuseMBarrierArriveExpectTx",
    "AnnotateWarpGroupRegAlloc",
    "DecoupleTypeCast",
    "StorageRewrite",
    "MergeSharedMemoryAllocations",
    "ReducerPlanAndMaterialize",
    "cp.async",
    "wgmma",
    "MaterializeWSSchedule",
    "ProducerConsumerWarpSpecialized",
    "TMA",
    "InjectSoftwarePipeline",
    "VectorizeLoop",
)
# Each operation that loops can stand in for, by the words that show it in the script.
OPERATIONS = {
    "T.alloc_reducer": ("T.alloc_reducer(",),
    "T.scan": ("T.cumsum(", "T.cummax("),
    "T.transpose": ("T.transpose(",),
    "T.reshape": ("T.reshape(",),
    "T.atomic": ("T.atomic_",),
    "T.reduce": ("T.reduce_",),
    "T.fill": ("T.fill(", "T.clear("),
    "T.copy": ("T.copy(",),
    "T.gemm": ("T.gemm(",),
    "fragments": ("T.alloc_fragment(",),
}
# No kernel can do without `ThreadSync`, but it can have every barrier of its own.
BARRIERS, RESTRICT, THREADS = "ThreadSync", "no_restrict", "threads"
BLAMES = (*OPTIMISATIONS, BARRIERS, RESTRICT, *OPERATIONS, THREADS)


def without(trial: Trial, blame: str) -> Trial:
    """Give the way to compile a case that does without one of `BLAMES`."""
    style = trial.style
    if blame in SKIPPED:
        return replace(trial, skipped=trial.skipped + SKIPPED[blame])
    if blame in SWITCHES:
        return replace(trial, switches={**trial.switches, **dict([SWITCHES[blame]])})
    if blame == BARRIERS:
        return replace(trial, style=replace(style, barriers=True))
    if blame == RESTRICT:
        return replace(trial, style=replace(style, no_restrict=True))
    if blame == THREADS:
        return replace(trial, style=replace(style, threads=Style.threads))
    return replace(trial, style=replace(style, without=style.without | {blame}))


def took_part(blame: str, evidence: Evidence) -> bool:
    """Tell whether one of `BLAMES` can have played a part."""
    if blame in INSTRUCTIONS:
        return INSTRUCTIONS[blame] in evidence.cuda
    if blame in OPTIMISATIONS:
        return blame in evidence.changed_by
    return blame not in OPERATIONS or any(words in evidence.script for words in OPERATIONS[blame])


def cure(
    trial: Trial, evidence: Evidence, run: Callable[[Trial], Result | None], passes: Callable[[Result], bool]
) -> str:
    """Name the first of `BLAMES` without which a wrong case passes. `run` gives None for the same kernel."""
    suspects = [blame for blame in BLAMES if took_part(blame, evidence)]
    optimisations = [blame for blame in suspects if blame in OPTIMISATIONS]
    # If the kernel stays wrong without all of them, none needs a trial of its own.
    plainest = run(reduce(without, optimisations, trial))
    if not plainest or not (plainest.fault or passes(plainest)):
        suspects = suspects[len(optimisations) :]
    results = ((blame, run(without(trial, blame))) for blame in suspects)
    return next((blame for blame, result in results if result and passes(result)), "")
