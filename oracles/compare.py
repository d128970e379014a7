"""Turn the right answer and what a device or a stage did into a verdict.

An exact element is compared bit for bit, and an inexact one has to lie in its interval.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tilefuzz.ir.dtypes import Number
from tilefuzz.ir.outcomes import Fault, Observation, Verdict
from tilefuzz.ir.printer import print_statement
from tilefuzz.ir.statements import Kernel
from tilefuzz.oracles.evaluator import Traps
from tilefuzz.oracles.expected import Expected, Mask, final_buffers
from tilefuzz.oracles.interpreter import Interpreter
from tilefuzz.oracles.machine import OutOfStepsError
from tilefuzz.oracles.violations import ViolationError

# A stage may repeat the source's work in each of many threads, and add loops of its own.
STAGE_STEPS = 200_000
STAGE_STEPS_PER_STEP = 16


@dataclass(frozen=True)
class Difference:
    """One element that is not as it should be. `index` is flat, and `run` counts from 1."""

    run: int
    buffer: str
    index: int
    expected: Number
    actual: Number
    is_stray: bool
    # Only an inexact element has one.
    interval: tuple[float, float] | None = None

    def element(self, kernel: Kernel) -> str:
        shape = next(buffer.shape for buffer in kernel.buffers if buffer.name == self.buffer)
        return f"{self.buffer}{[int(each) for each in np.unravel_index(self.index, shape)]}"

    @property
    def right(self) -> str:
        """The value or the interval that the element should have, in words."""
        return "from {:.9g} to {:.9g}".format(*self.interval) if self.interval else str(self.expected)


def wrong_elements(expected: Expected, name: str, actual: NDArray[Any]) -> Mask:
    wanted = expected.buffers[name]
    bits = f"u{wanted.itemsize}"
    wrong: Mask = wanted.view(bits) != actual.view(bits)
    if wrong.any() and wanted.dtype.kind not in "biu":
        with np.errstate(all="ignore"):
            wide = actual.astype(np.float64)
            wrong &= ~(np.isnan(wanted.astype(np.float64)) & np.isnan(wide))
        wrong &= ~(expected.any_zero[name] & (wide == 0))
        if name in expected.intervals:
            low, high = expected.intervals[name]
            wrong &= ~((low < high) & (low <= wide) & (wide <= high))
    return wrong


def interval_of(expected: Expected, name: str, index: int) -> tuple[float, float] | None:
    low, high = (
        (ends.item(index) for ends in expected.intervals[name]) if name in expected.intervals else (0, 0)
    )
    return (low, high) if low < high else None


def differences(expected: Sequence[Expected], observations: Sequence[Observation]) -> Iterator[Difference]:
    for run, (right, observed) in enumerate(zip(expected, observations, strict=False), start=1):
        for name, wanted in right.buffers.items():
            if name not in observed.buffers and observed.fault:
                continue
            actual = observed.buffers[name]
            for index in np.flatnonzero(wrong_elements(right, name, actual)).tolist():
                is_stray = not right.written[name][index]
                numbers = wanted[index].item(), actual[index].item()
                yield Difference(run, name, index, *numbers, is_stray, interval_of(right, name, index))


def judge_runs(expected: Sequence[Expected], observations: Sequence[Observation]) -> Fault | None:
    """The fault of the lowest rank over all runs, or None if all is right."""
    faults = [
        Fault(seen.fault.verdict, f"{seen.fault.message} (run {run})", seen.fault.quote)
        for run, seen in enumerate(observations, start=1)
        if seen.fault
    ]
    if not faults and len(observations) != len(expected):
        return Fault(Verdict.HARNESS_ERROR, f"{len(observations)} of {len(expected)} runs came back")
    # The buffers of a run that stopped early say nothing.
    finished = [Observation(fault=seen.fault) if seen.fault else seen for seen in observations]
    if first := min(differences(expected, finished), key=lambda d: not d.is_stray, default=None):
        faults.append(fault_of(first))
    return min(faults, key=lambda fault: fault.verdict.rank, default=None)


def fault_of(wrong: Difference) -> Fault:
    element = f"{wrong.buffer}.flat[{wrong.index}]"
    if wrong.is_stray:
        message = f"{element} changed from {wrong.expected} to {wrong.actual}, though nothing writes it"
        return Fault(Verdict.STRAY_WRITE, f"{message} (run {wrong.run})")
    return Fault(Verdict.WRONG_VALUE, f"{element} is {wrong.actual}, not {wrong.right} (run {wrong.run})")


def observe_stage(
    expected: Sequence[Expected], kernel: Kernel, traps: Traps = "nothing"
) -> list[Observation]:
    """Interpret a stage as a device would run it. Where we cannot, the fault is `unsupported`."""
    observations: list[Observation] = []
    interpreter = Interpreter(kernel)
    for right in expected:
        try:
            machine = interpreter.run(
                right.arguments, STAGE_STEPS + STAGE_STEPS_PER_STEP * right.steps, traps
            )
        except OutOfStepsError:
            return [*observations, Observation(fault=Fault(Verdict.UNSUPPORTED, "the stage runs too long"))]
        except ViolationError as violation:
            where = f", at {', '.join(violation.counters)}" if violation.counters else ""
            quote = print_statement(violation.statement).partition("\n")[0] if violation.statement else ""
            return [
                *observations,
                Observation(fault=Fault(violation.verdict, violation.message + where, quote)),
            ]
        buffers = final_buffers(machine, right.arguments)
        # A compiler may drop a parameter that it does not use.
        untouched = {name: np.asarray(right.arguments[name]) for name in right.buffers}
        observations.append(Observation(untouched | buffers))
    return observations


def judge_stage(expected: Sequence[Expected], kernel: Kernel, traps: Traps = "nothing") -> Fault | None:
    return judge_runs(expected, observe_stage(expected, kernel, traps))


def has_undefined_arithmetic(expected: Sequence[Expected], kernel: Kernel) -> bool:
    """Tell whether a right stage overflows, divides by zero or shifts too far, which C would not forgive."""
    return judge_stage(expected, kernel, "undefined") is not None
