"""Hold each tile in a fragment or in shared memory.

A fragment is spread over the threads by a layout, which TileLang infers from the `T.Parallel` loops that
index it (src/op/parallel.cc). So a tile is shared if an access to it is one that no layout follows.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Literal

from tilefuzz.ir.build import Names, store, whole
from tilefuzz.ir.expressions import Buffer, Expr, Load, PaddedLoad, Reduce, Scan, Transpose
from tilefuzz.ir.statements import Alias, Alloc, Body, For, Stmt, StmtBase, Store, Write
from tilefuzz.ir.traits import body_fields
from tilefuzz.ir.walk import Node, buffers_written, find, header, map_children, substitute, walk
from tilefuzz.targets.outside.accesses import accesses
from tilefuzz.targets.outside.loops import perfect_nest
from tilefuzz.targets.tilelang.choices import EXPLICIT_COPIES, PLAIN
from tilefuzz.targets.tilelang.operations.forms import is_operation, is_whole
from tilefuzz.targets.tilelang.style import Style
from tilefuzz.targets.tilelang.tiles import has_layout

Storage = Literal["local", "shared", "fragment", "reducer", "var", "global"]


@dataclass
class Tiles:
    """What selection has learnt of the buffers whose scope is `tile`."""

    # The style of the statement for which each was made.
    styles: dict[Buffer, Style] = field(default_factory=dict)
    # `T.gemm` and `T.finalize_reducer` write only into fragments.
    accumulators: set[Buffer] = field(default_factory=set)
    # TileLang's examples hold these in shared memory: operands of products, and what a pipeline loads.
    usually_shared: set[Buffer] = field(default_factory=set)
    # The operator of each reducer, and the base of each result of `T.reshape`.
    reducers: dict[Buffer, str] = field(default_factory=dict)
    views: dict[Buffer, Buffer] = field(default_factory=dict)
    # For the result of each all-reduce, a local buffer for a thread's own part, and one for the total.
    partials: dict[Buffer, tuple[Buffer, Buffer]] = field(default_factory=dict)
    # The value that TileLang is to read outside a parameter, where that is not 0.
    pads: dict[Buffer, Expr] = field(default_factory=dict)

    def base(self, buffer: Buffer) -> Buffer:
        return self.views.get(buffer, buffer)


class Scopes:
    def __init__(self, tiles: Tiles, names: Names, threads: int) -> None:
        self._threads = threads
        self._tiles = tiles
        self._names = names
        self._shared: set[Buffer] = set()

    def storage(self, buffer: Buffer) -> Storage:
        """Give the scope of a tile, once `body` has seen all its accesses."""
        tiles = self._tiles
        if buffer in tiles.reducers:
            return "reducer"
        if buffer in tiles.accumulators:
            return "fragment"
        if buffer in self._shared:
            return "shared"
        style = tiles.styles[buffer]
        is_shared = buffer in tiles.usually_shared if style.scope == "plain" else style.scope == "shared"
        # These copies have shared memory on one side.
        is_shared = is_shared or (style.scope == "plain" and style.copy in EXPLICIT_COPIES)
        is_even = all(extent.bit_count() == 1 for extent in (*buffer.shape, self._threads))
        is_shared = is_shared or (style.even_fragments and not is_even)
        # A thread finds its elements of a fragment only in `T.Parallel`.
        is_shared = is_shared or style.vectors != PLAIN
        return "shared" if is_shared or "fragments" in style.without else "fragment"

    def body(self, body: Body) -> Body:
        """Note the tiles that have to be shared. An accumulator cannot be, so it is read from a copy."""
        return tuple(new for stmt in body for new in self._statement(stmt))

    def _statement(self, stmt: Stmt) -> Iterator[Stmt]:
        is_nest = isinstance(stmt, For) and stmt.kind in ("parallel", "threads")
        copies: dict[Buffer, Buffer] = {}
        for buffer in dict.fromkeys(self._in_nest(stmt) if is_nest else self._in_header(stmt)):
            if buffer in self._tiles.accumulators:
                copy = copies[buffer] = replace(buffer, name=self._names.fresh(buffer.name), scope="shared")
                yield from (Alloc(copy), store(whole(copy), whole(buffer)))
            else:
                self._shared.add(self._tiles.base(buffer))
        if is_nest:
            yield substitute(stmt, copies)
            return

        def in_header(child: Node) -> Node:
            return child if isinstance(child, StmtBase) else substitute(child, copies)

        stmt = map_children(stmt, in_header)
        bodies = {name: self.body(getattr(stmt, name)) for name in body_fields(stmt)}
        yield replace(stmt, **bodies)  # type: ignore[arg-type]

    def _in_header(self, stmt: Stmt) -> Iterator[Buffer]:
        """Yield the buffers that a statement outside `T.Parallel` cannot have as fragments."""
        if isinstance(stmt, Alloc | Alias):
            return
        for node in (stmt, *walk(header(stmt))):
            if isinstance(node, Load | PaddedLoad | Write) and not (is_operation(stmt) and is_whole(node)):
                yield node.buffer
        # See `transpose` in tilelang/language/copy_op.py, and src/backend/common/op/scan.h.
        match stmt:
            case Store(target, _, Transpose(Load(source))):
                yield from (source, target)
            case Store(target, _, Reduce(_, Load(source))) if target in self._tiles.partials:
                yield from (source, target)
            case Store(target, _, Scan()):
                yield target

    def _in_nest(self, outer: Stmt) -> Iterator[Buffer]:
        """Yield the tiles whose accesses in a nest no layout follows."""
        assert isinstance(outer, For)
        nest = perfect_nest(outer, ("parallel",))
        written = buffers_written(outer) - {alloc.buffer for alloc in find(outer, Alloc)}
        for buffer in (access.buffer for access in accesses(outer)):
            if buffer.scope != "tile" or buffer in self._tiles.reducers:
                continue
            may_permute = self._tiles.styles[self._tiles.base(buffer)].scope == "fragment"
            follows = outer.kind == "parallel" and has_layout(buffer, nest, in_order=not may_permute)
            # Each thread that has a copy of an element runs the iteration, which may then write nothing
            # else: "cannot have both fragment and shared store buffers" in src/op/parallel.cc.
            if not follows or (buffer in written and len(written) > 1):
                yield buffer
