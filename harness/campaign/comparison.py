"""Count what a campaign has learnt from its baseline, beside its findings."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from tilefuzz.harness.campaign.explore import Record
from tilefuzz.harness.campaign.store import Json
from tilefuzz.harness.checking.judge import Outcome
from tilefuzz.harness.checking.signature import normalised
from tilefuzz.ir.outcomes import Verdict
from tilefuzz.ir.parser import parse

FIXES_KEPT = 100


@dataclass
class Comparison:
    # The cases that pass on both builds, and those of them for which the builds emit other code.
    passed_on_both: int = 0
    differing: int = 0
    # The failures that the baseline showed only when it had their cases again.
    missed_baseline: int = 0
    # The failing cases that the baseline declines, as it would one that needs a new feature.
    declined_before: int = 0
    # The cases that ran on the baseline, and whose code nothing here can run any more.
    no_longer_run: int = 0
    # For each way in which the baseline alone fails: its first case and message, and how many it has.
    fixed: dict[str, Json] = field(default_factory=dict)

    def add(self, outcome: Outcome) -> None:
        if outcome.verdict == outcome.baseline_verdict == Verdict.PASS:
            self.passed_on_both += 1
            self.differing += outcome.differs
        elif outcome.verdict is Verdict.FAILED_BEFORE:
            self.declined_before += Verdict(outcome.baseline_verdict).is_declined
        elif (outcome.verdict, outcome.baseline_verdict) == (Verdict.COMPILED, Verdict.PASS):
            self.no_longer_run += 1

    def add_fixed(self, record: Record, save: Callable[[str], Path]) -> None:
        """Errors go together by their words. Wrong code is not blamed, and so goes by its verdict."""
        verdict, message = Verdict(record.outcome.baseline_verdict), record.outcome.baseline_message
        key = normalised(message, parse(record.text)) if verdict.kind == "error" else verdict
        if key in self.fixed:
            self.fixed[key]["count"] += 1
        elif len(self.fixed) < FIXES_KEPT:
            self.fixed[key] = {
                "verdict": verdict,
                "message": message,
                "count": 1,
                "path": str(save(record.text)),
            }

    def as_json(self) -> Json:
        return vars(self) | {"fixed": list(self.fixed.values())}
