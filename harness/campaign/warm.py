"""The shipped cases with which feedback starts. Together they reach each pass and kind of instruction."""

from pathlib import Path

import tilefuzz.corpus

WARM = "warm"
# The line between two cases of a file.
RULE = "# ----\n"


def warm_path(target: str) -> Path:
    return Path(tilefuzz.corpus.__file__).with_name(WARM) / f"{target}.tiles"


def warm_cases(target: str) -> list[str]:
    """Give the text of each case. Those that reach the most come first."""
    path = warm_path(target)
    return path.read_text(encoding="utf-8").split(RULE) if path.exists() else []
