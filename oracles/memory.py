"""Buffers while a kernel runs: their values, and the rules of each access."""

from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass, field
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tilefuzz.ir.dtypes import U8, Number
from tilefuzz.ir.expressions import Buffer
from tilefuzz.ir.outcomes import Verdict
from tilefuzz.oracles.arithmetic import ANY_ZERO, Poison, Value, reinterpreted
from tilefuzz.oracles.independence import (
    PRIVATE_TO,
    READ,
    REWRITE,
    WRITE,
    Iterations,
    IterationVector,
    Owner,
    can_see,
    owner,
)
from tilefuzz.oracles.inexact.values import Inexact
from tilefuzz.oracles.reductions import Chain
from tilefuzz.oracles.violations import ViolationError

Mask = NDArray[np.bool_]
CONFLICTS = {
    "spatial": "spatial instances of a block depend on each other",
    "reduce": "a reduction depends on its order",
    "atoms": "atoms of a copy overlap",
}


def has_same_bits(old: Value | None, new: Value) -> bool:
    """Tell whether two values have the same bits.

    `==` would take -0.0 for 0.0, and would not take NaN for itself.
    """
    return (old == new or old != old) and repr(old) == repr(new)


@dataclass(slots=True)
class Storage:
    """One allocation. Its elements have the addresses from `address` on."""

    buffer: Buffer
    address: int
    # How many independent iterations were around the allocation. It is private to those.
    depth: int
    level: str
    initial: Sequence[Number] = ()
    written: dict[int, Value] = field(default_factory=dict)
    read: set[int] = field(default_factory=set)
    rounded: set[int] = field(default_factory=set)
    owners: dict[int, Owner] = field(default_factory=dict)
    chains: dict[int, Chain] = field(default_factory=dict)
    private_to: tuple[str, ...] = field(init=False)
    # Whether CUDA blocks and threads have to keep off each other's bytes, and not only elements.
    shares_bytes: bool = field(init=False)

    def __post_init__(self) -> None:
        # In a stage, each thread has its own local buffers, and each CUDA block its own shared ones.
        self.private_to = () if self.level == "source" else PRIVATE_TO.get(self.buffer.scope, ())
        self.shares_bytes = self.level == "source" and self.buffer.dtype.is_packed

    def fill(self, values: NDArray[Any]) -> None:
        self.initial = values.tolist()

    def final_values(self, initial: NDArray[Any]) -> NDArray[Any]:
        values = np.array(initial)
        if self.written:
            changed = [0 if type(value) is Inexact else value for value in self.written.values()]
            values[np.fromiter(self.written, np.intp)] = np.array(changed, values.dtype)
        return values

    def intervals(self) -> Inexact | None:
        """Give the flat intervals of the inexact elements, if there are any. Those of the others are 0."""
        if not self.buffer.dtype.is_float or Inexact not in map(type, self.written.values()):
            return None
        ends = np.zeros((2, self.buffer.size))
        for index, value in self.written.items():
            if isinstance(value, Inexact):
                ends[:, index] = value.low, value.high
        return Inexact.between(*ends)

    def masks(self) -> tuple[Mask, Mask, Mask]:
        """Mark the elements that were read, those that were written, and the zeros of either sign."""
        zeros = [index for index, value in self.written.items() if value is ANY_ZERO]
        return self._mask(self.read), self._mask(self.written), self._mask(zeros)

    def _mask(self, indices: Collection[int]) -> Mask:
        flags = np.zeros(self.buffer.size, np.bool_)
        if indices:
            flags[np.fromiter(indices, np.intp)] = True
        return flags

    def describe(self, index: int) -> str:
        shape = self.buffer.shape
        return f"{self.buffer.name}{[index // prod(shape[n + 1 :]) % shape[n] for n in range(len(shape))]}"

    def peek(self, index: int) -> Value | None:
        if index in self.written:
            return self.written[index]
        return self.initial[index] if self.initial else None

    def load(self, index: int, iteration: IterationVector, mode: str = READ) -> Value:
        if len(iteration) > self.depth:
            self.touch(index, iteration, mode)
        self.read.add(index)
        value = self.peek(index)
        if value is None:
            cause = f"{self.describe(index)} is read, but nothing wrote it"
        elif index in self.owners and not can_see(
            owner(iteration[self.depth :], self.buffer.scope), self.owners[index]
        ):
            between = "threads" if self.buffer.scope == "local" else "CUDA blocks"
            cause = (
                f"{self.describe(index)} passes data between {between} through a {self.buffer.scope} buffer"
            )
        elif index in self.rounded:
            cause = f"{self.describe(index)} is read after a cast rounded it"
        else:
            if self.chains and mode == READ:
                # Someone has seen the result so far, so it is no longer free to be gathered in any order.
                self.chains.pop(index, None)
            return value
        if self.level == "source":
            raise ViolationError(cause)
        return Poison(cause)

    def store(self, index: int, value: Value, iteration: IterationVector, mode: str) -> None:
        if len(iteration) > self.depth:
            is_plain = self.level == "synchronized" and mode == WRITE
            is_rewrite = is_plain and has_same_bits(self.peek(index), value)
            self.touch(index, iteration, REWRITE if is_rewrite else mode)
        if self.level == "source" and self.buffer.scope in PRIVATE_TO:
            self.owners[index] = owner(iteration[self.depth :], self.buffer.scope)
        self.written[index] = value
        if self.rounded:
            self.rounded.discard(index)

    def touch(self, index: int, iteration: IterationVector, mode: str) -> None:
        for iterations, who in iteration[self.depth :]:
            if iterations.is_checked and iterations.kind not in self.private_to:
                is_byte = self.shares_bytes and iterations.kind in ("grid", "threads")
                other = iterations.conflict(self.address + (index - index % 2 * is_byte), who, mode)
                if other is not None:
                    raise self.race(iterations, index, other, who)

    def race(self, iterations: Iterations, index: int, other: Hashable, who: Hashable) -> ViolationError:
        rule = CONFLICTS.get(iterations.kind, f"iterations of a {iterations.kind} loop race")
        both = f"{iterations.variables} = {other} and {iterations.variables} = {who}"
        place = ("the byte of " if self.shares_bytes else "") + self.describe(index)
        return ViolationError(f"{rule}: {both} touch {place}, and one writes", Verdict.RACE)


