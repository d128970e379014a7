"""Give a batch of cases their verdicts. This runs in a worker's process."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress

from tilefuzz.harness.campaign.constructs import constructs
from tilefuzz.harness.campaign.draw import Draw
from tilefuzz.harness.checking.baseline import compared
from tilefuzz.harness.checking.judge import Outcome, harness_error, judge_batch, with_options
from tilefuzz.ir.case import Case, CaseError
from tilefuzz.ir.outcomes import Verdict
from tilefuzz.ir.parser import parse
from tilefuzz.ir.printer import print_case
from tilefuzz.ir.schedules import without_steps
from tilefuzz.ir.statements import Block
from tilefuzz.ir.walk import find
from tilefuzz.oracles.expected import Expected, expect
from tilefuzz.targets.target import Target, is_sampled

GUIDED = "guided"
# The number of a case in the draw, or the text of one that coverage chose.
Pick = int | str


@dataclass(frozen=True)
class Record:
    """What a campaign learns from one case. `text` lacks the steps that the compiler refused."""

    index: int
    family: str
    outcome: Outcome
    digest: str = ""
    constructs: frozenset[str] = frozenset()
    # How many schedule steps the compiler accepted, for a case that has blocks.
    steps: int | None = None
    text: str = ""
    # Of the whole case as it was drawn, to know it again on another build.
    key: str = ""


def picked(draw: Draw, pick: Pick, target: type[Target]) -> tuple[int, str, Case]:
    return (pick, *draw.case(pick, target)) if isinstance(pick, int) else (-1, GUIDED, parse(pick))


def explore(target: Target, draw: Draw, picks: Sequence[Pick], skip_refused: bool = True) -> list[Record]:
    """Give a record for each pick, in their order."""
    records: dict[int, Record] = {}
    valid: dict[int, tuple[int, str, Case]] = {}
    answers: list[list[Expected]] = []
    for position, pick in enumerate(picks):
        index, family, case = -1, "", None
        try:
            index, family, case = picked(draw, pick, type(target))
            case = with_options(case, target.settings)
            answers.append(expect(case))
            valid[position] = index, family, case
        except Exception as error:
            is_invalid = case and isinstance(error, CaseError)
            outcome = Outcome(Verdict.INVALID, str(error)) if is_invalid else harness_error(error)
            undrawn = Record(pick if isinstance(pick, int) else -1, "none", outcome)
            records[position] = record(index, family, case, outcome) if case else undrawn
    cases = [case for _, _, case in valid.values()]
    outcomes = judge_batch(target, cases, answers, skip_refused)
    due = [is_for_baseline(draw, picks[n], outcome) for n, outcome in zip(valid, outcomes, strict=True)]
    chosen = list(compress(cases, due)), list(compress(answers, due)), list(compress(outcomes, due))
    others = iter(compared(target, *chosen, skip_refused))
    for (position, drawn), outcome, is_due in zip(valid.items(), outcomes, due, strict=True):
        records[position] = record(*drawn, next(others) if is_due else outcome)
    return [records[position] for position in range(len(picks))]


def is_for_baseline(draw: Draw, pick: Pick, outcome: Outcome) -> bool:
    """A case that is right needs no baseline. A sample gets it, to show what is fixed and what differs."""
    if outcome.verdict in (Verdict.PASS, Verdict.COMPILED):
        return pick in draw.compared or is_sampled(text_digest(f"{draw.seed}/{pick}"))
    return True


def record(index: int, family: str, drawn: Case, outcome: Outcome) -> Record:
    case = replace(drawn, schedule=without_steps(drawn.schedule, outcome.skipped_steps))
    text = print_case(case)
    # Two cases are distinct only if their programs are: other inputs are not enough.
    digest = text_digest(re.split(r"(?m)^(?:inputs|options) = ", text, maxsplit=1)[0].rstrip())
    steps = len(case.schedule) if find(case.kernel, Block) else None
    key = text_digest(print_case(drawn) if outcome.skipped_steps else text)
    return Record(index, family, outcome, digest, constructs(case), steps, text, key)


def text_digest(text: str) -> str:
    return hashlib.blake2b(text.encode(), digest_size=8).hexdigest()
