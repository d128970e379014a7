"""Whether two accesses can touch one element, and in which order. "No" is proved; "yes" only means maybe."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from tilefuzz.compiler.analysis.accesses import Access, AccessAnalysis
from tilefuzz.compiler.analysis.constraints import Form, Unknown, equal, feasible
from tilefuzz.compiler.analysis.cursors import Cursor, of_kind
from tilefuzz.compiler.errors import require
from tilefuzz.ir.expressions import Buffer
from tilefuzz.ir.statements import For, Stmt
from tilefuzz.transforms.affine import Affine

MAX_PAIRS = 20_000
Pair = tuple[Access, Access]


class Priming:
    """Primes forms for a second instance, which shares only the unknowns down to nesting `depth`."""

    def __init__(self, depth: int) -> None:
        self._depth = depth
        self._copies: dict[Unknown, Unknown] = {}

    def __call__(self, form: Form) -> Form:
        return Affine({self._primed(unknown): value for unknown, value in form.terms.items()}, form.constant)

    def _primed(self, unknown: Unknown) -> Unknown:
        if unknown.depth > self._depth and unknown not in self._copies:
            primed = self._copies[unknown] = replace(unknown)
            primed.facts = [self(fact) for fact in unknown.facts]
        return self._copies.get(unknown, unknown)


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


def overlap(pair: Pair, depth: int, relation: Callable[[Priming], list[Form]] = lambda _: []) -> bool:
    """Tell whether two accesses can meet in one run of a body at `depth`, at instances in `relation`."""
    first, second = pair
    primed = Priming(depth)
    same = [fact for a, b in zip(first.indices, second.indices, strict=True) for fact in equal(a, primed(b))]
    return feasible([*same, *relation(primed), *first.facts, *map(primed, second.facts)])


def carried(analysis: AccessAnalysis, pair: Pair, loop: Cursor[Stmt]) -> bool:
    """Tell whether the pair's second access can meet its first in a later iteration of `loop`."""
    order = analysis.order[loop]
    if pair[0].home.depth > loop.depth or _shares_moving_index(pair, order, loop.depth):
        return False
    return overlap(pair, loop.depth - 1, lambda primed: [primed(order) - order - 1])


def _shares_moving_index(pair: Pair, order: Form, depth: int) -> bool:
    """Tell whether both accesses have one index that only this loop moves.

    That common case needs no solver.
    """
    shared = (a for a, b in zip(pair[0].indices, pair[1].indices, strict=True) if a == b)
    return any(
        index.part(lambda unknown: unknown.depth >= depth).terms.keys() == order.terms.keys()
        for index in shared
    )


def carried_buffer(
    analysis: AccessAnalysis, accesses: Sequence[Access], loops: Iterable[Cursor[Stmt]]
) -> Buffer | None:
    """A buffer through which the iterations of one of these loops may depend on each other."""
    dependent = (
        pair for loop in loops for pair in pairs(accesses, accesses) if carried(analysis, pair, loop)
    )
    return next((first.buffer for first, _ in dependent), None)


def precedes(analysis: AccessAnalysis, pair: Pair, depth: int) -> bool:
    """Tell whether the pair's second access can meet its first after it, in one run of a body at `depth`."""
    first, second = pair
    common = tuple(cursor for cursor in first.cursor.ancestors if cursor.encloses(second.cursor))
    if first.number < second.number and overlap(pair, common[-1].depth):
        return True
    return any(carried(analysis, pair, loop) for loop in of_kind(common[depth + 1 :], For))


def reversed_by(
    analysis: AccessAnalysis, pair: Pair, old: Sequence[Cursor[Stmt]], new: Sequence[Cursor[Stmt]]
) -> bool:
    """Tell whether the loop order `new` can run the pair's second access first, where `old` runs it last."""

    def swaps(forward: Cursor[Stmt], backward: Cursor[Stmt]) -> bool:
        same = [analysis.order[loop] for loop in (*old[: old.index(forward)], *new[: new.index(backward)])]
        later, earlier = analysis.order[forward], analysis.order[backward]

        def relation(primed: Priming) -> list[Form]:
            ties = [fact for order in same for fact in equal(order, primed(order))]
            return [*ties, primed(later) - later - 1, earlier - primed(earlier) - 1]

        return overlap(pair, old[0].depth - 1, relation)

    inversions = [(a, b) for a in old for b in old if a.depth < b.depth and new.index(a) > new.index(b)]
    return pair[0].home.depth <= old[0].depth and any(swaps(a, b) for a, b in inversions)
