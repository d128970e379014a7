"""Write expressions as text that parses back to the same thing."""

import json
import math
from collections.abc import Sequence
from typing import assert_never

from tilefuzz.ir.dtypes import BOOL, F32, I32, DType, Number
from tilefuzz.ir.expressions import (
    TRUE,
    Arange,
    Binary,
    Bitcast,
    Broadcast,
    Buffer,
    Cast,
    Compare,
    Const,
    Dot,
    ExpandDims,
    Expr,
    Extract,
    Flip,
    Gather,
    Load,
    Math,
    Pack,
    PaddedLoad,
    Ramp,
    Reduce,
    Reshape,
    Scan,
    Select,
    Slice,
    Sort,
    Split,
    Stack,
    TileExpr,
    TileOp,
    Transpose,
    Unary,
    Var,
)
from tilefuzz.ir.precedence import PRECEDENCE
from tilefuzz.ir.shapes import shape_of
from tilefuzz.ir.tile_names import REDUCTIONS, SCANS

ATOM = PRECEDENCE["atom"]


def print_expr(expr: Expr, hint: DType | None = None) -> str:
    """Write an expression as text. `hint` is the type that the parser gives a literal in this place."""
    return expression(expr, hint)[0]


def quoted(text: str) -> str:
    return '"' + "".join(json.dumps(c)[1:-1] if c in '"\\' else repr(c)[1:-1] for c in text) + '"'


def literal(value: Number | str) -> str:
    if isinstance(value, str):
        return quoted(value)
    return repr(value) if math.isfinite(value) else f'"{value}"'


def tupled(texts: Sequence[str]) -> str:
    return f"({', '.join(texts)}{',' * (len(texts) == 1)})"


def listed(exprs: Sequence[Expr]) -> str:
    return ", ".join(map(print_expr, exprs))


def is_literal(expr: Expr) -> bool:
    """Whether the expression, printed bare, would leave its type to its surroundings."""
    match expr:
        case Const():
            return True
        case Unary(_, value):
            return is_literal(value)
        case Binary(_, left, right) | Select(_, left, right) | Math("divide", (left, right)):
            return is_literal(right) and is_literal(left)
    return False


def operand(expr: Expr, hint: DType | None, level: int) -> str:
    text, own = expression(expr, hint)
    return text if own >= level else f"({text})"


def shared_hint(left: Expr, right: Expr, hint: DType | None) -> DType | None:
    return hint if is_literal(right) and is_literal(left) else right.dtype


def infix(op: str, left: Expr, right: Expr, hint: DType | None) -> tuple[str, int]:
    level, hint = PRECEDENCE[op], shared_hint(left, right, hint)
    return f"{operand(left, hint, level)} {op} {operand(right, hint, level + 1)}", level


def typed(expr: Expr, level: int = 0) -> str:
    """Write a constant with its type spelt out, where a bare one would merge with a sign or a cast."""
    if isinstance(expr, Const) and expr.dtype is not BOOL:
        return f"{expr.dtype}({literal(expr.value)})"
    return operand(expr, None, level)


