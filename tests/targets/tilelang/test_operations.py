"""How tiles and atomics are written in TileLang. None of this needs TileLang itself."""

from dataclasses import replace

import pytest

from tests.targets.tilelang.scripts import text, written
from tilefuzz.generators.choices import RandomChoices
from tilefuzz.generators.families import generate
from tilefuzz.generators.profile import LOOP_TILES
from tilefuzz.harness.campaign.draw import with_drawn_options
from tilefuzz.ir.build import Names, store, whole
from tilefuzz.ir.expressions import Reshape
from tilefuzz.ir.statements import Alias, Alloc, Kernel
from tilefuzz.ir.walk import names, rewrite
from tilefuzz.oracles.compare import judge_stage
from tilefuzz.oracles.expected import expect
from tilefuzz.targets.outside.errors import UnsupportedError
from tilefuzz.targets.tilelang.operations.selection import Selection
from tilefuzz.targets.tilelang.style import Style
from tilefuzz.targets.tilelang.target import TileLangTarget
from tilefuzz.transforms.bodies import with_unique_names
from tilefuzz.transforms.lower_tiles import lower_tiles

MATRICES = "A: f16[20, 32], B: f16[16, 32], C: f32[20, 16]"
ROWS = "A: f32[4, 8], B: f32[4, 8], V: f32[4]"


def steps(body, signature=ROWS, **style):
    """The statements of the kernel, without its allocations."""
    lines = written(body, signature, **style).splitlines()[1:]
    return text("\n".join(line for line in lines if "T.alloc_" not in line))


def test_a_pipelined_product_reads_like_the_tutorial():
    body = """
        for m in grid(2):
            S = alloc(f32[16, 16], "tile")
            S[:, :] = 0.0
            for k in range(2, stages=3):
                a = load(A[m * 16 : m * 16 + 16, k * 16 : k * 16 + 16], pad=0)
                b = transpose(B[:, k * 16 : k * 16 + 16])
                S[:, :] += dot(a, b)
            store(C[m * 16 : m * 16 + 16, :], S[:, :])
    """
    assert written(body, MATRICES, named={"policy.S": "FullRow"}) == text("""
        with T.Kernel(2, threads=32) as m:
            S = T.alloc_fragment((16, 16), "float32")
            a = T.alloc_shared((16, 16), "float16")
            b = T.alloc_shared((16, 16), "float16")
            T.clear(S)
            for k in T.Pipelined(2, num_stages=3):
                T.copy(A[m * 16:m * 16 + 16, k * 16:k * 16 + 16], a)
                T.copy(B[0:16, k * 16:k * 16 + 16], b)
                T.gemm(a, b, S, transpose_B=True, policy=T.GemmWarpPolicy.FullRow)
            T.copy(S, C[m * 16:m * 16 + 16, 0:16])
    """)


@pytest.mark.parametrize(
    ("operands", "scopes"),
    [("shared", "shared shared"), ("left", "fragment shared"), ("both", "fragment fragment")],
)
def test_the_operands_of_a_product_may_be_fragments(operands, scopes):
    source = written("C[0:16, :] = dot(A[0:16, 0:16], B[:, 0:16])", MATRICES, operands=operands)
    for name, scope in zip("ab", scopes.split(), strict=True):
        assert f"{name} = T.alloc_{scope}(" in source
    assert "T.gemm(a, b, acc, clear_accum=True)" in source


def test_a_window_of_shared_memory_is_multiplied_where_it_lies():
    body = 'S = alloc(f16[16, 32], "shared")\nS[:, :] = B[:, :]\nw = S[:, 16:32]\nC[0:16, :] = dot(w, w)'
    assert "T.gemm(S[0:16, 16:32], S[0:16, 16:32], acc, clear_accum=True)" in steps(body, MATRICES)


def test_a_sum_of_8_bit_products_is_not_left_to_the_tensor_cores():
    body = 'S = alloc(f32[16, 16], "tile")\nS[:, :] = 1.0\nS[:, :] += dot(A[:, :], B[:, :])'
    assert "T.gemm(a, b, acc, clear_accum=True)" in steps(body, "A: e4m3[16, 32], B: e4m3[32, 16]")


