"""Reductions: blocks with `init`, accumulators carried round a loop, scans, and trees across threads."""

import math
from collections.abc import Sequence
from functools import partial

from tilefuzz.generators import config
from tilefuzz.generators.families.nested_predicates import block_stage
from tilefuzz.generators.grammar.blocks import Frame
from tilefuzz.generators.grammar.buffers import add_inputs, add_output, add_result, allocate
from tilefuzz.generators.grammar.context import Context, Region
from tilefuzz.generators.grammar.draft import Tensor
from tilefuzz.generators.grammar.guards import Guard, bound, guard
from tilefuzz.generators.grammar.indices import indices_of, load
from tilefuzz.generators.grammar.loops import (
    counting,
    independent,
    irregular,
    nest_kinds,
    ordered,
    ordered_kind,
    wrap,
)
from tilefuzz.generators.grammar.nests import producer_nest
from tilefuzz.generators.grammar.statements import branch
from tilefuzz.generators.grammar.terms import Term, combine, limits, literal
from tilefuzz.generators.grammar.values import accumulate, assign, constant, converted, put, value
from tilefuzz.generators.profile import Construct
from tilefuzz.ir.build import store
from tilefuzz.ir.expressions import Binary, BinaryOp, Expr
from tilefuzz.ir.statements import Barrier, If, Stmt


def reductions(context: Context) -> None:
    draft, choices = context.draft, context.choices
    draft.main_type = draft.arithmetic_type(draft.main_type)
    reduced = [choices.pick(config.REDUCE_EXTENTS)]
    if choices.pick(config.REDUCE_RANKS) == 2:
        reduced = [choices.pick(config.EXTENTS[3]) for _ in range(2)]
    rank = choices.pick(config.KEPT_RANKS)
    kept = [choices.pick(config.EXTENTS[rank + 1]) for _ in range(rank)]
    if draft.profile.allows(Construct.BLOCKS) and draft.on(config.BLOCK_REDUCTIONS):
        _block_chain(context, kept, reduced)
        return
    if draft.on(config.PRODUCERS):
        draft.expect_several_nests()
        producer_nest(context, kept + reduced)
    form = choices.weighted(config.ACCUMULATORS)
    if form == "tree" and draft.allows("threads") and draft.allows("shared"):
        _tree(context, kept[:1])
    else:
        _carried(context, kept, reduced, form)


def _reducer(context: Context) -> BinaryOp:
    is_integer = context.draft.main_type.is_integer
    return context.choices.pick(config.REDUCERS + config.BIT_REDUCERS if is_integer else config.REDUCERS)


def _initial(context: Context) -> Term:
    """Draw a reduction's start.

    It is not always the identity, so that one which is lost or repeated shows.
    """
    dtype = context.draft.main_type
    return context.choices.pick((literal(0, dtype), constant(context, dtype)))


def _gather(context: Context, tensor: Tensor, indices: list[Expr]) -> None:
    def step(inner: Context) -> None:
        accumulate(inner, tensor, indices, _reducer(inner), value(inner, tensor.buffer.dtype))

    if context.draft.maybe(config.MASKED_REDUCTIONS):
        branch(context, guard(context), step)
    else:
        step(context)


def _block_chain(context: Context, kept: Sequence[int], reduced: Sequence[int]) -> None:
    draft = context.draft
    if draft.on(config.PRODUCERS):
        block_stage(context, [*kept, *reduced], is_plain=True, is_last=False)
    has_consumer = draft.on(config.CONSUMERS)
    _reduction_block(context, kept, reduced, is_last=not has_consumer)
    if has_consumer:
        # With the reduced axes again, the consumer broadcasts the result, as a softmax does.
        extents = context.choices.pick((kept, kept, [*kept, *reduced])) or reduced
        block_stage(context, extents, is_plain=True, is_last=True)


def _reduction_block(context: Context, kept: Sequence[int], reduced: Sequence[int], is_last: bool) -> None:
    draft, dtype = context.draft, context.draft.main_type
    add_inputs(context, [*kept, *reduced])
    frame, inner = Frame(), context.nested()
    inner.enter([frame.add_axis(context, extent, "spatial") for extent in kept])
    if math.prod(kept) > 1 and draft.maybe(config.OUTER_PREDICATES):
        inner = _where(inner, frame, bound(inner))
    sources = list(inner.regions)
    if is_last:
        region = add_output(inner, dtype=dtype)
    else:
        region = add_result(inner, context, draft.allowed(config.BLOCK_RESULT_SCOPES), dtype)
    indices, init = indices_of(inner, region), inner.nested()
    inner.regions = sources
    if not (region.readable and draft.on(config.MISSING_INITS)):
        put(init, region.tensor, indices, _initial(init))
    for extent in reduced:
        inner.repeat(frame.add_axis(context, extent, "reduce"))
    if reduced[-1] > 1 and draft.maybe(config.REDUCE_PREDICATES):
        # An upper bound, since `init` runs only where every reduce variable is 0.
        inner = _where(inner, frame, bound(inner, inner.variables[-1], "upper"))
    _gather(inner, region.tensor, indices)
    if draft.on(config.REDUCE_LOOPS_OUTSIDE):
        frame.loops = context.choices.shuffled(frame.loops)
    context.emit(*frame.around(draft.letter("block"), inner.body, init.body))
    if not is_last:
        context.publish(region.tensor)


