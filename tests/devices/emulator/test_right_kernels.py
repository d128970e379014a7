"""Right kernels, through NVRTC: the emulator gives their values and raises no alarm."""

import ml_dtypes
import numpy as np
import pytest

from tests.devices.kernels import compiled, results
from tilefuzz.devices.device import Job, Launch, Module
from tilefuzz.devices.emulator import kernel, machine, scheduler
from tilefuzz.devices.emulator.device import Emulator


def ints(*values):
    return np.array(values, np.int32)


def zeros(size):
    return np.zeros(size, np.int32)


def test_runs_take_their_own_paths_and_leave_the_arguments_unchanged(device):
    source = "KERNEL k(int* A, int n) { for (int i = 1; i < n; i++) A[i] += A[i - 1]; }"
    A = ints(1, 2, 3, 4, 5, 6, 7)
    runs = [{"A": A, "n": np.int32(n)} for n in (7, 0, 3)]
    assert results(device, source, *runs) == [[1, 3, 6, 10, 15, 21, 28], A.tolist(), [1, 3, 6, 4, 5, 6, 7]]
    assert A.tolist() == [1, 2, 3, 4, 5, 6, 7]


def test_runs_may_differ_in_size(device):
    source = "KERNEL k(int* A) { A[0] += 1; }"
    assert results(device, source, {"A": ints(1)}, {"A": ints(5, 6)}) == [[2], [6, 6]]


def test_threads_leave_a_loop_at_different_times(device):
    source = """KERNEL k(int* A) {
        int steps = 0;
        for (int x = threadIdx.x + 1; x != 1; steps++) x = x % 2 ? 3 * x + 1 : x / 2;
        A[threadIdx.x] = steps; }"""
    assert results(device, source, {"A": zeros(9)}, threads=9) == [[0, 1, 7, 2, 5, 8, 16, 3, 19]]


def test_indices_count_x_fastest(device):
    module = compiled("""KERNEL k(int* A) {
        int block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
        int thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
        unsigned lane; asm("mov.u32 %0, %%laneid;" : "=r"(lane));
        A[block * 42 + thread] = 100 * block + lane; }""")
    launch = Launch("k", ("A",), grid=(2, 3, 2), block=(7, 2, 3))
    expected = [100 * block + thread % 32 for block in range(12) for thread in range(42)]
    for observation in device.run(module, [Job((launch,), [{"A": zeros(504)}] * 2)])[0]:
        assert observation.buffers["A"].tolist() == expected


def test_scalars_of_every_width_arrive(device):
    source = """KERNEL k(float* A, signed char a, long long b, bool c, __half d, short e, __nv_bfloat16 f) {
        A[0] = a; A[1] = b >> 32; A[2] = c; A[3] = d; A[4] = e; A[5] = f; }"""
    scalars = (
        np.int8(-3),
        np.int64(-5 << 32),
        np.True_,
        np.float16(1.5),
        np.int16(-300),
        ml_dtypes.bfloat16(2.5),
    )
    run = {"A": np.zeros(6, np.float32), **dict(zip("abcdef", scalars, strict=True))}
    assert results(device, source, run) == [[-3, -5, 1, 1.5, -300, 2.5]]


def test_a_tree_reduction_with_barriers_is_no_race(device):
    source = """KERNEL k(int* A, int* B) {
        __shared__ int S[64];
        int t = threadIdx.x;
        S[t] = B[blockIdx.x * 64 + t];
        for (int half = blockDim.x / 2; half; half /= 2) {
            __syncthreads(); if (t < half) S[t] += S[t + half]; }
        if (t == 0) A[blockIdx.x] = S[0]; }"""
    run = {"A": zeros(2), "B": np.arange(128, dtype=np.int32)}
    assert results(device, source, run, run, threads=64, blocks=2) == [[2016, 6112]] * 2


def test_every_name_for_dynamic_shared_memory_is_the_same_memory(device):
    source = """extern __shared__ int S[]; extern __shared__ unsigned char T[];
        KERNEL k(int* A) {
            int t = threadIdx.x; S[t] = 258 * t; __syncthreads(); A[t] = T[4 * (2 - t) + 1]; }"""
    assert results(device, source, {"A": zeros(3)}, threads=3, shared=12) == [[2, 1, 0]]


def test_threads_that_have_returned_hold_up_no_barrier(device):
    source = """KERNEL k(int* A) {
        __shared__ int S[3];
        int t = threadIdx.x;
        if (t >= 3) return;
        S[t] = t; __syncthreads(); A[t] = S[2 - t]; }"""
    assert results(device, source, {"A": zeros(3)}, threads=40) == [[2, 1, 0]]


