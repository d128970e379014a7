"""Write the lines around a script's launch: the inputs of the run that fails, and the assertion."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from tilefuzz.ir.build import Names
from tilefuzz.ir.expressions import Buffer
from tilefuzz.ir.inputs import Arguments
from tilefuzz.oracles.compare import Difference
from tilefuzz.targets.outside.export.arrays import Array, Library
from tilefuzz.targets.target import Report

# What the scripts themselves define or use.
RESERVED = (
    *("T", "tl", "gl", "fx", "flyc", "np", "torch", "triton", "tilelang", "tvm", "signal", "ml_dtypes"),
    *("main", "kernel", "launch", "launch_on_cpu", "guarded", "linalg", "expected", "actual", "str", "range"),
)
# An input of more lines goes into the file apart, and of an output only a part is asserted.
MOST_LINES = 5
PART = 8


def as_shaped(buffer: Buffer, elements: Array) -> Array:
    return elements.reshape(buffer.shape)


@dataclass(frozen=True)
class Passing:
    """How a kernel takes its buffers.

    `stored` gives the array that holds a buffer's flat elements. `views` has a format for each buffer whose
    array is not passed as it is. With `is_signed`, every integer is passed as 64 bits with a sign.
    """

    library: Library
    stored: Callable[[Buffer, Array], Array] = as_shaped
    views: Mapping[str, str] = field(default_factory=dict)
    is_signed: bool = False


class Steps:
    """`inputs` and `assertions` are lines, and `apart` defines the inputs that are too long for a script."""

    def __init__(self, report: Report, names: Mapping[str, str], passing: Passing) -> None:
        self._report, self._passing, self._run = report, passing, report.failing_run
        fresh = Names(RESERVED)
        self.variables = {each.name: fresh.fresh(names[each.name]) for each in report.case.kernel.buffers}
        self.apart: dict[str, str] = {}
        self.inputs = list(map(self._input, report.case.kernel.buffers))
        self.assertions = list(self._assertions())

    @property
    def arguments(self) -> list[str]:
        def scalar(name: str) -> str:
            value = self._run.arguments[name].item()
            wraps = self._passing.is_signed and isinstance(value, int) and value >= 2**63
            return _python(value - 2**64 if wraps else value)

        views = self._passing.views
        return [
            views.get(name, "{}").format(self.variables[name]) if name in self.variables else scalar(name)
            for name in (parameter.name for parameter in self._report.case.kernel.params)
        ]

    def _input(self, buffer: Buffer) -> str:
        library, variable = self._passing.library, self.variables[buffer.name]
        text = library.array(self._passing.stored(buffer, np.asarray(self._run.arguments[buffer.name])))
        if _is_long(text):
            self.apart[f"input_{variable}"], text = text, f"input_{variable}"
        return f"{variable} = {library.placed.format(text)}{self._remark(buffer, self._run.arguments)}"

    def _remark(self, buffer: Buffer, arrays: Arguments) -> str:
        """Say what elements the bytes of a packed buffer stand for."""
        if not buffer.dtype.is_packed:
            return ""
        elements = np.asarray(arrays[buffer.name])[:PART].astype(np.float32)
        listed = ", ".join(f"{each:g}" for each in elements) + ", ..." * (buffer.size > PART)
        return f"  # {listed}: two to a byte, the low half first."

    def _assertions(self) -> Iterator[str]:
        buffers, wrong = self._report.case.kernel.buffers, self._report.wrong
        if wrong:
            yield from self._where_wrong(next(b for b in buffers if b.name == wrong[0].buffer), wrong[0])
            return
        written = [buffer for buffer in buffers if self._run.written[buffer.name].any()]
        for buffer in written or buffers[:1]:
            yield from self._on_values(buffer, int(self._run.written[buffer.name].argmax()))

    def _where_wrong(self, buffer: Buffer, wrong: Difference) -> Sequence[str]:
        element = f"actual = {self._fetched(buffer)}.flatten()[{self._position(buffer, wrong.index)}].item()"
        if wrong.interval:
            low, high = map(float, wrong.interval)
            remark = "  # Any value that the documented errors allow."
            return [element, f"assert {_python(low)} <= actual <= {_python(high)}, actual{remark}"]
        if wrong.expected == wrong.actual and not buffer.dtype.is_packed:
            return [element, f'assert str(actual) == "{float(wrong.expected)}", actual']
        return self._on_values(buffer, wrong.index, is_exact=True)

    def _on_values(self, buffer: Buffer, index: int, is_exact: bool = False) -> list[str]:
        """Assert on a whole buffer, or if that is long on the part from the element `index` on."""
        library, actual = self._passing.library, self._fetched(buffer)
        expected = self._passing.stored(buffer, self._run.buffers[buffer.name])
        is_alone = is_exact and buffer.name in self._run.intervals
        if is_alone or _is_long(library.array(expected)):
            start = self._position(buffer, index)
            stop = min(start + (1 if is_alone else PART), expected.size)
            actual, expected = f"{actual}.flatten()[{start}:{stop}]", expected.ravel()[start:stop]
        values, check = library.assertion(actual, expected, 0 if is_exact else self._tolerance(buffer))
        return [values + self._remark(buffer, self._run.buffers) * (expected.size * 2 >= buffer.size), check]

    def _tolerance(self, buffer: Buffer) -> float:
        if buffer.name not in self._run.intervals:
            return 0
        low, high = self._run.intervals[buffer.name]
        is_bounded = np.isfinite(low) & np.isfinite(high)
        # A script has two digits of it, so it is rounded up.
        return 1.1 * float((high[is_bounded] - low[is_bounded]).max(initial=0))

    def _fetched(self, buffer: Buffer) -> str:
        return self._passing.library.fetched.format(self.variables[buffer.name])

    def _position(self, buffer: Buffer, index: int) -> int:
        """Find an element in the array that holds its buffer."""
        marked, blank = (np.zeros(buffer.size, buffer.dtype.numpy) for _ in range(2))
        marked[index] = 1
        return int((self._passing.stored(buffer, marked) != self._passing.stored(buffer, blank)).argmax())


def _is_long(text: str) -> bool:
    return len(text.splitlines()) > MOST_LINES


def _python(value: float) -> str:
    return repr(value) if math.isfinite(value) else f'float("{value}")'
