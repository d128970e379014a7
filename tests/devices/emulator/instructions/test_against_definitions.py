"""Instructions on many operands, against exact fractions and against CUDA's software conversions.

The emulator takes shortcuts that depend on the operands and on the number of lanes, so a row is not enough.
"""

import math
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest

from tests.devices.emulator.recording import drawn
from tests.devices.kernels import results
from tilefuzz.devices.emulator.device import Emulator
from tilefuzz.devices.emulator.instructions.values import operation_for

TYPES = {"f64": np.float64, "f32": np.float32, "f16": np.float16, "bf16": ml_dtypes.bfloat16}
ROUNDINGS = {"rn": round, "rz": math.trunc, "rm": math.floor, "rp": math.ceil}


def root(a):
    """The square root, far more precisely than any format tells, and never exact unless it is."""
    scaled = int(a * 4**1200)
    whole = math.isqrt(scaled)
    return (whole + Fraction(whole * whole != scaled, 2)) / 2**1200


EXACT = {
    "add": lambda a, b: a + b,
    "sub": lambda a, b: a - b,
    "mul": lambda a, b: a * b,
    "fma": lambda a, b, c: a * b + c,
    "div": lambda a, b: a / b,
    "rcp": lambda a: 1 / a,
    "sqrt": root,
}
OPCODES = [f"{name}.{mode}.{kind}" for name in EXACT for mode in ROUNDINGS for kind in ("f32", "f64")]


def computed(opcode, *sources):
    with np.errstate(all="ignore"):
        return operation_for(opcode).compute(*sources)


def rounded(exact, mode, kind):
    limits = ml_dtypes.finfo(kind)
    exponent = exact.numerator.bit_length() - exact.denominator.bit_length()
    exponent -= abs(exact) < Fraction(2) ** exponent
    place = Fraction(2) ** (max(exponent, limits.minexp) - limits.nmant)
    value, sign = abs(ROUNDINGS[mode](exact / place) * place), 1 if exact > 0 else -1
    if value > Fraction(float(limits.max)):
        return sign * (math.inf if mode in ("rn", "rp" if sign > 0 else "rm") else float(limits.max))
    return math.copysign(float(value), sign)


def hard_operands(kind, count, lanes=400):
    """Draw edges, and values with few bits set, which make ties and cancel."""
    random, limits, width = np.random.default_rng(0), ml_dtypes.finfo(kind), 8 * np.dtype(kind).itemsize
    edges = drawn(random, width, count * lanes).astype(f"u{width // 8}").view(kind).reshape(count, lanes)
    shape = count, 2 * lanes
    sparse = 1 + random.integers(-3, 4, shape) * 2.0 ** -random.integers(
        limits.nmant // 2, limits.nmant, shape
    )
    sparse *= random.choice([-1, 1], shape)
    sparse[-1] *= 2.0 ** random.choice([0, 0, 1, -1, limits.nmant + 1, -limits.nmant - 1, -120], shape[1])
    return np.concatenate([edges, sparse.astype(kind)], axis=1)


@pytest.mark.parametrize("opcode", [*OPCODES, "fma.rn.f16", "fma.rn.bf16"])
def test_arithmetic_rounds_the_exact_result_once(opcode):
    mnemonic, mode, name = opcode.split(".")
    kind, function = TYPES[name], EXACT[mnemonic]
    operands = hard_operands(kind, function.__code__.co_argcount)
    got = computed(opcode, *operands.view(f"u{operands.itemsize}")).view(kind)
    with np.errstate(all="ignore"):
        for values, result in zip(operands.T.astype(float), got.astype(float), strict=True):
            native = np.sqrt(*values) if mnemonic == "sqrt" else function(*values)
            if mnemonic == "fma" and np.isfinite(values[:2]).all() and np.isinf(values[2]):
                expected = values[2]
            elif not np.isfinite(values).all() or np.isnan(native) or (np.isinf(native) and not values[-1]):
                overflows = np.isfinite(values).all() and mnemonic == "fma"
                expected = rounded(function(*map(Fraction, values)), mode, kind) if overflows else native
            elif exact := function(*map(Fraction, values)):
                expected = rounded(exact, mode, kind)
            elif mode == "rm" and mnemonic in ("add", "sub", "fma"):
                # Only a sum of two positive zeros is positive when rounding down.
                expected = -function(-values[0], *values[1:-1], -values[-1])
            else:
                expected = native
            assert float(result).hex() == float(expected).hex(), [value.hex() for value in values]


