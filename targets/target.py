"""What every compiler under test offers."""

import inspect
import re
import sys
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import ClassVar, Literal, Self, cast

from tilefuzz.devices.architectures import AMD_ARCHES, ARCH
from tilefuzz.devices.device import Job
from tilefuzz.devices.nvrtc import Nvrtc
from tilefuzz.generators.profile import Profile
from tilefuzz.ir.case import Case, Options, OptionValue
from tilefuzz.ir.outcomes import Fault, Observation
from tilefuzz.ir.statements import Kernel
from tilefuzz.oracles.allocation import Cache
from tilefuzz.oracles.compare import Difference
from tilefuzz.oracles.expected import Expected

DeviceKind = Literal["auto", "gpu", "emulator"]
# Where it costs time to see which passes change a program, one program in so many is watched.
SAMPLING = 4


@dataclass(frozen=True)
class Settings:
    """Which compiler to test, and where. `options` override those of each case."""

    target: str = "builtin"
    python: str | None = None
    device: DeviceKind = "auto"
    arch: str | None = None
    options: Options = field(default_factory=dict)
    plants: tuple[str, ...] = ()
    # Counted round the GPUs that there are.
    gpu_index: int = 0
    # The megabytes that one process may hold.
    memory: int = 4096
    # The Python of another build. Only what that handles can be a finding.
    baseline: str | None = None
    # Whether to see which passes change every program, even where that costs time.
    watches_all: bool = False

    @classmethod
    def from_words(
        cls,
        target: str,
        python: str | None,
        device: str,
        arch: str | None,
        options: Sequence[str],
        plants: Sequence[str],
        baseline: str | None = None,
    ) -> "Settings":
        """Read settings as they are typed on a command line, where each option is `KEY=VALUE`."""
        check_arch(arch)
        kind, chosen = cast(DeviceKind, str(device)), dict(map(option, options))
        return cls(target, python, kind, arch, chosen, tuple(plants), baseline=baseline)


def check_arch(arch: str | None) -> None:
    if arch is not None and not ARCH.fullmatch(arch) and arch not in AMD_ARCHES:
        amd = " or ".join(AMD_ARCHES)
        raise UsageError(f"{arch!r} is not a CUDA architecture, which is written like sm_90, nor {amd}")


def option(text: str) -> tuple[str, OptionValue]:
    key, equals, value = text.partition("=")
    if not key or not equals:
        raise UsageError(f"an option is written KEY=VALUE, not {text!r}")
    if re.fullmatch(r"-?[0-9]{1,18}", value):
        return key, int(value)
    return key, {"true": True, "false": False}.get(value.lower(), value)


def option_key(written: str) -> str:
    """Give the `KEY` of an option that is written `KEY` or `KEY.NAME`."""
    return written.partition(".")[0]


def is_sampled(source: str) -> bool:
    """Tell whether to watch a compiler's passes on this program. One text always gets one answer."""
    return zlib.crc32(source.encode()) % SAMPLING == 0


class UsageError(Exception):
    """The settings make no sense: an unknown target, option or planted fault, say."""


@dataclass(frozen=True)
class Stage:
    """The program after the step or pass `name`. `kernel` is None where it cannot be read back.

    `text` is the stage in the compiler's own language, if that is not ours.
    """

    name: str
    kernel: Kernel | None
    text: str = ""


@dataclass(frozen=True)
class CudaProgram:
    """All that it takes to build a kernel's CUDA again and to run it."""

    nvrtc: Nvrtc
    source: str
    job: Job


@dataclass(frozen=True)
class Result:
    """What came of one case: a `fault` if it did not build, and otherwise an observation per run."""

    observations: Sequence[Observation] = ()
    fault: Fault | None = None
    # The step or pass that raised the fault, if one did.
    failed_in: str = ""
    # "gpu", "emulator", or "cpu" for native code.
    device: str = ""
    # Interpreted for every case, since native code hides reads out of bounds.
    last_stage: Stage | None = None
    caches: Sequence[Cache] = ()
    # Positions of the schedule steps that `skip_refused` left out.
    skipped_steps: tuple[int, ...] = ()
    # The steps and passes that changed the program.
    changed_by: tuple[str, ...] = ()
    # The passes that ran, and of which `changed_by` tells. If that costs time, only for a sample.
    watched: tuple[str, ...] = ()
    cuda: CudaProgram | None = None
    # What the compiler gave, by its language and in the order in which it was made: `cuda`, then `ptx`.
    emitted: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Report:
    """A failure, as an export tells it to the compiler's maintainers."""

    case: Case
    expected: Sequence[Expected]
    fault: Fault
    blame: str
    seen_by: str
    # The differing elements side by side, and the diff across the guilty stage. Either may be empty.
    differences: str
    diff: str
    # What happens to what, and a report that may be of the same cause.
    title: str = ""
    link: str = ""
    had_gpu: bool = False
    # The elements of `differences`, and what someone has written down of the cause.
    wrong: Sequence[Difference] = ()
    mechanism: str = ""
    # Whether someone has found that `link` is of this very cause.
    is_reported: bool = False

    @property
    def failing_run(self) -> Expected:
        return self.expected[self.wrong[0].run - 1 if self.wrong else 0]


