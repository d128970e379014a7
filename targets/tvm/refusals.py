"""The messages with which TVM alone declines a program on purpose. See `targets/tir/errors.py` too."""

# Patterns for `Class: message`.
REFUSALS = (
    # A step's preconditions do not hold. They are in the docstrings of `tvm.s_tir.Schedule`.
    r"^ScheduleError",
    # An earlier step removed it: `GetSRef` in src/s_tir/schedule/concrete_schedule.h.
    r"^ValueError: The (block|loop) no longer exists in the IRModule",
    # `transform_layout` takes only the index maps that it can invert: src/tirx/ir/index_map.cc.
    r"Could not parse mapping as sum of iterators",
    # The step `vectorize` does not look for one: src/tirx/transform/vectorize_loop.cc.
    r"A while loop inside a vectorized loop not supported",
)
# What the script's own helper raises for a step that it cannot put to TVM.
INAPPLICABLE = "InapplicableError"
# The thread pool has one level: src/target/llvm/codegen_cpu.cc.
NESTED_PARALLEL = "Nested parallel loop is not supported by threadpool"
