"""Numbers, strings, types and integer trees as they are written."""

import ast
import math
import sys
from collections.abc import Sequence

import numpy as np

from tilefuzz.ir.case import CaseError
from tilefuzz.ir.dtypes import DTYPES, SOURCE_TYPES, DType, Number
from tilefuzz.ir.layouts import IntTree

SPECIAL_FLOATS = {"nan": math.nan, "inf": math.inf, "-inf": -math.inf}


def error(node: ast.AST, message: str) -> CaseError:
    return CaseError(message, getattr(node, "lineno", 0))


def excerpt(node: ast.AST) -> str:
    try:
        text = ast.unparse(node).partition("\n")[0]
    except ValueError:  # Python declines to print an integer of thousands of digits.
        text = "..."
    return f"`{text}`" if len(text) <= 60 else f"`{text[:57]}...`"


def number(node: ast.expr) -> Number | None:
    """The value of a numeric literal, with its sign."""
    match node:
        case ast.Constant(int() | float() as value):
            sign = 1
        case ast.UnaryOp(ast.USub(), ast.Constant(int() | float() as value)) if not isinstance(value, bool):
            sign = -1
        case _:
            return None
    if abs(value) > sys.float_info.max:
        raise error(node, "this number is too large for any type")
    return value if sign == 1 else -value


def integer(node: ast.expr, what: str) -> int:
    value = number(node)
    if not isinstance(value, int) or isinstance(value, bool):
        raise error(node, f"{what} must be an integer literal, not {excerpt(node)}")
    return value


def string(node: ast.expr, what: str) -> str:
    if not (isinstance(node, ast.Constant) and isinstance(node.value, str)):
        raise error(node, f"{what} must be a string, not {excerpt(node)}")
    return node.value


def items(node: ast.expr, what: str) -> Sequence[ast.expr]:
    if not isinstance(node, ast.Tuple | ast.List):
        raise error(node, f"{what} must be a tuple or a list, not {excerpt(node)}")
    return node.elts


def int_tree(node: ast.expr) -> IntTree:
    if isinstance(node, ast.Tuple) and node.elts:
        return tuple(map(int_tree, node.elts))
    return integer(node, "each mode of a layout")


def dtype_named(node: ast.expr) -> DType:
    if not (isinstance(node, ast.Name) and node.id in DTYPES):
        raise error(node, f"unknown type {excerpt(node)}; the types are {' '.join(map(str, SOURCE_TYPES))}")
    return DTYPES[node.id]


def buffer_type(node: ast.expr) -> tuple[DType, tuple[int, ...]]:
    if not isinstance(node, ast.Subscript):
        raise error(node, f"expected a buffer type such as f32[8], not {excerpt(node)}")
    extents = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
    return dtype_named(node.value), tuple(integer(extent, "an extent") for extent in extents)


def nearest(value: Number, dtype: DType) -> Number | None:
    """Give a written value as `dtype` holds it, or None if it does not fit. A float is rounded to nearest."""
    if not dtype.is_float:
        if not dtype.min <= value <= dtype.max or value != int(value):
            return None
        return int(value) if dtype.is_integer else bool(value)
    if dtype.is_packed and not abs(value) <= dtype.max:
        return None
    if math.isnan(value):
        return math.nan
    with np.errstate(all="ignore"):
        held = float(dtype.numpy.type(float(value)))
    return held if math.isfinite(held) or held == value else None


def arguments(call: ast.Call, usage: str, required: int, *names: str) -> list[ast.expr]:
    """A call's arguments: `required` positional ones, then those of `names` that are given, in order."""
    found = list(call.args)
    for keyword in call.keywords:
        if not 0 <= len(found) - required < len(names) or keyword.arg != names[len(found) - required]:
            raise error(call, f"expected {usage}")
        found.append(keyword.value)
    if not required <= len(found) <= required + len(names):
        raise error(call, f"expected {usage}")
    return found
