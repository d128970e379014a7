"""Write constants, operators and accesses to single elements."""

import math

from tilefuzz.ir.dtypes import BOOL, F32, F64, I32, I64, U32, U64
from tilefuzz.ir.expressions import (
    Binary,
    BinaryOp,
    Bitcast,
    Buffer,
    Cast,
    Compare,
    Const,
    Expr,
    Load,
    Select,
    Unary,
    Var,
)
from tilefuzz.ir.statements import Store
from tilefuzz.ir.walk import walk
from tilefuzz.targets.outside.writer import number, type_name
from tilefuzz.targets.tilelang.choices import PLAIN
from tilefuzz.targets.tilelang.spellings.base import HALVES, KernelWriter, call, quoted
from tilefuzz.targets.tilelang.spellings.functions import function_of, idiom_of

_FUNCTIONS = {
    "//": "floordiv",
    "%": "floormod",
    "&": "bitwise_and",
    "|": "bitwise_or",
    "^": "bitwise_xor",
    "<<": "shift_left",
    ">>": "shift_right",
}
_NODES = {
    "+": "Add",
    "-": "Sub",
    "*": "Mul",
    "min": "Min",
    "max": "Max",
    "and": "And",
    "or": "Or",
    "//": "FloorDiv",
    "%": "FloorMod",
    "truncdiv": "Div",
    "truncmod": "Mod",
    "==": "EQ",
    "!=": "NE",
    "<": "LT",
    "<=": "LE",
    ">": "GT",
    ">=": "GE",
}
# The front end folds the right operand of these, and refuses a divisor of 0 or a shift out of range.
_CHECKED = ("//", "%", "truncdiv", "truncmod", "<<", ">>")
_AUGMENTED = ("+", "-", "*", "//", "%", "&", "|", "^", "<<", ">>")
_BOUND = ("+", "-", "*", "min", "max")
_WORDS = (I32, U32, F32)
# What `cuda::atomic_ref` loads and stores with one instruction.
_ATOMIC = (I32, U32, I64, U64, F32, F64)


