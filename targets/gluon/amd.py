"""Spell accesses and loops with the functions that Gluon has for AMD's CDNA 3 and 4."""

import ast
import re
from collections.abc import Sequence

from tilefuzz.ir.dtypes import BF16, BOOL, F16, F32, F64, I32, I64, U32, U64, DType
from tilefuzz.targets.gluon.shapes import called
from tilefuzz.targets.gluon.variants import Variant
from tilefuzz.targets.triton.values import triton_type

# The types of each buffer atomic (language/amd/cdna3/__init__.py, `_verify_element_type_and_dispatch_op`).
_ATOMIC_TYPES = {
    "atomic_add": (U32, U64, F16, F32, F64),
    **dict.fromkeys(("atomic_min", "atomic_max"), (I32, I64, U32, U64, F64)),
    **dict.fromkeys(("atomic_and", "atomic_or", "atomic_xor", "atomic_xchg"), (I32, I64)),
}
_KEYWORDS = {"mask": "mask", "other": "other", "sem": "sem", "scope": "scope", "cache_modifier": "cache"}
# No stage may hold a loop, a barrier or a wait (WarpPipeliner.cpp). A function of the case may have any,
# and a sort has loops.
_NO_STAGE = re.compile(r"\b(?:for|while|debug_barrier|wait_group|function\w*|sort\w*(?=\())\b")


def offsets(pointers: ast.expr, base: str) -> str:
    """Write how many elements past `base` some pointers lie."""
    counted = re.sub(rf"\b{base}\b", "tl.full((), 0, tl.int32)", ast.unparse(pointers))
    return f"({counted}).to(tl.int32)"


def buffer_access(access: ast.Call, base: str, dtype: DType, cdna: int) -> str | None:
    """Write an access through a base and offsets, or give None if there is no such instruction."""
    kind, (pointers, *values) = called(access), access.args
    has_type = dtype in _ATOMIC_TYPES.get(kind, ()) or (kind, dtype, cdna) == ("atomic_add", BF16, 4)
    if not (dtype is not BOOL if kind in ("load", "store") else has_type):
        return None
    if any(each.arg not in _KEYWORDS for each in access.keywords):
        return None
    if any(each.arg == "scope" and ast.literal_eval(each.value) == "sys" for each in access.keywords):
        # No buffer atomic has the scope of the system (LoadStoreOpToLLVM.cpp).
        return None
    place = [base, offsets(pointers, base)]
    stored = [f"tl.cast({ast.unparse(each)}, {triton_type(dtype)})" for each in values]
    keywords = [f"{_KEYWORDS[str(each.arg)]}={ast.unparse(each.value)}" for each in access.keywords]
    given = [*stored, *place] if kind == "store" else [*place, *stored]
    return f"gl.amd.cdna{cdna}.buffer_{kind}({', '.join([*given, *keywords])})"


def scheduled(body: Sequence[ast.stmt], schedule: str, variant: Variant) -> list[ast.stmt]:
    """Cut a loop's body in two: with a barrier to LLVM's scheduler, or into stages that warps overlap."""
    if schedule == "none" or len(body) < 2:
        return list(body)
    cut = variant.pick(range(1, len(body)))
    halves = body[:cut], body[cut:]
    if schedule == "barrier" or any(_NO_STAGE.search(ast.unparse(stmt)) for stmt in body):
        return [*halves[0], *ast.parse("gl.amd.hint.sched_barrier()").body, *halves[1]]
    stages: list[ast.stmt] = []
    for label, half in zip(("first", "second"), halves, strict=True):
        priority = variant.pick(("", ", priority=0", ", priority=1", ", priority=3"))
        marker = f"gl.amd.warp_pipeline_stage({label!r}{priority})"
        stages.append(ast.With([ast.withitem(ast.parse(marker, mode="eval").body)], [*half], lineno=0))
    return stages
