"""Triton expressions as text, each with the axes of lanes along which it varies.

A value keeps only its own axes, and gains others as `x[:, None]` where it meets them. People write Triton
that way, and its analyses match on that.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce

from tilefuzz.ir.dtypes import BOOL, E4M3, E5M2, F32, F64, I32, DType
from tilefuzz.ir.expressions import Const
from tilefuzz.ir.precedence import PRECEDENCE
from tilefuzz.targets.outside.writer import number, type_name

_OWN_NAMES = {BOOL: "int1", E4M3: "float8e4nv", E5M2: "float8e5"}


@dataclass(frozen=True, order=True)
class Axis:
    """A block of lanes, whose `size` is a power of two. `depth` counts the axes around it."""

    depth: int
    size: int


Axes = tuple[Axis, ...]


@dataclass(frozen=True)
class Value:
    """`op` is the outermost operator. A `literal` is a bare number, which takes its neighbour's type."""

    text: str
    axes: Axes = ()
    op: str = "atom"
    literal: DType | None = None

    def within(self, op: str, strictly: bool = False) -> str:
        return f"({self.text})" if PRECEDENCE[self.op] < PRECEDENCE[op] + strictly else self.text


def triton_type(dtype: DType) -> str:
    return f"tl.{_OWN_NAMES.get(dtype) or type_name(dtype)}"


def shape(axes: Axes) -> str:
    return repr(tuple(axis.size for axis in axes))


def axes_of(values: Iterable[Value | None]) -> Axes:
    return tuple(sorted({axis for value in values if value for axis in value.axes}))


def constant(const: Const) -> Value:
    value, dtype = const.value, const.dtype
    text = number(value)
    bare = Value(text, op="negate" if text[0] == "-" else "atom", literal=dtype)
    # Triton takes a number below the normal range of f32 for an f64 (language/semantic.py, `to_tensor_type`).
    is_tiny = 0 < abs(value) < F32.smallest_normal
    # It takes others for an f32 where they meet no tensor, as the value of a store does.
    return typed(bare) if dtype in (BOOL, F64) or dtype.is_fp8 or is_tiny else bare


def typed(value: Value) -> Value:
    """Give a bare number its type, since bare numbers alone follow Python's rules (triton-semantics.rst)."""
    return Value(f"tl.full((), {value.text}, {triton_type(value.literal)})") if value.literal else value


def argument(value: Value) -> Value:
    """Give a number its type, unless that is the i32 or f32 for which `to_tensor` would take it."""
    return value if value.literal in (I32, F32) else typed(value)


def expanded(value: Value, axes: Axes) -> Value:
    """Give a value an extent of 1 for each of `axes` that it lacks. A scalar needs none."""
    if value.axes in ((), axes):
        return value
    slices = ", ".join(":" if axis in value.axes else "None" for axis in axes)
    return Value(f"{value.within('atom')}[{slices}]", axes)


def broadcast(value: Value, axes: Axes) -> Value:
    if value.axes == axes:
        return value
    return Value(f"tl.broadcast_to({expanded(typed(value), axes).text}, {shape(axes)})", axes)


def prefix(op: str, value: Value) -> Value:
    return Value(f"{op}{typed(value).within('atom')}", value.axes, "negate")


def infix(op: str, left: Value, right: Value) -> Value:
    axes = axes_of((left, right))
    left, right = expanded(typed(left) if right.literal else left, axes), expanded(right, axes)
    # Python would chain two comparisons.
    chains = PRECEDENCE[op] == PRECEDENCE["compare"]
    return Value(f"{left.within(op, strictly=chains)} {op} {right.within(op, True)}", axes, op)


def call(function: str, *arguments: Value | str, **keywords: Value | str | None) -> Value:
    """Call a function of `tl` element by element. A string is passed as it stands, and None is left out."""
    return invoke(f"tl.{function}", *arguments, **keywords)


def invoke(function: str, *arguments: Value | str, **keywords: Value | str | None) -> Value:
    """Call any function as `call` does."""
    axes = axes_of(each for each in (*arguments, *keywords.values()) if isinstance(each, Value))

    def text(passed: Value | str) -> str:
        return passed if isinstance(passed, str) else expanded(passed, axes).text

    texts = [*map(text, arguments), *(f"{key}={text(value)}" for key, value in keywords.items() if value)]
    return Value(f"{function}({', '.join(texts)})", axes)


def quoted(word: object) -> str:
    return f'"{word}"'


def where(condition: Value, then: Value, otherwise: Value) -> Value:
    return call("where", condition, typed(then) if otherwise.literal else then, otherwise)


def conjunction(masks: Iterable[Value]) -> Value | None:
    terms = list(masks)
    return reduce(lambda left, right: infix("&", left, right), terms) if terms else None


def converted(value: Value, dtype: DType) -> Value:
    return Value(f"{typed(value).within('atom')}.to({triton_type(dtype)})", value.axes)


def reinterpreted(value: Value, dtype: DType) -> Value:
    return Value(f"{typed(value).within('atom')}.to({triton_type(dtype)}, bitcast=True)", value.axes)
