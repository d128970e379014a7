"""Each fault, provoked by a really faulty kernel through NVRTC."""

import numpy as np
import pytest

from tests.devices.kernels import compiled, job
from tilefuzz.devices.device import Module
from tilefuzz.devices.emulator import machine
from tilefuzz.devices.emulator.device import Emulator

# A row has the body of `k(int* A, int n)`, its launch, a part of the message, and a part of the quote.
# A has 8 elements, and n is 8.
FAULTS = {
    "out-of-bounds": [
        ("A[0] = A[n];", {}, "reads 4 bytes at byte 32 of global A (32 bytes)", "ld.global"),
        ("A[t - 1] = 1;", {"threads": 4}, "thread 0 of block 0 writes 4 bytes at byte -4 of", "st.global"),
        ("A[b * 3 + t] = 1;", {"threads": 3, "blocks": 3}, "thread 2 of block 2 writes", "st.global"),
        ("A[t / 4] = 1;", {"threads": 33}, "thread 32 of block 0 writes 4 bytes at byte 32 of", "st.global"),
        ("A[t / 32 - 1 & -n] = 1;", {"threads": 33}, "writes 4 bytes at byte -32 of", "st.global"),
        ("A[n << 27] = 1;", {}, "byte 4294967296 of global A", "st.global"),
        ("*(int*)(long long)n = 1;", {}, "0x8, far from any buffer", "st."),
        ("__shared__ volatile int S[8]; S[n] = 1;", {}, "byte 32 of shared", "shared"),
        ("extern __shared__ int D[]; D[n] = 1;", {"shared": 32}, "byte 32 of shared D (32 bytes)", "shared"),
        (
            "int L[8]; for (int i = 0; i < n; i++) L[i] = A[i]; A[0] = L[n];",
            {},
            "byte 32 of local",
            "ld.local",
        ),
        ("((int4*)(A + n - 2))[0] = make_int4(1, 2, 3, 4);", {}, "writes 16 bytes at byte 24", "v4"),
    ],
    "misaligned": [
        ("*(int4*)(A + n - 7) = make_int4(1, 2, 3, 4);", {}, "writes 16 bytes at byte 4 of global A", "v4"),
        ("A[0] = *(short*)((char*)A + n + t);", {"threads": 2}, "thread 1 of block 0 reads 2 bytes", "ld."),
        ("*(short*)((char*)A + n + t / 32) = 1;", {"threads": 33}, "thread 32 of block 0 writes 2", "st."),
    ],
    "uninitialized-read": [
        (
            "int L[9]; for (int i = 0; i < n; i++) L[i] = A[i]; A[1] = L[n] + 1;",
            {},
            "to byte 4 of global A",
            "st.",
        ),
        ("__shared__ volatile int S[9]; A[S[n] & 7] = 1;", {}, "an address depends", "st."),
        ("__shared__ volatile int S[9]; if (S[n]) A[0] = 1;", {}, "a branch depends", "bra"),
        (
            "__shared__ volatile char S[4]; S[0] = S[1] = S[3] = 1; A[2] = *(volatile int*)S;",
            {},
            "byte 8",
            "st.",
        ),
        ("A[0] = A[1] / (n - 8);", {}, "undefined value", "st."),
        ('int x; asm("{.reg .b32 r; mov.b32 %0, r;}" : "=r"(x)); A[0] = x;', {}, "undefined value", "st."),
        ("A[t] = __shfl_down_sync(15, t, 1);", {"threads": 4}, "thread 3 of block 0 writes", "st."),
    ],
    "race": [
        ("A[0] = t;", {"threads": 2}, "writes other bits there", "st.global"),
        (
            'A[0] = t; if (t) asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %0;" : "+r"(t));',
            {"threads": 32},
            "other bits there, with nothing to order them; also, the emulator does not support",
            "st.global",
        ),
        ("A[t] = b;", {"threads": 2, "blocks": 2}, "of block 1", "st.global"),
        ("A[0] += 1;", {"threads": 2}, "reads it", "ld.global"),
        (
            "volatile int* V = A; if (V[0]) { V[t] = 0; }",
            {"threads": 2},
            "thread 1 of block 0 reads it",
            "ld.",
        ),
        ("A[t] = A[t + 1];", {"threads": 4}, "writes byte 4 of global A", "ld.global"),
        ("A[b] = n; __syncthreads(); A[b + 2] = A[1 - b];", {"blocks": 2}, "reads it", "ld.global"),
        ("if (t) ((char*)A)[5] = 1; else A[1] = 0;", {"threads": 2}, "byte 5 of global A", "u8"),
        ("__shared__ int S[8]; S[t] = t; A[t] = S[7 - t];", {"threads": 8}, "of shared", "ld.shared"),
        (
            "__shared__ int S[8]; S[t] = t; __syncthreads(); int x = S[7 - t]; S[t] = n; __syncthreads();"
            "A[t] = x + S[0];",
            {"threads": 8},
            "reads it",
            "st.shared",
        ),
        (
            "__shared__ int S[64]; S[t] = t; __syncwarp(); if (t < 8) A[t] = S[t + 32];",
            {"threads": 64},
            "thread 32 of block 0 writes",
            "ld.shared",
        ),
        (
            "if (t < 4) { A[t] = 1; __syncthreads(); } __syncthreads();",
            {"threads": 8},
            "only some threads",
            "bar",
        ),
    ],
    "timeout": [
        ("while (((volatile int*)A)[0] != n) {}", {}, "warp 0 waits for a change at byte 0 of", "ld.vol"),
        (
            "for (int i = 0; ; i++) ((volatile int*)A)[0] = i;",
            {"trips": 1},
            "looping after 30001 trips",
            "bra",
        ),
        ("for (;;) ((volatile int*)A)[0] = n;", {"trips": None}, "still looping", "bra"),
        (
            'if (t < 32) asm volatile("bar.sync 1, 64;"); else asm volatile("bar.sync 2, 64;");',
            {"threads": 64},
            "warp 0 waits for 64 threads at barrier 1; warp 1 waits for 64 threads at barrier 2",
            "bar.sync 1, 64",
        ),
        (
            'if (t < 64) asm volatile("bar.sync 1, 128;");',
            {"threads": 128},
            "wait for ever",
            "bar.sync 1, 128",
        ),
    ],
    "crash": [
        ("if (n) __trap();", {}, "traps", "trap"),
        ('asm volatile("bar.sync 1, %0;" :: "r"(6 * n));', {"threads": 64}, "48 threads, which is no", "bar"),
    ],
    "unsupported": [
        ('if (n == 0) asm volatile("pmevent 1;");', {}, "does not support pmevent", "pmevent"),
        ('printf("%*d", n, n);', {}, "%* in printf", "vprintf"),
        ("A[0] = *(int*)malloc(n);", {}, "calls", "malloc"),
        ("A[0] = 1;", {"threads": 1025}, "1024 threads", ""),
        ("extern __shared__ int D[]; D[n] = 1;", {"shared": 1 << 20}, "bytes of shared memory", ""),
    ],
    "harness-error": [
        ("A[0] = 1;", {"entry": "absent"}, "no kernel named 'absent'", ""),
        ("A[0] = 1;", {"scratch": {"extra": 4}}, "[8, 4] bytes, but it is given [8, 4, 8]", ""),
    ],
}


