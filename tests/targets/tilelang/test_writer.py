"""How cases are written in TileLang. None of this needs TileLang itself."""

import pytest

from tests.targets.tilelang.scripts import text, written
from tilefuzz.targets.outside.errors import UnsupportedError


def test_a_kernel_without_independent_loops_gets_one_thread():
    assert written("for i in range(1, 8, 2):\n    B[i] = A[i]") == text("""
        with T.Kernel(1, threads=1):
            for i in T.serial(1, 8, 2):
                B[i] = A[i]
    """)


def test_what_runs_once_goes_to_one_thread_and_global_memory_gets_a_barrier():
    body = """
        for i in parallel(8):
            B[i] = A[i]
        B[0] += B[7]
    """
    assert written(body) == text("""
        with T.Kernel(1, threads=32):
            tx = T.get_thread_binding()
            for i in T.Parallel(8):
                B[i] = A[i]
            T.sync_threads()
            if tx == 0:
                B[0] = B[0] + B[7]
    """)
    assert written(body, no_restrict=True).splitlines()[2] == "    T.annotate_restrict_buffers(B)"


def test_shared_memory_is_left_for_tilelang_to_order():
    body = """
        S = alloc(i32[8], "local")
        for i in parallel(8):
            S[i] = A[i]
        for j in parallel(8):
            B[j] = S[7 - j]
    """
    source = written(body, fragments=True)
    assert 'S = T.alloc_shared((8,), "int32")' in source
    assert "sync_threads" not in source


def test_each_turn_of_a_loop_waits_for_the_one_before():
    body = """
        for k in range(2):
            for i in parallel(4):
                B[i + 4 * k] = B[7 - i - 4 * k]
    """
    assert written(body).splitlines()[1:4] == [
        "    for k in T.serial(2):",
        "        T.sync_threads()",
        "        for i in T.Parallel(4):",
    ]


def test_a_binding_that_a_parallel_loop_needs_is_made_by_all_threads_before_its_source_changes():
    body = """
        x = A[0]
        A[0] = 0
        for i in parallel(8):
            B[i] = x
    """
    assert written(body).splitlines()[2:6] == [
        "    x = A[0]",
        "    T.sync_threads()",
        "    if tx == 0:",
        "        A[0] = T.int32(0)",
    ]


def test_copy_nests_become_copies_and_elementwise_tiles_become_fragments():
    body = """
        F = alloc(f32[4], "shared")
        for i in range(4):
            F[i] = f32(A[i + 2])
        for j in parallel(4):
            B[j] = i32(F[j]) + 1
    """
    assert written(body, copies=True, fragments=True).splitlines()[1:3] == [
        '    F = T.alloc_fragment((4,), "float32")',
        "    T.copy(A[2:6], F)",
    ]


@pytest.mark.parametrize(("style", "store"), [({}, ""), ({"disable_tma": True}, ", disable_tma=True")])
def test_a_tile_is_stored_by_a_plain_copy_unless_an_option_disables_tma(style, store):
    body = """
        S = alloc(i32[8], "shared")
        for i in parallel(8):
            S[i] = A[i]
        for j in parallel(8):
            B[j] = S[j]
    """
    assert written(body, copies=True, **style).splitlines()[2:] == [
        "    T.copy(A, S)",
        f"    T.copy(S, B{store})",
    ]


def test_a_transposing_nest_is_no_copy():
    body = "for i in parallel(2):\n    for j in parallel(2):\n        B[i, j] = A[j, i]"
    assert "T.copy" not in written(body, "A: i32[2, 2], B: i32[2, 2]", copies=True)


def test_staging_copies_inputs_and_not_what_the_kernel_writes():
    source = written("for i in parallel(8):\n    B[i] += A[7 - i]", staged=True, copies=True)
    assert source.splitlines()[1:] == [
        '    A_1 = T.alloc_shared((8,), "int32")',
        "    T.copy(A, A_1)",
        "    for i in T.Parallel(8):",
        "        B[i] = B[i] + A_1[7 - i]",
    ]


