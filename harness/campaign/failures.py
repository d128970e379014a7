"""A failing case, and the finding that stands for all failures of one cause. Both can be stored as JSON."""

from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property

from tilefuzz.harness.campaign.constructs import constructs, conversions, key_constructs
from tilefuzz.harness.campaign.store import Json, rebuilt
from tilefuzz.harness.checking.judge import Outcome
from tilefuzz.harness.reduce.order import complexity
from tilefuzz.ir.case import Case
from tilefuzz.ir.outcomes import Verdict
from tilefuzz.ir.parser import parse
from tilefuzz.oracles.compare import Difference

VARIANTS_KEPT = 8


class News(StrEnum):
    """The loudest first."""

    REGRESSED = "regressed"
    NEW = "new"
    NOW_REFUSED = "now refused"
    FIXED = "fixed"
    IN_BASELINE = "in the baseline"
    KNOWN = "known"


@dataclass(frozen=True)
class Origin:
    """Case number `index` of a seed, or -1 if no seed gives it. The run had spent `cpu_seconds` by then."""

    family: str = ""
    seed: int = 0
    index: int = -1
    cpu_seconds: float = 0.0
    # The number of the run that met it, or 0 if that is not known.
    run: int = 0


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
    # The last run on whose build it passed, or 0. A refusal is a failure only if there is one.
    passed_in: int = 0

    @property
    def passed_before(self) -> bool:
        return bool(self.passed_in)

    @property
    def case(self) -> Case:
        return parse(self.text)

    @property
    def is_told_by_words(self) -> bool:
        """An error's words say more about its cause than the constructs do, and so do a refusal's."""
        verdict = self.outcome.verdict
        return verdict in (Verdict.INTERNAL_ERROR, Verdict.NEWLY_DECLINED) or verdict.is_declined

    @cached_property
    def constructs(self) -> frozenset[str]:
        return self.constructs_of(self.case)

    def constructs_of(self, case: Case) -> frozenset[str]:
        """Give the constructs of `case` that tell failures of this kind apart."""
        has_no_stage = self.outcome.verdict.kind == "wrong code" and not self.outcome.diff
        return constructs(case) | (conversions(case) if has_no_stage else frozenset())

    @cached_property
    def complexity(self) -> tuple[float, ...]:
        return complexity(self.case)

    @classmethod
    def from_json(cls, data: Json) -> "Failure":
        outcome: Json = _with_tuples(data["outcome"])
        outcome["verdict"] = Verdict(outcome["verdict"])
        outcome["differences"] = tuple(Difference(**_with_tuples(wrong)) for wrong in outcome["differences"])
        parts: Json = {"outcome": rebuilt(Outcome, outcome), "origin": rebuilt(Origin, data["origin"])}
        parse(data["text"])
        return rebuilt(cls, data | parts)


def _with_tuples(fields: Json) -> Json:
    return {key: tuple(value) if isinstance(value, list) else value for key, value in fields.items()}


@dataclass(eq=False)
class Finding:
    original: Failure
    # Its own reduced case, and then variants. Several are kept, so that grouping hides little.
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
    # The last run in which it came back.
    regressed_in: int = 0
    # For one that a corpus knows: the file, and the link of its entry.
    corpus_case: str = ""
    link: str = ""
    # The original passed before, and reducing it gave what an older finding explains.
    keeps_original: bool = False
    # An earlier run met it, and the build has not changed since the last whole run.
    is_settled: bool = False

    @property
    def cases(self) -> list[Failure]:
        """Its own case, and then the variants."""
        return [self.original, *self.reduced] if self.keeps_original or not self.reduced else self.reduced

    @property
    def best(self) -> Failure:
        return self.cases[0]

    @property
    def constructs(self) -> frozenset[str]:
        return self.best.constructs

    @property
    def verdicts(self) -> list[Verdict]:
        return list(dict.fromkeys(case.outcome.verdict for case in self.cases))

    @property
    def is_open(self) -> bool:
        return self.status not in (News.FIXED, News.NOW_REFUSED, News.IN_BASELINE)

    @property
    def needs_reducing(self) -> bool:
        """Any refusal would do for a reducer, so a case that is no longer checked stays as it is."""
        return self.is_open and not (
            self.reduced or self.is_flaky or self.original.outcome.verdict.is_declined
        )

    @property
    def broke_in(self) -> int:
        """The run that last saw the bug arrive, or 0 if it may always have been there."""
        return self.regressed_in or (self.original.origin.run if self.original.passed_before else 0)

    def may_hold(self, failure: Failure) -> bool:
        """A case that passed before is no part of a bug that was there at the time."""
        return self.is_open and (not failure.passed_before or failure.passed_in < self.broke_in)

    def fit(self, failure: Failure) -> int | None:
        """Count the constructs of the closest reduced case whose verdict and constructs the failure has."""
        alike = (own for own in self.reduced if own.outcome.verdict is failure.outcome.verdict)
        fitting = [len(own.constructs) for own in alike if own.constructs <= failure.constructs]
        return max(fitting, default=-1 if failure.is_told_by_words else None)

    def is_like(self, reduced: Failure) -> bool:
        return any(
            key_constructs(own.constructs) == key_constructs(reduced.constructs) for own in self.reduced
        )

    def add_variant(self, variant: Failure) -> None:
        """Once someone may have seen the finding, its own case stays. Each verdict keeps a case."""
        ordered = sorted([*self.reduced, variant], key=lambda case: (len(case.constructs), case.complexity))
        by_text: dict[str, Failure] = {}
        for case in ordered if self.status is News.NEW else [*self.reduced[:1], *ordered]:
            by_text.setdefault(case.text, case)
        cases = list(by_text.values())
        firsts = {case.outcome.verdict: case for case in reversed(cases)}.values()
        self.reduced = [case for n, case in enumerate(cases) if n < VARIANTS_KEPT or case in firsts]

    @classmethod
    def from_json(cls, data: Json) -> "Finding":
        original, *reduced = map(Failure.from_json, [data["original"], *data["reduced"]])
        return rebuilt(cls, data | {"original": original, "reduced": reduced, "status": News(data["status"])})
