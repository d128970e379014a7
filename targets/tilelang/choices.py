"""The spellings that a `Style` has a field for. The first value of each is plain."""

from collections.abc import Mapping

PLAIN = "plain"
PERSISTENT = ("persistent", "scheduler", "subclass")
TIR_LAUNCHES = ("threads", "loops", "attributes")
# The bits of an element, and the most lanes: see `PrintType` in TileLang's src/cuda/codegen/codegen_cuda.cc.
_VECTORS = {
    "float4_e2m1fn": (4, 64),
    **dict.fromkeys(
        ("int8", "uint8", "float8_e4m3", "float8_e4m3fn", "float8_e5m2", "float8_e8m0fnu"), (8, 32)
    ),
    **dict.fromkeys(("int16", "uint16"), (16, 8)),
    **dict.fromkeys(("float16", "bfloat16"), (16, 16)),
    **dict.fromkeys(("int32", "uint32", "float32", "tfloat32"), (32, 8)),
    **dict.fromkeys(("int64", "uint64", "float64"), (64, 4)),
}
# The types in which shared memory may be allocated, to be viewed as another, and the bytes of each.
CARRIERS: Mapping[str, int] = {
    "float8_e4m3": 1,
    "float8_e8m0fnu": 1,
    "tfloat32": 4,
    **{
        f"{name}x{lanes}": bits * lanes // 8
        for name, (bits, most) in _VECTORS.items()
        for lanes in (2, 4, 8, 16, 32, 64)
        if lanes <= most
    },
}
# These hold for a whole kernel.
KERNEL_SPELLINGS: Mapping[str, tuple[str, ...]] = {
    "operators": (PLAIN, "functions", "nodes", "idioms", "lets"),
    "types": (PLAIN, "objects", "aliases", "dtype"),
    "math": (PLAIN, "fast", "ieee", "fused", "extern", "nodes", "imported"),
    "statements": (PLAIN, "python", "capitals", "builders", "blocks"),
    "variables": (PLAIN, "registers", "fragments"),
    "calls": (PLAIN, "methods"),
    "front_end": (PLAIN, "eager"),
    "shapes": (PLAIN, "dynamic", "symbols", "strided", "dynamic-strides"),
    "tensors": (PLAIN, "buffers", "pointers", "handles", "arguments", "addresses"),
    "temporaries": (PLAIN, "static", "tir", "declared", "views", "proxies", "global"),
    "launch": (PLAIN, *PERSISTENT, "rows", "columns", "bindings", "cluster", *TIR_LAUNCHES),
    "thread": (PLAIN, "bindings", "lanes", "warps", "elect", "leader", "groups", "return"),
    "sync": (PLAIN, "left", "storage", "named", "warp", "count", "and", "or", "mbarrier", "expect"),
    "warps": (PLAIN, "masks", "tir", "match"),
    "accesses": (PLAIN, "negative", "readonly", "words", "atomic"),
    "vectors": (PLAIN, "ramps", "pairs", "lanes", "words"),
    "hints": (PLAIN, "assume", "assert", "likely", "cache", "occupancy", "registers", "dependent", "mapped"),
    "parallel": (PLAIN, "width-1", "width-2", "width-4", "cyclic", "blocked", "async"),
    "unroll": (PLAIN, "explicit", "factor"),
    "pipeline": (PLAIN, "staged", "reordered", "annotated", "roles"),
    "pads": (PLAIN, "annotated"),
    "memory_order": (PLAIN, "relaxed", "consume", "acquire", "release", "acq_rel", "seq_cst"),
}
# These may be given for one name, as in `layout.acc`.
NAMED_SPELLINGS: Mapping[str, tuple[str, ...]] = {
    "layout": (PLAIN, "padded", "transposed", "xor", "swizzled", "cyclic", "blocked"),
    "copy": (
        PLAIN,
        "corner",
        "width-2",
        "cyclic",
        "evict-first",
        "evict-last",
        "sync",
        "cluster",
        "async",
        "tma",
    ),
    "carrier": (PLAIN, *CARRIERS),
    "gemm": (PLAIN, "async", "groups", "emitter", "ptx"),
    "reduce": (PLAIN, "generic", "from-end", "nan"),
}
SPELLINGS = {**KERNEL_SPELLINGS, **NAMED_SPELLINGS}
# The rest name instructions, threads or memory of CUDA.
PORTABLE = ("operators", "types", "statements", "variables", "calls", "front_end", "shapes", "pads")
