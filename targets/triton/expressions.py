"""Write expressions in Triton, for all lanes at once and under their masks."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import assert_never

from tilefuzz.ir.build import Names, convert
from tilefuzz.ir.case import OptionValue
from tilefuzz.ir.dtypes import BF16, F32, F64, I32, DType
from tilefuzz.ir.expressions import (
    Arange,
    Binary,
    Bitcast,
    Buffer,
    Cast,
    Compare,
    Const,
    Dot,
    Expr,
    Extract,
    Gather,
    Load,
    Math,
    Pack,
    PaddedLoad,
    Ramp,
    Rearrangement,
    Reduce,
    Scan,
    Select,
    Slice,
    Sort,
    Stack,
    TileExpr,
    TileOp,
    Unary,
    Var,
)
from tilefuzz.ir.shapes import shape_of
from tilefuzz.targets.outside.barriers import BarrierPlacer
from tilefuzz.targets.outside.writer import Identifiers, indent, lowered_only
from tilefuzz.targets.triton import functions, tiles, values
from tilefuzz.targets.triton.style import Style
from tilefuzz.targets.triton.values import Axes, Axis, Value, axes_of, call, infix, where
from tilefuzz.transforms.intervals import Interval, interval_of

# On tensors, `and` and `or` are deprecated for these (compiler/code_generator.py, `visit_BoolOp`).
_SPELLING = {"and": "&", "or": "|", "truncdiv": "//", "truncmod": "%"}


class ExpressionWriter(ABC):
    """Loads and bindings become lines of their own, in `lines`. Raises `UnsupportedError`."""

    def __init__(self, style: Style, barriers: BarrierPlacer) -> None:
        self.style = style
        self.lines: list[str] = []
        self.name = Identifiers()
        # Ours are words, which `Identifiers` never gives to a user's name.
        self.fresh = Names().fresh
        self.variables: dict[Var, Value] = {}
        # What each binding stands for, if that reads no memory.
        self.definitions: dict[Var, Expr] = {}
        # These hold in the lanes that are enabled.
        self.ranges: dict[Var, Interval] = {}
        # The temporaries that are variables: those of one element, and those that are only accessed whole.
        self.registers: dict[Buffer, Value] = {}
        # The open axes, with the masks that cut off their padding. Such a mask leaves at least one lane.
        self.paddings: dict[Axis, Value | None] = {}
        self.guards: list[Value] = []
        self.barriers = barriers
        # The options for which the writer has asked, in order.
        self.offered: dict[str, None] = {}

    def choice(self, key: str, name: str = "") -> OptionValue:
        """Give the value of one of `IDIOMS` where it applies, and note that it bears on the case."""
        # The counter of a restated loop is named after the loop's own variable.
        owner = name.partition(" ")[0]
        self.offered[f"{key}.{owner}" if owner else key] = None
        return self.style.idiom(key, owner)

    def named(self, hint: str, value: Value) -> Value:
        if value.literal or value.text.isidentifier():
            return value
        return self.assigned(self.fresh(hint), value)

    def assigned(self, name: str, value: Value) -> Value:
        self.lines.append(f"{name} = {value.text}")
        return Value(name, value.axes)

    def placeholder(self, value: Value, like: Expr) -> Var:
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
        """Give the mask of the lanes in which an operation on these values is really wanted."""
        paddings = (self.paddings[axis] for axis in axes_of((*used, *self.guards)))
        return values.conjunction([*filter(None, paddings), *self.guards])

    def expr(self, expr: Expr) -> Value:
        match expr:
            case Const():
                return values.constant(expr)
            case Var():
                return self.variables[expr]
            case Load():
                return self.load(expr)
            case Cast(dtype, value):
                return self._cast(expr) if value.dtype is not dtype else self.expr(value)
            case Unary(_, value) if value.dtype.is_fp8 and self.style.widen_fp8:
                return self.expr(Cast(expr.dtype, -Cast(F32, value)))
            case Binary(_, left, right) | Compare(_, left, right) if (
                left.dtype.is_fp8 and self.style.widen_fp8
            ):
                wide = replace(expr, left=Cast(F32, left), right=Cast(F32, right))
                return self.expr(convert(wide, expr.dtype))
            case Unary(op, value):
                return values.prefix("~" if op == "not" else op, self.expr(value))
            case Compare(op, left, right):
                return infix(op, *self.operands(left, right))
            case Binary():
                return self._binary(expr)
            case Select():
                return self._select(expr)
            case Math(function, (value,)) if value.dtype.is_fp8 and self.style.widen_fp8:
                return self.expr(Cast(expr.dtype, Math(function, (Cast(F32, value),))))
            case Math(_, operands):
                return functions.applied(expr, self.typed(*operands), self.choice)
            case Bitcast(dtype, value):
                return values.reinterpreted(self.expr(value), dtype)
            case Ramp() | Pack() | Extract():
                raise lowered_only(expr)
            case TileOp():
                return self._tile(expr)
        assert_never(expr)

    def typed(self, *exprs: Expr) -> list[Value]:
        """Write expressions as tensors, none of them as a bare number."""
        return [values.typed(self.expr(each)) for each in exprs]

    def operands(self, left: Expr, right: Expr) -> tuple[Value, Value]:
        """Write the two operands of an operator, or the two arms of a `select`."""
        return self.expr(left), self.expr(right)

    @abstractmethod
    def load(self, load: Load | PaddedLoad, other: Value | None = None) -> Value:
        """Write a load, whose disabled lanes hold `other` if that is given."""

    def _tile(self, expr: TileExpr) -> Value:
        tiles.require_powers_of_two(shape_of(expr))
        match expr:
            case Reduce(value=value) | Scan(value=value) | Sort(value) if (
                value.dtype.is_fp8 and self.style.widen_fp8
            ):
                return self.expr(convert(replace(expr, value=Cast(F32, value)), expr.dtype))
            case PaddedLoad():
                return self.load(expr)
            case Arange(extent):
                return tiles.function("arange", 0, extent)
            case Slice(Const(int(start), dtype), extent) if dtype is I32 and 0 <= start <= I32.max - extent:
                return tiles.function("arange", start, start + extent)
            case Slice(start, extent):
                return self.expr(start + convert(Arange(extent), start.dtype))
            case Gather(value, positions):
                return tiles.rearranged(expr, self.expr(value), self.expr(positions))
            case Rearrangement():
                return tiles.rearranged(expr, self.expr(expr.value))
            case Stack(members, axis):
                return tiles.stacked([self.expr(each) for each in members], shape_of(members[0]), axis)
            case Reduce(op, value, axis):
                return tiles.reduced(op, self.expr(value), axis, value.dtype)
            case Scan():
                return tiles.scanned(expr, self.expr(expr.value))
            case Dot(left, right, addend):
                operands = [self.expr(each) for each in (left, right, addend) if each is not None]
                return tiles.product(expr, operands, self.style.precision)
        assert_never(expr)

    def _cast(self, cast: Cast) -> Value:
        value, types = self.expr(cast.value), (cast.value.dtype, cast.dtype)
        # An 8-bit float converts only to and from floats (language/semantic.py, `cast`).
        is_lacking = any(each.is_fp8 for each in types) and not all(each.is_float for each in types)
        widens = self.style.widen_fp8 and any(each.is_fp8 for each in types)
        if widens and cast.value.dtype is F64:
            # Rounding to odd on the way keeps the second rounding right.
            value = values.invoke("narrow_to_odd", value)
        elif is_lacking or (widens and all(each.is_fp8 or each is F64 for each in types)):
            value = values.converted(value, F32)
        return values.converted(value, cast.dtype)

    def _select(self, select: Select) -> Value:
        condition = self.expr(select.condition)
        if not select.lazy:
            return where(condition, *self.operands(select.then, select.otherwise))
        if not condition.axes and not self.style.mask_arms:
            return self._conditional(condition, select)
        condition = self.named("mask", condition)
        with self.guarded(condition):
            match select.then, select.otherwise:
                case Load(buffer) as load, Const() as fill if buffer not in self.registers:
                    return self.load(load, other=self.expr(fill))
            then = self.expr(select.then)
        with self.guarded(values.prefix("~", condition)):
            return where(condition, then, self.expr(select.otherwise))

    def _conditional(self, condition: Value, select: Select) -> Value:
        """Write a select in which all lanes take one arm, as an `if` statement if an arm has lines."""
        outer = self.lines
        arms, suites = [], []
        for arm in self.barriers.branches(select.then, select.otherwise):
            self.lines = []
            arms.append(values.typed(self.expr(arm)))
            suites.append(self.lines)
        self.lines, axes = outer, axes_of(arms)
        then, otherwise = (values.broadcast(arm, axes).text for arm in arms)
        if not any(suites):
            return Value(f"({then} if {condition.text} else {otherwise})", axes)
        name = self.fresh("chosen")
        self.lines += [f"if {condition.text}:", *indent([*suites[0], f"{name} = {then}"])]
        self.lines += ["else:", *indent([*suites[1], f"{name} = {otherwise}"])]
        return Value(name, axes)

    def _binary(self, expr: Binary) -> Value:
        op, dtype = expr.op, expr.dtype
        left, right = self.operands(expr.left, expr.right)
        match op:
            case "min" | "max":
                nans = self.nan_rule(dtype)
                extreme = call(f"{op}imum", values.argument(left), values.argument(right), propagate_nan=nans)
                # Triton 3.6 answers in f32 (language/core.py, `minimum`). Later, this cast is no operation.
                return values.converted(extreme, dtype) if dtype is BF16 else extreme
            case "<<" | ">>":
                is_defined = self.interval(expr.right).within(Interval(0, dtype.bits - 1))
                right = self._masked_operand(right, is_defined, expr.right.like(0))
            case "//" | "%" | "truncdiv" | "truncmod":
                is_defined = not self.interval(expr.right).intersect(Interval(-1, 0)).size
                right = self._masked_operand(right, is_defined, expr.right.like(1))
                if op in ("//", "%") and min(self.interval(expr.left).low, self.interval(expr.right).low) < 0:
                    return self._floored(expr, left, right)
        return infix(_SPELLING.get(op, op), left, right)

    def nan_rule(self, dtype: DType) -> str | None:
        """Give the `propagate_nan` of a minimum or a maximum. No operand is NaN, so either rule will do."""
        return "tl.PropagateNan.ALL" if dtype.is_float and self.choice("propagate_nan") else None

    def _masked_operand(self, operand: Value, is_defined: bool, safe: Expr) -> Value:
        """Give disabled lanes a safe operand. They compute too, and must not divide by 0 or shift too far.

        In MLIR's ArithOps.td, `divsi` is undefined if any element divides by zero, and `shli` gives poison.
        """
        mask = None if is_defined and not operand.axes else self.mask(operand)
        return where(mask, operand, self.expr(safe)) if mask else operand

    def _floored(self, expr: Binary, left: Value, right: Value) -> Value:
        """Write a floor division or its remainder.

        Triton's `//` and `%` truncate (triton-semantics.rst, "Differences with NumPy").
        """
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
