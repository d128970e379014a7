"""`mma` and `wgmma`. The kernels place elements by the ISA's formulas, and NumPy gives the product."""

import re

import ml_dtypes
import numpy as np
import pytest

from tests.devices.emulator.asynchrony import fault, quoted, result

TYPES = {
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "tf32": np.float32,
    "f32": np.float32,
    "e4m3": ml_dtypes.float8_e4m3fn,
    "e5m2": ml_dtypes.float8_e5m2,
    "s8": np.int8,
    "u8": np.uint8,
    "s32": np.int32,
}
# A has 8 words in each row, and so has B in each column.
MMA = """KERNEL k(unsigned* Out, const unsigned* A, const unsigned* B) {
    int g = threadIdx.x / 4, t = threadIdx.x %% 4, n = %d;
    unsigned d[4] = {}, *place[4];
    for (int v = 0; v < n; v++) d[v] = *(place[v] = n == 4 ? Out + (g + v / 2 * 8) * 8 + 2 * t + v %% 2
                                                           : Out + (g + v * 8) * 4 + t);
    asm("mma.sync.aligned.%s %s, {%%4, %%5, %%6, %%7}, {%%8, %%9}, %s;"
        : "+r"(d[0]), "+r"(d[1]), "+r"(d[2]), "+r"(d[3])
        : "r"(A[8 * g + t]), "r"(A[8 * g + 64 + t]), "r"(A[8 * g + t + 4]), "r"(A[8 * g + 68 + t]),
          "r"(B[8 * g + t]), "r"(B[8 * g + t + 4]));
    for (int v = 0; v < n; v++) *place[v] = d[v];
}"""
# `In` is an image of shared memory, with A at its start and B from byte 8192.
WGMMA = """KERNEL k(unsigned* Out, const unsigned* In, const unsigned* A, long long a, long long b) {
    __shared__ __align__(1024) unsigned S[4096];
    int row = threadIdx.x / 32 * 16 + threadIdx.x %% 32 / 4, t = threadIdx.x %% 4;
    for (int i = threadIdx.x; i < 4096; i += 128) S[i] = In[i];
    PTX("fence.proxy.async;");
    /* filled */ __syncthreads();
    unsigned d[8], start = __cvta_generic_to_shared(S) >> 4 & 0x3FFF;
    #define PLACE(v) Out[(row + v / 2 %% 2 * 8) * 16 + v / 4 * 8 + 2 * t + v %% 2]
    #define D "+r"(d[0]), "+r"(d[1]), "+r"(d[2]), "+r"(d[3]), "+r"(d[4]), "+r"(d[5]), "+r"(d[6]), "+r"(d[7])
    #define PRODUCT asm volatile("wgmma.mma_async.sync.aligned.%s " \\
        "{%%0, %%1, %%2, %%3, %%4, %%5, %%6, %%7}, %s;" : D \\
        : "l"(a + start), "l"(b + start + 512), "r"(f[0]), "r"(f[1]), "r"(f[2]), "r"(f[3]) : "memory"); \\
        PTX("wgmma.commit_group.sync.aligned;");
    unsigned f[4] = {A[8 * row + t], A[8 * row + 64 + t], A[8 * row + t + 4], A[8 * row + 68 + t]};
    for (int v = 0; v < 8; v++) d[v] = PLACE(v);
    asm volatile("wgmma.fence.sync.aligned;" : D :: "memory");
    PRODUCT /* in flight */
    asm volatile("wgmma.wait_group.sync.aligned 0;" : D :: "memory"); /* landed */
    for (int v = 0; v < 8; v++) PLACE(v) = d[v];
}"""
MODES = {16: 0, 128: 1, 64: 2, 32: 3}


def matrix(seed, rows, name):
    columns = 32 // np.dtype(TYPES[name]).itemsize
    return (
        np.random.default_rng(seed)
        .integers(0 if name == "u8" else -4, 5, (rows, columns))
        .astype(TYPES[name])
    )


def exact(a, b, c):
    return (a.astype(float) @ b.astype(float).T + c).ravel().tolist()


def mma(device, types, a, b, c, suffix=""):
    count = 2 if c.itemsize == 2 else 4
    registers = "{" + ", ".join(f"%{n}" for n in range(count)) + "}"
    opcode = f"m16n8k{a.shape[1]}.row.col{suffix}.{types}.{types.split('.')[0]}"
    buffers = {"Out": c.ravel(), "A": a.ravel(), "B": b.ravel()}
    return result(device, MMA % (count, opcode, registers, registers), buffers, threads=32)