class ReadOnly(Storage):
    """A parameter that no statement writes, so that no rule can be broken on it."""

    __slots__ = ()

    def load(self, index: int, iteration: IterationVector, mode: str = READ) -> Value:
        self.read.add(index)
        return self.initial[index]


@dataclass(slots=True)
class Aliased:
    """Another storage's bytes, from `offset` on, as the elements of `buffer`."""

    buffer: Buffer
    base: "Storage | Aliased"
    offset: int

    def span(self, index: int) -> tuple[range, int]:
        """The base's elements that hold this one, and its byte offset within them."""
        unit, start = self.base.buffer.dtype.bytes, self.offset + index * self.buffer.dtype.bytes
        elements = range(start // unit, (start + self.buffer.dtype.bytes - 1) // unit + 1)
        if elements.stop > self.base.buffer.size:
            message = f"element {index} of {self.buffer.name} lies outside {self.base.buffer.name}"
            raise ViolationError(message, Verdict.OUT_OF_BOUNDS)
        return elements, start % unit

    def load(self, index: int, iteration: IterationVector, mode: str = READ) -> Value:
        elements, skip = self.span(index)
        numbers = []
        for value in [self.base.load(element, iteration, mode) for element in elements]:
            if isinstance(value, Poison) or (self.base.buffer.dtype is self.buffer.dtype and not skip):
                return value
            assert not isinstance(value, Inexact)
            numbers.append(value)
        raw = reinterpreted(numbers, self.base.buffer.dtype, U8)
        return reinterpreted(raw[skip : skip + self.buffer.dtype.bytes], U8, self.buffer.dtype)[0]

    def store(self, index: int, value: Value, iteration: IterationVector, mode: str) -> None:
        elements, skip = self.span(index)
        dtype, base_dtype = self.buffer.dtype, self.base.buffer.dtype
        if skip or dtype.bytes % base_dtype.bytes:
            raise ViolationError(f"{self.buffer.name} stores part of an element", Verdict.UNSUPPORTED)
        if isinstance(value, Poison | Inexact) or dtype is base_dtype:
            parts: Sequence[Value] = [value] * len(elements)
        else:
            parts = reinterpreted([value], dtype, base_dtype)
        for element, part in zip(elements, parts, strict=True):
            self.base.store(element, part, iteration, mode)
