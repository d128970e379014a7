"""Write expressions as TVMScript. A subclass supplies the statements of its dialect."""

from typing import assert_never

from tilefuzz.ir.expressions import (
    Binary,
    Bitcast,
    Cast,
    Compare,
    Const,
    Expr,
    Extract,
    Load,
    Pack,
    Ramp,
    Select,
    TileOp,
    Unary,
    Var,
)
from tilefuzz.ir.precedence import PRECEDENCE
from tilefuzz.targets.outside.errors import UnsupportedError
from tilefuzz.targets.outside.writer import (
    PythonWriter,
    lowered_only,
    number,
    type_name,
)


class TirWriter(PythonWriter):
    empty_body = "T.evaluate(0)"

    def __init__(self, *, zero_minus: bool = False) -> None:
        super().__init__()
        self.zero_minus = zero_minus

    def constant(self, constant: Const) -> str:
        return f"T.{type_name(constant.dtype)}({number(constant.value)})"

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
            case Bitcast() | Ramp() | Pack() | Extract():
                raise lowered_only(expr)
            case TileOp():
                raise UnsupportedError("this dialect has no tiles")
        assert_never(expr)

    def _call(self, function: str, *arguments: Expr) -> str:
        return f"T.{function}({', '.join(map(self.expr, arguments))})"