@pytest.mark.parametrize("lanes", [5, 500])
@pytest.mark.parametrize("kind", ["s", "u"])
def test_the_high_half_of_a_64_bit_product(kind, lanes):
    a, b = drawn(np.random.default_rng(0), 64, 2 * lanes).reshape(2, lanes)
    x, y = (source.view("i8" if kind == "s" else "u8").astype(object) for source in (a, b))
    assert computed(f"mul.hi.{kind}64", a, b).tolist() == ((x * y >> 64) % 2**64).tolist()


def test_prmt_is_the_same_whether_or_not_the_lanes_share_a_selector():
    a, b, selectors = np.random.default_rng(0).integers(0, 2**32, (3, 500), np.uint32)
    alone = [computed("prmt.b32", a[[i]], b[[i]], selectors[[i]])[0] for i in range(500)]
    assert alone == computed("prmt.b32", a, b, selectors).tolist()


def test_lop3_of_the_three_standard_patterns_gives_its_table():
    patterns = np.array([[0xF0], [0xCC], [0xAA]], np.uint32) * 0x01010101
    got = [computed("lop3.b32", *patterns, np.array([table], np.uint32))[0] for table in range(256)]
    assert got == [table * 0x01010101 for table in range(256)]


@pytest.mark.parametrize(
    ("opcode", "call"),
    [
        ("rn.satfinite.e2m1x2", "__nv_cvt_float2_to_fp4x2(x, __NV_E2M1, cudaRoundNearest)"),
        ("rn.satfinite.e2m3x2", "__nv_cvt_float2_to_fp6x2(x, __NV_E2M3, cudaRoundNearest)"),
        ("rn.satfinite.e3m2x2", "__nv_cvt_float2_to_fp6x2(x, __NV_E3M2, cudaRoundNearest)"),
        ("rp.satfinite.ue8m0x2", "__nv_cvt_float2_to_e8m0x2(x, __NV_SATFINITE, cudaRoundPosInf)"),
        ("rp.ue8m0x2", "__nv_cvt_float2_to_e8m0x2(x, __NV_NOSAT, cudaRoundPosInf)"),
        ("rz.ue8m0x2", "__nv_cvt_float2_to_e8m0x2(x, __NV_NOSAT, cudaRoundZero)"),
    ],
)
def test_blackwell_conversions_match_what_cuda_computes_without_them(opcode, call):
    random = np.random.default_rng(0)
    quarters = (random.integers(-64, 64, 1024) / 16).astype(np.float32).view(np.uint32)
    pairs = np.concatenate([drawn(random, 32, 1024).astype(np.uint32), quarters])
    source = f"""#include <cuda_fp4.h>
        KERNEL k(unsigned* A, float2* B) {{ float2 x = B[threadIdx.x]; A[threadIdx.x] = {call}; }}"""
    (software,) = results(Emulator(), source, {"A": np.zeros(1024, np.uint32), "B": pairs}, threads=1024)
    assert computed(f"cvt.{opcode}.f32", pairs[1::2], pairs[::2]).tolist() == software


@pytest.mark.parametrize(("c_type", "kind"), [("float", np.float32), ("double", np.float64)])
def test_cudas_math_library_keeps_its_accuracy(c_type, kind):
    """The library refines approximations and steers by directed rounding, so an error in either shows."""
    functions = {name: getattr(math, name) for name in ("exp", "log", "log1p", "tanh", "erf", "atan", "cbrt")}
    functions |= {"rsqrt": lambda x: x**-0.5, "round": lambda x: math.floor(x + 0.5)}
    stores = "".join(f"A[{n} * 256 + t] = {name}(B[t]);" for n, name in enumerate(functions))
    source = f"KERNEL k({c_type}* A, {c_type}* B) {{ int t = threadIdx.x; {stores} }}"
    inputs = np.geomspace(1e-3, 50, 256).astype(kind)
    (got,) = results(
        Emulator(), source, {"A": np.zeros(256 * len(functions), kind), "B": inputs}, threads=256
    )
    expected = np.array([function(x) for function in functions.values() for x in inputs.tolist()], kind)
    np.testing.assert_array_max_ulp(np.array(got, kind), expected, maxulp=4)
