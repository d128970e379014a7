"""Masked tiles whose indices wrap round a modulus or move by a stride, as pointer arithmetic does."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from tilefuzz.generators import config
from tilefuzz.generators.config import Feature
from tilefuzz.generators.grammar.context import Context
from tilefuzz.generators.grammar.guards import bound
from tilefuzz.generators.grammar.integers import table_lookup
from tilefuzz.generators.grammar.loops import counting, loop_kind, wrap
from tilefuzz.generators.grammar.terms import Term, combine, has_arithmetic, literal, select
from tilefuzz.generators.grammar.values import accumulate, constant, put, value
from tilefuzz.ir.build import all_of
from tilefuzz.ir.dtypes import BOOL
from tilefuzz.ir.expressions import Const, Expr, Var
from tilefuzz.ir.statements import If, Let, LoopKind


@dataclass(frozen=True)
class _Access:
    shape: tuple[int, ...]
    indices: list[Expr]


def wraparound(context: Context) -> None:
    draft, choices = context.draft, context.choices
    use = choices.weighted(config.WRAP_USES)
    if use == "reduce" and not has_arithmetic(draft.main_type):
        use = "load"
    lanes = [draft.counter(extent) for extent in _extents(context)]
    kinds: list[LoopKind] = []
    for lane in lanes:
        is_innermost = lane is lanes[-1]
        kind = loop_kind(context, config.WRAP_KINDS, lane.span, kinds)
        is_ordered = use == "reduce" if is_innermost else kind == "vectorized"
        kinds.append("range" if is_ordered else kind)
    headers = [counting(lane, kind) for lane, kind in zip(lanes, kinds, strict=True)]
    positions = list(lanes)
    if math.prod(lane.span for lane in lanes) < config.MAX_WORK // 2 and draft.on(config.WRAP_TILES):
        tile = draft.counter(choices.pick(config.OUTER_EXTENTS), "tile")
        is_reduced = use == "reduce" and len(lanes) == 1
        headers.insert(0, counting(tile, "grid" if draft.allows("grid") and not is_reduced else "range"))
        positions[0] = tile * lanes[0].span + lanes[0]
    inner = Context(draft, repeats=positions[-1].span if use == "reduce" else 1)
    _tile(inner, use, positions, is_ordered=all(header.kind == "range" for header in headers))
    context.emit(*wrap(headers, inner.body))


def _extents(context: Context) -> Sequence[int]:
    draft = context.draft
    if draft.on(config.ALIGNED_WRAPS):
        return [context.choices.pick(config.ALIGNED_EXTENTS)]
    return draft.extents(context.choices.pick(config.WRAP_RANKS))


def _tile(context: Context, use: str, positions: list[Term], is_ordered: bool) -> None:
    draft, dtype = context.draft, context.draft.main_type
    masked = _some_axes(context, len(positions), config.MASKED_AXES)
    masks = [
        _mask(context, each) if is_masked else (None, each)
        for each, is_masked in zip(positions, masked, strict=True)
    ]
    conditions = [condition for condition, _ in masks if condition is not None]
    bindings = []
    for axis, condition in enumerate(conditions):
        if draft.maybe(config.NAMED_MASKS):
            if BOOL in draft.profile.dtypes and context.choices.boolean():
                flags = draft.input(BOOL, (positions[-1].high + 1,), hint="Mask")
                condition &= context.read(flags, [positions[-1].expr]).expr
            name = conditions[axis] = Var(draft.name("mask"), BOOL)
            bindings.append(Let(name, condition))
    fills = bool(conditions) and draft.maybe(config.FILLS)
    # The buffers end where the masks do, so a lane that ignores its mask is out of bounds.
    enabled = [position for _, position in masks]
    read = _dense(positions) if use == "store" else _moving(context, enabled, distinct=False)
    source = draft.input(dtype, read.shape)
    term = context.read(source, read.indices)
    if draft.maybe(config.WRAP_ARITHMETIC):
        term = value(context, dtype, term)
    if fills:
        fill = context.choices.pick((literal(0, dtype), constant(context, dtype)))
        term = select(all_of(conditions), term, fill, lazy=True)
    if use == "reduce":
        kept = _dense(positions[:-1] or [context.constant(0)])
        total = draft.input(dtype, kept.shape)
        accumulate(context, total, kept.indices, context.choices.pick(config.REDUCERS), term)
    else:
        stored = positions if fills else enabled
        written = _dense(positions) if use == "load" else _moving(context, stored, distinct=not is_ordered)
        put(context, draft.tensor(dtype, written.shape), written.indices, term)
    if conditions and not fills:
        for condition in conditions[::-1] if draft.maybe(config.NESTED_MASKS) else [all_of(conditions)]:
            context.statements = [If(condition, context.body)]
    context.statements[:0] = bindings


def _some_axes(context: Context, rank: int, weights: Mapping[str, int]) -> list[bool]:
    how_many, one = context.choices.weighted(weights), context.choices.below(rank)
    return [how_many == "all" or (how_many == "one" and axis == one) for axis in range(rank)]


def _mask(context: Context, position: Term) -> tuple[Expr, Term]:
    """A window on one axis, and the positions that it can let through."""
    draft, choices = context.draft, context.choices
    form = choices.weighted(config.MASK_FORMS)
    if not draft.maybe(config.RUNTIME_MASKS):
        drawn = bound(context, position, form)
        return drawn.condition, (*drawn.then, position)[0]
    # The first run cuts the tile. The others may enable all of it, or none.
    cut = choices.integer(1, max(1, position.high))
    ends = [cut, *(choices.integer(-1, position.high + 2) for _ in range(draft.runs - 1))]
    if form == "lower":
        return position.expr >= draft.scalar("low", ends).expr, position
    condition = position.expr < draft.scalar("n", ends).expr
    if form == "both":
        starts = [choices.integer(min(0, end - 1), max(0, end - 1)) for end in ends]
        condition = (position.expr >= draft.scalar("low", starts).expr) & condition
    return condition, position.bounded(0, min(position.high, max(ends) - 1))


def _dense(positions: Sequence[Term]) -> _Access:
    return _Access(
        tuple(position.high + 1 for position in positions), [position.expr for position in positions]
    )


def _moving(context: Context, positions: Sequence[Term], distinct: bool) -> _Access:
    """Draw an access whose indices wrap or stride. With `distinct`, no two positions meet in any run."""
    draft, rank = context.draft, len(positions)
    if rank == 2 and not distinct and draft.on(config.FLAT_WRAPS):
        row = positions[0] * _quantity(
            context, "pitch", config.RUNTIME_PITCHES, lambda: context.choices.pick(config.EXTENTS[2])
        )
        return _dense([_wrapped(context, positions[1], 1, distinct, row)])
    wrapping = [True] if draft.on(config.ALIGNED_WRAPS) else _some_axes(context, rank, config.WRAPPED_AXES)
    indices = [
        _axis(context, each, wraps, rank, distinct) for each, wraps in zip(positions, wrapping, strict=True)
    ]
    if rank == 2 and draft.on(config.POINTER_ARITHMETIC):
        return _dense([_flattened(context, *indices)])
    return _dense(indices)


def _axis(context: Context, position: Term, wraps: bool, rank: int, distinct: bool) -> Term:
    if context.draft.maybe(config.GATHERS):
        position = table_lookup(context, position, 0, position.span + 1)
        if context.choices.boolean():
            return position
    return _wrapped(context, position, rank, distinct) if wraps else _strided(context, position, distinct)


def _quantity(context: Context, hint: str, at_run_time: Feature, draw: Callable[[], int]) -> Term:
    """A constant, or a scalar with a value of its own in each run."""
    if context.draft.maybe(at_run_time):
        return context.draft.scalar(hint, [draw() for _ in range(context.draft.runs)])
    return context.constant(draw())


def _line(start: Term, position: Term, stride: Term) -> Term:
    """Build `start + position * stride`, less what is trivial."""
    step = position if isinstance(stride.expr, Const) and stride.low == 1 else position * stride
    return step if isinstance(start.expr, Const) and start.low == 0 else start + step


def _wrapped(context: Context, position: Term, rank: int, distinct: bool, row: Term | None = None) -> Term:
    draft, choices = context.draft, context.choices
    unit = config.ALIGNMENT if draft.on(config.ALIGNED_WRAPS) else 1
    sizes = config.MODULI[rank] if unit == 1 else config.ALIGNED_MODULI
    least = -(-position.span // unit) if distinct else 1
    drawn: list[int] = []

    def draw_modulus() -> int:
        size = choices.pick(sizes)
        drawn.append(unit * (size if size >= least else least + size % 3))
        return drawn[-1]

    def draw_stride() -> int:
        stride = _stride(context, max(drawn))
        while distinct and math.gcd(stride, math.lcm(*drawn)) > 1:
            stride += 1
        return stride

    modulus = _quantity(context, "m", config.RUNTIME_MODULI, draw_modulus)
    reach = 2 * modulus.high // unit
    start = _quantity(context, "start", config.RUNTIME_STARTS, lambda: unit * choices.integer(-reach, reach))
    is_unit = draft.maybe(config.UNIT_STRIDES) or (unit > 1 and choices.boolean())
    stride = (
        context.constant(1) if is_unit else _quantity(context, "stride", config.RUNTIME_STRIDES, draw_stride)
    )
    offset = _line(start + row if row else start, position, stride)
    if draft.on(config.TRUNCATED_WRAPS) or (unit > 1 and choices.boolean()):
        index = combine("truncmod", offset, modulus)
        return index + (modulus.high if index.low < 0 else 0)
    return offset % modulus + draft.margin(config.SHIFTS)


def _stride(context: Context, modulus: int) -> int:
    """Draw the stride of a wrapping index.

    Lowerings tend to assume one wrap and a small positive stride, so most strides are otherwise.
    """
    choices = context.choices
    match choices.weighted(config.STRIDE_FORMS):
        case "one":
            return 1
        case "zero":
            return 0
        case "negative":
            return -choices.integer(1, modulus + 1)
        case "large":
            return choices.integer(modulus, 3 * modulus)
    return choices.integer(2, max(2, min(5, modulus - 1)))


def _strided(context: Context, position: Term, distinct: bool) -> Term:
    choices = context.choices
    options = [stride for stride in config.PLAIN_STRIDES if stride or not distinct]
    stride = _quantity(context, "stride", config.RUNTIME_STRIDES, lambda: choices.pick(options))
    least = max(0, -(position * stride).low)
    start = _quantity(
        context, "start", config.RUNTIME_OFFSETS, lambda: least + context.draft.margin(config.SHIFTS)
    )
    return _line(start, position, stride)


def _flattened(context: Context, row: Term, column: Term) -> Term:
    """The tile in a flat buffer, in either order, with gaps between elements and between rows."""
    choices = context.choices
    is_transposed = context.draft.maybe(config.TRANSPOSES)
    outer, inner = (column, row) if is_transposed else (row, column)
    step = _quantity(context, "step", config.RUNTIME_PITCHES, lambda: choices.pick(config.ELEMENT_STEPS))
    length = inner.high * step.high + 1
    pitch = _quantity(
        context, "pitch", config.RUNTIME_PITCHES, lambda: length + choices.pick(config.ROW_GAPS)
    )
    zero = context.constant(0)
    parts = [_line(zero, outer, pitch), _line(zero, inner, step)]
    return parts[is_transposed] + parts[not is_transposed]
