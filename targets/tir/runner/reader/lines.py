"""The outline of a stage's text: what the reader builds, rearranges for threads, and prints."""

import enum
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import reduce
from operator import or_

from .nodes import BYTES, UnreadableError


class Effect(enum.Flag):
    NONE = 0
    # Evaluating it where the program does not could be a fault: a load or a division.
    MAY_FAULT = enum.auto()
    # It may differ from thread to thread.
    VARIES = enum.auto()
    READS_SHARED = enum.auto()
    WRITES_SHARED = enum.auto()
    # A local buffer that is declared outside the threads, so that our IR has one copy for them all.
    WRITES_OUTER_LOCAL = enum.auto()
    WAITS = enum.auto()
    # A tile-level operation, which all threads of a block do once between them.
    COLLECTIVE = enum.auto()
    # A `break` or a `continue` of the loop around it.
    JUMPS = enum.auto()


@dataclass(frozen=True)
class Value:
    """An expression. A broadcast stays a scalar, which stands for itself in each lane.

    `number` is its value, if that is a whole number which is the same in every run.
    """

    text: str
    dtype: str
    lanes: int = 1
    effects: Effect = Effect.NONE
    number: int | None = None


class Names:
    """No name in a stage may shadow another, so each gets a number of its own."""

    def __init__(self, taken: Iterable[str]) -> None:
        self._taken = set(taken)
        self._count = 0

    def fresh(self, hint: str) -> str:
        stem = re.sub(r"\W", "_", hint, flags=re.ASCII).lstrip("_0123456789") or "v"
        self._count += 1
        name = f"{stem}_{self._count}"
        return self.fresh(hint) if name in self._taken else name


@dataclass(eq=False)
class Storage:
    """A parameter or an allocation. As a line, it declares itself and every view that was taken of it."""

    name: str
    dtype: str
    shape: tuple[int, ...]
    scope: str
    on_read: Effect = Effect.NONE
    on_write: Effect = Effect.NONE
    # Of a parameter with gaps between its elements.
    strides: tuple[int, ...] | None = None
    # Of an allocation whose extents are not all positive constants: its TIR buffer, and those extents.
    dynamic_shape: tuple[int, Sequence[Value]] | None = None
    views: dict[tuple[str, int], str] = field(default_factory=dict)
    effects = Effect.NONE

    def declarations(self) -> Iterator[str]:
        if self.scope != "param":
            yield f'{self.name} = alloc({self.dtype}{list(self.shape)}, "{self.scope}")'
        for (dtype, offset), name in self.views.items():
            size = (math.prod(self.shape) * BYTES[self.dtype] - offset) // BYTES[dtype]
            if offset < 0 or size < 1:
                raise UnreadableError(f"a view lies outside {self.name}")
            yield f"{name} = alias({self.name}, {dtype}[{size}], {offset})"


@dataclass(frozen=True)
class Simple:
    text: str
    effects: Effect


@dataclass(frozen=True)
class Let:
    name: str
    value: Value

    @property
    def effects(self) -> Effect:
        return self.value.effects


@dataclass(frozen=True)
class If:
    condition: Value
    then: Sequence["Line"]
    otherwise: Sequence["Line"] = ()

    @property
    def effects(self) -> Effect:
        return effects_of([self.condition, *self.then, *self.otherwise])


@dataclass(frozen=True)
class Loop:
    """`own` holds the effects of the bounds, and says whether the loop is collective.

    One that has no `variable` goes on while the condition `over` holds.
    """

    variable: str
    over: str
    body: Sequence["Line"]
    own: Effect = Effect.NONE

    @property
    def effects(self) -> Effect:
        return (self.own | effects_of(self.body)) & ~Effect.JUMPS


Line = Storage | Simple | Let | If | Loop
BARRIER = Simple("barrier()", Effect.WAITS)


def effects_of(parts: Iterable[Line | Value]) -> Effect:
    return reduce(or_, (part.effects for part in parts), Effect.NONE)


def compose(template: str, dtype: str, *operands: Value) -> Value:
    """Fill in the template of an operation that works lane by lane."""
    text = template.format(*(operand.text for operand in operands))
    return Value(text, dtype, max(operand.lanes for operand in operands), effects_of(operands))


def literal(number: int, dtype: str = "i32") -> Value:
    if dtype == "bool":
        return Value(str(bool(number)), dtype)
    return Value(str(number) if dtype == "i32" else f"{dtype}({number})", dtype, number=number)


def convert(value: Value, dtype: str) -> Value:
    return value if value.dtype == dtype else compose(f"{dtype}({{}})", dtype, value)


def indented(body: Sequence[Line]) -> list[str]:
    return [f"    {text}" for line in body for text in _texts(line)] or ["    pass"]


def _texts(line: Line) -> Iterable[str]:
    match line:
        case Storage():
            return line.declarations()
        case Simple(text):
            return [text]
        case Let(name, value):
            return [f"{name} = {value.text}"]
        case If(condition, then, otherwise):
            rest = ["else:", *indented(otherwise)] if otherwise else []
            return [f"if {condition.text}:", *indented(then), *rest]
        case Loop(variable, over, body):
            return [f"for {variable} in {over}:" if variable else f"while {over}:", *indented(body)]
