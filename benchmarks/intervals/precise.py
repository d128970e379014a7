"""Run a `fused` case in extended precision, with errors of a chosen sign. It shares nothing with the oracles.

Each error is the whole of what the CUDA Programming Guide and the PTX ISA allow the operation.
"""

import math
import operator
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tilefuzz.ir import expressions as e
from tilefuzz.ir import statements as s
from tilefuzz.ir.dtypes import F32, F64, DType
from tilefuzz.ir.inputs import Arguments

Array = NDArray[Any]
# A value, and which of its elements are inexact.
Value = tuple[Array, Array]
WIDE = np.longdouble
OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "//": operator.floordiv,
    "%": operator.mod,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
    "and": operator.and_,
    "or": operator.or_,
    "min": np.minimum,
    "max": np.maximum,
}
# Each function, and its error in units of the last place, from its first operand.
FUNCTIONS: dict[str, tuple[Callable[..., Array], Callable[[Array], Any]]] = {
    "abs": (np.abs, lambda _: 0),
    "divide": (np.divide, lambda _: 2.5),
    "sqrt": (np.sqrt, lambda _: 1.5),
    "rsqrt": (lambda x: 1 / np.sqrt(x), lambda _: 2.5),
    "exp": (np.exp, lambda x: 2.5 + np.floor(np.abs(1.173 * x))),
    "exp2": (np.exp2, lambda _: 2.5),
    "log": (np.log, lambda _: 3.5),
    "tanh": (np.tanh, lambda _: 2.5),
    "sigmoid": (lambda x: 1 / (1 + np.exp(-x)), lambda x: 5.5 + np.floor(np.abs(1.173 * x))),
    "erf": (lambda x: np.vectorize(math.erf)(x.astype(np.float64)).astype(WIDE), lambda _: 2.5),
}


class JumpError(Exception):
    pass


class BreakError(Exception):
    pass


