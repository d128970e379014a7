"""Check the types, shapes and places of tile operations. The type checker has seen to names and scalars."""

import math
from typing import assert_never

from tilefuzz.ir import limits
from tilefuzz.ir.case import CaseError
from tilefuzz.ir.dtypes import BF16, BOOL, E4M3, E5M2, F16, F32, F64, I4, I8, I32, I64, U8, DType
from tilefuzz.ir.expressions import (
    Arange,
    Broadcast,
    Dot,
    ExpandDims,
    Expr,
    Flip,
    Gather,
    Load,
    PaddedLoad,
    Reduce,
    Reshape,
    Scan,
    Select,
    Slice,
    Sort,
    Split,
    Stack,
    TileExpr,
    TileOp,
    Transpose,
)
from tilefuzz.ir.shapes import has_tiles, misshapen, region_shape, require_fit, shape_of, works_on_tiles
from tilefuzz.ir.statements import Atomic, Block, Body, ClippedStore, For, Let, Stmt, Store
from tilefuzz.ir.traits import bodies
from tilefuzz.ir.walk import operands

# What a product of each type can be added to.
ACCUMULATORS: dict[DType, tuple[DType, ...]] = {
    F16: (F32, F16),
    BF16: (F32,),
    F32: (F32,),
    E4M3: (F32, F16),
    E5M2: (F32, F16),
    F64: (F64,),
    **dict.fromkeys((I8, U8, I4), (I32,)),
}
# A whole CUDA block works on a tile, so none can be in a loop whose iterations are threads or lanes.
TILE_LOOPS = ("range", "unrolled", "grid")


def mistyped(message: str) -> CaseError:
    return CaseError(f"type error: {message}")


def check_tiles(body: Body, barred_by: str = "") -> None:
    """Raise `CaseError` for the first tile operation that is ill-formed or out of place."""
    for stmt in body:
        try:
            if works_on_tiles(stmt):
                if barred_by:
                    raise CaseError(f"a whole CUDA block works on a tile, so it cannot be inside {barred_by}")
                _check_statement(stmt)
        except CaseError as problem:
            raise CaseError(problem.message, stmt.line) from None
        for inner in bodies(stmt):
            check_tiles(inner, barred_by or _bar(stmt))


def _bar(stmt: Stmt) -> str:
    if isinstance(stmt, For) and stmt.kind not in TILE_LOOPS:
        return f"a {stmt.kind} loop"
    return "a block" if isinstance(stmt, Block) else ""


def _check_statement(stmt: Stmt) -> None:
    _check_operands(stmt)
    match stmt:
        case Store() | ClippedStore() | Atomic():
            region = _checked_size(region_shape(stmt.indices))
            if not isinstance(stmt, Store):
                require_fit("the mask", shape_of(stmt.where), region)
            for operand in operands(stmt)[len(stmt.indices) :]:
                require_fit(f"what goes to {stmt.buffer.name}", shape_of(operand), region)
            if isinstance(stmt, Atomic) and stmt.old is not None and stmt.old.shape != region:
                raise misshapen(f"{stmt.old.name} must have the shape {region}")
        case Let(var, value):
            if var.shape != shape_of(value):
                raise misshapen(f"{var.name} must have the shape {shape_of(value)}")
        case _:
            for shape in filter(None, map(shape_of, operands(stmt))):
                raise misshapen(f"this statement needs scalars, not a tile of the shape {shape}")


def _check_operands(node: Stmt | Expr) -> None:
    count = len(node.indices) if isinstance(node, Load | PaddedLoad | Store | ClippedStore | Atomic) else 0
    for position, operand in enumerate(operands(node)):
        if isinstance(operand, Slice) and position >= count:
            raise misshapen("a slice is no value, and can only index a buffer")
        _check_operands(operand)
        _checked_size(shape_of(operand))
        if isinstance(operand, TileOp):
            _check_types(operand)
        elif isinstance(operand, Select) and operand.lazy and has_tiles(operand):
            raise misshapen("`a if c else b` cannot hold a tile; write select(c, a, b)")


def _checked_size(shape: tuple[int, ...]) -> tuple[int, ...]:
    if min(shape, default=1) < 1:
        raise misshapen(f"each extent of a tile must be at least 1, unlike {shape}")
    if len(shape) > limits.TILE_AXES or math.prod(shape) > limits.TILE_ELEMENTS:
        most = f"{limits.TILE_AXES} axes or {limits.TILE_ELEMENTS} elements"
        raise CaseError(f"a tile of the shape {shape} has more than the limit of {most}")
    return shape


def _check_types(expr: TileExpr) -> None:
    match expr:
        case Slice(start):
            if start.dtype not in (I32, I64) or shape_of(start):
                raise mistyped("a slice must start at one i32 or i64")
        case PaddedLoad(buffer, indices, pad, where):
            if pad.dtype is not buffer.dtype or shape_of(pad):
                raise mistyped(f"the pad of {buffer.name} must be one {buffer.dtype}")
            require_mask(where)
            require_fit("the mask", shape_of(where), region_shape(indices))
        case Gather(_, positions):
            if not positions.dtype.is_integer:
                raise mistyped(f"the positions of take_along_axis must be integers, not {positions.dtype}")
        case Stack(values):
            if len(dtypes := dict.fromkeys(value.dtype.name for value in values)) > 1:
                raise mistyped(f"stack needs tiles of one type, not {' and '.join(dtypes)}")
        case Reduce(op, value) | Scan(op, value):
            if value.dtype is BOOL or (op in ("&", "|", "^") and value.dtype.is_float):
                wanted = "integers" if op in ("&", "|", "^") else "numbers"
                raise mistyped(f"a reduction or scan with `{op}` needs {wanted}, not {value.dtype}")
        case Sort():
            if expr.dtype is BOOL:
                raise mistyped("sort needs numbers, not bool")
        case Dot():
            _check_product(expr)
        case Arange() | Broadcast() | Reshape() | ExpandDims() | Transpose() | Split() | Flip():
            pass
        case _:
            assert_never(expr)


def require_mask(where: Expr) -> None:
    if where.dtype is not BOOL:
        raise mistyped(f"`where` must be bool, not {where.dtype}")


def _check_product(product: Dot) -> None:
    left, right = product.left.dtype, product.right.dtype
    if left not in ACCUMULATORS or not (left is right or (left.is_fp8 and right.is_fp8)):
        known = " ".join(map(str, ACCUMULATORS))
        raise mistyped(f"a product needs two tiles of one type among {known}, not {left} and {right}")
    if product.dtype not in ACCUMULATORS[left]:
        allowed = " or ".join(map(str, ACCUMULATORS[left]))
        raise mistyped(f"a product of {left} can be added to {allowed}, not to {product.dtype}")
