"""What is written for Gluon. Nothing here needs Triton."""

import ast
import re
from textwrap import dedent

import pytest

from tests.targets.triton.writing import case_of, text
from tilefuzz.harness.campaign.draw import Draw, chosen_families
from tilefuzz.targets.gluon.options import gluon_options
from tilefuzz.targets.gluon.script import write
from tilefuzz.targets.gluon.style import LACKING_IDIOMS, GluonStyle, Machine
from tilefuzz.targets.gluon.target import GluonTarget

TILES = "A: f32[16, 32], B: f32[16, 32]"
PRODUCT = ("C[:, :] = dot(A[:, :], B[:, :])", "A: f16[64, 32], B: f16[32, 16], C: f32[64, 16]")
LOOP = "for k in range(9, stages=3):\n    B[k, :] = A[k, :]"


def script(body, signature=TILES, options=(), **style):
    return write(case_of(body, signature), GluonStyle(by_name=dict(options), **style))


def written(*arguments, **keywords):
    """Give the body of the kernel, without the lines that name its layouts."""
    body = dedent(script(*arguments, **keywords).function.partition("def kernel")[2].partition("\n")[2])
    return re.sub(r".*: gl.constexpr = .*\n", "", body)


def test_with_no_options_each_value_is_made_in_the_layout_of_its_use():
    assert written("B[:, :] = A[:, :] * 2.0") == text("""
        offsets = gl.arange(0, 16, layout=gl.SliceLayout(1, blocked_layout1))
        offsets_1 = gl.arange(0, 32, layout=gl.SliceLayout(0, blocked_layout1))
        loaded = gl.load(A + offsets[:, None] * 32 + offsets_1[None, :])
        offsets_2 = gl.arange(0, 16, layout=gl.SliceLayout(1, blocked_layout1))
        offsets_3 = gl.arange(0, 32, layout=gl.SliceLayout(0, blocked_layout1))
        gl.store(B + offsets_2[:, None] * 32 + offsets_3[None, :], loaded * 2.0)
    """)


def test_buffers_of_different_layouts_meet_in_a_conversion():
    body = written("B[:, :] = A[:, :]", options={"layout.A": "linear", "layout.B": "mma"})
    assert "gl.arange(0, 16, layout=gl.SliceLayout(1, linear_layout1))" in body
    assert body.endswith("gl.convert_layout(loaded, nvmma_layout1))")


def test_an_operand_of_fewer_axes_gains_them_through_a_slice():
    body = written("x = A[0, :]\nB[:, :] = A[:, :] + x", options={"layout.x": "linear"})
    assert re.search(r"gl.convert_layout\(x, gl.SliceLayout\(0, blocked_layout\d\)\)\[None, :\]", body)


def test_a_carried_tile_in_shared_memory_is_allocated_once():
    loop = """
        T = alloc(f32[16, 32], "tile")
        T[:, :] = 0.0
        for k in range(3):
            T[:, :] += A[:, :]
        B[:, :] = T[:, :]"""
    body = written(loop, options={"shared.T": "swizzled"})
    assert body.startswith("T_ = gl.allocate_shared_memory(gl.float32, [16, 32], swizzled_shared_layout1)")
    assert (body.count("allocate"), body.count("T_.store("), body.count("T_.load(")) == (1, 2, 2)


def test_a_temporary_in_shared_memory_needs_no_workspace_and_no_barrier_of_ours():
    body = """
        S = alloc(f32[32], "shared")
        S[:] = A[0, :]
        B[0, 0:16] = S[3:19]"""
    plain, kept = script(body), script(body, options={"shared.S": "padded"})
    assert (len(plain.scratch), plain.function.count("gl.barrier()")) == (1, 1)
    assert (len(kept.scratch), kept.function.count("gl.barrier()")) == (0, 0)
    assert "def kernel(A, B):" in kept.function


def test_an_asynchronous_copy_is_awaited_before_its_pad_is_filled_in():
    body = written("B[:, :] = load(A[1:17, :], pad=7)", options={"async_copy.A": True})
    steps = re.findall(r"async_load|commit_group|wait_group|gl.where\(.*, 7.0\)", body)
    assert [step[:8] for step in steps] == ["async_lo", "commit_g", "wait_gro", "gl.where"]


