"""Sums, reductions, scans and products of tiles. Each is checked once, to be exact in every order."""

import math
from collections.abc import Callable

import numpy as np

from tilefuzz.ir.dtypes import F32, F64, DType
from tilefuzz.ir.expressions import Dot, Reduce, Scan
from tilefuzz.ir.tile_names import REDUCTIONS, SCANS
from tilefuzz.oracles.inexact import values as inexact
from tilefuzz.oracles.inexact.values import Inexact
from tilefuzz.oracles.tiles.values import UFUNCS, Array, Tile, require_normal
from tilefuzz.oracles.violations import ViolationError

# Tensor cores keep this many bits of an f32 operand, and of a sum of products of 8-bit floats.
TF32_BITS = 11
FP8_SUM_BITS = 14


def lowest_bit(values: Array) -> float:
    """Give the largest power of two that divides all the finite floats here, or infinity if all are 0."""
    fractions, exponents = np.frexp(values[(values != 0) & np.isfinite(values)])
    mantissas = np.ldexp(fractions, 53).astype(np.int64)
    return float(np.ldexp((mantissas & -mantissas).astype(np.float64), exponents - 53).min(initial=math.inf))


def terms(tile: Tile) -> tuple[Array, float]:
    """Give the weight and the unit of a tile's terms. A tile that is no sum is its own term."""
    return (np.abs(tile.values), lowest_bit(tile.values)) if tile.weight is None else (tile.weight, tile.unit)


def exact_sum(
    what: str, values: Array, weight: Array, unit: float, count: int, dtype: DType, bits: int = 0
) -> Tile:
    """Hold a float sum, unless some order of its terms could need more than the type's bits, or `bits`."""
    # The weight is itself a sum in float64, which must not have rounded down to the limit.
    heaviest, bits = float(np.max(weight)), min(bits or F64.precision - 1, dtype.precision)
    if heaviest > min(unit * 2**bits, dtype.max) or unit < dtype.smallest_normal:
        held = f"terms that are multiples of {unit:g} add up to a magnitude of {heaviest:g}"
        raise ViolationError(f"{what} rounds or overflows in some order: {held}, in {bits} bits of {dtype}")
    return Tile.computed(values, np.asarray(weight), unit, count)


def add(op: str, dtype: DType, left: Tile, right: Tile, result: Tile) -> Tile:
    """Weigh the float `result` of `+` or `-`. A compiler may regroup it with the sums that it continues."""
    (left_weight, left_unit), (right_weight, right_unit) = terms(left), terms(right)
    weight, unit = left_weight + right_weight, min(left_unit, right_unit)
    count = left.count + right.count
    if left.weight is None and right.weight is None:
        # Two terms have only one order, and each element of the result is known to be exact.
        return Tile(result.values, result.any_zero, np.asarray(weight), unit, count)
    return exact_sum(f"the sum with `{op}`", result.values, weight, unit, count, dtype)


def gathered(what: str, tile: Tile, dtype: DType, total: Callable[[Array], Array]) -> Tile:
    """Add a tile's elements up with the linear function `total`."""
    if tile.inexact:
        return Tile.within(inexact.total(tile.intervals(what, dtype, is_term=True), total, dtype))
    require_normal(what, tile, dtype)
    if dtype.is_float:
        weight, unit = terms(tile)
        count = tile.count * int(np.max(total(np.ones(tile.values.shape))))
        return exact_sum(what, total(tile.values), total(weight), unit, count, dtype)
    wide = tile.values.astype(object) if dtype.bits > 32 else tile.values
    highest, lowest = (total(np.where(sign, wide, 0)) for sign in (wide > 0, wide < 0))
    if np.max(highest) > dtype.max or np.min(lowest) < dtype.min:
        raise ViolationError(f"{what} overflows {dtype} in some order")
    return Tile(np.asarray(total(tile.values)))


def picked(what: str, tile: Tile, dtype: DType, combine: Callable[[Array], Array]) -> Tile:
    """Combine a tile's elements with an operator that cannot round, as `max` cannot."""
    if tile.inexact:
        return Tile.within(inexact.extreme(combine, tile.intervals(what, dtype), dtype))
    require_normal(what, tile, dtype)
    return Tile.computed(combine(tile.values))


