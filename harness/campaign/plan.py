"""What the user asks of one run."""

import math
from dataclasses import dataclass
from pathlib import Path

from tilefuzz.targets.target import Settings


@dataclass(frozen=True)
class Plan:
    settings: Settings
    # All that the target can express, if none.
    families: tuple[str, ...]
    out: Path
    # None resumes the seed of a run that was cut short, and otherwise takes a random one.
    seed: int | None = None
    seconds: float = math.inf
    cases: float = math.inf
    # Whether `seconds` is CPU time, which is the same on a busy machine as on an idle one.
    counts_cpu: bool = False
    # Draw no more once there is news.
    stop_at_first: bool = False
    # Folders, or single cases.
    corpus: tuple[Path, ...] = ()
    mutates: bool = False
    is_guided: bool = False
    # Let what the compiler makes of each case choose the next ones.
    has_feedback: bool = False
    # The passes that feedback leans towards.
    aim: tuple[str, ...] = ()
    # The texts of the cases to check before any is drawn.
    warm_start: tuple[str, ...] = ()

    @property
    def is_timed(self) -> bool:
        return math.isfinite(self.seconds)
