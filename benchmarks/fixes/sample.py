"""The samples of fixes. Each is a TOML file, which also states how it was taken."""

import re
import tomllib
from dataclasses import dataclass, field
from pathlib import Path

from tilefuzz import Case, read_case

FOLDER = Path(__file__).parent
SAMPLES = ("first", "second")
# The kinds of fix whose bug a valid program provokes.
ON_VALID_PROGRAMS = ("wrong code", "error", "slow code")


@dataclass(frozen=True)
class Fix:
    """A fix on a valid program has either a `case` or the reason for its `miss`."""

    pull: int
    date: str
    about: str
    kind: str
    case: str = ""
    trigger: list[str] = field(default_factory=list)
    miss: str = ""

    @property
    def is_on_valid_program(self) -> bool:
        return self.kind in ON_VALID_PROGRAMS

    def read(self) -> Case:
        return read_case(FOLDER / "cases" / f"{self.case}.tile")

    def lacking_in(self, source: str) -> list[str]:
        """Give the patterns of the trigger that a source does not have."""
        return [pattern for pattern in self.trigger if not re.search(pattern, source)]


def read_fixes(sample: str) -> list[Fix]:
    table = tomllib.loads((FOLDER / f"{sample}.toml").read_text(encoding="utf-8"))
    return [Fix(**entry) for entry in table["fix"]]