def reduce(node: Reduce, tile: Tile) -> Tile:
    name, dtype = REDUCTIONS[node.op], node.value.dtype
    if node.op == "+":
        return gathered(name, tile, dtype, lambda values: np.sum(values, node.axis))
    if node.op in ("argmin", "argmax"):
        require_normal(name, tile, dtype)
        return Tile(np.asarray(getattr(np, name)(tile.values, node.axis), np.int64))
    return picked(name, tile, dtype, lambda values: UFUNCS[node.op].reduce(values, node.axis))


def scan(node: Scan, tile: Tile) -> Tile:
    def running(values: Array) -> Array:
        ordered = np.flip(values, node.axis) if node.reverse else values
        result = UFUNCS[node.op].accumulate(ordered, node.axis)
        return np.flip(result, node.axis) if node.reverse else result

    return (gathered if node.op == "+" else picked)(SCANS[node.op], tile, node.dtype, running)


def dot(node: Dot, left: Tile, right: Tile, addend: Tile | None = None) -> Tile:
    addend = addend or Tile.of(0, node.dtype)
    if left.inexact or right.inexact or addend.inexact:
        return Tile.within(_inexact_dot(node, left, right, addend))
    for tile, dtype in ((left, node.left.dtype), (right, node.right.dtype), (addend, node.dtype)):
        require_normal("the product", tile, dtype)
    # Float64 holds each partial sum of a valid product.
    a, b = left.values.astype(np.float64, copy=False), right.values.astype(np.float64, copy=False)
    values, weight = _product(a, b) + addend.values, _product(np.abs(a), np.abs(b))
    if not node.dtype.is_float:
        if np.max(weight + np.abs(addend.values)) > node.dtype.max:
            raise ViolationError(f"the product overflows {node.dtype} in some order")
        return Tile(values.astype(np.int64))
    for operand in (a, b) if node.left.dtype is F32 else ():
        _require_tf32(operand)
    carried, carried_unit = terms(addend)
    unit = min(lowest_bit(a) * lowest_bit(b), carried_unit)
    bits = FP8_SUM_BITS if node.left.dtype.is_fp8 else 0
    return exact_sum(
        "the product", values, weight + carried, unit, a.shape[-1] + addend.count, node.dtype, bits
    )


def _inexact_dot(node: Dot, left: Tile, right: Tile, addend: Tile) -> Inexact:
    a, b = _factor(left, node.left.dtype), _factor(right, node.right.dtype)
    middle, weight = _product(a.middle, b.middle), _product(a.magnitude, b.magnitude)
    spread = _product(np.abs(a.middle), (b.high - b.low) / 2) + _product((a.high - a.low) / 2, b.magnitude)
    # Each term may be cut once on its way into the sum, and the sum once more.
    count = a.low.shape[-1] + 1
    error = max(inexact.epsilon(node.dtype), 2.0 ** (1 - FP8_SUM_BITS) * node.left.dtype.is_fp8)
    products = Inexact(middle, middle, weight, np.full(middle.shape, float(count)))
    underflow = count * node.dtype.smallest_normal
    products = products.widened(spread + count * error * weight + underflow)
    carried = addend.intervals("the product", node.dtype, is_term=True)
    return inexact.add(products, carried, node.dtype, error)


def _factor(tile: Tile, dtype: DType) -> Inexact:
    """Give the intervals of a product's operand, of which tensor cores cut an f32 short."""
    value = tile.intervals("the product", dtype)
    if dtype is not F32 or not (tile.inexact or _is_cut(tile.values).any()):
        return value
    return value.widened(2.0 ** (1 - TF32_BITS) * value.magnitude)


def _product(a: Array, b: Array) -> Array:
    # `@` would wake the threads of BLAS, which then spin for far longer than a tile takes.
    return np.asarray(np.einsum("...ik,...kj->...ij", a, np.ascontiguousarray(b)))


def _is_cut(operand: Array) -> Array:
    return np.asarray(np.ldexp(np.frexp(operand)[0], TF32_BITS) % 1 != 0)


def _require_tf32(operand: Array) -> None:
    if (is_cut := _is_cut(operand)).any():
        value = operand[is_cut][0]
        raise ViolationError(
            f"the product has the f32 operand {value}, of which tensor cores keep {TF32_BITS} bits"
        )
