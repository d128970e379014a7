"""Matrix products, and the ways in which their operands reach them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from tilefuzz.generators import tile_config
from tilefuzz.generators.grammar.dtypes import offered
from tilefuzz.generators.grammar.tiles.accesses import load, load_at
from tilefuzz.generators.grammar.tiles.carried import add_to, allowance, carry
from tilefuzz.generators.grammar.tiles.frame import Carried, Frame
from tilefuzz.generators.grammar.tiles.patterns import Use
from tilefuzz.generators.grammar.tiles.placement import Placement, place_load
from tilefuzz.generators.grammar.tiles.sizes import extent_among
from tilefuzz.generators.grammar.tiles.staging import larger, staged, window_of
from tilefuzz.generators.grammar.tiles.tile import Tile, along, capacity
from tilefuzz.generators.grammar.tiles.values import fraction_unit, operated, source_type
from tilefuzz.generators.profile import Profile
from tilefuzz.ir.build import store
from tilefuzz.ir.dtypes import F16, F32, U8, U32, DType
from tilefuzz.ir.expressions import Broadcast, Dot, Expr, Shape, Transpose, const
from tilefuzz.ir.statements import If
from tilefuzz.ir.tile_rules import ACCUMULATORS

# Tensor cores keep this much of an f32 operand, and of a sum of products of 8-bit floats.
TF32_CAPACITY = 2**11
FP8_SUM_CAPACITY = 2**14
# Even an f16 accumulator has room for a few products of this depth.
MAX_DEPTH = 256


@dataclass(frozen=True)
class Product:
    """The types of a product's operands and of its result, and the extent that it sums over."""

    left: DType
    right: DType
    result: DType
    shape: Shape
    depth: int

    @property
    def room(self) -> int:
        """The greatest magnitude that the result and what it is added to may have together."""
        return min(capacity(self.result), FP8_SUM_CAPACITY) if self.left.is_fp8 else capacity(self.result)

    @property
    def left_shape(self) -> Shape:
        return (*self.shape[:-1], self.depth)

    @property
    def right_shape(self) -> Shape:
        return (*self.shape[:-2], self.depth, self.shape[-1])


def _operand_types(profile: Profile) -> dict[DType, int]:
    """Weigh the types of operands. Products of u8 come with the further unsigned types."""
    weights = offered(tile_config.PRODUCT_TYPES, profile)
    return {each: weight for each, weight in weights.items() if each is not U8 or U32 in profile.dtypes}


def _largest_factor(dtype: DType) -> int:
    return tile_config.WIDE_PRODUCT_MAGNITUDES.get(dtype, tile_config.PRODUCT_MAGNITUDE)


