"""Write expressions as FlyDSL's users do: with Python's operators, on typed values and plain integers."""

import math
from functools import reduce
from operator import add
from typing import assert_never

from tilefuzz.ir.build import Names, convert
from tilefuzz.ir.dtypes import I16, I32, I64, U8, U16, U32, U64, DType
from tilefuzz.ir.expressions import (
    Binary,
    Bitcast,
    Buffer,
    Cast,
    Compare,
    Const,
    Expr,
    Extract,
    Load,
    Math,
    Pack,
    Ramp,
    Select,
    TileOp,
    Unary,
    Var,
)
from tilefuzz.ir.walk import children
from tilefuzz.targets.flydsl.mapping import BLOCK, THREAD
from tilefuzz.targets.flydsl.profile import FUNCTIONS, OPERATORS
from tilefuzz.targets.flydsl.style import Style
from tilefuzz.targets.flydsl.swizzles import Swizzle
from tilefuzz.targets.outside.errors import UnsupportedError
from tilefuzz.targets.outside.writer import PythonWriter, lowered_only, number
from tilefuzz.transforms.folding import fold
from tilefuzz.transforms.intervals import Interval, interval_of

TYPES = {
    "bool": "fx.Boolean",
    "i8": "fx.Int8",
    "u8": "fx.Uint8",
    "i16": "fx.Int16",
    "u16": "fx.Uint16",
    "i32": "fx.Int32",
    "u32": "fx.Uint32",
    "i64": "fx.Int64",
    "u64": "fx.Uint64",
    "f16": "fx.Float16",
    "bf16": "fx.BFloat16",
    "f32": "fx.Float32",
    "f64": "fx.Float64",
    "e4m3": "fx.Float8E4M3FN",
    "e5m2": "fx.Float8E5M2",
}
# FlyDSL's `//` is `arith.floordivsi`, and its `%` is `arith.remsi` (expr/utils/arith.py, `_binary_op`).
# So it has no operator for these two.
HELPERS = {
    "%": ("floor_mod", "a - a // b * b"),
    "truncdiv": ("trunc_div", "(a - a % b) // b"),
}
ORDERS = {"min": "<", "max": ">"}
DIVISIONS = {"truncmod": "%", "%": "%", "truncdiv": "//"}
BITWISE = {"and": "&", "or": "|"}
# A launcher takes no tensor of these types (compiler/jit_argument.py), so it gets one of the same bits.
SIGNED = {U16: I16, U32: I32, U64: I64}
# The kind of identifier under which a swizzled buffer's memory has a plain view of one axis.
FLAT = "flat"


