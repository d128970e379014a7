"""These hold for TVM 0.27.0.post1, which the `tvm` tox environment pins."""

import re
from dataclasses import replace

import pytest

from tests.targets.checks import check, exported, run
from tilefuzz.ir.parser import parse
from tilefuzz.ir.schedules import TUNING_SIGNATURES

pytestmark = pytest.mark.tvm

SUM = """
def kernel(A: i32[4, 6], C: i32[4]):
    B = alloc(i32[4, 6], "global")
    for x in range(4):
        for y in range(6):
            with block("double"):
                vx = spatial(4, x)
                vy = spatial(6, y)
                B[vx, vy] = A[vx, vy] * 2
    for i in range(4):
        for k in range(6):
            with block("sum"):
                vi = spatial(4, i)
                vk = reduce(6, k)
                with init():
                    C[vi] = 0
                C[vi] += B[vi, vk]

def schedule():
"""
# The second statement passes a value back to the first.
CARRIED = """
def kernel(A: i32[5], B: i32[4]):
    for i in range(4):
        with block("first"):
            v = spatial(4, i)
            B[v] = A[v] * 2
        with block("second"):
            w = spatial(4, i)
            A[w + 1] = B[w] + 1

def schedule():
"""
# Some steps, the stage that shows their work, and what it shows.
STEPS = [
    (["decompose_reduction('sum', k)"], "decompose_reduction", r'sblock\("sum__init"\)'),
    (["rfactor(k, 0)"], "rfactor", r"C_rf = .*\(6, 4\)"),
    (["storage_align('double', 0, 8, 1)"], "CompactBufferAllocation", r"strides=\(9, 1\)"),
    (["transform_layout('double', 'tile', 0, 2)"], "transform_layout", r"B = .*\(2, 6, 2\)"),
    (["transform_layout('double', 'tile', 1, 4)"], "transform_layout", r"B = .*\(4, 2, 4\)"),
    (["transform_layout('double', 'interleave', 1, 2)"], "transform_layout", r"B = .*\(4, 2, 3\)"),
    (["transform_layout('double', 'transpose', 0, 1)"], "transform_layout", r"B = .*\(6, 4\)"),
    (["transform_layout('double', 'regroup', 0, 3)"], "transform_layout", r"B = .*\(8, 3\)"),
    (
        ["compute_at('double', k)", "software_pipeline(k, 'source', 0, 2, 2)"],
        "InjectSoftwarePipeline",
        r"B = .*\(3, 1, 1\)",
    ),
    (
        ["compute_at('double', k)", "software_pipeline(k, 'latest-first', 0, 1, 1)"],
        "software_pipeline",
        r'"software_pipeline_order": \[2, 0, 1\]',
    ),
]


def scheduled(kernel, *steps):
    return parse(kernel + "".join(f"    {step}\n" for step in steps))


def test_every_tuning_step_is_tried():
    assert {steps[-1].partition("(")[0] for steps, _, _ in STEPS} == set(TUNING_SIGNATURES)


@pytest.mark.parametrize(("steps", "stage", "work"), STEPS)
def test_a_tuning_step_does_its_work_and_keeps_the_answer(tvm, steps, stage, work):
    case = scheduled(SUM, *steps)
    assert check(tvm, case).verdict == "pass"
    assert re.search(work, next(each.text for each in tvm.stages(case) if each.name == stage))


def test_partial_results_on_one_cuda_thread_are_local(tvm):
    case = replace(scheduled(SUM, "rfactor(k, 1)"), options={"tvm": {"backend": "cuda"}})
    assert check(tvm, case).verdict == "pass"


@pytest.mark.parametrize(
    ("kernel", "steps", "reason"),
    [
        (CARRIED, ["software_pipeline(i, 'source', 0, 1)"], "several stages use a buffer"),
        (CARRIED, ["software_pipeline(i, 'source', 0, 0, 0)"], "2 statements for 3 stages"),
        (CARRIED, ["software_pipeline(i, 'source', 0, 0)", "unroll(i)"], "not serial"),
        (SUM, ["transform_layout('sum', 'tile', 0, 2)"], "no temporary"),
        (SUM, ["transform_layout('double', 'regroup', 1, 2)"], "3 or more axes"),
    ],
)
def test_a_step_for_which_tvm_promises_nothing_is_unsupported_and_a_campaign_skips_it(
    tvm, kernel, steps, reason
):
    case = scheduled(kernel, *steps)
    outcome = check(tvm, case)
    assert outcome.verdict == "unsupported"
    assert reason in outcome.message
    outcome = check(tvm, case, skip_refused=True)
    assert (outcome.verdict, outcome.skipped_steps) == ("pass", (0,))


def test_an_exported_script_applies_the_tuning_steps(tvm, tvm_python, tmp_path):
    steps = ["transform_layout('double', 'transpose', 0, 1)", "rfactor(k, 0)"]
    failing = scheduled(SUM.replace('block("sum")', 'block("sum", where=i > 0)'), *steps)
    assert check(tvm, failing).blame == "rfactor"
    files = exported(tvm, failing)
    assert "relayout(sch, " in files["repro_bug.py"]
    assert "AssertionError" in run(tvm_python, tmp_path, files).stderr
