"""Steps from one tile of about unit size to another: activations, masks and normalisations."""

import math
from dataclasses import replace
from functools import partial

from tilefuzz.generators import fused_config
from tilefuzz.generators.grammar.fused.accesses import load, store
from tilefuzz.generators.grammar.fused.reals import (
    Real,
    applied,
    combined,
    exponential,
    greatest,
    loosened,
    named,
    number,
    quotient,
    spread,
    total,
)
from tilefuzz.generators.grammar.terms import widened
from tilefuzz.generators.grammar.tiles.conditions import mask
from tilefuzz.generators.grammar.tiles.frame import Frame
from tilefuzz.generators.grammar.tiles.tile import positions
from tilefuzz.ir.expressions import Compare, Math, Scan, Select

# The functions that each activation needs, beside those of the whole family.
NEEDS = {"sigmoid": "sigmoid", "silu": "sigmoid", "gelu": "erf", "gelu-tanh": "tanh", "soft-cap": "tanh"}


def activated(frame: Frame, value: Real) -> Real:
    both, dtype = partial(combined, frame), value.dtype
    x = named(frame, value, "x")
    match frame.choose(fused_config.ACTIVATIONS, lambda name: frame.has(NEEDS.get(name, "exp"), dtype)):
        case "sigmoid":
            return applied("sigmoid", x)
        case "silu":
            return both("*", x, applied("sigmoid", x))
        case "gelu":
            gate = applied("erf", applied("divide", x, number(math.sqrt(2), dtype)))
            return both("*", both("*", x, 0.5), both("+", gate, 1))
        case "gelu-tanh":
            gate = applied("tanh", applied("divide", x, number(math.sqrt(math.pi / 2), dtype)))
            return both("*", both("*", x, 0.5), both("+", gate, 1))
        case "softplus":
            return applied("log", both("+", exponential(frame, x), 1))
        case "soft-cap":
            return both("*", applied("tanh", both("*", x, 0.5)), 2)
    return both("max", x, applied("divide", x, number(3, dtype)))


def biased(frame: Frame, value: Real) -> Real:
    """Perhaps scale by a vector, and perhaps add a vector or a tile."""
    for op in ("*", "+"):
        if frame.maybe(fused_config.BIASES):
            axis = frame.choices.pick((0, 1, None) if op == "+" else (0, 1))
            shape = value.shape if axis is None else value.shape[1 - axis : 2 - axis]
            other = load(frame, shape, value.dtype)
            value = combined(frame, op, value, other if axis is None else spread(other, axis))
    return value


def masked(frame: Frame, scores: Real) -> Real:
    """Perhaps take some scores out of a softmax. In a loop over tiles, a causal mask moves with the trips."""
    fill = number(fused_config.MASKED, scores.dtype)
    # What is taken from the scores is a score or the fill, and the difference must not round.
    if not replace(scores, bound=4 * (scores.bound + fill.bound)).fits(scores.dtype.precision - 1):
        scores = loosened(frame, scores)
    if not frame.maybe(fused_config.MASKED_SCORES):
        return scores
    shape, form = scores.shape, frame.choices.weighted(fused_config.MASKS)
    row, column = positions(shape, 0), positions(shape, 1)
    for counter in frame.counters[-1:]:
        row, column = (row, counter.times(shape[1]) + column) if counter.is_ordered else (row, column)
    if form == "any":
        enabled = mask(frame, shape)
    else:
        ahead = frame.choices.integer(1, max(1, column.high // 2))
        enabled = Compare("<=", *(term.expr for term in widened(column, row + ahead)))
        if form == "window":
            enabled &= Compare(">=", *(term.expr for term in widened(column + 2, row % 4)))
    return Real(Select(enabled, scores.expr, fill.expr), scores.bound + fill.bound, scores.unit)


def kept(frame: Frame, statistic: Real, hint: str) -> Real:
    """Name a statistic, and perhaps store it too, as a backward pass would need."""
    statistic = named(frame, statistic, hint)
    if frame.maybe(fused_config.STATISTICS):
        store(frame, statistic)
    return statistic


def over_root(frame: Frame, value: Real, square: Real, axis: int) -> Real:
    """Divide by the root of a statistic, which an epsilon keeps away from 0."""
    square = combined(frame, "+", square, frame.choices.pick(fused_config.EPSILONS))
    if frame.choices.boolean():
        return combined(frame, "*", value, spread(applied("rsqrt", square), axis))
    return quotient(frame, value, spread(applied("sqrt", square), axis))


def mean(frame: Frame, value: Real, axis: int) -> Real:
    return applied("divide", total(frame, value, axis), number(value.shape[axis], value.dtype))


def normalised(frame: Frame, value: Real, axis: int) -> Real:
    both, dtype = partial(combined, frame), value.dtype
    needs = {"l1": "abs", "running": "cumsum"}
    kind = frame.choose(fused_config.NORMALISATIONS, lambda name: frame.has(needs.get(name, "exp"), dtype))
    if kind in ("softmax", "log-softmax", "running"):
        return _softmax(frame, value, axis, kind)
    x = named(frame, value, "x")
    if kind == "l1":
        norm = both("+", total(frame, x.moved(Math("abs", (x.expr,))), axis), max(fused_config.EPSILONS))
        return quotient(frame, x, spread(kept(frame, norm, "norm"), axis))
    if kind == "layer":
        x = named(frame, both("-", x, spread(kept(frame, mean(frame, x, axis), "mean"), axis)), "centred")
    squares = both("*", x, x)
    square = total(frame, squares, axis) if kind == "l2" else mean(frame, squares, axis)
    return over_root(frame, x, kept(frame, square, "variance"), axis)


def _softmax(frame: Frame, value: Real, axis: int, kind: str) -> Real:
    scores = named(frame, masked(frame, value) if kind != "log-softmax" and axis else value, "scores")
    shifted = named(frame, combined(frame, "-", scores, spread(greatest(scores, axis), axis)), "shifted")
    weights = named(frame, exponential(frame, shifted), "weights")
    norm = spread(kept(frame, total(frame, weights, axis), "norm"), axis)
    if kind == "log-softmax":
        return combined(frame, "-", shifted, applied("log", norm))
    return quotient(frame, Real(Scan("+", weights.expr, axis)) if kind == "running" else weights, norm)


def inexact(frame: Frame, value: Real) -> Real:
    return loosened(frame, value) if value.unit else value
