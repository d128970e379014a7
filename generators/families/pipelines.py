"""Pipelined loops whose loads, stores, guards and carried values come in any order."""

import math
from collections.abc import Callable, Sequence
from functools import partial

from tilefuzz.generators import tile_config
from tilefuzz.generators.grammar.tiles.accesses import load, store
from tilefuzz.generators.grammar.tiles.atomics import draw_atomic, has_atomics, update_parameter
from tilefuzz.generators.grammar.tiles.carried import carry, draw_update, store_carried, update
from tilefuzz.generators.grammar.tiles.compounds import compound, fold_into
from tilefuzz.generators.grammar.tiles.conditions import condition
from tilefuzz.generators.grammar.tiles.folds import folded
from tilefuzz.generators.grammar.tiles.frame import Carried, Frame
from tilefuzz.generators.grammar.tiles.loops import block_counts, closed, independent, ordered
from tilefuzz.generators.grammar.tiles.patterns import new_input
from tilefuzz.generators.grammar.tiles.placement import Placement, Span, place
from tilefuzz.generators.grammar.tiles.products import (
    Product,
    accumulate,
    accumulator,
    draw_product,
    has_products,
)
from tilefuzz.generators.grammar.tiles.sizes import draw_shape, most_elements
from tilefuzz.generators.grammar.tiles.staging import staged
from tilefuzz.generators.grammar.tiles.tile import capacity
from tilefuzz.generators.grammar.tiles.values import value
from tilefuzz.ir import build
from tilefuzz.ir.dtypes import DType
from tilefuzz.ir.expressions import Shape
from tilefuzz.ir.shapes import shape_of
from tilefuzz.ir.statements import If

# Emits a statement, and whatever that needs before it.
Step = Callable[[Frame], None]


def pipelines(frame: Frame) -> None:
    choices = frame.choices
    blocks, trips = block_counts(frame), choices.pick(tile_config.TRIPS)
    rounds = frame.count(tile_config.NESTS, tile_config.OUTER_TRIPS)
    blocks = blocks[:1] if rounds else blocks
    repeats = trips * max(1, rounds)
    visits, product = math.prod(blocks) * repeats, None
    if has_products(frame.profile) and frame.maybe(tile_config.PIPELINED_PRODUCTS):
        product = draw_product(frame, 2 * visits)
    if product and 2 * repeats * product.depth <= product.room:
        shape, dtype = product.shape, product.result
    else:
        shape, dtype, product = draw_shape(frame, most_elements(frame, 2 * visits)), frame.number_type(), None
    with independent(frame, blocks) as block:
        if not rounds:
            _loop(block, shape, dtype, trips, product)
        elif choices.boolean():
            # The carried values start anew in each round, as in a persistent kernel.
            with ordered(block, rounds) as outer:
                loop: Step = partial(_loop, shape=shape, dtype=dtype, trips=trips, product=product)
                for step in choices.shuffled([loop, *_extras(outer, shape, dtype)[:1]]):
                    step(outer)
        else:
            _loop(block, shape, dtype, trips, product, rounds)


def _loop(
    frame: Frame, shape: Shape, dtype: DType, trips: int, product: Product | None, rounds: int = 0
) -> None:
    """Emit carried values, the loop or the nest of two that updates them, and their stores."""
    steps, known = _carry(frame, shape, dtype, product), len(frame.carried)
    steps = frame.choices.shuffled([*steps, *_extras(frame, shape, dtype)])

    def inner(outer: Frame, steps: Sequence[Step]) -> None:
        with ordered(
            outer, trips, tile_config.PIPELINE_STAGES, product.depth if product else shape[-1]
        ) as body:
            _emit(body, steps)

    if rounds:
        inside = len(steps) - frame.choices.below(len(steps))
        with ordered(frame, rounds) as outer:
            _emit(outer, frame.choices.shuffled([partial(inner, steps=steps[:inside]), *steps[inside:]]))
    else:
        inner(frame, steps)
    for carried in frame.carried[:known]:
        store_carried(frame, carried)


