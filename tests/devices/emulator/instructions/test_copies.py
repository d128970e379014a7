"""`cp.async`, bulk copies and mbarriers: right pipelines give their values, and broken ones their fault."""

import re

import numpy as np
import pytest

from tests.devices.emulator.asynchrony import fault, quoted, result

DATA = np.arange(4 * 256, dtype=np.int32) ** 2
BUFFERS = {"Out": np.zeros(256, np.int32), "In": DATA}
SUMS = DATA.reshape(4, 256).sum(axis=0)[::-1].tolist()

TWO_STAGES = """KERNEL k(int* Out, const int* In) {
    __shared__ __align__(16) int S[2][256];
    int t = threadIdx.x, sum[4] = {};
    for (int i = 0; i <= 4; i++) {
        if (i < 4)
            WITH("cp.async.cg.shared.global [%0], [%1], 16;", AT(S[i % 2] + 4 * t),
                 "l"(In + 256 * i + 4 * t));
        PTX("cp.async.commit_group;");
        PTX("cp.async.wait_group 1;");
        /* landed */ __syncthreads();
        if (i) for (int j = 0; j < 4; j++) sum[j] += S[(i - 1) % 2][255 - 4 * t - j];
        /* consumed */ __syncthreads();
    }
    for (int j = 0; j < 4; j++) Out[4 * t + j] = sum[j];
}"""
# The third warp produces, and the first two consume.
SPECIALISED = """KERNEL k(int* Out, const int* In) {
    __shared__ __align__(16) int S[2][256];
    __shared__ long long full[2], empty[2];
    int t = threadIdx.x, sum[4] = {};
    if (t == 0) for (int s = 0; s < 2; s++) { INIT(full + s, 1); INIT(empty + s, 64); }
    /* initialised */ __syncthreads();
    for (int i = 0; i < 4; i++) {
        int s = i % 2;
        if (t == 64) {
            WAIT(empty + s, i / 2 ^ 1);
            EXPECT(full + s, 1024);
            WITH("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], 1024, [%2];",
                 AT(S[s]), "l"(In + 256 * i), AT(full + s));
        } else if (t < 64) {
            WAIT(full + s, i / 2);
            for (int j = 0; j < 4; j++) sum[j] += S[s][255 - 4 * t - j];
            ARRIVE(empty + s);
        }
    }
    if (t < 64) for (int j = 0; j < 4; j++) Out[4 * t + j] = sum[j];
}"""
ON_MBARRIER = """KERNEL k(int* Out, const int* In) {
    __shared__ __align__(16) int S[4][256];
    __shared__ long long full;
    int t = threadIdx.x;
    if (t == 0) INIT(&full, 64);
    __syncthreads();
    for (int i = 0; i < 4; i++)
        WITH("cp.async.ca.shared.global [%0], [%1], 16;", AT(S[i] + 4 * t), "l"(In + 256 * i + 4 * t));
    WITH("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];", AT(&full));
    WAIT(&full, 0);
    for (int j = 4 * t; j < 4 * t + 4; j++)
        Out[j] = S[0][255 - j] + S[1][255 - j] + S[2][255 - j] + S[3][255 - j];
}"""
REDUCING_STORE = """KERNEL k(int* Out, const int* In) {
    __shared__ __align__(16) int S[256];
    int t = threadIdx.x;
    for (int i = 0; i < 4; i++) {
        for (int j = t; j < 256; j += 64) S[255 - j] = In[256 * i + j];
        PTX("fence.proxy.async;");
        __syncthreads();
        if (t == 0) {
            WITH("cp.reduce.async.bulk.global.shared::cta.bulk_group.add.s32 [%0], [%1], 1024;",
                 "l"(Out), AT(S));
            PTX("cp.async.bulk.commit_group;");
            PTX("cp.async.bulk.wait_group.read 0;");
        }
        /* read */ __syncthreads();
    }
}"""
THREADS = {TWO_STAGES: 64, SPECIALISED: 96, ON_MBARRIER: 64, REDUCING_STORE: 64}
# A row has a kernel, a change to it, the verdict, a part of the message, and a pattern for the quotes.
BROKEN = [
    (TWO_STAGES, "wait_group 1", "wait_group 2", "race", "no `cp.async` wait", "cp.async.* cp.async"),
    (TWO_STAGES, 'PTX("cp.async.commit_group;");', "", "race", "no `cp.async` wait", "cp.async"),
    (TWO_STAGES, "/* landed */ __syncthreads();", "", "race", "reads it", "cp.async.* ld.shared"),
    (TWO_STAGES, "/* consumed */ __syncthreads();", "", "race", "reads it", "cp.async.* ld.shared"),
    (SPECIALISED, "WAIT(full + s, i / 2);", "", "race", "no wait on the copy's mbarrier", "bulk.* cp"),
    (SPECIALISED, "WAIT(full + s, i / 2);", "WAIT(full + s, 0);", "timeout", "phase 2 lacks 1", "try_wait"),
    (SPECIALISED, "WAIT(empty + s, i / 2 ^ 1);", "", "race", "mbarrier", "bulk"),
    (SPECIALISED, "INIT(empty + s, 64)", "INIT(empty + s, 32)", "race|timeout", "", "mbarrier|bulk"),
    (SPECIALISED, "/* initialised */ __syncthreads();", "", "race", "of shared", "init.* mbarrier"),
    (SPECIALISED, "INIT(full + s, 1);", "", "uninitialized-read", "none is initialised", "mbarrier"),
    (SPECIALISED, "1024, [%2]", "1020, [%2]", "misaligned", "1020 bytes in bulk", "bulk"),
    (SPECIALISED, "1024, [%2]", "1040, [%2]", "out-of-bounds", "byte 2048 of shared", "bulk"),
    (
        SPECIALISED,
        "EXPECT(full + s, 1024)",
        "EXPECT(full + s, 1040)",
        "timeout",
        r"warps 0, 1 wait for the mbarrier at byte 0 .* lacks 0 arrivals and 16 bytes; "
        r"warp 2 waits .* 64 arrivals",
        "try_wait.* mbarrier.try_wait",
    ),
    (
        ON_MBARRIER,
        "cp.async.mbarrier.arrive.noinc.shared.b64",
        "mbarrier.arrive.shared.b64 _,",
        "race",
        "",
        "cp.async.ca",
    ),
    (
        REDUCING_STORE,
        'PTX("fence.proxy.async;");',
        "",
        "race",
        "no `fence.proxy.async`",
        "st.shared.* cp.reduce",
    ),
    (REDUCING_STORE, "read 0", "read 1", "race", "ends with no wait for a bulk copy", "cp.reduce.* ret"),
    (
        REDUCING_STORE,
        'PTX("cp.async.bulk.wait',
        'if (i == 3) PTX("cp.async.bulk.wait',
        "race",
        "no wait for the bulk",
        "st.* cp.reduce",
    ),
    (REDUCING_STORE, "/* read */ __syncthreads();", "", "race", "reads it", "st.shared.* cp.reduce"),
    (REDUCING_STORE, "/* read */", "if (t == 0) Out[0] += 1;", "race", "of global Out", "cp.reduce"),
]


