"""TMA. The expected boxes are slices of a padded array, and the swizzles are the ISA's tables."""

from dataclasses import replace

import numpy as np
import pytest

from tests.devices.emulator.asynchrony import fault, quoted, result, run
from tilefuzz.devices.device import TensorMap
from tilefuzz.devices.emulator.device import Emulator

F32 = 7
TENSOR = np.arange(1, 1 + 12 * 40, dtype=np.float32).reshape(12, 40)
LOAD = """KERNEL k(float* Out, int x, int y, int count, MAP map) {
    __shared__ __align__(1024) float S[256];
    __shared__ long long full;
    if (threadIdx.x == 0) {
        INIT(&full, 1);
        EXPECT(&full, 4 * count);
        WITH("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes "
             "[%0], [%1, {%2, %3}], [%4];", AT(S), "l"(&map), "r"(x), "r"(y), AT(&full));
    }
    __syncthreads();
    WAIT(&full, 0);
    for (int i = threadIdx.x; i < count; i += 32) Out[i] = S[i];
}"""
STORE = """KERNEL k(int x, int y, MAP map) {
    __shared__ __align__(1024) float S[64];
    S[threadIdx.x] = -1.0f - threadIdx.x;
    PTX("fence.proxy.async;");
    __syncthreads();
    if (threadIdx.x) return;
    WITH("%s [%%0, {%%1, %%2}], [%%3];", "l"(&map), "r"(x), "r"(y), AT(S));
    PTX("cp.async.bulk.commit_group;");
    PTX("cp.async.bulk.wait_group 0;");
}"""
MADE_ON_DEVICE = """KERNEL k(float* Out, const float* In, Map* scratch) {
    __shared__ __align__(128) int M[32];
    __shared__ __align__(128) float S[8];
    __shared__ long long full;
    #define SET(field, type, ...) \\
        WITH("tensormap.replace.tile." field ".shared::cta.b1024." type, AT(M) __VA_ARGS__)
    M[threadIdx.x] = 0;
    __syncwarp();
    if (threadIdx.x == 0) {
        SET("global_address", "b64 [%0], %1;", , "l"(In + 4));
        SET("global_dim", "b32 [%0], 0, 6;");
        SET("box_dim", "b32 [%0], 0, 8;");
        SET("element_stride", "b32 [%0], 0, 1;");
        SET("elemtype", "b32 [%0], 7;");
    }
    __syncwarp();
    WITH("tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu.sync.aligned "
         "[%0], [%1], 128;", "l"(scratch), AT(M));
    WITH("fence.proxy.tensormap::generic.acquire.gpu [%0], 128;", "l"(scratch));
    if (threadIdx.x) return;
    INIT(&full, 1);
    EXPECT(&full, 32);
    WITH("cp.async.bulk.tensor.1d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {0}], [%2];",
         AT(S), "l"(scratch), AT(&full));
    WAIT(&full, 0);
    for (int i = 0; i < 8; i++) Out[i] = S[i];
}"""


def tensor_map(columns, **changes):
    return replace(TensorMap("In", 0, F32, (40, 12), (160,), (columns, 8), (1, 1)), **changes)


def loaded(device, x, y, described):
    count = described.box[0] * 8
    buffers = {"Out": np.zeros(count, np.float32), "In": TENSOR.ravel()}
    buffers |= {"x": np.int32(x), "y": np.int32(y), "count": np.int32(count)}
    return run(device, LOAD, buffers, threads=32, maps={"map": described})


@pytest.mark.parametrize(
    ("x", "y", "width"), [(4, 1, 40), (-4, -3, 40), (36, 9, 40), (32, 0, 38), (80, 0, 40)]
)
@pytest.mark.parametrize("fill", [0, np.nan])
def test_a_load_fills_what_lies_outside_the_tensor(device, x, y, width, fill):
    seen = loaded(device, x, y, tensor_map(8, sizes=(width, 12), fill=int(fill != 0)))
    padded = np.pad(TENSOR[:, :width], 64, constant_values=fill)
    np.testing.assert_array_equal(seen.buffers["Out"], padded[64 + y : 72 + y, 64 + x : 72 + x].ravel())


@pytest.mark.parametrize(("swizzle", "columns"), [(1, 8), (2, 16), (3, 32)])
def test_a_swizzle_exchanges_the_pieces_of_each_128_bytes(device, swizzle, columns):
    lines = TENSOR[:8, :columns].reshape(-1, 8, 4)
    expected = [
        line[[piece ^ number % 2**swizzle for piece in range(8)]] for number, line in enumerate(lines)
    ]
    seen = loaded(device, 0, 0, tensor_map(columns, swizzle=swizzle))
    assert seen.buffers["Out"].tolist() == np.ravel(expected).tolist()


@pytest.mark.parametrize(
    ("x", "changes", "verdict", "message"),
    [
        (1, {}, "misaligned", "no multiple of 16 bytes into a row"),
        (0, {"strides": (164,)}, "crash", "multiples of 16 bytes"),
        (0, {"box": (16, 8), "swizzle": 1}, "crash", "fits in its swizzle"),
        (
            0,
            {"strides": (320,)},
            "out-of-bounds",
            "byte 1920 of global In (1920 bytes), which is element 480",
        ),
        (0, {"interleave": 1}, "unsupported", "interleaved"),
    ],
)
def test_a_bad_map_or_corner_is_a_fault(x, changes, verdict, message):
    found = loaded(Emulator(), x, 0, tensor_map(8, **changes)).fault
    assert (found.verdict, message in found.message) == (verdict, True), found


@pytest.mark.parametrize("adds", [False, True])
def test_a_store_or_a_reduction_is_clipped_to_the_tensor(device, adds):
    verb = (
        "reduce.async.bulk.tensor.2d.global.shared::cta.add"
        if adds
        else "async.bulk.tensor.2d.global.shared::cta"
    )
    buffers = {"In": TENSOR.ravel(), "x": np.int32(36), "y": np.int32(6)}
    expected = TENSOR.copy()
    expected[6:, 36:] = expected[6:, 36:] * adds - np.arange(1, 65).reshape(8, 8)[:6, :4]
    source = STORE % f"cp.{verb}.bulk_group"
    found = result(device, source, buffers, "In", threads=64, maps={"map": tensor_map(8)})
    assert found.tolist() == expected.ravel().tolist()


ON_DEVICE = {"Out": np.ones(8, np.float32), "In": TENSOR.ravel(), "scratch": np.zeros(32, np.int32)}


def test_a_kernel_may_make_its_own_map(device):
    assert result(device, MADE_ON_DEVICE, ON_DEVICE, threads=32).tolist() == [5, 6, 7, 8, 9, 10, 0, 0]


def test_a_map_that_a_kernel_has_made_needs_its_fence():
    fence = 'WITH("fence.proxy.tensormap::generic.acquire.gpu [%0], 128;", "l"(scratch));'
    found = fault(MADE_ON_DEVICE, fence, "", ON_DEVICE, threads=32)
    assert (found.verdict, "no `fence.proxy.tensormap`" in found.message) == ("race", True)
    assert "cp_fenceproxy" in quoted(found)
