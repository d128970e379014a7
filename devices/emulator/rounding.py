"""Float formats, and correct rounding into them from float64."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from tilefuzz.devices.emulator.operation import UNSIGNED, Bits, Compute, Operation, integer_type, paired
from tilefuzz.ir.dtypes import BF16, E2M1, E4M3, E5M2, F16, F32, F64, DType

TO_INTEGER: dict[str, Compute] = {"rn": np.rint, "rz": np.trunc, "rm": np.floor, "rp": np.ceil}
# These have no infinity and no NaN, and each value takes the low bits of a byte.
FINITE_TYPES = (
    E2M1,
    DType("e2m3", "float", "float6_e2m3fn", 6),
    DType("e3m2", "float", "float6_e3m2fn", 6),
)
FLOAT_TYPES = {each.name: each for each in (F64, F32, F16, BF16, E4M3, E5M2, *FINITE_TYPES)}


class Format:
    """`width` is that of the register or byte that holds a value."""

    def __init__(self, element: DType) -> None:
        self.dtype: np.dtype[Any] = element.numpy
        self.width, self.precision, self.max = 8 * element.bytes, element.precision, element.max
        self.has_nan = element not in FINITE_TYPES
        self.unsigned = UNSIGNED[self.width]
        sign, normal = 1 << element.bits - 1, 1 << self.precision - 1
        # NumPy takes a constant faster as an array of no dimensions than as a Python number.
        self.sign, self.magnitude, self.exponent = (
            np.array(mask, self.unsigned) for mask in (sign, sign - 1, sign - normal)
        )

    def values(self, bits: Bits) -> Bits:
        return bits.view(self.dtype).astype(np.float64)

    def bits(self, values: Bits) -> Bits:
        """The values must be exact in this format, or be float32 or narrower, to round only once."""
        return values.astype(self.dtype).view(self.unsigned)

    def round(self, values: Bits, mode: str) -> Bits:
        """Give the bits that float64 values round to."""
        if mode != "rn":
            near = self.bits(values)
            return self.directed(near, values - self.values(near), mode)
        if self.dtype.type in (np.float16, np.float32, np.float64):
            return self.bits(values)
        # ml_dtypes rounds by way of float32, which is harmless only if that is rounded to odd.
        single = values.astype(np.float32)
        before, after = np.abs(values), np.abs(single.astype(np.float64))
        too_large = after > before
        odd = single.view(np.uint32) - too_large | (too_large | (after < before))
        return self.bits(odd.view(np.float32))

    def directed(self, near: Bits, error: Bits, mode: str) -> Bits:
        """Round as `mode` says, given a neighbour of the exact value and the sign of exact less neighbour."""
        if mode == "rn":
            return near
        negative = near >= self.sign
        if mode == "rz":
            inward: Bits = near - ((error > 0) & negative | (error < 0) & ~negative)
            return inward
        moves, outward = (error < 0, negative) if mode == "rm" else (error > 0, ~negative)
        moved: Bits = near + (moves & outward) - (moves & ~outward)
        return moved

    def flushed(self, bits: Bits) -> Bits:
        """Subnormals become zeros of the same sign."""
        kept: Bits = bits & ((bits & self.exponent).astype(bool) * self.magnitude | self.sign)
        return kept

    def is_nan(self, bits: Bits) -> Bits:
        """Find the NaNs of a format that has infinities."""
        found: Bits = bits & self.magnitude > self.exponent
        return found


@cache
def format_of(name: str) -> Format:
    return Format(FLOAT_TYPES[name])


def float_operation(name: str, ftz: object, arity: int, build: Callable[[Format], Compute]) -> Operation:
    """Add flushing and pairing to the scalar function that `build` makes."""
    kind = format_of(name.removesuffix("x2"))
    plain = build(kind)

    def flushing(*sources: Bits) -> Bits:
        return kind.flushed(plain(*map(kind.flushed, sources)))

    scalar = Operation(flushing if ftz else plain, kind.width, (kind.width,) * arity)
    return paired(scalar) if name.endswith("x2") else scalar


def zero_unless(keep: Bits, values: Bits) -> Bits:
    """This is several times as fast as `np.where` when neighbouring lanes differ."""
    kept: Bits = values.view(UNSIGNED[8 * values.itemsize]) * keep
    return kept.view(values.dtype)


def saturated(values: Bits) -> Bits:
    """Clamp to [0, 1] and make NaN zero, as `.sat` does."""
    return zero_unless(values > 0, np.minimum(values, 1.0))


def rectified(values: Bits) -> Bits:
    """Make negative values zero and keep NaN, as `.relu` does."""
    return zero_unless(~(values <= 0), values)


def element_type(name: str) -> np.dtype[Any]:
    return format_of(name).dtype if name in FLOAT_TYPES else integer_type(name)