@pytest.mark.parametrize(
    "types", ["f32.f16.f16", "f16.f16.f16", "f32.bf16.bf16", "f32.tf32.tf32", "f32.e4m3.e5m2", "s32.s8.u8"]
)
def test_a_warp_multiplies_small_integers_exactly(device, types):
    total, left, right = types.split(".")
    a, b, c = matrix(0, 16, left), matrix(1, 8, right), np.arange(128).reshape(16, 8).astype(TYPES[total])
    assert mma(device, types, a, b, c).tolist() == exact(a, b, c)


def test_tf32_inputs_are_cut_and_sums_round_toward_zero(device):
    a, b = np.zeros((16, 8), np.float32), np.zeros((8, 8), np.float32)
    a[0, 0], a[1, 0], b[0, 0], c = 1 + 2**-10 + 2**-11, 3, 1, np.zeros((16, 8), np.float32)
    c[1, 0] = 2**24
    assert mma(device, "f32.tf32.tf32", a, b, c)[[0, 8]].tolist() == [1 + 2**-10, 2**24 + 2]


@pytest.mark.parametrize(("suffix", "expected"), [("", -(2**31) + 31), (".satfinite", 2**31 - 1)])
def test_an_integer_sum_wraps_unless_it_saturates(device, suffix, expected):
    a, b, c = np.ones((16, 32), np.int8), np.ones((8, 32), np.int8), np.full((16, 8), 2**31 - 1, np.int32)
    assert set(mma(device, "s32.s8.s8", a, b, c, suffix).tolist()) == {expected}


def test_a_sparse_matrix_has_its_elements_where_its_metadata_says(device):
    source = """KERNEL k(float* Out, const unsigned* A, const unsigned* B, const unsigned short* E) {
        int g = threadIdx.x / 4, t = threadIdx.x % 4;
        float *top = Out + 8 * g + 2 * t, *low = top + 64;
        asm("mma.sp::ordered_metadata.sync.aligned.m16n8k32.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, "
            "{%4, %5, %6, %7}, {%8, %9, %10, %11}, {%0, %1, %2, %3}, %12, 1;"
            : "+f"(top[0]), "+f"(top[1]), "+f"(low[0]), "+f"(low[1])
            : "r"(A[8 * g + t]), "r"(A[8 * g + 64 + t]), "r"(A[8 * g + t + 4]), "r"(A[8 * g + 68 + t]),
              "r"(B[16 * g + t]), "r"(B[16 * g + t + 4]), "r"(B[16 * g + t + 8]), "r"(B[16 * g + t + 12]),
              "r"(t < 2 ? 0 : E[2 * g + t - 2] | E[2 * g + 14 + t] << 16)); }"""
    kept, b = matrix(0, 16, "f16"), np.hstack([matrix(1, 8, "f16"), matrix(2, 8, "f16")])
    places = np.sort(np.random.default_rng(0).random((16, 8, 4)).argsort()[:, :, :2])
    dense = np.zeros((16, 8, 4))
    np.put_along_axis(dense, places, kept.reshape(16, 8, 2), axis=2)
    metadata = (places.reshape(32, 8) << np.arange(0, 16, 2)).sum(axis=1).astype(np.uint16)
    buffers = {"Out": np.zeros(128, np.float32), "A": kept.ravel(), "B": b.ravel(), "E": metadata}
    assert result(device, source, buffers, threads=32).tolist() == exact(dense.reshape(16, 32), b, 0)


