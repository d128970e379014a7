"""How cases are written in Triton. None of this needs Triton itself."""

import pytest

from tests.targets.triton.writing import script, text, written
from tilefuzz.targets.outside.errors import UnsupportedError
from tilefuzz.targets.triton.backends import COMPILE_OPTIONS
from tilefuzz.targets.triton.style import IDIOMS, Style
from tilefuzz.targets.triton.target import TritonTarget


def test_an_extent_that_is_no_power_of_two_and_a_guard_become_masks():
    assert written("for i in parallel(6):\n    if i != 2:\n        B[i] = A[i] + 1") == text("""
        i = tl.arange(0, 8)
        mask = i < 6
        mask_1 = i != 2
        loaded = tl.load(A + i, mask=mask & mask_1)
        tl.store(B + i, loaded + 1, mask=mask & mask_1)
    """)


def test_a_value_gains_an_axis_only_where_it_meets_one():
    body = "for i in parallel(4):\n    for j in vectorized(8):\n        B[i, j] = A[j]"
    assert written(body, "A: f32[8], B: f32[4, 8]") == text("""
        i = tl.arange(0, 4)
        j = tl.arange(0, 8)
        loaded = tl.load(A + j)
        tl.store(B + i[:, None] * 8 + j[None, :], loaded[None, :])
    """)


def test_a_fill_becomes_the_other_of_a_load():
    assert "tl.load(A + i, mask=mask, other=7)" in written(
        "for i in parallel(8):\n B[i] = A[i] if i < 3 else 7"
    )


def test_programs_share_out_a_loop_that_is_the_whole_kernel():
    whole = script("for i in parallel(40):\n    B[i] = A[i]", block=16)
    assert (whole.grid, "i = pid * 16 + tl.arange(0, 16)" in whole.function) == ((3,), True)
    followed = script("for i in parallel(40):\n    B[i] = A[i]\nA[0] = 1", block=16)
    assert (followed.grid, "in range(0, 40, 16):" in followed.function) == ((1,), True)


@pytest.mark.parametrize(
    ("body", "barriers"),
    [
        ("for i in parallel(8):\n B[i] = A[i]\nfor j in parallel(8):\n B[j + 8] = B[7 - j]", 2),
        ("for i in parallel(8):\n B[i] += 1", 1),
        ("for i in range(8):\n B[i] = A[i]", 0),
        ("for i in range(8):\n B[i // 2] = A[i]", 1),
        ("if A[0] > 0:\n B[0] = 1\nA[1] = B[0]", 1),
    ],
)
def test_accesses_that_may_meet_get_a_barrier_between_them(body, barriers):
    assert written(body).count("tl.debug_barrier()") == barriers
    assert "barrier" not in written(body, barriers=False)


@pytest.mark.parametrize(("start", "index"), [(3, "(n + i) % 5"), (-3, "((n + i) % 5 + 5) % 5")])
def test_a_remainder_is_corrected_only_if_it_can_be_negative(start, index):
    body = "for i in parallel(8):\n    B[i] = A[(n + i) % 5]"
    assert f"tl.load(A + {index})" in written(body, "A: i32[5], B: i32[8], n: i32", {"n": start})


@pytest.mark.parametrize(
    ("option", "body", "plain", "other"),
    [
        ("count_trips", "for k in range(1, A[0], 2):\n B[k] = 0", "range(1, bound, 2)", "range(0, trips)"),
        ("count_trips", "for k in range(0, 9, n):\n B[k] = 0", "range(0, 9, n)", "range(0, trips)"),
        ("mask_arms", "B[0] = n if n > 2 else n + 1", "(n if n > 2 else n + 1)", "tl.where(mask, n, n + 1)"),
        ("mask_arms", "B[0] = A[0] if n > 2 else n", "if n > 2:\n    loaded = tl.load(A)", "(A, mask=mask)"),
        ("widen_indices", "B[0] = A[U[0]]", "(A + loaded)", "(A + loaded.to(tl.int32))"),
        ("widen_fp8", "E[0] = -E[0]", "-loaded)", "-loaded.to(tl.float32)"),
        (
            "widen_fp8",
            "F[0] = e4m3(E[0])",
            "loaded.to(tl.float8e4nv)",
            "loaded.to(tl.float32).to(tl.float8e4nv)",
        ),
    ],
)
def test_the_plain_spelling_is_the_default_and_an_option_gives_the_other(option, body, plain, other):
    case = body, "A: i32[64], B: i32[64], U: u8[1], E: e5m2[1], F: e4m3[1], n: i32", {"n": 2}
    default, chosen = written(*case), written(*case, **{option: True})
    assert (plain in default, other in default) == (True, False)
    assert (plain in chosen, other in chosen) == (False, True)


