"""A failing case, and the finding that stands for all failures of one cause. Both can be stored as JSON."""

from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property
from typing import Any

from tilefuzz.harness.campaign.constructs import constructs, conversions, essence
from tilefuzz.harness.judge import Outcome
from tilefuzz.harness.reduce.order import complexity
from tilefuzz.ir.case import Case
from tilefuzz.ir.outcomes import Verdict
from tilefuzz.ir.parser import parse
from tilefuzz.oracles.compare import Difference

Json = dict[str, Any]


class News(StrEnum):
    """The loudest first."""

    REGRESSED = "regressed"
    NEW = "new"
    FIXED = "fixed"
    KNOWN = "known"


@dataclass(frozen=True)
class Origin:
    """Case number `index` of a seed, or -1 if no seed gives it. The run had spent `cpu_seconds` by then."""

    family: str = ""
    seed: int = 0
    index: int = -1
    cpu_seconds: float = 0.0


@dataclass(eq=False)
class Failure:
    """The case is held as text, which is small and outlives any change to the IR."""

    text: str
    outcome: Outcome
    origin: Origin = Origin()
    # It is worth reducing even if a finding seems to explain it.
    is_sample: bool = False
    # It failed on another build, so it is not flaky if it passes now.
    is_stale: bool = False

    @property
    def case(self) -> Case:
        return parse(self.text)

    @cached_property
    def constructs(self) -> frozenset[str]:
        return self.constructs_of(self.case)

    def constructs_of(self, case: Case) -> frozenset[str]:
        """Those that count for a case that fails in this way."""
        has_no_stage = self.outcome.verdict.kind == "wrong code" and not self.outcome.diff
        return constructs(case) | (conversions(case) if has_no_stage else frozenset())

    @cached_property
    def complexity(self) -> tuple[float, ...]:
        return complexity(self.case)

    @classmethod
    def from_json(cls, data: Json) -> "Failure":
        outcome: Json = {key: tuple(v) if isinstance(v, list) else v for key, v in data["outcome"].items()}
        outcome["verdict"] = Verdict(outcome["verdict"])
        outcome["differences"] = tuple(Difference(**wrong) for wrong in outcome["differences"])
        return replace(cls(**data), outcome=Outcome(**outcome), origin=Origin(**data["origin"]))


@dataclass(eq=False)
class Finding:
    original: Failure
    # The reduced cases, simplest first. Several are kept, so that grouping hides little.
    reduced: list[Failure] = field(default_factory=list)
    count: int = 1
    # The verdicts of the failures that it seemed to explain, and that were reduced all the same.
    samples: list[str] = field(default_factory=list)
    is_flaky: bool = False
    status: News = News.NEW
    # Whether a summary has told of its status.
    is_told: bool = False
    # The name of its directory.
    name: str = ""
    # The numbers of the runs that found it, and that last saw it fail.
    found_in: int = 0
    failed_in: int = 0
    # For one that a corpus knows: the file, and the link of its entry.
    corpus_case: str = ""
    link: str = ""

    @property
    def best(self) -> Failure:
        return self.reduced[0] if self.reduced else self.original

    @property
    def constructs(self) -> frozenset[str]:
        return self.best.constructs

    def is_like(self, reduced: Failure) -> bool:
        return any(essence(own.constructs) == essence(reduced.constructs) for own in self.reduced)

    @property
    def is_open(self) -> bool:
        return self.status is not News.FIXED

    @classmethod
    def from_json(cls, data: Json) -> "Finding":
        original, *reduced = map(Failure.from_json, [data["original"], *data["reduced"]])
        return replace(cls(**data), original=original, reduced=reduced, status=News(data["status"]))