def _carry(frame: Frame, shape: Shape, dtype: DType, product: Product | None) -> list[Step]:
    """Declare the carried values, and give an update of each."""
    steps: list[Step] = []
    count = frame.choices.pick(tile_config.CARRIED_COUNTS) - bool(product)
    for position in range(count):
        is_last = position == count - 1
        form = "tile" if is_last and not product else frame.choices.weighted(tile_config.CARRIED_SHAPES)
        own = {"tile": shape, "vector": (frame.choices.pick(shape),), "scalar": ()}[form]
        room = (
            capacity(dtype)
            if is_last
            else min(capacity(dtype), tile_config.LEAST_ROOM * tile_config.ROOM_RATIO**position)
        )
        op = draw_update(frame, dtype)
        steps.append(partial(_update, carried=carry(frame, own, dtype, room, op), op=op))
    if product:
        total = accumulator(frame, product, product.room)
        steps.append(lambda body: accumulate(body, product, total))
    return steps


def _update(frame: Frame, carried: Carried, op: str = "") -> None:
    shape, dtype = shape_of(carried.element), carried.element.dtype
    fold = fold_into(frame, shape) if len(shape) < 2 and frame.choices.boolean() else None
    update(
        frame,
        carried,
        partial(folded, frame, fold, dtype) if fold else partial(compound, frame, shape, dtype),
        op,
    )


def _extras(frame: Frame, shape: Shape, dtype: DType) -> list[Step]:
    return [
        partial(_statement, shape=shape, dtype=dtype)
        for _ in range(frame.choices.pick(tile_config.EXTRA_STATEMENTS))
    ]


def _emit(frame: Frame, steps: Sequence[Step]) -> None:
    """Emit statements in order, with some runs of them under a guard."""
    while steps:
        count = frame.choices.integer(1, len(steps)) if frame.oddly(tile_config.GUARDS) else 0
        if count:
            split = frame.choices.integer(1, count) if frame.maybe(tile_config.ELSE) else count
            test, arms = condition(frame), []
            for arm in (steps[:split], steps[split:count]):
                inner = frame.nested()
                for step in arm:
                    step(inner)
                arms.append(closed(frame, inner))
            frame.emit(If(test, *arms))
        else:
            steps[0](frame)
        steps = steps[max(1, count) :]


def _statement(frame: Frame, shape: Shape, dtype: DType) -> None:
    is_irregular = frame.draft.on(tile_config.IRREGULAR)
    updatable = [carried for carried in frame.carried if not carried.is_reserved]
    needs = {"update": bool(updatable), "atomic": has_atomics(frame.profile)}

    def is_possible(kind: str) -> bool:
        return needs.get(kind, True) and (is_irregular or kind in tile_config.PLAIN_STATEMENTS)

    match frame.choose(tile_config.STATEMENTS, is_possible):
        case "store" if frame.carried and frame.choices.boolean():
            store(frame, frame.read(frame.choices.pick(frame.carried)))
        case "store":
            store(frame, compound(frame, shape, dtype, capacity(dtype)))
        case "load":
            frame.offer(load(frame, shape, dtype, tile_config.LEAST_ROOM // 8))
        case "staged":
            frame.offer(staged(frame, load(frame, shape, dtype, tile_config.LEAST_ROOM // 8)))
        case "update":
            _update(frame, frame.choices.pick(updatable))
        case "recurrence":
            _recurrence(frame, shape, dtype)
        case "atomic":
            update_parameter(frame, draw_atomic(frame), shape)


def _recurrence(frame: Frame, shape: Shape, dtype: DType) -> None:
    """Store a tile that a later trip loads, so that this load cannot be issued early."""
    *others, counter = frame.counters
    where, distance = (
        place(frame, shape, dtype, others, inside=True),
        frame.choices.pick(tile_config.DISTANCES),
    )
    size, half = counter.trip.high + 1 + distance, capacity(dtype) // 2
    old, new = (Placement((Span(counter.trip + ahead, None, size), *where.spans)) for ahead in (0, distance))
    buffer = new_input(frame.draft, dtype, old.buffer_shape, half).buffer
    added = value(frame, shape, dtype, half // counter.count)
    frame.emit(build.store(buffer[new.indices], buffer[old.indices] + added.expr))
