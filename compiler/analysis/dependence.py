"""Whether two accesses can touch one element, and in which order. "No" is proved; "yes" only means maybe."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from tilefuzz.compiler.analysis.accesses import Access, Survey
from tilefuzz.compiler.analysis.constraints import Form, Unknown, equal, feasible
from tilefuzz.compiler.analysis.places import Place, of_kind
from tilefuzz.compiler.errors import require
from tilefuzz.ir.expressions import Buffer
from tilefuzz.ir.statements import For, Stmt
from tilefuzz.transforms.affine import Affine

MAX_PAIRS = 20_000
Pair = tuple[Access, Access]


class Twin:
    """Restates forms for a second instance, which shares only the unknowns down to nesting `depth`."""

    def __init__(self, depth: int) -> None:
        self._depth = depth
        self._twins: dict[Unknown, Unknown] = {}

    def __call__(self, form: Form) -> Form:
        return Affine({self._twin(unknown): value for unknown, value in form.terms.items()}, form.constant)

    def _twin(self, unknown: Unknown) -> Unknown:
        if unknown.depth > self._depth and unknown not in self._twins:
            twin = self._twins[unknown] = replace(unknown)
            twin.facts = [self(fact) for fact in unknown.facts]
        return self._twins.get(unknown, unknown)


def pairs(firsts: Iterable[Access], seconds: Iterable[Access]) -> Iterator[Pair]:
    """The pairs whose order can matter: they are of one buffer, and one of them writes."""
    by_name: dict[str, list[Access]] = {}
    for second in seconds:
        by_name.setdefault(second.buffer.name, []).append(second)
    candidates = ((first, second) for first in firsts for second in by_name.get(first.buffer.name, ()))
    for count, (first, second) in enumerate(candidates):
        require(count < MAX_PAIRS, "there are too many accesses to compare")
        if (first.writes or second.writes) and first.shares_buffer(second):
            yield first, second


def overlap(pair: Pair, depth: int, relation: Callable[[Twin], list[Form]] = lambda _: []) -> bool:
    """Whether they can meet in one run of a body at `depth`, at instances that stand in `relation`."""
    first, second = pair
    twin = Twin(depth)
    same = [fact for a, b in zip(first.indices, second.indices, strict=True) for fact in equal(a, twin(b))]
    return feasible([*same, *relation(twin), *first.facts, *map(twin, second.facts)])


def carried(survey: Survey, pair: Pair, loop: Place[Stmt]) -> bool:
    """Whether the second can meet the first in a later iteration of `loop`."""
    order = survey.order[loop]
    if pair[0].home.depth > loop.depth or _steps_with(pair, order, loop.depth):
        return False
    return overlap(pair, loop.depth - 1, lambda twin: [twin(order) - order - 1])


def _steps_with(pair: Pair, order: Form, depth: int) -> bool:
    """The common case, settled without the solver: both have one index that only this loop moves."""
    shared = (a for a, b in zip(pair[0].indices, pair[1].indices, strict=True) if a == b)
    return any(
        index.part(lambda unknown: unknown.depth >= depth).terms.keys() == order.terms.keys()
        for index in shared
    )


def carried_buffer(survey: Survey, accesses: Sequence[Access], loops: Iterable[Place[Stmt]]) -> Buffer | None:
    """A buffer through which the iterations of one of these loops may depend on each other."""
    dependent = (pair for loop in loops for pair in pairs(accesses, accesses) if carried(survey, pair, loop))
    return next((first.buffer for first, _ in dependent), None)


def precedes(survey: Survey, pair: Pair, depth: int) -> bool:
    """Whether the second can meet the first after it, in one run of a body at `depth`."""
    first, second = pair
    common = tuple(place for place in first.place.ancestors if place.encloses(second.place))
    if first.number < second.number and overlap(pair, common[-1].depth):
        return True
    return any(carried(survey, pair, loop) for loop in of_kind(common[depth + 1 :], For))


def reversed_by(survey: Survey, pair: Pair, old: Sequence[Place[Stmt]], new: Sequence[Place[Stmt]]) -> bool:
    """Whether the loop order `new` can run the second before the first, where `old` runs it after."""

    def swaps(forward: Place[Stmt], backward: Place[Stmt]) -> bool:
        same = [survey.order[loop] for loop in (*old[: old.index(forward)], *new[: new.index(backward)])]
        later, earlier = survey.order[forward], survey.order[backward]

        def relation(twin: Twin) -> list[Form]:
            ties = [fact for order in same for fact in equal(order, twin(order))]
            return [*ties, twin(later) - later - 1, earlier - twin(earlier) - 1]

        return overlap(pair, old[0].depth - 1, relation)

    inversions = [(a, b) for a in old for b in old if a.depth < b.depth and new.index(a) > new.index(b)]
    return pair[0].home.depth <= old[0].depth and any(swaps(a, b) for a, b in inversions)