class ExpressionWriter(PythonWriter):
    def __init__(self, style: Style) -> None:
        super().__init__()
        self.style = style
        # This takes the identifier, so that no name of the user's gets it.
        self.name("fx", "module")
        self.temporaries = Names()
        self.ranges: dict[Var, Interval] = {}
        self.helpers: dict[str, str] = {}
        # The variables of loops that Python runs.
        self.unrolled: set[Var] = set()
        # The variables that may hold an IR value with no FlyDSL type, as that of a `range` loop does.
        self.bare: set[Var] = set()
        # The `bool` buffers that are declared as bytes, so that an atom can move them.
        self.in_bytes: set[Buffer] = set()
        # The buffers of one element that are Python variables.
        self.variables: set[Buffer] = set()
        self.swizzles: dict[Buffer, Swizzle] = {}

    def temporary(self, hint: str) -> str:
        """Give a new identifier. Those of the user are shorter, or have a `_` at the end of their stem."""
        return self.temporaries.fresh(hint)

    def element_type(self, buffer: Buffer) -> DType:
        if buffer.scope == "param" and buffer.dtype in SIGNED:
            return SIGNED[buffer.dtype]
        return U8 if buffer in self.in_bytes else buffer.dtype

    def plain(self, expr: Expr, within: str = "or") -> str:
        if isinstance(expr, Var) and expr in self.unrolled:
            return self.name(expr.name)
        return super().plain(expr, within)

    def is_bare(self, expr: object) -> bool:
        """Tell whether a value may lack a FlyDSL type.

        An operator on a bare IR value gives another, while a load or a cast gives a typed value.
        """
        if isinstance(expr, Binary | Compare | Unary | Select | Math):
            return any(map(self.is_bare, children(expr)))
        return isinstance(expr, Var) and expr in self.bare

    def typed(self, expr: Expr, within: str = "or") -> str:
        """Write a value so that it has a FlyDSL type."""
        return (
            f"{TYPES[expr.dtype.name]}({self.expr(expr)})" if self.is_bare(expr) else self.expr(expr, within)
        )

    def constant(self, constant: Const) -> str:
        return self._static(constant.dtype, number(constant.value))

    def _static(self, dtype: DType, value: str) -> str:
        text = f"{TYPES[dtype.name]}({value})"
        return text if self.style.folding else f"{TYPES[dtype.name]}({text}.ir_value())"

    def _expr(self, expr: Expr) -> tuple[str, str]:
        if isinstance(expr, Unary | Binary | Compare | Math):
            _require_arithmetic(expr)
        match expr:
            case Const():
                return self.constant(expr), "atom"
            case Var() if expr in (THREAD, BLOCK):
                return expr.name, "atom"
            case Var(name) if expr in self.unrolled:
                return self._static(I32, self.name(name)), "atom"
            case Var(name):
                return self.name(name), "atom"
            case Load(buffer, indices):
                return self._load(buffer, indices), "atom"
            case Unary("not", value) if not self.style.bitwise:
                return f"not {self.expr(value, 'not')}", "not"
            case Unary(op, value):
                return f"{'~' if op == 'not' else '-'}{self.expr(value, 'atom')}", "negate"
            case Binary("min" | "max" as op, left, right) if not self.style.extrema:
                self.helpers[op] = f"def {op}imum(a, b):\n    return (a {ORDERS[op]} b).select(a, b)\n"
                return f"{op}imum({self.expr(left)}, {self.expr(right)})", "atom"
            case Binary("min" | "max" as op, left, right):
                return f"fx.{op}({self.expr(left)}, {self.expr(right)})", "atom"
            case Binary(op, left, right) if op in HELPERS and not self._are_natural(left, right):
                name, result = HELPERS[op]
                self.helpers[name] = f"def {name}(a, b):\n    return {result}\n"
                return f"{name}({self.expr(left)}, {self.plain(right)})", "atom"
            case Binary(op, left, right) if op in DIVISIONS:
                return self._infix(DIVISIONS[op], left, right), DIVISIONS[op]
            case Binary(op, left, right) if op in BITWISE and self.style.bitwise:
                return self._infix(BITWISE[op], left, right), BITWISE[op]
            case Binary(op, left, right) | Compare(op, left, right):
                return self._infix(op, left, right), op
            case Select(condition, then, otherwise, lazy=True):
                return f"({self.expr(then)} if {self.expr(condition)} else {self.expr(otherwise)})", "atom"
            case Select(condition, then, otherwise):
                arms = f"{self.expr(then)}, {self.expr(otherwise)}"
                return f"{self.expr(condition, 'atom')}.select({arms})", "atom"
            case Cast(dtype, Var() as value) if dtype is I32 and value in self.unrolled:
                return self._expr(value)
            case Cast(dtype, value) if dtype.is_float and not value.dtype.is_float and self.is_bare(value):
                # Only "a typed wrapper" lets a bare integer become a float (expr/numeric.py, `Float`).
                return f"{TYPES[dtype.name]}({TYPES[value.dtype.name]}({self.expr(value)}))", "atom"
            case Cast(dtype, value):
                return f"{TYPES[dtype.name]}({self.expr(value)})", "atom"
            case Math(function, (left, right)) if function in OPERATORS:
                return self._infix(OPERATORS[function], left, right), OPERATORS[function]
            case Math("invert", (value,)):
                return f"~{self.expr(value, 'atom')}", "negate"
            case Math(function) if function not in FUNCTIONS:
                raise UnsupportedError(f"FlyDSL has no {function}")
            case Math(function, operands):
                return f"{FUNCTIONS[function]}({', '.join(map(self.expr, operands))})", "atom"
            case Bitcast(dtype, value):
                return f"{self.typed(value, 'atom')}.bitcast({TYPES[dtype.name]})", "atom"
            case Ramp() | Pack() | Extract():
                raise lowered_only(expr)
            case TileOp():
                raise UnsupportedError("this dialect has no tiles")
        assert_never(expr)

    def _load(self, buffer: Buffer, indices: tuple[Expr, ...]) -> str:
        if buffer in self.variables:
            return self.name(buffer.name)
        if self.style.swizzle_by_hand and buffer in self.swizzles:
            terms = (
                convert(index, I32) * math.prod(buffer.shape[axis + 1 :])
                for axis, index in enumerate(indices)
            )
            offset = fold(self.swizzles[buffer].applied(reduce(add, terms)))
            text = f"{self.name(buffer.name, FLAT)}[{self.plain(offset)}]"
        else:
            text = self.element(buffer, indices)
        is_wrapped = self.element_type(buffer) is not buffer.dtype or (
            buffer.dtype.kind == "uint" and self.style.wrap_bytes
        )
        return f"{TYPES[buffer.dtype.name]}({text})" if is_wrapped else text

    def _infix(self, op: str, left: Expr, right: Expr) -> str:
        if isinstance(right, Var) and right in self.unrolled:
            # Two plain integers are "ordinary Python" (docs/language/arithmetic_types.md, "Python literals").
            right = Cast(I32, right)
        return super()._infix(op, left, right)

    def _are_natural(self, *values: Expr) -> bool:
        return all(interval_of(value, self.ranges).low >= 0 for value in values)


def _require_arithmetic(expr: Expr) -> None:
    # They are "not meant for direct arithmetic" (docs/language/arithmetic_types.md, "Numeric scalars").
    if any(isinstance(each, Expr) and each.dtype.is_fp8 for each in children(expr)):
        raise UnsupportedError("FlyDSL's 8-bit floats are storage types, which have no arithmetic")
