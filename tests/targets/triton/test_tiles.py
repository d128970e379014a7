"""How tiles and atomics are written in Triton, and which options are drawn. None of this needs Triton."""

import pytest

from tests.targets.triton.writing import case_of, script, text, written
from tilefuzz.targets.outside.errors import UnsupportedError
from tilefuzz.targets.target import option_key
from tilefuzz.targets.triton.backends import COMPILE_OPTIONS
from tilefuzz.targets.triton.style import IDIOMS
from tilefuzz.targets.triton.target import TritonTarget

MATRICES = "A: f16[100, 72], B: f16[72, 64], C: f32[100, 64]"
PRODUCT = """
    for m in grid(2):
        acc = alloc(f32[64, 64], "tile")
        acc[:, :] = 0.0
        for k in range(0, 72, 32, stages=3):
            acc[:, :] = dot(load(A[m * 64 : m * 64 + 64, k : k + 32]), load(B[k : k + 32, :]), acc[:, :])
        store(C[m * 64 : m * 64 + 64, :], acc[:, :])
"""


def drawn(body, signature):
    return {
        key
        for key in TritonTarget.options_for(case_of(body, signature))
        if option_key(key) not in {*IDIOMS, *COMPILE_OPTIONS}
    }


def test_a_product_reads_like_the_tutorial():
    assert written(PRODUCT, MATRICES, access="device") == text("""
        A_desc = tl.make_tensor_descriptor(A, shape=[100, 72], strides=[72, 1], block_shape=[64, 32])
        B_desc = tl.make_tensor_descriptor(B, shape=[72, 64], strides=[64, 1], block_shape=[32, 64])
        C_desc = tl.make_tensor_descriptor(C, shape=[100, 64], strides=[64, 1], block_shape=[64, 64])
        pid = tl.program_id(0)
        m = pid
        acc = tl.zeros((64, 64), tl.float32)
        for k in tl.range(0, 72, 32, num_stages=3):
            loaded = A_desc.load([m * 64, k])
            loaded_1 = B_desc.load([k, 0])
            acc = tl.dot(loaded, loaded_1, acc)
        C_desc.store([m * 64, 0], acc)
    """)


def test_a_padded_load_masks_only_the_sides_that_it_can_pass_and_a_bare_slice_none():
    body = "B[:, :] = load(A[n : n + 4, 0:8], pad=7)"
    rows, columns, load, *_, store = written(
        body, "A: i32[9, 6], B: i32[4, 8], n: i32", {"n": -1}
    ).splitlines()
    assert (rows, columns) == ("offsets = n + tl.arange(0, 4)", "offsets_1 = tl.arange(0, 8)")
    assert load.endswith("mask=(offsets[:, None] >= 0) & (offsets_1[None, :] < 6), other=7)")
    assert store == "tl.store(B + offsets_2[:, None] * 8 + offsets_3[None, :], loaded)"


@pytest.mark.parametrize(
    ("dtype", "ours", "theirs"),
    [
        ("f16", "sum(x, axis=1)", "tl.sum(x, axis=1)"),
        ("i8", "sum(x)", "tl.sum(x).to(tl.int8)"),
        ("f16", "amax(x, axis=0, keepdims=True)", "tl.max(x, axis=0).to(tl.float16)[None, :]"),
        ("f32", "argmin(x)", "tl.argmin(tl.ravel(x), axis=0)"),
        ("i32", "bitwise_or.reduce(x, axis=0)", "tl.reduce_or(x, axis=0)"),
        ("i32", "bitwise_and.reduce(x, axis=0)", "tl.reduce(x, 0, combine_and)"),
        ("i32", "cumsum(x, 1, reverse=True)", "tl.cumsum(x, axis=1, reverse=True)"),
        ("f32", "maximum.accumulate(x, 0)", "tl.associative_scan(x, 0, combine_max)"),
        ("f32", "transpose(x)", "tl.trans(x)"),
        ("f32", "sort(x, 0, descending=True)", "tl.trans(tl.sort(tl.trans(x), descending=True))"),
        ("f32", "stack((x, -x), 2)", "tl.join(x, -x)"),
        ("f32", "stack((x, -x), 0)", "tl.permute(tl.join(x, -x), (2, 0, 1))"),
        ("f32", "split(x, 2, 1)[1]", "tl.split(tl.permute(tl.reshape(x, (4, 2, 4)), (0, 2, 1)))[1]"),
        ("f32", "split(reshape(x, (16, 2)), 2, 1)[0]", "tl.split(tl.reshape(x, (16, 2)))[0][:, None]"),
        ("f32", "broadcast_to(x, (2, 4, 8))", "tl.broadcast_to(x[None, :, :], (2, 4, 8))"),
        ("f32", "dot(x, transpose(x))", "tl.dot(x, tl.trans(x))"),
    ],
)
def test_an_operation_becomes_tritons_own(dtype, ours, theirs):
    assert written(f"x = A[:, :]\ny = {ours}", f"A: {dtype}[4, 8]").endswith(f"\ny = {theirs}")


