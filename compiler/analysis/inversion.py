"""Solve a buffer's indices for the variables that they are made of."""

from collections.abc import Sequence

from tilefuzz.compiler.analysis.constraints import SMALL
from tilefuzz.ir.dtypes import I32, I64
from tilefuzz.ir.expressions import (
    Cast,
    Expr,
    Var,
)
from tilefuzz.ir.walk import buffers_read, find
from tilefuzz.transforms.affine import Affine, expr_of, linearize
from tilefuzz.transforms.intervals import Ranges


def exact_form(expr: Expr) -> Affine[Expr]:
    """The affine form of an expression that does not overflow, so that a widening cast changes nothing."""

    def form_of_atom(atom: Expr) -> Affine[Expr]:
        match atom:
            case Cast(dtype, value) if dtype is I64 and value.dtype is I32:
                return exact_form(value)
        return Affine({atom: 1})

    return linearize(expr, form_of_atom)


def invert(indices: Sequence[Expr], targets: Sequence[Expr], ranges: Ranges) -> dict[Var, Expr]:
    """Values for those variables of `ranges` that `indices == targets` determines.

    Where the indices cannot reach the targets, the values mean nothing.
    """
    solution: dict[Var, Expr] = {var: var.like(span.low) for var, span in ranges.items() if span.size == 1}
    for index, target in zip(indices, targets, strict=True):
        solution = _digits(exact_form(index), target, ranges) | solution
    return solution


def _digits(form: Affine[Expr], target: Expr, ranges: Ranges) -> dict[Var, Expr]:
    """Read the target as a mixed-radix number, like `4 * io + ii`. Empty if the form is not one."""
    rest = form.part(lambda atom: atom not in ranges)
    digits = [(var, form.terms[var]) for var in ranges if var in form.terms]
    atoms = tuple(rest.terms)
    if buffers_read(atoms) or any(var in ranges for var in find(atoms, Var)):
        return {}
    least = form.constant + sum(min(ranges[var].low * c, ranges[var].high * c) for var, c in digits)
    digits = sorted((digit for digit in digits if ranges[digit[0]].size > 1), key=lambda digit: abs(digit[1]))
    below = 0
    for var, coefficient in digits:
        if abs(coefficient) <= below:
            return {}
        below += abs(coefficient) * (ranges[var].size - 1)
    solution = {}
    remainder = exact_form(target) - rest - least
    for var, coefficient in reversed(digits if below + abs(least) <= SMALL else []):
        weight, number = abs(coefficient), expr_of(remainder, var.dtype)
        digit = remainder if weight == 1 else Affine({number // weight: 1})
        solution[var] = expr_of(
            digit + ranges[var].low if coefficient > 0 else digit * -1 + ranges[var].high, var.dtype
        )
        remainder = Affine({number % weight: 1})
    return solution