def test_a_named_barrier_waits_only_for_its_count(device):
    source = """KERNEL k(int* A) {
        __shared__ int S[64], T[64];
        int t = threadIdx.x;
        if (t < 64) { S[t] = t; asm volatile("bar.sync 3, 64;" ::: "memory"); T[t] = S[63 - t]; }
        __syncthreads();
        A[t] = T[t % 64]; }"""
    assert results(device, source, {"A": zeros(96)}, threads=96) == [[63 - t % 64 for t in range(96)]]


def test_a_warp_barrier_orders_its_warp(device):
    source = """KERNEL k(int* A) {
        __shared__ int S[64]; int t = threadIdx.x; S[t] = t; __syncwarp(); A[t] = S[t ^ 1]; }"""
    assert results(device, source, {"A": zeros(64)}, threads=64) == [[t ^ 1 for t in range(64)]]


def test_calls_pass_pointers_and_structures_and_read_constant_tables(device):
    source = """__device__ const int T[4] = {1, 2, -3, 0};
        __constant__ short C[2] = {100, 200};
        struct Pair { int a, b; };
        __device__ __noinline__ Pair f(int* p, int i) {
            if (i == 3) return {0, 7}; return {p[i] + T[i], C[i & 1]}; }
        KERNEL k(int* A) {
            int t = threadIdx.x, L[4] = {10, 20, 30, 40};
            Pair x = f(L, t), y = f(A, t);
            A[t] = x.a + x.b + y.a; }"""
    assert results(device, source, {"A": ints(1000, 2000, 3000, 0)}, threads=4) == [[1112, 2224, 3124, 7]]


def test_one_instruction_may_reach_a_different_space_in_each_thread(device):
    source = """__device__ __noinline__ int bump(int* p) { return ++*p; }
        KERNEL k(int* A) {
            __shared__ int S[3];
            int t = threadIdx.x, local = 30;
            S[t] = 20;
            int got = bump(t == 0 ? A + 3 : t == 1 ? S + 1 : &local);
            A[t] = got + S[t] + local; }"""
    assert results(device, source, {"A": ints(0, 0, 0, 10)}, threads=3) == [[61, 72, 82, 11]]


def test_vectors_move_whole(device):
    source = """KERNEL k(int4* A) {
        int4 v = A[threadIdx.x]; A[threadIdx.x] = make_int4(v.w, v.z, v.y, v.x); }"""
    assert "ld.global.v4" in compiled(source).ptx
    assert results(device, source, {"A": np.arange(8, dtype=np.int32)}, threads=2) == [
        [3, 2, 1, 0, 7, 6, 5, 4]
    ]


def test_launches_pass_data_through_scratch_and_variables(device):
    module = compiled("""__device__ int V[2];
        KERNEL first(int* S) { S[blockIdx.x] = 1 + blockIdx.x; V[blockIdx.x] = 4; }
        KERNEL second(int* A, int* S) { A[blockIdx.x] = S[1 - blockIdx.x] + V[0]; }""")
    launches = Launch("first", ("S",), grid=(2, 1, 1)), Launch("second", ("A", "S"), grid=(2, 1, 1))
    ((observation,),) = device.run(module, [Job(launches, [{"A": zeros(2)}], {"S": 8})])
    assert (observation.fault, observation.buffers["A"].tolist()) == (None, [6, 5])


def test_threads_may_all_write_the_same_bits_and_read_them_back(device):
    source = """KERNEL k(int* A, int n) {
        __shared__ volatile int S[4];
        for (int i = 0; i < n; i++) S[i] = i + 1;
        A[threadIdx.x] = S[threadIdx.x % 4]; }"""
    run = {"A": zeros(6), "n": np.int32(4)}
    assert results(device, source, run, threads=6, blocks=2) == [[1, 2, 3, 4, 1, 2]]


def test_neighbouring_bytes_are_no_race(device):
    source = """KERNEL k(int* A) {
        __shared__ int S;
        ((char*)&S)[threadIdx.x] = threadIdx.x; __syncthreads(); A[threadIdx.x] = S; }"""
    assert results(device, source, {"A": zeros(4)}, threads=4) == [[0x03020100] * 4]


def test_undefined_values_that_reach_nothing_are_harmless(device):
    source = """KERNEL k(short* A, int n) {
        __align__(8) __shared__ short S[4], T[4];
        for (int i = 0; i < n; i++) S[i] = 7 + i;
        __syncthreads();
        *(volatile long long*)T = *(volatile long long*)S;
        int quotient = 12 / (n - 3);
        __syncthreads();
        for (int i = 0; i < n; i++) A[i] = n == 3 ? T[i] : quotient; }"""
    assert results(device, source, {"A": np.zeros(3, np.int16), "n": np.int32(3)}) == [[7, 8, 9]]


