"""Keep the calls and jumps that TVM can take as they are, and restate the others."""

from collections.abc import Iterator
from dataclasses import replace

from tilefuzz.ir.case import Case
from tilefuzz.ir.statements import ORDERED_LOOPS, Block, Body, Call, For, Jump, Kernel, While
from tilefuzz.ir.traits import bodies
from tilefuzz.ir.walk import find
from tilefuzz.transforms.lower_control import inline_calls, lower_jumps
from tilefuzz.transforms.lower_tiles import lower_tiles


def as_plain_loops(case: Case) -> Case:
    """Turn tiles into loops, and inline the calls that TVM has to see into."""
    return replace(case, kernel=_with_plain_calls(lower_tiles(case.kernel)))


def _with_plain_calls(kernel: Kernel) -> Kernel:
    """Inline the calls if they would hide from TVM what it has to see.

    A block declares what it accesses, and a launch is a nest of the function that the host calls.
    """
    calls = tuple(find(kernel, Call))
    spreads = any(loop.kind not in (*ORDERED_LOOPS, "vectorized") for loop in find(calls, For))
    return inline_calls(kernel) if calls and (spreads or find(kernel, Block)) else kernel


def with_serial_jumps(case: Case) -> Kernel:
    """Turn the jumps into flags unless each belongs to a loop that is serial, and that no step changes.

    No other loop may have one: see src/s_tir/transform/annotate_irregular_loop.cc.
    """
    kinds = set(_kinds_with_jumps(case.kernel.body, "range"))
    return lower_jumps(case.kernel) if kinds - {"range"} or (kinds and case.schedule) else case.kernel


def _kinds_with_jumps(body: Body, kind: str) -> Iterator[str]:
    """Yield the kind of each jump's loop. That of a `while` loop is `range`."""
    for stmt in body:
        if isinstance(stmt, Jump):
            yield kind
        inner = stmt.kind if isinstance(stmt, For) else "range" if isinstance(stmt, While) else kind
        for each in bodies(stmt):
            yield from _kinds_with_jumps(each, inner)
