"""TileLang's other back ends, and its switches."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from tests.targets.checks import check, exported
from tilefuzz.devices.architectures import AMD_ARCHES
from tilefuzz.ir.outcomes import Observation
from tilefuzz.ir.parser import parse
from tilefuzz.targets.target import Result, Settings
from tilefuzz.targets.tilelang.back_ends import arches_for, lacking_in_release, styled_for
from tilefuzz.targets.tilelang.memory import Memory
from tilefuzz.targets.tilelang.style import Style
from tilefuzz.targets.tilelang.switches import ALL_SWITCHES, pass_configs, switched_on, switches_for
from tilefuzz.targets.tilelang.target import TileLangTarget

SCALING = """
def kernel(A: f32[128], B: f32[128], h: f16, n: i64):
    for b in grid(2):
        for i in parallel(64):
            B[b * 64 + i] = A[b * 64 + i] * f32(h) + f32(n)
inputs = {"h": 0.5, "n": 3}
"""
PRODUCT = """
def kernel(A: f16[32, 32], B: f16[32, 32], C: f32[32, 32]):
    C[:, :] = dot(A[:, :], B[:, :])
"""
STALE = "def kernel(A: i32[2]):\n    x = A[0]\n    A[0] = 5\n    A[1] = x"


def case_of(text, **options):
    return replace(parse(text), options={"tilelang": options})


def test_at_most_one_case_in_ten_is_only_compiled():
    for text in (SCALING, PRODUCT, SCALING.replace("f16", "bf16")):
        drawn = Counter(arches_for(parse(text).kernel))
        assert 0 < sum(drawn[arch] for arch in AMD_ARCHES) <= drawn.total() / 10
        assert ("cpu" in drawn) == ("bf16" not in text)


@pytest.mark.parametrize(("columns", "threads"), [(32, 256), (48, 128), (16, 128)])
def test_amd_gets_no_more_wavefronts_than_share_a_product_evenly(columns, threads):
    text = PRODUCT.replace("f16[32, 32], C: f32[32, 32]", f"f16[32, {columns}], C: f32[32, {columns}]")
    assert styled_for(Style(threads=128), "gfx950", parse(text).kernel).threads == threads


def test_the_cpu_of_an_early_release_gets_no_atomics():
    kernel = parse("def kernel(A: i32[2]):\n    atomic_add(A[0], 1)").kernel
    assert lacking_in_release(kernel, "cpu", "0.1.13")
    assert not lacking_in_release(kernel, "cpu", "0.1.14")
    assert not lacking_in_release(kernel, "gfx942", "0.1.12")


def test_switches_of_one_key_are_merged():
    assert pass_configs({"keep_lets", "and_of_ors", "wide_indices"}) == {
        "tl.Simplify": {"enable_simplify_let_inline": False, "convert_boolean_to_and_of_ors": True},
        "tl.config_index_bitwidth": 64,
    }


def test_a_switch_is_not_set_where_it_may_change_the_result():
    asked = {"force_let_inline": True, "disable_safe_access": True, "cpu_parallel": True}
    assert switched_on(asked, parse(SCALING).kernel, on_cpu=True) == set(asked)
    assert switched_on(asked, parse(STALE).kernel, on_cpu=False) == {"disable_safe_access"}
    assert switched_on(asked, parse(PRODUCT).kernel, on_cpu=False) == set()


def test_kernels_between_them_are_offered_every_switch_that_bears_on_them():
    texts = (SCALING.replace("+ f32(n)", f"+ {n}") for n in range(100))
    offered = {name for text in texts for name in switches_for(parse(text).kernel)}
    assert {"lower_ldgstg", "keep_lets", "explicit_unroll", "cpu_parallel"} <= offered
    assert not {"disable_wgmma", "disable_async_copy"} & offered


def test_memory_has_packed_neighbours_in_one_byte_and_notices_a_write_in_a_gap():
    case = parse(
        'def kernel(A: i4[4], B: u8[2, 2]):\n    pass\ninputs = {"A": [1, -1, 7, -8], "B": [1, 2, 3, 4]}'
    )
    memory = Memory(case.kernel, {"B": (3, 1)})
    given = memory.arguments(case.inputs[0])
    assert (given["A"].tolist(), given["B"].tolist()) == ([0xF1, 0x87], [1, 2, 0xA5, 3, 4])
    runs = [Observation(given), Observation({"B": np.array([1, 2, 0, 3, 4], np.uint8)})]
    kept, spoilt = memory.gathered(Result(runs)).observations
    assert (kept.buffers["A"].tolist(), kept.buffers["B"].tolist()) == ([1, -1, 7, -8], [1, 2, 3, 4])
    assert (kept.fault, spoilt.fault.verdict) == (None, "out-of-bounds")


@pytest.mark.tilelang
@pytest.mark.parametrize(
    ("text", "arch", "verdict", "device"),
    [
        (SCALING, "cpu", "pass", "cpu"),
        (PRODUCT, "cpu", "pass", "cpu"),
        (SCALING, "sm_120", "pass", "emulator"),
        (SCALING, "gfx942", "compiled", "none"),
        (PRODUCT, "gfx950", "compiled", "none"),
        (SCALING.replace("f16", "bf16"), "cpu", "unsupported", "cpu"),
    ],
)
def test_each_back_end_runs_where_it_can(target, text, arch, verdict, device):
    outcome = check(target, case_of(text, arch=arch, cpu_scalars=True))
    assert (outcome.verdict, outcome.device) == (verdict, device), outcome


@pytest.mark.tilelang
def test_without_a_cpp_compiler_the_cpus_code_is_only_compiled_and_arch_overrides_it(target, monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    bare = TileLangTarget(Settings("tilelang", target.settings.python, "emulator"))
    try:
        case = case_of(SCALING, arch="cpu", cpu_scalars=True)
        assert check(bare, case).verdict == "compiled"
        bare.settings = replace(bare.settings, arch="gfx942")
        assert (bare.arch_of(case), bare.device, check(bare, case).verdict) == ("gfx942", "none", "compiled")
    finally:
        bare.close()


@pytest.mark.tilelang
def test_tilelang_knows_every_switch_and_all_at_once_change_no_result(target):
    case = case_of(SCALING, **dict.fromkeys(ALL_SWITCHES, True))
    # Before 0.1.16 there are fewer.
    assert len(target.trial(case).drawn) >= len(ALL_SWITCHES) - 2 - 3 * (target.version < "0.1.16")
    assert check(target, case).verdict == "pass"


@pytest.mark.tilelang
@pytest.mark.parametrize(
    ("options", "name"),
    [
        ({"lower_ldgstg": True}, "LowerLDGSTG"),
        ({"auto_unroll": True}, "UnrollLoop"),
        ({"force_let_inline": True}, "LetInline"),
        ({"arch": "cpu", "cpu_parallel": True, "cpu_scalars": True}, "MaterializeCPUParallelGrid"),
    ],
)
def test_a_switch_reaches_its_pass(target, options, name):
    if "cpu_parallel" in options and target.version < "0.1.16":
        pytest.skip("this version has no parallel grid")
    text = SCALING.replace(
        "inputs", "        for k in range(2):\n            x = k + b * 64\n            B[x] += 1\ninputs"
    )
    outcome = check(target, case_of(text, **options))
    assert (outcome.verdict, name in outcome.changed_by) == ("pass", True), outcome


@pytest.mark.tilelang
def test_a_script_has_the_switches_and_the_back_end_of_its_case(target):
    text = "def kernel(A: i32[8], C: bool[8]):\n    for j in vectorized(8):\n        A[j] = i32(C[j])"
    files = exported(target, case_of(text, arch="gfx942", wide_indices=True))
    assert 'config={"tl.config_index_bitwidth": 64}' in files["repro_bug.py"]
    assert "- Target: `hip`, `gfx942`" in files["issue_bug.md"]
    error = target.runner.request("try_script", files=files).last("error")
    assert error["message"].strip() in files["issue_bug.md"]