def test_a_batch_of_products_is_a_loop():
    signature = "A: i8[2, 16, 32], B: i8[2, 32, 16], C: i32[2, 16, 16]"
    assert steps("C[:, :, :] = matmul(A[:, :, :], B[:, :, :])", signature) == text("""
        T.copy(A, a)
        T.copy(B, b)
        for n in T.serial(2):
            T.gemm(a[n, 0:16, 0:32], b[n, 0:32, 0:16], acc_1, clear_accum=True)
            T.copy(acc_1, acc[n, 0:16, 0:16])
        T.copy(acc, C)
    """)


CARRIED = """
    S = alloc(f32[4], "tile")
    S[:] = 1.0
    for k in range(3):
        x = A[:, :]
        S[:] = maximum(S[:], amax(x, axis=1))
    V[:] = S[:]
"""


def test_a_reduction_by_the_operator_of_its_update_does_not_clear():
    assert "T.reduce_max(x, S, dim=1, clear=False)" in steps(CARRIED)
    assert "T.reduce_max(x, r, dim=1)" in steps(CARRIED.replace("maximum", "minimum"))


def test_one_reducer_lasts_for_all_trips_of_a_loop():
    assert steps(CARRIED, reducer="epoch") == text("""
        T.fill(S, T.float32(1.0))
        T.reducer_init(r)
        for k in T.serial(3):
            T.copy(A, x)
            for e, e_1 in T.Parallel(4, 8):
                T.reducer_update(r[e], x[e, e_1])
        T.finalize_reducer(r, r_1)
        for e_2 in T.Parallel(4):
            S[e_2] = T.max(S[e_2], r_1[e_2])
        T.copy(S, V)
    """)


@pytest.mark.parametrize("style", [{"reducer": "legacy"}, {"reducer": "epoch", "has_epochs": False}])
def test_the_older_reducer_is_filled_and_updated_like_a_fragment(style):
    source = written(CARRIED, ROWS, **style)
    assert 'r = T.alloc_reducer((4,), "float32", op="max", replication="all")' in source
    assert 'T.fill(r, T.float32(float("-inf")))' in source
    assert "r[e] = T.max(r[e], x[e, e_1])" in source


def test_threads_may_reduce_a_vector_themselves():
    assert steps("V[0] = sum(A[0, :])", reducer="threads", threads=8) == text("""
        tx = T.get_thread_binding()
        T.copy(A[0, 0:8], t)
        p[0] = T.float32(0.0)
        for p_k_ in T.serial(1):
            if p_k_ * 8 + tx < 8:
                p[0] = p[0] + t[p_k_ * 8 + tx]
        with T.attr(T.comm_reducer(lambda p_x_, p_y_: p_x_ + p_y_, [T.float32(0.0)]), SCOPE):
            T.evaluate(T.tvm_thread_allreduce(T.uint32(1), p[0], True, q[0], tx, dtype="handle"))
        if tx == 0:
            r[0] = q[0]
        if tx == 0:
            V[0] = r[0]
    """).replace("SCOPE", '"reduce_scope", T.reinterpret(T.uint64(0), dtype="handle")')


def test_a_scan_is_a_loop_where_tilelang_has_none():
    assert "T.cumsum(t, s, dim=1, reverse=True)" in steps("B[:, :] = cumsum(A[:, :], 1, reverse=True)")
    assert "T.cum" not in steps("B[:, :] = cumsum(A[:, :], 1)", threads=48)
    assert "T.cum" not in steps("B[:, :] = minimum.accumulate(A[:, :], 1)")


def test_a_tile_is_shared_if_no_layout_follows_an_access():
    assert "x = T.alloc_fragment" in written("x = A[:, :]\nB[:, :] = x - V[:][:, None]", ROWS)
    assert "x = T.alloc_shared" in written(
        "x = A[:, :]\nB[:, :] = flip(x, 1)", ROWS, named={"scope.x": "fragment"}
    )


def test_an_accumulator_is_rearranged_through_a_copy():
    source = written("C[0:16, :] = flip(dot(A[0:16, 0:16], B[:, 0:16]), 0)", MATRICES)
    assert 'acc_1 = T.alloc_shared((16, 16), "float32")' in source
    assert "T.copy(acc, acc_1)" in source


def test_reshapes_are_views_and_transposes_have_their_operation():
    assert steps("x = A[:, :]\ny = transpose(x)\nB[:, :] = reshape(y, (4, 8))") == text("""
        y_1 = T.reshape(y, (4, 8))
        T.copy(A, x)
        T.transpose(x, y)
        T.copy(y_1, B)
    """)


