"""How a run ends when it breaks a rule."""

from tilefuzz.ir.outcomes import Verdict
from tilefuzz.ir.statements import Stmt


class ViolationError(Exception):
    """A run broke a rule. It makes a source case invalid, and earns a stage `verdict`."""

    def __init__(self, message: str, verdict: Verdict = Verdict.INVALID) -> None:
        super().__init__(message)
        self.message = message
        self.verdict = verdict
        self.statement: Stmt | None = None
        self.counters: list[str] = []
