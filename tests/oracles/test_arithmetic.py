import math
import random
from fractions import Fraction

import numpy as np
import pytest

from tilefuzz.ir.dtypes import BF16, E4M3, E5M2, F16, F32, F64, I8, I32, I64, U8
from tilefuzz.oracles.arithmetic import Poison, binary, cast
from tilefuzz.oracles.violations import ViolationError

# Significant bits, the exponent of the smallest normal, and the largest value, from each format's definition.
FORMATS = {F16: (11, -14, 65504), BF16: (8, -126, 255 * 2**120), F32: (24, -126, (2**24 - 1) * 2**104)}
FORMATS |= {E4M3: (4, -6, 448), E5M2: (3, -14, 57344)}


def nearest_even(value, dtype):
    bits, least, largest = FORMATS[dtype]
    exponent = abs(value).bit_length() if isinstance(value, int) else math.frexp(value)[1]
    unit = Fraction(2) ** (max(exponent - 1, least) - bits + 1)
    size = round(abs(Fraction(value)) / unit) * unit
    if size > largest:
        size = largest if dtype.bytes == 1 else math.inf
    return math.copysign(size, value)


@pytest.mark.parametrize("dtype", FORMATS, ids=str)
def test_casts_round_once_to_nearest_even(dtype):
    rng = random.Random(1)
    for _ in range(3000):
        # Few bits make ties, and one low bit turns a tie into what double rounding gets wrong.
        head = rng.choice([-1, 1]) * rng.getrandbits(rng.randint(1, FORMATS[dtype][0] + 2))
        integer = (head << rng.randint(0, 36)) + rng.choice([-1, 0, 1])
        single = float(np.float32(math.ldexp(head + rng.choice([0, 2**-10]), rng.randint(-30, 12))))
        with np.errstate(all="ignore"):
            assert cast(integer, I64, dtype, strict=True) == nearest_even(integer, dtype)
            assert repr(cast(single, F32, dtype, strict=True)) == repr(nearest_even(single, dtype))


@pytest.mark.parametrize(
    ("op", "a", "b", "result"),
    [
        ("//", -7, 2, -4),
        ("%", -7, 2, 1),
        ("%", 7, -2, -1),
        ("truncdiv", -7, 2, -3),
        ("truncdiv", 7, -2, -3),
        ("truncmod", -7, 2, -1),
        ("truncmod", 7, -2, 1),
        (">>", -7, 1, -4),
        ("^", -1, 5, -6),
    ],
)
def test_integer_operators(op, a, b, result):
    assert binary(op, I32, a, b, strict=True) == result


def test_narrowing_wraps_and_floats_truncate():
    assert cast(200, I32, I8, strict=True) == -56
    assert cast(-1, I8, U8, strict=True) == 255
    assert cast(-2.75, F32, I8, strict=True) == -2


def test_a_stage_wraps_and_has_poison():
    assert binary("+", I32, 2**31 - 1, 1, strict=False) == -(2**31)
    assert isinstance(binary("//", I32, 1, 0, strict=False), Poison)


@pytest.mark.parametrize(
    ("op", "a", "b"),
    [
        ("*", 2.0**27 + 1, 2.0**27 + 1),
        ("*", 2.0**-600, 2.0**-600),
        ("*", 2.0**600, 2.0**600),
        ("+", 2.0**53, 1.0),
        ("-", 1.0, 2.0**-60),
    ],
)
def test_f64_arithmetic_that_a_double_cannot_hold_is_not_exact(op, a, b):
    with pytest.raises(ViolationError, match="is not exact in f64"):
        binary(op, F64, a, b, strict=True)


def test_f64_arithmetic_may_use_all_53_bits():
    assert binary("*", F64, 2.0**26 + 1, 2.0**26 + 1, strict=True) == 2**52 + 2**27 + 1
    assert binary("-", F64, 1.0, 2.0**-53, strict=True) == Fraction(2**53 - 1, 2**53)
    assert binary("min", F64, 0.75, 2.0**-60, strict=True) == 2.0**-60


@pytest.mark.parametrize("dtype", FORMATS, ids=str)
def test_casts_from_f64_round_once(dtype):
    rng = random.Random(1)
    bits, least, largest = FORMATS[dtype]
    for _ in range(1000):
        head = rng.choice([-1, 1]) * (rng.getrandbits(bits + 1) + 1) + rng.choice([-1, 0, 1]) * 2.0**-27
        double = math.ldexp(head, rng.randint(least - 2 * bits - 2, largest.bit_length() - bits + 1))
        with np.errstate(all="ignore"):
            assert repr(cast(double, F64, dtype, strict=True)) == repr(nearest_even(double, dtype))
