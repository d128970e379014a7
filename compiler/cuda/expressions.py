"""Write expressions as C++, one lane at a time. The helpers that they call are in the prelude."""

import math
from enum import IntEnum
from typing import NamedTuple, assert_never

import numpy as np

from tilefuzz.compiler.cuda.identifiers import Identifiers
from tilefuzz.compiler.errors import unexpected
from tilefuzz.ir.dtypes import BF16, BOOL, F32, F64, I4, I32, I64, U32, U64, DType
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
    Pack,
    Ramp,
    Select,
    TileOp,
    Unary,
    Var,
)
from tilefuzz.transforms.folding import fold, never_wraps
from tilefuzz.transforms.intervals import Interval, interval_of


class Precedence(IntEnum):
    """How tightly code holds together. Bit operations count as loose, so that they get parentheses."""

    LOOSE = 0
    OR = 1
    AND = 2
    COMPARISON = 3
    SUM = 4
    PRODUCT = 5
    PREFIX = 6
    ATOM = 7


class Code(NamedTuple):
    text: str
    precedence: Precedence = Precedence.ATOM

    def within(self, precedence: int) -> str:
        return self.text if self.precedence >= precedence else f"({self.text})"


PRECEDENCES = {
    "||": Precedence.OR,
    "&&": Precedence.AND,
    **dict.fromkeys(("<", "<=", ">", ">=", "==", "!="), Precedence.COMPARISON),
    **dict.fromkeys("+-", Precedence.SUM),
    **dict.fromkeys("*/%", Precedence.PRODUCT),
}
SYMBOLS = {"and": "&&", "or": "||", "//": "/", "truncdiv": "/", "truncmod": "%"}
WRAPPING = {"+": "add", "-": "sub", "*": "mul", "<<": "shl"}
FLOORING = {"//": "floordiv", "%": "floormod"}
SUFFIXES = {I64: "LL", U32: "U", U64: "ULL", F32: "f"}
# These are the names for f64, where they differ from a case's. Those for f32 end in a further `f`.
FLOAT_FUNCTIONS = {"abs": "fabs", "round": "rint", "power": "pow", "min": "fmin", "max": "fmax"}
INTEGER_FUNCTIONS = {
    "bitwise_count": {I32: "__popc", U32: "__popc", I64: "__popcll", U64: "__popcll"},
    "leading_zeros": {I32: "__clz", U32: "__clz", I64: "__clzll", U64: "__clzll"},
    "multiply_high": {I32: "__mulhi", U32: "__umulhi", I64: "__mul64hi", U64: "__umul64hi"},
}
TO_BITS = {F32: "__float_as_uint", F64: "__double_as_longlong"}
FROM_BITS = {F32: "__uint_as_float", F64: "__longlong_as_double"}


def call(function: str, *arguments: Code) -> Code:
    return Code(f"{function}({', '.join(argument.text for argument in arguments)})")


def prefix(operator: str, operand: Code) -> Code:
    return Code(operator + operand.within(Precedence.ATOM), Precedence.PREFIX)


def infix(operator: str, left: Code, right: Code) -> Code:
    if operator not in PRECEDENCES:
        return Code(
            f"{left.within(Precedence.PREFIX)} {operator} {right.within(Precedence.PREFIX)}", Precedence.LOOSE
        )
    precedence = PRECEDENCES[operator]
    # C++ ranks `<` above `==`, so a comparison inside another always gets parentheses.
    first = left.within(precedence + 1 if precedence is Precedence.COMPARISON else precedence)
    return Code(f"{first} {operator} {right.within(precedence + 1)}", precedence)


def is_small_float(dtype: DType) -> bool:
    return dtype.is_float and dtype.bits < 32


def narrowed(code: Code, dtype: DType) -> Code:
    """Cast a result back to its type, since C++ computes in `int` what is narrower than that."""
    return as_integer(code, dtype) if dtype.bits < 32 else code


def as_integer(code: Code, dtype: DType) -> Code:
    """Cast to a type that C++ takes for an integer. Of a packed one, only the low four bits are kept."""
    return call("low_half", code) if dtype.is_packed else prefix(f"({dtype})", code)


def rounded(code: Code, dtype: DType) -> Code:
    """Bring a result to its float type, since small floats are computed in f32."""
    return call(f"to_{dtype}", code) if is_small_float(dtype) else code


def float_function(name: str, dtype: DType) -> str:
    return FLOAT_FUNCTIONS.get(name, name.replace("arc", "a")) + "f" * (dtype is not F64)


def literal(value: float, dtype: DType) -> Code:
    if dtype is BOOL:
        return Code("true" if value else "false")
    if is_small_float(dtype) or dtype is I4 or not math.isfinite(value):
        bits = np.array(value, dtype.numpy).view(f"u{dtype.bytes}")
        text = f"{int(bits):#x} /* {value} */"
        return call(FROM_BITS[dtype], Code(text)) if dtype in FROM_BITS else Code(text)
    suffix = SUFFIXES.get(dtype, "")
    if dtype in (I32, I64) and value == dtype.min:
        # Its digits alone would not fit the type.
        return Code(f"{value + 1}{suffix} - 1", Precedence.SUM)
    return Code(f"{value}{suffix}", Precedence.PREFIX if math.copysign(1, value) < 0 else Precedence.ATOM)


