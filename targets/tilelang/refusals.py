"""The messages with which TileLang declines a program on purpose. All others are internal errors."""

# Patterns for `Class: message`.
REFUSALS = (
    r"\[Tilelang Semantic Check\]",
    # Constants are folded even in code that never runs.
    r"Divide by zero",
    r"Shift amount must be",
    # Layout inference is a search, which may end with no layout that suits every loop over a fragment.
    r"no available layout found",
)
