"""What the targets that start from Triton source share."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

from tilefuzz.generators.profile import Construct
from tilefuzz.ir.case import Case
from tilefuzz.ir.expressions import Buffer
from tilefuzz.oracles.expected import Expected, expect
from tilefuzz.targets.outside.target import OutsideTarget
from tilefuzz.targets.outside.writer import type_name
from tilefuzz.targets.target import Result
from tilefuzz.targets.triton.style import Style
from tilefuzz.targets.triton.writer import Script, write

OLDEST = "3.6"
UNSUPPORTED_CONSTRUCTS = frozenset({Construct.BLOCKS, Construct.SCHEDULES, Construct.COPIES})
# Line numbers only cost time, and a crash must not wait for a backtrace.
ENVIRONMENT = {"TRITON_DISABLE_LINE_INFO": "1", "LLVM_DISABLE_SYMBOLIZATION": "1"}


class TritonSourceTarget(OutsideTarget):
    """A subclass builds and runs one script. `has_threads` says whether its lanes need barriers."""

    has_threads: bool
    # Kernels are compiled one by one, so a small batch loses nothing.
    batch_size = 4

    @abstractmethod
    def build_and_run(
        self, case: Case, script: Script, expected: Sequence[Expected], without: Sequence[str]
    ) -> Result:
        """Build and run a script, leaving out the passes and specialisations that `without` names."""

    def script(self, case: Case) -> Script:
        return write(case, self.styled(case, Style(barriers=self.has_threads)))

    def build(self, case: Case, tag: int, skip_refused: bool) -> Result:
        return self.attempt(case)

    def attempt(self, case: Case, without: Sequence[str] = ()) -> Result:
        return self.or_unsupported(
            case, lambda: self.build_and_run(case, self.script(case), expect(case), without)
        )


def launch_arguments(case: Case, script: Script, arguments: Mapping[str, Any]) -> list[str | float]:
    """List the arguments as a launcher sees them: the type of each buffer, and the value of each scalar."""
    return [
        type_name(parameter.dtype) if isinstance(parameter, Buffer) else arguments[parameter.name].item()
        for parameter in (*case.kernel.params, *script.scratch)
    ]


def scratch_bytes(script: Script) -> dict[str, int]:
    """Give the size of each workspace, under a name that no parameter can have."""
    return {f"workspace {buffer.name}": buffer.size * buffer.dtype.bytes for buffer in script.scratch}
