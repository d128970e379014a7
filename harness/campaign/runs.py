"""What a folder remembers of each run, and of the cases that have been checked."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Literal

from tilefuzz.harness.campaign.failures import Json
from tilefuzz.harness.worker import Identity
from tilefuzz.targets.target import Settings


@dataclass
class Run:
    """One start of `fuzz`. A run that is `running` for ever was killed, and has told nobody its news."""

    number: int
    identity: Identity
    # As the user gave them, for the command that repeats a finding.
    settings: Settings
    seed: int
    # The keys of what it drew, and of what that ran on.
    series: str
    build: str
    started: float
    state: Literal["running", "interrupted", "finished"] = "running"
    # The counts and times, as in the summary.
    figures: Json = field(default_factory=dict)

    @classmethod
    def from_json(cls, data: Json) -> "Run":
        settings = Settings(**data["settings"] | {"plants": tuple(data["settings"]["plants"])})
        return replace(cls(**data), identity=Identity(**data["identity"]), settings=settings)


@dataclass
class Series:
    """The endless cases of one seed. `done` has, for each build, the ranges of them that it has had."""

    # It is fixed when the seed is first used, so that the seed always gives the same cases in this folder.
    steering: dict[str, float]
    done: dict[str, list[list[int]]] = field(default_factory=dict)

    def add(self, build: str, indices: range) -> None:
        merged: list[list[int]] = []
        for start, stop in sorted([*self.done.get(build, []), [indices.start, indices.stop]]):
            if merged and start <= merged[-1][1]:
                merged[-1][1] = max(stop, merged[-1][1])
            else:
                merged.append([start, stop])
        self.done[build] = merged

    def count(self, build: str, limit: float) -> int:
        return int(sum(min(stop, limit) - min(start, limit) for start, stop in self.done.get(build, [])))

    def batches(self, build: str, size: int, limit: float) -> Iterator[range]:
        """Those below `limit` that are not done."""
        position = 0
        done = [(float(start), stop) for start, stop in self.done.get(build, [])]
        for start, stop in [*done, (limit, 0)]:
            while position < (end := min(start, limit)):
                batch = range(position, int(min(position + size, end)))
                yield batch
                position = batch.stop
            position = max(position, stop)