def test_grid_and_thread_loops_become_the_launch():
    body = """
        for b in grid(2):
            for y in threads(2):
                for x in threads(2):
                    B[b * 4 + y * 2 + x] = A[x]
    """
    assert written(body).splitlines()[:4] == [
        "with T.Kernel(2, threads=4) as b:",
        "    tx = T.get_thread_binding()",
        "    y = tx // 2",
        "    x = tx % 2",
    ]


def test_a_vectorized_loop_with_a_step_counts_from_zero():
    assert written("for i in vectorized(7, 0, -2):\n    B[i] = A[0]").splitlines()[1:] == [
        "    for i_1 in T.vectorized(4):",
        "        B[i_1 * -2 + 7] = A[0]",
    ]


def test_lanes_that_each_allocate_run_in_order():
    body = "for i in vectorized(8):\n    L = alloc(i32[1])\n    L[0] = A[i]\n    B[i] = L[0]"
    assert "T.serial(8)" in written(body)


def test_names_that_mean_something_to_tilelang_or_cuda_are_replaced():
    source = written("for größe in range(8):\n    int[größe] = T[größe]", "T: i32[8], int: i32[8]")
    assert source.splitlines()[-1].strip() == "int_[gr_e_] = T_[gr_e_]"


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("for s in threads(4):\n    barrier()\nfor t in threads(8):\n    barrier()", "different extents"),
        ("for i in parallel(2):\n    for t in threads(4):\n        barrier()", "a launch can have"),
        ("R = alloc(i64[65536])\nR[0] = 1", "524288 bytes of local memory"),
    ],
)
def test_what_one_launch_cannot_do_is_unsupported(body, cause):
    with pytest.raises(UnsupportedError, match=cause):
        written(body)


def test_a_constant_extent_has_the_type_of_its_loop_or_on_request_is_a_plain_integer():
    body = "for i in parallel(i64(8)):\n    B[i] = 1"
    assert written(body).splitlines()[1] == "    for i in T.Parallel(T.int64(8)):"
    assert written(body, int32_loops=True).splitlines()[1:] == [
        "    for i_1 in T.Parallel(8):",
        '        B[T.Cast("int64", i_1)] = T.int32(1)',
    ]


@pytest.mark.parametrize(
    ("loop", "header"),
    [
        ("range(7, 0, -2)", "T.serial(7, 0, -2)"),
        ("range(B[0])", "T.serial(B[0])"),
        ("unrolled(A[0])", "T.unroll(A[0])"),
        ("vectorized(4, 8)", "T.vectorized(4, 8)"),
        ("vectorized(A[0])", "T.vectorized(A[0])"),
        ("vectorized(0)", "T.vectorized(0)"),
    ],
)
def test_a_loop_is_written_as_it_stands_if_tilelang_has_it(loop, header):
    assert written(f"for i in {loop}:\n    B[i] = 1").splitlines()[1] == f"    for i in {header}:"


@pytest.mark.parametrize(("kind", "style"), [("range", {"bind_bounds": True}), ("parallel", {})])
def test_a_bound_that_the_body_writes_is_bound_first_on_request_or_for_many_threads(kind, style):
    assert written(f"for i in {kind}(B[0]):\n    B[i] = 1", **style).splitlines()[1] == "    end_ = B[0]"


def test_vectorized_loops_nest_unless_they_are_to_be_simple():
    body = "for i in vectorized(2):\n    for j in vectorized(4):\n        B[i * 4 + j] = 1"
    assert written(body).splitlines()[1] == "    for i in T.vectorized(2):"
    assert written(body, simple_vectors=True).splitlines()[1] == "    for i in T.serial(2):"


def test_a_simple_vectorized_loop_counts_from_zero():
    assert written("for i in vectorized(4, 8):\n    B[i] = A[0]", simple_vectors=True).splitlines()[1:] == [
        "    for i_1 in T.vectorized(4):",
        "        B[i_1 + 4] = A[0]",
    ]