@pytest.mark.parametrize(
    ("product", "machine", "call"),
    [
        ("fma", Machine(), "gl.dot_fma("),
        ("warp", Machine(), "ampere.mma_v2("),
        ("warp", Machine(4, 64, 0, 3), "cdna3.mfma("),
        ("warpgroup", Machine(), "hopper.warpgroup_mma("),
        ("warpgroup", Machine(capability=100), "blackwell.tcgen05_mma("),
        ("warpgroup", Machine(capability=80), "ampere.mma_v2("),
        ("warpgroup", Machine(warps=2), "ampere.mma_v2("),
    ],
)
def test_a_product_takes_the_instructions_that_are_asked_for_if_the_card_has_them(product, machine, call):
    assert call in script(*PRODUCT, options={"product.C": product}, machine=machine).function


def test_descriptors_need_hopper():
    def descriptors(capability):
        return script(*PRODUCT, access="host", machine=Machine(capability=capability)).descriptors

    assert [each.swizzle for each in descriptors(90).values()] == [64, 32, 64]
    assert descriptors(80) == {}


def test_a_name_of_the_case_does_not_hide_the_language():
    assert "def kernel(gl_):" in script("gl[0] = 1", "gl: i32[1]").function


def test_a_pipeline_starts_one_copy_fewer_than_its_stages_before_the_loop():
    def copies(is_asked):
        before, _, inside = written(LOOP, multibuffer=is_asked).partition("for k in")
        return before.count("fill_slot("), inside.count("fill_slot("), "gl.load(" in inside

    assert copies(True) == (2, 1, False)
    assert copies(False) == (0, 0, True)


@pytest.mark.parametrize(
    "trip",
    [
        "B[k, :] = B[k + 1, :]",
        "B[k, :] = A[I[k], :]",
        "at = I[k]\n    B[k, :] = A[at, :]",
        "if k > 1:\n        B[k, :] = A[k - 2, :]",
    ],
)
def test_a_load_is_not_made_early_if_a_trip_may_skip_it_or_memory_decides_what_it_gives(trip):
    case = case_of(f"for k in range(4, stages=2):\n    {trip}", f"{TILES}, I: i32[4]")
    assert "multibuffer.k" not in gluon_options(case)


@pytest.mark.parametrize(
    ("dtype", "options", "call"),
    [
        ("f32", {}, "gl.amd.cdna3.buffer_atomic_add(B, "),
        ("i32", {}, "gl.atomic_add(B + "),
        ("f32", {"scope": "sys"}, "gl.atomic_add(B + "),
    ],
)
def test_an_atomic_takes_a_base_and_offsets_only_where_amd_has_that(dtype, options, call):
    signature, options = f"A: {dtype}[64], B: {dtype}[64]", {"buffer_ops.B": True, **options}
    assert call in written("atomic_add(B[:], A[:])", signature, options, machine=Machine(4, 64, 0, 3))


def test_no_stage_of_a_warp_pipeline_holds_a_barrier_or_a_loop():
    def cuts(body):
        source = written(f"for k in range(4):\n    {body}", schedule="stages", machine=Machine(4, 64, 0, 3))
        return source.count("warp_pipeline_stage"), source.count("sched_barrier")

    assert cuts("B[k, :] = A[k, :]") == (2, 0)
    assert cuts("B[k, :] = B[k + 1, :]") == (0, 1)
    assert cuts("B[k, :] = sort(A[k, :], axis=0)") == (0, 1)


def test_a_cluster_keeps_all_in_registers_and_meets_at_its_own_barrier():
    body = written("B[:, :] = B[:, :] + 1.0", shared="swizzled", async_copy=True, machine=Machine(ctas=2))
    assert "hopper.cluster.barrier()" in body
    assert "shared" not in body


def test_options_are_drawn_for_each_tensor_that_they_can_bear_on():
    case = case_of("x = A[:]\nn = 3\nB[:] = x > i8(n)", "A: i8[8], B: bool[8]")
    own = {key for key in gluon_options(case) if key.startswith(("layout", "shared", "async_copy"))}
    assert own == {"layout.A", "layout.B", "layout.x", "shared.A", "shared.x"}


def test_drawn_cases_have_nothing_left_of_triton():
    draw = Draw(0, chosen_families((), GluonTarget))
    for index in range(2 * len(draw.families)):
        case = draw.case(index, GluonTarget)[1]
        source = write(case, GluonStyle(by_name=case.options["gluon"], lacking=LACKING_IDIOMS)).text
        assert "tl" not in {node.id for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Name)}