@dataclass
class Run:
    """`sign` gives the direction of the error in each element of an array, or 0 for no error.

    `terms` sees the operand of each sum and each left factor, and may replace it.
    """

    sign: Callable[[tuple[int, ...]], Any]
    terms: Callable[[Array], Array] = lambda values: values
    names: dict[str, Value] = field(default_factory=dict)

    def outputs(self, kernel: s.Kernel, arguments: Arguments) -> dict[str, Array]:
        for param in kernel.params:
            given = np.array(arguments[param.name]).astype(WIDE if param.dtype.is_float else np.int64)
            self.names[param.name] = given.reshape(param.shape), np.zeros(param.shape, bool)
        with np.errstate(all="ignore"):
            self.body(kernel.body)
        return {buffer.name: self.names[buffer.name][0].ravel() for buffer in kernel.buffers}

    def body(self, body: s.Body) -> None:
        for stmt in body:
            match stmt:
                case s.Let(var, value):
                    self.names[var.name] = self.value(value)
                case s.Alloc(buffer):
                    kind = WIDE if buffer.dtype.is_float else np.int64
                    self.names[buffer.name] = np.zeros(buffer.shape, kind), np.zeros(buffer.shape, bool)
                case s.If(condition, then, otherwise):
                    self.body(then if self.value(condition)[0] else otherwise)
                case s.Call():
                    self.body(stmt.body)
                case s.For() | s.While():
                    with suppress(BreakError):
                        self.loop(stmt)
                case s.Break() | s.Continue():
                    raise BreakError if isinstance(stmt, s.Break) else JumpError
                case s.Store() | s.ClippedStore() | s.Atomic(op="add"):
                    self.store(stmt)
                case _:
                    raise TypeError(f"a fused case has no {type(stmt).__name__}")

    def loop(self, loop: s.For | s.While) -> None:
        if isinstance(loop, s.While):
            while self.value(loop.condition)[0]:
                with suppress(JumpError):
                    self.body(loop.body)
            return
        for index in range(*(int(self.value(bound)[0]) for bound in (loop.start, loop.stop, loop.step))):
            self.names[loop.var.name] = np.array(index), np.array(False)
            with suppress(JumpError):
                self.body(loop.body)

    def region(self, buffer: e.Buffer, indices: tuple[e.Expr, ...]) -> tuple[tuple[Array, ...], Array]:
        """Give an index array for each axis, clamped to the buffer, and which elements lie inside."""
        axes = [self.value(index)[0] for index in indices]
        sliced = [axis for axis, index in enumerate(indices) if isinstance(index, e.Slice)]
        for axis, grid in zip(sliced, np.ix_(*(axes[axis] for axis in sliced)), strict=True):
            axes[axis] = grid
        points = np.broadcast_arrays(*axes)
        clamped = tuple(np.clip(point, 0, size - 1) for point, size in zip(points, buffer.shape, strict=True))
        return clamped, np.all([a == b for a, b in zip(points, clamped, strict=True)], axis=0)

    def store(self, stmt: s.Write) -> None:
        at, enabled = self.region(stmt.buffer, stmt.indices)
        enabled = enabled if isinstance(stmt, s.Store) else enabled & self.value(stmt.where)[0]
        value = self.value(stmt.value)
        if isinstance(stmt.value, e.Cast) and stmt.buffer.scope == "param" and stmt.buffer.dtype.bits < 32:
            value = nearest(value[0], stmt.buffer.dtype), value[1]
        home = self.names[stmt.buffer.name]
        if isinstance(stmt, s.Atomic):
            value = self.rounded(home[0][at] + value[0], home[1][at] | value[1], stmt.buffer.dtype)
        for plane, new in zip(home, value, strict=True):
            plane[tuple(axis[enabled] for axis in at)] = np.broadcast_to(new, enabled.shape)[enabled]

    def off(self, values: Array, inexact: Array, error: Array) -> Value:
        inexact = np.broadcast_to(inexact, np.shape(values))
        return np.asarray(values + inexact * self.sign(np.shape(values)) * error), inexact

    def rounded(self, values: Array, inexact: Array, dtype: DType) -> Value:
        return self.off(values, inexact, ulp(values, dtype) / 2) if dtype.is_float else (values, inexact)

    def value(self, expr: e.Expr) -> Value:
        match expr:
            case e.Const(value, dtype):
                return np.array(value, WIDE if dtype.is_float else None), np.array(False)
            case e.Var(name):
                return self.names[name]
            case e.Arange(extent):
                return np.arange(extent), np.array(False)
            case e.Slice(start, extent):
                return self.value(start)[0] + np.arange(extent), np.array(False)
            case e.Load() | e.PaddedLoad():
                at, inside = self.region(expr.buffer, expr.indices)
                values, inexact = (plane[at] for plane in self.names[expr.buffer.name])
                if isinstance(expr, e.PaddedLoad):
                    values = np.where(inside & self.value(expr.where)[0], values, self.value(expr.pad)[0])
                return np.asarray(values), np.asarray(inexact)
            case e.Binary(op, left, right) | e.Compare(op, left, right):
                (a, p), (b, q) = self.value(left), self.value(right)
                result = np.asarray(OPERATORS[op](a, b))
                return self.rounded(result, p | q, expr.dtype) if op in "+-*" else (result, p | q)
            case e.Unary("not", operand):
                return ~self.value(operand)[0], np.array(False)
            case e.Select(condition, then, otherwise):
                holds, (a, p), (b, q) = self.value(condition)[0], self.value(then), self.value(otherwise)
                return np.where(holds, a, b), np.where(holds, p, q)
            case e.Cast(dtype, operand):
                values, inexact = self.value(operand)
                if not dtype.is_float or dtype.bits >= min(operand.dtype.bits, 64):
                    return values.astype(WIDE if dtype.is_float else np.int64), inexact
                # A compiler may round, or keep the wider value.
                return np.where(self.sign(values.shape) != 0, nearest(values, dtype), values), inexact
            case e.ExpandDims(operand, axis):
                values, inexact = np.broadcast_arrays(*self.value(operand))
                return np.expand_dims(values, axis), np.expand_dims(inexact, axis)
            case e.Transpose(operand, axes):
                values, inexact = np.broadcast_arrays(*self.value(operand))
                return values.transpose(axes), inexact.transpose(axes)
            case e.Math():
                return self.function(expr)
            case e.Reduce("max", operand, axis):
                values, inexact = np.broadcast_arrays(*self.value(operand))
                return values.max(axis), inexact.any(axis)
            case e.Reduce("+") | e.Scan("+"):
                return self.total(expr)
            case e.Dot():
                return self.product(expr)
        raise TypeError(f"a fused case has no such {type(expr).__name__}")

    def function(self, expr: e.Math) -> Value:
        (true, ulps), operands = FUNCTIONS[expr.function], [self.value(each) for each in expr.operands]
        x, inexact = operands[0]
        result = true(*(values for values, _ in operands))
        error = ulps(x) * ulp(result, expr.dtype)
        if expr.dtype is F32 and expr.function == "log":
            error = np.where((x >= 0.5) & (x <= 2), 2**-21.41, error)
        elif expr.dtype is F32 and expr.function == "tanh":
            error = 2**-11 * np.abs(result)
        result, inexact = self.off(result, inexact | (expr.function != "abs"), error)
        is_flushed = (np.abs(result) < expr.dtype.smallest_normal) & (self.sign(result.shape) != 0)
        return np.where(is_flushed, 0, result), inexact

    def total(self, expr: e.Reduce | e.Scan) -> Value:
        """Add in the worst order, from the largest term down, with each addition off by half a unit."""
        values, inexact = np.broadcast_arrays(*self.value(expr.value))
        values, axis, unit = self.terms(values), expr.axis, WIDE(2) ** -expr.dtype.precision
        if isinstance(expr, e.Scan):
            error = np.cumsum(np.abs(values), axis) * (np.cumsum(np.ones_like(values), axis) - 1) * unit
            return self.off(np.cumsum(values, axis), np.logical_or.accumulate(inexact, axis), error)
        partial = np.cumsum(-np.sort(-np.abs(values), axis), axis)
        return self.off(values.sum(axis), inexact.any(axis), (partial.sum(axis) - partial.min(axis)) * unit)

    def product(self, expr: e.Dot) -> Value:
        """Cut f32 factors to tf32, and let each addition truncate."""
        (a, p), (b, q) = self.value(expr.left), self.value(expr.right)
        c, r = (np.zeros((), WIDE), np.array(False)) if expr.addend is None else self.value(expr.addend)
        a, inexact = self.terms(a), np.broadcast_to(p, a.shape).any(1)[:, None] | q.any() | r
        if expr.left.dtype is F32:
            a = self.off(a, p, np.abs(a) * 2.0**-10)[0]
        weight = np.abs(a).astype(np.float64) @ np.abs(b).astype(np.float64) + np.abs(c)
        return self.off(a @ b + c, inexact, weight * a.shape[1] * 2.0**-23)


def ulp(values: Array, dtype: DType) -> Array:
    exponents = np.frexp(np.maximum(np.abs(values), dtype.smallest_normal))[1]
    return np.asarray(np.ldexp(WIDE(1), exponents - dtype.precision) * (values != 0))


def nearest(values: Array, dtype: DType) -> Array:
    return (
        values.astype(np.float64 if dtype is F64 else np.float32)
        .astype(dtype.numpy)
        .astype(np.float64)
        .astype(WIDE)
    )
