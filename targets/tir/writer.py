"""Write expressions as TVMScript. A subclass supplies the statements of its dialect."""

from collections.abc import Mapping
from typing import ClassVar, assert_never

from tilefuzz.ir.dtypes import I32
from tilefuzz.ir.expressions import (
    Binary,
    Bitcast,
    Cast,
    Compare,
    Const,
    Expr,
    Extract,
    Load,
    Math,
    MathFunction,
    Pack,
    Ramp,
    Select,
    TileOp,
    Unary,
    Var,
)
from tilefuzz.ir.functions import SIGNATURES
from tilefuzz.ir.precedence import PRECEDENCE
from tilefuzz.targets.outside.errors import UnsupportedError
from tilefuzz.targets.outside.writer import (
    PythonWriter,
    lowered_only,
    number,
    type_name,
)

# TIR's names for the functions, where they are not the case format's.
_RENAMED: dict[MathFunction, str] = {
    "arcsin": "asin",
    "arccos": "acos",
    "arctan": "atan",
    "arcsinh": "asinh",
    "arccosh": "acosh",
    "arctanh": "atanh",
    "power": "pow",
    "bitwise_count": "popcount",
    "leading_zeros": "clz",
}
# These two are operators, and TIR lacks the other two.
_NOT_CALLED = ("divide", "invert", "expm1", "multiply_high")
FUNCTIONS: Mapping[MathFunction, str] = {
    name: f"T.{_RENAMED.get(name, name)}" for name in SIGNATURES if name not in _NOT_CALLED
}


class TirWriter(PythonWriter):
    """A dialect may override the table `functions`, and the methods `math` and `bitcast`."""

    empty_body = "T.evaluate(0)"
    functions: ClassVar[Mapping[MathFunction, str]] = FUNCTIONS

    def __init__(self, *, zero_minus: bool = False) -> None:
        super().__init__()
        self.zero_minus = zero_minus

    def constant(self, constant: Const) -> str:
        return f"T.{type_name(constant.dtype)}({number(constant.value)})"

    def math(self, expr: Math) -> tuple[str, str]:
        """Give a function's text and its outermost operator."""
        match expr.function, expr.operands:
            case "divide", (left, right):
                return self._infix("/", left, right), "/"
            case "invert", (value,):
                return f"~{self.expr(value, 'atom')}", "negate"
        if expr.function not in self.functions:
            raise UnsupportedError(f"this dialect has no function for {expr.function}")
        text = f"{self.functions[expr.function]}({', '.join(map(self.expr, expr.operands))})"
        if expr.function == "leading_zeros":
            # `clz` gives an `int32` for every operand, and its docstring leaves it undefined for 0.
            text = f"T.if_then_else({self.expr(expr.operands[0].equals(0))}, {expr.dtype.bits}, {text})"
            text = text if expr.dtype is I32 else f'T.Cast("{type_name(expr.dtype)}", {text})'
        return text, "atom"

    def bitcast(self, expr: Bitcast) -> str:
        # TVM and TileLang have these two in different orders.
        return f'T.reinterpret(dtype="{type_name(expr.dtype)}", value={self.expr(expr.value)})'

    def _expr(self, expr: Expr) -> tuple[str, str]:
        match expr:
            case Const():
                return self.constant(expr), "atom"
            case Var(name):
                return self.name(name), "atom"
            case Load(buffer, indices):
                return self.element(buffer, indices), "atom"
            case Unary("not", value):
                return f"not {self.expr(value, 'atom')}", "not"
            case Unary(_, value) if self.zero_minus and value.dtype.is_integer:
                return self._expr(0 - value)
            case Unary(_, value):
                return f"-{self.expr(value, 'atom')}", "negate"
            case Binary(op, left, right) if op not in PRECEDENCE:
                return self._call(op, left, right), "atom"
            case Binary(op, left, right) | Compare(op, left, right):
                return self._infix(op, left, right), op
            case Select(condition, then, otherwise, lazy):
                return self._call("if_then_else" if lazy else "Select", condition, then, otherwise), "atom"
            case Cast(dtype, value):
                return f'T.Cast("{type_name(dtype)}", {self.expr(value)})', "atom"
            case Math():
                return self.math(expr)
            case Bitcast():
                return self.bitcast(expr), "atom"
            case Ramp() | Pack() | Extract():
                raise lowered_only(expr)
            case TileOp():
                raise UnsupportedError("this dialect has no tiles")
        assert_never(expr)

    def _call(self, function: str, *arguments: Expr) -> str:
        return f"T.{function}({', '.join(map(self.expr, arguments))})"
