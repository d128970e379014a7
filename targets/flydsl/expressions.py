"""Write expressions as FlyDSL's users do: with Python's operators, on typed values and plain integers."""

from dataclasses import dataclass

from tilefuzz.compiler.analysis.intervals import Interval, interval_of
from tilefuzz.ir.build import Names
from tilefuzz.ir.dtypes import BOOL, E4M3, E5M2, I32, U8, DType
from tilefuzz.ir.expressions import Binary, Buffer, Cast, Compare, Const, Expr, Load, Select, Unary, Var
from tilefuzz.ir.walk import children
from tilefuzz.targets.flydsl.mapping import BLOCK, THREAD
from tilefuzz.targets.outside.errors import UnsupportedError
from tilefuzz.targets.outside.writer import PythonWriter, number

TYPES = {
    "bool": "fx.Boolean",
    "i8": "fx.Int8",
    "u8": "fx.Uint8",
    "i16": "fx.Int16",
    "i32": "fx.Int32",
    "i64": "fx.Int64",
    "f16": "fx.Float16",
    "bf16": "fx.BFloat16",
    "f32": "fx.Float32",
    "e4m3": "fx.Float8E4M3FN",
    "e5m2": "fx.Float8E5M2",
}
STORAGE_TYPES = (E4M3, E5M2)
# At run time, FlyDSL's `//` rounds down and its `%` goes with a division toward zero.
HELPERS = {
    "%": ("floor_mod", "a - a // b * b"),
    "truncdiv": ("trunc_div", "(a - a % b) // b"),
}
ORDERS = {"min": "<", "max": ">"}
OPERATORS = {"and": "&", "or": "|", "truncmod": "%", "%": "%", "truncdiv": "//"}


@dataclass(frozen=True)
class Style:
    """Ways to write one case. None changes what it means."""

    # For a tiled copy: how its predicate is made, whether it goes tile by tile, and through registers.
    predicate: str = "full"
    divided: bool = False
    staged: bool = False
    # Whether FlyDSL may calculate with constants while it traces.
    folding: bool = True
    # Whether a loop's variable is used as `range` gives it, with no `fx.Int32` around it.
    bare_counters: bool = True
    # Whether `fx.min` and `fx.max` are used, or a select in their stead.
    extrema: bool = True


class ExpressionWriter(PythonWriter):
    def __init__(self, style: Style) -> None:
        super().__init__()
        self.style = style
        # This takes the identifier, so that no name of the user's gets it.
        self.name("fx", "module")
        self.temporaries = Names()
        self.ranges: dict[Var, Interval] = {}
        self.helpers: dict[str, str] = {}
        # The variables of loops that Python runs, and of those that the kernel runs.
        self.unrolled: set[Var] = set()
        self.counters: set[Var] = set()
        # The `bool` buffers that hold a byte for each element, since an atom cannot move single bits.
        self.in_bytes: set[Buffer] = set()

    def temporary(self, hint: str) -> str:
        """A new identifier. Those of the user are shorter, or have a `_` at the end of their stem."""
        return self.temporaries.fresh(hint)

    def element_type(self, buffer: Buffer) -> DType:
        return U8 if buffer in self.in_bytes else buffer.dtype

    def plain(self, expr: Expr, within: str = "or") -> str:
        if isinstance(expr, Var) and expr in self.unrolled:
            return self.name(expr.name)
        return super().plain(expr, within)

    def typed(self, expr: Expr, within: str = "or") -> str:
        """What is calculated from a loop's variable is a bare IR value, which casts and selects refuse."""
        return (
            f"{TYPES[expr.dtype.name]}({self.expr(expr)})" if self._is_bare(expr) else self.expr(expr, within)
        )

    def constant(self, constant: Const) -> str:
        return self._static(constant.dtype, number(constant.value))

    def _static(self, dtype: DType, value: str) -> str:
        text = f"{TYPES[dtype.name]}({value})"
        return text if self.style.folding else f"{TYPES[dtype.name]}({text}.ir_value())"

    def _is_bare(self, expr: object) -> bool:
        if isinstance(expr, Binary | Compare | Unary):
            return any(map(self._is_bare, children(expr)))
        return isinstance(expr, Var) and expr in self.counters

    def _expr(self, expr: Expr) -> tuple[str, str]:
        if not isinstance(expr, Const | Var | Load):
            self._require_arithmetic(expr)
        match expr:
            case Var() if expr in (THREAD, BLOCK):
                return expr.name, "atom"
            case Var(name) if expr in self.unrolled:
                return self._static(I32, self.name(name)), "atom"
            case Load(buffer, indices) if self.element_type(buffer) is U8:
                # A tensor does not know that its elements are unsigned.
                return f"{TYPES[buffer.dtype.name]}({self.element(buffer, indices)})", "atom"
            case Unary(op, value):
                return f"{'~' if op == 'not' else '-'}{self.expr(value, 'atom')}", "negate"
            case Binary("min" | "max" as op, left, right) if not self.style.extrema:
                self.helpers[op] = f"def {op}imum(a, b):\n    return (a {ORDERS[op]} b).select(a, b)\n"
                return f"{op}imum({self.typed(left)}, {self.typed(right)})", "atom"
            case Binary("min" | "max" as op, left, right):
                return f"fx.{op}({self.expr(left)}, {self.expr(right)})", "atom"
            case Binary(op, left, right) if op in HELPERS and not self._are_natural(left, right):
                name, result = HELPERS[op]
                self.helpers[name] = f"def {name}(a, b):\n    return {result}\n"
                return f"{name}({self.expr(left)}, {self.plain(right)})", "atom"
            case Compare(op, left, right) if left.dtype is BOOL:
                return f"{self.typed(left, 'atom')} {op} {self.typed(right, 'atom')}", op
            case Binary(op, left, right) if op in OPERATORS:
                return self._infix(OPERATORS[op], left, right), OPERATORS[op]
            case Select(condition, then, otherwise, lazy=True):
                return f"({self.typed(then)} if {self.expr(condition)} else {self.typed(otherwise)})", "atom"
            case Select(condition, then, otherwise):
                arms = f"{self.typed(then)}, {self.typed(otherwise)}"
                return f"{self.typed(condition, 'atom')}.select({arms})", "atom"
            case Cast(dtype, Var() as value) if dtype is I32 and value in self.unrolled:
                return self._expr(value)
            case Cast(dtype, value):
                return f"{TYPES[dtype.name]}({self.typed(value)})", "atom"
        return super()._expr(expr)

    def _infix(self, op: str, left: Expr, right: Expr) -> str:
        if isinstance(right, Var) and right in self.unrolled:
            # Python would itself calculate with two plain integers.
            right = Cast(I32, right)
        return super()._infix(op, left, right)

    def _are_natural(self, *values: Expr) -> bool:
        return all(interval_of(value, self.ranges).low >= 0 for value in values)

    def _require_arithmetic(self, expr: Expr) -> None:
        if any(isinstance(each, Expr) and each.dtype in STORAGE_TYPES for each in (expr, *children(expr))):
            raise UnsupportedError("FlyDSL's 8-bit floats are storage types: they can only be moved")
