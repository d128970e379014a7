"""The GPU device, against the stand-in for the driver and, where there is one, on hardware."""

import subprocess
import sys
from contextlib import closing
from dataclasses import replace

import ml_dtypes
import numpy as np
import pytest

from tests.devices.kernels import compiled, cubin, job
from tilefuzz.devices.device import Job, Launch, Module, TensorMap
from tilefuzz.devices.gpu import Gpu
from tilefuzz.ir.outcomes import BrokenEnvironmentError

SOURCE = """
KERNEL k(int* A, int* B, long long n) { A[n] = B[0] + 1; }
KERNEL wide(int* A, int* B, long long n) { *(int4*)(A + n) = make_int4(1, 2, 3, 4); }
KERNEL endless(volatile int* A, int* B, long long n) { while (A[0] != n) {} }
KERNEL traps(int* A, int* B, long long n) { __trap(); }
KERNEL kills_the_driver(int* A, int* B, long long n) {}
KERNEL scalars(float* A, bool a, __nv_bfloat16 b, signed char c, float* S) {
    extern __shared__ volatile float D[];
    D[15000] = b; S[1] = D[15000]; A[0] = a + S[1] + c + (unsigned long long)S % 256; }
"""


@pytest.fixture(params=["stand-in", pytest.param("hardware", marks=pytest.mark.gpu)])
def gpu(request):
    if request.param == "stand-in":
        request.getfixturevalue("stand_in_driver")
    with closing(Gpu(kernel_seconds=1)) as device:
        yield device


def store_at(*indices, **shape):
    buffers = {"A": np.zeros(5, np.int32), "B": np.array([41], np.int32)}
    return job(*(buffers | {"n": np.int64(n)} for n in indices), **shape)


def outcomes(results):
    """Per job, the verdict or buffer A of each run."""
    return [
        [seen.fault.verdict if seen.fault else seen.buffers["A"].tolist() for seen in runs]
        for runs in results
    ]


GOOD, RIGHT = store_at(4), [[0, 0, 0, 0, 42]]


def test_a_write_to_a_guard_zone_ends_its_job_and_names_the_buffer(gpu):
    results = gpu.run(compiled(SOURCE), [store_at(0, 5, 1), store_at(-1), GOOD])
    assert outcomes(results) == [[[42, 0, 0, 0, 0], "out-of-bounds"], ["out-of-bounds"], RIGHT]
    assert "byte 20 of global A (20 bytes)" in results[0][1].fault.message
    assert "byte -4 of global A" in results[1][0].fault.message


def test_jobs_go_on_after_kernels_that_ruin_the_context(gpu):
    faulty = [
        store_at(1 << 36),
        store_at(1, entry="wide"),
        store_at(1, entry="endless"),
        store_at(0, entry="traps"),
    ]
    results = gpu.run(compiled(SOURCE), [GOOD, *faulty, GOOD])
    assert outcomes(results) == [RIGHT, ["out-of-bounds"], ["misaligned"], ["timeout"], ["crash"], RIGHT]
    assert results[3][0].fault.message == "endless is still running after 1 s"


def test_a_launch_that_cannot_start_spoils_no_other(gpu):
    results = gpu.run(compiled(SOURCE), [store_at(0, threads=2048), store_at(0, entry="absent"), GOOD])
    assert outcomes(results) == [["unsupported"], ["harness-error"], RIGHT]


def test_a_kernel_that_the_driver_rejects_spoils_no_other_in_its_module(gpu):
    module = compiled("""
        KERNEL garbled(int* A, int* B, long long n) { asm volatile("{ not_an_instruction; }"); }
        KERNEL k(int* A, int* B, long long n) { A[n] = B[0] + 1; }
        KERNEL greedy(int* A, int* B, long long n) {
            __shared__ volatile int S[60000]; S[n] = 1; A[0] = S[1]; }""")
    results = gpu.run(module, [store_at(0, entry="garbled"), GOOD, store_at(1, entry="greedy")])
    assert outcomes(results) == [["internal-error"], RIGHT, ["unsupported"]]


def test_narrow_scalars_aligned_scratch_and_large_shared_memory_reach_the_kernel(gpu):
    run = {"A": np.zeros(1, np.float32), "a": np.True_, "b": ml_dtypes.bfloat16(0.5), "c": np.int8(-4)}
    results = gpu.run(compiled(SOURCE), [job(run, entry="scalars", scratch={"S": 8}, shared=60004)])
    assert outcomes(results) == [[[-2.5]]]


