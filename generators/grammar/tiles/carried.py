"""Values that loops carry, and their updates."""

from collections.abc import Callable

from tilefuzz.generators import tile_config
from tilefuzz.generators.grammar.tiles.accesses import load, store
from tilefuzz.generators.grammar.tiles.frame import Carried, Frame
from tilefuzz.generators.grammar.tiles.patterns import Use, new_input
from tilefuzz.generators.grammar.tiles.placement import place
from tilefuzz.generators.grammar.tiles.tile import Tile, bit_ceiling, constant, is_signed
from tilefuzz.generators.grammar.tiles.values import small_constant
from tilefuzz.ir import build
from tilefuzz.ir.dtypes import DType
from tilefuzz.ir.expressions import Binary, BinaryOp, Expr, Load, Scope, Shape
from tilefuzz.ir.shapes import shape_of

# Draws the new value of an update, from a budget and the use that it is put to.
Source = Callable[[int, Use], Tile]
ADDITIONS = ("+", "-", "from")
BITWISE = ("^", "|", "&")
_OPERATORS: dict[str, BinaryOp] = {"+": "+", "-": "-", "from": "-", "sign": "+", "min": "min", "max": "max"}
_OPERATORS |= {"^": "^", "|": "|", "&": "&"}


def _has_update(frame: Frame, op: str, dtype: DType) -> bool:
    needs = dtype.is_integer if op in BITWISE else is_signed(dtype) or op not in ("-", "from", "sign")
    return needs and (op == "replace" or frame.has(_OPERATORS[op], dtype))


def draw_update(frame: Frame, dtype: DType) -> str:
    return frame.choose(tile_config.UPDATES, lambda op: _has_update(frame, op, dtype)) or "replace"


def carry(frame: Frame, shape: Shape, dtype: DType, room: int, op: str = "+", initial: str = "") -> Carried:
    """Declare a value for the loops that follow to carry. Its first value suits updates with `op`.

    That value is an `identity`, another `constant` or `loaded`; it is any of those unless `initial` says.
    """
    scope: Scope = "tile" if shape else "local"
    if frame.oddly(tile_config.CARRIED_IN_MEMORY) and not initial:
        scope = frame.draft.allowed(tile_config.CARRIED_SCOPES, ["tile"] * (not shape))
    budget, use = max(1, room // 8), Use(op, 2)
    if scope == "param":
        where = place(frame, shape, dtype, frame.counters, inside=True)
        tensor = new_input(frame.draft, dtype, where.buffer_shape, budget, use)
        element = Load(tensor.buffer, where.indices)
        first = Tile(element, tensor.high)
    else:
        buffer = frame.allocate(dtype, shape or (1,), scope, "acc")
        element = build.whole(buffer) if shape else buffer[0]
        match initial or frame.choices.weighted(tile_config.INITIAL_VALUES):
            case "identity":
                first = _identity(op, dtype, budget)
            case "constant" if op != "&":
                first = small_constant(frame, dtype, budget)
            case _:
                first = load(frame, shape, dtype, budget, use)
        frame.emit(build.store(element, first.expr))
    carried = Carried(element, room, len(frame.counters), bitwise=op in BITWISE)
    _raise_level(carried, first)
    frame.carried.append(carried)
    return carried


def _identity(op: str, dtype: DType, budget: int) -> Tile:
    """Give what `op` ignores. The end of a type is beyond all room, so nothing is ever computed from it."""
    identities = {"max": dtype.min, "min": dtype.max, "&": -1 if is_signed(dtype) else budget}
    return constant(int(identities.get(op, 0)), dtype)


def _raise_level(carried: Carried, tile: Tile) -> None:
    carried.level = max(carried.level, bit_ceiling(tile.magnitude) if carried.bitwise else tile.magnitude)


def allowance(frame: Frame, carried: Carried) -> int:
    """Give the most that a statement here could add to a carried value each time that it runs."""
    return (
        0
        if carried.bitwise
        else (carried.room - carried.level - carried.added) // frame.repeats(carried.depth)
    )


def add_to(frame: Frame, carried: Carried, new: Expr, added: int) -> None:
    """Give a carried value a new one, which is the old one and terms of this magnitude."""
    carried.added += added * frame.repeats(carried.depth)
    frame.emit(build.store(carried.element, new))


def update(frame: Frame, carried: Carried, source: Source, wanted: str = "") -> None:
    """Combine a carried value with a new one: by the `wanted` update, if there is room for that."""
    old, dtype = carried.element, carried.element.dtype
    # Each update leaves half of what there is to the others.
    step, level = allowance(frame, carried) // 2, (carried.room - carried.added) // 2

    def is_possible(op: str) -> bool:
        has_room = step > 0 if op in (*ADDITIONS, "sign") else level > 0
        return has_room and (carried.bitwise or op not in BITWISE) and _has_update(frame, op, dtype)

    op = wanted if wanted and is_possible(wanted) else frame.choose(tile_config.UPDATES, is_possible)
    if op is None:
        return
    adds = op in (*ADDITIONS, "sign")
    new = source(step if adds else level, Use(op, frame.repeats(carried.depth)))
    kept = old * load(frame, shape_of(old), dtype, 1).expr if op == "sign" else old
    is_swapped = op == "from" or (op != "-" and frame.maybe(tile_config.SWAPPED_UPDATES))
    operands = (new.expr, kept) if is_swapped else (kept, new.expr)
    if not adds:
        _raise_level(carried, new)
    add_to(
        frame,
        carried,
        new.expr if op == "replace" else Binary(_OPERATORS[op], *operands),
        new.magnitude * adds,
    )


def release(frame: Frame, carried: Carried) -> Tile:
    """Give a carried value after its last update."""
    frame.carried.remove(carried)
    return frame.read(carried)


def store_carried(frame: Frame, carried: Carried) -> None:
    """Make sure that a carried value ends up in a parameter."""
    tile = release(frame, carried)
    if carried.element.buffer.scope != "param":
        store(frame, tile)
