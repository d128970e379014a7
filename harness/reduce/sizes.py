"""Passes that shrink extents, buffers and inputs."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from tilefuzz.harness.reduce.edits import smaller, stretches
from tilefuzz.ir.case import Case, Cycle
from tilefuzz.ir.dtypes import Number
from tilefuzz.ir.expressions import Buffer, Const, Load, PaddedLoad
from tilefuzz.ir.resizing import resized, with_loop_extent
from tilefuzz.ir.statements import WARP, For, WarpOp, Write
from tilefuzz.ir.walk import Node, find, rewrite
from tilefuzz.oracles.expected import expect

SHORT_PERIODS = (3, 7)


def drop_runs(case: Case) -> Iterator[Case]:
    for run in case.inputs:
        yield replace(case, inputs=(run,))


def shrink_extents(case: Case) -> Iterator[Case]:
    """Shrink one extent wherever it occurs, since a loop, its axis and its buffers have to agree."""
    buffers = list(dict.fromkeys(find(case.kernel, Buffer)))
    stops = [int(loop.stop.value) for loop in find(case.kernel, For) if isinstance(loop.stop, Const)]
    has_warps = bool(find(case.kernel, WarpOp))
    for old in sorted({*stops, *(extent for buffer in buffers for extent in buffer.shape)}, reverse=True):
        for new in [WARP] * (has_warps and old > WARP) + smaller(old, least=1):
            yield with_loop_extent(case, old, new)


def drop_all_data(case: Case) -> Iterator[Case]:
    """Drop or shorten all buffers' inputs at once, and then drop all options.

    Where a try costs a slow compile, one that does the work of many is worth making first.
    """
    scalars = {scalar.name for scalar in case.kernel.scalars}
    yield replace(
        case, inputs=tuple({name: run[name] for name in run if name in scalars} for run in case.inputs)
    )
    yield replace(case, inputs=tuple({name: _shortened(run[name]) for name in run} for run in case.inputs))
    yield replace(case, options={})


def _shortened(given: Number | tuple[Number, ...]) -> Number | tuple[Number, ...]:
    return Cycle(given.pattern[: SHORT_PERIODS[-1]], len(given)) if isinstance(given, Cycle) else given


def trim_buffers(case: Case) -> Iterator[Case]:
    """Cut every parameter down, at once, to the corner that the runs touch."""
    runs, shapes = expect(case), {}
    for buffer in case.kernel.buffers:
        touched = np.any([run.read[buffer.name] | run.written[buffer.name] for run in runs], axis=0)
        shapes[buffer] = tuple(
            int(axis.max(initial=0)) + 1 for axis in touched.reshape(buffer.shape).nonzero()
        )
    yield resized(case, shapes)


def shrink_buffers(case: Case) -> Iterator[Case]:
    for buffer in dict.fromkeys(find(case.kernel, Buffer)):
        for axis, extent in enumerate(buffer.shape):
            if len(buffer.shape) > 1:
                yield without_axis(case, buffer, axis)
            for new in smaller(extent, least=1):
                yield resized(case, {buffer: (*buffer.shape[:axis], new, *buffer.shape[axis + 1 :])})


def without_axis(case: Case, buffer: Buffer, axis: int) -> Case:
    thin = replace(buffer, shape=(*buffer.shape[:axis], 1, *buffer.shape[axis + 1 :]))
    flat = replace(buffer, shape=buffer.shape[:axis] + buffer.shape[axis + 1 :])

    def edit(node: Node) -> Node:
        if isinstance(node, Load | PaddedLoad | Write) and node.buffer == flat:
            return replace(node, indices=node.indices[:axis] + node.indices[axis + 1 :])
        return flat if node == thin else node

    thinned = resized(case, {buffer: thin.shape})
    return replace(thinned, kernel=rewrite(thinned.kernel, edit))


def shrink_factors(case: Case) -> Iterator[Case]:
    for position, step in enumerate(case.schedule):
        if isinstance(factor := step.args[-1], int):
            for new in smaller(factor, least=1):
                changed = replace(step, args=(*step.args[:-1], new))
                yield replace(
                    case, schedule=(*case.schedule[:position], changed, *case.schedule[position + 1 :])
                )


def plain_inputs(case: Case) -> Iterator[Case]:
    """Leave a buffer to the default pattern, make its values alike, or shrink a scalar."""
    for position, run in enumerate(case.inputs):
        for name, value in run.items():
            if isinstance(value, tuple):
                tries = [{other: given for other, given in run.items() if other != name}]
                tries += [{**run, name: plain} for plain in plain_values(value)]
            else:
                tries = [{**run, name: new} for new in (smaller(value) if isinstance(value, int) else [1.0])]
            for new_run in tries:
                yield replace(case, inputs=(*case.inputs[:position], new_run, *case.inputs[position + 1 :]))


def plain_values(values: tuple[float, ...]) -> Iterator[tuple[float, ...]]:
    if isinstance(values, Cycle):
        yield from (Cycle(values.pattern[:length], len(values)) for length in SHORT_PERIODS)
        return
    yield from (Cycle(values[:length], len(values)) for length in SHORT_PERIODS if 2 * length < len(values))
    half = len(values) // 2
    # Fractions feed functions, and 0 lies outside the domain of many.
    for fill in (0, 1) if any(value % 1 for value in values) else (0,):
        yield (fill,) * len(values)
        yield (fill,) * half + values[half:]
        yield values[:half] + (fill,) * (len(values) - half)


def drop_plain_options(case: Case) -> Iterator[Case]:
    """Most of a drawn case's options say what holds anyway. One try can tell, where halving takes dozens."""
    others = {
        target: {
            key: value for key, value in own.items() if value is not False and value not in ("plain", "none")
        }
        for target, own in case.options.items()
    }
    yield replace(case, options={target: own for target, own in others.items() if own})


def drop_options(case: Case) -> Iterator[Case]:
    for target, own in case.options.items():
        for stretch in stretches(len(own)):
            dropped = list(own)[stretch]
            options = {**case.options, target: {key: own[key] for key in own if key not in dropped}}
            yield replace(case, options={name: kept for name, kept in options.items() if kept})