def test_static_and_dynamic_shared_memory_may_pass_48_kib_together(gpu):
    module = compiled("""KERNEL k(int* A, int* B, long long n) {
        __shared__ volatile int S[8000]; extern __shared__ volatile int D[];
        S[n] = B[0]; D[7999] = 1; A[n] = S[4] + D[7999]; }""")
    assert outcomes(gpu.run(module, [store_at(4, shared=32000)])) == [RIGHT]


def test_a_variable_of_the_module_keeps_its_value_between_launches(gpu):
    module = compiled("__device__ int total; KERNEL k(int* A) { A[0] = total += 5; }")
    twice = Job((Launch("k", ("A",)),) * 2, [{"A": np.zeros(1, np.int32)}])
    assert outcomes(gpu.run(module, [twice])) == [[[10]]]


def test_arguments_are_packed_by_their_own_widths(gpu):
    module = compiled("KERNEL k(long long* A, short a, short b) { A[0] = a; A[1] = b; }")
    buffer = {"A": np.zeros(2, np.int64)}
    one_for_two, too_wide = job(buffer | {"n": np.int32(0x70005)}), job(buffer | {"n": np.int64(1)})
    assert outcomes(gpu.run(module, [one_for_two, too_wide])) == [[[5, 7]], ["unsupported"]]


def test_a_cubin_is_loaded_in_place_of_the_ptx_and_only_within_its_major_version(gpu):
    def with_cubin(capability):
        return Module("no PTX", cubin(SOURCE, f"sm_{capability}"))

    assert outcomes(gpu.run(with_cubin(gpu.capability), [GOOD])) == [RIGHT]
    with pytest.raises(BrokenEnvironmentError, match="no kernel image"):
        gpu.run(with_cubin(75 if gpu.capability >= 80 else 80), [GOOD])


def test_a_tensor_map_reaches_the_kernel_between_other_arguments(gpu):
    if gpu.capability < 90:
        pytest.skip("tensor maps need sm_90")
    module = compiled("""
        struct alignas(64) Map { char bytes[128]; };
        KERNEL k(int* B, const __grid_constant__ Map map, int row) {
            __shared__ alignas(128) int S[8];
            for (int i = 0; i < 8; i++) S[i] = B[0] + i;
            asm volatile("fence.proxy.async;" ::: "memory");
            asm volatile("cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {4, %1}], [%2];"
                :: "l"(&map), "r"(row), "r"((unsigned)__cvta_generic_to_shared(S)) : "memory");
            asm volatile("cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;" ::: "memory"); }""")
    tensor = TensorMap("A", 32, dtype=3, sizes=(8, 3), strides=(32,), box=(4, 2), element_strides=(1, 1))
    run = {"A": np.zeros(32, np.int32), "B": np.array([10], np.int32), "row": np.int32(1)}
    good = Job((Launch("k", ("B", "map", "row")),), [run], maps={"map": tensor})
    odd_stride = replace(good, maps={"map": replace(tensor, strides=(36,))})
    wide_row = replace(good, runs=[run | {"row": np.int64(1)}])
    stored = [0] * 20 + [10, 11, 12, 13, 0, 0, 0, 0, 14, 15, 16, 17]
    assert outcomes(gpu.run(module, [odd_stride, wide_row, good])) == [["crash"], ["unsupported"], [stored]]


def test_only_the_job_that_kills_the_worker_crashes(stand_in_driver):
    with closing(Gpu()) as gpu:
        results = gpu.run(compiled(SOURCE), [GOOD, store_at(0, entry="kills_the_driver"), GOOD])
    assert outcomes(results) == [RIGHT, ["crash"], RIGHT]


@pytest.mark.parametrize(("ending", "status"), [("pass", 0), ("os.kill(os.getpid(), 9)", -9)])
def test_the_worker_ends_with_a_parent_that_never_closed_it(stand_in_driver, ending, status):
    script = (
        f"import os\nfrom tilefuzz.devices.gpu import Gpu\ngpu = Gpu()\nprint(gpu.arch, flush=True)\n{ending}"
    )
    # The worker inherits the pipes, so this returns only once it has gone too.
    finished = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=120)
    assert (finished.returncode, finished.stdout, finished.stderr) == (status, "sm_90\n", "")
