"""Vector loops that cast between any two types under guards, in and out of staging buffers."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

from tilefuzz.generators import config, value_config
from tilefuzz.generators.grammar.buffers import allocate
from tilefuzz.generators.grammar.context import Context, Region
from tilefuzz.generators.grammar.data import cast_inputs
from tilefuzz.generators.grammar.draft import Tensor
from tilefuzz.generators.grammar.formulas import draw_formula, wants_formula, written_out
from tilefuzz.generators.grammar.guards import guard
from tilefuzz.generators.grammar.inputs import data_input, packed_input_type
from tilefuzz.generators.grammar.loops import counting, independent, loop_kind
from tilefuzz.generators.grammar.statements import branch
from tilefuzz.generators.grammar.terms import Term, combine, confine
from tilefuzz.generators.grammar.values import assign, constant, converted, value
from tilefuzz.generators.profile import Construct
from tilefuzz.ir.build import convert
from tilefuzz.ir.dtypes import DType, Number
from tilefuzz.ir.expressions import BinaryOp, Expr, Scope, Select
from tilefuzz.ir.statements import ORDERED_LOOPS, If, LoopKind, Store


@dataclass(frozen=True)
class _Stream:
    """A parameter, and the buffer that the casts use: the parameter itself, or a row of it that is staged."""

    param: Tensor
    near: Tensor
    shift: int
    via: DType


def guarded_casts(context: Context) -> None:
    draft, choices = context.draft, context.choices
    rows, width = choices.pick(config.CAST_ROWS), choices.pick(config.VECTOR_WIDTHS)
    kinds = [loop_kind(context, config.CAST_OUTER_KINDS, rows, [])] if rows > 1 else []
    with independent(context, [counting(draft.counter(rows), kind) for kind in kinds]) as inner:
        _Row(inner, kinds, width).draw()


class _Row:
    """What one iteration of the outer loop does."""

    def __init__(self, context: Context, around: list[LoopKind], width: int) -> None:
        draft = self.draft = context.draft
        self.context, self.choices, self.width = context, context.choices, width
        self.row = context.lanes[0] if around else None
        self.kind = loop_kind(context, config.CAST_KINDS, width, around)
        is_private = "threads" in around or "parallel" in around
        is_shared = not is_private and draft.allows("shared") and draft.on(config.SHARED_STAGING)
        self.scope: Scope = "shared" if is_shared else "local"
        self.route = self.choices.weighted(config.CAST_ROUTES)
        self.stages_sources = self.route in ("from-local", "local-to-local")
        self.calculates = draft.on(config.CAST_ARITHMETIC)
        # Only a cast that is stored straight into a parameter may round.
        self.exact = self.route.endswith("to-local")
        self.rounds_results = self.calculates and not self.exact and draft.on(config.ROUNDED_RESULTS)
        self.tail = self.choices.integer(1, width - 1) if self.row and draft.on(config.TAILS) else 0
        self.is_flat = bool(self.tail) or self.choices.boolean()
        is_plain = self.kind in ORDERED_LOOPS and not (self.exact or self.calculates)
        self.collision: tuple[BinaryOp, int] | None = None
        if is_plain and draft.on(config.COLLISIONS):
            self.collision = self.choices.pick(config.DIVISIONS), self.choices.pick(config.COLLISION_PERIODS)
        self.has_formulas = not self.calculates and wants_formula(draft, value_config.CAST_FORMULAS)
        self.sources: dict[_Stream, list[_Stream]] = {}

    def draw(self) -> None:
        context, casts = self.context, self.context.nested()
        with self._sweep(casts) as inner:
            self._add_output(inner)
            self._guarded(inner, self.choices.pick(config.GUARD_DEPTHS))
        inputs = [source for sources in self.sources.values() for source in sources]
        # A staged output starts as a copy, so that the lanes which no store reaches keep their values.
        for stream in [*inputs, *self.sources]:
            self._copy(stream, stream.param, stream.near)
        context.emit(*casts.body)
        for stream in self.sources:
            self._copy(stream, stream.near, stream.param)

    @contextmanager
    def _sweep(self, context: Context) -> Iterator[Context]:
        """Emit a loop along the row, as far as the parameters go."""
        column = self.draft.counter(self.width)
        with independent(context, [counting(column, self.kind)]) as inner:
            yield inner
            if self.tail:
                position = self._position(column)
                inner.statements = [If(position.expr < position.span - self.tail, inner.body)]

    def _position(self, column: Term) -> Term:
        return self.row * self.width + column if self.row else column

    def _indices(self, context: Context, stream: _Stream, tensor: Tensor) -> tuple[Expr, ...]:
        column = context.lanes[-1]
        if tensor is not stream.param:
            return (column.expr,)
        if self.collision and stream in self.sources:
            op, period = self.collision
            column = combine(op, column, period)
        if self.row and not self.is_flat:
            return self.row.expr, (column + stream.shift).expr
        return ((self._position(column) + stream.shift).expr,)

    def _copy(self, stream: _Stream, source: Tensor, target: Tensor) -> None:
        if source is not target:
            with self._sweep(self.context) as inner:
                element = inner.read(source, self._indices(inner, stream, source))
                inner.write(target, self._indices(inner, stream, target), element)

    def _stream(self, dtype: DType, is_staged: bool, has_data: bool, via: DType) -> _Stream:
        # Shifts and padding leave rows that a wide access must not assume to be aligned.
        shift = self.draft.margin(config.SHIFTS)
        margin = shift + self.draft.margin(config.PADDING)
        rows = self.row.span if self.row else 1
        is_matrix = self.row and not self.is_flat
        shape = (rows, self.width + margin) if is_matrix else (rows * self.width - self.tail + margin,)
        param = data_input(self.draft, dtype, shape) if has_data else self.draft.tensor(dtype, shape)
        near = allocate(self.context, dtype, (self.width,), self.scope) if is_staged else param
        near.low, near.high = param.low, param.high
        return _Stream(param, near, shift, via)

    def _add_output(self, context: Context) -> _Stream:
        dtypes = self.draft.profile.dtypes
        formula = draw_formula(self.draft, dtypes) if self.has_formulas else None
        dtype = self.draft.main_type = formula.dtype if formula else self.choices.pick(dtypes)
        in_place = self.calculates and not self.rounds_results and self.draft.maybe(config.IN_PLACE)
        output = self._stream(dtype, self.route.endswith("to-local"), in_place, dtype)
        self.sources[output] = []
        context.regions.append(
            Region(output.near, self._indices(context, output, output.near), in_place, True)
        )
        return output

    def _add_source(self, target: DType) -> _Stream:
        draft, dtypes = self.draft, self.draft.profile.dtypes
        others = [each for each in dtypes if each is not target] or dtypes
        dtype = via = packed_input_type(draft) or self.choices.pick(others)
        if draft.maybe(config.CAST_CHAINS):
            dtype = target if draft.maybe(config.ROUND_TRIPS) else self.choices.pick(dtypes)
        source = self._stream(dtype, self.stages_sources, self.calculates, via)
        if not self.calculates:
            saturating = draft.profile.allows(Construct.FP8_OVERFLOW)
            values = cast_inputs(dtype, via, target, self.exact, saturating)
            meets_fp8 = any(each.saturates for each in (dtype, via, target))
            if meets_fp8 and not draft.profile.allows(Construct.FP8_SPECIALS):
                values = tuple(filter(math.isfinite, values))
            draft.fill(source.param, values)
        return source

    def _guarded(self, context: Context, depth: int) -> None:
        draft = self.draft
        if depth and context.varying:
            inside = partial(self._guarded, depth=depth - 1)
            has_else = draft.stores < config.MAX_CASTS and draft.maybe(config.ELSE)
            otherwise = partial(self._guarded, depth=self.choices.below(depth)) if has_else else None
            branch(context, guard(context), inside, otherwise)
        else:
            self._cast(context, self.choices.pick(list(self.sources)))
        if draft.stores < config.MAX_CASTS and draft.maybe(config.SEVERAL_STORES):
            if not context.varying or self.choices.boolean():
                self._cast(context, self._add_output(context))
            else:
                branch(context, guard(context), partial(self._guarded, depth=0))

    def _cast(self, context: Context, output: _Stream) -> None:
        draft, sources, dtype = self.draft, self.sources[output], output.near.buffer.dtype
        indices = self._indices(context, output, output.near)
        if sources and draft.maybe(config.CAST_FILLS):
            context.write(output.near, indices, constant(context, dtype))
            return
        if self.has_formulas and (formula := draw_formula(draft, [dtype])):
            draft.stores += 1
            result = written_out(draft, formula, partial(self._supplied, context, output))
            context.emit(Store(output.near.buffer, indices, result))
            return
        # A second store has a source of its own, or nobody could tell which of the two ran.
        source = self._add_source(dtype)
        sources.append(source)
        element = context.read(source.near, self._indices(context, source, source.near))
        if self.calculates:
            context.regions.append(Region(source.near, self._indices(context, source, source.near)))
        if self.rounds_results:
            context.write(output.near, indices, _rounded_result(context, element, dtype))
        elif self.calculates:
            if all(region.tensor is not output.near for region in context.regions):
                context.regions.append(Region(output.near, indices, False, True))
            assign(
                context, next(region for region in context.regions if region.tensor is output.near), element
            )
        else:
            draft.stores += 1
            context.emit(
                Store(output.near.buffer, indices, self._converted(context, element.expr, source.via, dtype))
            )

    def _supplied(self, context: Context, output: _Stream, dtype: DType, pool: Sequence[Number]) -> Expr:
        source = self._stream(dtype, self.stages_sources, False, dtype)
        self.sources[output].append(source)
        self.draft.fill(source.param, pool)
        return source.near.buffer[self._indices(context, source, source.near)]

    def _converted(self, context: Context, element: Expr, via: DType, dtype: DType) -> Expr:
        element = convert(element, via)
        if not self.draft.maybe(config.CAST_FILLS):
            return convert(element, dtype)
        element = convert(element, dtype) if self.exact else element
        lazy = not self.draft.maybe(config.EAGER_SELECT)
        chosen = Select(guard(context).condition, element, element.like(self.choices.integer(0, 1)), lazy)
        return convert(chosen, dtype)


def _rounded_result(context: Context, first: Term, dtype: DType) -> Term:
    """An exact calculation, in a cast that may round. The bounds are those before the cast."""
    term = value(context, context.draft.arithmetic_type(first.dtype), first)
    if not dtype.is_float or term.dtype is dtype:
        return converted(context, term, dtype)
    term = confine(term, int(dtype.min), int(dtype.max))
    return Term(convert(term.expr, dtype), term.low, term.high)
