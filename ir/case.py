"""A case: a kernel with its schedule, its inputs, and what is expected of it."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from tilefuzz.ir.dtypes import Number
from tilefuzz.ir.outcomes import Verdict
from tilefuzz.ir.statements import Kernel

# The newest format. A case that has none of its additions is written in format 1.
FORMAT = 2


class Cycle(tuple[Number, ...]):
    """A buffer's values, which repeat a short `pattern`. It is the whole tuple, and prints as the pattern."""

    pattern: tuple[Number, ...]

    def __new__(cls, pattern: Sequence[Number], size: int) -> Self:
        whole, rest = divmod(size, len(pattern))
        cycle = super().__new__(cls, tuple(pattern) * whole + tuple(pattern[:rest]))
        cycle.pattern = tuple(pattern[:size])
        return cycle

    def __reduce__(self) -> tuple[type[Self], tuple[tuple[Number, ...], int]]:
        return type(self), (self.pattern, len(self))


# One run's values by parameter name. A buffer's are flat, and exact in its type.
Run = Mapping[str, Number | tuple[Number, ...]]
OptionValue = str | int | bool
Options = Mapping[str, OptionValue]


@dataclass(frozen=True, slots=True)
class Ref:
    """A bare name in a schedule: a loop variable, a buffer, or what an earlier step returned."""

    name: str


@dataclass(frozen=True, slots=True)
class Step:
    """A schedule step. `results` names all that it returns, or nothing."""

    op: str
    args: tuple[Ref | str | int, ...]
    results: tuple[str, ...] = ()
    line: int = field(default=0, compare=False, repr=False, kw_only=True)


@dataclass(frozen=True, slots=True)
class KnownFailure:
    """On these versions of a target, the case gets one of `verdicts`. An empty `versions` means all.

    An internal error or a crash has the words of `message`. Only the `device`, if any, has to show it.
    `intended` links to where the compiler's makers say that it is no bug. Whoever has triaged the failure
    gives it a `title`, and a `cause` if the case's docstring tells of another.
    """

    target: str
    verdicts: tuple[Verdict, ...]
    versions: str = ""
    blame: str = ""
    link: str = ""
    message: str = ""
    device: str = ""
    intended: str = ""
    title: str = ""
    cause: str = ""


@dataclass(frozen=True)
class Case:
    kernel: Kernel
    schedule: tuple[Step, ...] = ()
    inputs: tuple[Run, ...] = ({},)
    options: Mapping[str, Options] = field(default_factory=dict)
    doc: str = ""
    origin: str = ""
    known: tuple[KnownFailure, ...] = ()
    # The targets on which it has passed.
    targets: tuple[str, ...] = ()

    @property
    def doc_line(self) -> str:
        return " ".join(self.doc.split())

    @property
    def named_targets(self) -> set[str]:
        """The targets that the case says it is for, in any way."""
        return {*self.targets, *self.options, *(known.target for known in self.known)}


class CaseError(Exception):
    """A case is malformed, ill-typed or invalid. `line` is 0 where the cause has none."""

    def __init__(self, message: str, line: int = 0) -> None:
        super().__init__(message, line)
        self.message = message
        self.line = line

    def __str__(self) -> str:
        return f"line {self.line}: {self.message}" if self.line else self.message

    def at(self, file: object) -> str:
        """The message as `file:line: cause`."""
        return f"{file}:{self.line}: {self.message}" if self.line else f"{file}: {self.message}"


class BadCaseError(Exception):
    """A `CaseError`, with the name of its file."""


@contextmanager
def naming(file: Path) -> Iterator[None]:
    try:
        yield
    except CaseError as error:
        raise BadCaseError(error.at(file)) from None
