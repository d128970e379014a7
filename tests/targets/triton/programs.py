"""Kernels that have the patterns of many idioms, for the tests of their text and of their results."""

from dataclasses import replace

from tilefuzz.ir.parser import parse

ELEMENTS = """
def kernel(A: f32[4, 8], I: i32[4, 8], H: f16[8], B: f32[4, 8], J: i32[4, 8], G: f16[8], n: i32):
    x = A[:, :]
    i = I[:, :]
    B[:, :] = select(x > 0.0, min(max(x * x + x, -2.0), 9.0), f32(i) - A[0, :])
    J[:, :] = max(i ^ I[1, :], 3) + (n + 3) // 4
    G[:] = f16(A[2, :]) + H[:] * H[:]
inputs = {"A": cycle([1, -2, 3, 0, 5]), "H": cycle([2, -1, 3]), "n": 6}
"""
TILES = """
def kernel(A: i16[4, 8], B: i16[8], C: i32[4], D: i16[4, 8], E: i16[2, 4, 8], F: i16[4, 8, 2], G: i16[4, 2]):
    x = A[:, :]
    B[:] = sum(x, axis=0) + amax(x)
    C[:] = argmin(x, axis=1)
    D[:, :] = cumsum(x, 1) - amin(x, axis=1, keepdims=True) + sort(x, axis=0) + A[0, :][None, :]
    E[:, :, :] = stack((x, -x), axis=0)
    F[:, :, :] = stack((x, -x), axis=2)
    G[:, :] = split(sort(x, descending=True), 4, axis=1)[0]
inputs = {"A": cycle([3, -1, 5, 1, -5, 9, 7])}
"""
BLOCKS = """
def kernel(A: f32[20, 44], I: i32[3, 5, 8], B: f32[20, 44], H: i64[5], n: i32):
    for r in grid(3):
        for c in grid(5):
            x = load(A[r * 8 : r * 8 + 8, n + c * 8 : n + c * 8 + 8], pad=7.0)
            for u in unrolled(2):
                atomic_add(H[I[r, c, :] % 7 - u], 3, clip=True, where=arange(8) != u)
            for k in range(n):
                atomic_add(H[k], 1)
            store(B[r * 8 : r * 8 + 8, c * 8 : c * 8 + 8], x)
inputs = [{"n": 4}, {"n": 0}]
"""
FP8_PRODUCT = """
def kernel(A: e4m3[64, 128], B: e5m2[128, 16], C: f32[64, 16]):
    acc = alloc(f32[64, 16], "tile")
    acc[:, :] = 0.0
    for k in range(0, 128, 64):
        acc[:, :] = dot(A[:, k : k + 64], B[k : k + 64, :], acc[:, :])
    C[:, :] = acc[:, :]
inputs = {"A": cycle([1, -2, 3, 0, 5]), "B": cycle([2, 1, -1])}
"""
SOFTMAX = """
def kernel(A: f32[4, 8], B: f32[4, 8], C: f32[4, 8]):
    x = A[:, :]
    e = exp(x - amax(x, axis=1, keepdims=True))
    B[:, :] = e / sum(e, axis=1, keepdims=True)
    C[:, :] = log(sqrt(abs(x) + 2.0)) / 3.0
inputs = {"A": cycle([1, -2, 3, 0, 0.5])}
"""
SQUARES = """
def kernel(A: f32[16, 32], B: f32[32]):
    x = A[:, :] / 3.0
    B[:] = sum(x * x, axis=0)
inputs = {"A": cycle([1, 2, 5, 7, 11, 4, 13])}
"""
CALL = """
def add(T: i32[1], X: i32[8], at: i32):
    T[0] += X[at]
    X[0] = T[0]
def kernel(A: i32[8], n: i32):
    total = alloc(i32[1])
    total[0] = 5
    add(total, A, n)
    A[1] = total[0] * 2
inputs = {"n": 3}
"""
# Each kernel, with options and what each of them puts in the source.
SPELLINGS = {
    "elements": (
        ELEMENTS,
        {
            ("fma", True): "tl.fma(x, x, x)",
            ("clamp", True): "tl.clamp(",
            ("cdiv", True): "tl.cdiv(n, 4)",
            ("broadcast", True): "= tl.broadcast(",
            ("zeros_like", True): "x > tl.zeros_like(x)",
            ("map_elementwise", True): "tl.map_elementwise(choose, ",
            ("const", True): "A: tl.const",
            ("load.A", "bits"): "tl.pointer_type(tl.int32, const=True)",
            ("load.H", "acquire"): "tl.atomic_load(H",
            ("store.B", "relaxed"): "tl.atomic_store(B",
        },
    ),
    "functions": (
        ELEMENTS,
        {
            ("functions", True): 'tl.float16, fp_downcast_rounding="rtne")',
            ("propagate_nan", True): "propagate_nan=tl.PropagateNan.ALL",
            ("load.A", ".cg"): 'cache_modifier=".cg"',
            ("load.I", "volatile"): "volatile=True",
            ("store.J", "evict_first"): 'eviction_policy="evict_first"',
            ("facts", "assert"): "tl.device_assert(n <= 6)",
        },
    ),
    "assembly": (ELEMENTS, {("assembly", True): '"mul.f16x2 $0, $1, $2;"'}),
    "own combiners": (
        TILES,
        {
            ("reduce", "own"): "1, combine_argmin)[1]",
            ("whole", "view"): "tl.view(x, (32,))",
            ("new_axis", "unsqueeze"): "tl.unsqueeze(",
            ("stack", "concatenate"): "tl.interleave(x, -x)",
            ("sort", "topk"): "tl.topk(x, 2, descending=True)",
        },
    ),
    "keywords": (
        TILES,
        {
            ("reduce", "keywords"): "return_indices=True)[1]",
            ("whole", "can_reorder"): "can_reorder=True",
            ("sort", "bitonic_merge"): "tl.bitonic_merge(tl.cat(",
        },
    ),
    "ravel": (TILES, {("whole", "ravel"): "tl.ravel(x, can_reorder=True)"}),
    "kept axes": (TILES, {("keep_dims", True): "tl.squeeze(tl.sum(x, axis=0, keep_dims=True)"}),
    "persistent": (
        BLOCKS,
        {
            ("launch", "flattened"): "tl.range(tl.program_id(0), 15, tl.num_programs(0), flatten=True)",
            ("shapes.A", "runtime"): "< A_size0",
            ("shapes.B", "constexpr"): "B_stride0: tl.constexpr",
            ("hints.A", True): "tl.max_contiguous(tl.multiple_of(n + c * 8 + tl.arange(0, 8), 4), 8)",
            ("histogram.H", True): "tl.histogram(",
            ("facts", "assume"): "tl.assume(A_stride0 > 0)",
            ("loop_unroll_factor.k", 3): "loop_unroll_factor=3",
        },
    ),
    "grouped": (
        BLOCKS,
        {
            ("launch", "grouped"): "tl.swizzle2d(",
            ("hints.B", True): "< 20, [4, 1])",
            ("static_range.u", True): "tl.static_range(0, 2, 1)",
            ("disable_licm.k", True): "disable_licm=True",
            ("scope.H", "sys"): 'scope="sys"',
        },
    ),
    "scaled": (FP8_PRODUCT, {("fp8_dot", "scaled"): "tl.dot_scaled("}),
    "imprecise": (
        FP8_PRODUCT,
        {
            ("fp8_dot", "imprecise"): "max_num_imprecise_acc=32",
            ("disallow_acc_multi_buffer.k", True): "disallow_acc_multi_buffer=True",
            ("access.A", "device"): "shape=[A_size0, A_size1], strides=[A_stride0, 1]",
            ("shapes.A", "runtime"): "A_stride0",
            ("functions", True): "tl.load_tensor_descriptor(A_desc, ",
        },
    ),
    "softmax": (
        SOFTMAX,
        {
            ("softmax", True): "tl.softmax(x, 1)",
            ("math", "precise"): "tl.sqrt_rn(",
            ("divide", "div_rn"): "tl.div_rn(",
        },
    ),
    "fast": (SOFTMAX, {("math", "fast"): "libdevice.fast_logf(", ("divide", "approx"): "approx=True"}),
    "fast exp": (
        SOFTMAX,
        {("math", "fast_exp"): "libdevice.fast_expf(", ("to_tensor", True): "tl.to_tensor(3.0)"},
    ),
    "library": (
        SOFTMAX,
        {
            ("math", "libdevice"): "libdevice.abs(x)",
            ("softmax", True): "tl.softmax(",
            ("divide", "ieee"): "tl.softmax(x, 1, ieee_rounding=True)",
        },
    ),
    "noinline": (CALL, {("noinline", True): "@triton.jit(noinline=True)"}),
}


def with_options(text, options):
    return replace(parse(text), options={"triton": dict(options)})
