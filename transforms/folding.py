"""Simplify expressions. Every rule holds where arithmetic wraps, too."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Never

from tilefuzz.ir.dtypes import BOOL
from tilefuzz.ir.expressions import (
    FALSE,
    TRUE,
    Binary,
    Cast,
    Compare,
    Const,
    Expr,
    ExprBase,
    Select,
    Unary,
    Var,
    const,
)
from tilefuzz.ir.walk import Node, map_children
from tilefuzz.transforms.affine import Affine, affine_of, expr_of, linearize
from tilefuzz.transforms.intervals import OPPOSITES, Interval, Ranges, interval_of

NOTHING: Mapping[Var, Never] = MappingProxyType({})


def fold(expr: Expr, values: Mapping[Var, Expr] = NOTHING, ranges: Ranges = NOTHING) -> Expr:
    """The expression, simplified, with `values` in place of their variables."""
    if isinstance(expr, Const):
        return expr
    if is_sum(expr):
        return expr_of(linearize(expr, lambda atom: affine_of(fold_atom(atom, values, ranges))), expr.dtype)
    return fold_atom(expr, values, ranges)


def fold_atom(atom: Expr, values: Mapping[Var, Expr], ranges: Ranges) -> Expr:
    if isinstance(atom, Var):
        return values.get(atom, atom)

    def fold_operand(node: Node) -> Node:
        return fold(node, values, ranges) if isinstance(node, ExprBase) else node

    return folded(map_children(atom, fold_operand), ranges)


def is_sum(expr: Expr) -> bool:
    return isinstance(expr, (Binary, Unary)) and expr.op in ("+", "-", "*") and expr.dtype.is_integer


def never_wraps(expr: Expr, ranges: Ranges) -> bool:
    return interval_of(expr, ranges) != Interval.of_type(expr.dtype)


def folded(expr: Expr, ranges: Ranges) -> Expr:
    """Simplify the outermost operation of an expression whose operands are already simple."""
    match expr:
        case Binary("and" | "or" as op, Const(value), other) | Binary(
            "and" | "or" as op, other, Const(value)
        ):
            return other if value == (op == "and") else const(value, BOOL)
        case Binary("//" | "%" | "truncdiv" | "truncmod", _, Const(divisor)) if divisor > 0:
            return divided(expr, int(divisor), ranges)
        case Binary("min" | "max" as op, left, right) if left.dtype.is_integer:
            match compared(left <= right, ranges), compared(left >= right, ranges):
                case (Const(True), _):
                    return left if op == "min" else right
                case (_, Const(True)):
                    return right if op == "min" else left
        case Compare(_, left) if left.dtype.is_integer:
            return compared(expr, ranges)
        case Unary("not", Const(value)):
            return FALSE if value else TRUE
        case Unary("not", Compare(comparison, left, right)) if not left.dtype.is_float:
            return Compare(OPPOSITES[comparison], left, right)
        case Select(Const(value), then, otherwise):
            return then if value else otherwise
        case Cast(dtype, Const(value) as operand) if dtype.is_integer and operand.dtype.is_integer:
            return expr_of(Affine({}, int(value)), dtype)
        case Cast(dtype, operand) if operand.dtype is dtype:
            return operand
        case Cast(dtype, Cast(wide, operand)) if (
            operand.dtype is dtype and dtype.is_integer and wide.is_integer
        ):
            return operand if wide.bits > dtype.bits else expr
    return expr


def compared(comparison: Expr, ranges: Ranges) -> Expr:
    assert isinstance(comparison, Compare)
    gap = interval_of(comparison.left, ranges) + -interval_of(comparison.right, ranges)
    proved = {
        "<": gap.high < 0,
        "<=": gap.high <= 0,
        ">": gap.low > 0,
        ">=": gap.low >= 0,
        "==": gap.low == gap.high == 0,
        "!=": gap.low > 0 or gap.high < 0,
    }
    return TRUE if proved[comparison.op] else FALSE if proved[OPPOSITES[comparison.op]] else comparison


def divided(division: Binary, divisor: int, ranges: Ranges) -> Expr:
    """Simplify `(q * d + r) // d` to `q`, and the remainder to `r`, where `0 <= r < d`."""
    dividend, is_quotient = division.left, division.op in ("//", "truncdiv")
    if divisor == 1:
        return dividend if is_quotient else dividend.like(0)
    is_floor = division.op in ("//", "%") or interval_of(dividend, ranges).low >= 0
    if not (is_floor and never_wraps(dividend, ranges)):
        return division
    form = affine_of(dividend)
    whole = {atom: factor // divisor for atom, factor in form.terms.items() if factor % divisor == 0}
    quotient = Affine(whole, form.constant // divisor)
    remainder = expr_of(form - quotient * divisor, dividend.dtype)
    if not interval_of(remainder, ranges).within(Interval(0, divisor - 1)):
        return division
    return expr_of(quotient, dividend.dtype) if is_quotient else remainder
