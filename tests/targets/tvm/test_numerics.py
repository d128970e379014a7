"""Which numbers TVM owes an answer for. None of this needs TVM."""

from contextlib import nullcontext

import pytest

from tilefuzz.ir.parser import parse
from tilefuzz.targets.outside.errors import UnsupportedError
from tilefuzz.targets.tvm.numerics import require_defined_numerics


@pytest.mark.parametrize("arch", [None, "sm_80"])
def test_only_a_cast_that_has_to_saturate_is_unsupported_and_only_where_tvm_converts(arch):
    text = "def kernel(A: f32[1], B: e4m3[1]):\n    B[0] = e4m3(A[0])\ninputs = {'A': [%s]}"
    require_defined_numerics(parse(text % 448), arch)
    require_defined_numerics(parse(text % 500), "sm_89")
    with pytest.raises(UnsupportedError, match="saturate"):
        require_defined_numerics(parse(text % 500), arch)


@pytest.mark.parametrize(
    ("body", "is_promised"),
    [
        ("B[0] = f32(A[0])", True),
        ("B[0] = f32(A[1])", False),
        ("B[0] = f32(A[0]); B[1] = C[0]", True),
        ("A[0] = e5m2(C[0])", False),
        ("x = A[1]; B[0] = f32(x)", False),
    ],
)
def test_nan_and_infinity_are_unsupported_only_in_a_cast_of_an_8_bit_float(body, is_promised):
    inputs = "inputs = {'A': [1, 'inf'], 'C': ['nan']}"
    case = parse(f"def kernel(A: e5m2[2], B: f32[2], C: f32[1]):\n    {body}\n{inputs}")
    with nullcontext() if is_promised else pytest.raises(UnsupportedError, match="NaN"):
        require_defined_numerics(case, None)


@pytest.mark.parametrize(
    ("body", "may_flush"),
    [
        ("P[0] = bool(F[0])", True),
        ("if bool(F[0]): P[0] = True", True),
        ("B[0] = bf16(F[0])", True),
        ("F[0] = f32(B[0])", True),
        ("F[0] = F[1] * 0.5", True),
        ("P[0] = bool(F[1])", False),
        ("F[1] = select(P[0], F[0], F[0])", False),
        # The subnormals of f16 are normal in f32, and those of f32 are zero in f16.
        ("F[0] = f32(H[0])", False),
        ("H[0] = f16(F[0])", False),
    ],
)
def test_cuda_alone_turns_away_what_flushing_subnormals_could_change(body, may_flush):
    inputs = {"F": [2.0**-130, 2.0**-126], "B": [2.0**-130], "H": [2.0**-24]}
    case = parse(f"def kernel(F: f32[2], B: bf16[1], H: f16[1], P: bool[1]):\n    {body}\ninputs = {inputs}")
    require_defined_numerics(case, None)
    with pytest.raises(UnsupportedError, match="subnormal") if may_flush else nullcontext():
        require_defined_numerics(case, "sm_90a")
