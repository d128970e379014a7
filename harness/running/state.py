"""What all processes of one `run` share."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from tilefuzz.ir.outcomes import Verdict

# The file that gets a line when a launch starts, and another with its verdict.
LOG = "launches"
STARTED = "started"


@dataclass(frozen=True)
class Run:
    """`folder` is temporary and private. `tell` prints a line for the user."""

    arch: str
    folder: Path
    tell: Callable[[str], None]

    def record(self, event: str) -> None:
        with (self.folder / LOG).open("a") as log:
            log.write(f"{event}\n")

    def tally(self) -> tuple[int, Counter[Verdict]]:
        """Count the launches that have started, and the verdicts of those that have ended."""
        log = self.folder / LOG
        events = log.read_text().split() if log.exists() else []
        return events.count(STARTED), Counter(Verdict(event) for event in events if event != STARTED)
