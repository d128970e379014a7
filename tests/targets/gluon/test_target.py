"""Gluon in Triton 3.9.0, which the `triton` tox environment pins."""

from dataclasses import replace

import pytest

from tests.programs import run_text
from tests.targets.checks import check, example, exported, run
from tests.targets.triton.programs import CALL, ELEMENTS, FP8_PRODUCT, SPELLINGS
from tests.targets.triton.test_control import KERNELS
from tests.targets.triton.test_functions import every_function
from tests.targets.triton.test_tile_kernels import CORNERS, PRODUCT
from tilefuzz.harness.campaign.draw import Draw, chosen_families
from tilefuzz.harness.campaign.explore import explore
from tilefuzz.harness.checking.judge import judge
from tilefuzz.ir.parser import parse
from tilefuzz.oracles.expected import expect
from tilefuzz.targets.gluon import layouts, shared

pytestmark = pytest.mark.triton

SHAPES = CORNERS["shapes"].replace("sort(x, axis=0, descending=True)", "x")
SORTS = """
def kernel(A: i16[4, 16], B: i16[4, 16], C: i16[4, 16]):
    B[:, :] = sort(A[:, :])
    C[:, :] = sort(A[:, :], axis=0, descending=True)
inputs = {"A": cycle([3, -1, 5, 1, -5, 9, 3])}
"""
PIPELINE = """
def kernel(A: f32[5, 200], B: f32[8, 32], n: i32):
    acc = alloc(f32[8, 32], "tile")
    acc[:, :] = 0.0
    for k in range(n, stages=3):
        at = k * 32
        acc[:, :] += load(A[0:8, at : at + 32], pad=0)
    B[:, :] = acc[:, :]
inputs = [{"n": 7}, {"n": 0}, {"n": 2}]
"""
TEMPORARY = """
def kernel(I: i32[64], B: i32[9]):
    S = alloc(i32[9], "shared")
    for t in parallel(9):
        S[t] = t
    atomic_add(S[I[:] % 9], 2, where=arange(64) != 5)
    for t in parallel(9):
        B[t] = S[8 - t]
"""


def with_options(text, **options):
    return replace(parse(text), options={"gluon": options})


def ptx(gluon, case):
    return list(gluon.stages(case))[-1].text


@pytest.mark.parametrize("name", ["reductions and scans", "atomics", "a batch of integer products"])
def test_right_code_passes(gluon, name):
    assert str(check(gluon, with_options(CORNERS[name], layout="linear", variant=3))) == "pass"


@pytest.mark.parametrize("layout", ["used", *layouts.KINDS, "auto", "coalesced"])
def test_shape_operations_pass_in_each_kind_of_layout(gluon, layout):
    assert str(check(gluon, with_options(SHAPES, layout=layout, variant=5))) == "pass"


@pytest.mark.parametrize("kind", shared.KINDS)
def test_a_temporary_passes_in_each_kind_of_shared_memory(gluon, kind):
    case = with_options(TEMPORARY, shared=kind)
    assert str(check(gluon, case)) == "pass"
    assert ".shared.add" in ptx(gluon, case).replace(".cta", "").replace(".relaxed", "")


@pytest.mark.parametrize(
    ("options", "instruction"),
    [
        ({"arch": "sm_80"}, "mma.sync"),
        ({"product": "fma"}, "fma.rn.f32"),
        ({"product": "warpgroup", "access": "host"}, "wgmma.mma_async"),
        ({"access": "device", "workers": 1}, "cp.async.bulk.tensor"),
    ],
)
def test_each_spelling_of_a_product_passes_with_its_own_instructions(gluon, options, instruction):
    case = with_options(PRODUCT, **options)
    assert str(check(gluon, case)) == "pass"
    assert instruction in ptx(gluon, case)


@pytest.mark.parametrize("name", KERNELS)
@pytest.mark.parametrize("kind", ["none", "swizzled"])
def test_loops_jumps_and_calls_pass(gluon, name, kind):
    assert str(check(gluon, with_options(KERNELS[name], shared=kind, layout="sliced", variant=7))) == "pass"


@pytest.mark.parametrize("name", ["elements", "functions", "assembly", "persistent", "grouped", "fast"])
def test_tritons_idioms_pass_or_are_written_plainly(gluon, name):
    text, idioms = SPELLINGS[name]
    options = dict(idioms.keys()) | {"layout": "linear", "variant": 2}
    case = replace(parse(text), options={"gluon": options})
    (result,) = gluon.run([case])
    assert judge(expect(case), result).verdict == "pass"


