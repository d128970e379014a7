"""Lay out the page's two pictures: expected against actual elements, and findings over time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from tilefuzz.harness.campaign.failures import Finding
from tilefuzz.harness.campaign.runs import Run
from tilefuzz.harness.checking.judge import DIFFERENCES_KEPT
from tilefuzz.ir.case import Case
from tilefuzz.oracles.compare import Difference
from tilefuzz.oracles.expected import expect

ELEMENTS_SHOWN = 48
# Before the first that differs.
CONTEXT = 8
CHART = (640, 140)


@dataclass(frozen=True)
class Element:
    """`kind` is `wrong`, `stray`, `right`, or `untouched` for one that the kernel does not write."""

    index: str
    expected: str
    actual: str
    kind: str


@dataclass(frozen=True)
class Strip:
    """Neighbouring elements of one buffer after one run."""

    buffer: str
    run: int
    size: int
    elements: list[Element]


def strips(case: Case, differences: Sequence[Difference]) -> Iterator[Strip]:
    """Draw a strip for each buffer that differs in the first run that goes wrong."""
    if not differences:
        return
    run = differences[0].run
    expected = expect(case)[run - 1]
    for buffer in case.kernel.buffers:
        wrong = {d.index: d for d in differences if (d.run, d.buffer) == (run, buffer.name)}
        if not wrong:
            continue
        # Past the last difference that was kept, nothing is known.
        known = max(wrong) + 1 if len(differences) == DIFFERENCES_KEPT else buffer.size
        first, elements = max(0, min(wrong) - CONTEXT), []
        for index in range(first, min(known, first + ELEMENTS_SHOWN)):
            place = ",".join(map(str, np.unravel_index(index, buffer.shape)))
            right = str(expected.buffers[buffer.name][index].item())
            if found := wrong.get(index):
                elements.append(
                    Element(place, right, str(found.actual), "stray" if found.is_stray else "wrong")
                )
            else:
                kind = "right" if expected.written[buffer.name][index] else "untouched"
                elements.append(Element(place, right, right, kind))
        yield Strip(buffer.name, run, buffer.size, elements)


@dataclass(frozen=True)
class Timeline:
    """A step line of the findings so far, over the CPU time of all runs. `starts` marks each run."""

    points: str
    starts: list[float]
    cpu_seconds: float
    findings: int


def timeline(runs: Sequence[Run], findings: Sequence[Finding]) -> Timeline:
    *starts, total = accumulate((run.figures["cpu_seconds"] for run in runs), initial=0.0)
    start_of = {run.number: start for run, start in zip(runs, starts, strict=True)}
    # A failure that waited for a later run may have a time beyond that run's end.
    times = sorted(min(start_of[f.found_in] + f.original.origin.cpu_seconds, total) for f in findings)
    width, height = CHART
    across, up = width / (total or 1), height / (len(times) or 1)
    corners = [
        (0.0, 0),
        *((time, n + step) for n, time in enumerate(times) for step in (0, 1)),
        (total, len(times)),
    ]
    points = " ".join(f"{time * across:.1f},{height - n * up:.1f}" for time, n in corners)
    return Timeline(points, [round(start * across, 1) for start in starts[1:]], total, len(times))
