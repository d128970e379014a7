"""Float formats, and correct rounding into them from float64."""

import math
from typing import Any

import numpy as np

from tilefuzz.devices.emulator.operation import UNSIGNED, Bits, Compute
from tilefuzz.ir.dtypes import BF16, E4M3, E5M2, F16, F32, F64, DType

TO_INTEGER: dict[str, Compute] = {"rn": np.rint, "rz": np.trunc, "rm": np.floor, "rp": np.ceil}


class Format:
    def __init__(self, element: DType) -> None:
        self.dtype: np.dtype[Any] = element.numpy
        self.width, self.precision, self.max = element.bits, element.precision, element.max
        self.min_exponent = int(math.log2(element.smallest_normal))

    def values(self, bits: Bits) -> Bits:
        return bits.view(self.dtype).astype(np.float64)

    def bits(self, values: Bits) -> Bits:
        """The values must be exact in this format, or be float32 or narrower, to round only once."""
        return values.astype(self.dtype).view(UNSIGNED[self.width])

    def round(self, values: Bits, mode: str) -> Bits:
        """The bits that float64 values round to."""
        if self.width == 64 or (mode == "rn" and self.dtype.type in (np.float16, np.float32)):
            return self.bits(values)
        last_place = np.maximum(np.frexp(values)[1] - 1, self.min_exponent) - (self.precision - 1)
        rounded = np.ldexp(TO_INTEGER[mode](np.ldexp(values, -last_place)), last_place)
        # Rounding toward zero never overflows.
        lowest = -self.max if mode in ("rz", "rp") else -np.inf
        highest = self.max if mode in ("rz", "rm") else np.inf
        return self.bits(np.where(np.isinf(values), values, np.clip(rounded, lowest, highest)))

    def flushed(self, bits: Bits) -> Bits:
        """Subnormals become zeros of the same sign."""
        sign = 1 << self.width - 1
        return np.where(bits & sign - 1 < 1 << self.precision - 1, bits & sign, bits)


FLOAT_TYPES = {each.name: each for each in (F64, F32, F16, BF16, E4M3, E5M2)}


def format_of(name: str) -> Format:
    return Format(FLOAT_TYPES[name])


def sum_to_odd(a: Bits, b: Bits) -> Bits:
    """The float64 sum, with its last bit set if it is inexact, so that rounding it again is harmless."""
    total = a + b
    part = total - a
    error = (a - (total - part)) + (b - part)
    nudge = (np.abs(error) > 0) & (total.view(np.uint64) & 1 == 0)
    return np.where(nudge, np.nextafter(total, np.copysign(np.inf, error)), total)


def saturated(values: Bits) -> Bits:
    """Clamp to [0, 1] and make NaN zero, as `.sat` does."""
    return np.where(values > 0, np.minimum(values, 1.0), 0.0)
