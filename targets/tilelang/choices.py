"""The spellings that a `Style` has a field for. The first value of each is plain."""

from collections.abc import Mapping

PLAIN = "plain"
# These hold for a whole kernel.
KERNEL_SPELLINGS: Mapping[str, tuple[str, ...]] = {
    "operators": (PLAIN, "functions", "nodes", "idioms"),
    "types": (PLAIN, "objects", "aliases", "dtype"),
    "math": (PLAIN, "fast", "ieee", "fused", "extern"),
    "statements": (PLAIN, "python", "capitals", "builders"),
    "variables": (PLAIN, "registers"),
    "calls": (PLAIN, "methods"),
    "front_end": (PLAIN, "eager"),
    "shapes": (PLAIN, "dynamic", "symbols", "strided", "dynamic-strides"),
    "tensors": (PLAIN, "buffers", "pointers", "handles", "addresses"),
    "temporaries": (PLAIN, "static", "tir", "views", "proxies", "global"),
    "launch": (PLAIN, "persistent", "scheduler", "rows", "columns", "bindings", "cluster"),
    "thread": (PLAIN, "bindings", "lanes", "warps", "elect", "groups", "return"),
    "sync": (PLAIN, "left", "storage", "named", "warp", "count", "and", "or", "mbarrier"),
    "warps": (PLAIN, "masks", "tir"),
    "accesses": (PLAIN, "negative", "readonly", "words", "atomic"),
    "vectors": (PLAIN, "ramps", "pairs", "lanes", "words"),
    "hints": (PLAIN, "assume", "assert", "likely", "cache", "occupancy", "registers", "dependent"),
    "parallel": (PLAIN, "width-1", "width-2", "width-4", "cyclic", "blocked", "async"),
    "unroll": (PLAIN, "explicit", "factor"),
    "pipeline": (PLAIN, "staged", "reordered", "annotated"),
    "pads": (PLAIN, "annotated"),
    "memory_order": (PLAIN, "relaxed", "consume", "acquire", "release", "acq_rel", "seq_cst"),
}
# These may be given for one name, as in `layout.acc`.
NAMED_SPELLINGS: Mapping[str, tuple[str, ...]] = {
    "layout": (PLAIN, "padded", "transposed", "xor", "swizzled", "cyclic", "blocked"),
    "copy": (PLAIN, "corner", "width-2", "cyclic", "evict-first", "evict-last", "sync", "async", "tma"),
    "gemm": (PLAIN, "async", "groups", "tmem"),
    "reduce": (PLAIN, "generic", "from-end", "nan"),
}
SPELLINGS = {**KERNEL_SPELLINGS, **NAMED_SPELLINGS}
# The rest name instructions, threads or memory of CUDA.
PORTABLE = ("operators", "types", "statements", "variables", "calls", "front_end", "shapes", "pads")
