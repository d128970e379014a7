"""Recognise what TileLang says at the level of tiles: copies between regions, and fragments."""

from collections.abc import Sequence

from tilefuzz.ir.build import Names, loop, window
from tilefuzz.ir.dtypes import I32
from tilefuzz.ir.expressions import Binary, Buffer, Cast, Const, Expr, Load, Var
from tilefuzz.ir.statements import Alloc, Body, For, Store
from tilefuzz.ir.walk import Node, buffers_read, buffers_written, children, find, substitute
from tilefuzz.targets.outside.accesses import accesses
from tilefuzz.targets.outside.loops import constant_trips, perfect_nest

STAGED_BYTES = 4096
COPY_LOOPS = ("range", "unrolled", "vectorized", "parallel")


def copied_regions(outer: For) -> tuple[Load, Load] | None:
    """The source and the destination, if the nest only copies one box to another, perhaps with a cast."""
    nest = perfect_nest(outer, COPY_LOOPS)
    match nest[-1].body:
        case (Store(target, into, Load(source, start) | Cast(_, Load(source, start))),) if source != target:
            regions = _region(source, start, nest), _region(target, into, nest)
            if regions[0] is not None and regions[1] is not None and outer.kind in COPY_LOOPS:
                return regions[0], regions[1]
    return None


def _region(buffer: Buffer, indices: Sequence[Expr], nest: Sequence[For]) -> Load | None:
    """Find the box that a nest's indices cover, if they cover one.

    `T.copy` pairs off the axes in order, so each loop in turn must slide along one of them.
    """
    waiting, variables = list(nest), {inner.var for inner in nest}
    axes: list[tuple[Expr, int | None]] = []
    for index in indices:
        start = _offset(index, waiting[0].var) if waiting else None
        if start is None:
            axes.append((index, None))
            continue
        sliding = waiting.pop(0)
        trips = constant_trips(sliding)
        if not trips or trips == 1 or (sliding.start, sliding.step) != (Const(0), Const(1)):
            return None
        axes.append((start, trips))
    fixed = all(variables.isdisjoint(find(start, Var)) and not buffers_read(start) for start, _ in axes)
    box = window(buffer, [start for start, _ in axes], [extent for _, extent in axes])
    return box if fixed and not waiting else None


def _offset(index: Expr, variable: Var) -> Expr | None:
    match index:
        case Var() if index == variable:
            return variable.like(0)
        case Binary("+", left, right) if variable in (left, right):
            return right if left == variable else left
    return None


def staged(body: Body, parameters: Sequence[Buffer], names: Names) -> Body:
    """Rewrite a body so that each small input is first copied into a tile, and then read from there."""
    inputs = buffers_read(body) - buffers_written(body)
    tiles = {
        buffer: Buffer(names.fresh(buffer.name), buffer.dtype, buffer.shape, "shared")
        for buffer in parameters
        if buffer in inputs and buffer.size * buffer.dtype.bytes <= STAGED_BYTES
    }
    copies: Body = ()
    for buffer, tile in tiles.items():
        indices = tuple(Var(names.fresh("c"), I32) for _ in buffer.shape)
        nest: Body = (Store(tile, indices, buffer[indices]),)
        for index, extent in reversed(list(zip(indices, buffer.shape, strict=True))):
            nest = (loop(index, extent, nest, "parallel"),)
        copies += (Alloc(tile), *nest)
    return copies + substitute(body, tiles)


def can_be_fragment(buffer: Buffer, body: Body) -> bool:
    """Tell whether `T.Parallel` loops alone touch the buffer, and only in ways that a layout can follow."""

    def fits(node: Node) -> bool:
        if isinstance(node, For) and node.kind == "parallel":
            return has_layout(buffer, perfect_nest(node, ("parallel",)))
        return node != buffer and all(map(fits, children(node)))

    return all(map(fits, body))


def has_layout(buffer: Buffer, nest: Sequence[For], *, in_order: bool = False) -> bool:
    """Tell whether all accesses of the nest index alike, each axis by a loop of its own of that extent.

    A store has an axis for every loop. A load may leave some out, which broadcasts it. With `in_order`, the
    axes follow the order of the loops. A tile's axis of extent 1 needs no loop.
    """
    own = [access for access in accesses(nest[0]) if access.buffer == buffer]
    if not own:
        return True
    indices = own[0].indices
    if indices is None or any(access.indices != indices for access in own):
        return False
    stored = any(access.writes for access in own)
    extents: dict[Expr, int | None] = {inner.var: constant_trips(inner) for inner in nest}
    if in_order and [index for index in indices if index in extents] != [v for v in extents if v in indices]:
        return False
    if buffer.scope == "tile":
        extents = {var: extent for var, extent in extents.items() if extent != 1 or var in indices}
    unit: dict[Expr, int] = {Const(0): 1} if buffer.scope == "tile" else {}
    follows = tuple(extents.pop(index, unit.get(index)) for index in indices) == buffer.shape
    return follows and all(extents.values()) and not (stored and extents)
