from textwrap import dedent, indent

import pytest

from tests.compiler.lowering.checks import assert_lowers, assert_right, case_of, emulated
from tilefuzz.ir.outcomes import Verdict


def test_parallel_nest_takes_turns_and_the_rest_runs_once():
    before = """
    def kernel(A: i32[12]):
        for b in grid(1):
            for i in parallel(3):
                for j in parallel(4):
                    A[i * 4 + j] = i
            A[0] = A[11]
    """
    after = """
    def kernel(A: i32[12]):
        for b in grid(1):
            for thread in threads(7):
                for turn in range(2):
                    i_j = turn * 7 + thread
                    if i_j < 12:
                        i = i_j // 4
                        j = i_j % 4
                        A[i * 4 + j] = i
            for thread in threads(1):
                A[0] = A[11]
    """
    assert_lowers("map-threads", before, after, threads=7)


def test_loop_with_large_private_buffers_gets_fewer_threads():
    text = """
    def kernel(A: i32[128]):
        for i in parallel(128):
            T = alloc(i32[1048576])
            T[i] = A[i]
    """
    assert "<<<1, 8>>>" in emulated().source(case_of(text))


BODIES = {
    "nothing at all": "pass",
    "a local buffer filled in parallel and read afterwards": """
        T = alloc(i32[40])
        for i in parallel(40):
            T[i] = A[i] * 2
        for k in range(40):
            B[0] += T[k]
    """,
    "a bound and a binding that the loop overwrites": """
        first = A[0]
        for i in parallel(A[5]):
            A[i] = first + 50
    """,
    "grids that depend on each other, at the top and in a loop": """
        shift = n * 3 // 2 + n * n % 5 + n * 7 // 3 - n // 4 + min(n, 2) * max(n, 1) + n * n * n // 100
        for b in grid(3):
            for c in grid(2):
                for t in threads(5):
                    B[(b * 2 + c) * 5 + t] = A[t] + shift
        for d in grid(30):
            A[d] = B[29 - d] + shift
        for k in range(2):
            for e in grid(n):
                B[k * n + e] = B[(1 - k) * n + e] + 1
    """,
    "private buffers of every scope and size": """
        for b in grid(2):
            Wide = alloc(i32[20000], "shared")
            for t in parallel(3):
                G = alloc(i32[2], "global")
                S = alloc(i32[2], "shared")
                L = alloc(i32[200000])
                G[1] = A[b * 3 + t]
                S[0] = G[1] + 1
                L[199999] = S[0] + 1
                Wide[19999 - t] = L[199999]
            for u in threads(3):
                B[b * 3 + u] = Wide[19997 + u]
    """,
    "barriers in a loop and under a loaded condition": """
        for t in threads(33):
            for k in range(2):
                mine = A[t]
                if B[1100] > 0:
                    barrier()
                    A[32 - t] = mine + k
                    barrier()
        for i in parallel(50):
            B[i] = A[i]
    """,
    "barriers in loops of different extents": """
        for t in threads(9):
            A[t] += 1
            barrier()
            B[t] = A[8 - t]
        for u in threads(5):
            Kept = alloc(i32[2])
            Kept[1] = B[u]
            rounds = A[0]
            for k in range(rounds):
                mine = B[u] + Kept[1]
                if n > 0:
                    barrier()
                B[4 - u] = mine
                barrier()
    """,
    "more threads than a block can have": """
        for t in threads(1100):
            mine = A[t]
            barrier()
            A[1099 - t] = mine
        for u in threads(1030):
            B[u] = A[u + 1]
    """,
    "a run-time number of threads": """
        for t in threads(n):
            mine = u8(A[t])
            barrier()
            A[n - 1 - t] = i32(mine)
    """,
    "nested threads that wait together": """
        for y in threads(3):
            row = A[y]
            for x in threads(4):
                mine = B[y * 4 + x]
                barrier()
                B[11 - y * 4 - x] = mine + row
    """,
    "nested threads that wait apart": """
        for y in threads(3):
            for p in parallel(y):
                for x in threads(2):
                    mine = B[y * 8 + p * 2 + x]
                    barrier()
                    B[y * 8 + p * 2 + 1 - x] = mine
    """,
    "threads inside other independent loops": """
        for v in vectorized(2):
            for p in parallel(2):
                for x in threads(n):
                    A[v * 20 + p * 10 + x] = x
                    barrier()
                    B[v * 20 + p * 10 + x] = A[v * 20 + p * 10 + n - 1 - x]
    """,
}


def kernel_with(body):
    signature = "def kernel(A: i32[1101], B: i32[1101], n: i32):"
    return case_of(f"{signature}\n{indent(dedent(body), '    ')}\ninputs = {{'n': 6}}")


@pytest.mark.parametrize("name", BODIES)
def test_kernel_means_what_running_it_in_order_means(name):
    assert_right(kernel_with(BODIES[name]))


REFUSED = {
    "depends on the thread": """
        for t in threads(1100):
            if A[t] > 0:
                barrier()
    """,
    "a copy of Kept for each": """
        for t in threads(n):
            Kept = alloc(i32[1000])
            barrier()
            Kept[0] = t
    """,
    "need over 256 MiB": """
        for b in grid(1000):
            T = alloc(i32[1000000])
            T[0] = b
    """,
}


@pytest.mark.parametrize("reason", REFUSED)
def test_what_cannot_be_mapped_is_refused_with_its_reason(reason):
    (result,) = emulated().run([kernel_with(REFUSED[reason])])
    assert result.fault.verdict is Verdict.REFUSED
    assert reason in result.fault.message
