"""How the cost of one case on the built-in compiler grows with its elements and with its statements."""

import argparse
import resource
import time
from collections.abc import Iterator
from contextlib import closing

from benchmarks.running import print_table
from tilefuzz import Settings, Verdict, expect, parse
from tilefuzz.harness.checking.judge import judge
from tilefuzz.harness.checking.worker import Worker
from tilefuzz.targets.target import Target

ELEMENTS, STATEMENTS = 128, 8
SIZES = [(1, 1), (10, 1), (100, 1), (1, 10), (1, 100)]
LIMIT_SECONDS = 1800


def case_text(elements: int, statements: int) -> str:
    """Each statement guards, wraps and casts, so that several passes have work to do."""
    body = "".join(
        f"        if i % {row % 5 + 2} != 0:\n"
        f"            B[{row}, i] = f32(A[(start + i * {row % 7 + 1} + {row}) % {elements}])\n"
        for row in range(statements)
    )
    values, runs = [at % 97 for at in range(elements)], (0, 5, -3)
    return (
        f"def kernel(A: f16[{elements}], B: f32[{statements}, {elements}], start: i32):\n"
        f"    for i in parallel({elements}):\n{body}"
        f"inputs = {[{'A': values, 'start': start} for start in runs]}\n"
    )


def cost(target: Target, text: str) -> tuple[float, float]:
    """CPU-seconds, and by how many MB the peak rises. It runs in a worker."""

    def meters() -> tuple[float, float]:
        return time.process_time(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024

    seconds, megabytes = meters()
    case = parse(text)
    outcome = judge(expect(case), *target.run([case]))
    assert outcome.verdict is Verdict.PASS, outcome
    return meters()[0] - seconds, meters()[1] - megabytes


def rows() -> Iterator[list[object]]:
    for more_elements, more_statements in SIZES:
        elements, statements = ELEMENTS * more_elements, STATEMENTS * more_statements
        with closing(Worker(Settings(device="emulator"))) as worker:
            worker.start()
            seconds, megabytes = worker.call(LIMIT_SECONDS, cost, case_text(elements, statements))
        yield [elements, statements, f"{seconds:.2f}", f"{megabytes:.0f}"]


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    print_table(["Elements", "Statements", "CPU-s", "MB above an idle worker"], rows())
