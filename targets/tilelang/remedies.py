"""What a kernel on tiles can do without, to blame wrong code that no stage can show."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import groupby

from tilefuzz.targets.target import Result
from tilefuzz.targets.tilelang.style import Style
from tilefuzz.targets.tilelang.switches import ALL_SWITCHES


@dataclass(frozen=True)
class Trial:
    """One way to compile a case: its spelling, passes to skip, and switches to set.

    `drawn` names the case's own switches, which `switches` overrides.
    """

    style: Style
    arch: str
    skipped: tuple[str, ...] = ()
    switches: Mapping[str, bool] = field(default_factory=dict)
    drawn: frozenset[str] = frozenset()
    is_watched: bool = False


@dataclass(frozen=True)
class Evidence:
    """What the wrong compilation shows of the things that took part in it."""

    script: str
    code: str = ""
    changed_by: Collection[str] = ()
    drawn: Collection[str] = ()


@dataclass(frozen=True)
class Optimisation:
    """What turns one off: passes to skip, or a switch of tilelang/transform/pass_config.py.

    One that is no pass of its own shows by `words` in the CUDA. With neither, the writer turns it off.
    """

    skipped: tuple[str, ...] = ()
    switch: Mapping[str, bool] = field(default_factory=dict)
    words: str = ""


_UNSPECIALIZED = Optimisation(switch={"tl.disable_warp_specialized": True})
_UNPIPELINED = replace(_UNSPECIALIZED, skipped=("PipelinePlanning", "InjectSoftwarePipeline"))
_SKIPPABLE = (
    "MergeIfStmt",
    "InsertHoistIfThenElse",
    "LoopUnswitching",
    "FuseMBarrierArriveExpectTx",
    "AnnotateWarpGroupRegAlloc",
    "DecoupleTypeCast",
    "LowerLDGSTG",
    "UnrollLoop",
    # TileLang ignores its own switch for this one.
    "StorageRewrite",
)
# They go by their blame. Each comes before those whose removal takes it away too.
_SELDOM_GUILTY = {
    **{name: Optimisation((name,)) for name in _SKIPPABLE},
    "MergeSharedMemoryAllocations": Optimisation(switch={"tl.disable_shared_memory_reuse": True}),
    "ReducerPlanAndMaterialize": Optimisation(switch={"tl.reducer_force_baseline": True}),
    "cp.async": Optimisation(switch={"tl.enable_async_copy": False}, words="cp_async"),
    "wgmma": Optimisation(switch={"tl.disable_wgmma": True}, words="wgmma"),
}
OPTIMISATIONS = {
    **_SELDOM_GUILTY,
    "MaterializeWSSchedule": _UNSPECIALIZED,
    "ProducerConsumerWarpSpecialized": _UNSPECIALIZED,
    "TMA": Optimisation(words="tl::tma_"),
    "InjectSoftwarePipeline": _UNPIPELINED,
    "VectorizeLoop": Optimisation(switch={"tirx.disable_vectorize": True}),
    # It is last, since a kernel that counts on its guards is wrong without it.
    "LegalizeSafeMemoryAccess": Optimisation(switch={"tl.disable_safe_memory_legalize": True}),
}
# Each operation that loops can stand in for, by the words that show it in the script.
OPERATIONS = {
    "T.alloc_reducer": ("T.alloc_reducer(",),
    "T.tvm_thread_allreduce": ("T.tvm_thread_allreduce(",),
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
BLAMES = (*OPTIMISATIONS, BARRIERS, RESTRICT, *ALL_SWITCHES, *OPERATIONS, THREADS)


def without(trial: Trial, blame: str) -> Trial:
    """Give the way to compile a case that does without one of `BLAMES`."""
    style = trial.style
    if (off := OPTIMISATIONS.get(blame)) and (off.skipped or off.switch):
        return replace(trial, skipped=trial.skipped + off.skipped, switches={**trial.switches, **off.switch})
    if blame in ALL_SWITCHES:
        return replace(trial, drawn=trial.drawn - {blame})
    if blame == BARRIERS:
        return replace(trial, style=replace(style, barriers=True))
    if blame == RESTRICT:
        return replace(trial, style=replace(style, no_restrict=True))
    if blame == THREADS:
        return replace(trial, style=replace(style, threads=Style.threads))
    return replace(trial, style=replace(style, without=style.without | {blame}))


def took_part(blame: str, evidence: Evidence) -> bool:
    """Tell whether one of `BLAMES` can have played a part."""
    if optimisation := OPTIMISATIONS.get(blame):
        return optimisation.words in evidence.code if optimisation.words else blame in evidence.changed_by
    if blame in ALL_SWITCHES:
        return blame in evidence.drawn
    return blame not in OPERATIONS or any(words in evidence.script for words in OPERATIONS[blame])


def cure(
    trial: Trial, evidence: Evidence, run: Callable[[Trial], Result | None], passes: Callable[[Result], bool]
) -> str:
    """Name the first of `BLAMES` without which a wrong case passes. `run` gives None for the same kernel."""
    for _, group in groupby((blame for blame in BLAMES if took_part(blame, evidence)), key=_group):
        suspects = list(group)
        if len(suspects) > 2:
            # If the kernel stays wrong without all of them, none needs a trial of its own.
            plainer = run(reduce(without, suspects, trial))
            if not (plainer and (plainer.fault or passes(plainer))):
                continue
        for blame in suspects:
            if (result := run(without(trial, blame))) and passes(result):
                return blame
    return ""


def _group(blame: str) -> str:
    return "seldom" if blame in _SELDOM_GUILTY else "operations" if blame in OPERATIONS else blame
