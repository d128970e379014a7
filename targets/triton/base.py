"""What the targets that start from Triton source share."""

from abc import abstractmethod
from collections.abc import Collection, Mapping
from typing import Any

from tilefuzz.ir.case import Case
from tilefuzz.ir.expressions import Buffer
from tilefuzz.targets.outside.target import OutsideTarget
from tilefuzz.targets.outside.writer import type_name
from tilefuzz.targets.target import Result
from tilefuzz.targets.triton.style import Style
from tilefuzz.targets.triton.writer import Script, write

OLDEST = "3.6"
# Line numbers only cost time, and a crash must not wait for a backtrace.
ENVIRONMENT = {"TRITON_DISABLE_LINE_INFO": "1", "LLVM_DISABLE_SYMBOLIZATION": "1"}


class TritonSourceTarget(OutsideTarget):
    """A subclass builds and runs one script. `has_threads` says whether its lanes need barriers."""

    has_threads: bool
    # Kernels are compiled one by one, so a small batch loses nothing.
    batch_size = 4

    @abstractmethod
    def build_and_run(self, case: Case, script: Script, without: Collection[str]) -> Result:
        """Build and run a script, leaving out the passes and specialisations that `without` names."""

    def script(self, case: Case) -> Script:
        return write(case, self.style(case))

    def style(self, case: Case) -> Style:
        return self.styled(case, Style(barriers=self.has_threads, by_name=case.options.get(self.name, {})))

    def build(self, case: Case, tag: int, skip_refused: bool) -> Result:
        return self.attempt(case)

    def attempt(self, case: Case, without: Collection[str] = ()) -> Result:
        return self.or_unsupported(case, lambda: self.build_and_run(case, self.script(case), without))


def launch_arguments(case: Case, script: Script, arguments: Mapping[str, Any]) -> list[Any]:
    """List what a launcher sees: a buffer's type, a scalar's value, or a descriptor's fields."""
    plain = [
        type_name(parameter.dtype) if isinstance(parameter, Buffer) else arguments[parameter.name].item()
        for parameter in (*case.kernel.params, *script.scratch)
    ]
    return (
        plain
        + [size.value for size in script.sizes]
        + [
            {
                "dtype": type_name(each.buffer.dtype),
                "itemsize": each.buffer.dtype.bytes,
                "layout": [each.buffer.shape, each.strides, each.block],
                "swizzle": each.swizzle,
            }
            for each in script.descriptors.values()
        ]
    )


def scratch_bytes(script: Script) -> dict[str, int]:
    """Give the size of each workspace, under a name that no parameter can have."""
    return {f"workspace {buffer.name}": buffer.size * buffer.dtype.bytes for buffer in script.scratch}