def ptx(body):
    """A kernel whose buffer is at %a, and whose thread index is %t."""
    return Module(f""".version 9.0\n.target sm_90\n.address_size 64
        .visible .entry k(.param .u64 .ptr .global .align 1 A) {{
        .reg .b64 %a, %p; .reg .b32 %t, %r<4>; .reg .pred %q;
        ld.param.u64 %a, [A]; mov.u32 %t, %tid.x; mad.wide.u32 %p, %t, 4, %a;
        {body}
        ret; }}""")


def test_a_branch_table_sends_each_thread_its_own_way(device):
    module = ptx("""table: .branchtargets two, one, two;
        brx.idx %t, table;
        one: st.global.u32 [%p], 1; exit;
        two: st.global.u32 [%p], 2;""")
    assert results(device, module, {"A": zeros(3)}, threads=3) == [[2, 1, 2]]


def test_a_guard_leaves_the_other_threads_registers_alone(device):
    module = ptx("""mov.u32 %r0, 9; setp.eq.u32 %q, %t, 1;
        @%q ld.global.b32 { %r0 }, [ %p + 0 ];
        @!%q add.u32 %r0, %r0, %t;
        { .reg .b32 %r0; mov.u32 %r0, 77; }
        st.global.u32 [%p], %r0;""")
    assert results(device, module, {"A": ints(0, 5, 0)}, threads=3) == [[9, 5, 11]]


def test_a_racy_read_of_shared_memory_that_is_discarded_is_no_race(device):
    module = ptx(""".shared .align 4 .b32 S;
        setp.eq.u32 %q, %t, 0; @%q st.shared.u32 [S], 5;
        ld.shared.u32 %r0, [S]; selp.u32 %r1, %r0, 1, %q; st.global.u32 [%p], %r1;""")
    assert results(device, module, {"A": zeros(2)}, threads=2) == [[5, 1]]


def test_all_threads_may_read_what_one_of_them_goes_on_to_update(device):
    module = ptx("""ld.global.u32 %r0, [%a]; add.u32 %r0, %r0, 1;
        setp.eq.u32 %q, %t, 0; @%q st.global.u32 [%a], %r0;""")
    assert results(device, module, {"A": ints(4)}, threads=64) == [[5]]


def test_idle_threads_may_branch_on_a_value_that_another_is_about_to_change(device):
    module = ptx("""ld.global.u32 %r0, [%a]; setp.lt.u32 %q, %r0, 43; @%q ret;
        setp.eq.u32 %q, %t, 0; @%q st.global.u32 [%a], 42;""")
    assert results(device, module, {"A": ints(99)}, threads=64) == [[42]]


def test_the_lanes_of_a_warp_may_shuffle_at_different_instructions(device):
    module = ptx("""and.b32 %r0, %t, 1; setp.eq.u32 %q, %r0, 0; @%q bra even;
        add.u32 %r1, %t, 100; shfl.sync.bfly.b32 %r2, %r1, 1, 31, -1; st.global.u32 [%p], %r2; exit;
        even: shfl.sync.bfly.b32 %r3, %t, 1, 31, -1; st.global.u32 [%p], %r3;""")
    expected = [t - 1 if t % 2 else t + 101 for t in range(32)]
    assert results(device, module, {"A": zeros(32)}, threads=32) == [expected]


def test_a_local_address_fits_in_32_bits():
    module = ptx(""".local .align 4 .b32 L; mov.b64 %p, L; cvt.u32.u64 %r0, %p;
        st.local.u32 [%r0], 6; ld.local.u32 %r1, [L]; st.global.u32 [%a], %r1;""")
    assert results(Emulator(), module, {"A": zeros(1)}) == [[6]]


def test_a_load_may_be_widened_over_elements_that_nothing_uses(device):
    module = ptx(
        "ld.global.v4.u32 {%r0, %r1, %r2, %r3}, [%a]; add.u32 %r0, %r0, %r2; st.global.u32 [%a], %r0;"
    )
    assert results(device, module, {"A": ints(1, 2, 3)}) == [[4, 2, 3]]


def test_a_grid_runs_in_waves(monkeypatch):
    monkeypatch.setattr(machine, "WAVE_LANES", 8)
    source = """KERNEL k(int* A) {
        __shared__ int S[4];
        int t = threadIdx.x, i = blockIdx.x * 4 + t;
        S[t] = A[i]; __syncthreads(); A[i] = S[3 - t]; }"""
    runs = [{"A": np.arange(12, dtype=np.int32) + start} for start in (0, 20)]
    expected = [[(i ^ 3) + start for i in range(12)] for start in (0, 20)]
    assert results(Emulator(), source, *runs, threads=4, blocks=3) == expected


def test_a_register_may_be_declared_as_a_pair_of_halves(device):
    module = ptx(""".reg .f16x2 r; ld.global.b32 r, [%p]; add.f16x2 r, r, r; st.global.b32 [%p], r;""")
    assert results(device, module, {"A": ints(0x3C004000)}) == [[0x40004400]]


