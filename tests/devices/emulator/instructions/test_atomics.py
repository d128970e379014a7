"""Atomics, and the order that they and fences give."""

import ml_dtypes
import numpy as np
import pytest

from tests.devices.emulator.asynchrony import fault, quoted, result, run
from tilefuzz.devices.emulator import history, machine
from tilefuzz.devices.emulator.device import Emulator

LOCK = """KERNEL k(int* Out, int* Lock) {
    if (threadIdx.x == 0) { while (atomicCAS(Lock, 0, 1)) {} /* taken */ __threadfence(); }
    __syncthreads();
    Out[threadIdx.x] += blockIdx.x + 1;
    /* done */ __syncthreads();
    if (threadIdx.x == 0) { asm volatile("atom.exch.release.gpu.b32 _, [%0], 0;" :: "l"(Lock) : "memory"); }
}"""
LOCKED = {"Out": np.zeros(64, np.int32), "Lock": np.zeros(1, np.int32)}
FLAG = """KERNEL k(int* Out) {
    __shared__ volatile int flag;
    __shared__ int S[32];
    int t = threadIdx.x;
    flag = 0;
    __syncthreads();
    if (t < 32) { while (!flag) {} __threadfence_block(); Out[t] = S[t]; }
    else { S[t - 32] = t; /* written */ __threadfence_block(); __syncwarp(); flag = 1; }
}"""


@pytest.mark.parametrize(
    ("call", "kind", "dtype", "function"),
    [
        ("atomicAdd", "int", np.int32, np.add),
        ("atomicAdd", "float", np.float32, np.add),
        ("atomicAdd", "double", np.float64, np.add),
        ("atomicAdd", "__half", np.float16, np.add),
        ("atomicAdd", "__nv_bfloat16", ml_dtypes.bfloat16, np.add),
        ("atomicMin", "long long", np.int64, np.minimum),
        ("atomicMax", "unsigned", np.uint32, np.maximum),
        ("atomicAnd", "int", np.int32, np.bitwise_and),
        ("atomicOr", "int", np.int32, np.bitwise_or),
        ("atomicXor", "int", np.int32, np.bitwise_xor),
    ],
)
@pytest.mark.parametrize("places", [2, 40])
def test_colliding_updates_all_count(device, call, kind, dtype, function, places):
    source = f"""KERNEL k({kind}* Out, {kind}* In, int places) {{
        int i = blockIdx.x * 40 + threadIdx.x; {call}(Out + i % places, In[i]); }}"""
    given, start = (np.arange(80) % 7 - 3).astype(dtype), np.full(places, 2, dtype)
    expected = function(start, function.reduce(given.reshape(-1, places), dtype=dtype))
    buffers = {"Out": start, "In": given, "places": np.int32(places)}
    assert result(device, source, buffers, threads=40, blocks=2).tolist() == expected.tolist()


@pytest.mark.parametrize(
    ("call", "values"),
    [
        ("atomicAdd(&S, 1)", range(64)),
        ("atomicInc(&S, 15)", [*range(16)] * 4),
        ("atomicDec(&S, 15)", [*range(16)] * 4),
        ("atomicExch(&S, 7)", [0] + [7] * 63),
        ("atomicCAS(&S, 0, 5)", [0] + [5] * 63),
    ],
)
def test_each_thread_gets_the_value_that_its_turn_finds(device, call, values):
    source = (
        f"KERNEL k(int* Out) {{ __shared__ unsigned S; S = 0; __syncthreads(); Out[threadIdx.x] = {call}; }}"
    )
    assert sorted(result(device, source, {"Out": np.zeros(64, np.int32)}, threads=64).tolist()) == sorted(
        values
    )


def test_vectors_and_pairs_are_added_element_by_element(device):
    source = """KERNEL k(float4* Out, __half2* Pairs) {
        atomicAdd(Out, make_float4(1, 2, 3, 4)); atomicAdd(Pairs, __floats2half2_rn(1, 3)); }"""
    seen = run(device, source, {"Out": np.zeros(4, np.float32), "Pairs": np.zeros(2, np.float16)}, threads=5)
    assert [each.tolist() for each in seen.buffers.values()] == [[5, 10, 15, 20], [5, 15]]


@pytest.mark.parametrize(
    ("body", "verdict"),
    [
        ("if (threadIdx.x == 1) S = 0; atomicAdd(&S, 1);", "race"),
        ("S = 0; __syncthreads(); atomicAdd(&S, 1); Out[threadIdx.x] = S;", "race"),
        ("atomicAdd(&S, 1); __syncthreads(); Out[0] = S;", "uninitialized-read"),
        ("atomicAdd(Out + threadIdx.x + 1, 1);", "out-of-bounds"),
    ],
)
def test_atomics_are_checked_as_other_accesses_are(body, verdict):
    source = f"KERNEL k(int* Out) {{ __shared__ int S; {body} }}"
    assert run(Emulator(), source, {"Out": np.zeros(2, np.int32)}, threads=2).fault.verdict == verdict


def test_a_lock_orders_blocks(device):
    assert set(result(device, LOCK, LOCKED, threads=64, blocks=6).tolist()) == {21}


def test_a_lock_orders_blocks_across_waves_and_searches(monkeypatch):
    monkeypatch.setattr(machine, "WAVE_LANES", 128)
    monkeypatch.setattr(history, "LOG_BYTES", 0)
    assert set(result(Emulator(), LOCK, LOCKED, threads=64, blocks=6).tolist()) == {21}


