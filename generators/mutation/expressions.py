"""Changes to constants, operators, functions and types, on scalars and on tiles alike."""

from collections.abc import Callable
from dataclasses import replace
from typing import assert_never, get_args

from tilefuzz.generators import config
from tilefuzz.generators.choices import Choices
from tilefuzz.generators.grammar.draft import Draft
from tilefuzz.generators.mutation.edits import nudged, with_one
from tilefuzz.ir.build import convert
from tilefuzz.ir.case import Case
from tilefuzz.ir.dtypes import BOOL, DType
from tilefuzz.ir.expressions import (
    Binary,
    Bitcast,
    Buffer,
    Cast,
    Compare,
    CompareOp,
    Const,
    Expr,
    ExprBase,
    Extract,
    Load,
    Math,
    Pack,
    PaddedLoad,
    Ramp,
    Select,
    TileOp,
    Unary,
    Var,
    const,
)
from tilefuzz.ir.features import Feature
from tilefuzz.ir.functions import INEXACT_FUNCTIONS, SIGNATURES
from tilefuzz.ir.retyping import retyped, with_buffer_type
from tilefuzz.ir.walk import Node, expressions, find


def has_expression_mutations(node: Node) -> bool:
    if not isinstance(node, ExprBase):
        return False
    match node:
        case Const() | Binary() | Compare() | Select() | Math() | Bitcast():
            return True
        case Var() | Load() | Unary() | Cast() | Ramp() | Pack() | Extract() | TileOp():
            return False
    assert_never(node)


def mutated_expression(choices: Choices, expr: Expr) -> Expr:
    """Change a node that `has_expression_mutations`."""
    match expr:
        case Const(value, dtype) if dtype is not BOOL:
            return const(min(max(nudged(choices, value), dtype.min), dtype.max), dtype)
        case Binary("and" | "or" as op):
            return replace(expr, op="or" if op == "and" else "and")
        case Binary(_, left, right) if choices.boolean():
            return choices.pick((replace(expr, left=right, right=left), left, right))
        case Binary():
            operators = config.INTEGER_OPERATORS + config.DIVISIONS
            return replace(
                expr, op=choices.pick(operators if expr.dtype.is_integer else config.FLOAT_OPERATORS)
            )
        case Compare():
            return choices.pick((~expr, *(replace(expr, op=op) for op in get_args(CompareOp))))
        case Select(_, then, otherwise, lazy):
            return choices.pick((replace(expr, lazy=not lazy), replace(expr, then=otherwise, otherwise=then)))
        case Math():
            return choices.pick(_function_edits(expr))
        case Bitcast(dtype, value):
            return convert(value, dtype)
    return expr


def _function_edits(call: Math) -> list[Expr]:
    """Give a call's operands, the call with them swapped, and the other functions that take them."""
    operands = call.operands
    calls = [
        Math(function, operands[::-1] if function == call.function else operands)
        for function, signature in SIGNATURES.items()
        if signature.operands == len(operands) and signature.takes(operands[0].dtype)
    ]
    others = [other for other in calls if other.dtype is call.dtype and other != call]
    return [*(convert(operand, call.dtype) for operand in operands), *others]


def _is_number(node: Node) -> bool:
    """Tell whether a node loads or computes a number. A variable may be a declaration, and does not count."""
    return isinstance(node, Load | PaddedLoad | Binary | Cast | Math) and node.dtype is not BOOL


def _with_one_number(case: Case, choices: Choices, dtype: DType, wrap: Callable[[Expr], Expr]) -> Case:
    def is_wanted(node: Node) -> bool:
        return isinstance(node, ExprBase) and _is_number(node) and node.dtype is dtype

    return with_one(case, choices, is_wanted, lambda value: convert(wrap(value), dtype))


def _number_types(case: Case) -> list[DType]:
    return list(dict.fromkeys(expr.dtype for expr in expressions(case.kernel) if _is_number(expr)))


def with_function(case: Case, draft: Draft) -> Case:
    """Apply one of the profile's functions to a number. A second operand is a constant."""
    choices, profile = draft.choices, draft.profile
    calls = [
        (function, dtype)
        for dtype in _number_types(case)
        for function, signature in SIGNATURES.items()
        if signature.takes(dtype)
        and profile.has(Feature.INEXACT if function in INEXACT_FUNCTIONS else Feature.MATH)
        and not profile.excludes(function, dtype)
    ]
    if not calls:
        return case
    function, dtype = choices.pick(calls)
    others = [const(choices.pick(config.CONSTANTS), dtype)] * (SIGNATURES[function].operands - 1)
    return _with_one_number(case, choices, dtype, lambda value: Math(function, (value, *others)))


def with_other_type(case: Case, draft: Draft) -> Case:
    """Bring in one of the profile's types: for all of another type, for one buffer, or for one number."""
    choices, new = draft.choices, draft.any_type()
    buffers = [buffer for buffer in dict.fromkeys(find(case.kernel, Buffer)) if buffer.dtype is not new]
    if not buffers:
        return case
    buffer = choices.pick(buffers)
    old = buffer.dtype
    match choices.weighted(config.TYPE_MUTATIONS):
        case "all":
            return retyped(case, old, new)
        case "buffer":
            return with_buffer_type(case, buffer, new)
    alike = [each for each in draft.profile.dtypes if each.bits == old.bits and each not in (old, BOOL)]
    if alike and draft.profile.has(Feature.BITCASTS) and choices.boolean():
        other = choices.pick(alike)
        return _with_one_number(case, choices, old, lambda value: Bitcast(old, Bitcast(other, value)))
    return _with_one_number(case, choices, old, lambda value: Cast(new, value))