def canonical(values, span, is_transposed):
    """Give an image of a matrix in one of the ISA's canonical layouts, and its descriptor."""
    (rows, depth), size, image = values.shape, values.itemsize, np.zeros(8192, np.uint8)
    leading, stride = (4096, 8 * span) if not is_transposed else (2048, 1024) if span > 16 else (2048, 128)
    for row, k in np.ndindex(rows, depth):
        if not is_transposed:
            along = k * size if span > 16 else k * size % 16 + k * size // 16 * leading
            address = row % 8 * span + row // 8 * stride + along
        elif span > 16:
            address = row * 2 % span + row * 2 // span * leading + k % 8 * span + k // 8 * stride
        else:
            address = row % 8 * 2 + row // 8 * stride + k % 8 * 16 + k // 8 * leading
        address ^= (address >> 7) % (span // 16) << 4
        image[address : address + size] = values[row, k : k + 1].view(np.uint8)
    return image, np.uint64(MODES[span] << 62 | stride >> 4 << 32 | leading >> 4 << 16)


def wgmma(types, span=128, operands="%8, %9, 1, 1, 1, 0, 0", turns=(False, False)):
    """Give a kernel, its arguments, and the matrices."""
    total, left, right = types.split(".")
    a, b, c = matrix(2, 64, left), matrix(3, 16, right), np.arange(1024).reshape(64, 16).astype(TYPES[total])
    (first, a_descriptor), (second, b_descriptor) = map(canonical, (a, b), (span, span), turns)
    buffers = {"Out": c.ravel(), "In": np.concatenate([first, second]), "A": a.ravel()}
    source = WGMMA % (f"m64n16k{a.shape[1]}.{types}", operands)
    return source, buffers | {"a": a_descriptor, "b": b_descriptor}, (a, b, c)


@pytest.mark.parametrize("span", MODES)
@pytest.mark.parametrize("turns", [(0, 0), (1, 1), (0, 1)])
def test_a_warpgroup_reads_every_swizzle_in_both_orders(device, span, turns):
    source, buffers, matrices = wgmma("f32.f16.f16", span, f"%8, %9, 1, 1, 1, {turns[0]}, {turns[1]}", turns)
    assert result(device, source, buffers, threads=128).tolist() == exact(*matrices)


@pytest.mark.parametrize(
    ("types", "operands", "sign", "keeps"),
    [
        ("f32.bf16.bf16", "{%10, %11, %12, %13}, %9, 1, 1, 1, 0", 1, 1),
        ("f32.tf32.tf32", "{%10, %11, %12, %13}, %9, 1, -1, 1", -1, 1),
        ("f32.tf32.tf32", "%8, %9, 0, -1, -1", 1, 0),
        ("f32.e5m2.e4m3", "%8, %9, 1, 1, 1", 1, 1),
        ("s32.s8.s8", "{%10, %11, %12, %13}, %9, 1", 1, 1),
    ],
)
def test_a_warpgroup_takes_each_type_and_scale_and_registers_for_a(device, types, operands, sign, keeps):
    source, buffers, (a, b, c) = wgmma(types, operands=operands)
    assert result(device, source, buffers, threads=128).tolist() == exact(
        sign * a.astype(float), b, keeps * c
    )


@pytest.mark.parametrize(
    ("old", "new", "message", "quote"),
    [
        ('PTX("fence.proxy.async;");', "", "no `fence.proxy.async`", "st.shared.* wgmma"),
        ("/* filled */ __syncthreads();", "", "reads it", "st.shared.* wgmma"),
        (
            "wait_group.sync.aligned 0",
            "wait_group.sync.aligned 1",
            "touches a product's register",
            "wgmma.* st.global",
        ),
        (
            "/* in flight */",
            "__syncthreads(); ((volatile int*)S)[0] = -1;",
            "no `wgmma.wait_group`",
            "st.* wgmma",
        ),
        (
            "/* in flight */",
            'asm volatile("add.u32 %0, 1, 2;" : "+r"(d[0]));',
            "touches a product",
            "wgmma.* add",
        ),
        ("wgmma.fence.sync.aligned;", "", "before any `wgmma.fence`", "wgmma"),
        ("/* landed */", "d[0] *= 3; PRODUCT", "no `wgmma.fence` between", "mul.* wgmma"),
    ],
)
def test_a_product_needs_its_fences_and_its_wait(old, new, message, quote):
    source, buffers, _ = wgmma("f32.f16.f16")
    found = fault(source, old, new, buffers, threads=128)
    assert (found.verdict, message in found.message) == ("race", True), found
    assert re.search(quote, quoted(found)), found


def test_a_product_keeps_the_registers_of_a_until_its_wait():
    source, buffers, _ = wgmma("f32.f16.f16", operands="{%10, %11, %12, %13}, %9, 1, 1, 1, 0")
    found = fault(source, "%9, 1, 1, 1, 0;", "%9, 1, 1, 1, 0; add.u32 %10, %10, 1;", buffers, threads=128)
    assert (found.verdict, quoted(found).endswith("add.u32")) == ("race", True)


def test_an_undefined_element_spoils_the_products_that_take_it():
    source, buffers, _ = wgmma("f32.f16.f16")
    found = fault(source, "S[i] = In[i];", "if (i != 1) S[i] = In[i];", buffers, threads=128)
    assert found.verdict == "uninitialized-read"
