"""Passes for tiles and atomics. A try may cost a second of compiling, so each makes few, and bold ones."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from tilefuzz.harness.reduce.edits import Replacement, edited, with_parameter
from tilefuzz.ir.build import Names, convert, store, whole, window
from tilefuzz.ir.case import Case
from tilefuzz.ir.dtypes import BOOL
from tilefuzz.ir.expressions import (
    TRUE,
    Buffer,
    Dot,
    Expr,
    ExprBase,
    Load,
    PaddedLoad,
    Reduce,
    Scan,
    Slice,
    Sort,
    Var,
)
from tilefuzz.ir.resizing import resized, with_tile_extent
from tilefuzz.ir.shapes import has_tiles, shape_of, works_on_tiles
from tilefuzz.ir.statements import Atomic, ClippedStore, For, Kernel, Let, Stmt, StmtBase, Store
from tilefuzz.ir.traits import body_fields, lasting_declarations, reads, writes
from tilefuzz.ir.walk import (
    Node,
    buffers_written,
    children,
    expressions,
    find,
    header,
    names,
    rewrite,
    statements,
    walk,
)

# The least extent that tensor cores take.
PRODUCT_EXTENT = 16


def is_tile(node: Node) -> bool:
    return isinstance(node, ExprBase) and not isinstance(node, Slice) and bool(shape_of(node))


def feeding(kernel: Kernel, outputs: set[Buffer]) -> Kernel:
    """Keep only the statements that these buffers depend on."""
    needed: set[Node] = set(outputs)

    def is_needed(node: Node) -> bool:
        made = (*writes(node), *lasting_declarations(node)) if isinstance(node, StmtBase) else ()
        if isinstance(node, StmtBase) and not made:
            return any(map(is_needed, children(node))) or not body_fields(node)
        return not needed.isdisjoint(made)

    size = 0
    while size < len(needed):
        size = len(needed)
        for stmt in filter(is_needed, list(statements(kernel.body))):
            needed.update(node for node in walk(header(stmt)) if isinstance(node, Buffer | Var))
    return rewrite(kernel, lambda node: node if not isinstance(node, Stmt) or is_needed(node) else ())


def keep_one_output(case: Case) -> Iterator[Case]:
    if has_tiles(case.kernel):
        written = buffers_written(case.kernel)
        for output in (buffer for buffer in case.kernel.buffers if buffer in written):
            yield replace(case, kernel=feeding(case.kernel, {output}))


def store_early(case: Case) -> Iterator[Case]:
    """Make a tile on the way the only output, so that all that comes after it can go."""
    name = Names(names(case.kernel)).fresh("Out")
    for stmt in filter(works_on_tiles, statements(case.kernel.body)):
        for value in dict.fromkeys(filter(_is_milestone, expressions(header(stmt)))):
            output = Buffer(name, value.dtype, shape_of(value))
            early = (store(whole(output), value), stmt)
            body = rewrite(case.kernel.body, lambda node: early if node == stmt else node)  # noqa: B023
            yield replace(case, kernel=feeding(Kernel((*case.kernel.params, output), body), {output}))


def _is_milestone(expr: Expr) -> bool:
    """Tell whether a compiler has much to do for this tile, or has kept it in a buffer of its own."""
    is_temporary = isinstance(expr, Load) and expr.buffer.scope != "param"
    return is_tile(expr) and (is_temporary or isinstance(expr, Dot | Reduce | Scan | Sort))


def inline_all(case: Case) -> Iterator[Case]:
    """Inline at once all bindings that are used once, which seldom changes what a compiler sees."""
    if has_tiles(case.kernel):
        uses = Counter(var.name for var in find(case.kernel.body, Var))
        values: dict[Node, Expr] = {}

        def edit(node: Node) -> Replacement:
            if isinstance(node, Let) and uses[node.var.name] == 2:
                values[node.var] = node.value
                return ()
            return values.get(node, node) if isinstance(node, Var) else node

        yield replace(case, kernel=rewrite(case.kernel, edit))


def prune_tiles(case: Case) -> Iterator[Case]:
    """Replace a tile by one of its operands, or by a new parameter."""
    name = Names(names(case.kernel)).fresh("In")

    def edit(node: Node) -> Iterator[Replacement]:
        if not isinstance(node, ExprBase) or not is_tile(node) or isinstance(node, Var):
            return
        shape, is_mask = shape_of(node), node.dtype is BOOL
        if is_mask:
            yield TRUE
        operands = [] if reads(node) else [each for each in children(node) if isinstance(each, ExprBase)]
        for operand in dict.fromkeys(operands):
            if shape_of(operand) == shape and (operand.dtype is BOOL) == is_mask:
                yield convert(operand, node.dtype)
        yield whole(Buffer(name, node.dtype, shape))

    for candidate in edited(case, edit) if has_tiles(case.kernel) else ():
        new = [buffer for buffer in find(candidate.kernel.body, Buffer) if buffer.name == name]
        yield with_parameter(candidate, new[0]) if new else candidate


def plain_tile_operations(case: Case) -> Iterator[Case]:
    """Take away an access's mask or its clipping, a product's addend, a direction, or a loop's stages."""

    def edit(node: Node) -> Iterator[Replacement]:
        match node:
            case PaddedLoad(buffer, indices, _, where):
                yield Load(buffer, indices)
                yield from [replace(node, where=TRUE)] * (where != TRUE)
            case ClippedStore(buffer, indices, value, where):
                yield Store(buffer, indices, value)
                yield from [replace(node, where=TRUE)] * (where != TRUE)
            case Atomic(_, buffer, indices, value):
                yield Store(buffer, indices, value)
                yield from (replace(node, where=TRUE), replace(node, clips=False), replace(node, old=None))
                yield replace(node, op="add", expected=None)
            case For(stages=int() as stages):
                yield from (replace(node, stages=fewer) for fewer in (None, 2) if (fewer or 0) <= stages)
            case Dot():
                yield replace(node, addend=None)
            case Reduce():
                yield from [replace(node, op="+")] * (node.dtype is node.value.dtype)
            case Scan():
                yield from (replace(node, reverse=False), replace(node, op="+"))
            case Sort():
                yield replace(node, descending=False)

    return edited(case, edit)


def drop_edges(case: Case) -> Iterator[Case]:
    """Start every slice at 0, and give each parameter just the extents of its slices, all at once."""
    shapes: dict[Buffer, tuple[int, ...]] = {}

    def edit(node: Node) -> Node:
        if not isinstance(node, Load | PaddedLoad | Store | ClippedStore) or node.buffer.scope != "param":
            return node
        if any(shape_of(index) and not isinstance(index, Slice) for index in node.indices):
            return node
        extents = [index.extent if isinstance(index, Slice) else None for index in node.indices]
        known = shapes.get(node.buffer, (1,) * len(extents))
        shapes[node.buffer] = tuple(max(old, extent or 1) for old, extent in zip(known, extents, strict=True))
        corner = window(node.buffer, [0] * len(extents), extents)
        return corner if isinstance(node, ExprBase) else store(corner, node.value)

    if has_tiles(case.kernel):
        yield resized(replace(case, kernel=rewrite(case.kernel, edit)), shapes)


def shrink_tiles(case: Case) -> Iterator[Case]:
    """Shrink one extent in all the tiles and buffers that have it."""
    tiles = [shape_of(node) for node in expressions(case.kernel) if is_tile(node)]
    for old in sorted({extent for shape in tiles for extent in shape}, reverse=True):
        for new in dict.fromkeys(n for n in (2, PRODUCT_EXTENT, old // 2) if 1 < n < old):
            yield with_tile_extent(case, old, new)
