import pytest

from tests.compiler.schedule.checking import assert_becomes, scheduled
from tests.compiler.schedule.kernels import CHAIN, MATRIX, OVERWRITTEN, ROW_SUMS, STENCIL
from tilefuzz.compiler.errors import RefusedError
from tilefuzz.ir.statements import Alloc, Axis
from tilefuzz.ir.walk import find

LATE_BINDING = CHAIN.replace("    for j", "    x = A[0]\n    for j").replace("B[w] + 1", "B[w] + x")
# Only the instances with r == 0 read B, but the others must run too.
READ_IN_INIT = """
def kernel(A: i32[1], C: i32[1]):
    B = alloc(i32[1])
    for i in range(1):
        B[i] = A[i]
    for k in range(4):
        with block("C"):
            r = reduce(4, k)
            with init():
                C[0] = B[r]
            C[0] += r
"""
BLOCKED_MATRIX = MATRIX.replace("B[i, j] =", 'with block("B"):\n                B[i, j] =')


def test_compute_at_computes_each_tile_with_its_halo():
    expected = """
    for jo in range(3):
        B = alloc(i32[9], "local")
        for i in range(4):
            if jo * 3 + i < 9:
                with block("B"):
                    v = spatial(9, jo * 3 + i)
                    B[v] = A[v] * 2
        for ji in range(3):
            if jo * 3 + ji < 8:
                with block("C"):
                    w = spatial(8, jo * 3 + ji)
                    C[w] = B[w] + B[w + 1]
    """
    assert_becomes(STENCIL, 'jo, ji = split(j, 3); compute_at("B", jo)', expected)


def test_a_moved_consumer_keeps_its_predicate():
    expected = """
    for io in range(2):
        B = alloc(i32[8], "local")
        for ii in range(4):
            with block("B"):
                v = spatial(8, io * 4 + ii)
                B[v] = A[v] * 2
        for j in range(4):
            with block("C", where=io * 4 + j < 5):
                w = spatial(8, io * 4 + j)
                C[w] = B[w] + 1
    """
    assert_becomes(CHAIN, 'io, ii = split(i, 4); reverse_compute_at("C", io)', expected)


@pytest.mark.parametrize(
    ("kernel", "steps"),
    [
        (STENCIL, 'compute_at("B", j); bind(j, "threads")'),
        (STENCIL, 'split(i, 2); compute_at("B", j); bind(j, "threads")'),
        (ROW_SUMS, 'compute_at("S", j); bind(j, "threads")'),
        (ROW_SUMS, 'reverse_compute_at("C", i); bind(i, "threads")'),
        (
            BLOCKED_MATRIX,
            'f = fuse(i, j); c = cache_write("B", B, "local"); reverse_compute_at(c, f); bind(f, "threads")',
        ),
    ],
)
def test_a_move_gives_each_thread_its_own_buffer(kernel, steps):
    (threads,) = scheduled(kernel, steps).kernel.body
    assert threads.kind == "threads"
    assert isinstance(threads.body[0], Alloc)


def test_a_moved_variable_is_renamed_where_it_would_hide_another():
    state = scheduled(CHAIN.replace("j", "v"), 'compute_at("B", v)')
    assert [axis.var.name for axis in find(state.kernel, Axis)] == ["v_1", "w"]


def test_the_consumers_own_buffer_is_allocated_early_enough():
    kernel = CHAIN.replace("    for j", "    D = alloc(i32[8])\n    for j").replace("C[w] =", "D[w] =")
    alloc, _ = scheduled(kernel, 'reverse_compute_at("C", i)').kernel.body
    assert alloc.buffer.name == "D"


@pytest.mark.parametrize(
    ("kernel", "steps", "reason"),
    [
        (CHAIN, 'compute_at("C", i)', "i comes before block 'C'"),
        (CHAIN, 'reverse_compute_at("B", j)', "j comes after block 'B'"),
        (CHAIN, 'compute_at("B", i)', "in one nest"),
        (CHAIN, 'compute_inline("B"); compute_at("B", j)', "an earlier step removed block 'B'"),
        (CHAIN + "    C[7] = B[7]", 'compute_at("B", j)', "B must be read in j, and nowhere else"),
        (OVERWRITTEN, 'compute_at("B", j)', "the accesses to A would change their order"),
        (STENCIL, 'reverse_compute_at("C", i)', "the accesses to B would change their order"),
        (ROW_SUMS, 'reverse_compute_at("C", k)', "into tiles"),
        (READ_IN_INIT, 'reverse_compute_at("C", i)', "into tiles"),
        (LATE_BINDING, 'reverse_compute_at("C", i)', "x would be used before its declaration"),
    ],
)
def test_an_illegal_move_is_refused_with_its_reason(kernel, steps, reason):
    with pytest.raises(RefusedError, match=reason):
        scheduled(kernel, steps)
