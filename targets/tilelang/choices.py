"""The spellings that a `Style` has a field for. The first value of each is plain."""

from collections.abc import Mapping

from tilefuzz.targets.tilelang.carriers import CARRIERS

PLAIN = "plain"
PERSISTENT = ("persistent", "scheduler", "subclass")
# The copies whose waits are left to the kernel. They need a plain tile in shared memory.
EXPLICIT_COPIES = ("async", "async-noinc", "async-arrive", "tma")
MBARRIERS = ("mbarrier", "phases", "expect")
CLUSTER_BARRIERS = ("cluster", "cluster-split", "cluster-mbarrier")
# The temporaries that these declare share their memory with a flat buffer.
VIEWS = ("views", "proxies")
SWIZZLES, PAIRED_SWIZZLES = ("rows", "columns"), ("paired-rows", "paired-columns")
TIR_LAUNCHES = ("threads", "loops", "attributes")
# These hold for a whole kernel.
KERNEL_SPELLINGS: Mapping[str, tuple[str, ...]] = {
    "operators": (PLAIN, "functions", "nodes", "idioms", "lets"),
    "types": (PLAIN, "objects", "aliases", "dtype"),
    "math": (PLAIN, "fast", "ieee", "fused", "extern", "nodes", "imported"),
    "statements": (PLAIN, "python", "capitals", "builders", "blocks"),
    "variables": (PLAIN, "registers", "initialized", "fragments"),
    "calls": (PLAIN, "methods"),
    "front_end": (PLAIN, "eager"),
    "shapes": (PLAIN, "dynamic", "symbols", "strided", "dynamic-strides"),
    "tensors": (PLAIN, "buffers", "pointers", "handles", "arguments", "addresses"),
    "temporaries": (PLAIN, "static", "tir", "declared", "views", "proxies", "global"),
    "launch": (PLAIN, *PERSISTENT, *SWIZZLES, *PAIRED_SWIZZLES, "bindings", "cluster", *TIR_LAUNCHES),
    "thread": (PLAIN, "bindings", "lanes", "warps", "elect", "leader", "groups", "return"),
    "sync": (
        PLAIN,
        "left",
        "storage",
        "named",
        "warp",
        "count",
        "and",
        "or",
        "split",
        *MBARRIERS,
        *CLUSTER_BARRIERS,
    ),
    "warps": (PLAIN, "masks", "tir", "match"),
    "accesses": (PLAIN, "negative", "readonly", "words", "atomic", "copies"),
    "casts": (PLAIN, "implicit"),
    "vectors": (PLAIN, "ramps", "pairs", "lanes", "words", "async"),
    "hints": (PLAIN, "assume", "assert", "likely", "cache", "occupancy", "registers", "dependent", "mapped"),
    "parallel": (PLAIN, "width-1", "width-2", "width-4", "cyclic", "blocked", "async"),
    "serial": (PLAIN, "vectorized"),
    "unroll": (PLAIN, "explicit", "factor"),
    "pipeline": (PLAIN, "staged", "reordered", "annotated", "roles", "depths"),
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
        *EXPLICIT_COPIES,
    ),
    "carrier": (PLAIN, *CARRIERS["cuda"]),
    "gemm": (PLAIN, "async", "groups", "emitter", "ptx"),
    "reduce": (PLAIN, "generic", "from-end", "nan", "batch"),
    "transpose": (PLAIN, "batched"),
}
SPELLINGS = {**KERNEL_SPELLINGS, **NAMED_SPELLINGS}
# The rest name instructions, threads or memory of CUDA.
PORTABLE = (
    *("operators", "types", "statements", "variables", "calls", "front_end"),
    *("shapes", "pads", "carrier", "serial"),
)
# The first release in which a spelling can work, where older ones have its names but take other arguments.
SINCE: Mapping[tuple[str, str], tuple[int, ...]] = {
    **dict.fromkeys((("launch", "scheduler"), ("launch", "subclass")), (0, 1, 15)),
    **dict.fromkeys((("parallel", f"width-{width}") for width in (1, 2, 4)), (0, 1, 16)),
    # Until then its CUDA calls a function that only nvcc declares.
    ("hints", "dependent"): (0, 1, 16),
}
