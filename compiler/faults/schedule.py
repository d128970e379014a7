"""The faults that can be planted in the schedule steps."""

import math
from collections.abc import Sequence
from functools import reduce

from tilefuzz.compiler.analysis import regions
from tilefuzz.compiler.analysis.accesses import Access, Guard
from tilefuzz.compiler.analysis.constraints import ZERO, Form, Unknown
from tilefuzz.compiler.analysis.cursors import Cursor
from tilefuzz.compiler.analysis.regions import Box, Window, box_under, guarding_predicates, union
from tilefuzz.compiler.faults.fault import PlantedFault
from tilefuzz.compiler.schedule import narrowing
from tilefuzz.compiler.schedule.narrowing import solve
from tilefuzz.ir.statements import Stmt
from tilefuzz.transforms.intervals import Interval

_CACHE_STEPS = ("cache_read", "cache_write")


def _outer_predicates_only(access: Access, block: Cursor[Stmt]) -> list[Guard]:
    return [guard for guard in guarding_predicates(access, block) if not block.encloses(guard.cursor)]


def _intersect_siblings(boxes: Sequence[Box]) -> Box:
    return tuple(reduce(Interval.intersect, axis) for axis in zip(*boxes, strict=True))


def _box_under_any_predicate(access: Access, predicates: Sequence[Guard]) -> Box:
    alternatives = [[predicate] for predicate in predicates] or [[]]
    return union(box_under(access, alternative) for alternative in alternatives)


def _solve_with_infinite_ends(index: Form, window: Window, depth: int) -> tuple[Unknown, Window] | None:
    if index.terms:
        return solve(index, window, depth)
    low, high = -math.inf, math.inf
    return Unknown(Interval(0, 0), depth), Window(ZERO + int(low), int(high - low) + 1)


FAULTS = (
    PlantedFault(
        "cache-ignores-inner-predicate",
        "A cache is sized from the outer block's predicate alone, though an inner block guards the access.",
        _CACHE_STEPS,
        regions,
        "guarding_predicates",
        _outer_predicates_only,
    ),
    PlantedFault(
        "cache-intersects-siblings",
        "The predicates of sibling blocks are joined with AND, where the union is needed.",
        _CACHE_STEPS,
        regions,
        "join_siblings",
        _intersect_siblings,
    ),
    PlantedFault(
        "cache-unions-descendants",
        "A child's predicate is ORed with its parent's, though the parent already gates it.",
        _CACHE_STEPS,
        regions,
        "box_under",
        _box_under_any_predicate,
    ),
    PlantedFault(
        "constant-index-region",
        "A constant index leaves an unbounded interval, which a moved block's loops treat as a number.",
        ("compute_at", "reverse_compute_at"),
        narrowing,
        "solve",
        _solve_with_infinite_ends,
    ),
)
