"""Kernels on tiles, on a real TileLang."""

import os
import sys
from dataclasses import replace

import pytest

from tests.programs import run_text
from tests.targets.checks import check, example, exported
from tilefuzz.harness.checking.judge import judge
from tilefuzz.ir.outcomes import Verdict
from tilefuzz.ir.parser import parse
from tilefuzz.oracles.expected import expect

pytestmark = pytest.mark.tilelang

PRODUCT = parse("""
def kernel(A: f16[100, 48], B: f16[48, 32], C: f32[100, 32], Top: f32[64]):
    for m in grid(2):
        acc = alloc(f32[64, 32], "tile")
        acc[:, :] = 0.0
        for k in range(0, 48, 32, stages=3):
            a = load(A[m * 64 : m * 64 + 64, k : k + 32], pad=0)
            b = load(B[k : k + 32, :], pad=0)
            acc[:, :] = dot(a, b, acc[:, :])
        store(C[m * 64 : m * 64 + 64, :], acc[:, :])
        atomic_max(Top[:], amax(acc[:, :], axis=1))
inputs = {"A": cycle([1, 0, -1, 2, 3]), "B": cycle([1, 2, -1, 0, 0, 5, -3])}
""")
# Its one shared buffer has the name of a member of `threadIdx`.
ROWS = parse("""
def kernel(A: f16[16, 96], B: f16[16], n: i32):
    t = alloc(f16[16], "tile")
    t[:] = 1.0
    for k in range(n, stages=2):
        x = A[:, k * 32 : k * 32 + 32]
        t[:] = maximum(t[:], amax(x, axis=1))
    B[:] = t[:]
inputs = [{"n": 0}, {"n": 3}]
""")


def with_options(case, **options):
    return replace(case, options={"tilelang": options})


@pytest.mark.parametrize(
    ("options", "words", "pipeliner"),
    [
        ({"arch": "sm_80"}, ("mma_sync", "cp_async"), "InjectSoftwarePipeline"),
        ({"arch": "sm_90"}, ("wgmma", "tma_load"), "ProducerConsumerWarpSpecialized"),
        ({"arch": "sm_90", "specialize": "off"}, ("wgmma", "cp_async"), "InjectSoftwarePipeline"),
    ],
)
def test_a_pipelined_product_is_right_and_takes_the_path_that_its_options_name(
    target, options, words, pipeliner
):
    case = with_options(PRODUCT, threads=128, **options)
    (result,) = target.run([case])
    assert judge(expect(case), result).verdict is Verdict.PASS
    assert all(word in result.cuda.source for word in words)
    assert pipeliner in result.changed_by
    assert "LowerThreadAllreduce" in set(result.watched) - set(result.changed_by)


@pytest.mark.parametrize("reducer", ["none", "epoch", "legacy"])
def test_each_way_to_reduce_is_right(target, reducer):
    outcome = check(target, with_options(ROWS, reducer=reducer, nvcc_limits=True, threads=128))
    assert outcome.verdict is Verdict.PASS, outcome


def test_a_product_that_the_warps_cannot_share_is_refused(target):
    case = parse("def kernel(A: f16[16, 16], C: f32[16, 16]):\n    C[:, :] = dot(A[:, :], A[:, :])")
    outcome = check(target, with_options(case, threads=96))
    assert outcome.verdict is Verdict.REFUSED, outcome


def test_an_asynchronous_copy_that_is_too_narrow_is_refused(target):
    case = parse("def kernel(A: f16[8], B: f16[8]):\n    B[:] = sort(A[:], axis=0)")
    assert check(target, with_options(case, **{"copy.B": "async"})).verdict is Verdict.REFUSED


def test_only_inputs_are_read_through_the_read_only_cache(target):
    case = parse("def kernel(A: i32[2], B: i32[1]):\n    B[0] = sum(A[:], axis=0)")
    assert check(target, with_options(case, reducer="threads", accesses="readonly")).verdict is Verdict.PASS


def test_a_build_that_stops_after_a_pass_gives_only_the_faults_up_to_there(target):
    case = example("tilelang-pipelined-scan")
    whole, short = target.run([case])[0], target.build_until(case, "LowerTileOp")
    assert (short.fault, short.failed_in) == (whole.fault, "LowerTileOp")
    for earlier in ("frontend", "LayoutInference"):
        assert target.build_until(case, earlier).fault is None
    assert target.build_until(case, "codegen") is None


def test_wrong_code_is_blamed_on_the_pass_without_which_it_is_right(target):
    case = example("tilelang-prefetch-at-stale-offset")
    expected = expect(case)

    def passes(result):
        return judge(expected, result).verdict is Verdict.PASS

    assert check(target, case).blame == "InjectSoftwarePipeline"
    assert target.is_cured_without(case, "InjectSoftwarePipeline", passes)
    assert target.is_cured_without(case, "VectorizeLoop", passes) is False
    assert target.is_cured_without(case, "frontend..codegen", passes) is None


def test_an_exported_script_has_the_architecture_and_the_switches_of_its_case(target, tmp_path):
    case = example("tilelang-prefetch-at-stale-offset")
    script = exported(target, with_options(case, arch="sm_80", specialize="off"))["repro_bug.py"]
    assert '"arch": "sm_80"' in script
    assert 'pass_configs={"tl.disable_warp_specialized": True}' in script
    done = run_text(os.environ.get("TILEFUZZ_TILELANG_PYTHON", sys.executable), tmp_path, script, status=1)
    assert "Mismatched elements" in done.stderr
