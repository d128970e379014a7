"""What all mutations share: the choice of a node, and small changes to numbers and conditions."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import count
from typing import Any

from tilefuzz.generators import config
from tilefuzz.generators.choices import Choices
from tilefuzz.ir.case import Case
from tilefuzz.ir.dtypes import Number
from tilefuzz.ir.expressions import Compare, Expr
from tilefuzz.ir.statements import Stmt
from tilefuzz.ir.walk import Node, rewrite, walk

Replacement = Node | Sequence[Stmt]


def with_one(
    case: Case, choices: Choices, is_wanted: Callable[[Node], bool], edit: Callable[[Any], Replacement]
) -> Case:
    """Edit one of the wanted nodes, if there is any."""
    total = sum(map(is_wanted, walk(case.kernel)))
    chosen, positions = choices.below(total) if total else -1, count()
    kernel = rewrite(case.kernel, lambda n: edit(n) if is_wanted(n) and next(positions) == chosen else n)
    return replace(case, kernel=kernel)


def nudged(choices: Choices, value: Any) -> Number:
    half = value / 2 if isinstance(value, float) else value // 2
    options: tuple[Number, ...] = (value + 1, value - 1, value * 2, half, -value, 0, 1)
    return choices.pick(options)


def guard_on(choices: Choices, value: Expr) -> Expr:
    return Compare(choices.pick(config.COMPARISONS), value, value.like(choices.pick(config.CONSTANTS)))
