"""What a finding's case says of it: its title, how ordinary it is, and whether it is known already."""

from dataclasses import dataclass
from functools import lru_cache

from tilefuzz.harness.campaign.failures import Finding, News
from tilefuzz.harness.campaign.precedents import Precedent, precedent
from tilefuzz.harness.campaign.runs import Run
from tilefuzz.harness.campaign.titles import title_of
from tilefuzz.harness.campaign.unusual import unusual_parts
from tilefuzz.harness.checking.judge import Outcome
from tilefuzz.harness.checking.worker import Identity
from tilefuzz.ir.parser import parse


@dataclass(frozen=True)
class Reading:
    title: str
    unusual: list[str]
    like: Precedent | None


@lru_cache(maxsize=4096)
def reading(text: str, outcome: Outcome, identity: Identity) -> Reading:
    case = parse(text)
    return Reading(
        title_of(case, outcome), unusual_parts(case, identity.target), precedent(case, outcome, identity)
    )


def is_intended(finding: Finding, run: Run) -> bool:
    """Tell whether upstream intends what every case of a finding does. A change is news all the same."""
    is_change = run.is_gate or finding.original.passed_before or finding.status is News.REGRESSED
    likes = (reading(case.text, case.outcome, run.identity).like for case in finding.cases)
    return not is_change and all(like and like.intended for like in likes)
