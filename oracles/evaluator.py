"""The value of an expression, one lane at a time.

An expression is looked at once, and becomes its meaning: a function from a thread to a value.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Literal, assert_never

from tilefuzz.ir.dtypes import DType, Number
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
from tilefuzz.ir.outcomes import Verdict
from tilefuzz.oracles import arithmetic, functions
from tilefuzz.oracles.arithmetic import DIVISIONS, OPERATORS, SHIFTS, Poison, Value
from tilefuzz.oracles.independence import READ, IterationVector
from tilefuzz.oracles.inexact.values import Inexact, refuse_inexact
from tilefuzz.oracles.memory import Aliased, Storage
from tilefuzz.oracles.reductions import Accumulation
from tilefuzz.oracles.tiles.values import Tile
from tilefuzz.oracles.violations import ViolationError

# A call of NumPy takes the time of many plain steps, and a loop that never ends has to be refused as quickly.
STEPS_FOR_NUMPY = 16
Meaning = Callable[["Evaluator"], Value]
# What ends the run of a stage even if nothing uses its result: a division by zero, as on a CPU, or all the
# integer arithmetic that C leaves undefined.
Traps = Literal["nothing", "division", "undefined"]


def rounds(before: Value, after: Value) -> bool:
    return isinstance(after, float) and before != after and not math.isnan(after)


def out_of_bounds(access: str, buffer: Buffer) -> ViolationError:
    return ViolationError(
        f"{access} is out of bounds for {buffer.dtype}{list(buffer.shape)}", Verdict.OUT_OF_BOUNDS
    )


def known(value: Value, use: str) -> Number | Inexact:
    if isinstance(value, Poison):
        raise ViolationError(f"{value.cause}, and that reaches {use}", value.verdict)
    return value


def defined(value: Value, use: str) -> Number:
    value = known(value, use)
    return refuse_inexact(use) if isinstance(value, Inexact) else value


class Evaluator:
    """One thread's view of the names in scope. A vector variable holds a list of lanes."""

    def __init__(self, strict: bool, meanings: dict[int, Meaning]) -> None:
        self.strict = strict
        self.traps: Traps = "nothing"
        # By the identity of an expression, which has to outlive the table.
        self.meanings = meanings
        self.variables: dict[str, Any] = {}
        self.buffers: dict[str, Storage | Aliased] = {}
        self.iteration: IterationVector = ()
        self.lane = 0
        self.accumulation: Accumulation | None = None

    def is_strict_about(self, dtype: DType) -> bool:
        # C widens narrower types before it computes, and its unsigned types wrap.
        return self.strict or (self.traps == "undefined" and dtype.kind == "int" and dtype.bits >= 32)

    def value(self, expr: Expr) -> Value:
        value = self.meanings.get(id(expr)) or self.meanings.setdefault(id(expr), meaning(expr))
        return value(self)

    def number(self, expr: Expr, use: str) -> Number:
        return defined(self.value(expr), use)

    def integer(self, expr: Expr, use: str = "an address") -> int:
        return int(defined(self.value(expr), use))

    def note_subnormal(self) -> None:
        """Record that a cast or arithmetic met a subnormal, if this is part of a run."""

    def spend(self, steps: int) -> None:
        """Count loop steps, if this is part of a run."""

    def tile_number(self, expr: Expr) -> Value:
        """Evaluate a tile operation that gives a scalar, which only a run can do."""
        raise ViolationError("a tile has no value outside a run")

    def in_lane(self, lane: int, value: Meaning) -> Value:
        outer, self.lane = self.lane, lane
        result = value(self)
        self.lane = outer
        return result


def meaning(expr: Expr) -> Meaning:
    match expr:
        case Var():
            return variable(expr)
        case Const():
            return constant(expr)
        case Binary():
            return binary(expr)
        case Load():
            return load(expr)
        case Compare():
            return compare(expr)
        case Cast():
            return cast(expr)
        case Select():
            return select(expr)
        case Unary():
            return unary(expr)
        case Ramp():
            return ramp(expr)
        case Bitcast():
            return as_on_tiles(partial(functions.bitcast, expr), (expr.value,))
        case Math():
            return as_on_tiles(partial(functions.apply, expr), expr.operands)
        case Pack():
            return pack(expr)
        case Extract():
            return extract(expr)
        case TileOp():
            return lambda thread: thread.tile_number(expr)
    assert_never(expr)


def flat_index(buffer: Buffer, indices: Sequence[Expr]) -> Callable[[Evaluator], int]:
    axes = list(zip(map(meaning, indices), buffer.shape, strict=True))

    def index(thread: Evaluator) -> int:
        flat = 0
        for coordinate, extent in axes:
            at = coordinate(thread)
            if not isinstance(at, int) or not 0 <= at < extent:
                coordinates = [defined(each(thread), "an address") for each, _ in axes]
                raise out_of_bounds(f"{buffer.name}{coordinates}", buffer)
            flat = flat * extent + at
        return flat

    if len(axes) > 1:
        return index
    only, size = axes[0]
    return lambda thread: at if type(at := only(thread)) is int and 0 <= at < size else index(thread)


def constant(const: Const) -> Meaning:
    value = const.value
    return lambda _: value


def variable(var: Var) -> Meaning:
    name = var.name
    if var.lanes > 1:
        return lambda thread: thread.variables[name][thread.lane]
    return lambda thread: thread.variables[name]


