"""The `.approx` and `.full` instructions give the rounded true value, where a card gives one near it."""

import numpy as np

from tilefuzz.devices.emulator.lookup import tabulated
from tilefuzz.devices.emulator.operation import Bits, Compute, Forms, Operation, viewed
from tilefuzz.devices.emulator.rounding import Format, float_operation, format_of

FUNCTIONS: dict[str, Compute] = {
    "ex2": np.exp2,
    "lg2": np.log2,
    "sin": np.sin,
    "cos": np.cos,
    "tanh": np.tanh,
    "rcp": np.reciprocal,
    "sqrt": np.sqrt,
    "rsqrt": lambda a: np.reciprocal(np.sqrt(a)),
}
UPPER_WORD = 0xFFFFFFFF_00000000
UPPER_WORD_NAN = 0x7FFFFFFF_00000000


def approximate(mnemonic: str, ftz: str | None, name: str) -> Operation:
    function = FUNCTIONS[mnemonic]

    def build(kind: Format) -> Compute:
        def compute(a: Bits) -> Bits:
            return kind.round(function(kind.values(a)), "rn")

        return tabulated(compute, 16) if kind.width == 16 else compute

    return float_operation(name, ftz, 1, build)


def approximate_upper_word(mnemonic: str) -> Operation:
    """With `.ftz`, the f64 forms read and write only the upper 32 bits. Newton's method supplies the rest."""
    whole, kind = approximate(mnemonic, ".ftz", "f64").compute, format_of("f64")

    def compute(a: Bits) -> Bits:
        bits = whole(a & UPPER_WORD)
        return np.where(kind.is_nan(bits), np.uint64(UPPER_WORD_NAN), bits + (1 << 31) & UPPER_WORD)

    return Operation(compute, 64, (64,))


def quick_quotient(a: Bits, b: Bits) -> Bits:
    """`div.approx` multiplies by a reciprocal, which is zero where it would be subnormal."""
    quotient: Bits = a / np.where(np.abs(b) > 2.0**126, b * np.inf, b)
    return quotient


def divide(how: str, ftz: str | None) -> Operation:
    function = quick_quotient if how == "approx" else np.divide
    return float_operation("f32", ftz, 2, lambda kind: viewed(function, kind.dtype))


FORMS: Forms = {
    r"(ex2|lg2|sin|cos|rcp|sqrt|rsqrt)\.approx(\.ftz)?\.(f32)": approximate,
    r"(ex2)\.approx(\.ftz)?\.(b?f16(?:x2)?)": approximate,
    r"(tanh)\.approx()\.(f32|b?f16(?:x2)?)": approximate,
    r"(rsqrt)\.approx()\.(f64)": approximate,
    r"(rcp|rsqrt)\.approx\.ftz\.f64": approximate_upper_word,
    r"div\.(approx|full)(\.ftz)?\.f32": divide,
}
