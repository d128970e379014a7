"""Other ways to write the operations that work element by element. Each has an option in `IDIOMS`."""

import math

from tilefuzz.ir.dtypes import BOOL, F16, F32, I32
from tilefuzz.ir.expressions import Binary, Cast, Const, Expr, Select
from tilefuzz.ir.shapes import shape_of
from tilefuzz.targets.triton import values
from tilefuzz.targets.triton.expressions import ExpressionWriter
from tilefuzz.targets.triton.values import Value, call, quoted, triton_type, typed

_FUNCTIONS = {"+": "add", "-": "sub", "*": "mul"}
_INSTRUCTIONS = {
    I32: {"+": "add.s32", "-": "sub.s32", "*": "mul.lo.s32", "&": "and.b32", "|": "or.b32", "^": "xor.b32"},
    F32: {op: f"{name}.f32" for op, name in _FUNCTIONS.items()},
    F16: {op: f"{name}.f16x2" for op, name in _FUNCTIONS.items()},
}
_REGISTER_BITS = 32


class IdiomWriter(ExpressionWriter):
    def expr(self, expr: Expr) -> Value:
        # Operations on 8-bit floats have an option of their own.
        return (None if expr.dtype.is_fp8 else self.idiom(expr)) or super().expr(expr)

    def idiom(self, expr: Expr) -> Value | None:
        """Write an expression in the way that an option asks for, or give None if it is to be plain."""
        match expr:
            case Binary("+", Binary("*", a, b), c) | Binary("+", c, Binary("*", a, b)) if (
                expr.dtype.is_float and self.choice("fma")
            ):
                return call("fma", *self.typed(a, b, c))
            case Binary("min" | "max") if (clamped := _as_clamp(expr)) and self.choice("clamp"):
                return call("clamp", *self.typed(*clamped), propagate_nan=self.nan_rule(expr.dtype))
            case Binary("//" | "truncdiv", Binary("+", value, Const(less)) as total, Const(divisor)) if (
                0 < less == divisor - 1
                and (expr.op == "truncdiv" or self.interval(total).low >= 0)
                and self.choice("cdiv")
            ):
                return call("cdiv", *self.typed(value), str(divisor))
            case Binary() if _has_instruction(expr) and self.choice("assembly"):
                return self._assembly(expr)
            case Binary(op, left, right) if op in _FUNCTIONS and self.choice("functions"):
                first, second = self.operands(left, right)
                checked = "False" if expr.dtype.is_integer else None
                return call(_FUNCTIONS[op], typed(first), second, sanitize_overflow=checked)
            case Cast(dtype, value) if (
                value.dtype is not dtype and not value.dtype.is_fp8 and self.choice("functions")
            ):
                rounds = dtype.is_float and value.dtype.is_float and dtype.bits < value.dtype.bits
                rounding = quoted("rtne") if rounds else None
                return call("cast", *self.typed(value), triton_type(dtype), fp_downcast_rounding=rounding)
            case Select(condition, then, otherwise) if shape_of(expr) and self.choice("map_elementwise"):
                return call("map_elementwise", "choose", *self.typed(condition, then, otherwise))
        return None

    def typed(self, *exprs: Expr) -> list[Value]:
        return [
            call("to_tensor", each)
            if each.literal in (I32, F32) and self.choice("to_tensor")
            else typed(each)
            for each in map(self.expr, exprs)
        ]

    def operands(self, left: Expr, right: Expr) -> tuple[Value, Value]:
        first, second = super().operands(left, right)
        if right == right.like(0) and second.literal and not first.literal and self.choice("zeros_like"):
            first = self.named("operand", first)
            return first, call("zeros_like", first)
        shapes = {shape_of(left), shape_of(right)}
        if len(shapes) == 2 and all(shapes) and self.choice("broadcast"):
            names = self.fresh("left"), self.fresh("right")
            self.lines.append(f"{', '.join(names)} = {call('broadcast', first, second).text}")
            return Value(names[0]), Value(names[1])
        return first, second

    def _assembly(self, expr: Binary) -> Value:
        operands = self.typed(expr.left, expr.right)
        axes, dtype = values.axes_of(operands), expr.dtype
        passed = Value(f"[{', '.join(values.expanded(each, axes).text for each in operands)}]", axes)
        return call(
            "inline_asm_elementwise",
            quoted(f"{_INSTRUCTIONS[dtype][expr.op]} $0, $1, $2;"),
            quoted("=f,f,f" if dtype is F32 else "=r,r,r"),
            passed,
            dtype=triton_type(dtype),
            is_pure="True",
            pack=str(_REGISTER_BITS // dtype.bits),
        )


def _has_instruction(expr: Binary) -> bool:
    """Tell whether one PTX instruction does an operation, and the operands fill its registers."""
    fills = math.prod(shape_of(expr)) * expr.dtype.bits >= _REGISTER_BITS
    return expr.op in _INSTRUCTIONS.get(expr.dtype, ()) and fills and not isinstance(expr.right, Const)


def _as_clamp(expr: Binary) -> tuple[Expr, Expr, Expr] | None:
    """Give the value and the two bounds of a `min` or a `max` with a constant, or of a pair of them."""
    dtype = expr.dtype
    if dtype is BOOL or not isinstance(expr.right, Const):
        return None
    match expr:
        case Binary("min", Binary("max", value, Const() as low), Const() as high) | Binary(
            "max", Binary("min", value, Const() as high), Const() as low
        ) if low.value <= high.value:
            return value, low, high
    least, most = (-math.inf, math.inf) if dtype.is_float else (dtype.min, dtype.max)
    if expr.op == "min":
        return expr.left, expr.like(least), expr.right
    return expr.left, expr.right, expr.like(most)
