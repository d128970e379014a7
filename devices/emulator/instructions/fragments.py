"""The fragments and the arithmetic that `mma` and `wgmma` share.

Four lanes hold a row of a fragment. Its registers go down in steps of 8 rows, and then across. A sum is
made in float64, and is then cut to the bits that tensor cores keep.
"""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from tilefuzz.devices.emulator.decoder import (
    Decoder,
    OperandError,
    immediate,
)
from tilefuzz.devices.emulator.lanes import Lanes
from tilefuzz.devices.emulator.operation import UNSIGNED, Bits, integer_type
from tilefuzz.devices.emulator.rounding import element_type
from tilefuzz.devices.emulator.shape import WARP
from tilefuzz.devices.emulator.syntax import Operand

WIDTHS = {"f64": 64, "f32": 32, "s32": 32, "tf32": 32, "f16": 16, "bf16": 16}
WIDTHS |= dict.fromkeys(("e4m3", "e5m2", "s8", "u8"), 8) | {"s4": 4, "u4": 4}
# The fraction bits of an f32 sum. Those of 8-bit floats have fewer on Ada and Hopper.
FRACTION_BITS, NARROW_FRACTION_BITS = 23, 13


class Matrices(NamedTuple):
    """A matrix for each warp or warpgroup, and flags for its undefined elements if it has any."""

    values: Bits
    undefined: Bits | None


@cache
def value_table(name: str) -> Bits:
    """Give the value of each bit pattern of a narrow type, and two for each byte of a 4-bit type."""
    patterns = np.arange(1 << max(WIDTHS[name], 8)).astype(UNSIGNED[max(WIDTHS[name], 8)])
    if WIDTHS[name] == 4:
        nibbles = np.stack([patterns << 4, patterns], axis=1)
        return np.array(nibbles.view(integer_type(name[0] + "8")) >> 4, np.float64)
    return patterns.view(element_type(name)).astype(np.float64)


def elements(bits: Bits, name: str) -> Bits:
    """View words as the elements of a type, or as bytes if those are narrower."""
    return bits.view(UNSIGNED[max(WIDTHS[name], 8)])


def numbers(patterns: Bits, name: str) -> Bits:
    if WIDTHS[name] <= 16:
        return value_table(name).take(patterns, axis=0).reshape(*patterns.shape[:-1], -1)
    if name == "tf32":
        patterns, name = patterns & np.uint32(0xFFFFE000), "f32"
    return patterns.view(element_type(name)).astype(np.float64)


