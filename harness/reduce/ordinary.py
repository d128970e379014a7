"""Passes that put ordinary numbers in the place of extreme ones, which make a finding look contrived."""

from collections.abc import Iterator
from dataclasses import replace

from tilefuzz.harness.reduce.order import is_extreme, written_numbers
from tilefuzz.ir.case import Case, Cycle, Run
from tilefuzz.ir.dtypes import Number
from tilefuzz.ir.walk import rewrite

# Every type that can hold an unusual value can hold these.
ORDINARY = (1, 2, 3, 4, 5, 6, 7)
LARGEST_ORDINARY = 256
# Of an input, so many values are tried one by one.
TRIED_ALONE = 8


def is_ordinary(value: Number) -> bool:
    return abs(value) <= LARGEST_ORDINARY and value * 4 % 1 == 0 and str(value) != "-0.0"


def ordinary_constants(case: Case) -> Iterator[Case]:
    """Replace all extreme constants in one try."""
    yield replace(case, kernel=rewrite(case.kernel, lambda node: node.like(3) if is_extreme(node) else node))


def ordinary_inputs(case: Case) -> Iterator[Case]:
    """Replace the unusual values of one input: all of them, and then all but one."""
    for position, run in enumerate(case.inputs):
        for name, given in run.items():
            unusual = [n for n, value in enumerate(written_numbers(given)) if not is_ordinary(value)]
            for kept in [None, *unusual[:TRIED_ALONE]] if unusual else ():
                plain = _with_ordinary(run, name, {n for n in unusual if n != kept})
                yield replace(case, inputs=(*case.inputs[:position], plain, *case.inputs[position + 1 :]))


def _with_ordinary(run: Run, name: str, positions: set[int]) -> Run:
    given = run[name]
    values = tuple(
        ORDINARY[n % len(ORDINARY)] if n in positions else value
        for n, value in enumerate(written_numbers(given))
    )
    if isinstance(given, Cycle):
        return {**run, name: Cycle(values, len(given))}
    return {**run, name: values if isinstance(given, tuple) else values[0]}
