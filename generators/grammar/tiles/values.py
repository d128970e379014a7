"""Values of a given shape and type: earlier ones, loads, and element-wise operations on those."""

from functools import partial

from tilefuzz.generators import tile_config, value_config
from tilefuzz.generators.grammar.dtypes import is_wide_unsigned
from tilefuzz.generators.grammar.functions import applied, wants_function
from tilefuzz.generators.grammar.inputs import packed_input_type
from tilefuzz.generators.grammar.terms import Term, has_arithmetic
from tilefuzz.generators.grammar.tiles.accesses import load, supplied
from tilefuzz.generators.grammar.tiles.conditions import mask
from tilefuzz.generators.grammar.tiles.frame import Frame
from tilefuzz.generators.grammar.tiles.patterns import PLAIN, Use
from tilefuzz.generators.grammar.tiles.tile import (
    Tile,
    along,
    bit_ceiling,
    capacity,
    constant,
    is_signed,
    positions,
)
from tilefuzz.generators.profile import Feature
from tilefuzz.ir.build import window
from tilefuzz.ir.dtypes import I32, DType
from tilefuzz.ir.expressions import TRUE, Binary, BinaryOp, PaddedLoad, Select, Shape, const


def value(frame: Frame, shape: Shape, dtype: DType, budget: int, use: Use = PLAIN) -> Tile:
    """Draw a value of just this shape, with a few operations or none."""
    count = frame.choices.pick(tile_config.OPERATION_COUNTS)
    tile = leaf(frame, shape, dtype, max(1, budget >> count), use)
    for _ in range(count):
        tile = operated(frame, tile, budget)
    return tile


def leaf(frame: Frame, shape: Shape, dtype: DType, budget: int, use: Use = PLAIN) -> Tile:
    """Take an earlier value of just this shape, or load a new one."""
    budget = min(budget, capacity(dtype))
    if earlier := _earlier(frame, shape, dtype, budget):
        return earlier
    loaded = load(frame, shape, source_type(frame, dtype), budget, use)
    if shape and frame.maybe(tile_config.BOUND_LOADS):
        loaded = frame.bind(loaded, is_movable=True)
    return loaded.cast(dtype)


def source_type(frame: Frame, dtype: DType) -> DType:
    """Draw the type in which to load what is needed in `dtype`."""
    if (packed := packed_input_type(frame.draft)) and frame.has_cast(packed, dtype):
        return packed
    if not frame.maybe(tile_config.LOADED_CASTS):
        return dtype
    return frame.dtype(lambda source: frame.has_cast(source, dtype)) or dtype


def fraction_unit(frame: Frame, dtype: DType) -> float:
    """Draw what the values of an input are multiples of, for a use that makes whole numbers of them again."""
    has_fractions = dtype.is_float and frame.profile.has(Feature.MATH)
    if has_fractions and frame.maybe(value_config.FRACTIONAL_TILES):
        return frame.choices.pick(value_config.FRACTION_SCALES)
    return 1


def _earlier(frame: Frame, shape: Shape, dtype: DType, budget: int) -> Tile | None:
    def fits(tile: Tile) -> bool:
        return tile.magnitude <= budget and tile.shape == shape and frame.has_cast(tile.dtype, dtype)

    waiting = [tile for tile in frame.offered if tile in frame.waiting and fits(tile)]
    if waiting and not frame.maybe(tile_config.FRESH_VALUES):
        frame.waiting.remove(tile := frame.choices.pick(waiting))
        return tile.cast(dtype)
    known = list(filter(fits, [*frame.offered, *map(frame.read, frame.carried)]))
    return frame.choices.pick(known).cast(dtype) if known and frame.maybe(tile_config.REUSED_VALUES) else None


def small_constant(frame: Frame, dtype: DType, budget: int) -> Tile:
    return constant(min(budget, frame.choices.pick(tile_config.CONSTANTS)), dtype)


