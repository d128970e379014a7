"""The operations in which the threads of a warp exchange values, and their types."""

from tilefuzz.ir.case import CaseError
from tilefuzz.ir.dtypes import BOOL, U32, DType
from tilefuzz.ir.expressions import BinaryOp
from tilefuzz.ir.statements import WARP, WarpFunction, WarpOp
from tilefuzz.ir.tile_rules import mistyped

SHUFFLES: tuple[WarpFunction, ...] = ("shuffle", "shuffle_xor", "shuffle_up", "shuffle_down")
# The operator with which each of these combines the values of a whole warp.
WARP_REDUCTIONS: dict[WarpFunction, BinaryOp] = {
    "warp_any": "or",
    "warp_all": "and",
    "warp_sum": "+",
    "warp_min": "min",
    "warp_max": "max",
    "warp_and": "&",
    "warp_or": "|",
}
WIDTHS = (2, 4, 8, 16, WARP)


def result_type(op: WarpFunction, operand: DType) -> DType:
    return U32 if op in ("ballot", "match_any") else operand


def takes(op: WarpFunction, dtype: DType) -> bool:
    """Tell whether an operation is defined on values of a type."""
    if op in ("warp_any", "warp_all", "ballot"):
        return dtype is BOOL
    if op in ("match_any", "warp_and", "warp_or"):
        return dtype.is_integer and dtype.bits >= 32
    return dtype.bits >= 16 or (op in SHUFFLES and dtype is not BOOL and not dtype.is_packed)


def check_warp_op(stmt: WarpOp) -> None:
    op, dtype = stmt.op, stmt.value.dtype
    if not takes(op, dtype):
        raise mistyped(f"{op} is not defined on {dtype}")
    if stmt.result.dtype is not result_type(op, dtype):
        raise mistyped(f"{stmt.result.name} must have the type {result_type(op, dtype)}")
    if (stmt.lane is None) == (op in SHUFFLES):
        raise CaseError("a shuffle, and no other warp operation, names a lane")
    if stmt.width not in (WIDTHS if op in SHUFFLES else (WARP,)):
        raise CaseError(f"only a shuffle has a width, which is one of {', '.join(map(str, WIDTHS))}")