@pytest.mark.parametrize(("threads", "count"), [(48, 64), (64, 0)])
def test_a_barrier_counts_whole_warps_and_all_of_them_for_0(device, threads, count):
    source = """KERNEL k(int* A, int n) {
        __shared__ int S[64]; int t = threadIdx.x; S[t] = t;
        asm volatile("bar.sync 1, %0;" :: "r"(n) : "memory"); A[t] = S[blockDim.x - 1 - t]; }"""
    run = {"A": zeros(threads), "n": np.int32(count)}
    assert results(device, source, run, threads=threads) == [list(range(threads))[::-1]]


def test_carries_and_borrows_pass_along_a_wide_number(device):
    source = """KERNEL k(unsigned* A) {
        asm("add.cc.u32 %0, %0, %3; addc.cc.u32 %1, %1, 0; addc.u32 %2, %2, 0;"
            : "+r"(A[0]), "+r"(A[1]), "+r"(A[2]) : "r"(A[6]));
        asm("sub.cc.u32 %0, %0, %3; subc.cc.u32 %1, %1, 0; subc.u32 %2, %2, 0;"
            : "+r"(A[3]), "+r"(A[4]), "+r"(A[5]) : "r"(A[6]));
        asm("mad.lo.cc.u32 %0, %2, %2, %0; madc.hi.u32 %1, %2, %2, %1;"
            : "+r"(A[7]), "+r"(A[8]) : "r"(A[9])); }"""
    top = 2**32 - 1
    run = {"A": np.array([top, top, 4, 1, 0, 9, 2, top, 0, top], np.uint32)}
    high, low = divmod(top * top + top, 2**32)
    assert results(device, source, run) == [[1, 0, 5, top, top, 8, 2, low, high, top]]


def test_a_vector_register_is_its_elements(device):
    module = ptx(""".reg .v2 .b32 v, w; ld.global.v2.b32 v, [%a]; mov.v2.b32 w, {v.y, v.x};
        add.u32 w.x, w.x, 10; st.global.v2.b32 [%a], w;""")
    assert results(device, module, {"A": ints(1, 2)}) == [[12, 1]]


def test_each_scope_has_its_own_labels(device):
    count = "{ again: add.u32 %r0, %r0, 1; setp.lt.u32 %q, %r0, LIMIT; @%q bra again; }"
    body = f"{count.replace('LIMIT', '3')} mul.lo.u32 %r0, %r0, 2; {count.replace('LIMIT', '9')}"
    assert results(device, ptx(f"mov.u32 %r0, 0; {body} st.global.u32 [%a], %r0;"), {"A": zeros(1)}) == [[9]]


def test_a_warp_elects_one_lane_and_matches_equal_values(device):
    module = ptx("""elect.sync _|%q, -1; and.b32 %r0, %t, 1; match.any.sync.b32 %r1, %r0, -1;
        mov.u32 %r2, %lanemask_lt; and.b32 %r1, %r1, %r2; selp.b32 %r1, 77, %r1, %q;
        st.global.u32 [%p], %r1;""")
    expected = [77] + [(0x55555555 << t % 2) & (1 << t) - 1 for t in range(1, 32)]
    assert results(device, module, {"A": zeros(32)}, threads=32) == [expected]


def test_many_lanes_give_the_same_as_few(monkeypatch):
    monkeypatch.setattr(scheduler, "MANY_LANES", 1)
    monkeypatch.setattr(kernel, "SWEEP_EVERY", 1)
    test_threads_leave_a_loop_at_different_times(Emulator())
    test_a_tree_reduction_with_barriers_is_no_race(Emulator())
    test_a_guard_leaves_the_other_threads_registers_alone(Emulator())


def test_progress_is_told_wave_by_wave(monkeypatch):
    monkeypatch.setattr(machine, "WAVE_LANES", 2)
    told = []
    emulator = Emulator(progress=lambda *counts: told.append(counts))
    results(emulator, "KERNEL k(int* A) { A[blockIdx.x] = 1; }", {"A": zeros(5)}, blocks=5)
    assert told == [(2, 5), (4, 5), (5, 5)]


def test_a_bulk_store_clears_shared_memory():
    module = ptx(""".shared .align 8 .b32 S[6]; st.shared.u32 [S+20], 9; st.shared.u32 [S+4], 7;
        st.bulk.weak.shared::cta [S+8], 16, 0; ld.shared.u32 %r0, [S+4]; ld.shared.u32 %r1, [S+20];
        st.global.v2.u32 [%a], {%r0, %r1};""")
    assert results(Emulator(), module, {"A": ints(1, 1)}) == [[7, 0]]