def expression(expr: Expr, hint: DType | None) -> tuple[str, int]:
    """Give an expression's text, and the precedence of its outermost operator."""
    match expr:
        case Var(name):
            return name, ATOM
        case Const(value, dtype):
            is_bare = (dtype is hint if hint else dtype in (I32, F32)) and math.isfinite(value)
            return literal(value) if is_bare or dtype is BOOL else typed(expr), ATOM
        case Load(buffer, indices):
            return access(buffer, indices), ATOM
        case Binary(op, left, right) if op in PRECEDENCE:
            return infix(op, left, right, hint)
        case Binary(op, left, right):
            hint = shared_hint(left, right, hint)
            return f"{op}({print_expr(left, hint)}, {print_expr(right, hint)})", ATOM
        case Compare(op, left, right):
            level, hint = PRECEDENCE["compare"], shared_hint(left, right, None)
            return f"{operand(left, hint, level + 1)} {op} {operand(right, hint, level + 1)}", level
        case Unary("not", value):
            return f"not {operand(value, None, PRECEDENCE['not'])}", PRECEDENCE["not"]
        case Unary(_, value):
            text = typed(value) if isinstance(value, Const) else operand(value, hint, ATOM)
            return f"-{text}", PRECEDENCE["negate"]
        case Select(condition, then, otherwise, lazy):
            hint = shared_hint(then, otherwise, hint)
            if lazy:
                chosen = f"{operand(then, hint, 1)} if {operand(condition, None, 1)}"
                return f"{chosen} else {print_expr(otherwise, hint)}", 0
            return (
                f"select({print_expr(condition)}, {print_expr(then, hint)}, {print_expr(otherwise, hint)})",
                ATOM,
            )
        case Cast(dtype, value):
            return f"{dtype}({typed(value)})", ATOM
        case Math("divide", (left, right)):
            return infix("/", left, right, hint)
        case Math("invert", (value,)):
            return f"~{typed(value, ATOM)}", PRECEDENCE["negate"]
        case Math(function, operands):
            hint = shared_hint(operands[0], operands[-1], None)
            return f"{function}({', '.join(print_expr(each, hint) for each in operands)})", ATOM
        case Bitcast(dtype, value):
            return f"bitcast({dtype}, {print_expr(value)})", ATOM
        case Ramp(base, stride, lanes):
            return f"ramp({listed([base, stride])}, {lanes})", ATOM
        case Pack(packed):
            return f"pack({listed(packed)})", ATOM
        case Extract(vector, lane):
            return f"extract({print_expr(vector)}, {lane})", ATOM
        case TileOp():
            return tile_operation(expr), ATOM
    assert_never(expr)


def access(buffer: Buffer, indices: Sequence[Expr]) -> str:
    whole = [Slice(Const(0), extent) for extent in buffer.shape]
    texts = (
        ":" if isinstance(index, Slice) and index in whole[axis : axis + 1] else print_expr(index)
        for axis, index in enumerate(indices)
    )
    return f"{buffer.name}[{', '.join(texts)}]"


def masked(where: Expr) -> str:
    return "" if where == TRUE else f", where={print_expr(where)}"


def flagged(name: str, is_set: bool) -> str:
    return f", {name}=True" if is_set else ""


def tile_operation(expr: TileExpr) -> str:
    match expr:
        case Slice(Const(first, dtype), extent) if dtype is I32:
            return f"{first}:{first + extent}"
        case Slice(start, extent):
            return f"{print_expr(start)} : {print_expr(start + extent)}"
        case PaddedLoad(buffer, indices, pad, where):
            return f"load({access(buffer, indices)}, pad={print_expr(pad, buffer.dtype)}{masked(where)})"
        case Arange(extent):
            return f"arange({extent})"
        case Broadcast(value, shape):
            text = print_expr(value)
            return f"broadcast_to({text}, {shape})" if shape_of(value) else f"full({shape}, {text})"
        case Reshape(value, shape):
            return f"reshape({print_expr(value)}, {shape})"
        case ExpandDims(value, axis):
            subscripts = [*[":"] * axis, "None", *[":"] * (len(shape_of(value)) - axis)]
            return f"{typed(value, ATOM)}[{', '.join(subscripts)}]"
        case Transpose(value, axes):
            return f"transpose({print_expr(value)}{'' if axes == (1, 0) else f', {axes}'})"
        case Split(value, sections, axis, part):
            return f"split({print_expr(value)}, {sections}, axis={axis})[{part}]"
        case Flip(value, axis):
            return f"flip({print_expr(value)}, axis={axis})"
        case Gather(value, positions, axis):
            return f"take_along_axis({listed([value, positions])}, axis={axis})"
        case Sort(value, axis, descending):
            return f"sort({print_expr(value)}, axis={axis}{flagged('descending', descending)})"
        case Stack(values, axis):
            return f"stack({tupled(list(map(print_expr, values)))}, axis={axis})"
        case Reduce(op, value, axis):
            return f"{REDUCTIONS[op]}({print_expr(value)}{'' if axis is None else f', axis={axis}'})"
        case Scan(op, value, axis, reverse):
            return f"{SCANS[op]}({print_expr(value)}, axis={axis}{flagged('reverse', reverse)})"
        case Dot(left, right, addend):
            operands = listed([left, right] if addend is None else [left, right, addend])
            return f"{'matmul' if len(shape_of(left)) > 2 else 'dot'}({operands})"
    assert_never(expr)
