"""Parameters whose values repeat a short pattern, and are chosen so that each of them counts."""

import math
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from tilefuzz.generators import tile_config
from tilefuzz.generators.grammar.data import sentinels, spread, whole_numbers
from tilefuzz.generators.grammar.draft import Draft, Tensor
from tilefuzz.generators.grammar.inputs import wants_wide_values
from tilefuzz.generators.grammar.tiles.tile import capacity, is_signed
from tilefuzz.ir.dtypes import BOOL, I32, U8, DType, Number
from tilefuzz.ir.expressions import Buffer, Shape

EXTREMA = ("min", "max", "argmin", "argmax", "sort")


@dataclass(frozen=True)
class Use:
    """An operation that will combine `count` values of an input into one.

    Of evenly spread values, nearly every maximum would be the same, and nearly every `|` all ones.
    The values of a float input are whole multiples of `unit`, and its magnitude counts in those.
    """

    op: str = "+"
    count: int = 1
    unit: float = 1

    def times(self, count: int) -> "Use":
        return Use(self.op, self.count * count, self.unit)


PLAIN = Use()


def new_input(draft: Draft, dtype: DType, shape: Shape, budget: int, use: Use = PLAIN) -> Tensor:
    """Add a parameter of whole numbers. The tensor's `high` is their magnitude."""
    tensor, budget = draft.tensor(dtype, shape), min(budget, capacity(dtype))
    source, size = draft.data_source(tensor), tensor.buffer.size
    competes = use.count > 1 and use.op in (*EXTREMA, "&", "|")
    length = min(size, _period(source, shape, use.count * tile_config.PERIOD_MARGIN if competes else 0))
    values: Sequence[Number]
    if dtype is BOOL:
        magnitude, values = 1, spread((False, True), length, source)
    elif competes and use.op in EXTREMA:
        magnitude = min(budget, tile_config.PEAK_MAGNITUDE)
        values = _peaks(source, length, magnitude, dtype, use.op)
    elif competes and dtype.is_integer:
        bits = min(tile_config.INPUT_BITS, (budget + 1).bit_length() - 1)
        magnitude, values = 2**bits - 1, _rare_bits(source, length, bits, use)
    else:
        magnitude = min(budget, tile_config.INPUT_MAGNITUDE)
        values = spread(_nonzero(dtype, magnitude), length, source)
    if (use.op == "dot" and dtype is U8) or (use.op not in ("&", "|") and wants_wide_values(draft, dtype)):
        # An odd factor uses the lowest bits as well as the highest.
        stretch = (budget // magnitude - 1) | 1
        magnitude, values = magnitude * stretch, [value * stretch for value in values]
    tensor.low, tensor.high = -magnitude * is_signed(dtype), magnitude
    draft.cycle(tensor, values if use.unit == 1 else [value * use.unit for value in values])
    return tensor


def new_pattern(draft: Draft, dtype: DType, shape: Shape, pool: Sequence[Number], hint: str = "") -> Buffer:
    """Add a parameter whose values are those of the pool."""
    tensor = draft.tensor(dtype, shape, hint=hint)
    source = draft.data_source(tensor)
    draft.cycle(tensor, spread(pool, min(tensor.buffer.size, _period(source, shape, 0)), source))
    return tensor.buffer


def new_table(draft: Draft, shape: Shape, low: int, high: int) -> Buffer:
    """Add a parameter of indices from `low` to `high`."""
    return new_pattern(draft, I32, shape, range(low, high + 1), "I")


def new_output(draft: Draft, dtype: DType, shape: Shape, magnitude: int) -> Buffer:
    """Add a parameter that starts with values which differ from the results."""
    tensor = draft.tensor(dtype, shape)
    draft.cycle(tensor, sentinels(dtype, -magnitude, magnitude)[: tile_config.SENTINEL_PERIOD])
    return tensor.buffer


def _period(source: random.Random, shape: Shape, least: int) -> int:
    periods = [period for period in tile_config.PERIODS if period >= least and math.prod(shape) % period]
    longer = (period for period in tile_config.LONG_PERIODS if period >= least)
    return source.choice(periods) if periods else next(longer, tile_config.LONG_PERIODS[-1])


def _nonzero(dtype: DType, magnitude: int) -> Sequence[Number]:
    """List the values up to a magnitude but for 0, which would hide what it is multiplied with."""
    if magnitude == 1 and not is_signed(dtype):
        return whole_numbers(dtype, 0, 1)
    return whole_numbers(dtype, 1, magnitude) + whole_numbers(dtype, -magnitude, -1) * is_signed(dtype)


def _peaks(source: random.Random, length: int, magnitude: int, dtype: DType, op: str) -> list[Number]:
    """Draw values of which those near the ends of the range are rare, and so seldom tie."""
    power = max(1.0, length / magnitude / 2)
    number: Callable[[int], Number] = float if dtype.is_float else int
    ranks = [2 * (rank + source.random()) / length - 1 for rank in source.sample(range(length), length)]
    values = [int(math.copysign(math.ceil(magnitude * abs(rank) ** power), rank)) for rank in ranks]
    if not is_signed(dtype):
        values = [magnitude - abs(value) if op in ("min", "argmin") else abs(value) for value in values]
    return list(map(number, values))


def _rare_bits(source: random.Random, length: int, bits: int, use: Use) -> list[Number]:
    """Draw values in which each bit is rarely set, or for `&` rarely clear."""
    values = [0] * length
    for bit in range(bits):
        for position in source.sample(range(length), math.ceil(length * tile_config.BIT_DENSITY / use.count)):
            values[position] |= 1 << bit
    return [value if use.op == "|" else 2**bits - 1 - value for value in values]
