"""The messages with which TVM alone declines a program on purpose. See `targets/tir/errors.py` too."""

# Patterns for `Class: message`.
REFUSALS = (
    # A step's preconditions do not hold. They are in the docstrings of `tvm.s_tir.Schedule`.
    r"^ScheduleError",
    # An earlier step removed it: `GetSRef` in src/s_tir/schedule/concrete_schedule.h.
    r"^ValueError: The (block|loop) no longer exists in the IRModule",
)
