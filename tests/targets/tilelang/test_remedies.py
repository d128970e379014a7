"""The search for what a wrong kernel passes without, on a stand-in for the compiler."""

from tilefuzz.ir.outcomes import Fault, Verdict
from tilefuzz.targets.target import Result
from tilefuzz.targets.tilelang.remedies import Evidence, Trial, cure
from tilefuzz.targets.tilelang.style import Style

EVIDENCE = Evidence(
    "T.copy(A, a)\nT.gemm(a, b, c)",
    "tl::cp_async_gs",
    ("MergeIfStmt", "StorageRewrite", "InjectSoftwarePipeline"),
)
RIGHT, WRONG = Result(device="right"), Result(device="wrong")


def blame_of(run):
    return cure(Trial(Style(threads=128), "sm_80"), EVIDENCE, run, lambda result: result is RIGHT)


def test_a_pass_comes_before_a_spelling_and_that_before_the_threads():
    def cured_by(*cures):
        return blame_of(lambda trial: RIGHT if any(is_cure(trial) for is_cure in cures) else WRONG)

    cures = [
        lambda trial: trial.style.threads == 32,
        lambda trial: "T.gemm" in trial.style.without,
        lambda trial: "InjectSoftwarePipeline" in trial.skipped,
        lambda trial: "tl.enable_async_copy" in trial.switches,
    ]
    blames = [cured_by(*cures[:count]) for count in range(5)]
    assert blames == ["", "threads", "T.gemm", "InjectSoftwarePipeline", "cp.async"]


def test_a_pass_that_changed_nothing_is_not_tried():
    assert not blame_of(lambda trial: RIGHT if "LoopUnswitching" in trial.skipped else WRONG)


def test_passes_are_tried_one_by_one_if_the_kernel_does_not_build_without_them_all():
    def run(trial):
        if trial.skipped and trial.switches:
            return Result(fault=Fault(Verdict.INTERNAL_ERROR, "it needs one of the two"))
        return RIGHT if trial.skipped == ("MergeIfStmt",) else WRONG

    assert blame_of(run) == "MergeIfStmt"


def test_a_drawn_switch_is_blamed_if_the_kernel_is_right_without_it():
    drawn = frozenset({"keep_lets", "wide_indices"})
    blame = cure(
        Trial(Style(), "sm_80", drawn=drawn),
        Evidence("", drawn=drawn),
        lambda trial: WRONG if "wide_indices" in trial.drawn else RIGHT,
        lambda result: result is RIGHT,
    )
    assert blame == "wide_indices"
