"""The value of an expression, one lane at a time."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from tilefuzz.ir.dtypes import Number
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
    Pack,
    Ramp,
    Select,
    Unary,
    Var,
)
from tilefuzz.ir.outcomes import Verdict
from tilefuzz.oracles import arithmetic
from tilefuzz.oracles.arithmetic import Poison, Value, ViolationError
from tilefuzz.oracles.independence import READ, Place
from tilefuzz.oracles.memory import Aliased, Storage
from tilefuzz.oracles.reductions import Accumulation


def rounds(before: Value, after: Value) -> bool:
    return isinstance(after, float) and before != after and not math.isnan(after)


def out_of_bounds(access: str, buffer: Buffer) -> ViolationError:
    return ViolationError(
        f"{access} is out of bounds for {buffer.dtype}{list(buffer.shape)}", Verdict.OUT_OF_BOUNDS
    )


class Evaluator:
    """One thread's view of the names in scope. A vector variable holds a list of lanes."""

    def __init__(self, strict: bool) -> None:
        self.strict = strict
        self.variables: dict[str, Any] = {}
        self.buffers: dict[str, Storage | Aliased] = {}
        self.place: Place = ()
        self.lane = 0
        self.accumulation: Accumulation | None = None

    def value(self, expr: Expr) -> Value:
        return MEANINGS[expr.__class__](self, expr)

    def number(self, expr: Expr, use: str) -> Number:
        value = self.value(expr)
        if isinstance(value, Poison):
            raise ViolationError(f"{value.cause}, and that reaches {use}", value.verdict)
        return value

    def integer(self, expr: Expr, use: str = "an address") -> int:
        return int(self.number(expr, use))

    def flat_index(self, buffer: Buffer, indices: Sequence[Expr]) -> int:
        coordinates = [self.integer(index) for index in indices]
        flat = 0
        for coordinate, extent in zip(coordinates, buffer.shape, strict=True):
            if not 0 <= coordinate < extent:
                raise out_of_bounds(f"{buffer.name}{coordinates}", buffer)
            flat = flat * extent + coordinate
        return flat

    def variable(self, var: Var) -> Value:
        value: Value = self.variables[var.name] if var.lanes == 1 else self.variables[var.name][self.lane]
        return value

    def load(self, load: Load) -> Value:
        mode = self.accumulation.op if self.accumulation and self.accumulation.old is load else READ
        return self.buffers[load.buffer.name].load(
            self.flat_index(load.buffer, load.indices), self.place, mode
        )

    def unary(self, expr: Unary) -> Value:
        return arithmetic.unary(expr.op, expr.dtype, self.value(expr.value), self.strict)

    def binary(self, expr: Binary) -> Value:
        left, right = self.value(expr.left), self.value(expr.right)
        return arithmetic.binary(expr.op, expr.right.dtype, left, right, self.strict)

    def compare(self, expr: Compare) -> Value:
        left, right = self.value(expr.left), self.value(expr.right)
        return arithmetic.compare(expr.op, expr.right.dtype, left, right, self.strict)

    def select(self, expr: Select) -> Value:
        condition = self.value(expr.condition)
        chosen, other = (expr.then, expr.otherwise) if condition else (expr.otherwise, expr.then)
        if not expr.lazy:
            self.discard(other)
        return condition if isinstance(condition, Poison) else self.value(chosen)

    def discard(self, expr: Expr) -> None:
        """In a stage, a read whose value is thrown away has to be in bounds, but races with nothing."""
        place = self.place
        self.place = place if self.strict else ()
        self.value(expr)
        self.place = place

    def cast(self, expr: Cast) -> Value:
        before = self.value(expr.value)
        after = arithmetic.cast(before, expr.value.dtype, expr.dtype, self.strict)
        if self.strict and rounds(before, after):
            raise ViolationError(
                f"{expr.dtype}({before}) rounds, and is not stored straight into a parameter"
            )
        return after

    def bitcast(self, expr: Bitcast) -> Value:
        value = self.value(expr.value)
        if isinstance(value, Poison):
            return value
        return arithmetic.reinterpreted([value], expr.value.dtype, expr.dtype)[0]

    def ramp(self, expr: Ramp) -> Value:
        distance = arithmetic.binary("*", expr.dtype, self.value(expr.stride), self.lane, self.strict)
        return arithmetic.binary("+", expr.dtype, self.value(expr.base), distance, self.strict)

    def pack(self, expr: Pack) -> Value:
        return self.value(expr.values[self.lane % len(expr.values)])

    def extract(self, expr: Extract) -> Value:
        return self.in_lane(expr.lane, expr.vector)

    def in_lane(self, lane: int, expr: Expr) -> Value:
        outer, self.lane = self.lane, lane
        value = self.value(expr)
        self.lane = outer
        return value


MEANINGS: dict[type[Expr], Callable[[Evaluator, Any], Value]] = {
    Const: lambda _, const: const.value,
    Var: Evaluator.variable,
    Load: Evaluator.load,
    Unary: Evaluator.unary,
    Binary: Evaluator.binary,
    Compare: Evaluator.compare,
    Select: Evaluator.select,
    Cast: Evaluator.cast,
    Bitcast: Evaluator.bitcast,
    Ramp: Evaluator.ramp,
    Pack: Evaluator.pack,
    Extract: Evaluator.extract,
}
