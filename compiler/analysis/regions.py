"""Which elements a group of accesses touches: in all, as a box, or in one iteration, as windows."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import reduce

from tilefuzz.compiler.analysis.accesses import Access, AccessAnalysis, Guard
from tilefuzz.compiler.analysis.constraints import ZERO, Form, between, bounds, feasible, is_expressible
from tilefuzz.compiler.analysis.cursors import Cursor, of_kind, unit_range
from tilefuzz.compiler.analysis.dependence import carried_buffer
from tilefuzz.ir.statements import Block, For, Stmt
from tilefuzz.transforms.intervals import Interval

# One interval for each axis of a buffer.
Box = tuple[Interval, ...]


@dataclass(frozen=True, slots=True)
class Window:
    """`extent` consecutive indices, from a start that may move with the loops around them."""

    low: Form
    extent: int


def region(accesses: Sequence[Access], block: Cursor[Stmt]) -> Box:
    """The box around all that these accesses, of one buffer and inside `block`, can ever touch."""

    def of_block(current: Cursor[Stmt], members: Sequence[Access]) -> Box:
        own: list[Box] = []
        nested: dict[Cursor[Stmt], list[Access]] = {}
        for access in members:
            if deeper := of_kind(access.cursor.ancestors[current.depth + 1 :], Block):
                nested.setdefault(deeper[0], []).append(access)
            else:
                own.append(box_under(access, guarding_predicates(access, block)))
        children = [of_block(child, inner) for child, inner in nested.items()]
        return union([*own, join_siblings(children)] if children else own)

    return of_block(block, accesses)


def guarding_predicates(access: Access, block: Cursor[Stmt]) -> list[Guard]:
    """The predicates that bound an access: those of `block` and around it, and those of the blocks in it."""
    return [guard for guard in access.guards if guard.is_predicate and guard.facts]


def box_under(access: Access, predicates: Sequence[Guard]) -> Box:
    """What an access can touch. A parent's predicate gates its children, so all hold at once."""
    guards = [guard for guard in access.guards if not guard.is_predicate] + list(predicates)
    facts = [fact for guard in guards for fact in guard.facts]
    axes = zip(access.indices, access.buffer.shape, strict=True)
    box = tuple((bounds(index, facts) or Interval(0, -1)).intersect(Interval(0, n - 1)) for index, n in axes)
    # This empty box leaves every hull as it is.
    return box if all(axis.size for axis in box) else tuple(Interval(n, -1) for n in access.buffer.shape)


def join_siblings(boxes: Sequence[Box]) -> Box:
    """Give the box around those of sibling blocks, since any one of them may run without the others."""
    return union(boxes)


def union(boxes: Iterable[Box]) -> Box:
    return tuple(reduce(Interval.hull, axis) for axis in zip(*boxes, strict=True))


def moving_part(indices: Sequence[Form], depth: int) -> Form:
    """What all these indices take from the loops down to nesting `depth`, or 0 if they differ in that."""
    first, *others = (index.part(lambda unknown: is_expressible(unknown.form, depth)) for index in indices)
    return first if is_expressible(first, depth) and all(other == first for other in others) else ZERO


def windows(accesses: Sequence[Access], depth: int) -> list[Window]:
    """Give, axis by axis, what these accesses of one buffer can touch in one run of a body at `depth`."""
    found = []
    for axis, size in enumerate(accesses[0].buffer.shape):
        base = moving_part([access.indices[axis] for access in accesses], depth)
        spans = [span for access in accesses if (span := bounds(access.indices[axis] - base, access.facts))]
        span = reduce(Interval.hull, spans) if spans else Interval(0, 0)
        useful = span.size < size and is_expressible(base + span.low, depth)
        found.append(Window(base + span.low, span.size) if useful else Window(ZERO, size))
    return found


def constant_run_count(analysis: AccessAnalysis, access: Access, site: Cursor[Stmt]) -> int | None:
    """How often an access happens each time that the statement at `site` runs, if that is a constant.

    It is where the guards on the way do no more than shorten constant loops by constant amounts.
    """
    count = 1
    given = [fact for guard in access.guards if guard.cursor.depth < site.depth for fact in guard.facts]
    for loop in of_kind(access.cursor.ancestors[site.depth :], For):
        values = unit_range(loop.stmt) and bounds(analysis.order[loop], access.facts)
        if not values:
            return None
        given += between(analysis.order[loop], values)
        count *= values.size
    return None if any(feasible([fact * -1 - 1, *given]) for fact in access.facts) else count


def filled_windows(analysis: AccessAnalysis, write: Access, site: Cursor[Stmt]) -> list[Window] | None:
    """The windows of a write, if each run of the statement at `site` is sure to write all of them.

    It does if the write never repeats an element, and runs as many times as they have elements.
    """
    found = windows([write], site.depth - 1)
    full = constant_run_count(analysis, write, site) == math.prod(window.extent for window in found)
    loops = of_kind(write.cursor.ancestors[site.depth :], For)
    return found if full and not carried_buffer(analysis, [write], loops) else None


def stays_within(access: Access, limits: Sequence[Window]) -> bool:
    for index, window in zip(access.indices, limits, strict=True):
        span = bounds(index - window.low, access.facts)
        if span and not span.within(Interval(0, window.extent - 1)):
            return False
    return True
