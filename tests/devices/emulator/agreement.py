"""Say where two answers to an instruction differ by more than the PTX ISA allows."""

import re

import ml_dtypes
import numpy as np

FLOATS = {"f64": np.float64, "f32": np.float32, "f16": np.float16, "bf16": ml_dtypes.bfloat16}
FLOATS |= {"tf32": np.float32, "e4m3": ml_dtypes.float8_e4m3fn, "e5m2": ml_dtypes.float8_e5m2}


def angle_error(source, **_):
    turns = np.abs(source) / (2 * np.pi)
    return np.select([turns <= 1, turns <= 50], [2**-20.5, 2**-14.7], np.inf)


# The greatest error of each approximation, from its source, its true value and the last place of that.
ERRORS = {
    r"ex2\..*f32": lambda ulp, **_: 2 * ulp,
    r"ex2\..*bf16.*": lambda true, **_: 2**-7 * true,
    r"ex2\.approx\.f16.*": lambda true, **_: 2**-9.9 * true,
    r"lg2\..*": lambda true, **_: 2**-22 * np.maximum(true, 1),
    r"(sin|cos)\..*": angle_error,
    r"tanh\.approx\.f32": lambda true, **_: 2**-11 * true,
    r"tanh\.approx\.f16.*": lambda **_: 2**-10.987,
    r"tanh\.approx\.bf16.*": lambda **_: 2**-8,
    r"rcp\.approx.*f32": lambda ulp, **_: ulp,
    r"sqrt\.approx.*": lambda true, **_: 2**-23 * true,
    r"rsqrt\..*f32": lambda true, **_: 2**-22.9 * true,
    r"div\.(approx|full).*": lambda ulp, **_: 2 * ulp,
    # The ISA gives these no bound. The first may be off in its last two bits, and so may the others' 20 bits.
    r"rsqrt\.approx\.f64": lambda ulp, **_: 2 * ulp,
    r"(rcp|rsqrt)\.approx\.ftz\.f64": lambda ulp, **_: 2**33 * ulp,
}


def result_type(opcode):
    """The float type that the instruction computes, or None if its result has to match bit for bit."""
    mnemonic, *modifiers = opcode.split(".")
    result = next(word for word in modifiers if re.fullmatch(r"pred|([bt]?f|[bsu]|u?e.m)\d+(x2)?", word))
    moves_bits = mnemonic in ("mov", "selp", "slct", "setp", "set", "testp")
    return None if moves_bits else FLOATS.get(result.removesuffix("x2"))


def disagreements(form, expected, got):
    """List the lines that differ. The ISA does not say which NaN arithmetic or a conversion gives."""
    opcode = form.split()[0]
    agree = expected == got
    if kind := result_type(opcode):
        ours, theirs, source = (column.copy() for column in (expected[:, 0], got[:, 0], expected[:, 1]))
        bits = f"u{np.dtype(kind).itemsize}"
        same = ours.view(bits) == theirs.view(bits)
        with np.errstate(all="ignore"):
            x, y, source = (column.view(kind).astype(np.float64) for column in (ours, theirs, source))
            same |= np.isnan(x) & np.isnan(y)
            for pattern, error in ERRORS.items():
                if re.fullmatch(pattern, opcode):
                    limits = ml_dtypes.finfo(kind)
                    ulp = np.ldexp(
                        1.0, np.frexp(np.maximum(abs(x), float(limits.tiny)))[1] - 1 - limits.nmant
                    )
                    # The expected value is itself rounded.
                    allowed = error(source=source, true=abs(x), ulp=ulp) + ulp / 2
                    same |= np.isfinite(x) & (abs(x - y) <= allowed)
        agree[:, 0] = same.reshape(len(agree), -1).all(axis=1)
    return [
        f"{' '.join(f'{value:x}' for value in expected[line])}, but {got[line, 0]:x} {got[line, 1]:x} ..."
        for line in np.flatnonzero(~agree.all(axis=1))
    ]
