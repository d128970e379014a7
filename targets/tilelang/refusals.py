"""The messages with which TileLang alone declines a program on purpose. See `targets/tir/errors.py` too."""

# Patterns for `Class: message`.
REFUSALS = (
    # The rules are in the docstrings of the checkers in tilelang/analysis/.
    r"\[Tile[Ll]ang Semantic Check\]",
    # What a product needs of its shapes, warps, types and architecture: src/cuda/op/gemm.cc.
    r"No valid warp partition for T\.gemm",
    r"\b[MN] must be divisible by \d+",
    r"T\.gemm(\(\) with fp8 operands)? requires (a CUDA target|native mma\.sync)",
    r"Mixed-dtype GEMM only supports",
    # Early versions take only some windows: tilelang/language/gemm_op.py.
    r"The offset of the first dimension of [AB] must be 0",
    # Two operations ask for different layouts of one fragment: src/op/parallel.cc.
    r"Layout infer conflict between",
    # The threads that share a row are no power of two: src/backend/common/op/reduce.h.
    r"XOR-butterfly AllReduce requires",
    # A pipeline whose loaded buffer is written again: src/transform/pipeline_planning.cc.
    r"This is not supported in pipeline planning",
)
