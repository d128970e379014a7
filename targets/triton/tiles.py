"""Write the operations on whole tiles, as text.

Triton broadcasts as NumPy does and no tile meets a lane, so a tile's `Value` has no axes.
Its shape is the IR's.
"""

from collections.abc import Sequence
from typing import assert_never

from tilefuzz.ir.dtypes import BF16, F32, U8, DType
from tilefuzz.ir.expressions import (
    Broadcast,
    Dot,
    ExpandDims,
    Flip,
    Gather,
    Rearranged,
    Reshape,
    Scan,
    Shape,
    Sort,
    Split,
    Transpose,
)
from tilefuzz.ir.shapes import shape_of, with_extent
from tilefuzz.targets.outside.errors import UnsupportedError
from tilefuzz.targets.triton.helpers import COMBINERS
from tilefuzz.targets.triton.values import Value, triton_type, typed

# The least depth of a product (backends/nvidia/compiler.py, `min_dot_size`).
LEAST_DEPTH_BYTES = 32
_READY_REDUCTIONS = {"+": "sum", "min": "min", "max": "max", "^": "xor_sum", "|": "reduce_or"}


def require_powers_of_two(shape: Shape) -> None:
    """Turn away a shape that no tensor can have (_utils.py, `validate_block_shape`)."""
    if any(extent & (extent - 1) for extent in shape):
        raise UnsupportedError("each extent of a Triton tile has to be a power of two")


def function(name: str, *arguments: Value | Shape | int | str, **keywords: object) -> Value:
    texts = [each.text if isinstance(each, Value) else str(each) for each in arguments]
    return Value(f"tl.{name}({', '.join([*texts, *(f'{key}={value}' for key, value in keywords.items())])})")


def with_new_axes(value: Value, rank: int, kept: Sequence[int]) -> Value:
    """Put a tile's axes at the positions `kept` among `rank`. A scalar needs none."""
    if len(kept) in (0, rank):
        return value
    return Value(f"{value.within('atom')}[{', '.join(':' if n in kept else 'None' for n in range(rank))}]")


def with_rank(value: Value, shape: Shape, rank: int) -> Value:
    """Give a tile leading axes, which `tl.broadcast_to` and the accesses of Triton 3.6 do not add."""
    return with_new_axes(value, rank, range(rank - len(shape), rank))


def broadcast(value: Value, shape: Shape, wanted: Shape, dtype: DType) -> Value:
    if shape == wanted:
        return typed(value)
    if shape:
        return function("broadcast_to", with_rank(value, shape, len(wanted)), wanted)
    if value.literal and value.text in ("0", "0.0"):
        return function("zeros", wanted, triton_type(dtype))
    return function("full", wanted, value, triton_type(dtype))


def reshaped(value: Value, shape: Shape, wanted: Shape) -> Value:
    return value if shape == wanted else function("reshape", value, wanted)


def rearranged(expr: Rearranged, value: Value, *positions: Value) -> Value:
    shape = shape_of(expr.value)
    if not shape:
        return broadcast(value, (), shape_of(expr), expr.dtype)
    match expr:
        case Broadcast():
            return broadcast(value, shape, expr.shape, expr.dtype)
        case Reshape():
            return function("reshape", value, expr.shape)
        case ExpandDims(_, axis):
            return with_new_axes(value, len(shape) + 1, [n for n in range(len(shape) + 1) if n != axis])
        case Transpose(_, axes):
            return _permuted(value, axes)
        case Split(_, sections, axis, part):
            return section(value, shape, sections, axis, part)
        case Flip(_, axis):
            return function("flip", value, axis)
        case Gather(_, _, axis):
            return function("gather", value, *positions, axis)
        case Sort(_, axis, descending):
            # Only the last axis can be sorted (language/standard.py, `sort_impl`).
            last, order = len(shape) - 1, {"descending": True} if descending else {}
            ordered = function("sort", moved(value, len(shape), axis, last), **order)
            return moved(ordered, len(shape), last, axis)
    assert_never(expr)


