"""Cursors, which are statements together with where they stand in a kernel, and edits at cursors."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, Generic, TypeVar, cast

from tilefuzz.ir.schedules import ROOT
from tilefuzz.ir.statements import Block, Body, For, Stmt
from tilefuzz.ir.traits import body_fields
from tilefuzz.ir.walk import names
from tilefuzz.transforms.intervals import Interval, interval_of

S = TypeVar("S", bound=Stmt, covariant=True)
T = TypeVar("T", bound=Stmt)


class Cursor(Generic[S]):
    """`stmt` is `siblings[index]`. `ancestors` run from the root, a block around the whole kernel."""

    def __init__(self, stmt: S, ancestors: tuple[Cursor[Stmt], ...], siblings: list[Cursor[Stmt]]) -> None:
        self.stmt = stmt
        self.ancestors = ancestors
        self.depth = len(ancestors)
        self.siblings = siblings
        self.index = len(siblings)
        siblings.append(self)
        self.bodies: dict[str, list[Cursor[Stmt]]] = {name: [] for name in body_fields(stmt)}
        for name, cursors in self.bodies.items():
            for inner in getattr(stmt, name):
                Cursor(inner, self.path, cursors)

    @property
    def path(self) -> tuple[Cursor[Stmt], ...]:
        return (*self.ancestors, self)

    @property
    def parent(self) -> Cursor[Stmt]:
        return self.ancestors[-1]

    @property
    def root(self) -> Cursor[Stmt]:
        return self.path[0]

    def encloses(self, other: Cursor[Stmt]) -> bool:
        return other.depth > self.depth and other.ancestors[self.depth] is self

    def sibling_around(self, other: Cursor[Stmt]) -> Cursor[Stmt] | None:
        """The statement of this one's body that is or encloses `other`."""
        return next((cursor for cursor in other.path if cursor.siblings is self.siblings), None)

    def walk(self) -> Iterator[Cursor[Stmt]]:
        yield self
        for cursors in self.bodies.values():
            for cursor in cursors:
                yield from cursor.walk()


def root_of(body: Body) -> Cursor[Block]:
    return Cursor(Block(ROOT, (), body), (), [])


def of_kind(cursors: Iterable[Cursor[Any]], kind: type[T]) -> list[Cursor[T]]:
    return [cursor for cursor in cursors if isinstance(cursor.stmt, kind)]


# Each gets its statement, with the edits inside it already made, and gives the statements in its stead.
Edits = Mapping[Cursor[Stmt], Callable[[Any], Body]]


def rebuilt(top: Cursor[Stmt], edits: Edits) -> Body:
    """Apply the edits, and give the statements that replace `top`."""
    touched = {ancestor for cursor in edits for ancestor in cursor.ancestors}

    def body_of(cursors: list[Cursor[Stmt]]) -> Body:
        return tuple(stmt for cursor in cursors for stmt in visit(cursor))

    def visit(cursor: Cursor[Any]) -> Body:
        stmt = cursor.stmt
        if cursor in touched:
            stmt = replace(stmt, **{name: body_of(cursors) for name, cursors in cursor.bodies.items()})
        return edits[cursor](stmt) if cursor in edits else (stmt,)

    return visit(top)


def edited(edits: Edits) -> Body:
    """The kernel's body after the edits, of which there is at least one."""
    (root,) = rebuilt(next(iter(edits)).root, edits)
    return cast(Block, root).body


def with_siblings(cursor: Cursor[Stmt], body: Body) -> Body:
    """The kernel's body, with `body` in the stead of the one that `cursor` stands in."""
    return edited({**dict.fromkeys(cursor.siblings, removed), cursor: lambda _: body})


def removed(_: Stmt) -> Body:
    return ()


def constant_range(loop: For) -> range | None:
    """The values of a loop's variable, if its bounds are constants."""
    limits = (loop.start, loop.stop, loop.step)
    start, stop, step = (interval_of(limit, {}) for limit in limits)
    known = start.size == stop.size == step.size == 1 and step.low and not names(limits)
    return range(start.low, stop.low, step.low) if known else None


def unit_range(loop: For) -> Interval | None:
    """The values of a loop that counts up by 1 between constants, at least once."""
    values = constant_range(loop)
    return Interval(values.start, values.stop - 1) if values and values.step == 1 else None


def trip_count(loop: For) -> int | None:
    values = constant_range(loop)
    # len() overflows on the longest ranges.
    return None if values is None else max(-((values.start - values.stop) // values.step), 0)
