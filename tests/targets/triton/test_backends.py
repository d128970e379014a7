"""The back ends that nothing here runs, and the options of a launch."""

from contextlib import closing

import pytest

from tests.targets.checks import check, example, exported, run
from tests.targets.triton.programs import BLOCKS, FP8_PRODUCT, SQUARES, with_options
from tilefuzz.targets.target import Settings
from tilefuzz.targets.triton.backends import Backend
from tilefuzz.targets.triton.target import TritonTarget

OPTIONS = {"maxnreg": 64, "num_stages": 0, "enable_fp_fusion": False, "clc": True, "kpack": 2, "block": 4}


@pytest.mark.parametrize(
    ("backend", "passed"),
    [
        (Backend("sm_90a", is_recent=True), {"maxnreg", "enable_fp_fusion"}),
        (Backend("sm_100a", is_recent=True), {"maxnreg", "enable_fp_fusion", "clc"}),
        (Backend("sm_100a", is_recent=False), {"maxnreg", "enable_fp_fusion"}),
        (Backend("gfx942", is_recent=True), {"kpack", "enable_fp_fusion"}),
    ],
)
def test_a_launch_gets_only_the_options_of_its_back_end(backend, passed):
    assert backend.launch_options(OPTIONS) == {key: OPTIONS[key] for key in passed}


def test_no_version_of_ptx_is_asked_for_that_is_older_than_the_architecture():
    options = {"ptx_version": 87}
    assert Backend("sm_100a", is_recent=True).launch_options(options) == options
    assert Backend("sm_103a", is_recent=True).launch_options(options) == {}


@pytest.mark.triton
@pytest.mark.parametrize(
    ("text", "options", "verdict", "reached"),
    [
        (FP8_PRODUCT, {"arch": "gfx950"}, "compiled", "amd-accelerate-matmul"),
        (FP8_PRODUCT, {"arch": "sm_100"}, "compiled", "allocate-tensor-memory"),
        (FP8_PRODUCT, {"num_ctas": 2}, "compiled", "assign-cga-layouts"),
        (FP8_PRODUCT, {"arch": "sm_120"}, "pass", "accelerate-matmul"),
        (BLOCKS, {"arch": "sm_100", "min_shared_mem": 16384}, "pass", "set-minimum-shared-memory"),
    ],
    ids=["gfx950", "tensor memory", "clusters", "sm_120", "sm_100"],
)
def test_only_what_has_run_passes(triton, text, options, verdict, reached):
    case = with_options(text, options)
    assert check(triton, case).verdict == verdict
    assert reached in triton.run([case])[0].changed_by


@pytest.mark.triton
def test_a_failure_on_amd_is_a_finding_whose_script_needs_no_gpu(python, tmp_path):
    case = example("triton-fp8-arithmetic")
    with closing(TritonTarget(Settings("triton", python, "emulator", "gfx942"))) as amd:
        assert check(amd, case).verdict == "internal-error"
        assert [stage.name for stage in amd.stages(with_options(BLOCKS, {}))][-1] == "amdgcn"
        files = exported(amd, case)
    assert 'GPUTarget("hip", "gfx942", 64)' in files["repro_bug.py"]
    assert "PassManager::run failed" in run(python, tmp_path, files).stderr


@pytest.mark.triton
def test_an_exported_script_passes_sizes_and_options(triton, python, tmp_path):
    shown = with_options(BLOCKS, {"shapes": "runtime", "maxnreg": 64})
    files = exported(triton, example("triton-fp8-arithmetic"), shown)
    assert '"A_stride0": "i32"' in files["repro_bug.py"]
    assert '"maxnreg": 64' in files["repro_bug.py"]
    assert run(python, tmp_path, files).returncode == 0


@pytest.mark.triton
@pytest.mark.parametrize(("is_fused", "verdict"), [(True, "unsupported"), (False, "pass")])
def test_copies_of_a_sum_that_fusion_rounds_differently_are_no_race(triton, is_fused, verdict):
    case = with_options(SQUARES, {"num_warps": 8, "enable_fp_fusion": is_fused})
    assert check(triton, case).verdict == verdict
