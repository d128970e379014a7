"""What came of running a kernel: the words that devices, oracles and targets share."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from numpy.typing import NDArray

# The blame where every stage is right and yet the kernel is wrong: code generation, or a tool below it.
CODEGEN = "codegen"
NVRTC, PTXAS = "nvrtc", "ptxas"
# The device of a kernel that was built for a card which nothing here can stand in for.
NOWHERE = "none"


class Verdict(StrEnum):
    """Findings come first, each cause before its symptoms.

    Only a comparison with a baseline gives `newly-declined` or `failed-before`.
    """

    CRASH = "crash"
    TIMEOUT = "timeout"
    NEWLY_DECLINED = "newly-declined"
    INTERNAL_ERROR = "internal-error"
    OUT_OF_BOUNDS = "out-of-bounds"
    MISALIGNED = "misaligned"
    UNINITIALIZED_READ = "uninitialized-read"
    RACE = "race"
    STRAY_WRITE = "stray-write"
    WRONG_VALUE = "wrong-value"
    OVER_ALLOCATION = "over-allocation"
    PASS = "pass"
    COMPILED = "compiled"
    FAILED_BEFORE = "failed-before"
    REFUSED = "refused"
    UNSUPPORTED = "unsupported"
    INVALID = "invalid"
    HARNESS_ERROR = "harness-error"

    @property
    def rank(self) -> int:
        """Where several verdicts apply, the lowest rank is reported."""
        return _RANKS[self]

    @property
    def kind(self) -> str:
        """The class of a finding, which reduction keeps: `error`, `wrong code` or `allocation`."""
        if self.rank <= Verdict.INTERNAL_ERROR.rank:
            return "error"
        if self.rank <= Verdict.WRONG_VALUE.rank:
            return "wrong code"
        return "allocation" if self is Verdict.OVER_ALLOCATION else self.value

    @property
    def is_finding(self) -> bool:
        return self.rank < Verdict.PASS.rank

    @property
    def is_checked(self) -> bool:
        return self.rank <= Verdict.PASS.rank

    @property
    def is_answered(self) -> bool:
        """Whether the compiler has dealt with the case, even if nothing here could run the result."""
        return self.is_checked or self in (Verdict.COMPILED, Verdict.FAILED_BEFORE)

    @property
    def is_declined(self) -> bool:
        return self in (Verdict.REFUSED, Verdict.UNSUPPORTED)

    def mends(self, failure: "Verdict") -> bool:
        """Tell whether this verdict shows that an earlier failure is fixed.

        A clean build or refusal fixes an error. It says nothing of the code that used to be wrong.
        """
        return self.is_checked or (self in (Verdict.COMPILED, Verdict.REFUSED) and failure.kind == "error")


_RANKS = {verdict: rank for rank, verdict in enumerate(Verdict)}


@dataclass(frozen=True)
class Fault:
    """Why a build or a run gave no right result. `quote` is the faulty PTX or statement, if known."""

    verdict: Verdict
    message: str
    quote: str = ""


@dataclass(frozen=True)
class Observation:
    """One run: each parameter buffer afterwards, flat. With a fault, the buffers may be missing."""

    buffers: Mapping[str, NDArray[Any]] = field(default_factory=dict)
    fault: Fault | None = None


class BrokenEnvironmentError(Exception):
    """A compiler or a device cannot work here. The message says why, and how to get it."""
