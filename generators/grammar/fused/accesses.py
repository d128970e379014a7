"""Inputs that are fractions, products of them, and outputs for inexact values."""

import math
from collections.abc import Mapping

from tilefuzz.generators import fused_config
from tilefuzz.generators.grammar.fused.reals import Real, applied, cast, combined, named, number
from tilefuzz.generators.grammar.tiles.accesses import reread, write
from tilefuzz.generators.grammar.tiles.frame import Frame
from tilefuzz.generators.grammar.tiles.patterns import new_output
from tilefuzz.generators.grammar.tiles.placement import Placement, place_load, place_store
from tilefuzz.generators.grammar.tiles.products import TF32_CAPACITY
from tilefuzz.ir.build import convert
from tilefuzz.ir.dtypes import F32, DType
from tilefuzz.ir.expressions import Buffer, Dot, Shape, Transpose

_STEPS = range(
    round(fused_config.LEAST / fused_config.UNIT), round(fused_config.LARGEST / fused_config.UNIT) + 1
)
FRACTIONS = tuple(sign * step * fused_config.UNIT for step in _STEPS for sign in (1, -1))


def float_type(frame: Frame, weights: Mapping[DType, int], working: DType) -> DType:
    """Draw a type that can be cast to and from the one that the kernel computes in."""

    def is_possible(dtype: DType) -> bool:
        casts = frame.has_cast(dtype, working) and frame.has_cast(working, dtype)
        return dtype in frame.profile.dtypes and dtype.bits <= working.bits and casts

    return frame.choose(weights, is_possible) or working


def new_fractions(frame: Frame, dtype: DType, shape: Shape) -> Buffer:
    tensor = frame.draft.tensor(dtype, shape)
    source = frame.draft.data_source(tensor)
    period = min(source.choice(fused_config.PERIODS), tensor.buffer.size)
    frame.draft.cycle(tensor, [FRACTIONS[int(source.random() * len(FRACTIONS))] for _ in range(period)])
    return tensor.buffer


def read(buffer: Buffer, where: Placement, dtype: DType) -> Real:
    return Real(convert(reread(buffer, where), dtype), fused_config.LARGEST, fused_config.UNIT)


def load(frame: Frame, shape: Shape, working: DType, stored: DType | None = None) -> Real:
    """Load a tile of a new input, which moves with the loops around it."""
    stored = stored or float_type(frame, fused_config.INPUT_TYPES, working)
    where = place_load(frame, shape, stored)
    return read(new_fractions(frame, stored, where.buffer_shape), where, working)


def store(frame: Frame, value: Real) -> None:
    dtype = float_type(frame, fused_config.OUTPUT_TYPES, value.dtype)
    where = place_store(frame, value.shape, dtype)
    write(frame, new_output(frame.draft, dtype, where.buffer_shape, 1), where, convert(value.expr, dtype))


def multiplied(frame: Frame, left: Real, columns: int, dtype: DType, addend: Real | None = None) -> Real:
    """Multiply by a new input, whose type the left operand takes too."""
    depth = left.shape[1]
    if frame.has("transpose", dtype) and frame.choices.boolean():
        right = named(frame, load(frame, (columns, depth), dtype, dtype), "k")
        right = right.moved(Transpose(right.expr, (1, 0)))
    else:
        right = named(frame, load(frame, (depth, columns), dtype, dtype), "v")
    left = cast(frame, left, dtype, TF32_CAPACITY.bit_length() - 1 if dtype is F32 else 0)
    bound, unit = depth * left.bound * right.bound, left.unit * right.unit
    return Real(Dot(left.expr, right.expr, addend.expr if addend else None), bound, 0.0 if addend else unit)


def scaled(frame: Frame, product: Real, depth: int) -> Real:
    """Bring a product of inputs back to about their size, as attention does."""
    if frame.choices.boolean():
        return combined(frame, "*", product, 2.0 ** -(1 + depth.bit_length() // 2))
    return applied("divide", product, number(2 * math.sqrt(depth), product.dtype))