def test_a_combining_function_is_defined_only_if_it_is_called():
    assert "def combine_xor(a, b):\n    return a ^ b" in script("B[:] = bitwise_xor.accumulate(A[:], 0)").text
    assert "combine" not in script("B[:] = cumsum(A[:], 0)").text


def test_a_temporary_needs_memory_only_for_a_window_or_an_atomic():
    body = 'T = alloc(i32[64], "shared")\nT[:] = A[:]\n{}'
    assert script(body.format("B[:] = T[:]")).scratch == ()
    assert "barrier" not in written(body.format("B[:] = T[:]"))
    for use in ("B[0:32] = T[32:64]", "atomic_add(T[:], 1)"):
        assert [buffer.size for buffer in script(body.format(use)).scratch] == [64]
        assert written(body.format(use)).count("tl.debug_barrier()") == 1


def test_a_nest_of_grid_loops_is_programs_only_if_it_is_the_whole_kernel():
    nest = (
        "for m in grid(2):\n first = m * 32\n for n in grid(4):\n  B[first + n * 8 : first + n * 8 + 8] = 1"
    )
    assert script(nest).grid == (2, 4)
    assert script(f"{nest}\nA[0] = 1").grid == (1,)
    assert "barrier" not in written(f"{nest}\nA[0] = 1")


@pytest.mark.parametrize(
    ("body", "barriers"),
    [
        ("for k in range(4, stages=2):\n B[k * 8 : k * 8 + 8] = A[0:8]", 0),
        ("for k in range(0, 32, 8):\n B[k : k + 8] = A[0:8]", 0),
        ("for k in range(0, 32, 8):\n B[k // 8 * 4 : k // 8 * 4 + 4] = A[0:4]", 0),
        ("for k in range(0, 32, 4):\n B[k // 8 * 4 : k // 8 * 4 + 4] = A[0:4]", 1),
        ("for k in range(0, 32, 4):\n B[k : k + 8] = A[0:8]", 1),
        ("for k in range(4):\n j = k * -8\n B[k * 8 + j : k * 8 + j + 8] = A[0:8]", 1),
        ("for k in range(4):\n atomic_add(B[:], A[:])", 0),
        ("atomic_add(B[:], 1)\natomic_max(B[:], 1)", 1),
    ],
)
def test_tiles_get_a_barrier_only_where_they_may_meet(body, barriers):
    assert written(body).count("tl.debug_barrier()") == barriers
    assert written(body, count_trips=True).count("tl.debug_barrier()") == barriers


def test_each_lane_makes_its_atomic_even_if_all_agree():
    assert written("for i in parallel(6):\n atomic_add(B[3], 1)", sem="relaxed") == text("""
        i = tl.arange(0, 8)
        mask = i < 6
        tl.atomic_add(tl.broadcast_to(B + 3, (8,)), 1, mask=mask, sem="relaxed")
    """)


def test_the_old_value_of_an_element_that_is_left_out_is_zero():
    assert written("x = atomic_exchange(B[0], 5, where=n > 2)", "B: i32[1], n: i32", {"n": 3}) == (
        "x = tl.where(n > 2, tl.atomic_xchg(B, 5, mask=n > 2), 0)"
    )


