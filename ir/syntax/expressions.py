"""Read expressions: resolve names, give literals their types, and widen signed integers."""

import ast
from collections.abc import Mapping, Sequence
from functools import reduce
from itertools import pairwise
from typing import get_args

from tilefuzz.ir.build import convert
from tilefuzz.ir.dtypes import BOOL, DTYPES, F32, I32, DType
from tilefuzz.ir.expressions import (
    Binary,
    BinaryOp,
    Bitcast,
    Buffer,
    Cast,
    Compare,
    CompareOp,
    Const,
    Dot,
    Expr,
    Extract,
    Load,
    Math,
    MathFunction,
    Pack,
    Ramp,
    Select,
    Unary,
    Var,
)
from tilefuzz.ir.functions import SIGNATURES
from tilefuzz.ir.statements import AtomicOp, WarpFunction
from tilefuzz.ir.syntax import slices, tiles
from tilefuzz.ir.syntax.functions import Function
from tilefuzz.ir.syntax.literals import (
    SPECIAL_FLOATS,
    arguments,
    dtype_named,
    error,
    excerpt,
    integer,
    nearest,
    number,
)

# A mutable scalar stands for the one element of its buffer.
Named = Var | Buffer | Load | Function
Names = Mapping[str, Named]

OPERATORS: dict[type[ast.AST], BinaryOp] = {
    ast.Add: "+",
    ast.Sub: "-",
    ast.Mult: "*",
    ast.FloorDiv: "//",
    ast.Mod: "%",
    ast.BitAnd: "&",
    ast.BitOr: "|",
    ast.BitXor: "^",
    ast.LShift: "<<",
    ast.RShift: ">>",
    ast.And: "and",
    ast.Or: "or",
}
COMPARISONS: dict[type[ast.AST], CompareOp] = {
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
    ast.Eq: "==",
    ast.NotEq: "!=",
}
FUNCTIONS: dict[str, BinaryOp] = {
    "min": "min",
    "max": "max",
    "minimum": "min",
    "maximum": "max",
    "truncdiv": "truncdiv",
    "truncmod": "truncmod",
}


def expression(node: ast.expr, names: Names, hint: DType | None = None) -> Expr:
    """Read an expression.

    `hint` is the type that a literal takes if nothing in the expression gives it one.
    """
    if number(node) is not None:
        return literal(node, hint)
    match node:
        case ast.Name(name):
            found = lookup(node, names)
            if isinstance(found, Buffer):
                raise error(node, f"{name} is a buffer; index it, as in {name}[i]")
            return found
        case ast.Subscript():
            return subscript(node, names)
        case ast.UnaryOp(ast.USub(), operand):
            return Unary("-", expression(operand, names, hint))
        case ast.UnaryOp(ast.Not(), operand):
            return Unary("not", expression(operand, names))
        case ast.BinOp(left, op, right) if type(op) in OPERATORS:
            return Binary(OPERATORS[type(op)], *alike([left, right], names, hint))
        case ast.UnaryOp(ast.Invert(), operand):
            return ~expression(operand, names)
        case ast.BinOp(left, ast.Div() | ast.Pow() as op, right):
            operands = tuple(alike([left, right], names, hint))
            return Math("divide" if isinstance(op, ast.Div) else "power", operands)
        case ast.BinOp(left, ast.MatMult(), right):
            return Dot(expression(left, names), expression(right, names))
        case ast.BoolOp(op, values):
            return joined(OPERATORS[type(op)], [expression(value, names) for value in values])
        case ast.Compare(left, ops, others) if all(type(op) in COMPARISONS for op in ops):
            pairs = zip(ops, pairwise([left, *others]), strict=True)
            return joined("and", [Compare(COMPARISONS[type(op)], *alike(pair, names)) for op, pair in pairs])
        case ast.IfExp(test, then, otherwise):
            arms = alike([then, otherwise], names, hint)
            return Select(expression(test, names), arms[0], arms[1], lazy=True)
        case ast.Call(ast.Name(function)):
            return call(node, function, names, hint)
        case ast.Call(ast.Attribute(ast.Name(function), method)):
            return call(node, f"{function}.{method}", names, hint)
    raise error(node, f"{excerpt(node)} is not an expression of the case format")


def joined(op: BinaryOp, terms: Sequence[Expr]) -> Expr:
    return reduce(lambda left, right: Binary(op, left, right), terms)


def lookup(node: ast.Name, names: Names) -> Var | Buffer | Load:
    if node.id not in names:
        raise error(node, f"{node.id} is not defined here")
    if isinstance(found := names[node.id], Function):
        raise error(node, f"{node.id} is a function, and no value")
    return found


def buffer_named(node: ast.expr, names: Names) -> Buffer:
    found = lookup(node, names) if isinstance(node, ast.Name) else None
    if not isinstance(found, Buffer):
        raise error(node, f"{excerpt(node)} is not a buffer")
    return found


def element(node: ast.Subscript, names: Names) -> Load:
    buffer = buffer_named(node.value, names)
    return Load(buffer, slices.indices(buffer, slices.subscripts(node), reader(names)))


def reader(names: Names) -> slices.Reader:
    return lambda node, hint: expression(node, names, hint)