class ExpressionWriter:
    def __init__(self, identifiers: Identifiers) -> None:
        self.identifiers = identifiers
        self.ranges: dict[Var, Interval] = {}
        # The lane of a vector statement that is being written, and the variables that hold its wide loads.
        self.lane = 0
        self.loaded: dict[Load, str] = {}

    def text(self, expr: Expr, lane: int = 0) -> str:
        self.lane = lane
        return self.code(expr).text

    def code(self, expr: Expr) -> Code:
        match expr:
            case Const(value, dtype):
                return literal(value, dtype)
            case Var(name, _, lanes):
                return Code(self.identifiers.of(name) + (f".lane[{self.lane}]" if lanes > 1 else ""))
            case Load(_, (Ramp(),)):
                return Code(f"{self.loaded[expr]}.lane[{self.lane}]")
            case Load(buffer, (index,)):
                return Code(f"{self.identifiers.of(buffer.name)}[{self.code(index).text}]")
            case Binary():
                return self.float_binary(expr) if expr.dtype.is_float else self.binary(expr)
            case Compare(op, left, right):
                return infix(op, self.number(left), self.number(right))
            case Cast(dtype, value):
                return self.cast(dtype, value)
            case Unary(op, value):
                return prefix("!", self.code(value)) if op == "not" else self.negation(value)
            case Select(condition, then, otherwise):
                parts = (self.code(part).within(Precedence.OR) for part in (condition, then, otherwise))
                return narrowed(Code("{} ? {} : {}".format(*parts), Precedence.LOOSE), expr.dtype)
            case Ramp(base):
                return self.code(fold(base + self.lane) if self.lane else base)
            case Math():
                return self.float_math(expr) if expr.operands[0].dtype.is_float else self.integer_math(expr)
            case Bitcast(dtype, value):
                return self.bitcast(dtype, value)
            case Load() | Pack() | Extract() | TileOp():
                unexpected(expr)
        assert_never(expr)

    def number(self, expr: Expr) -> Code:
        """The value in a type that C++ can compute with: a small float becomes an f32, and an i4 an i32."""
        if expr.dtype is I4:
            return call("from_i4", self.code(expr))
        if not is_small_float(expr.dtype):
            return self.code(expr)
        return (
            literal(expr.value, F32)
            if isinstance(expr, Const)
            else call(f"from_{expr.dtype}", self.code(expr))
        )

    def negation(self, value: Expr) -> Code:
        if value.dtype.is_float:
            return rounded(prefix("-", self.number(value)), value.dtype)
        return self.code(0 - value)

    def float_binary(self, expr: Binary) -> Code:
        left, right = self.number(expr.left), self.number(expr.right)
        if expr.op in ("min", "max"):
            return rounded(call(float_function(expr.op, expr.dtype), left, right), expr.dtype)
        return rounded(infix(expr.op, left, right), expr.dtype)

    def float_math(self, expr: Math) -> Code:
        operands = list(map(self.number, expr.operands))
        if expr.dtype is BOOL:
            return call(expr.function, *operands)
        if expr.function == "divide":
            return rounded(infix("/", *operands), expr.dtype)
        return rounded(call(float_function(expr.function, expr.dtype), *operands), expr.dtype)

    def integer_math(self, expr: Math) -> Code:
        operands, dtype = list(map(self.number, expr.operands)), expr.dtype
        if expr.function == "invert":
            return narrowed(prefix("~", *operands), dtype)
        if expr.function == "abs":
            return narrowed(call("abs", *operands), dtype) if dtype.min else operands[0]
        return as_integer(call(INTEGER_FUNCTIONS[expr.function][dtype], *operands), dtype)

    def bitcast(self, dtype: DType, value: Expr) -> Code:
        bits = call(TO_BITS[value.dtype], self.code(value)) if value.dtype in TO_BITS else self.code(value)
        return call(FROM_BITS[dtype], bits) if dtype in FROM_BITS else as_integer(bits, dtype)

    def binary(self, expr: Binary) -> Code:
        left, right = self.number(expr.left), self.number(expr.right)
        if expr.dtype is BOOL:
            return infix(SYMBOLS[expr.op], left, right)
        helper = self.helper_for(expr)
        result = call(helper, left, right) if helper else infix(SYMBOLS.get(expr.op, expr.op), left, right)
        return narrowed(result, expr.dtype)

    def helper_for(self, expr: Binary) -> str | None:
        """The function that an integer operation needs, where the C++ operator would not do."""
        op, dtype = expr.op, expr.dtype
        if op in ("min", "max"):
            return op
        if dtype.kind == "uint":
            return None
        if op in WRAPPING:
            return (
                WRAPPING[op]
                if op == "<<" or (dtype.bits >= 32 and not never_wraps(expr, self.ranges))
                else None
            )
        if op in FLOORING:
            is_natural = all(interval_of(side, self.ranges).low >= 0 for side in (expr.left, expr.right))
            return None if is_natural else f"{FLOORING[op]}<{I64 if dtype is I64 else I32}>"
        return None

    def cast(self, dtype: DType, value: Expr) -> Code:
        source = value.dtype
        if source is dtype:
            return self.code(value)
        if dtype is BOOL:
            return infix("!=", self.number(value), Code("0"))
        if not dtype.is_float:
            return as_integer(self.number(value), dtype)
        if dtype is F64:
            return prefix("(f64)", self.number(value))
        if source.is_float and source is not F64:
            return rounded(self.number(value), dtype)
        # An integer that an f32 cannot hold overflows every small float but bf16.
        if is_small_float(dtype) and (source is F64 or (dtype is BF16 and source.bits >= 32)):
            return rounded(call(f"sticky_{source if source in (F64, U64) else I64}", self.code(value)), dtype)
        return rounded(prefix("(f32)", self.number(value)), dtype)
