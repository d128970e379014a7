"""Count what a campaign has drawn and checked."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any

from tilefuzz.harness.campaign.comparison import Comparison
from tilefuzz.harness.campaign.explore import Record
from tilefuzz.ir.outcomes import NOWHERE, Verdict

REASONS_SHOWN = 10
REASONS_KEPT = 1000
# In each family. A later case counts as distinct unless it repeats one of these.
DIGESTS_KEPT = 5000


def count_checked(verdicts: Counter[Verdict]) -> int:
    return sum(count for verdict, count in verdicts.items() if verdict.is_checked)


@dataclass
class FamilyTally:
    verdicts: Counter[Verdict] = field(default_factory=Counter)
    digests: set[str] = field(default_factory=set)
    distinct: int = 0
    changed_by: Counter[str] = field(default_factory=Counter)
    # How many of its programs the target watched its passes on.
    watched: int = 0
    with_blocks: int = 0
    with_two_steps: int = 0

    def as_json(self) -> dict[str, Any]:
        return {
            "cases": self.verdicts.total(),
            "checked": count_checked(self.verdicts),
            "distinct": self.distinct,
            "verdicts": dict(self.verdicts),
            "changed_by": dict(sorted(self.changed_by.items())),
            "watched": self.watched,
            "with_blocks": self.with_blocks,
            "with_two_steps": self.with_two_steps,
        }


class Tally:
    def __init__(self) -> None:
        self.families: defaultdict[str, FamilyTally] = defaultdict(FamilyTally)
        self.verdicts = Counter[Verdict]()
        self.devices = Counter[str]()
        self.constructs, self.failures_with = Counter[str](), Counter[str]()
        # The cases that had passed on another build, and were run again.
        self.rechecked = 0
        # The cases that only the instrumented compiler and the interpreter had.
        self.interpreted = self.guide_restarts = 0
        # Those that ran on a watched program, in the order in which they were first met.
        self.passes: dict[str, None] = {}
        # Why cases went unchecked.
        self.reasons = Counter[str]()
        self.comparison = Comparison()

    def add(self, record: Record) -> None:
        own, outcome = self.families[record.family], record.outcome
        own.verdicts[outcome.verdict] += 1
        own.distinct += record.digest not in own.digests
        if len(own.digests) < DIGESTS_KEPT:
            own.digests.add(record.digest)
        self.constructs.update(record.constructs if outcome.verdict.is_checked else ())
        self.failures_with.update(record.constructs if outcome.verdict.is_finding else ())
        own.changed_by.update(set(outcome.changed_by))
        own.watched += bool(outcome.watched)
        self.passes.update(dict.fromkeys(outcome.watched))
        own.with_blocks += record.steps is not None
        own.with_two_steps += (record.steps or 0) >= 2
        self.verdicts[outcome.verdict] += 1
        self.comparison.add(outcome)
        if outcome.verdict.is_checked and outcome.device not in ("", NOWHERE):
            self.devices[outcome.device] += 1
        reason = str(outcome).partition("\n")[0][:120]
        if not outcome.verdict.is_checked and (reason in self.reasons or len(self.reasons) < REASONS_KEPT):
            self.reasons[reason] += 1

    @property
    def checked(self) -> int:
        return count_checked(self.verdicts)

    def reach(self) -> dict[str, Any]:
        """Give the share of the watched programs that each pass changed, in all and in each family."""
        families = {name: own for name, own in sorted(self.families.items()) if own.watched}
        watched = sum(own.watched for own in families.values())
        passes = {
            name: {
                "share": round(sum(own.changed_by[name] for own in families.values()) / watched, 4),
                "families": {
                    family: round(own.changed_by[name] / own.watched, 4)
                    for family, own in families.items()
                    if own.changed_by[name]
                },
            }
            for name in self.passes
        }
        never = [name for name, own in passes.items() if not own["families"]]
        return {"watched": watched, "passes": passes, "never_reached": never}

    def as_json(self) -> dict[str, Any]:
        return {
            "cases": self.verdicts.total(),
            "checked": self.checked,
            "verdicts": dict(self.verdicts),
            "devices": dict(self.devices),
            "families": {name: family.as_json() for name, family in sorted(self.families.items())},
            "constructs": dict(sorted(self.constructs.items())),
            "failures_with": dict(sorted(self.failures_with.items())),
            "reach": self.reach(),
            "comparison": self.comparison.as_json(),
            "rechecked": self.rechecked,
            "interpreted": self.interpreted,
            "guide_restarts": self.guide_restarts,
            "unchecked_because": dict(self.reasons.most_common(REASONS_SHOWN)),
        }
