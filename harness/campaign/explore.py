"""Draw a batch of cases and give each its verdict. This runs in a worker's process."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

from tilefuzz.generators.choices import RandomChoices
from tilefuzz.generators.families import FAMILIES, families_for, generate
from tilefuzz.harness.judge import Outcome, harness_error, judge_batch, with_options
from tilefuzz.ir.case import Case, CaseError
from tilefuzz.ir.outcomes import Verdict
from tilefuzz.ir.printer import print_case
from tilefuzz.ir.schedules import without_steps
from tilefuzz.ir.statements import Block
from tilefuzz.ir.walk import find
from tilefuzz.oracles.expected import Expected, expect
from tilefuzz.targets.target import Target, UsageError


@dataclass(frozen=True)
class Draw:
    """A seed, some families and a target name one endless series of cases, whoever draws them."""

    seed: int
    families: tuple[str, ...]

    def family(self, index: int) -> str:
        return self.families[index % len(self.families)]

    def case(self, index: int, target: type[Target]) -> Case:
        choices = RandomChoices(f"{self.seed}/{index}")
        case = generate(self.family(index), choices, target.profile)
        options = {key: choices.pick(values) for key, values in target.drawn_options.items()}
        return replace(case, options={target.name: options} if options else {})


@dataclass(frozen=True)
class Record:
    """What a campaign learns from one case. `text` is there only if someone will need to look at it."""

    index: int
    outcome: Outcome
    digest: bytes = b""
    # How many schedule steps the compiler accepted, for a case that has blocks.
    steps: int | None = None
    text: str = ""


def chosen_families(asked: Sequence[str], target: type[Target]) -> tuple[str, ...]:
    possible = families_for(target.profile)
    for family in asked:
        if family not in FAMILIES:
            raise UsageError(f"there is no family {family!r}; the families are {', '.join(FAMILIES)}")
        if family not in possible:
            raise UsageError(f"{target.name} cannot express {family}; it can {', '.join(possible)}")
    return tuple(family for family in possible if family in asked or not asked)


def explore(target: Target, draw: Draw, indices: Sequence[int]) -> list[Record]:
    records = []
    valid: dict[int, tuple[Case, list[Expected]]] = {}
    for index in indices:
        case = None
        try:
            case = with_options(draw.case(index, type(target)), target.settings)
            valid[index] = case, expect(case)
        except Exception as error:
            is_invalid = isinstance(error, CaseError)
            outcome = Outcome(Verdict.INVALID, str(error)) if is_invalid else harness_error(error)
            records.append(record(index, case, outcome) if case else Record(index, outcome))
    cases, answers = [case for case, _ in valid.values()], [expected for _, expected in valid.values()]
    outcomes = judge_batch(target, cases, answers, skip_refused=True)
    return records + [record(*found) for found in zip(valid, cases, outcomes, strict=True)]


def record(index: int, drawn: Case, outcome: Outcome) -> Record:
    case = replace(drawn, schedule=without_steps(drawn.schedule, outcome.skipped_steps))
    # Two cases are distinct only if their programs are: other inputs are not enough.
    digest = hashlib.blake2b(print_case(Case(case.kernel, case.schedule)).encode(), digest_size=8).digest()
    is_notable = outcome.verdict.is_finding or outcome.verdict is Verdict.HARNESS_ERROR
    steps = len(case.schedule) if find(case.kernel, Block) else None
    return Record(index, outcome, digest, steps, print_case(case) if is_notable else "")