class ExpressionWriter(KernelWriter):
    def constant(self, constant: Const) -> str:
        dtype, value = constant.dtype, constant.value
        if self.style.operators == "idioms" and (dtype.is_integer or dtype in (*HALVES, F32, F64)):
            if math.isinf(value):
                infinity = call("infinity", self.dtype(dtype))
                return infinity if value > 0 else f"(-{infinity})"
            if dtype.bits >= 8 and value in (dtype.min, dtype.max) and dtype is not U64:
                return call("max_value" if value == dtype.max else "min_value", self.dtype(dtype))
        maker = self.maker(dtype)
        if maker is None or (self.style.operators == "nodes" and dtype not in (BOOL, U64)):
            return call("FloatImm" if dtype.is_float else "IntImm", quoted(type_name(dtype)), number(value))
        return call(maker, number(value))

    def _expr(self, expr: Expr) -> tuple[str, str]:
        spelt = function_of(self, expr) or self._operator(expr)
        return (spelt, "atom") if spelt else super()._expr(expr)

    def bitcast(self, expr: Bitcast) -> str:
        return call("reinterpret", self.expr(expr.value), self.dtype(expr.dtype))

    def _operator(self, expr: Expr) -> str | None:
        operators = self.style.operators
        match expr:
            case Load():
                return self._load(expr)
            case Cast(dtype, value) if self.style.types != PLAIN:
                return call("cast", self.expr(value), self.dtype(dtype))
            case Select(condition, then, otherwise, True) if self.style.statements == "python":
                return f"({self.expr(then)} if {self.expr(condition)} else {self.expr(otherwise)})"
            case Binary(op, left, right) if operators == "functions" and op in _FUNCTIONS:
                return self._call(_FUNCTIONS[op], left, right)
            case Binary(op, Load() as left, right) if operators == "lets" and op in _BOUND:
                return self._let(op, left, right)
            case Binary() | Compare() | Unary("not") if operators == "nodes":
                return self._node(expr)
        return idiom_of(self, expr) if operators == "idioms" else None

    def _let(self, op: BinaryOp, left: Load, right: Expr) -> str:
        """Bind an operand within the expression. The lambda keeps the front end from binding the variable."""
        own = Var(self.helper("l"), left.dtype)
        name, value, body = self.expr(own), self.expr(left), self.expr(Binary(op, own, right))
        made = call("Let", body, where=f"{{{name}: {value}}}")
        if self.style.statements == "python":
            made = call("let", name, value, body)
        return f"(lambda {name}: {made})({call('var', quoted(type_name(left.dtype)), quoted(name))})"

    def _node(self, expr: Binary | Compare | Unary) -> str | None:
        """Build a node itself, which is not folded. What the front end would fold and check is left to it."""
        if isinstance(expr, Unary):
            return self._call("Not", expr.value)
        if not any(isinstance(node, Var | Load) for node in walk(expr)):
            return None
        with self.plainly(*["operators"] * (expr.op in _CHECKED)):
            right = self.expr(expr.right)
        function = _NODES.get(expr.op) or _FUNCTIONS[expr.op]
        return call(function, self.expr(expr.left), right)

    def element(self, buffer: Buffer, indices: tuple[Expr, ...]) -> str:
        return self.name(buffer.name) if self.storage(buffer) == "var" else super().element(buffer, indices)

    def _own_element(self, buffer: Buffer, indices: tuple[Expr, ...]) -> str:
        """Write what a load or a store names. A constant index may count from the end, as in Python."""
        if self.style.accesses == "negative" and self.storage(buffer) in ("param", "shared", "local"):
            indices = tuple(
                Const(int(index.value) - extent)
                if isinstance(index, Const) and 0 <= index.value < extent
                else index
                for index, extent in zip(indices, buffer.shape, strict=True)
            )
        return self.element(buffer, indices)

    def _space(self, buffer: Buffer) -> str:
        """Give the memory of a buffer whose elements have addresses."""
        return "" if buffer in self.annotated else self.storage(buffer)

    def _load(self, load: Load) -> str:
        accesses, space, dtype = self.style.accesses, self._space(load.buffer), load.dtype
        if self.style.operators == "nodes" and accesses == PLAIN and space in ("param", "shared", "local"):
            return call("BufferLoad", self.name(load.buffer.name), self._list(load.indices))
        element = self._own_element(load.buffer, load.indices)
        is_input = space == "param" and load.buffer not in self.written
        if (
            accesses == "readonly"
            and is_input
            and (dtype in (F32, F64) or dtype.is_integer)
            and dtype.bits >= 8
        ):
            return call("__ldg", element)
        if accesses == "words" and dtype in _WORDS and (is_input or space == "shared"):
            return call("reinterpret", call("ldg32" if is_input else "lds32", element), self.dtype(dtype))
        if accesses == "atomic" and dtype in _ATOMIC and space == "param":
            return call("atomic_load", element, memory_order=self._order("consume", "acquire"))
        return element

    def _order(self, *others: str) -> str | None:
        """Give the style's memory order, if an access can have it. Each can be relaxed."""
        return quoted(self.style.memory_order) if self.style.memory_order in ("relaxed", *others) else None

    def _list(self, indices: tuple[Expr, ...]) -> str:
        return f"[{', '.join(map(self.plain, indices))}]"

    def store(self, stmt: Store) -> list[str]:
        style, space, dtype = self.style, self._space(stmt.buffer), stmt.buffer.dtype
        element = self._own_element(stmt.buffer, stmt.indices)
        if self.declaring.get(stmt.buffer) is stmt:
            first = number(stmt.value.value) if isinstance(stmt.value, Const) else self.expr(stmt.value)
            return [f"{element} = {call('alloc_var', self.dtype(dtype), init=first)}"]
        if style.accesses == "words" and dtype in _WORDS and space in ("param", "shared"):
            word = call("reinterpret", self.expr(stmt.value), self.dtype(U32))
            return [call("stg32" if space == "param" else "sts32", element, word)]
        if style.accesses == "atomic" and dtype in _ATOMIC and space == "param":
            return [call("atomic_store", element, self.expr(stmt.value), memory_order=self._order("release"))]
        source = stmt.value if style.accesses == "copies" and isinstance(stmt.value, Load) else None
        if source is not None and {space, self._space(source.buffer)} <= {"param", "shared", "local"}:
            return [call("copy", self.element(source.buffer, source.indices), element)]
        if style.statements == "builders" and self.storage(stmt.buffer) != "var":
            target = self.name(stmt.buffer.name)
            return [call("buffer_store", target, self.expr(stmt.value), self._list(stmt.indices))]
        match stmt.value:
            case Binary(op, left, right) if style.statements == "python" and op in _AUGMENTED:
                if left == Load(stmt.buffer, stmt.indices):
                    return [f"{element} {op}= {self.expr(right)}"]
        return [f"{element} = {self.expr(stmt.value)}"]
