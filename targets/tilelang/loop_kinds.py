"""Decide which loops TileLang shares out among threads, and which one thread runs."""

import math
from dataclasses import dataclass, replace
from typing import Literal

from tilefuzz.ir.expressions import Var
from tilefuzz.ir.statements import (
    Alloc,
    Barrier,
    Body,
    For,
    Stmt,
    StmtBase,
    WarpOp,
)
from tilefuzz.ir.traits import bodies
from tilefuzz.ir.walk import Node, find, map_children, rewrite
from tilefuzz.targets.outside.errors import UnsupportedError
from tilefuzz.targets.outside.loops import constant_trips, perfect_nest
from tilefuzz.targets.tilelang.style import Style
from tilefuzz.targets.tilelang.tiles import COPY_LOOPS, copied_regions
from tilefuzz.transforms.bodies import contains
from tilefuzz.transforms.loops import has_barrier

MAX_THREADS = 1024


def thread_extent(outer: For) -> int:
    """Count the threads that a nest of `threads` loops needs, or give 0 if no launch can have them."""
    width = math.prod(constant_trips(inner) or 0 for inner in perfect_nest(outer, ("threads",)))
    return width if width <= MAX_THREADS else 0


def needs_threads(stmt: Stmt) -> bool:
    """Tell whether a statement has threads wait for each other, so that no loop can stand in for them."""
    return contains((stmt,), lambda inner: isinstance(inner, Barrier | WarpOp))


def is_distributed(nest: For) -> bool:
    return nest.kind in ("parallel", "threads")


@dataclass(frozen=True)
class LoopKinds:
    """Gives each loop a kind that TileLang allows where it stands. Running in order is always right."""

    threads: int
    style: Style

    def block_level(self, body: Body) -> Body:
        return map_children(body, self._at_block_level)

    def _at_block_level(self, node: Node) -> Node:
        match node:
            case For(kind="threads") if 0 < thread_extent(node) <= self.threads:
                return self._as_threads(node)
            case For(stages=None) if self.style.copies and copied_regions(node):
                return self._as_parallel(perfect_nest(node, COPY_LOOPS))
            case For() if is_distributed(node):
                return self._as_parallel(perfect_nest(node, ("parallel",)))
            case For():
                inner = self.block_level(node.body)
                return self._in_one_thread(replace(node, body=inner))
            case StmtBase() if bodies(node):
                return map_children(node, self._at_block_level)
        return node

    def _as_threads(self, outer: For) -> For:
        nest = perfect_nest(outer, ("threads",))
        if has_barrier(outer) and thread_extent(outer) != self.threads:
            raise UnsupportedError("barriers in `threads` loops of different extents need several launches")
        return self._nested(nest, "threads")

    def _as_parallel(self, nest: list[For]) -> For:
        if needs_threads(nest[0]):
            raise UnsupportedError("a barrier's `threads` loop is not one that a launch can have")
        # A nest is allowed because it fuses into one `T.Parallel` (rule 2 of `NestedLoopChecker`). That takes
        # all its extents at once, so none may depend on another's variable.
        variables = {inner.var for inner in nest}
        depth = next(
            (k for k, inner in enumerate(nest) if not variables.isdisjoint(find(inner.stop, Var))), None
        )
        return self._nested(nest[:depth], "parallel")

    def _nested(self, nest: list[For], kind: Literal["parallel", "threads"]) -> For:
        def within(node: Node) -> Node:
            # `T.Pipelined` may not lie in `T.Parallel`: see rule 3 of `NestedLoopChecker`.
            return self._in_one_thread(replace(node, stages=None)) if isinstance(node, For) else node

        body = rewrite(nest[-1].body, within)
        for inner in reversed(nest):
            outer = replace(inner, kind=kind, body=body)
            body = (outer,)
        return outer

    def _in_one_thread(self, nest: For) -> For:
        """Make a loop serial unless one thread can have its kind.

        `T.Parallel` may not lie in another, nor in `T.vectorized`: see rule 2 of `NestedLoopChecker` in
        tilelang/analysis/nested_loop_checker.py.
        """
        if nest.kind == "threads" and needs_threads(nest):
            raise UnsupportedError("a barrier's `threads` loop lies inside another independent loop")
        stays = self._stays_vector(nest) if nest.kind == "vectorized" else nest.kind == "unrolled"
        return nest if stays else replace(nest, kind="range")

    def _stays_vector(self, nest: For) -> bool:
        inner = find(nest.body, For)
        # A buffer belongs to the whole kernel, so all lanes would share it.
        if find(nest.body, Alloc) or any(map(is_distributed, inner)):
            return False
        is_simple = bool(constant_trips(nest)) and all(each.kind != "vectorized" for each in inner)
        return is_simple or not self.style.simple_vectors