def from_registers(lanes: Lanes, names: Sequence[str], name: str, down: int) -> Matrices:
    """Gather a fragment of `down` times 8 rows. Fragments of B have the rows of its transpose."""

    def arranged(bits: Bits) -> Bits:
        quads = np.ascontiguousarray(
            bits.reshape(-1, down, bits.shape[1] // WARP, 8, 4).transpose(2, 1, 3, 0, 4)
        )
        return elements(quads.reshape(len(quads), 8 * down, -1), name)

    bits, poison = lanes.stacked(names)
    return Matrices(numbers(arranged(bits), name), None if poison is None else arranged(poison) != 0)


class Accumulator(NamedTuple):
    """Matrices of `down` times 8 rows, of which a lane holds two neighbours in each 8 columns."""

    name: str
    down: int

    @property
    def width(self) -> int:
        return max(WIDTHS[self.name], 32)

    def registers(self, columns: int) -> int:
        return self.down * columns // 4 * WIDTHS[self.name] // self.width

    def like(self, registers: Bits) -> Bits:
        """View registers by warp, row and column, in six axes that a matrix can be reshaped to."""
        warps = registers.shape[1] // WARP
        if self.name == "f16":
            return (
                elements(registers, "f16").reshape(-1, self.down, warps, 8, 4, 2).transpose(2, 1, 3, 0, 4, 5)
            )
        return registers.reshape(-1, self.down, 2, warps, 8, 4).transpose(3, 1, 4, 0, 5, 2)

    def add(self, lanes: Lanes, names: Sequence[str], total: Matrices) -> Matrices:
        bits, poison = lanes.stacked(names)
        old = self.like(bits)
        typed = numbers(old, "f16") if self.name == "f16" else old.view(element_type(self.name))
        sums = total.values.reshape(old.shape)
        sums += typed
        if poison is None:
            return total
        undefined = self.like(poison).reshape(total.values.shape) != 0
        return Matrices(total.values, undefined if total.undefined is None else undefined | total.undefined)

    def assign(
        self, lanes: Lanes, names: Sequence[str], total: Matrices, fraction: int, *, saturates: bool
    ) -> None:
        values, bits = total.values, np.empty((len(names), len(lanes.active)), UNSIGNED[self.width])
        places = self.like(bits)
        if self.name == "s32":
            limits = np.iinfo(np.int32)
            values = (values.clip(limits.min, limits.max) if saturates else values).astype(np.int64)
            np.copyto(places, values.reshape(places.shape), casting="unsafe")
        else:
            if self.name == "f32":
                whole = values.view(np.int64)
                whole &= -1 << 52 - fraction
            np.copyto(places.view(element_type(self.name)), values.reshape(places.shape), casting="unsafe")
        poison = None
        if total.undefined is not None:
            poison = np.empty_like(bits)
            self.like(poison)[...] = -total.undefined.reshape(places.shape).astype(places.dtype)
        lanes.assign_rows(names, bits, poison)


def multiply(a: Matrices, b: Matrices) -> Matrices:
    """Multiply by the transpose of `b`. An undefined element spoils its whole row or column."""
    product = a.values @ b.values.transpose(0, 2, 1)
    if a.undefined is None and b.undefined is None:
        return Matrices(product, None)
    undefined = np.zeros(product.shape, bool)
    if a.undefined is not None:
        undefined |= a.undefined.max(axis=2)[:, :, None]
    if b.undefined is not None:
        undefined |= b.undefined.max(axis=2)[:, None, :]
    return Matrices(product, undefined)


def fraction_bits(name: str) -> int:
    return NARROW_FRACTION_BITS if name in ("e4m3", "e5m2") else FRACTION_BITS


class Sparsity:
    """The metadata of a sparse A, which says where in each four columns two elements lie, or one in two."""

    def __init__(self, decoder: Decoder, operands: Sequence[Operand], name: str, depth: int) -> None:
        self.metadata, selector = decoder.source(operands[0], 32), immediate(operands[1])
        self.group, self.is_bytes = 2 if name == "tf32" else 4, WIDTHS[name] == 8
        # So many of each four lanes hold the nibbles of two rows.
        holders = depth // self.group // 4
        self.holders = slice(selector * holders, (selector + 1) * holders)
        if WIDTHS[name] not in (8, 16, 32) or not 0 <= self.holders.start < self.holders.stop <= 4:
            raise OperandError

    def pairs(self, words: Bits) -> Bits:
        """Give the two-bit numbers of each row of each warp."""
        held = np.ascontiguousarray(words.reshape(-1, 8, 4)[:, :, self.holders])
        halves = held if self.is_bytes else held.view(np.uint16)
        rows = np.ascontiguousarray(halves.reshape(len(held), 8, -1, 2).transpose(0, 3, 1, 2)).view(np.uint8)
        found: Bits = rows[..., None] >> np.arange(0, 8, 2, dtype=np.uint8) & 3
        return found

    def expand(self, lanes: Lanes, kept: Matrices) -> Matrices:
        def by_element(words: Bits) -> Bits:
            pairs = self.pairs(lanes.gather(words)).reshape(*kept.values.shape[:2], -1)
            return pairs if self.group == 4 else pairs[:, :, ::2] >> 1

        count = kept.values.shape[2]
        columns = np.arange(count) // (self.group // 2) * self.group + by_element(lanes.values[self.metadata])
        values, undefined = np.zeros((*kept.values.shape[:2], 2 * count)), kept.undefined
        np.put_along_axis(values, columns, kept.values, axis=2)
        if self.metadata in lanes.poison:
            undefined = (by_element(lanes.poison[self.metadata]) != 0) | (
                False if undefined is None else undefined
            )
        return Matrices(values, undefined)
