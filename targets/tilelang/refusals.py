"""The messages with which TileLang alone declines a program on purpose. See `targets/tir/errors.py` too."""

# Patterns for `Class: message`.
REFUSALS = (
    # The rules are in the docstrings of the checkers in tilelang/analysis/.
    r"\[Tile[Ll]ang Semantic Check\]",
)