class Target(ABC):
    """An adapter. It reads its own options from `case.options[self.name]`, and nowhere else.

    The constructor raises `BrokenEnvironmentError` where the compiler cannot work.
    """

    name: ClassVar[str]
    profile: ClassVar[Profile] = Profile()
    # A campaign gives each case one value of each option here.
    drawn_options: ClassVar[Mapping[str, Sequence[OptionValue]]] = {}
    # Options about this machine, such as a program's path. They come from `settings`, and are never stored.
    local_options: ClassVar[Collection[str]] = ()
    batch_size: ClassVar[int] = 16
    # Whether the compiler has a process of its own. If not, a crash or a hang of ours is taken for its.
    is_isolated: ClassVar[bool] = False
    # Whether its loops mean the same near the ends of their type, where a plain counter overflows.
    counts_exactly: ClassVar[bool] = True

    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    @cached_property
    def baseline(self) -> Self | None:
        """The build that the settings compare this one with. It starts on first use."""
        if self.settings.baseline is None:
            return None
        other = type(self)(
            replace(self.settings, python=self.settings.baseline, baseline=None, watches_all=False)
        )
        other.follow(self)
        return other

    def follow(self, tested: Self) -> None:  # noqa: B027 - most targets have nothing to reuse
        """Learn that this build is the baseline of `tested`, and so gets each case right after that."""

    @classmethod
    def options_for(cls, case: Case) -> Mapping[str, Sequence[OptionValue]]:
        """Give the options that a campaign draws for one case, which may be a choice among `drawn_options`.

        `KEY.NAME` is the option `KEY` for the one buffer or variable `NAME`, or for its loop.
        """
        return cls.drawn_options

    @property
    @abstractmethod
    def version(self) -> str:
        """The build, as a PEP 440 version. A git commit goes in the local part: `0.28.dev0+g1a2b3c4`."""

    @property
    def files(self) -> Sequence[str]:
        """The files and folders that the compiler is made of. By default, the package of the subclass."""
        package = sys.modules[type(self).__module__.partition(".")[0]]
        return (
            []
            if package.__name__ == "tilefuzz"
            else [*getattr(package, "__path__", [inspect.getfile(type(self))])]
        )

    @property
    @abstractmethod
    def device(self) -> str:
        """What runs the kernels: "gpu", "emulator" or "cpu". A case's options may choose another."""

    @abstractmethod
    def run(self, cases: Sequence[Case], *, skip_refused: bool = False) -> list[Result]:
        """Build and run valid cases. With `skip_refused`, a refused step is left out and the rest go on."""

    @abstractmethod
    def source(self, case: Case) -> str:
        """Write the case in the compiler's own language. The built-in compiler gives its CUDA."""

    def stages(self, case: Case) -> Iterator[Stage]:
        """Yield the program after each step, and after each pass that changed it, until one fails."""
        return iter(())

    def listings(self, case: Case) -> Iterator[Stage]:
        """Yield the stages to compare with a baseline's. Their text is enough, so there may be more."""
        return self.stages(case)

    def explain(self, case: Case, passes: Callable[[Result], bool]) -> str:
        """For wrong code that no stage shows, name a stage or option whose change makes it pass, if any."""
        return ""

    def is_cured_without(self, case: Case, blame: str, passes: Callable[[Result], bool]) -> bool | None:
        """Tell whether a wrong case passes without the one thing that `explain` named for a case like it.

        The reducer asks this of each candidate. None means that only `explain` can tell.
        """
        return None

    def build_until(self, case: Case, name: str) -> Result | None:
        """Build a case only as far as it takes to give its fault in the pass `name`, if it has one there.

        The reducer asks this of each candidate for an error. None means that only `run` can tell.
        """
        return None

    def check_options(self, options: Options) -> None:
        """Raise `UsageError` for an option that the target does not have, or a value it cannot take."""
        for written, value in options.items():
            key = option_key(written)
            if key not in self.drawn_options:
                raise UsageError(f"{self.name} has no option {key!r}; it has {list(self.drawn_options)}")
            # A value is repeated to be drawn more often.
            allowed = list(dict.fromkeys(self.drawn_options[key]))
            if value not in allowed:
                raise UsageError(f"{key} must be one of {allowed}, not {value!r}")

    def cuda_program(self, case: Case) -> CudaProgram | None:
        """Give the CUDA C++ of a case, if that needs no more than its prelude and is free of type punning."""
        return None

    def export(self, report: Report, stem: str) -> Mapping[str, str]:
        """Give a stand-alone script, a pytest file and an issue text, by file name."""
        raise UsageError(f"{self.name} has no export: the case file itself repeats the failure")

    @property
    def compiler_cpu_seconds(self) -> float:
        """The time that the compiler under test has needed for itself so far."""
        return 0.0

    @property
    def child_cpu_seconds(self) -> float:
        """All the time that the target's own child processes, living or dead, have used so far."""
        return 0.0

    def restart(self) -> bool:
        """Give the compiler a fresh process, and tell whether it has one of its own."""
        return False

    def close(self) -> None:  # noqa: B027 - most targets have nothing to stop
        """Stop the target's processes and remove its files."""