def subscript(node: ast.Subscript, names: Names) -> Expr:
    written = slices.subscripts(node)
    match node.value:
        case ast.Name() if isinstance(buffer := lookup(node.value, names), Buffer):
            own = [index for index in written if not slices.is_new_axis(index)]
            return tiles.subscripted_buffer(Load(buffer, slices.indices(buffer, own, reader(names))), written)
        case ast.Call(ast.Name("split")):
            return tiles.part_of_split(node.value, integer(node.slice, "the part"), reader(names))
    return tiles.subscripted_tile(expression(node.value, names), node, written)


def call(node: ast.Call, function: str, names: Names, hint: DType | None) -> Expr:
    if function in DTYPES:
        return cast(DTYPES[function], arguments(node, f"{function}(x)", 1)[0], names)
    if function in FUNCTIONS:
        return Binary(FUNCTIONS[function], *alike(arguments(node, f"{function}(a, b)", 2), names, hint))
    if function in SIGNATURES:
        return math_call(node, function, names)
    if function == "full":
        return tiles.tile_call(node, function, lambda value, _: expression(value, names, hint))
    if function in tiles.FUNCTIONS:
        return tiles.tile_call(node, function, reader(names))
    match function:
        case "select" | "where":
            condition, *written = arguments(node, f"{function}(condition, a, b)", 3)
            then, otherwise = alike(written, names, hint)
            return Select(expression(condition, names), then, otherwise)
        case "bitcast":
            dtype, value = arguments(node, "bitcast(type, x)", 2)
            return Bitcast(dtype_named(dtype), expression(value, names))
        case "ramp":
            *written, lanes = arguments(node, "ramp(base, stride, lanes)", 3)
            base, stride = alike(written, names)
            return Ramp(base, stride, integer(lanes, "the lane count"))
        case "pack":
            return Pack(tuple(alike(arguments(node, "pack(a, b, ...)", len(node.args) or 1), names)))
        case "extract":
            vector, lane = arguments(node, "extract(vector, lane)", 2)
            return Extract(expression(vector, names), integer(lane, "the lane"))
    if function.removeprefix("atomic_") in get_args(AtomicOp) and function.startswith("atomic_"):
        raise error(node, f"{function}(...) is a statement; for its old value, write old = {function}(...)")
    if function in get_args(WarpFunction):
        raise error(node, f"{function}(...) is a statement; write y = {function}(...), with a new name")
    if isinstance(names.get(function), Function):
        raise error(node, f"{function}(...) is a statement; it gives its results in buffers")
    raise error(node, f"{function}(...) is not a function that an expression can use")


def math_call(node: ast.Call, function: MathFunction, names: Names) -> Math:
    signature = SIGNATURES[function]
    written = arguments(node, f"{function}({', '.join('xy'[: signature.operands])})", signature.operands)
    return Math(function, tuple(alike(written, names, None if signature.takes(I32) else F32)))


def cast(dtype: DType, operand: ast.expr, names: Names) -> Expr:
    """Read a cast. `T(literal)` is a constant where `T` holds it exactly."""
    if dtype.is_float and isinstance(operand, ast.Constant) and operand.value in SPECIAL_FLOATS:
        held = nearest(SPECIAL_FLOATS[str(operand.value)], dtype)
        if held is None:
            raise error(operand, f"{dtype} has no infinity")
        return Const(held, dtype)
    value = number(operand)
    held = None if value is None or isinstance(value, bool) else nearest(value, dtype)
    return (
        Const(held, dtype) if held is not None and held == value else Cast(dtype, expression(operand, names))
    )


def literal(node: ast.expr, hint: DType | None) -> Const:
    value = number(node)
    assert value is not None
    if isinstance(value, bool):
        return Const(value, BOOL)
    dtype = hint or (F32 if isinstance(value, float) else I32)
    held = nearest(value, dtype) if dtype.is_float or isinstance(value, int) else None
    if held is None:
        raise error(node, f"{dtype} cannot hold the literal {excerpt(node)}")
    return Const(held, dtype)


def own_type(node: ast.expr) -> DType | None:
    """Give the type that an expression of literals alone has with no hint, or None for any other."""
    match node:
        case ast.Constant(value):
            return {int: I32, float: F32}.get(type(value))
        case ast.UnaryOp(ast.USub(), operand):
            return own_type(operand)
        case ast.BinOp(left=left, right=right) | ast.IfExp(body=left, orelse=right):
            return common_own_type(left, right)
        case ast.Call(ast.Name(name), [*_, left, right]) if name in (*FUNCTIONS, "select", "where"):
            return common_own_type(left, right)
    return None


def common_own_type(left: ast.expr, right: ast.expr) -> DType | None:
    second = own_type(right)
    first = second and own_type(left)
    return first and (F32 if F32 in (first, second) else I32)


def alike(nodes: Sequence[ast.expr], names: Names, hint: DType | None = None) -> list[Expr]:
    """Read operands that need one type. Where they cannot have it, the type checker says so."""
    own = [own_type(node) for node in nodes]
    typed = {n: expression(node, names) for n, node in enumerate(nodes) if own[n] is None}
    types = [operand.dtype for operand in typed.values()]
    common = max(types, key=lambda dtype: dtype.bits) if types else hint or (F32 if F32 in own else I32)
    operands = [typed[n] if n in typed else expression(node, names, common) for n, node in enumerate(nodes)]
    if all(dtype.kind == "int" for dtype in types):
        return [convert(operand, common) for operand in operands]
    return operands
