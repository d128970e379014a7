"""Python's operator precedence, for the printer and for every writer of a language embedded in Python."""

# From the loosest to the tightest. `if` is the conditional expression, `compare` any comparison, `negate` a
# prefix `-` or `~`, and `atom` whatever never needs parentheses.
LEVELS = (
    "if",
    "or",
    "and",
    "not",
    "compare < <= > >= == !=",
    "|",
    "^",
    "&",
    "<< >>",
    "+ -",
    "* / // %",
    "negate",
    "atom",
)
PRECEDENCE = {op: level for level, ops in enumerate(LEVELS) for op in ops.split()}


def next_tighter(op: str) -> str:
    """Give an operator of the level that binds just more tightly than `op` does."""
    return LEVELS[PRECEDENCE[op] + 1].split()[0]