@pytest.mark.parametrize(
    ("old", "new"), [("/* taken */ __threadfence();", ""), ("/* done */ __syncthreads();", "")]
)
def test_a_lock_with_no_fence_or_no_barrier_orders_nothing(old, new):
    found = fault(LOCK, old, new, LOCKED, threads=64, blocks=2)
    assert (found.verdict, "of global Out" in found.message, "st." in quoted(found)) == ("race", True, True)


def test_a_lock_that_is_never_given_back_is_a_deadlock():
    found = fault(LOCK, "[%0], 0;", "[%0], 1;", LOCKED, threads=64, blocks=2)
    assert found.verdict == "timeout"
    assert "waits for a change at byte 0 of global Lock" in found.message


def test_a_wait_for_a_block_of_a_later_wave_is_no_finding(monkeypatch):
    monkeypatch.setattr(machine, "WAVE_LANES", 1)
    source = "KERNEL k(int* Out) { atomicAdd(Out, 1); while (atomicAdd(Out, 0) < 2) {} }"
    assert (
        run(Emulator(), source, {"Out": np.zeros(1, np.int32)}, threads=1, blocks=2).fault.verdict
        == "unsupported"
    )


def test_a_warp_may_spin_on_a_flag_that_a_later_one_sets(device):
    assert result(device, FLAG, {"Out": np.zeros(32, np.int32)}, threads=64).tolist() == [*range(32, 64)]


def test_a_flag_with_no_fence_orders_nothing():
    found = fault(
        FLAG, "/* written */ __threadfence_block();", "", {"Out": np.zeros(32, np.int32)}, threads=64
    )
    assert found.verdict == "race"


PUBLISH = "A[8 + b] = b + 1; __threadfence();"
GATHER = "__threadfence(); Out[b] = A[8] + A[9] + A[10] + A[11];"


def protocol(body):
    return f"KERNEL k(int* Out, int* A) {{ int b = blockIdx.x; {body} }}"


@pytest.mark.parametrize(
    "body",
    [
        f"{PUBLISH} if (atomicAdd(A, 1) == 3) {{ {GATHER} }}",
        f"{PUBLISH} atomicAdd(A, 1); while (*(volatile int*)A < 4) __nanosleep(20); {GATHER}",
        f"{PUBLISH} if (atomicAdd(A + 1 + b / 2, 1)) "
        f"{{ __threadfence(); if (atomicAdd(A, 1)) {{ {GATHER} }} }}",
        "int old = *Out, guess; "
        "do { guess = old; old = atomicCAS(Out, guess, guess + b + 1); } while (old != guess);",
    ],
    ids=["last-block", "grid-barrier", "two-levels", "cas-loop"],
)
def test_blocks_may_combine_their_results_through_a_counter(device, body):
    buffers = {"Out": np.zeros(4, np.int32), "A": np.zeros(12, np.int32)}
    assert result(device, protocol(body), buffers, threads=1, blocks=4).max() == 10


@pytest.mark.parametrize(
    "body",
    [
        f"{PUBLISH} if (atomicAdd(A, 1) == 2) {{ {GATHER} }}",
        f"{PUBLISH} atomicExch(A + b, 1); while (!atomicAdd(A + b, 0)) {{}} {GATHER}",
        f"__threadfence(); A[8 + b] = b + 1; if (atomicAdd(A, 1) == 3) {{ {GATHER} }}",
        f"A[8 + b] = b + 1; __threadfence_block(); if (atomicAdd(A, 1) == 3) {{ {GATHER} }}",
    ],
    ids=["wrong-ticket", "wrong-flag", "early-fence", "narrow-fence"],
)
def test_a_counter_orders_only_what_was_released_to_it_before(body):
    buffers = {"Out": np.zeros(4, np.int32), "A": np.zeros(12, np.int32)}
    assert run(Emulator(), protocol(body), buffers, threads=1, blocks=4).fault.verdict == "race"


def test_an_atomic_may_take_the_whole_word_of_a_last_element(device):
    source = "KERNEL k(unsigned* Out) { atomicCAS(Out + 1, atomicOr(Out + 1, 0), 7); }"
    assert result(device, source, {"Out": np.zeros(3, np.uint16)}, threads=1).tolist() == [0, 0, 7]


# Each block sets a 16-bit element, and adds to it by swapping its word.
HALVES = """KERNEL k(unsigned short* Out) {
    __shared__ __align__(4) unsigned short S[2];
    int b = blockIdx.x;
    unsigned short* own = HOME;
    asm volatile("st.u16 [%0], %1;" :: "l"(own), "h"((unsigned short)b) : "memory");
    unsigned *word = (unsigned*)((size_t)own & ~3ull), old = *word, guess;
    unsigned five = 5 << (size_t)own % 4 * 8;
    do { guess = old; old = atomicCAS(word, guess, guess + five); } while (old != guess);
    Out[b] = *own;
}"""


@pytest.mark.parametrize("home", ["Out + b", "S"], ids=["another's", "undefined"])
def test_a_swap_of_a_word_leaves_its_other_half_alone(device, home):
    buffers = {"Out": np.full(4, 99, np.uint16)}
    assert result(device, HALVES.replace("HOME", home), buffers, threads=1, blocks=4).tolist() == [5, 6, 7, 8]


@pytest.mark.parametrize(
    ("home", "old", "new", "verdict"),
    [("Out + b", "(size_t)own % 4 * 8", "16", "race"), ("S", "= *own;", "= own[1];", "uninitialized-read")],
)
def test_the_other_half_of_a_swapped_word_is_still_watched(home, old, new, verdict):
    buffers = {"Out": np.full(4, 99, np.uint16)}
    assert fault(HALVES.replace("HOME", home), old, new, buffers, threads=1, blocks=4).verdict == verdict