@pytest.mark.parametrize(
    ("body", "described"),
    [
        ("B[0, 0:8] = A[1, 8:16]", ["A", "B"]),
        ("B[0, n : n + 8] = A[1, 2:10]", ["B"]),
        ("B[0, 0:2] = A[1, 0:2]", []),
        ("B[0, 0:8] = load(A[1, 12:20], pad=1)", ["B"]),
        ("store(B[0, -4:4], load(A[0, -4:4]))", ["A"]),
        ("B[0, :] = A[0, :]\nB[1, :] = A[1, :]", ["A"]),
        ("for k in range(2):\n B[0, :] = k", []),
        ("for k in range(2):\n atomic_add(B[0, :], k)", ["B"]),
        ("x = atomic_add(B[0, :], 1)", []),
        ("R[0, 0:4] = 1", []),
    ],
)
def test_a_descriptor_is_used_only_where_its_rules_allow(body, described):
    made = script(body, "A: i32[2, 16], B: i32[2, 16], R: i32[1, 6], n: i32", {"n": 4}, access="host")
    assert sorted(each.buffer.name for each in made.descriptors.values()) == described


def test_an_option_for_one_buffer_or_loop_leaves_the_others_alone():
    assert list(script(PRODUCT, MATRICES, by_name={"access.B": "host"}).descriptors) == ["B_desc"]
    specialized = script(PRODUCT, MATRICES, by_name={"warp_specialize.k": True})
    assert list(specialized.descriptors) == ["A_desc", "B_desc"]
    assert "num_stages=3, warp_specialize=True)" in specialized.function


def test_only_a_plain_loop_of_products_on_a_card_that_can_asks_for_warp_specialisation():
    assert "warp_specialize" not in written(PRODUCT, MATRICES, warp_specialize=True, can_specialize=False)
    storing = PRODUCT.replace("        store(C", "            store(C")
    assert "warp_specialize" not in written(storing, MATRICES, warp_specialize=True)


def test_a_loop_may_carry_the_pointers_that_move_steadily():
    body = "for k in range(2, 7, 2):\n B[0:8] = load(A[k * 8 : k * 8 + 8])"
    assert written(body, "A: i32[50], B: i32[8]", advance=True, barriers=False) == text("""
        offsets = tl.arange(16, 24)
        pointers = A + offsets
        for k in range(2, 7, 2):
            offsets_1 = k * 8 + tl.arange(0, 8)
            loaded = tl.load(pointers, mask=offsets_1 < 50, other=0)
            offsets_2 = tl.arange(0, 8)
            tl.store(B + offsets_2, loaded)
            pointers += 16
    """)


def test_an_option_that_does_not_apply_changes_nothing():
    body = "for k in range(4):\n B[k] = A[k]"
    idle = {"access": "host", "flatten": True, "warp_specialize": True, "by_name": {"sem.Gone": "relaxed"}}
    assert written(body, **idle) == written(body)


def test_only_the_options_that_can_bear_on_a_case_are_drawn():
    assert drawn(PRODUCT, MATRICES) == {
        *(
            "num_warps",
            "arch",
            "count_trips",
            "advance.k",
            "warp_specialize.k",
            "access.A",
            "access.B",
            "access.C",
        )
    }
    assert drawn("atomic_add(A[0], 1)", "A: i32[1]") == {"num_warps", "arch", "sem.A"}
    assert drawn("B[0] = A[0]", "A: e4m3[1], B: e4m3[1]") == {"num_warps", "arch", "widen_fp8"}
    assert "sm_80" not in TritonTarget.options_for(case_of("B[0] = A[0]", "A: e4m3[1], B: e4m3[1]"))["arch"]


@pytest.mark.parametrize(
    ("body", "why"),
    [
        ("A[0, 0:3] = 0.0", "power of two"),
        ("x = stack((A[0, :], A[1, :], A[2, :]), 0)", "power of two"),
        ("x = dot(A[:, :], A[:, :])", "at least 32 bytes"),
        ("atomic_max(A[0, 0], f16(1))", "only atomic on f16"),
    ],
)
def test_what_triton_cannot_say_of_tiles_is_unsupported(body, why):
    with pytest.raises(UnsupportedError, match=why):
        script(body, "A: f16[8, 8]")