def _permuted(value: Value, axes: Sequence[int]) -> Value:
    if list(axes) == sorted(axes):
        return value
    return function("trans", value) if len(axes) == 2 else function("permute", value, tuple(axes))


def moved(value: Value, rank: int, source: int, destination: int) -> Value:
    others = [axis for axis in range(rank) if axis != source]
    return _permuted(value, [*others[:destination], source, *others[destination:]])


def section(value: Value, shape: Shape, sections: int, axis: int, part: int) -> Value:
    """Halve a tile until one section is left. `tl.split` only takes a last axis of 2 (language/core.py)."""
    if sections == 1:
        return value
    (side, rest), half = divmod(part, sections // 2), shape[axis] // 2
    pairs = moved(
        function("reshape", value, with_extent(shape, axis, 2, half)), len(shape) + 1, axis, len(shape)
    )
    if half == 1 and len(shape) > 1:
        taken = Value(f"{function('split', moved(value, len(shape), axis, len(shape) - 1)).text}[{side}]")
        return with_new_axes(taken, len(shape), [n for n in range(len(shape)) if n != axis])
    taken = Value(f"{function('split', pairs).text}[{side}]")
    return section(taken, with_extent(shape, axis, half), sections // 2, axis, rest)


def stacked(values: Sequence[Value], shape: Shape, axis: int) -> Value:
    """Stack tiles of one shape. `tl.join` only pairs two along a new last axis (language/core.py)."""
    if len(values) == 1:
        return function("expand_dims", typed(values[0]), axis)
    joined = _joined(values)
    if len(values) > 2:
        joined = function("reshape", joined, (*shape, len(values)))
    return moved(joined, len(shape) + 1, len(shape), axis)


def _joined(values: Sequence[Value]) -> Value:
    if len(values) == 1:
        return typed(values[0])
    return function("join", _joined(values[::2]), _joined(values[1::2]))


def reduced(op: str, value: Value, axis: int | None, dtype: DType, **keywords: object) -> Value:
    """Reduce a tile whose elements have the type `dtype`."""
    if op in ("argmin", "argmax"):
        # These need an axis (language/standard.py).
        return function(op, function("ravel", value) if axis is None else value, axis=axis or 0, **keywords)
    if op not in _READY_REDUCTIONS:
        return function("reduce", value, str(axis), COMBINERS[op], **keywords)
    along = {} if axis is None and op != "|" else {"axis": axis}
    total = function(_READY_REDUCTIONS[op], value, **along, **keywords)
    return narrowed(total, dtype) if op in ("min", "max") or (op == "+" and dtype.is_integer) else total


def scanned(scan: Scan, value: Value, with_combiner: bool = False, **keywords: object) -> Value:
    keywords |= {"reverse": True} if scan.reverse else {}
    if scan.op != "+" or with_combiner:
        return function("associative_scan", value, scan.axis, COMBINERS[scan.op], **keywords)
    sums = function("cumsum", value, axis=scan.axis, **keywords)
    return narrowed(sums, scan.dtype) if scan.dtype.is_integer or scan.dtype is BF16 else sums


def narrowed(result: Value, dtype: DType) -> Value:
    """Cast back what Triton has computed in 32 bits (language/standard.py, `max` and `_pick_sum_dtype`)."""
    return Value(f"{result.text}.to({triton_type(dtype)})") if dtype.bits < 32 else result


def product(dot: Dot, operands: Sequence[Value], precision: str, **keywords: object) -> Value:
    if shape_of(dot.left)[-1] * dot.left.dtype.bytes < LEAST_DEPTH_BYTES:
        raise UnsupportedError(f"a Triton product has to sum over at least {LEAST_DEPTH_BYTES} bytes")
    if dot.left.dtype is U8:
        raise UnsupportedError("Triton has no product of unsigned integers")
    if dot.left.dtype is F32 and precision != "tf32":
        keywords["input_precision"] = f'"{precision}"'
    if dot.addend is not None and dot.dtype is not F32:
        keywords["out_dtype"] = triton_type(dot.dtype)
    return function("dot", *operands, **keywords)
