"""Which case has which number."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from tilefuzz.generators.choices import Choices, RandomChoices
from tilefuzz.generators.config import MUTATION_COUNTS
from tilefuzz.generators.families import FAMILIES, families_for, generate
from tilefuzz.generators.mutation import mutate
from tilefuzz.generators.profile import Profile
from tilefuzz.harness.campaign.constructs import constructs, spelling
from tilefuzz.ir.case import Case, CaseError, Options
from tilefuzz.ir.parser import parse
from tilefuzz.ir.printer import print_case
from tilefuzz.oracles.expected import expect, steps_after_edit
from tilefuzz.targets.target import Target, UsageError

MUTANTS = "mutants"
REDRAWS = 8
TRIES_PER_MUTATION = 8
# Drawing a case costs a hundredth of what an outside compiler needs for it.
CANDIDATES = 4
OPTIONS_INHERITED = 0.9


@dataclass(frozen=True)
class Draw:
    """A seed, some families and a target name one endless series of cases, whoever draws them.

    A case that has a construct of `steering` is drawn anew, but for that share. A case that has a parent is
    a mutant of it. With a `leaning`, which has a weight for some constructs, the heaviest of a few is taken.
    """

    seed: int
    families: tuple[str, ...]
    steering: Mapping[str, float] = field(default_factory=dict)
    parents: Mapping[int, str] = field(default_factory=dict)
    leaning: Mapping[str, float] = field(default_factory=dict)
    # The mutants that keep most of their parent's options, and those that a baseline gets even if they pass.
    heirs: frozenset[int] = frozenset()
    compared: frozenset[int] = frozenset()

    def with_parents(self, indices: Iterable[int], texts: Sequence[str]) -> "Draw":
        """Every other round through the families is of mutants."""
        mutants = [index for index in indices if texts and index // len(self.families) % 2 == 0]
        return replace(
            self, parents={n: RandomChoices(f"{self.seed}/{n}/parent").pick(texts) for n in mutants}
        )

    def case(self, index: int, target: type[Target]) -> tuple[str, Case]:
        """Give the family and the case that have this number."""
        choices = RandomChoices(f"{self.seed}/{index}")
        if index in self.parents:
            parent = parse(self.parents[index])
            case = mutant(parent, choices, target.profile)
            inherited = parent.options.get(target.name, {}) if index in self.heirs else {}
            return MUTANTS, with_drawn_options(case, choices, target, self.steering, inherited)
        if not self.leaning:
            return self._fresh(index, choices, target)
        starts = [index, *(choices.below(len(self.families)) for _ in range(CANDIDATES - 1))]
        return max((self._fresh(start, choices, target) for start in starts), key=self._weight)

    def _weight(self, drawn: tuple[str, Case]) -> float:
        family, case = drawn
        return sum(self.leaning.get(name, 0) for name in (family, *constructs(case)))

    def _fresh(self, index: int, choices: Choices, target: type[Target]) -> tuple[str, Case]:
        for attempt in range(REDRAWS):
            family = self.families[(index + attempt) % len(self.families)]
            case = generate(family, choices, target.profile)
            shares = [self.steering.get(name, 1) for name in constructs(case)] if self.steering else []
            if choices.boolean(min(shares, default=1)):
                break
        return family, with_drawn_options(case, choices, target, self.steering)


def with_drawn_options(
    case: Case,
    choices: Choices,
    target: type[Target],
    steering: Mapping[str, float] | None = None,
    inherited: Options | None = None,
) -> Case:
    options = {}
    for key, values in target.options_for(case).items():
        if inherited and inherited.get(key) in values and choices.boolean(OPTIONS_INHERITED):
            options[key] = inherited[key]
            continue
        for _ in range(REDRAWS):
            options[key] = choices.pick(values)
            share = (steering or {}).get(spelling(key, options[key]))
            if share is None or choices.boolean(share):
                break
    return Case(case.kernel, case.schedule, case.inputs, {target.name: options} if options else {})


def mutant(case: Case, choices: Choices, profile: Profile) -> Case:
    """Mutate a case a few times. A mutation that leaves it with no single answer is dropped."""
    for _ in range(choices.pick(MUTATION_COUNTS)):
        steps = steps_after_edit(case)
        for _ in range(TRIES_PER_MUTATION):
            try:
                changed = parse(print_case(mutate(case, choices, profile)))
                expect(changed, steps)
            except CaseError:
                continue
            if changed != case:
                case = changed
                break
    return case


def chosen_families(asked: Sequence[str], target: type[Target]) -> tuple[str, ...]:
    possible = families_for(target.profile)
    for family in asked:
        if family not in FAMILIES:
            raise UsageError(f"there is no family {family!r}; the families are {', '.join(FAMILIES)}")
        if family not in possible:
            raise UsageError(f"{target.name} cannot express {family}; it can {', '.join(possible)}")
    return tuple(family for family in possible if family in asked or not asked)
