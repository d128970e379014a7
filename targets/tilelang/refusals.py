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
    # The depth is too short for one instruction, as 32 is for i4: tilelang/cuda/intrinsics/macro/.
    r"MMA tile K=\d+ must be divisible by",
    # An operand of f64 cannot be a fragment: tilelang/cuda/intrinsics/macro/mma_macro_generator.py.
    r"ValueError: Unsupported (dtype|a_dtype =) float64",
    # AMD has no product of i4: tilelang/rocm/intrinsics/mfma_macro_generator.py.
    r"ValueError: Unsupported a_dtype = u?int4",
    # What a product needs of AMD's wavefronts: src/rocm/op/gemm.cc.
    r"T\.gemm (cannot split a|needs at least one full wavefront)",
    # Early versions take only some windows: tilelang/language/gemm_op.py.
    r"The offset of the first dimension of [AB] must be 0",
    # Two operations ask for different layouts of one fragment. TileLang expects the message in
    # `test_reject_fragment_write_from_non_owner_threads`, in testing/python/layout/.
    r"Layout infer conflict (between|for reducer)",
    # The threads that share a row are no power of two. TileLang expects the message in
    # `test_allreduce_rejects_non_power_of_two_logical_width`, in testing/python/language/.
    r"XOR-butterfly AllReduce requires",
    # The docstring of `T.reduce` gives this limit, which depends on the layout that TileLang infers.
    # `T.finalize_reducer` checks the same argument against the same limit.
    r"(ReduceOp: batch=\d+|finalize_reducer: batch \(\d+\)) (exceeds|must evenly divide)",
    # The front end names the types that a function does not take: src/tirx/op/op.cc of its TVM.
    r"Data type \w+ not supported for \w+ ops?\.",
    # A barrier would be needed where only part of a warp runs: src/transform/thread_storage_sync.cc.
    r"Cannot lower a required shared-memory sync inside",
    # A kernel that waits for another may not use the read-only cache: src/cuda/transform/lower_pdl.cc.
    r"Cannot invoke __ldg function with pdl_sync",
    # `T.async_copy` is "intentionally strict" about widths: docs/programming_guides/instructions.md.
    r"Explicit async copy semantics require cp\.async lowering",
    # A pipeline writes again to what it loads. `AnalyzeCopyLastUse` looks for that only to turn it down, in
    # src/transform/pipeline_planning.cc.
    r"This is not supported in pipeline planning",
)
