import pytest

from tests.compiler.schedule.checking import assert_becomes, scheduled
from tests.compiler.schedule.kernels import BARRIER, CHAIN, NESTED, NESTED_TWICE, ROW_SUMS, SIBLINGS
from tilefuzz.compiler.errors import RefusedError
from tilefuzz.ir.statements import Block
from tilefuzz.ir.walk import find

DIRECT = NESTED.replace('with block("inner"', 'B[v] = A[v]\n            with block("inner"')
RECURRENCE = """
def kernel(A: i32[8]):
    for i in range(1, 8):
        with block("step"):
            A[i] = A[i - 1] + 1
"""
INTERLEAVED = """
def kernel(B: i32[8]):
    for t in threads(2):
        with block("every other"):
            for k in range(4):
                B[k * 2 + t] = k
"""
COPY = """
def kernel(A: i32[4], B: i32[4]):
    with block("copy"):
        T = alloc(i32[1])
        T[0] = 1
        copy(view(A, 0, ((2, 2),), ((1, 2),)), view(B, 0, ((2, 2),), ((1, 2),)))
"""


@pytest.mark.parametrize(
    ("kernel", "block", "elements"),
    [
        (NESTED, "outer", 10),
        (NESTED, "root", 10),
        (NESTED_TWICE, "outer", 7),
        (NESTED_TWICE, "inner", 7),
        (SIBLINGS, "outer", 8),
        (SIBLINGS, "high", 3),
        (DIRECT, "outer", 16),
    ],
)
@pytest.mark.parametrize(("step", "buffer"), [("cache_read", "A"), ("cache_write", "B")])
def test_a_cache_spans_what_the_nested_predicates_allow(kernel, block, elements, step, buffer):
    assert scheduled(kernel, f'{step}("{block}", {buffer}, "local")').cache.elements == elements


def test_cache_read_copies_the_box_and_shifts_the_indices():
    expected = """
    A_shared = alloc(i32[7], "shared")
    for ax in range(7):
        with block("A_shared_in"):
            v_1 = spatial(16, 3 + ax)
            A_shared[v_1 - 3] = A[v_1]
    for i in range(16):
        with block("outer", where=i >= 3):
            v = spatial(16, i)
            with block("inner", where=v < 10):
                B[v] = A_shared[v - 3] + 1
    """
    assert_becomes(NESTED_TWICE, 'cache_read("outer", A, "shared")', expected)


@pytest.mark.parametrize(
    ("kernel", "steps", "blocks"),
    [
        (NESTED, 'cache_write("outer", B, "local")', ["outer", "inner", "B_local_out"]),
        (SIBLINGS, 'cache_write("outer", B, "local")', ["B_local_in", "outer", "low", "high", "B_local_out"]),
        (ROW_SUMS, 'cache_write("S", S, "local")', ["S_local_in", "S", "S_local_out", "C"]),
    ],
)
def test_a_written_cache_is_filled_first_unless_the_block_surely_overwrites_it(kernel, steps, blocks):
    assert [block.name for block in find(scheduled(kernel, steps).kernel, Block)] == blocks


def test_the_copy_goes_inside_a_loop_that_feeds_itself():
    expected = """
    for i in range(1, 8):
        A_local = alloc(i32[7], "local")
        for ax in range(1):
            with block("A_local_in"):
                v = spatial(8, i - 1 + ax)
                A_local[v] = A[v]
        with block("step"):
            A[i] = A_local[i - 1] + 1
    """
    assert_becomes(RECURRENCE, 'cache_read("step", A, "local")', expected)


@pytest.mark.parametrize(
    ("kernel", "steps", "reason"),
    [
        (CHAIN, 'cache_read("B", C, "local")', "block 'B' never reads C"),
        (RECURRENCE, 'cache_read("root", A, "local")', "A may be written between the copy and the read"),
        (RECURRENCE, 'cache_write("root", A, "local")', "reads both what it writes of A and other parts"),
        (INTERLEAVED, 'cache_write("every other", B, "local")', "t may depend on each other through B"),
        (COPY, 'cache_read("copy", A, "local")', "A is used by a copy"),
        (COPY, 'cache_write("copy", T, "local")', "T is allocated inside block 'copy'"),
        (BARRIER, 'cache_read("rotate", A, "global")', "a barrier is in the way"),
    ],
)
def test_an_illegal_cache_is_refused_with_its_reason(kernel, steps, reason):
    with pytest.raises(RefusedError, match=reason):
        scheduled(kernel, steps)