@pytest.mark.parametrize(
    ("load", "is_copied"),
    [
        ("A[2:6, :], pad=0.0", True),
        ("A[m - 1 : m + 3, :], pad=0.0", True),
        ("A[2:6, :], pad=1.0", False),
        ("A[2:6, :], pad=-0.0", False),
        ("A[-1:3, :], pad=0.0", False),
    ],
)
def test_a_copy_pads_only_with_zero_and_never_starts_at_a_negative_constant(load, is_copied):
    assert ("T.copy(A[" in steps(f"for m in range(2):\n    B[:, :] = load({load})")) == is_copied


def test_two_bare_buffers_of_a_copy_have_one_shape():
    assert "T.copy(V, B[0:4, 0:1])" in steps("B[:, :] = V[:][:, None]", "V: f32[4], B: f32[4, 1]")


def test_a_parameters_scope_is_the_way_that_its_stores_take():
    assert steps("B[:, :] = 2.0", named={"scope.B": "shared", "disable_tma.B": True}) == text("""
        T.fill(B_1, T.float32(2.0))
        T.copy(B_1, B, disable_tma=True)
    """)


@pytest.mark.parametrize(
    ("statement", "needs_barrier"),
    [
        ("B[k, 0:4] = A[k, 0:4]", False),
        ("B[0, k * 2 : k * 2 + 2] += A[k, 0:2]", False),
        ("atomic_add(B[0, :], A[k, :])", False),
        ("B[0, k : k + 2] = A[k, 0:2]", True),
        ("B[k + 1, :] = B[k, :]", True),
    ],
)
def test_trips_get_a_barrier_only_if_their_order_matters(statement, needs_barrier):
    assert ("T.sync_threads" in steps(f"for k in range(3):\n    {statement}")) == needs_barrier


def test_a_loop_whose_trips_never_meet_has_its_barriers_outside():
    assert steps("B[:, :] = 0.0\nfor k in range(3):\n    B[k, :] = A[k, :]\nV[:] = B[:, 0]") == text("""
        T.clear(B)
        T.sync_threads()
        for k in T.serial(3):
            T.copy(A[k, 0:8], B[k, 0:8])
        T.sync_threads()
        T.copy(B[0:4, 0], V)
    """)


def test_an_atomic_takes_a_whole_tile_or_a_constant_but_no_single_element():
    assert steps("x = A[:, :]\natomic_max(B[:, :], x)").endswith("T.atomic_max(B, x)")
    assert steps("atomic_add(V[:], 1.0)") == "T.atomic_add(V, T.float32(1.0))"
    assert steps("atomic_add(V[:], A[0, 0])").endswith("T.atomic_add(V[e], A[0, 0])")
    assert "return_prev=True" in steps("x = atomic_min(V[:], 1.0)\nB[:, 0] = x")


def test_what_an_atomic_updates_is_never_local():
    body = 'S = alloc(f32[1], "global")\nS[0] = 1.0\natomic_add(S[0], 2.0)\nV[0] = S[0]'
    assert "S = T.alloc_shared" in written(body, ROWS)


@pytest.mark.parametrize("statement", ["atomic_xor(A[0], 1)", "x = atomic_or(A[0], 1)"])
def test_an_atomic_that_tilelang_lacks_is_unsupported(statement):
    with pytest.raises(UnsupportedError, match="atomic_"):
        written(statement)


def view_as_copy(node):
    if isinstance(node, Alias):
        return Alloc(node.buffer), store(whole(node.buffer), Reshape(whole(node.base), node.buffer.shape))
    return node


@pytest.mark.parametrize("family", ["matmul", "pipelines", "tile-reductions", "tile-shapes", "atomics"])
def test_the_selected_operations_mean_what_the_case_means(family):
    # The tiles are small, since the interpreter takes the loops one element at a time.
    profile = replace(TileLangTarget.profile, tiles=LOOP_TILES)
    for seed in range(20):
        choices = RandomChoices(f"selection/{seed}")
        case = with_drawn_options(generate(family, choices, profile), choices, TileLangTarget)
        kernel = with_unique_names(case.kernel)
        style = Style(named={key: value for key, value in case.options["tilelang"].items() if "." in key})
        body = Selection(Names(names(kernel)), style, 32, kernel.body, {}).body(kernel.body)
        loops = lower_tiles(Kernel(kernel.params, rewrite(body, view_as_copy)))
        assert judge_stage(expect(case), replace(loops, level="lowered")) is None, seed
