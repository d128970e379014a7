"""Inputs whose values or types are out of the ordinary, and the unsigned indices that reach them."""

from collections.abc import Sequence

from tilefuzz.generators import config, value_config
from tilefuzz.generators.grammar.context import Context
from tilefuzz.generators.grammar.data import whole_numbers
from tilefuzz.generators.grammar.draft import Draft, Tensor
from tilefuzz.generators.grammar.dtypes import is_wide_unsigned
from tilefuzz.generators.grammar.terms import Term
from tilefuzz.ir.build import convert
from tilefuzz.ir.dtypes import F64, DType, Number
from tilefuzz.ir.expressions import Const, Expr, Load


def packed_input_type(draft: Draft) -> DType | None:
    """Perhaps draw a packed type for a buffer that blocks and threads only read."""
    packed = [each for each in draft.target_profile.dtypes if each.is_packed]
    return draft.choices.pick(packed) if packed and draft.maybe(value_config.PACKED_INPUTS) else None


def wants_wide_values(draft: Draft, dtype: DType) -> bool:
    return (dtype is F64 or is_wide_unsigned(dtype)) and draft.maybe(value_config.WIDE_INPUTS)


def data_input(draft: Draft, dtype: DType, shape: Sequence[int]) -> Tensor:
    """Add an input of small numbers. Half of them may be beyond the signed range, or beyond an f32's bits."""
    tensor = draft.input(dtype, shape)
    if wants_wide_values(draft, dtype):
        small = whole_numbers(dtype, tensor.low, tensor.high)
        half = 1 << (dtype.bits - 1)
        start = value_config.WIDE_F64 if dtype is F64 else draft.choices.pick((half, 2 * half - len(small)))
        tensor.high = start + len(small) - 1
        draft.fill(tensor, small + whole_numbers(dtype, start, tensor.high))
    return tensor


def supplied(context: Context, dtype: DType, pool: Sequence[Number]) -> Expr:
    """Load from a new input of these values, along the innermost variables."""
    variables = context.varying[:2][::-1] or [context.constant(0)]
    if variables[0].span * variables[-1].span > max(config.LARGE_EXTENTS):
        variables = variables[-1:]
    tensor = context.draft.tensor(dtype, [variable.span for variable in variables])
    context.draft.fill(tensor, pool)
    return tensor.buffer[tuple((variable - variable.low).expr for variable in variables)]


def unsigned_types(draft: Draft) -> list[DType]:
    return list(filter(is_wide_unsigned, draft.profile.dtypes))


def with_unsigned_index(draft: Draft, term: Term) -> Term:
    """Perhaps give a load one unsigned index, which may pass beyond the signed range and back."""
    load, dtypes = term.expr, unsigned_types(draft)
    if not (dtypes and isinstance(load, Load) and draft.maybe(value_config.UNSIGNED_INDICES)):
        return term
    dtype, axis = draft.choices.pick(dtypes), draft.choices.below(len(load.indices))
    indices, extent = list(load.indices), load.buffer.shape[axis]
    if isinstance(indices[axis], Const) or 4 * extent > dtype.max:
        return term
    indices[axis] = convert(indices[axis], dtype)
    if draft.choices.boolean():
        indices[axis] = (indices[axis] + (int(dtype.max) // 2 // extent + 1) * extent) % extent
    return Term(Load(load.buffer, tuple(indices)), term.low, term.high)
