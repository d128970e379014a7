"""Make the variants of a case, one edit at a time. Those that are ill-typed or invalid are dropped later."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import count
from typing import Any, cast

from tilefuzz.ir.case import Case, Cycle
from tilefuzz.ir.expressions import Buffer, const
from tilefuzz.ir.shapes import has_tiles
from tilefuzz.ir.statements import Kernel, Stmt
from tilefuzz.ir.walk import Node, children, declared, map_children

Replacement = Node | Sequence[Stmt]
SMALL_VALUES = (1, 2, 0, 3, 1, 3, 2)
Edit = Callable[[Any], Iterable[Replacement]]


def edited(case: Case, edit: Edit) -> Iterator[Case]:
    """The case with one node replaced, for each replacement that `edit` offers. Outer nodes come first."""
    for kernel in variants(case.kernel, edit):
        yield replace(case, kernel=cast(Kernel, kernel))


def with_parameter(case: Case, buffer: Buffer) -> Case:
    """Add a parameter. Sums of tiles have little room, so there it gets small values, and not the default."""
    kernel = replace(case.kernel, params=(*case.kernel.params, buffer))
    if not has_tiles(kernel):
        return replace(case, kernel=kernel)
    small = Cycle([const(value, buffer.dtype).value for value in SMALL_VALUES], buffer.size)
    return replace(case, kernel=kernel, inputs=tuple({**run, buffer.name: small} for run in case.inputs))


def stretches(length: int) -> Iterator[slice]:
    """Cut a sequence into ever shorter stretches, so that a long one can go in few tries."""
    size = length
    while size:
        yield from (slice(start, start + size) for start in range(0, length, size))
        size //= 2


def variants(node: Node, edit: Edit) -> Iterator[Replacement]:
    yield from edit(node)
    symbols = node.params if isinstance(node, Kernel) else (declared(node),)
    for position, child in enumerate(children(node)):
        if not isinstance(child, Buffer) and all(child is not symbol for symbol in symbols):
            for variant in variants(child, edit):
                yield with_child(node, position, variant)


def with_child(node: Node, position: int, replacement: Replacement) -> Node:
    positions = count()
    return map_children(node, lambda child: replacement if next(positions) == position else child)


def smaller(value: int, least: int = 0) -> list[int]:
    """Integers to try in place of one, boldest first."""
    sign = -1 if value < 0 else 1
    tries = [least, 1, 2, 4, -value, value // 2, value - sign]
    return [n for n in dict.fromkeys(tries) if (abs(n), n < 0) < (abs(value), value < 0) and abs(n) >= least]
