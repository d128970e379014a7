"""The base of every target whose compiler lives in a process of its own."""

from typing import ClassVar

from tilefuzz.ir.case import Case, OptionValue
from tilefuzz.targets.outside.process import Compiler, Runner
from tilefuzz.targets.target import Settings, Target, UsageError


class OutsideTarget(Target):
    """A subclass names its `compiler`, and calls that runner's handlers through `self.runner.request`."""

    compiler: ClassVar[Compiler]
    is_isolated = True

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        if settings.plants:
            raise UsageError(f"faults can be planted in the built-in compiler only, not in {self.name}")
        self.runner = Runner(self.compiler, settings.python)

    @property
    def version(self) -> str:
        return self.runner.version

    def option(self, case: Case, key: str, default: OptionValue) -> OptionValue:
        return case.options.get(self.name, {}).get(key, default)

    @property
    def compiler_cpu_seconds(self) -> float:
        return self.runner.cpu_seconds - self.runner.overhead_seconds

    @property
    def child_cpu_seconds(self) -> float:
        return self.runner.cpu_seconds

    def close(self) -> None:
        self.runner.close()
