"""TVM and TileLang give one message one verdict."""

from types import SimpleNamespace

import pytest

from tilefuzz.ir.parser import parse
from tilefuzz.targets.tilelang.refusals import REFUSALS as TILELANG
from tilefuzz.targets.tir.errors import tir_fault
from tilefuzz.targets.tvm.refusals import REFUSALS as TVM

pytestmark = pytest.mark.parametrize("refusals", [TVM, TILELANG], ids=["tvm", "tilelang"])


def verdict(refusals, step, kind, message, terms=1):
    error = {"kind": kind, "message": message}
    reply = SimpleNamespace(fault=None, running=step, last=lambda _: error, all=lambda _: [error])
    kernel = parse(f"def kernel(A: i32[1]):\n    A[0] = {' + '.join(['A[0]'] * terms)}").kernel
    return tir_fault(reply, kernel, refusals).verdict


@pytest.mark.parametrize(
    "message",
    [
        "Cannot convert type boolx8 to CUDA type",
        "Check failed: (has_best) is false: no available layout found",
        "Check failed: lanes % 2 == 0 (1 vs. 0) : only support even lane for bfloat16 type",
        "Check failed: condition_counter() == 0 (1 vs. 0) : Cannot insert syncs inside condition",
        "Check failed: (dim_imm) is false: Can only handle constant size stack allocation for now",
        "Check failed: (var.has_value()) is false: TensorRegion pattern match failed: 0",
        'Check failed: (x) is false\n\nwith T.sblock("ScheduleError_"):',
    ],
)
def test_a_failed_internal_check_is_no_refusal(refusals, message):
    assert verdict(refusals, "codegen", "InternalError", message) == "internal-error"


@pytest.mark.parametrize(
    ("step", "expected"), [("parse", "refused"), ("frontend", "refused"), ("Simplify", "internal-error")]
)
def test_a_zero_divisor_is_refused_only_where_the_case_itself_has_it(refusals, step, expected):
    message = "Check failed: pb->value != 0 (0 vs. 0) : Divide by zero"
    assert verdict(refusals, step, "InternalError", message) == expected


@pytest.mark.parametrize(("terms", "expected"), [(2, "internal-error"), (200, "unsupported")])
def test_only_a_deep_kernel_excuses_a_recursion_without_end(refusals, terms, expected):
    assert verdict(refusals, "parse", "RecursionError", "maximum recursion depth exceeded", terms) == expected
