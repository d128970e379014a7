"""The messages with which TVM declines a program on purpose. Every other exception is an internal error."""

# Patterns for `Class: message`.
REFUSALS = (
    r"ScheduleError",
    # A block does not access the buffer that a step is to cache; the script's own lookup says so.
    r"^ValueError: '\w+' is not in list",
    # An earlier step removed the loop or the block.
    r"The (block|loop) no longer exists in the IRModule",
    # Constants are folded even in code that never runs.
    r"Divide by zero",
    r"Shift amount must be",
    r"Region pattern match failed",
    r"Can only handle constant size stack allocation",
    r"Nested parallel loop is not supported",
    r"Cannot insert syncs inside condition",
    r"Cannot allocate global memory when targeting CUDA",
    r"Memory verification failed",
    r"Cannot convert type \S+ to CUDA type",
    r"[Oo]nly support (an )?even (number of )?lanes?",
    r"Only support scalar and vector types of width",
    r"Ramp of more than 4 lanes is not allowed",
    r"All loops that are bound to .* should have the same extent",
)
