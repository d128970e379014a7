"""Write expressions and memory accesses in Triton, for all lanes at once and under their masks."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from tilefuzz.compiler.analysis.intervals import Interval, interval_of
from tilefuzz.ir.build import Names, convert
from tilefuzz.ir.dtypes import BF16, F32, I32, I64
from tilefuzz.ir.expressions import Binary, Buffer, Cast, Compare, Const, Expr, Load, Select, Unary, Var
from tilefuzz.ir.statements import Store
from tilefuzz.targets.outside.errors import UnsupportedError
from tilefuzz.targets.outside.writer import Identifiers
from tilefuzz.targets.triton import values
from tilefuzz.targets.triton.ordering import Unordered, reading, writing
from tilefuzz.targets.triton.values import FP8, Axes, Axis, Value, axes_of, call, infix, where

_SPELLING = {"and": "&", "or": "|", "truncdiv": "//", "truncmod": "%"}


class ExpressionWriter:
    """Loads and bindings become lines of their own, in `lines`. Raises `UnsupportedError`."""

    def __init__(self, barriers: bool, other: bool) -> None:
        self.barriers, self.other = barriers, other
        self.lines: list[str] = []
        self.name = Identifiers()
        # Ours are words, which `Identifiers` never gives to a user's name.
        self.fresh = Names().fresh
        self.variables: dict[Var, Value] = {}
        # These hold in the lanes that are enabled.
        self.ranges: dict[Var, Interval] = {}
        # A temporary of one element is a variable. Any other lies in memory, with a copy for each lane.
        self.registers: dict[Buffer, Value] = {}
        self.copies: dict[Buffer, tuple[Expr, ...]] = {}
        # The open axes, with the masks that cut off their padding. Such a mask leaves at least one lane.
        self.paddings: dict[Axis, Value | None] = {}
        self.guards: list[Value] = []
        self.unordered = Unordered()

    def named(self, hint: str, value: Value) -> Value:
        if value.literal or value.text.isidentifier():
            return value
        return self.assigned(self.fresh(hint), value)

    def assigned(self, name: str, value: Value) -> Value:
        self.lines.append(f"{name} = {value.text}")
        return Value(name, value.axes)

    def stand_in(self, value: Value, like: Expr) -> Var:
        """A variable through which our own expressions can use `value`. It has the range of `like`."""
        variable = Var(self.fresh("(value)"), like.dtype)
        self.bind(variable, value, like)
        return variable

    def bind(self, variable: Var, value: Value, like: Expr) -> None:
        self.variables[variable] = value
        if like.dtype.is_integer:
            self.ranges[variable] = self.interval(like)

    def interval(self, expr: Expr) -> Interval:
        return interval_of(expr, self.ranges)

    @contextmanager
    def guarded(self, mask: Value) -> Iterator[None]:
        self.guards.append(mask)
        yield
        self.guards.pop()

    def mask(self, *used: Value) -> Value | None:
        """Enables the lanes in which an operation on these values is really wanted."""
        paddings = (self.paddings[axis] for axis in axes_of((*used, *self.guards)))
        return values.conjunction([*filter(None, paddings), *self.guards])

    def expr(self, expr: Expr) -> Value:
        match expr:
            case Const():
                return values.constant(expr)
            case Var():
                return self.variables[expr]
            case Load():
                return self._load(expr)
            case Cast(dtype, value):
                return self._cast(expr) if value.dtype is not dtype else self.expr(value)
            # The 8-bit floats have no arithmetic.
            case Unary(_, value) if value.dtype in FP8:
                return self.expr(Cast(expr.dtype, -Cast(F32, value)))
            case Binary(_, left, right) | Compare(_, left, right) if left.dtype in FP8:
                wide = replace(expr, left=Cast(F32, left), right=Cast(F32, right))
                return self.expr(convert(wide, expr.dtype))
            case Unary(op, value):
                return values.prefix("~" if op == "not" else op, self.expr(value))
            case Compare(op, left, right):
                return infix(op, self.expr(left), self.expr(right))
            case Binary():
                return self._binary(expr)
            case Select():
                return self._select(expr)
        raise UnsupportedError(f"{type(expr).__name__.lower()} belongs to lowered stages")

    def store(self, store: Store) -> None:
        if register := self.registers.get(store.buffer):
            value = values.typed(self.expr(store.value))
            if mask := values.conjunction(self.guards):
                value = where(mask, value, register)
            self.assigned(register.text, values.broadcast(value, register.axes))
            return
        value = self.expr(store.value)
        pointer, mask = self._address(store.buffer, store.indices, value)
        self._order(writing(store.buffer))
        self.lines.append(call("store", pointer, value, mask=mask).text)

    def _load(self, load: Load, other: Value | None = None) -> Value:
        if load.buffer in self.registers:
            return self.registers[load.buffer]
        pointer, mask = self._address(load.buffer, load.indices)
        self._order(reading(load.buffer))
        if mask and self.other:
            other = other or self.expr(load.like(0))
        return self.named("loaded", call("load", pointer, mask=mask, other=other))

    def _address(self, buffer: Buffer, indices: tuple[Expr, ...], *used: Value) -> tuple[Value, Value | None]:
        """The pointers of an access, one for each lane of its mask, and that mask."""
        terms = [(offset, 1) for offset in self.copies.get(buffer, ())]
        for axis, index in enumerate(indices):
            stride = math.prod(buffer.shape[axis + 1 :])
            terms.append((Const(index.value * stride), 1) if isinstance(index, Const) else (index, stride))
        offsets = [(self.expr(_wide(index)), stride) for index, stride in terms if index != Const(0)]
        own = [offset for offset, _ in offsets]
        mask, pointer = self.mask(*own, *used), Value(self.name(buffer.name))
        for offset, stride in offsets:
            step = values.expanded(offset, axes_of(own))
            pointer = infix("+", pointer, step if stride == 1 else infix("*", step, self.expr(Const(stride))))
        return values.broadcast(pointer, axes_of((pointer, mask, *used))), mask

    def _order(self, access: Unordered) -> None:
        if self.barriers and self.unordered.conflicts_with(access):
            self.lines.append("tl.debug_barrier()")
            self.unordered = Unordered()
        self.unordered |= access

    def _cast(self, cast: Cast) -> Value:
        value, types = self.expr(cast.value), (cast.value.dtype, cast.dtype)
        # An 8-bit float converts only to and from the wider floats.
        if any(each in FP8 for each in types) and not any(t.is_float and t not in FP8 for t in types):
            value = values.converted(value, F32)
        return values.converted(value, cast.dtype)

    def _select(self, select: Select) -> Value:
        condition = self.expr(select.condition)
        if not select.lazy:
            return where(condition, self.expr(select.then), self.expr(select.otherwise))
        condition = self.named("mask", condition)
        with self.guarded(condition):
            match select.then, select.otherwise:
                case Load(buffer) as load, Const() as fill if buffer not in self.registers:
                    return self._load(load, other=self.expr(fill))
            then = self.expr(select.then)
        with self.guarded(values.prefix("~", condition)):
            return where(condition, then, self.expr(select.otherwise))

    def _binary(self, expr: Binary) -> Value:
        op, dtype = expr.op, expr.dtype
        left, right = self.expr(expr.left), self.expr(expr.right)
        match op:
            case "min" | "max":
                extreme = call(f"{op}imum", values.argument(left), values.argument(right))
                # Triton answers in f32.
                return values.converted(extreme, dtype) if dtype is BF16 else extreme
            case "<<" | ">>":
                is_defined = self.interval(expr.right).within(Interval(0, dtype.bits - 1))
                amount = self._harmless(right, is_defined, expr.right.like(0))
                return infix(op, values.argument(left), values.argument(amount))
            case "//" | "%" | "truncdiv" | "truncmod":
                is_defined = not self.interval(expr.right).intersect(Interval(-1, 0)).size
                right = self._harmless(right, is_defined, expr.right.like(1))
                if op in ("//", "%") and min(self.interval(expr.left).low, self.interval(expr.right).low) < 0:
                    return self._floored(expr, left, right)
        return infix(_SPELLING.get(op, op), left, right)

    def _harmless(self, operand: Value, is_defined: bool, safe: Expr) -> Value:
        """Disabled lanes compute too, and must not divide by zero or shift too far."""
        mask = None if is_defined and not operand.axes else self.mask(operand)
        return where(mask, operand, self.expr(safe)) if mask else operand

    def _floored(self, expr: Binary, left: Value, right: Value) -> Value:
        """Triton's `//` and `%` truncate."""
        zero, one, bounds = self.expr(expr.like(0)), self.expr(expr.like(1)), self.interval(expr.right)
        right = self.named("divisor", right)
        if expr.op == "%" and bounds.within(Interval(1, int(expr.dtype.max) // 2)):
            return infix("%", infix("+", infix("%", left, right), right), right)
        left = self.named("dividend", left)
        remainder = self.named("remainder", infix("%", left, right))
        is_past = infix("<", remainder, zero)
        if bounds.low <= 0:
            is_past = infix("&", infix("!=", remainder, zero), infix("!=", is_past, infix("<", right, zero)))
        if expr.op == "%":
            return where(is_past, infix("+", remainder, right), remainder)
        quotient = self.named("quotient", infix("//", left, right))
        return where(is_past, infix("-", quotient, one), quotient)

    @property
    def axes(self) -> Axes:
        return tuple(self.paddings)


def _wide(index: Expr) -> Expr:
    return index if index.dtype is I64 else convert(index, I32)
