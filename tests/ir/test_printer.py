import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tilefuzz.ir.case import Case, KnownFailure
from tilefuzz.ir.dtypes import BOOL, F16, F32, I8, I32, I64
from tilefuzz.ir.expressions import Binary, Buffer, Cast, Compare, Select, Unary, Var, const
from tilefuzz.ir.outcomes import Verdict
from tilefuzz.ir.parser import parse
from tilefuzz.ir.printer import print_case, print_kernel
from tilefuzz.ir.statements import Block, Kernel, Let, Store

TYPES = (BOOL, I8, I32, I64, F16, F32)

STAGE = """\
level = "synchronized"
def kernel(A: f32[4, 8], n: i64):
    S = alloc(u8[128], "shared")
    V = alias(S, u32[16], 64)
    for t in threads(4):
        v = bitcast(u32, A[t, ramp(0, 2, 4)])
        V[ramp(t * 4, 1, 4)] = pack(extract(v, 3), u32(1), u32(2), u32(3)) >> 1
        barrier()
        if t == 0:
            transfer(strided(A, n, (8, 1)), strided(A, 16, (8, -1)), (2, 4), masks=(None, (1, t + 3)))
        elif not t < 2 and (t == 2 or n > 0):
            for k in unrolled(i64(6), n, i64(-2)):
                A[0, k] += f32("-inf") if k > 2 else -0.0
        else:
            pass_ = True
"""


def test_a_stage_prints_as_it_was_written():
    assert print_kernel(parse(STAGE).kernel) == STAGE


@st.composite
def expressions(draw, dtype, depth=3):
    def part(kind):
        return draw(expressions(kind, depth - 1))

    form = draw(st.integers(0, 6 if depth else 1))
    if form == 0:
        return const(
            draw(st.sampled_from([0, 1, -3, *[-0.0, 0.5, math.inf, math.nan] * dtype.is_float])), dtype
        )
    if form == 1:
        return Var(dtype.name, dtype)
    if form == 2:
        return Unary("not" if dtype is BOOL else "-", part(dtype))
    if form == 3:
        return Cast(dtype, part(draw(st.sampled_from(TYPES))))
    if form == 4:
        return Select(part(BOOL), part(dtype), part(dtype), draw(st.booleans()))
    if form == 5 and dtype is BOOL:
        compared = draw(st.sampled_from(TYPES))
        return Compare(draw(st.sampled_from(["<", "=="])), part(compared), part(compared))
    ops = (
        ["and", "or"] if dtype is BOOL else ["+", "-", "*", "min", *["%", "<<", "&", "|"] * dtype.is_integer]
    )
    return Binary(draw(st.sampled_from(ops)), part(dtype), part(dtype))


@settings(max_examples=300, deadline=None, derandomize=True)
@given(st.sampled_from(TYPES).flatmap(expressions))
def test_any_expression_keeps_its_structure_and_types(expr):
    out = Buffer("out", expr.dtype, (1,))
    body = (Let(Var("x", expr.dtype), expr), Store(out, (const(0),), expr))
    kernel = Kernel((out, *(Var(dtype.name, dtype) for dtype in TYPES)), body, "lowered")
    assert parse(print_kernel(kernel)).kernel == kernel


@pytest.mark.parametrize("text", ['say "hi"', "it's", 'ends with \\"""', "a\nb\r\x00\u2028", "größe 😀"])
def test_text_stays_text(text):
    known = KnownFailure("tvm", (Verdict.RACE,), ">=1", text, text)
    case = Case(Kernel((), (Block(text, (), ()),)), (), ({},), {"t": {"k": text}}, text, text, (known,))
    assert parse(print_case(case)) == case


def test_inputs_keep_every_bit():
    kernel = Kernel((Buffer("F", F32, (4,)), Buffer("L", I64, (4,))), ())
    runs = (
        {"F": (-0.0, 1.0, 2.0, 3.0), "L": (2**63 - 4, 2**63 - 3, 2**63 - 2, 2**63 - 1)},
        {"F": (math.nan, math.inf, 2.0**-149, 2.0**100), "L": (0, 0, 0, 0)},
    )
    assert repr(parse(print_case(Case(kernel, inputs=runs))).inputs) == repr(runs)
