"""While loops, jumps, calls and warp operations are right at every stage, and in the emulated PTX."""

from dataclasses import replace

import pytest

from tests.compiler.lowering.checks import assert_lowers, assert_right, case_of
from tilefuzz.compiler.errors import RefusedError
from tilefuzz.compiler.pipeline import Compilation
from tilefuzz.ir.statements import WarpOp
from tilefuzz.ir.walk import find


@pytest.mark.parametrize("threads", [128, 3])
def test_threads_agree_on_a_condition_that_they_overwrite(threads):
    case = case_of("""
    def kernel(A: i32[8], B: i32[8]):
        trips = variable(0)
        while A[7] < 40:
            trips += 1
            for i in parallel(8):
                B[i] = A[7 - i] + trips
            if trips == 2:
                continue
            for j in threads(8):
                A[j] += B[j]
            if A[0] > 50:
                break
    """)
    assert_right(replace(case, options={"builtin": {"threads": threads}}))


def test_a_barrier_stands_on_each_side_of_a_write_to_a_condition():
    assert_lowers(
        "place-barriers",
        """
        def kernel(A: i32[4]):
            for b in grid(1):
                while A[0] < 9:
                    for t in threads(4):
                        A[t] += 1
        """,
        """
        level = "synchronized"
        def kernel(A: i32[4]):
            for b in grid(1):
                for t in threads(4):
                    while A[0] < 9:
                        barrier()
                        A[t] += 1
                        barrier()
        """,
    )


@pytest.mark.parametrize(
    "operation",
    [
        "shuffle(x, (t + 1) % 8, width=8)",
        "shuffle_xor(x, 17)",
        "shuffle_up(x, 3, width=16)",
        "shuffle_down(x, t % 5)",
        "ballot(x % 3 == 0) >> 1",
        "match_any(x % 5) >> 1",
        "warp_any(x == 40)",
        "warp_all(x != 40)",
        "warp_sum(x)",
        "warp_min(x)",
        "warp_or(x)",
    ],
)
def test_a_warp_operation_goes_through_shared_memory(operation):
    call, _, rest = operation.partition(" >>")
    case = case_of(f"""
    def kernel(A: i32[64], B: i32[64]):
        for t in threads(64):
            for k in range(2):
                x = A[t] + k
                y = {call}
                B[t] ^= i32(y{rest and " >>" + rest})
    """)
    compilation = Compilation(case.kernel)
    assert compilation.advance()
    assert (compilation.made_by, find(compilation.kernel, WarpOp)) == ("lower-warps", [])
    assert_right(case)


def test_a_loop_with_warp_operations_is_split_beside_a_larger_one():
    assert_right(
        case_of("""
        def kernel(A: i32[64], B: i32[64]):
            for t in threads(32):
                y = shuffle_xor(A[t], 1)
                B[t] = y
            for u in threads(64):
                z = warp_max(B[u])
                A[u] = z
        """)
    )


def test_no_step_is_applied_around_a_block_in_a_while_loop():
    case = case_of("""
    def kernel(A: i32[4], B: i32[4]):
        while B[0] < 30:
            for i in range(4):
                with block("a"):
                    v = spatial(4, i)
                    B[v] += A[v]
    def schedule():
        cache = cache_read("a", A, "local")
    """)
    with pytest.raises(RefusedError, match="a block lies in a while loop"):
        Compilation(case.kernel, case.schedule).finish("kernel")