def load(expr: Load) -> Meaning:
    name, index = expr.buffer.name, flat_index(expr.buffer, expr.indices)

    def value(thread: Evaluator) -> Value:
        mode = thread.accumulation.op if thread.accumulation and thread.accumulation.old is expr else READ
        return thread.buffers[name].load(index(thread), thread.iteration, mode)

    return value


def unary(expr: Unary) -> Meaning:
    op, dtype, operand = expr.op, expr.dtype, meaning(expr.value)
    return lambda thread: arithmetic.unary(op, dtype, operand(thread), thread.is_strict_about(dtype))


def is_defined_for_all_integers(expr: Binary) -> bool:
    if expr.op in DIVISIONS | SHIFTS:
        most = expr.right.dtype.bits - 1 if expr.op in SHIFTS else math.inf
        return isinstance(expr.right, Const) and 0 < expr.right.value <= most
    return not expr.right.dtype.is_float


def binary(expr: Binary) -> Meaning:
    op, dtype, left, right = expr.op, expr.right.dtype, meaning(expr.left), meaning(expr.right)

    def partial_value(thread: Evaluator) -> Value:
        a, b = left(thread), right(thread)
        if op in DIVISIONS and b == 0 and thread.traps != "nothing":
            raise ViolationError("a division by zero traps", Verdict.CRASH)
        result = arithmetic.binary(op, dtype, a, b, thread.is_strict_about(dtype))
        if arithmetic.could_flush(result, dtype, dtype):
            thread.note_subnormal()
        return result

    if not is_defined_for_all_integers(expr):
        return partial_value
    operate, low, high = OPERATORS[op], dtype.min, dtype.max

    def value(thread: Evaluator) -> Value:
        a, b = left(thread), right(thread)
        # Most of a run is spent here, on results that simply fit.
        if type(a) is not Poison and type(b) is not Poison:
            result: int = operate(a, b)
            if low <= result <= high:
                return result
        return arithmetic.binary(op, dtype, a, b, thread.is_strict_about(dtype))

    if not isinstance(expr.right, Const):
        return value
    number = expr.right.value
    name = expr.left.name if isinstance(expr.left, Var) and expr.left.lanes == 1 else ""

    def with_constant(thread: Evaluator) -> Value:
        a = thread.variables[name] if name else left(thread)
        if type(a) is not Poison:
            result: int = operate(a, number)
            if low <= result <= high:
                return result
        return arithmetic.binary(op, dtype, a, number, thread.is_strict_about(dtype))

    return with_constant


def compare(expr: Compare) -> Meaning:
    op, dtype, left, right = expr.op, expr.right.dtype, meaning(expr.left), meaning(expr.right)
    if dtype.is_float:
        return lambda thread: arithmetic.compare(op, dtype, left(thread), right(thread), thread.strict)
    holds = OPERATORS[op]

    def value(thread: Evaluator) -> Value:
        a, b = left(thread), right(thread)
        return a if type(a) is Poison else b if type(b) is Poison else holds(a, b)

    return value


def select(expr: Select) -> Meaning:
    condition, then, otherwise = map(meaning, (expr.condition, expr.then, expr.otherwise))

    def value(thread: Evaluator) -> Value:
        holds = condition(thread)
        chosen, other = (then, otherwise) if holds else (otherwise, then)
        if not expr.lazy:
            # In a stage, a read whose value is thrown away has to be in bounds, but races with nothing.
            iteration = thread.iteration
            thread.iteration = iteration if thread.strict else ()
            other(thread)
            thread.iteration = iteration
        return holds if isinstance(holds, Poison) else chosen(thread)

    return value


def cast(expr: Cast) -> Meaning:
    source, dtype, operand = expr.value.dtype, expr.dtype, meaning(expr.value)

    def value(thread: Evaluator) -> Value:
        before = operand(thread)
        after = arithmetic.cast(before, source, dtype, thread.strict)
        if arithmetic.could_flush(before, source, dtype):
            thread.note_subnormal()
        if thread.strict and rounds(before, after):
            raise ViolationError(f"{dtype}({before}) rounds, and is not stored straight into a parameter")
        return after

    return value


def as_on_tiles(function: Callable[..., Tile], operands: Sequence[Expr]) -> Meaning:
    """Apply to scalars a function that takes whether the run is strict, and then tiles."""
    meanings = [(meaning(operand), operand.dtype) for operand in operands]

    def value(thread: Evaluator) -> Value:
        tiles = []
        if thread.strict:
            thread.spend(STEPS_FOR_NUMPY)
        for each, dtype in [(operand(thread), dtype) for operand, dtype in meanings]:
            if isinstance(each, Poison):
                return each
            tiles.append(Tile.of(each, dtype))
        return function(thread.strict, *tiles).number

    return value


def ramp(expr: Ramp) -> Meaning:
    dtype, base, stride = expr.dtype, meaning(expr.base), meaning(expr.stride)
    low, high = dtype.min, dtype.max

    def value(thread: Evaluator) -> Value:
        step, first = stride(thread), base(thread)
        if type(step) is int and type(first) is int and low <= (at := first + step * thread.lane) <= high:
            return at
        distance = arithmetic.binary("*", dtype, step, thread.lane, thread.strict)
        return arithmetic.binary("+", dtype, first, distance, thread.strict)

    return value


def pack(expr: Pack) -> Meaning:
    values = list(map(meaning, expr.values))
    return lambda thread: values[thread.lane % len(values)](thread)


def extract(expr: Extract) -> Meaning:
    vector = meaning(expr.vector)
    return lambda thread: thread.in_lane(expr.lane, vector)
