"""The messages with which TileLang declines a program on purpose. All others are internal errors."""

# Patterns for `Class: message`.
REFUSALS = (r"\[Tilelang Semantic Check\]",)