def product_depths(profile: Profile, dtype: DType) -> list[int]:
    """List the extents that a product of this type may sum over."""
    if (sizes := profile.tiles) is None or not sizes.product_extents:
        return []
    depths = [8 * each // dtype.bits for each in sizes.product_depths if each % dtype.bytes == 0]
    least = min(sizes.product_extents)
    return [depth for depth in depths if least <= depth <= MAX_DEPTH and sizes.holds((least, depth))]


def result_types(profile: Profile, dtype: DType) -> list[DType]:
    """List the types in which the profile can sum products of this type."""
    if dtype not in profile.dtypes or not product_depths(profile, dtype):
        return []
    return [
        each
        for each in ACCUMULATORS[dtype]
        if each in profile.dtypes and not profile.excludes("dot", dtype, each)
    ]


def has_products(profile: Profile) -> bool:
    return any(result_types(profile, dtype) for dtype in _operand_types(profile))


def draw_product(frame: Frame, visits: int, may_batch: bool = False) -> Product:
    """Draw a product that is small enough to run `visits` times."""
    profile, sizes = frame.profile, frame.sizes
    left = frame.choose(_operand_types(profile), lambda dtype: result_types(profile, dtype))
    assert left is not None
    right = left
    results = result_types(profile, left)
    result = results[-1 if frame.maybe(tile_config.F16_ACCUMULATORS) else 0]
    if left.is_fp8 and frame.maybe(tile_config.MIXED_FP8):
        others = [each for each in ACCUMULATORS if each.is_fp8 and result in result_types(profile, each)]
        right = frame.choices.pick(others)
    depths, least = product_depths(profile, left), min(sizes.product_extents)
    batch: Shape = ()
    if may_batch and frame.oddly(tile_config.BATCHES) and not profile.excludes("matmul", left, result):
        counts = [
            count
            for count in tile_config.BATCH_EXTENTS
            if sizes.holds((count, least, max(least, min(depths))))
        ]
        batch = (frame.choices.pick(counts),) if counts else ()
    work, elements = (most // math.prod(batch) for most in (sizes.work // visits, sizes.elements))
    rows = _last_extent(frame, sizes.product_extents, least, min(depths), work, elements)
    columns = _last_extent(frame, sizes.product_extents, rows, min(depths), work, elements)
    depth = _last_extent(frame, depths, rows, columns, work, elements)
    return Product(left, right, result, (*batch, rows, columns), depth)


def _last_extent(
    frame: Frame, extents: Sequence[int], first: int, second: int, work: int, elements: int
) -> int:
    """Draw a product's third extent, within its work and the elements of each of its tiles."""
    return extent_among(frame, extents, min(work // first // second, elements // max(first, second)))


def product_for(frame: Frame, shape: Shape, budget: int, result: DType) -> Product | None:
    """Draw a product of this shape that can be cast to `result`, if there is one within the budget."""
    profile, sizes = frame.profile, frame.sizes
    if len(shape) != 2 or not set(shape) <= set(sizes.product_extents):
        return None

    def depths(dtype: DType) -> list[int]:
        most = min(budget, sizes.elements // max(shape))
        return [depth for depth in product_depths(profile, dtype) if depth <= most]

    def is_possible(dtype: DType) -> bool:
        # A compiler may add to a product in the tensor core, where one of 8-bit floats has little room.
        results = result_types(profile, dtype)
        return bool(results and not dtype.is_fp8 and depths(dtype) and frame.has_cast(results[0], result))

    if (dtype := frame.choose(_operand_types(profile), is_possible)) is None:
        return None
    depth = extent_among(frame, depths(dtype), sizes.work // frame.visits // math.prod(shape))
    return Product(dtype, dtype, result_types(profile, dtype)[0], shape, depth)


def factors(
    frame: Frame, product: Product, budget: int, places: tuple[Placement, Placement] | None = None
) -> tuple[Tile, Tile]:
    """Draw the operands of a product whose budget is at least its depth."""
    each = min(budget, product.room) // product.depth
    most = min(math.isqrt(each), _largest_factor(product.left))
    chained = _chained(frame, product, each // min(most, 2)) if frame.maybe(tile_config.CHAINS) else None
    # The right operand makes up for the fractions of the left, so that each term is a whole number.
    unit = 1 if chained else fraction_unit(frame, product.left)
    left = chained or _factor(frame, product.left_shape, product.left, most, places and places[0], "a", unit)
    most = min(each // max(1, left.magnitude), _largest_factor(product.right))
    where, unit = places and places[1], 1 if unit == 1 else 1 / unit
    return left, _factor(frame, product.right_shape, product.right, most, where, "b", unit)


def _chained(frame: Frame, product: Product, budget: int) -> Tile | None:
    """Draw a left operand that is a product itself, as attention has."""
    dtype = product.left
    budget = min(budget, TF32_CAPACITY if dtype is F32 else capacity(dtype))
    if (first := product_for(frame, product.left_shape, budget, dtype)) is None:
        return None
    most = min(math.isqrt(min(budget, first.room) // first.depth), tile_config.PRODUCT_MAGNITUDE)
    left = _factor(frame, first.left_shape, first.left, most, None, "q")
    tile = multiplied(first, left, _factor(frame, first.right_shape, first.right, most, None, "r"))
    if frame.oddly(tile_config.PROLOGUES):
        tile = operated(frame, tile, budget)
    return frame.bind(tile.cast(dtype), "p")


def _factor(
    frame: Frame, shape: Shape, dtype: DType, budget: int, where: Placement | None, hint: str, unit: float = 1
) -> Tile:
    """Draw an operand. One of another `unit` than 1 is a plain load, and has no other use."""
    is_transposed = frame.maybe(tile_config.TRANSPOSED_OPERANDS) and frame.has("transpose", dtype)
    axes = (*range(len(shape) - 2), len(shape) - 1, len(shape) - 2)
    if is_transposed:
        shape = tuple(shape[axis] for axis in axes)
        where = where and Placement((*where.spans[:-2], where.spans[-1], where.spans[-2]))
    is_window = frame.oddly(tile_config.WINDOWS)
    is_computed = unit == 1 and frame.oddly(tile_config.PROLOGUES)
    source = source_type(frame, dtype) if is_computed else dtype
    is_hoisted = where is None and frame.maybe(tile_config.HOISTED_OPERANDS)
    home = frame.outer if frame.outer and is_hoisted else frame
    if is_window or where is None:
        where = place_load(home, larger(frame, shape) if is_window else shape, source)
    tile = load_at(home, where, source, max(1, budget // 2) if is_computed else budget, Use("dot", 1, unit))
    if is_window:
        tile = window_of(frame, tile, shape, home)
    elif frame.oddly(tile_config.STAGING):
        tile = staged(home, tile)
    else:
        tile = home.bind(tile, hint, is_movable=True)
    if unit == 1 and frame.oddly(tile_config.SHARED_OPERANDS):
        frame.offer(tile)
    if is_computed:
        tile = operated(frame, tile.cast(dtype), budget)
    return tile.moved(Transpose(tile.expr, axes)) if is_transposed else tile


def multiplied(product: Product, left: Tile, right: Tile, addend: Tile | None = None) -> Tile:
    added: Expr | None = addend.expr if addend else None
    if added is None and product.result is F16:
        added = Broadcast(const(0, F16), product.shape)
    magnitude = product.depth * left.magnitude * right.magnitude + (addend.magnitude if addend else 0)
    return Tile(Dot(left.expr, right.expr, added), magnitude)


def accumulator(frame: Frame, product: Product, room: int) -> Carried:
    """Declare a tile for a loop to add products to, and for nothing else to update."""
    initial = "" if frame.oddly(tile_config.STARTED_ACCUMULATORS) else "identity"
    carried = carry(frame, product.shape, product.result, room, initial=initial)
    carried.is_reserved = True
    return carried


def accumulate(
    frame: Frame, product: Product, carried: Carried, places: tuple[Placement, Placement] | None = None
) -> None:
    """Add a product to a carried tile. That must have room for the product's depth in each trip."""
    # Half of the room is left for other updates, and for what follows the loop.
    left, right = factors(frame, product, max(product.depth, allowance(frame, carried) // 2), places)
    alone, old = multiplied(product, left, right), carried.element
    is_odd = frame.oddly(tile_config.ODD_ACCUMULATIONS)
    form = frame.choices.weighted(tile_config.ACCUMULATIONS) if is_odd else ""
    kept: Expr = old
    if form == "scaled":
        signs = load(frame, product.shape[-2:-1], product.result, 1)
        kept = old * along(signs.expr, 0, 2)
    add_to(
        frame,
        carried,
        old + alone.expr if form == "sum" else Dot(left.expr, right.expr, kept),
        alone.magnitude,
    )
    if form == "first" and len(frame.counters) == carried.depth + 1:
        counter = frame.counters[-1].value
        frame.emit(If(counter.expr.equals(counter.low), (store(old, alone.expr),), (frame.statements.pop(),)))
