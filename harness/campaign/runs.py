"""What a folder remembers of each run, and of the cases that have been checked."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from tilefuzz.harness.campaign.store import Json, rebuilt
from tilefuzz.harness.campaign.tally import Tally
from tilefuzz.harness.checking.judge import stored_options
from tilefuzz.harness.checking.worker import Identity
from tilefuzz.targets.target import Settings

BLANK_FIGURES = Tally().as_json() | {
    "cpu_seconds": 0,
    "checked_before": 0,
    "steering": {},
    "harness_errors": [],
}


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
    # The digest of the compiler's files, with which `build` ends. Format 1 has none.
    files: str = ""
    baseline_files: str = ""
    has_feedback: bool = False

    @property
    def is_gate(self) -> bool:
        return self.settings.baseline is not None

    @property
    def conditions(self) -> object:
        """All that decides what a case does, but for the compiler itself."""
        return self.identity.device, self.settings.arch, stored_options(self.settings)

    def has_build_of(self, earlier: "Run") -> bool:
        """Tell whether an earlier run had this build. If its files are not known, the rest decides."""
        return earlier.build == (self.build if earlier.files else self.build.removesuffix(self.files))

    @classmethod
    def from_json(cls, data: Json) -> "Run":
        settings = Settings(**data["settings"] | {"plants": tuple(data["settings"]["plants"])})
        later = {name: BLANK_FIGURES[name] for name in ("failures_with", "rechecked", "reach", "comparison")}
        figures = later | {"checked_less": [], "aim": []} | data["figures"]
        for name, blank in BLANK_FIGURES.items():
            if not isinstance(figures[name], int | float if blank == 0 else type(blank)):
                raise TypeError(f"{name} is no {type(blank).__name__}")
        if any(
            own["checked"] > own["cases"] or sum(own["verdicts"].values()) != own["cases"]
            for own in figures["families"].values()
        ):
            raise ValueError("the counts of a family do not add up")
        parts = {"identity": rebuilt(Identity, data["identity"]), "settings": settings, "figures": figures}
        return rebuilt(cls, data | parts)


@dataclass
class Series:
    """The endless cases of one seed. `done` has, for each build, the ranges of them that it has had."""

    # It is fixed when the seed is first used, so that the seed always gives the same cases in this folder.
    steering: dict[str, float]
    done: dict[str, list[list[int]]] = field(default_factory=dict)

    @classmethod
    def from_json(cls, data: Json) -> "Series":
        done = {
            build: [[int(start), int(stop)] for start, stop in own] for build, own in data["done"].items()
        }
        return cls({name: float(share) for name, share in data["steering"].items()}, done)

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
        """Give the batches of cases below `limit` that this build has not had."""
        position = 0
        done = [(float(start), stop) for start, stop in self.done.get(build, [])]
        for start, stop in [*done, (limit, 0)]:
            while position < (end := min(start, limit)):
                batch = range(position, int(min(position + size, end)))
                yield batch
                position = batch.stop
            position = max(position, stop)