def _where(context: Context, frame: Frame, drawn: Guard) -> Context:
    frame.add_predicate(drawn.condition)
    return context.nested(drawn.then)


def _carried(context: Context, kept: Sequence[int], reduced: Sequence[int], form: str) -> None:
    """Emit a reduction that each lane runs in order."""
    draft, dtype = context.draft, context.draft.main_type
    kinds = nest_kinds(context, [*kept, 1])[:-1]
    lanes = [counting(draft.counter(extent), kind) for extent, kind in zip(kept, kinds, strict=True)]
    steps = [irregular(context, extent, ordered_kind(context, extent)) for extent in reduced]
    last = steps[-1].variable
    add_inputs(context, [*kept, *(step.variable.high + 1 for step in steps)])
    with independent(context, lanes) as lane:
        sources = list(lane.regions)
        output = add_output(lane, last.high + 1 if form == "scan" else 0, dtype)
        lane.regions = sources
        if form == "output":
            total, indices = output.tensor, indices_of(lane, output)
        else:
            total, indices = allocate(lane, dtype, (1,), "local", "total"), [lane.constant(0).expr]
        if not (form == "output" and output.readable):
            put(lane, total, indices, _initial(lane))
        if form == "argmax":
            put(lane, output.tensor, indices_of(lane, output), literal(0, dtype))
        with ordered(lane, steps) as inner:
            if form == "argmax":
                _argmax_step(inner, total, indices, output)
            else:
                _gather(inner, total, indices)
            if form == "scan":
                position = [last.expr if index is None else index for index in output.indices]
                put(inner, output.tensor, position, inner.read(total, indices))
        if form not in ("output", "scan", "argmax"):
            lane.regions.append(output)
            assign(lane, output, lane.read(total, indices))


def _argmax_step(context: Context, best: Tensor, indices: list[Expr], output: Region) -> None:
    """Emit stores to two values that change together, under a condition on one of them."""
    candidate = converted(context, load(context), best.buffer.dtype)
    current = best.buffer[tuple(indices)]

    def improve(inner: Context) -> None:
        inner.write(best, indices, candidate)
        put(inner, output.tensor, indices_of(inner, output), inner.variables[-1])

    wins = context.choices.pick(
        (candidate.expr > current, candidate.expr >= current, candidate.expr < current)
    )
    branch(context, Guard(wins), improve)


def _tree(context: Context, kept: Sequence[int]) -> None:
    """Emit a reduction across threads.

    Half of the threads that are left add in the other half's values, until one has the result.
    """
    draft, choices, dtype = context.draft, context.choices, context.draft.main_type
    width = choices.pick(config.TREE_WIDTHS)
    add_inputs(context, [*kept, width])
    rows = [counting(draft.counter(extent), "grid" if draft.allows("grid") else "range") for extent in kept]
    with independent(context, rows) as block:
        shared = allocate(block, dtype, (width,), "shared")
        has_barriers = draft.profile.allows(Construct.BARRIERS) and choices.boolean()
        thread = draft.counter(width, "t")
        threads = [thread if has_barriers else draft.counter(width, "t") for _ in range(2)]
        first = block.nested()
        first.enter([thread])
        share = (max(limits(dtype)[0], -(limits(dtype)[1] // width)), limits(dtype)[1] // width)
        first.write(shared, [thread.expr], converted(first, value(first, dtype), dtype, share))
        level = draft.counter(width.bit_length() - 1, "level")
        halve = _halve(shared, threads[0], combine(">>", block.constant(width // 2), level), _reducer(block))
        output = add_output(block, dtype=dtype)
        finish = If(
            threads[1].expr.equals(0),
            (store(output.tensor.buffer[tuple(indices_of(block, output))], shared.buffer[0]),),
        )
        levels = partial(wrap, [counting(level, ordered_kind(block, level.span))])
        if has_barriers:
            block.emit(*_across(thread, *first.body, Barrier(), *levels((halve, Barrier())), finish))
        else:
            block.emit(
                *_across(thread, *first.body),
                *levels(_across(threads[0], halve)),
                *_across(threads[1], finish),
            )


def _across(thread: Term, *body: Stmt) -> tuple[Stmt, ...]:
    return wrap([counting(thread, "threads")], body)


def _halve(shared: Tensor, thread: Term, distance: Term, op: BinaryOp) -> Stmt:
    own, other = shared.buffer[thread.expr], shared.buffer[(thread + distance).expr]
    return If(thread.expr < distance.expr, (store(own, Binary(op, own, other)),))
