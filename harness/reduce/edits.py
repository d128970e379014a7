"""Make the variants of a case, one edit at a time. Those that are ill-typed or invalid are dropped later."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import count
from typing import Any, cast

from tilefuzz.ir.case import Case
from tilefuzz.ir.expressions import Buffer
from tilefuzz.ir.statements import Kernel, Stmt
from tilefuzz.ir.walk import Node, children, declared, map_children

Replacement = Node | Sequence[Stmt]
Edit = Callable[[Any], Iterable[Replacement]]


def edited(case: Case, edit: Edit) -> Iterator[Case]:
    """The case with one node replaced, for each replacement that `edit` offers. Outer nodes come first."""
    for kernel in variants(case.kernel, edit):
        yield replace(case, kernel=cast(Kernel, kernel))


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
