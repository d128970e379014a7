"""Integer expressions as a constant plus multiples of atoms."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Generic, TypeVar

from tilefuzz.ir.build import convert
from tilefuzz.ir.dtypes import DType
from tilefuzz.ir.expressions import Binary, Const, Expr, Unary, Var, const

Atom = TypeVar("Atom")


@dataclass(slots=True)
class Affine(Generic[Atom]):
    """`constant + sum(coefficient * atom)`. No coefficient is 0.

    A form is never changed. It is not frozen only because that doubles the cost of making one.
    """

    terms: Mapping[Atom, int]
    constant: int = 0

    def __add__(self, other: Affine[Atom] | int) -> Affine[Atom]:
        if isinstance(other, int):
            return Affine(self.terms, self.constant + other)
        if not other.terms:
            return Affine(self.terms, self.constant + other.constant)
        terms = dict(self.terms)
        for atom, coefficient in other.terms.items():
            terms[atom] = terms.get(atom, 0) + coefficient
        return Affine({atom: value for atom, value in terms.items() if value}, self.constant + other.constant)

    def __sub__(self, other: Affine[Atom] | int) -> Affine[Atom]:
        return self + other * -1

    def __mul__(self, factor: int) -> Affine[Atom]:
        terms = {atom: value * factor for atom, value in self.terms.items() if factor}
        return Affine(terms, self.constant * factor)

    def part(self, wanted: Callable[[Atom], bool]) -> Affine[Atom]:
        """The terms of the wanted atoms, without the constant."""
        return Affine({atom: value for atom, value in self.terms.items() if wanted(atom)})


def affine_of(expr: Expr) -> Affine[Expr]:
    """Write an integer expression as an affine form.

    Whatever is not a sum or a constant multiple is an atom: a variable, a load, a cast, a quotient.

    Where arithmetic wraps, the form equals the expression modulo the width of its type.
    """
    return linearize(expr, lambda atom: Affine({atom: 1}))


def linearize(expr: Expr, form_of_atom: Callable[[Expr], Affine[Atom]]) -> Affine[Atom]:
    """Write an integer expression as an affine form, in which the caller says what each atom stands for."""
    match expr:
        case Var():
            pass
        case Const():
            return Affine({}, int(expr.value))
        case Unary("-", operand):
            return linearize(operand, form_of_atom) * -1
        case Binary("+", left, right):
            return linearize(left, form_of_atom) + linearize(right, form_of_atom)
        case Binary("-", left, right):
            return linearize(left, form_of_atom) - linearize(right, form_of_atom)
        case Binary("*", operand, Const(factor)) | Binary("*", Const(factor), operand):
            return linearize(operand, form_of_atom) * int(factor)
    return form_of_atom(expr)


def expr_of(form: Affine[Expr], dtype: DType) -> Expr:
    """The form as an expression of one integer type. Atoms are cast to it, and constants wrap into it."""
    addends: list[tuple[Expr | None, int]] = [*form.terms.items(), (None, form.constant)]
    total: Expr | None = None
    # What is added comes first, so that `7 - i` is not written `i * -1 + 7`.
    for atom, coefficient in sorted(addends, key=lambda addend: addend[1] < 0):
        if coefficient:
            term = _multiple(atom, coefficient if total is None else abs(coefficient), dtype)
            total = term if total is None else Binary("+" if coefficient > 0 else "-", total, term)
    return const(0, dtype) if total is None else total


def _multiple(atom: Expr | None, coefficient: int, dtype: DType) -> Expr:
    factor = const((coefficient - dtype.min) % (1 << dtype.bits) + dtype.min, dtype)
    if atom is None:
        return factor
    return convert(atom, dtype) if coefficient == 1 else convert(atom, dtype) * factor
