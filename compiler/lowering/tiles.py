"""Tiles: nests of one or two loops of constant extents, around a straight body."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from tilefuzz.compiler.lowering.accesses import (
    Access,
    Path,
    accesses_in,
    defined_in,
    is_speculable,
    is_straight,
    uses,
)
from tilefuzz.compiler.lowering.masks import overlap, whole_axis, window_of
from tilefuzz.ir.build import all_of, conjuncts
from tilefuzz.ir.expressions import Buffer, Compare, Const, Expr, Load, Var
from tilefuzz.ir.statements import ORDERED_LOOPS, Body, For, LoopKind, Window
from tilefuzz.transforms.folding import fold, never_wraps
from tilefuzz.transforms.intervals import Interval
from tilefuzz.transforms.loops import constant_extent

MOST_ELEMENTS = 4096


@dataclass(frozen=True)
class Mask:
    """A window on some axes of a tile, and a condition that is the same in all lanes."""

    windows: Mapping[Var, Window]
    condition: Expr


@dataclass(frozen=True)
class Tile:
    loops: tuple[For, ...]
    extents: Mapping[Var, int]

    @property
    def body(self) -> Body:
        return self.loops[-1].body

    @property
    def kind(self) -> LoopKind:
        return "range" if any(loop.kind in ORDERED_LOOPS for loop in self.loops) else "parallel"

    @property
    def flat_index(self) -> Expr:
        index: Expr = Const(0)
        for var, extent in self.extents.items():
            index = index * extent + var
        return fold(index)

    @cached_property
    def accesses(self) -> list[tuple[Access, Path]]:
        return accesses_in(self.body)

    @cached_property
    def _defined(self) -> set[Var | Buffer]:
        return defined_in(self.body)

    @cached_property
    def _access_counts(self) -> Counter[Buffer]:
        return Counter(access.buffer for access, _ in self.accesses)

    def around(self, body: Body) -> Body:
        for loop in reversed(self.loops):
            body = (replace(loop, body=body),)
        return body

    def can_move(self, access: Access, cut: Var) -> bool:
        """Whether the load can run before the whole tile, or the store after it, in strips across `cut`."""
        if uses(access.indices[0], self._defined):
            return False
        if isinstance(access, Load):
            return access.buffer not in self._defined
        # Strips of columns change the order of stores, and in an ordered loop the last one wins.
        keeps_order = self.kind == "parallel" or cut == self.loops[0].var
        return keeps_order and self._access_counts[access.buffer] == 1

    def mask_of(self, path: Path) -> Mask | None:
        """The lanes that take a path, or None if a mask cannot say which they are."""
        windows: dict[Var, Window] = {}
        uniform = []
        for branch in path:
            narrowed = set(windows)
            for term in conjuncts(branch.predicate):
                if uses(term, self._defined) or not is_speculable(term):
                    return None
                match [var for var in self.extents if uses(term, [var])]:
                    case []:
                        uniform.append(term)
                    case [var] if window := self._window(term, var, runs_in_all_lanes=var not in narrowed):
                        extent = self.extents[var]
                        windows[var] = overlap(windows.get(var, whole_axis(extent)), window, extent)
                    case _:
                        return None
        return Mask(windows, all_of(uniform))

    def _window(self, term: Expr, var: Var, runs_in_all_lanes: bool) -> Window | None:
        """Give the lanes in which a term holds, if they are one run and it can be evaluated in all.

        A valid case rules out overflow only in the lanes that evaluate the term.
        """
        window = window_of(term, var, self.extents[var])
        if window is None or runs_in_all_lanes:
            return window
        assert isinstance(term, Compare)
        ranges = {var: Interval(0, self.extents[var] - 1)}
        varying = (side for side in (term.left, term.right) if uses(side, [var]))
        return window if all(never_wraps(side, ranges) for side in varying) else None


def tile_of(loop: For) -> Tile | None:
    loops = (loop, loop.body[0]) if len(loop.body) == 1 and isinstance(loop.body[0], For) else (loop,)
    extents = {nested.var: constant_extent(nested) or 0 for nested in loops}
    is_free = all(nested.kind not in ("grid", "threads") for nested in loops)
    if is_free and 0 < math.prod(extents.values()) <= MOST_ELEMENTS and is_straight(loops[-1].body):
        return Tile(loops, extents)
    return None
