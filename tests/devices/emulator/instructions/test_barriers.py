"""Barriers that count, that only arrive, and that reduce."""

import numpy as np
import pytest

from tests.devices.emulator.asynchrony import fault, result

HANDOVER = """KERNEL k(int* Out) {
    __shared__ int S[32];
    int t = threadIdx.x % 32, warp = threadIdx.x / 32;
    if (warp == 2) { S[t] = t + 1; PTX("bar.arrive 1, 64;"); }
    else if (warp == 0) { PTX("bar.sync 1, 64;"); Out[t] = S[31 - t]; }
    /* the second warp */
}"""
OUT = {"Out": np.zeros(64, np.int32)}


def test_a_warp_may_arrive_and_go_on(device):
    assert result(device, HANDOVER, OUT, threads=96).tolist() == [*range(32, 0, -1)] + [0] * 32


def test_a_barrier_with_a_count_orders_only_its_threads():
    late = 'else { PTX("bar.sync 2, 32;"); Out[32 + t] = S[t]; }'
    assert fault(HANDOVER, "/* the second warp */", late, OUT, threads=96).verdict == "race"


@pytest.mark.parametrize(
    ("call", "expected"), [("count(t % 3 == 0)", 22), ("and(t < 63)", 0), ("or(t == 40)", 1)]
)
def test_a_barrier_may_reduce_a_predicate(device, call, expected):
    source = f"KERNEL k(int* Out) {{ int t = threadIdx.x; Out[t] = __syncthreads_{call}; }}"
    assert set(result(device, source, OUT, threads=64).tolist()) == {expected}


@pytest.mark.parametrize(
    ("threads", "old", "new", "verdict"),
    [(128, "128", "64", "race"), (96, "128", "64", "timeout"), (128, "c 1", "c 16", "crash")],
)
def test_a_barrier_passes_only_as_many_threads_as_it_counts(threads, old, new, verdict):
    source = """KERNEL k(int* Out) { __shared__ int S[96]; int t = threadIdx.x;
        if (t >= 64 && t < 96) S[t] = t; PTX("bar.sync 1, 128;"); if (t < 32) Out[t] = S[t + 64]; }"""
    assert fault(source, old, new, OUT, threads=threads).verdict == verdict


def test_two_barriers_reduce_apart(device):
    source = """KERNEL k(int* Out) { int t = threadIdx.x;
        asm volatile("{ .reg .pred p; setp.lt.u32 p, %2, 40; bar.red.popc.u32 %0, %1, 32, p; }"
                     : "=r"(Out[t]) : "r"(1 + t / 32), "r"(t)); }"""
    assert result(device, source, OUT, threads=64).tolist() == [32] * 32 + [8] * 32
