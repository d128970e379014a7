"""Choose cases by what the compiler under test made of the earlier ones.

A case is on target if a pass that the user aims at changed it, or if the baseline emits other code for it.
Those, and the cases that show a new pass or kind of instruction, are kept and mutated. Fresh cases lean
towards the constructs that come with either, and away from those that come with old bugs.
"""

import math
import random
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace

from tilefuzz.harness.campaign.draw import Draw
from tilefuzz.harness.campaign.explore import Record
from tilefuzz.ir.outcomes import Verdict

# A pass or a kind of instruction is rare while fewer cases have shown it.
RARE = 3
# The share of cases that are mutants, and that share while cases on target are known but seldom drawn.
MUTANT_SHARE, AIMED_MUTANT_SHARE = 0.2, 0.5
# What more than this share of fresh cases has needs no help.
COMMON = 0.5
PARENTS_KEPT = 1000
# How many standard errors a construct's share of hits has to lie above that of all cases.
SIGNIFICANCE = 2.0
# How much each kind of hit weighs in the leaning.
ON_TARGET_WEIGHT, RARE_WEIGHT, OLD_BUG_WEIGHT = 3.0, 1.0, -0.5


class Odds:
    """How often the cases with each construct were hits."""

    def __init__(self) -> None:
        self.cases = self.hits = 0
        self._cases_with, self._hits_with = Counter[str](), Counter[str]()

    def add(self, constructs: Collection[str], is_hit: bool) -> None:
        self.cases, self.hits = self.cases + 1, self.hits + is_hit
        self._cases_with.update(constructs)
        self._hits_with.update(constructs if is_hit else ())

    @property
    def share(self) -> float:
        return self.hits / max(1, self.cases)

    def lifts(self) -> dict[str, float]:
        """Give the logarithm of how much likelier a hit is with each construct that clearly helps."""
        share, lifts = self.share, {}
        for name, hits in self._hits_with.items():
            cases = self._cases_with[name]
            if hits > 1 and hits - cases * share > SIGNIFICANCE * math.sqrt(cases * share * (1 - share)):
                lifts[name] = math.log((hits + share) / (cases + 1) / share)
        return lifts


@dataclass
class Parent:
    text: str
    features: Collection[str]
    is_aimed: bool
    differs: bool
    mutants: int = 0


class Feedback:
    """Not for several threads at once."""

    def __init__(self, aim: Iterable[str]) -> None:
        self._aim = {name.casefold() for name in aim}
        # How many cases have shown each pass and kind of instruction.
        self._seen = Counter[str]()
        self._parents: list[Parent] = []
        self._aimed, self._differing, self._rare, self._old_bugs = Odds(), Odds(), Odds(), Odds()

    def learn(self, record: Record, is_mutant: bool = False) -> None:
        """Take in a case. Only fresh ones say what drawing a construct brings."""
        outcome, features = record.outcome, {*record.outcome.changed_by, *record.outcome.kinds}
        is_right = outcome.verdict is Verdict.PASS
        is_aimed = not self._aim.isdisjoint(map(str.casefold, outcome.changed_by))
        fewest = min(map(self._seen.__getitem__, features), default=RARE) if is_right else RARE
        if not is_mutant:
            constructs = {record.family, *record.constructs}
            self._old_bugs.add(constructs, outcome.verdict is Verdict.FAILED_BEFORE)
            if outcome.watched:
                self._aimed.add(constructs, is_aimed)
            if is_right:
                self._rare.add(constructs, fewest < RARE)
            if is_right and outcome.baseline_verdict:
                self._differing.add(constructs, outcome.differs)
        if is_right:
            self._seen.update(features)
            if is_aimed or outcome.differs or not fewest:
                self._keep(Parent(record.text, features, is_aimed, outcome.differs))

    @property
    def leads(self) -> list[Parent]:
        """The cases on target, but for a kind that is so common among fresh ones that it needs no help."""
        aimed, differing = (odds.share <= COMMON for odds in (self._aimed, self._differing))
        return [each for each in self._parents if (aimed and each.is_aimed) or (differing and each.differs)]

    def steered(self, draw: Draw, indices: Sequence[int]) -> Draw:
        """Give the draw for a batch. The parents that `draw` has already stay."""
        choose, parents = random.Random(f"{draw.seed}/{indices[0]}/feedback"), {}
        leads = self.leads
        share, among = (AIMED_MUTANT_SHARE, leads) if leads else (MUTANT_SHARE, self._parents)
        for index in indices:
            if among and index not in draw.parents and choose.random() < share:
                (parents[index],) = choose.choices(among, list(map(self._promise, among)))
                parents[index].mutants += 1
        return replace(
            draw,
            parents={**draw.parents, **{index: parent.text for index, parent in parents.items()}},
            leaning=self._leaning(),
            heirs=frozenset(parents),
            compared=frozenset(
                index for index, parent in parents.items() if parent.is_aimed or parent.differs
            ),
        )

    def _leaning(self) -> dict[str, float]:
        weighted = [(self._rare, RARE_WEIGHT), (self._old_bugs, OLD_BUG_WEIGHT)]
        weighted += [(odds, ON_TARGET_WEIGHT) for odds in (self._aimed, self._differing)]
        leaning: dict[str, float] = {}
        for odds, weight in weighted:
            for name, lift in odds.lifts().items():
                leaning[name] = leaning.get(name, 0) + weight * lift
        return leaning

    def _promise(self, parent: Parent) -> float:
        """Each feature has one vote, which its cases share. A parent's votes are shared with its mutants."""
        return (1 + sum(1 / self._seen[feature] for feature in parent.features)) / (1 + parent.mutants)

    def _keep(self, parent: Parent) -> None:
        if len(self._parents) == PARENTS_KEPT:
            self._parents.remove(min(self._parents, key=self._promise))
        self._parents.append(parent)
