"""The built-in compiler as if it were an outside one. Its "Python" lists the faults of a build."""

import re
from dataclasses import replace

from tilefuzz.ir.expressions import Binary
from tilefuzz.ir.outcomes import BrokenEnvironmentError, Fault, Verdict
from tilefuzz.ir.walk import find
from tilefuzz.targets.builtin import BuiltinTarget
from tilefuzz.targets.target import Result

OF_MIN = {"refuses-min": Verdict.REFUSED, "fails-on-min": Verdict.INTERNAL_ERROR}


def untagged(result):
    """Take a kernel's place in its batch out of its name."""
    return replace(
        result, emitted={key: re.sub(r"kernel\d+", "", text) for key, text in result.emitted.items()}
    )


class Builds(BuiltinTarget):
    name = "builds"
    is_isolated = True
    batch_size = 8

    def __init__(self, settings):
        self.faults, self.cases_with_min = settings.python.split("+"), 0
        if "broken" in self.faults:
            raise BrokenEnvironmentError("it cannot be imported")
        plants = tuple(name for name in self.faults if name not in ("clean", "flaky", *OF_MIN))
        super().__init__(replace(settings, plants=plants))

    @property
    def version(self):
        return f"1+{'.'.join(self.faults)}"

    def run(self, cases, *, skip_refused=False):
        results = super().run(cases, skip_refused=skip_refused)
        return [self._on_min(case) or untagged(result) for case, result in zip(cases, results, strict=True)]

    def _on_min(self, case):
        if not any(node.op == "min" for node in find(case.kernel, Binary)):
            return None
        self.cases_with_min += 1
        verdicts = [OF_MIN[name] for name in self.faults if name in OF_MIN]
        verdicts += [Verdict.INTERNAL_ERROR] * ("flaky" in self.faults and self.cases_with_min % 2 == 0)
        return verdicts and Result(fault=Fault(verdicts[0], "min is too hard"), failed_in="simplify")