def test_a_masked_load_may_leave_its_disabled_lanes_open():
    body = "for i in parallel(3):\n B[i] = A[i]"
    assert "(A + i, mask=mask, other=0)" in written(body, other=Style().other)
    assert "(A + i, mask=mask)" in written(body, other=False)


def test_the_first_value_of_each_drawn_option_is_its_default():
    firsts = {key: values[0] for key, values in TritonTarget.drawn_options.items()}
    assert (firsts.pop("num_warps"), firsts.pop("arch")) == (4, "sm_90")
    assert Style(**{key: firsts[key] for key in firsts.keys() - {*IDIOMS, *COMPILE_OPTIONS}}) == Style()


@pytest.mark.parametrize(
    "body",
    [
        "for k in range(9, 0, n):\n B[k] = 0",
        "for i in parallel(4):\n for k in range(i):\n  B[i] = k",
        "x = A[0]\nfor i in parallel(4):\n if i > 9:\n  for k in range(x):\n   B[i] = k",
    ],
)
def test_a_loop_that_range_cannot_express_counts_its_trips(body):
    assert "trips = " in written(body, "A: i32[1], B: i32[64], n: i32", {"n": -2})


def test_a_narrow_index_is_widened_before_a_stride_can_overflow_it():
    assert "loaded.to(tl.int32) * 64" in written("B[U[0], 0] = 0", "U: i8[1], B: i32[4, 64]")


def test_a_disabled_lane_does_not_divide_by_zero():
    body = "for i in parallel(8):\n    if i > 0:\n        B[i] = truncdiv(9, i)"
    assert "9 // tl.where(mask, i, 1)" in written(body)


def test_an_accumulation_becomes_a_reduction_unless_something_reads_its_steps():
    assert "tl.sum(loaded, axis=0)" in written("for k in range(8):\n    B[0] += A[k]")
    assert "tl.sum" not in written("for k in range(8):\n    B[0] += A[k]", reductions=False)
    assert "tl.sum" not in written("for k in range(8):\n    if B[0] < 9:\n        B[0] += A[k]")


@pytest.mark.parametrize(
    ("start", "update"),
    [
        ("B[0] = 0", "(B, total)"),
        ("B[0] = 1", "(B, loaded_1 + total)"),
        ("B[0] = 0\nB[1] = B[0]", " + total)"),
    ],
)
def test_a_reduction_that_starts_from_nothing_is_bare(start, update):
    assert written(f"{start}\nfor k in range(8):\n    B[0] += A[k]").endswith(update)


def test_a_temporary_is_a_variable_or_else_a_workspace_with_a_copy_for_each_lane():
    body = "for i in parallel(5):\n    R = alloc(i32[{}])\n    R[0] = A[i]\n    B[i] = R[0]"
    assert script(body.format(1)).scratch == ()
    assert [buffer.size for buffer in script(body.format(3)).scratch] == [8 * 3]


def test_names_that_mean_something_to_triton_are_changed():
    written = script(
        "tl[0] = mask[0] + num_warps", "tl: i32[1], mask: i32[1], num_warps: i32", {"num_warps": 2}
    )
    assert "def kernel(tl_, mask_, num_warps_):" in written.function


@pytest.mark.parametrize(
    ("body", "why"),
    [
        ("copy(view(A, 0, ((1, 2),), ((1, 1),)), view(B, 0, ((1, 2),), ((1, 1),)))", "no copy statement"),
        ("for x in threads(64):\n for y in threads(64):\n  barrier()", "do not fit"),
    ],
)
def test_what_triton_cannot_express_is_unsupported(body, why):
    with pytest.raises(UnsupportedError, match=why):
        script(body)