def kernel(body, name="k"):
    return f"KERNEL {name}(int* A, int n) {{ int t = threadIdx.x, b = blockIdx.x; {body} }}"


def run(n=8):
    return {"A": np.arange(8, dtype=np.int32) + 100, "n": np.int32(n)}


def verdicts(observations):
    return [observation.fault.verdict if observation.fault else "pass" for observation in observations]


@pytest.mark.parametrize(
    ("verdict", "body", "shape", "message", "quote"),
    [
        pytest.param(verdict, *row, id=f"{verdict}-{i}")
        for verdict, rows in FAULTS.items()
        for i, row in enumerate(rows)
    ],
)
def test_a_faulty_kernel_gets_its_verdict_and_is_quoted(verdict, body, shape, message, quote):
    ((observation,),) = Emulator().run(compiled(kernel(body)), [job(run(), **shape)])
    assert observation.fault
    assert observation.fault.verdict == verdict
    assert message in observation.fault.message
    assert quote in observation.fault.quote


def test_a_job_ends_with_its_first_faulty_run():
    (observations,) = Emulator().run(compiled(kernel("A[n] = 1;")), [job(run(0), run(7), run(8), run(1))])
    assert verdicts(observations) == ["pass", "pass", "out-of-bounds"]
    assert observations[1].buffers["A"].tolist() == [100, 101, 102, 103, 104, 105, 106, 1]


def test_an_unknown_instruction_spoils_only_its_own_kernel():
    module = compiled(kernel('asm volatile("pmevent 1;");', "odd") + kernel("A[0] = 1;"))
    results = Emulator().run(module, [job(run(), entry="odd"), job(run())])
    assert [verdicts(observations) for observations in results] == [["unsupported"], ["pass"]]


def test_an_undefined_value_that_is_overwritten_is_harmless():
    source = "__shared__ volatile int S[9]; volatile int* V = A; V[0] = S[n]; if (n) V[0] = 1;"
    (observations,) = Emulator().run(compiled(kernel(source)), [job(run(1), run(0))])
    assert verdicts(observations) == ["pass", "uninitialized-read"]


def test_a_load_may_pass_the_end_of_a_variable_as_far_as_it_is_aligned():
    source = (
        "__shared__ __align__(8) volatile char S[7]; for (int i = 0; i < 7; i++) S[i] = i;"
        "A[0] = (char)(((volatile long long*)S)[n / 8] >> n % 8 * 8);"
    )
    module = compiled(kernel(source))
    results = Emulator().run(module, [job(run(n)) for n in (6, 7, 8)])
    assert list(map(verdicts, results)) == [["pass"], ["uninitialized-read"], ["out-of-bounds"]]


def test_scratch_starts_undefined():
    module = compiled("KERNEL k(int* A, int n, int* S) { S[0] = 1; A[0] = S[n]; }")
    (observations,) = Emulator().run(module, [job(run(0), run(1), scratch={"S": 8})])
    assert verdicts(observations) == ["pass", "uninitialized-read"]


def test_blocks_in_different_waves_race(monkeypatch):
    monkeypatch.setattr(machine, "WAVE_LANES", 1)
    (observations,) = Emulator().run(compiled(kernel("A[t] = b;")), [job(run(), threads=2, blocks=2)])
    assert verdicts(observations) == ["race"]


def test_a_quote_names_the_source_line_that_called_inlined_code():
    module = Module(""".visible .entry k(.param .u64 A, .param .u32 n) { .reg .b64 a;
        .loc 1 12 4
        ld.param.u64 a, [A];
        .loc 2 90 1, function_name $L, inlined_at 1 12 4
        st.global.u32 [a+32], 1; }
        .file 1 "mine.py"
        .file 2 "library.py"
    """)
    ((observation,),) = Emulator().run(module, [job(run())])
    assert observation.fault.quote == "st.global.u32 [a+32], 1; // mine.py:12"
    assert observation.fault.message.endswith("of global A (32 bytes), which is element 8")
