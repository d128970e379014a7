"""Give a case other extents. The result may be ill-shaped or invalid, and the caller has to check."""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from tilefuzz.ir.case import Case, CaseError, Cycle
from tilefuzz.ir.expressions import (
    Arange,
    Broadcast,
    Buffer,
    Const,
    Load,
    PaddedLoad,
    Reshape,
    Shape,
    Slice,
    Var,
    const,
)
from tilefuzz.ir.shapes import shape_of, with_extent
from tilefuzz.ir.statements import Axis, Write
from tilefuzz.ir.walk import Node, find, rewrite, substitute, walk


def resized(case: Case, shapes: Mapping[Buffer, tuple[int, ...]]) -> Case:
    """Give buffers new shapes. Each keeps the corner of its inputs that fits, or else repeats them."""
    inputs = [dict(run) for run in case.inputs]
    for buffer, shape in shapes.items():
        for run in inputs:
            if isinstance(given := run.get(buffer.name), Cycle) or (given and _grows(buffer, shape)):
                assert isinstance(given, tuple)
                run[buffer.name] = Cycle(
                    given.pattern if isinstance(given, Cycle) else given, math.prod(shape)
                )
            elif given:
                values = np.array(run[buffer.name], object).reshape(buffer.shape)
                run[buffer.name] = tuple(values[tuple(map(slice, shape))].flat)
    kernel = substitute(
        case.kernel, {buffer: replace(buffer, shape=shape) for buffer, shape in shapes.items()}
    )
    return replace(case, kernel=kernel, inputs=tuple(inputs))


def _grows(buffer: Buffer, shape: tuple[int, ...]) -> bool:
    return any(new > old for new, old in zip(shape, buffer.shape, strict=True))


def with_loop_extent(case: Case, old: int, new: int) -> Case:
    """Change one extent wherever it occurs, since a loop, its axis and its buffers have to agree."""
    case = resized(case, _buffer_shapes(case, old, new))
    return replace(case, kernel=rewrite(case.kernel, partial(_scalar_node, old=old, new=new)))


def with_tile_extent(case: Case, old: int, new: int) -> Case:
    """Change one extent in all the tiles and buffers that have it. Parameters grow with their slices."""
    shapes = _buffer_shapes(case, old, new)
    for node in walk(case.kernel) if new > old else ():
        if isinstance(node, Load | PaddedLoad | Write) and node.buffer.scope == "param":
            for axis, index in enumerate(node.indices):
                if isinstance(index, Slice) and index.extent == old:
                    scaled = -(-node.buffer.shape[axis] * new // old)
                    shapes[node.buffer] = with_extent(shapes[node.buffer], axis, scaled)
    case = resized(case, shapes)
    return replace(case, kernel=rewrite(case.kernel, partial(_tile_node, old=old, new=new)))


def _buffer_shapes(case: Case, old: int, new: int) -> dict[Buffer, Shape]:
    return {buffer: _replaced(buffer.shape, old, new) for buffer in find(case.kernel, Buffer)}


def _replaced(shape: Shape, old: int, new: int) -> Shape:
    return tuple(new if extent == old else extent for extent in shape)


def _scalar_node(node: Node, old: int, new: int) -> Node:
    match node:
        case Axis(extent=extent) if extent == old:
            return replace(node, extent=new)
        # A reversed index counts down from the extent less one.
        case Const(value, dtype) if dtype.is_integer and value > 1 and value in (old, old - 1):
            return const(value - old + new, dtype)
    return node


def _tile_node(node: Node, old: int, new: int) -> Node:
    match node:
        case Slice() | Arange() if node.extent == old:
            return replace(node, extent=new)
        case Broadcast() | Var():
            return replace(node, shape=_replaced(node.shape, old, new))
        case Reshape(value, shape) if shape:
            # Its largest axis takes up the difference.
            changed, largest = _replaced(shape, old, new), shape.index(max(shape))
            with suppress(CaseError):
                extent = math.prod(shape_of(value)) * changed[largest] // math.prod(changed)
                return replace(node, shape=with_extent(changed, largest, extent))
    return _scalar_node(node, old, new)
