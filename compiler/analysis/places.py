"""Statements together with where they stand in a kernel, and edits by place."""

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


class Place(Generic[S]):
    """`stmt` is `siblings[index]`. `ancestors` run from the root, a block around the whole kernel."""

    def __init__(self, stmt: S, ancestors: tuple[Place[Stmt], ...], siblings: list[Place[Stmt]]) -> None:
        self.stmt = stmt
        self.ancestors = ancestors
        self.depth = len(ancestors)
        self.siblings = siblings
        self.index = len(siblings)
        siblings.append(self)
        self.bodies: dict[str, list[Place[Stmt]]] = {name: [] for name in body_fields(stmt)}
        for name, places in self.bodies.items():
            for inner in getattr(stmt, name):
                Place(inner, self.path, places)

    @property
    def path(self) -> tuple[Place[Stmt], ...]:
        return (*self.ancestors, self)

    @property
    def parent(self) -> Place[Stmt]:
        return self.ancestors[-1]

    @property
    def root(self) -> Place[Stmt]:
        return self.path[0]

    def encloses(self, other: Place[Stmt]) -> bool:
        return other.depth > self.depth and other.ancestors[self.depth] is self

    def sibling_around(self, other: Place[Stmt]) -> Place[Stmt] | None:
        """The statement of this one's body that is or encloses `other`."""
        return next((place for place in other.path if place.siblings is self.siblings), None)

    def walk(self) -> Iterator[Place[Stmt]]:
        yield self
        for places in self.bodies.values():
            for place in places:
                yield from place.walk()


def root_of(body: Body) -> Place[Block]:
    return Place(Block(ROOT, (), body), (), [])


def of_kind(places: Iterable[Place[Any]], kind: type[T]) -> list[Place[T]]:
    return [place for place in places if isinstance(place.stmt, kind)]


# Each gets its statement, with the edits inside it already made, and gives the statements in its stead.
Edits = Mapping[Place[Stmt], Callable[[Any], Body]]


def rebuilt(top: Place[Stmt], edits: Edits) -> Body:
    """What stands in the stead of `top` after the edits."""
    touched = {ancestor for place in edits for ancestor in place.ancestors}

    def body_of(places: list[Place[Stmt]]) -> Body:
        return tuple(stmt for place in places for stmt in visit(place))

    def visit(place: Place[Any]) -> Body:
        stmt = place.stmt
        if place in touched:
            stmt = replace(stmt, **{name: body_of(places) for name, places in place.bodies.items()})
        return edits[place](stmt) if place in edits else (stmt,)

    return visit(top)


def edited(edits: Edits) -> Body:
    """The kernel's body after the edits, of which there is at least one."""
    (root,) = rebuilt(next(iter(edits)).root, edits)
    return cast(Block, root).body


def with_siblings(place: Place[Stmt], body: Body) -> Body:
    """The kernel's body, with `body` in the stead of the one that `place` stands in."""
    return edited({**dict.fromkeys(place.siblings, removed), place: lambda _: body})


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