@pytest.mark.parametrize(
    "source", THREADS, ids=["two-stages", "specialised", "on-mbarrier", "reducing-store"]
)
def test_a_right_pipeline_sums_its_tiles(device, source):
    assert result(device, source, BUFFERS, threads=THREADS[source]).tolist() == SUMS


@pytest.mark.parametrize(
    ("source", "old", "new", "verdict", "message", "quote"), BROKEN, ids=range(len(BROKEN))
)
def test_a_broken_pipeline_is_reported_with_its_instructions(source, old, new, verdict, message, quote):
    found = fault(source, old, new, BUFFERS, threads=THREADS[source])
    assert re.fullmatch(verdict, found.verdict), found
    assert re.search(message, found.message), found
    assert re.search(quote, quoted(found)), found


def test_a_missing_wait_is_reported_even_where_the_copy_changes_no_bit():
    source = """KERNEL k(int* Out, const int* In) {
        __shared__ volatile int S;
        S = 0;
        WITH("cp.async.ca.shared.global [%0], [%1], 4;", AT(&S), "l"(In));
        PTX("cp.async.wait_all;");
        Out[0] = S;
    }"""
    found = fault(source, 'PTX("cp.async.wait_all;");', "", BUFFERS, threads=1)
    assert (found.verdict, quoted(found)) == ("race", "cp.async.ca.shared.global ld.volatile.shared.u32")


def test_a_short_copy_is_filled_with_zeros_and_reads_no_further(device):
    source = """KERNEL k(int* Out, const int* In) {
        __shared__ __align__(16) int S[16];
        int t = threadIdx.x;
        WITH("cp.async.cg.shared.global [%0], [%1], 16, %2;", AT(S + 4 * t), "l"(In + 4 * t),
             "r"(max(0, min(16, 24 - 16 * t))));
        PTX("cp.async.wait_all;");
        for (int j = 4 * t; j < 4 * t + 4; j++) Out[j] = S[j];
    }"""
    buffers = {"Out": np.ones(16, np.int32), "In": DATA[1:7]}
    assert result(device, source, buffers, threads=4).tolist() == [1, 4, 9, 16, 25, 36] + [0] * 10