@pytest.mark.parametrize("dtype", ["f16", "f64", "u32"])
def test_every_function_passes(gluon, dtype):
    assert str(check(gluon, with_options(every_function(dtype)))) == "pass"


def test_the_sorting_network_sorts_each_axis_and_each_way(gluon):
    assert str(check(gluon, with_options(SORTS, layout="linear", variant=4))) == "pass"


@pytest.mark.parametrize(
    ("text", "options", "instruction"),
    [
        (PIPELINE, {"multibuffer": True}, "cp.async.wait_group \t2"),
        (PIPELINE, {"multibuffer": True, "access.A": "host"}, "cp.async.bulk.tensor"),
        (ELEMENTS, {"packed": True, "arch": "sm_100"}, "fma.rn.f32x2"),
        (ELEMENTS, {"inline_asm": True, "zeros_like": True}, "max.s32"),
    ],
    ids=["copies", "tma", "packed", "assembly"],
)
def test_gluons_own_spellings_pass_with_their_instructions(gluon, text, options, instruction):
    case = with_options(text, **options)
    assert str(check(gluon, case)) == "pass"
    assert instruction in ptx(gluon, case)


def test_a_function_that_is_not_inlined_passes(gluon):
    case = with_options(CALL, noinline=True)
    assert str(check(gluon, case)) == "pass"
    assert "call.uni" in ptx(gluon, case)


@pytest.mark.parametrize("variant", range(6))
def test_copies_and_cache_policies_pass(gluon, variant):
    options = {"async_copy.A": True, "cache_policy": True, "variant": variant}
    text = "def kernel(A: f32[100], I: i8[128], B: f32[128]):\n    B[:] = load(A[0:128], pad=3) + f32(I[:])"
    assert str(check(gluon, with_options(text, **options))) == "pass"


@pytest.mark.parametrize(
    ("text", "options", "instruction"),
    [
        (PRODUCT, {"arch": "gfx942"}, "v_mfma"),
        (PRODUCT, {"arch": "sm_100", "product": "warpgroup"}, "tcgen05.mma"),
        (FP8_PRODUCT, {"arch": "gfx950"}, "v_mfma"),
        (PIPELINE, {"arch": "gfx942", "buffer_ops": True, "schedule": "stages"}, "buffer_load"),
        (PIPELINE, {"arch": "gfx950", "async_copy": True}, "global_load_lds"),
        (ELEMENTS, {"num_ctas": 2, "layout": "linear", "variant": 4}, "cluster"),
    ],
    ids=["mfma", "tcgen05", "fp8", "buffers", "lds", "cluster"],
)
def test_what_nothing_here_can_run_is_compiled(gluon, text, options, instruction):
    case = with_options(text, **options)
    assert check(gluon, case).verdict == "compiled"
    assert instruction in ptx(gluon, case)


def test_a_watched_program_tells_which_passes_changed_it(gluon, monkeypatch):
    monkeypatch.setattr("tilefuzz.targets.triton.target.is_sampled", lambda source: True)
    (result,) = gluon.run([with_options(SHAPES, layout="auto")])
    assert "resolve-auto-encodings" in result.changed_by
    assert "infer-coalesced-encodings" in set(result.watched) - set(result.changed_by)


def test_wrong_code_is_blamed_on_the_spelling_that_it_needs(gluon):
    outcome = check(gluon, example("gluon-wide-store-past-padding"))
    assert (outcome.verdict, outcome.blame) == ("misaligned", "shared")


def test_an_exported_script_with_descriptors_runs_on_the_emulator(gluon, python, tmp_path):
    wrong, shown = example("gluon-wide-store-past-padding"), {"access.A": "host", "access.B": "device"}
    assert "when no variable lies in shared memory" in exported(gluon, wrong)["issue_bug.md"]
    text = exported(gluon, wrong, with_options(PRODUCT, **shown))["repro_bug.py"]
    assert run_text(python, tmp_path, text).summary.endswith(" pass")


def test_a_failure_to_compile_is_exported_for_no_gpu(gluon, python, tmp_path):
    files = exported(gluon, example("gluon-async-copy-to-padded"))
    assert "padded shared encoding has no linear layout" in run(python, tmp_path, files).stderr


def test_drawn_cases_are_checked(gluon):
    records = explore(gluon, Draw(0, chosen_families((), type(gluon))), range(12))
    verdicts = [record.outcome.verdict for record in records]
    assert all(verdict.is_checked or verdict == "compiled" for verdict in verdicts), verdicts
