"""Shuffles, votes and reductions across a warp."""

import numpy as np
import pytest

from tests.devices.kernels import compiled, job, results

VALUES = np.array([(t * 37) % 101 - 50 for t in range(64)], np.int32)


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("__shfl_sync(~0u, t, 3)", lambda t: t // 32 * 32 + 3),
        ("__shfl_sync(~0u, t, 11, 8)", lambda t: t // 8 * 8 + 3),
        ("__shfl_up_sync(~0u, t, 2, 16)", lambda t: t - 2 if t % 16 >= 2 else t),
        ("__shfl_down_sync(~0u, t, 5)", lambda t: t + 5 if t % 32 < 27 else t),
        ("__shfl_xor_sync(~0u, t, 9)", lambda t: t ^ 9),
        ("__ballot_sync(~0u, t == 1 || t == 4 || t == 34)", lambda t: 18 if t < 32 else 4),
        ("__any_sync(~0u, t == 40)", lambda t: t >= 32),
        ("__all_sync(~0u, t != 40)", lambda t: t < 32),
        ("__uni_sync(~0u, t > 40)", lambda t: t < 32),
        ("t % 32 < 4 ? __ballot_sync(15, t & 1) : -1", lambda t: 10 if t % 32 < 4 else -1),
    ],
)
def test_lanes_of_a_warp_exchange_values(device, expression, expected):
    source = f"KERNEL k(int* A) {{ int t = threadIdx.x; A[t] = {expression}; }}"
    assert results(device, source, {"A": np.zeros(64, np.int32)}, threads=64) == [
        [expected(t) for t in range(64)]
    ]


@pytest.mark.parametrize("members", [32, 5])
@pytest.mark.parametrize(
    ("op", "ctype", "reduce"),
    [
        ("add", "int", np.sum),
        ("min", "int", np.min),
        ("max", "int", np.max),
        ("min", "unsigned", lambda values: values.view(np.uint32).min()),
        ("max", "unsigned", lambda values: values.view(np.uint32).max()),
        ("and", "unsigned", np.bitwise_and.reduce),
        ("or", "unsigned", np.bitwise_or.reduce),
        ("xor", "unsigned", np.bitwise_xor.reduce),
    ],
)
def test_redux_gives_each_member_the_total_of_its_warp(device, op, ctype, reduce, members):
    source = f"""KERNEL k(int* A, int n) {{ int t = threadIdx.x;
        if (t % 32 < n) A[t] = __reduce_{op}_sync(~0u >> (32 - n), ({ctype})A[t]); }}"""
    expected = VALUES.reshape(2, 32).copy()
    for warp in expected:
        warp[:members] = reduce(warp[:members]).astype(np.int32)
    ((seen,),) = device.run(compiled(source), [job({"A": VALUES, "n": np.int32(members)}, threads=64)])
    assert (seen.fault, seen.buffers["A"].tolist()) == (None, expected.ravel().tolist())
