"""Sums and products of float64 arrays, with what rounding took from them."""

from fractions import Fraction
from math import inf

import numpy as np

from tilefuzz.devices.emulator.operation import Bits

# NumPy takes a constant faster as an array of no dimensions than as a Python number.
ZERO, SPLITTER = np.array(0.0), np.array(2.0**27 + 1)
# While every operand's exponent is within this bound, no partial result overflows or underflows.
MODERATE_EXPONENT = 200


def two_sum(a: Bits, b: Bits) -> tuple[Bits, Bits]:
    """Give the rounded sum, and what the exact sum has beyond it (Knuth)."""
    total = a + b
    part = total - a
    return total, (a - (total - part)) + (b - part)


def split(a: Bits) -> tuple[Bits, Bits]:
    """Split values into two parts of 26 bits, whose products are exact (Veltkamp)."""
    scaled = a * SPLITTER
    high = scaled - (scaled - a)
    return high, a - high


def two_product(a: Bits, b: Bits) -> tuple[Bits, Bits]:
    """Give the rounded product, and what the exact product has beyond it (Dekker)."""
    product, (a_high, a_low), (b_high, b_low) = a * b, split(a), split(b)
    return product, a_high * b_high - product + a_high * b_low + a_low * b_high + a_low * b_low


def sum_to_odd(a: Bits, b: Bits) -> Bits:
    """Give the sum with its last bit set if it is inexact, so that rounding it again is harmless."""
    total, error = two_sum(a, b)
    outward = error * total
    too_large = outward < ZERO
    odd: Bits = total.view(np.uint64) - too_large | (too_large | (outward > ZERO))
    return odd.view(np.float64)


def fused(a: Bits, b: Bits, c: Bits) -> tuple[Bits, Bits]:
    """Round `a * b + c` once, to nearest. The second array has the sign of the exact value less that.

    The method is Boldo and Melquiond's, which rounds the sum of the small parts to odd.
    """
    product, product_error = two_product(a, b)
    large, sum_error = two_sum(c, product)
    # Adding -0 changes nothing, where adding +0 would lose the sign of a zero.
    nearest, error = two_sum(large, -(ZERO - sum_to_odd(sum_error, product_error)))
    operands = np.array([a, b, c])
    extreme = (np.abs(np.frexp(operands)[1]) > MODERATE_EXPONENT).any(axis=0)
    if np.count_nonzero(special := np.isnan(nearest)):
        nearest = np.where(special, np.where(np.isfinite(a) & np.isfinite(b), c, product + c), nearest)
        extreme &= np.isfinite(operands).all(axis=0)
    for lane in extreme.nonzero()[0]:
        nearest[lane], error[lane] = fused_fractions(*operands[:, lane].tolist())
    return nearest, error


def fused_fractions(a: float, b: float, c: float) -> tuple[float, float]:
    """Do what `fused` does, for finite operands of any size."""
    exact = Fraction(a) * Fraction(b) + Fraction(c)
    try:
        nearest = float(exact) if exact else a * b + c
    except OverflowError:
        nearest = inf if exact > 0 else -inf
    return nearest, (exact > nearest) - (exact < nearest)


def remainder_sign(total: Bits, a: Bits, b: Bits) -> Bits:
    """Give values with the sign of the exact `total - a * b`."""
    nearest, error = fused(-a, b, total)
    return np.where(nearest == 0, error, nearest)
