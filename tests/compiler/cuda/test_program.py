import itertools
import math

import numpy as np
import pytest

from tests.compiler.lowering.checks import assert_right, case_of, emulated
from tilefuzz.ir.case import Case
from tilefuzz.ir.dtypes import BASIC_TYPES, BF16, BOOL, E4M3, E5M2, F16, F32, I8, I16, I32, I64, U8
from tilefuzz.ir.parser import parse

# Without instructions for bf16 and fp8, and with them.
ARCHITECTURES = ["sm_75", "sm_90"]


def all_values(dtype):
    return np.arange(256, dtype=np.uint8).view(dtype.numpy)


def hard_values(dtype):
    """Special values, and those at and beside the ties of every smaller float."""
    if dtype is BOOL:
        return [False, True]
    if dtype.is_integer:
        ties = [(2**bits + 1) << shift for bits in (3, 4, 8, 11, 24) for shift in (0, 4, 20, 36)]
        near = [sign * (tie + step) for tie in ties for step in (-1, 0, 1) for sign in (1, -1)]
        return [value for value in (0, dtype.min, dtype.max, *near) if dtype.min <= value <= dtype.max]
    if dtype.bytes == 1:
        return all_values(dtype).astype(float).tolist()
    ties = [(2**bits + odd) * 2.0**-bits for bits in (3, 4, 8, 11) for odd in (1, 3)]
    scaled = [
        tie * 2.0**exponent for tie in (1, 1.5, *ties) for exponent in (-149, -25, -17, -10, -7, 0, 8, 15)
    ]
    near = [value * factor for value in scaled for factor in (1 - 2**-23, 1, -1 - 2**-23)]
    special = [0.0, -0.0, math.inf, -math.inf, math.nan, dtype.max, 464, 61440, 65520]
    with np.errstate(over="ignore"):
        return np.array([*special, *near]).astype(dtype.numpy).astype(float).tolist()


def casts_from(source):
    """A loop for each type, over the values that it can take."""
    values = hard_values(source)
    params, loops, run = [], [], {}
    for target in BASIC_TYPES:
        is_limited = source.is_float and target.is_integer
        held = [value for value in values if not is_limited or target.min - 1 < value < target.max + 1]
        run[f"in_{target}"] = tuple(held)
        params.append(f"in_{target}: {source}[{len(held)}], out_{target}: {target}[{len(held)}]")
        loops.append(f"    for i in parallel({len(held)}): out_{target}[i] = {target}(in_{target}[i])")
    return Case(parse("\n".join([f"def kernel({', '.join(params)}):", *loops])).kernel, inputs=(run,))


@pytest.mark.parametrize("arch", ARCHITECTURES)
@pytest.mark.parametrize("source", BASIC_TYPES, ids=str)
def test_every_cast_is_exact(source, arch):
    assert_right(casts_from(source), arch)


@pytest.mark.parametrize("dtype", [I8, U8, I16, I32, I64], ids=str)
def test_integer_operators_hold_for_all_signs(dtype):
    signs = (1, -1) if dtype.min else (1,)
    pairs = [(a * s, b * t) for a, b in ((7, 2), (6, 3), (1, 5)) for s, t in itertools.product(signs, signs)]
    forms = ["a // b", "a % b", "truncdiv(a, b)", "truncmod(a, b)", "a // 4", "a % 4", "a << 3", "a >> 1"]
    forms += [
        "(a ^ b) & (a | 1)",
        "min(a, b) * max(a, b)",
        "a + 9 - b",
        f"max(a, {dtype.min}) if a < b else b",
    ]
    stores = "; ".join(f"C[i, {column}] = {form}" for column, form in enumerate(forms))
    count = len(pairs)
    text = f"""
    def kernel(A: {dtype}[{count}], B: {dtype}[{count}], C: {dtype}[{count}, {len(forms)}]):
        for i in parallel({count}):
            a = A[i]
            b = B[i]
            {stores}

    inputs = {{"A": {[a for a, _ in pairs]}, "B": {[b for _, b in pairs]}}}
    """
    assert_right(case_of(text))


@pytest.mark.parametrize("dtype", [F32, F16, BF16, E4M3, E5M2], ids=str)
def test_float_arithmetic_and_literals_are_exact(dtype):
    lowest = dtype.min if dtype is E4M3 else '"-inf"'
    tiny = float(np.array(1, f"u{dtype.bytes}").view(dtype.numpy))
    text = f"""
    def kernel(A: {dtype}[4], B: {dtype}[4], C: {dtype}[4]):
        for i in vectorized(4):
            B[i] = select(A[i] > 1.5, max(A[i] * 0.5 - 1, 0.25), -min(A[i] + 1, 2))
        C[0] = -0.0
        C[1] = {dtype}("nan")
        C[2] = {dtype}({lowest})
        C[3] = {tiny}

    inputs = {{"A": [1, 2, 3, -4]}}
    """
    assert_right(case_of(text))


def test_reassociated_sum_may_overflow_on_the_way():
    text = """
    def kernel(B: i64[2], a: i32, b: i32, c: i32):
        B[0] = i64(a - b + c)
        B[1] = i64(a - b + c > a)

    inputs = {"a": 2000000000, "b": 2100000000, "c": 2000000000}
    """
    assert_right(case_of(text))


def test_undefined_arithmetic_that_never_runs_still_compiles():
    text = """
    def kernel(B: i32[4], n: i32):
        if n > 0:
            B[0] = 7 // 0 + truncmod(7, 0) + (1 >> 40) + (2147483647 + 1)
            B[1] = i32(f32("inf"))
            for i in range(0, 4, 2 - 2):
                B[9] = i

    inputs = {"n": 0}
    """
    assert_right(case_of(text))


def test_names_stay_names():
    names = [
        "int",
        "T",
        "größe",
        "grosse",
        "threadIdx",
        "__CUDA_ARCH_",
        "INLINE",
        "add",
        "_",
        "变量",
        "x_",
        "x",
    ]
    params = ", ".join(f"{name}: i32[1]" for name in names)
    stores = "".join(f"    {name}[0] += {position}\n" for position, name in enumerate(names))
    assert_right(case_of(f"def kernel({params}):\n{stores}"))


def test_nested_unrolled_loops_are_unrolled_only_so_far():
    text = """
    def kernel(A: i32[8, 1000]):
        for i in unrolled(8):
            for j in unrolled(1000):
                A[i, j] = i
    """
    pragmas = [line.strip() for line in emulated().source(case_of(text)).splitlines() if "#pragma" in line]
    assert pragmas == ["#pragma unroll", "#pragma unroll 1"]


def test_wide_store_whose_first_lane_is_constant_writes_nothing_undefined():
    text = """
    def kernel(B: i32[4], n: i32):
        for i in vectorized(4):
            B[i] = select(i == 0, 0, n)

    inputs = {"n": 5}
    """
    assert_right(case_of(text))
