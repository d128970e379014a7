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