def operand(frame: Frame, shape: Shape, dtype: DType, budget: int, use: Use = PLAIN) -> Tile:
    """Draw a value that broadcasts to this shape."""
    if borrowed := _borrowed(frame, shape, dtype, budget):
        return borrowed
    axis = frame.choices.below(len(shape)) if shape else 0
    counts_positions = bool(shape) and shape[axis] <= budget and frame.has_cast(I32, dtype)
    needs = {"vector": len(shape) > 1, "position": counts_positions, "scalar": has_arithmetic(dtype)}
    match frame.choose(tile_config.OPERANDS, lambda form: needs.get(form, True)):
        case "tile":
            return leaf(frame, shape, dtype, budget, use)
        case "vector":
            vector = leaf(frame, (shape[axis],), dtype, budget, use)
            return vector.moved(along(vector.expr, axis, len(shape)))
        case "element":
            return leaf(frame, (), dtype, budget, use)
        case "scalar":
            scalar = frame.draft.scalar_between("c", 1, min(budget, max(tile_config.CONSTANTS)), dtype)
            return Tile(scalar.expr, scalar.magnitude)
        case "position":
            return Tile(positions(shape, axis).expr, shape[axis]).cast(dtype)
    return small_constant(frame, dtype, budget)


def _borrowed(frame: Frame, shape: Shape, dtype: DType, budget: int) -> Tile | None:
    """Perhaps load a corner of what an earlier part of the kernel has left."""
    tensors = [
        tensor
        for tensor in frame.inherited
        if max(-tensor.low, tensor.high) <= budget and frame.has_cast(tensor.buffer.dtype, dtype)
    ]
    if not (tensors and shape and frame.maybe(tile_config.BORROWED_OPERANDS)):
        return None
    tensor = frame.choices.pick(tensors[::-1])
    buffer, rank = tensor.buffer, len(tensor.box)
    corner = window(buffer, [0] * rank, [*[None] * rank, *shape][-rank:])
    frame.context.read(tensor, ())
    padded = PaddedLoad(buffer, corner.indices, const(1, buffer.dtype), TRUE)
    return Tile(padded, max(1, -tensor.low, tensor.high)).cast(dtype)


def combined(op: BinaryOp, left: Tile, right: Tile) -> Tile:
    """Apply an operator, and bound its result."""
    a, b = left.magnitude, right.magnitude
    bounds = {"+": a + b, "-": a + b, "*": a * b, "min": max(a, b), "max": max(a, b), "%": b}
    return Tile(Binary(op, left.expr, right.expr), bounds[op] if op in bounds else bit_ceiling(max(a, b)))


def operated(frame: Frame, tile: Tile, budget: int) -> Tile:
    """Apply one element-wise operation that keeps the shape, if the type and the budget allow any."""
    dtype, shape, own = tile.dtype, tile.shape, max(1, tile.magnitude)
    budget = min(budget, capacity(dtype))
    if own > budget or not has_arithmetic(dtype):
        return tile
    if wants_function(frame.draft):
        term = Term(tile.expr, -own * is_signed(dtype), own)
        term = applied(frame.draft, term, partial(supplied, frame, shape), budget)
        return Tile(term.expr, max(1, term.magnitude)) if term.magnitude <= budget else tile
    needs = {
        "+": own < budget,
        "-": own < budget and is_signed(dtype),
        "*": 2 * own <= budget,
        "negate": is_signed(dtype),
        "^": dtype.is_integer and 2 * own <= budget,
        "%": dtype.is_integer and own > tile_config.INPUT_MAGNITUDE,
    }
    op = frame.choose(tile_config.OPERATIONS, lambda op: needs.get(op, True) and frame.has(op, dtype))
    match op:
        case "+" | "-":
            return combined(op, tile, operand(frame, shape, dtype, budget - own))
        case "*":
            return combined(
                op, tile, operand(frame, shape, dtype, min(budget // own, max(tile_config.CONSTANTS)))
            )
        case "min" | "max" | "^":
            return combined(op, tile, operand(frame, shape, dtype, own))
        case "%":
            return combined(op, tile, constant(tile_config.INPUT_MAGNITUDE + 1, dtype))
        case "negate":
            return tile.moved(-tile.expr)
        case "select":
            return _selected(frame, tile, operand(frame, shape, dtype, own))
    return tile


def _selected(frame: Frame, tile: Tile, other: Tile) -> Tile:
    dtype = tile.dtype
    compares = (is_signed(dtype) or is_wide_unsigned(dtype)) and frame.has(">", dtype)
    if frame.maybe(tile_config.DATA_MASKS) and compares:
        data = leaf(frame, tile.shape, dtype, capacity(dtype))
        enabled = data.expr > (0 if is_signed(dtype) else data.magnitude // 2)
    else:
        enabled = mask(frame, tile.shape)
    return Tile(Select(enabled, tile.expr, other.expr), max(tile.magnitude, other.magnitude))
