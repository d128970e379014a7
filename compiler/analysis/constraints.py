"""Decide systems of linear inequalities over integers, by Fourier-Motzkin elimination.

Answers err one way only: bounds may be too wide, and a system with no solution may be called feasible.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from tilefuzz.ir.dtypes import DType
from tilefuzz.ir.expressions import Expr
from tilefuzz.transforms.affine import Affine, expr_of
from tilefuzz.transforms.intervals import Interval

# Elimination can square the number of rows. Dropping some only loses precision.
MAX_ROWS = 100
# A few sums of values up to this size cannot overflow an i32.
SMALL = 2**28


@dataclass(eq=False, slots=True)
class Unknown:
    """An integer that is fixed while one body at nesting `depth` runs. `facts` are always true of it.

    `expr` computes it from loop variables, if it is the kind of value that a step may put into new code.
    """

    interval: Interval
    depth: int
    expr: Expr | None = None
    facts: list[Form] = field(default_factory=list)

    @property
    def form(self) -> Form:
        return Affine({self: 1})


# As a fact, a form says that it is at least 0.
Form = Affine[Unknown]
ZERO: Form = Affine({})
# Coefficients, and the constant of the tightest fact that has them.
_Rows = dict[tuple[int, ...], int]


def between(form: Form, interval: Interval) -> list[Form]:
    return [form - interval.low, form * -1 + interval.high]


def equal(left: Form, right: Form) -> list[Form]:
    return [left - right, right - left]


def interval_bounds(form: Form) -> Interval:
    """Bound a form quickly, from the intervals of its unknowns alone."""
    low = high = form.constant
    for unknown, coefficient in form.terms.items():
        ends = unknown.interval.low * coefficient, unknown.interval.high * coefficient
        low, high = low + min(ends), high + max(ends)
    return Interval(low, high)


def is_expressible(form: Form, depth: int) -> bool:
    """Whether code at nesting `depth` can compute the form, with no risk of overflow."""
    size = sum(abs(coefficient) * unknown.interval.magnitude for unknown, coefficient in form.terms.items())
    named = all(unknown.expr is not None and unknown.depth <= depth for unknown in form.terms)
    return named and size + abs(form.constant) <= SMALL


def express(form: Form, dtype: DType) -> Expr:
    """The code for a form that `is_expressible`."""
    terms = [
        Affine({unknown.expr: value}) for unknown, value in form.terms.items() if unknown.expr is not None
    ]
    return expr_of(sum(terms, Affine({}, form.constant)), dtype)


def feasible(facts: Sequence[Form]) -> bool:
    return bounds(ZERO, facts) is not None


def bounds(form: Form, facts: Sequence[Form]) -> Interval | None:
    """The values of `form` where all facts hold, or None if they never do."""
    result = Unknown(interval_bounds(form), 0)
    columns = {result: 0}
    system = _with_definitions([*equal(result.form, form), *facts], columns)
    rows = _tightened(_row(fact, columns) for fact in system)
    while rows is not None and (column := _cheapest_column(rows)):
        rows = _tightened(_eliminate(rows, column))
    if rows is None:
        return None
    rest = (0,) * (len(columns) - 1)
    low, high = -rows.get((1, *rest), -result.interval.low), rows.get((-1, *rest), result.interval.high)
    return Interval(low, high) if low <= high else None


def _with_definitions(system: list[Form], columns: dict[Unknown, int]) -> list[Form]:
    """Give each unknown a column, and add what is always true of it."""
    for fact in system:
        for unknown in fact.terms:
            if unknown not in columns:
                columns[unknown] = len(columns)
                system += between(unknown.form, unknown.interval) + unknown.facts
    return system


def _row(fact: Form, columns: dict[Unknown, int]) -> tuple[tuple[int, ...], int]:
    coefficients = [0] * len(columns)
    for unknown, coefficient in fact.terms.items():
        coefficients[columns[unknown]] = coefficient
    return tuple(coefficients), fact.constant


def _tightened(facts: Iterable[tuple[tuple[int, ...], int]]) -> _Rows | None:
    """Divide each row by its common factor, which rounds it to the integers. None for a contradiction."""
    rows: _Rows = {}
    for coefficients, constant in facts:
        factor = math.gcd(*coefficients)
        if factor > 1:
            coefficients, constant = tuple(value // factor for value in coefficients), constant // factor
        if factor:
            rows[coefficients] = min(constant, rows.get(coefficients, constant))
        elif constant < 0:
            return None
    if len(rows) > MAX_ROWS:
        return dict(sorted(rows.items(), key=lambda row: -row[0].count(0))[:MAX_ROWS])
    return rows


def _cheapest_column(rows: _Rows) -> int:
    """The next unknown to eliminate, or 0 if only the result is left. Unit coefficients lose nothing."""
    costs = []
    for column, values in enumerate(zip(*rows, strict=True)):
        if column and (used := len(values) - values.count(0)):
            costs.append((min(max(values), -min(values)) > 1, used, column))
    return min(costs)[-1] if costs else 0


def _eliminate(rows: _Rows, column: int) -> list[tuple[tuple[int, ...], int]]:
    lower = [row for row in rows.items() if row[0][column] > 0]
    upper = [row for row in rows.items() if row[0][column] < 0]
    remaining = [row for row in rows.items() if not row[0][column]]
    for low, low_constant in lower:
        for high, high_constant in upper:
            a, b = -high[column], low[column]
            combined = tuple([a * x + b * y for x, y in zip(low, high, strict=True)])
            remaining.append((combined, a * low_constant + b * high_constant))
    return remaining
