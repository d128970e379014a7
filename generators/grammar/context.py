"""What a statement may use at one point of a kernel, and where it may write without a race."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from tilefuzz.generators import config
from tilefuzz.generators.choices import Choices
from tilefuzz.generators.grammar.draft import Draft, Tensor
from tilefuzz.generators.grammar.terms import Term, literal
from tilefuzz.ir.expressions import Expr, Load, Var
from tilefuzz.ir.statements import Body, Jump, Stmt, Store
from tilefuzz.ir.walk import find


@dataclass(frozen=True, slots=True)
class Region:
    """A part of a tensor. Some indices are fixed, and the axes with `None` may be indexed at will.

    A writable region belongs to this iteration of every independent loop around it.
    """

    tensor: Tensor
    indices: tuple[Expr | None, ...]
    readable: bool = True
    writable: bool = False


def whole(tensor: Tensor, writable: bool = False) -> Region:
    return Region(tensor, (None,) * len(tensor.box), True, writable)


@dataclass
class Context:
    """A body that is being drawn."""

    draft: Draft
    regions: list[Region] = field(default_factory=list)
    variables: list[Term] = field(default_factory=list)  # outermost first, narrowed by the guards around
    lanes: list[Term] = field(default_factory=list)  # the variables whose iterations are independent
    bindings: list[Term] = field(default_factory=list)
    conditions: list[Expr] = field(default_factory=list)  # of earlier guards
    # How many stores each target had when the innermost guard began. Any since then could be overwritten.
    settled: Mapping[Tensor, int] = field(default_factory=dict)
    repeats: int = 1  # how often one lane runs a statement here
    work: int = 1  # how often all lanes together do
    statements: list[Stmt] = field(default_factory=list)
    jumps: tuple[type[Jump], ...] = ()  # those that may stand here
    mutables: tuple[Term, ...] = ()  # the variables that a statement here may change

    @property
    def choices(self) -> Choices:
        return self.draft.choices

    @property
    def body(self) -> Body:
        return tuple(self.statements)

    @property
    def sources(self) -> list[Region]:
        return [region for region in self.regions if region.readable]

    @property
    def targets(self) -> list[Region]:
        return [region for region in self.regions if region.writable]

    @property
    def varying(self) -> list[Term]:
        """The variables that a guard could still divide, innermost first."""
        return [term for term in self.variables[::-1] if term.span > 1]

    def target(self) -> Region:
        """Pick a region to write, first of all one that nothing has written yet."""
        targets = self.targets[::-1]
        return self.choices.pick([region for region in targets if not region.tensor.stores] or targets)

    def emit(self, *statements: Stmt) -> None:
        self.statements += statements

    def nested(self, narrowed: Iterable[Term] = ()) -> Context:
        """An empty body inside this one, where some variables are known to have tighter bounds."""
        variables = self.variables
        for term in narrowed:
            variables = [term if known.expr is term.expr else known for known in variables]
        return Context(
            self.draft,
            list(self.regions),
            list(variables),
            list(self.lanes),
            list(self.bindings),
            list(self.conditions),
            self.settled,
            self.repeats,
            self.work,
            jumps=self.jumps,
            mutables=self.mutables,
        )

    def guarded(self, narrowed: Iterable[Term]) -> Context:
        """Open an empty body as `nested` does, but one that only some iterations run."""
        inner = self.nested(narrowed)
        inner.settled = {region.tensor: region.tensor.stores for region in self.targets}
        return inner

    def overwrites(self, region: Region) -> bool:
        """Whether a store here would wipe out what an earlier statement has left."""
        return None not in region.indices and region.tensor.stores > self.settled.get(region.tensor, 0)

    def publish(self, tensor: Tensor) -> None:
        """Offer a finished nest's result to those that follow."""
        tensor.awaited = True
        self.regions.append(whole(tensor))

    def current(self, variable: Term) -> Term:
        return next(known for known in self.variables if known.expr is variable.expr)

    def variable_in(self, index: Expr) -> Term | None:
        """The innermost variable that an index uses."""
        used = find(index, Var)
        return next((known for known in self.variables[::-1] if known.expr in used), None)

    def repeat(self, variable: Term) -> None:
        """Enter an ordered loop."""
        self.variables.append(variable)
        self.repeats *= variable.span
        self.work *= variable.span

    def enter(self, lanes: Sequence[Term]) -> None:
        """Enter independent loops. Each lane gets its own part of every target that has an axis for it."""
        if lanes:
            # An earlier condition may read what now belongs to another lane.
            self.conditions = []
            self.jumps, self.mutables = (), ()
        for lane in lanes:
            self.variables.append(lane)
            self.lanes.append(lane)
            self.work *= lane.span
            self.regions = [
                self._divided(region, lane) if region.writable else region for region in self.regions
            ]

    def _divided(self, region: Region, lane: Term) -> Region:
        for axis, (low, high) in enumerate(region.tensor.box):
            if region.indices[axis] is None and lane.span <= high - low + 1:
                indices = list(region.indices)
                indices[axis] = self.slide(lane, low, high).expr
                return Region(region.tensor, tuple(indices), region.readable, True)
        return Region(region.tensor, region.indices, region.readable)

    def slide(self, index: Term, low: int, high: int) -> Term:
        """Move an index that is short enough to lie within bounds. Distinct values stay distinct."""
        least, most = low - index.low, high - index.high
        shifted = least < most and self.draft.maybe(config.SHIFTS)
        shift = self.choices.integer(least, most) if shifted else min(max(0, least), most)
        if index.span > 1 and self.draft.maybe(config.REVERSALS):
            return (index.low + index.high + shift) - index
        return index + shift

    def constant(self, value: int) -> Term:
        return literal(value, self.draft.index_type)

    def read(self, tensor: Tensor, indices: Iterable[Expr]) -> Term:
        tensor.loads += 1
        tensor.awaited = False
        if self.repeats > 1 and not tensor.room:
            tensor.room = tensor.low, tensor.high
        return Term(Load(tensor.buffer, tuple(indices)), tensor.low, tensor.high)

    def write(self, tensor: Tensor, indices: Iterable[Expr], value: Term) -> None:
        """Emit a store, whose value must already suit the tensor's type and `room`."""
        tensor.low, tensor.high = min(tensor.low, value.low), max(tensor.high, value.high)
        tensor.stores += 1
        self.draft.stores += 1
        self.emit(Store(tensor.buffer, tuple(indices), value.expr))

    def replace(self, old: Region, new: Region) -> None:
        self.regions[self.regions.index(old)] = new
