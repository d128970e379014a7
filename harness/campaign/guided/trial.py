"""Turn a fuzzer's choices into a case, and try that quickly: lower it, and interpret the result."""

from tilefuzz.compiler.errors import RefusedError
from tilefuzz.compiler.faults.catalog import planted
from tilefuzz.generators.choices import Choices
from tilefuzz.generators.families import generate
from tilefuzz.harness.campaign.draw import mutant, with_drawn_options
from tilefuzz.harness.campaign.plan import Plan
from tilefuzz.ir.case import Case
from tilefuzz.oracles.allocation import judge_cache
from tilefuzz.oracles.compare import judge_stage
from tilefuzz.oracles.expected import expect
from tilefuzz.targets.builtin import caches_of, compilation_of
from tilefuzz.targets.registry import target_class

MUTANTS = 0.4


class Trial:
    def __init__(self, plan: Plan) -> None:
        self._plan, self._target = plan, target_class(plan.settings.target)

    def case(self, choices: Choices) -> Case:
        profile = self._target.profile
        case = generate(choices.pick(self._plan.families), choices, profile)
        case = mutant(case, choices, profile) if choices.boolean(MUTANTS) else case
        return with_drawn_options(case, choices, self._target)

    def goes_wrong(self, case: Case) -> bool:
        try:
            with planted(self._plan.settings.plants):
                compilation = compilation_of(case, skip_refused=True)
                compilation.finish("kernel")
            fault = judge_stage(expect(case), compilation.kernel)
        except RefusedError:
            return False
        except Exception:  # The target's own run says what it means.
            return True
        return bool(fault and fault.verdict.is_finding) or any(map(judge_cache, caches_of(compilation)))
