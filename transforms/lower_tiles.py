"""Turn each statement on tiles into `parallel` loops over elements. What is left is a scalar source kernel.

Its loops have no `stages`, and its atomics no `where` and no `clip`. An old value is stored at once.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import assert_never

from tilefuzz.ir.build import Names, all_of, bind, convert, loop, store, whole
from tilefuzz.ir.control import variable
from tilefuzz.ir.dtypes import I32, DType
from tilefuzz.ir.expressions import (
    TRUE,
    Binary,
    Bitcast,
    Buffer,
    Cast,
    Const,
    Dot,
    Expr,
    Load,
    Math,
    Reduce,
    Reshape,
    Scan,
    Select,
    Shape,
    Slice,
    Sort,
    Var,
)
from tilefuzz.ir.shapes import has_tiles, region_shape, shape_of, with_extent, works_on_tiles
from tilefuzz.ir.statements import (
    Alloc,
    Atomic,
    Body,
    ClippedStore,
    For,
    Kernel,
    Let,
    Stmt,
    StmtBase,
    Store,
    While,
    Write,
)
from tilefuzz.ir.traits import body_fields
from tilefuzz.ir.walk import (
    N,
    Node,
    buffers_read,
    find,
    header,
    map_children,
    operands,
    rewrite,
    statements,
    substitute,
)
from tilefuzz.transforms.bodies import guarded, unused_names
from tilefuzz.transforms.lower_control import with_test_inside
from tilefuzz.transforms.tile_elements import ZERO, Collective, Elements, Point, inside, with_coordinate

# Gives the statements for one point of a nest.
Filler = Callable[[Elements, Point], Iterable[Stmt]]


def lower_tiles(kernel: Kernel) -> Kernel:
    if not (has_tiles(kernel.body) or any(map(is_compound_atomic, statements(kernel.body)))):
        return kernel
    tiles = {
        buffer: replace(buffer, scope="local") for buffer in find(kernel, Buffer) if buffer.scope == "tile"
    }
    return replace(kernel, body=Lowering(unused_names(kernel)).body(substitute(kernel.body, tiles)))


def is_compound_atomic(stmt: Stmt) -> bool:
    return isinstance(stmt, Atomic) and (stmt.clips or stmt.where != TRUE or stmt.old is not None)


def reads_other_elements(stmt: Write) -> bool:
    """Tell whether a statement may read, for one element, another one that it writes."""
    own = Load(stmt.buffer, stmt.indices)

    def reads_others(node: Node) -> bool:
        if node == own and not isinstance(stmt, Atomic):
            return False
        if isinstance(node, Binary | Cast | Bitcast | Math):
            return any(map(reads_others, operands(node)))
        return stmt.buffer in buffers_read(node)

    return any(map(reads_others, header(stmt)))


class Lowering:
    def __init__(self, names: Names) -> None:
        self.names = names
        self.lowered: list[Stmt] = []
        # What holds each variable that is a tile, or the old value of an atomic.
        self.homes: dict[Var, Expr] = {}

    def body(self, body: Body) -> Body:
        outer = self.lowered, self.homes
        self.lowered, self.homes = [], dict(self.homes)
        for stmt in body:
            self.statement(stmt)
        lowered, (self.lowered, self.homes) = self.lowered, outer
        return tuple(lowered)

    def statement(self, stmt: Stmt) -> None:
        on_tiles = works_on_tiles(stmt)
        if isinstance(stmt, Let) and stmt.var.shape:
            value = self.simple(stmt.value)
            is_fresh = isinstance(stmt.value, Collective)
            self.homes[stmt.var] = value if is_fresh else self.kept(value, stmt.var.name + "_tile")
            return
        if isinstance(stmt, While) and on_tiles:
            # The condition takes statements, which have to run before each trip.
            running, declaration = variable(self.names.fresh("running"), TRUE)
            self.lowered += declaration
            self.statement(with_test_inside(stmt, running))
            return
        stmt = map_children(stmt, self.simple_header)
        if isinstance(stmt, Store | ClippedStore | Atomic) and (on_tiles or is_compound_atomic(stmt)):
            self.write(stmt)
            return
        if on_tiles:
            stmt = map_children(stmt, self.scalar)
        changes = {name: self.body(getattr(stmt, name)) for name in body_fields(stmt)}
        stmt = replace(stmt, **changes)  # type: ignore[arg-type]
        self.lowered.append(replace(stmt, stages=None) if isinstance(stmt, For) else stmt)

    def scalar(self, node: Node) -> Node:
        if isinstance(node, Expr):
            return self.elements(self.lowered).at(node, ())
        return node if isinstance(node, StmtBase) else map_children(node, self.scalar)

    def simple_header(self, child: Node) -> Node:
        return child if isinstance(child, StmtBase) else self.simple(child)

    def simple(self, node: N) -> N:
        """Compute each `Collective` in a node beforehand, and load it and each tile variable from memory."""

        def visit(inner: Node) -> Node:
            if isinstance(inner, Var):
                return self.homes.get(inner, inner)
            return self.collective(inner) if isinstance(inner, Collective) else inner

        return rewrite(node, visit)

    def temporary(self, hint: str, dtype: DType, shape: Shape) -> Load:
        buffer = Buffer(self.names.fresh(hint), dtype, shape or (1,), "local")
        self.lowered.append(Alloc(buffer))
        return whole(buffer) if shape else buffer[0]

    def kept(self, value: Expr, hint: str) -> Load:
        """Compute a value into a new temporary."""
        home = self.temporary(hint, value.dtype, shape_of(value))
        self.write(store(home, value))
        return home

    def nest(self, shape: Shape, fill: Filler) -> None:
        point = tuple(Var(self.names.fresh("e")) if extent > 1 else ZERO for extent in shape)
        body = self.filled(fill, point)
        for var, extent in reversed(list(zip(point, shape, strict=True))):
            body = (loop(var, extent, body, "parallel"),) if isinstance(var, Var) else body
        self.lowered += body

    def elements(self, body: list[Stmt]) -> Elements:
        """Give index formulas that bind their coordinates at the end of a body."""

        def named(coordinate: Expr) -> Expr:
            if isinstance(coordinate, Const | Var):
                return coordinate
            body.append(binding := bind(self.names.fresh("at"), coordinate))
            return binding.var

        return Elements(named)

    def filled(self, fill: Filler, point: Point) -> Body:
        body: list[Stmt] = []
        for stmt in fill(self.elements(body), point):
            body.append(stmt)
        return tuple(body)

    def steps(self, start: int, stop: int, fill: Callable[[Elements, Expr], Iterable[Stmt]]) -> Body:
        """Build an ordered loop, unless it would have no trips."""
        k = Var(self.names.fresh("k"))
        body = self.filled(lambda elements, _: fill(elements, k), ())
        return (For(k, Const(start), Const(stop), Const(1), "range", body),) if start < stop else ()

    def write(self, stmt: Write) -> None:
        shape = region_shape(stmt.indices)
        if shape and reads_other_elements(stmt):
            stmt = map_children(stmt, lambda operand: self.apart_from(stmt.buffer, operand))
        home = None
        if isinstance(stmt, Atomic) and (old := stmt.old) is not None:
            home = self.homes[old] = self.temporary(old.name + "_tile", old.dtype, shape)
        self.nest(shape, lambda elements, point: self.written_element(stmt, home, elements, point))

    def apart_from(self, buffer: Buffer, operand: Node) -> Node:
        """Compute an operand first if it reads the buffer. A cast stays with the store, as it may round."""
        if not isinstance(operand, Expr) or buffer not in buffers_read(operand):
            return operand
        if isinstance(operand, Cast | Slice):
            return map_children(operand, lambda inner: self.apart_from(buffer, inner))
        return self.kept(operand, "before")

    def written_element(self, stmt: Write, home: Load | None, elements: Elements, point: Point) -> Body:
        indices, value = elements.indices(stmt.indices, point), elements.at(stmt.value, point)
        if isinstance(stmt, Store):
            return (Store(stmt.buffer, indices, value),)
        clips = isinstance(stmt, ClippedStore) or stmt.clips
        enabled = [all_of([elements.at(stmt.where, point), *(inside(stmt.buffer, indices) if clips else ())])]
        if isinstance(stmt, ClippedStore):
            return guarded(enabled, [Store(stmt.buffer, indices, value)])
        expected = None if stmt.expected is None else elements.at(stmt.expected, point)
        update = Atomic(stmt.op, stmt.buffer, indices, value, expected)
        if home is None:
            return guarded(enabled, [update])
        old, slot = Var(self.names.fresh("old"), home.dtype), element_of(home, point)
        cleared = () if enabled == [TRUE] else (store(slot, 0),)
        return (*cleared, *guarded(enabled, [replace(update, old=old), store(slot, old)]))

    def collective(self, expr: Collective) -> Load:
        result = self.temporary(type(expr).__name__.lower(), expr.dtype, shape := shape_of(expr))
        match expr:
            case Dot():
                self.nest(shape, partial(self.product, expr, result))
            case Reduce(op, value, None):
                flat = Reduce(op, Reshape(value, (math.prod(shape_of(value)),)), 0)
                self.nest(shape, partial(self.reduction, flat, result))
            case Reduce():
                self.nest(shape, partial(self.reduction, expr, result))
            case Scan():
                self.nest(with_extent(shape, expr.axis, 1), partial(self.scan, expr, result))
            case Sort():
                self.nest(
                    shape, partial(self.sort, replace(expr, value=self.kept(expr.value, "keys")), result)
                )
            case _:
                assert_never(expr)
        return result

    def product(self, expr: Dot, result: Load, elements: Elements, point: Point) -> Iterator[Stmt]:
        total, (*batch, row, column) = element_of(result, point), point

        def step(inner: Elements, k: Expr) -> Body:
            a, b = inner.at(expr.left, (*batch, row, k)), inner.at(expr.right, (*batch, k, column))
            return (store(total, total + convert(a, expr.dtype) * convert(b, expr.dtype)),)

        yield store(total, 0 if expr.addend is None else elements.at(expr.addend, point))
        yield from self.steps(0, shape_of(expr.left)[-1], step)

    def reduction(self, expr: Reduce, result: Load, elements: Elements, point: Point) -> Iterator[Stmt]:
        total, axis, op = element_of(result, point), expr.axis or 0, expr.op

        def term(inner: Elements, k: Expr) -> Expr:
            return inner.at(expr.value, (*point[:axis], k, *point[axis:]))

        def step(inner: Elements, k: Expr) -> Body:
            if op == "argmin" or op == "argmax":
                new, best = term(inner, k), term(inner, total)
                return (store(total, Select(new < best if op == "argmin" else new > best, k, total)),)
            return (store(total, Binary(op, total, term(inner, k))),)

        yield store(total, 0 if op in ("argmin", "argmax") else term(elements, ZERO))
        yield from self.steps(1, shape_of(expr.value)[axis], step)

    def scan(self, expr: Scan, result: Load, elements: Elements, point: Point) -> Iterator[Stmt]:
        extent = shape_of(expr)[expr.axis]

        def nth(k: Expr) -> Point:
            return with_coordinate(point, expr.axis, extent - 1 - k if expr.reverse else k)

        def step(inner: Elements, k: Expr) -> Body:
            combined = Binary(expr.op, element_of(result, nth(k - 1)), inner.at(expr.value, nth(k)))
            return (store(element_of(result, nth(k)), combined),)

        yield store(element_of(result, nth(ZERO)), elements.at(expr.value, nth(ZERO)))
        yield from self.steps(1, extent, step)

    def sort(self, expr: Sort, result: Load, elements: Elements, point: Point) -> Iterator[Stmt]:
        """Move each element to its rank, which is the number of those that belong before it."""
        rank, own = Buffer(self.names.fresh("rank"), I32, (1,), "local"), elements.at(expr.value, point)

        def step(inner: Elements, k: Expr) -> Body:
            other = inner.at(expr.value, with_coordinate(point, expr.axis, k))
            is_tied = other.equals(own) & (k < point[expr.axis])
            is_before = (other > own if expr.descending else other < own) | is_tied
            return (store(rank[0], rank[0] + Cast(I32, is_before)),)

        yield from (Alloc(rank), store(rank[0], 0), *self.steps(0, shape_of(expr)[expr.axis], step))
        yield store(element_of(result, with_coordinate(point, expr.axis, rank[0])), own)


def element_of(temporary: Load, point: Point) -> Load:
    return Load(temporary.buffer, point or (ZERO,))
