"""`cache_read` and `cache_write`: give a block its own copy of the part of a buffer that it uses."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from tilefuzz.compiler.analysis import regions
from tilefuzz.compiler.analysis.accesses import Access, AccessAnalysis
from tilefuzz.compiler.analysis.constraints import feasible
from tilefuzz.compiler.analysis.cursors import Cursor, of_kind, rebuilt, with_siblings
from tilefuzz.compiler.analysis.dependence import pairs, precedes
from tilefuzz.compiler.analysis.inversion import exact_form
from tilefuzz.compiler.analysis.regions import Box, Window
from tilefuzz.compiler.errors import RefusedError, require
from tilefuzz.compiler.schedule.legality import span, still_independent
from tilefuzz.compiler.schedule.nests import sweep
from tilefuzz.ir.build import Names, all_of, loop, store
from tilefuzz.ir.dtypes import I32
from tilefuzz.ir.expressions import Buffer, Expr, Load, Scope, Var
from tilefuzz.ir.statements import Alloc, Axis, Block, Body, Stmt, Store
from tilefuzz.ir.walk import Node, rewrite
from tilefuzz.transforms.affine import expr_of
from tilefuzz.transforms.intervals import Interval


@dataclass(frozen=True)
class Cache:
    """`buffer` holds the box `box` of `original`. The block called `name` copies between them."""

    name: str
    original: Buffer
    buffer: Buffer
    box: Box

    def element(self, indices: Sequence[Expr]) -> Load:
        shifted = zip(indices, self.box, strict=True)
        return self.buffer[
            tuple(expr_of(exact_form(i) - axis.low, I32) if axis.low else i for i, axis in shifted)
        ]


class Caching:
    """One cache step. The copies go around the outermost statement of the block's scope that allows them."""

    def __init__(self, block: Cursor[Block], buffer: str, scope: Scope, writes: bool, names: Names) -> None:
        self._block, self._writes, self._names = block, writes, names
        self._analysis = AccessAnalysis(block.root)
        used = [access for access in self._analysis.inside(block) if access.buffer.name == buffer]
        self._served = [access for access in used if access.writes == writes]
        live = any(feasible(access.facts) for access in self._served)
        require(live, f"block {block.stmt.name!r} never {'writes' if writes else 'reads'} {buffer}")
        require(not any(access.is_bulk for access in used), f"{buffer} is used by a copy or an atomic")
        self._home = self._served[0].home
        outside = self._home.depth <= max(block.depth, 1) and all(
            access.home is self._home for access in used
        )
        require(outside, f"{buffer} is allocated inside block {block.stmt.name!r}")
        original, box = self._served[0].buffer, regions.region(self._served, block)
        shape = tuple(max(axis.size, 1) for axis in box)
        cached = Buffer(names.fresh(f"{buffer}_{scope}"), original.dtype, shape, scope)
        self.cache = Cache(names.fresh(f"{cached.name}_{'out' if writes else 'in'}"), original, cached, box)

    def body(self) -> Body:
        *outer, innermost = self._sites()
        for site in outer:
            try:
                return self._around(*site)
            except RefusedError:
                continue
        return self._around(*innermost)

    def _sites(self) -> list[tuple[Cursor[Stmt], Cursor[Stmt]]]:
        """The first and last of the statements that the cache could serve, from the outside in."""
        if not self._block.depth:
            return [(self._served[0].cursor.path[1], self._served[-1].cursor.path[1])]
        scope = of_kind(self._block.ancestors, Block)[-1]
        return [(cursor, cursor) for cursor in self._block.path[max(scope.depth + 1, self._home.depth) :]]

    def _around(self, first: Cursor[Stmt], last: Cursor[Stmt]) -> Body:
        site = span(first, last)
        nearby = [access for access in self._analysis.at(site) if access.shares_buffer(self._served[0])]
        before, redirected, after = (self._write_plan if self._writes else self._read_plan)(first, nearby)
        redirect = partial(_redirected, self.cache, {access.writes for access in redirected})
        if self._block.depth:
            block = self._block.stmt
            changed = replace(block, init=redirect(block.init), body=redirect(block.body))
            middle = rebuilt(first, {self._block: lambda _: (changed,)})
        else:
            middle = redirect(tuple(cursor.stmt for cursor in site))
        stmts = [cursor.stmt for cursor in first.siblings]
        stmts[first.index : last.index + 1] = (*before, *middle, *after)
        # At the top of its body, the cache is in scope wherever a later step moves the copy.
        body = with_siblings(first, (Alloc(self.cache.buffer), *stmts))
        return still_independent(body, [self.cache.original, self.cache.buffer])

    def _read_plan(self, first: Cursor[Stmt], nearby: Sequence[Access]) -> tuple[Body, list[Access], Body]:
        stale = self._feeds(nearby, self._served, first)
        require(not stale, f"{self.cache.original.name} may be written between the copy and the read")
        fill = self._copy(self.cache.name, regions.windows(self._served, first.depth - 1), inward=True)
        return fill, self._served, ()

    def _write_plan(self, first: Cursor[Stmt], nearby: Sequence[Access]) -> tuple[Body, list[Access], Body]:
        name = self.cache.original.name
        others = [access for access in nearby if not self._block.encloses(access.cursor)]
        disturbed = any(access.writes for access in others) or self._feeds(self._served, others, first)
        require(not disturbed, f"{name} is used outside the block before it would be written back")
        reads = [access for access in nearby if not access.writes and access not in others]
        if self._feeds(self._served, reads, first):
            needed = regions.region(reads, self._block)
            covered = all(map(Interval.within, needed, self.cache.box))
            require(covered, f"the block reads both what it writes of {name} and other parts")
        else:
            reads = []
            if filled := self._filled(first):
                return (), self._served, self._copy(self.cache.name, filled, inward=False)
        # The cache starts as a copy, so that writing it back keeps the elements that the block leaves alone.
        used = regions.windows(self._served + reads, first.depth - 1)
        fill = self._copy(self._names.fresh(f"{self.cache.buffer.name}_in"), used, inward=True)
        return fill, self._served + reads, self._copy(self.cache.name, used, inward=False)

    def _feeds(self, writers: Sequence[Access], readers: Sequence[Access], first: Cursor[Stmt]) -> bool:
        return any(precedes(self._analysis, pair, first.depth - 1) for pair in pairs(writers, readers))

    def _filled(self, first: Cursor[Stmt]) -> list[Window] | None:
        """Windows that hold all the writes, and that one of them is sure to fill."""
        for write in self._served:
            filled = regions.filled_windows(self._analysis, write, write.cursor.path[first.depth])
            if filled and all(regions.stays_within(other, filled) for other in self._served):
                return filled
        return None

    def _copy(self, name: str, windows: Sequence[Window], inward: bool) -> Body:
        cache = self.cache
        counters = [Var(self._names.fresh("ax")) for _ in windows]
        extents, values, guards = zip(*map(sweep, counters, windows, cache.box), strict=True)
        axes = tuple(map(Axis, [Var(self._names.fresh("v")) for _ in windows], cache.original.shape, values))
        indices = tuple(axis.var for axis in axes)
        far, near = cache.original[indices], cache.element(indices)
        where = all_of(condition for conditions in guards for condition in conditions)
        nest: Stmt = Block(name, axes, (store(near, far) if inward else store(far, near),), where)
        for counter, extent in reversed(list(zip(counters, extents, strict=True))):
            nest = loop(counter, extent, [nest])
        return (nest,)


def _redirected(cache: Cache, kinds: set[bool], body: Body) -> Body:
    """Send the writes, if `kinds` holds True, and the reads, if it holds False, to the cache."""

    def redirect(node: Node) -> Node:
        match node:
            case Load(cache.original, indices) if False in kinds:
                return cache.element(indices)
            case Store(cache.original, indices, value) if True in kinds:
                return store(cache.element(indices), value)
        return node

    return rewrite(body, redirect)
