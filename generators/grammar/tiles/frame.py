"""What a statement on tiles may use at one point of a kernel."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from tilefuzz.generators import tile_config
from tilefuzz.generators.choices import Choices
from tilefuzz.generators.config import Feature
from tilefuzz.generators.grammar.context import Context
from tilefuzz.generators.grammar.draft import Draft, Tensor
from tilefuzz.generators.grammar.terms import Term, has_arithmetic
from tilefuzz.generators.grammar.tiles.tile import Tile, capacity, keeps_signs
from tilefuzz.generators.profile import Profile, TileSizes
from tilefuzz.ir.build import bind
from tilefuzz.ir.dtypes import DType
from tilefuzz.ir.expressions import Buffer, Load, Scope, Shape, Var
from tilefuzz.ir.statements import ORDERED_LOOPS, Alloc, LoopKind, Stmt

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Counter:
    """A loop around a statement. It has at most `count` trips, in each of which `value` is `step` further."""

    value: Term
    count: int
    kind: LoopKind
    step: int = 1

    @property
    def trip(self) -> Term:
        return self.value // self.step

    @property
    def is_ordered(self) -> bool:
        return self.kind in ORDERED_LOOPS

    def times(self, extent: int) -> Term:
        """Give a start that moves on by `extent` in each trip."""
        return self.value if extent == self.step else self.trip * extent


@dataclass(eq=False)
class Carried:
    """A value that loops carry in `element`, whatever the order of its updates.

    No value that has replaced it exceeds `level`, all that is ever added to it comes to `added`, and the two
    together stay within `room`. A value that has `bitwise` updates is never added to.
    """

    element: Load
    room: int
    # How many loops are around the statement that gives it its first value.
    depth: int
    level: int = 0
    added: int = 0
    bitwise: bool = False
    # Whether its room is kept for one statement, so that no other may update it.
    is_reserved: bool = False


@dataclass(eq=False)
class Frame:
    """A body that is being drawn, inside the `context` of the whole kernel."""

    context: Context
    # Whether other parts of the kernel are to see what this one stores.
    publishes: bool = False
    # What earlier parts have left. Every element of these has a value.
    inherited: tuple[Tensor, ...] = ()
    counters: tuple[Counter, ...] = ()
    # The body of the CUDA block, if this is not that one.
    outer: Frame | None = None
    offered: list[Tile] = field(default_factory=list)
    # The offered values that nothing has used yet. All frames of a part have the same list.
    waiting: list[Tile] = field(default_factory=list)
    carried: list[Carried] = field(default_factory=list)
    statements: list[Stmt] = field(default_factory=list)

    @property
    def draft(self) -> Draft:
        return self.context.draft

    @property
    def choices(self) -> Choices:
        return self.draft.choices

    @property
    def profile(self) -> Profile:
        return self.draft.profile

    @property
    def sizes(self) -> TileSizes:
        assert self.profile.tiles is not None
        return self.profile.tiles

    @property
    def visits(self) -> int:
        """How often a statement here runs, at most."""
        return self.repeats(0)

    @property
    def is_in_lanes(self) -> bool:
        """Whether this is the body of a loop over threads or lanes, where no tile can be."""
        return any(not counter.is_ordered and counter.kind != "grid" for counter in self.counters)

    def repeats(self, depth: int) -> int:
        """Count the trips of all loops around this body, but for so many of the outermost."""
        return math.prod(counter.count for counter in self.counters[depth:])

    def maybe(self, feature: Feature) -> bool:
        return self.draft.maybe(feature)

    def oddly(self, feature: Feature) -> bool:
        """Decide whether to use a feature here that ordinary kernels never have."""
        return self.draft.on(tile_config.IRREGULAR) and self.draft.maybe(feature)

    def count(self, feature: Feature, counts: Sequence[int]) -> int:
        """Draw one of the counts if the feature is to be used here, and otherwise give 0."""
        return self.choices.pick(counts) if self.maybe(feature) else 0

    def choose(self, weights: Mapping[T, int], is_possible: Callable[[T], object]) -> T | None:
        """Draw a possible option, if there is one. Ruling one out changes no case that did not draw it."""
        if weights and is_possible(first := self.choices.weighted(weights)):
            return first
        possible = {option: weight for option, weight in weights.items() if is_possible(option)}
        return self.choices.weighted(possible) if possible else None

    def dtype(self, is_possible: Callable[[DType], object]) -> DType | None:
        return self.choose(
            {each: tile_config.DTYPE_WEIGHTS[each] for each in self.profile.dtypes}, is_possible
        )

    def number_type(self, least_capacity: int = 0) -> DType:
        """Draw a type that has arithmetic, and so much capacity if any has."""
        roomy = self.dtype(lambda each: has_arithmetic(each) and capacity(each) >= least_capacity)
        return roomy or max(filter(has_arithmetic, self.profile.dtypes), key=capacity)

    def has(self, operation: str, dtype: DType) -> bool:
        return not self.profile.excludes(operation, dtype)

    def has_cast(self, source: DType, dtype: DType) -> bool:
        """Tell whether small whole numbers can be brought from one type to another as they are."""
        return source is dtype or (
            keeps_signs(source, dtype) and not self.profile.excludes("cast", source, dtype)
        )

    def emit(self, *statements: Stmt) -> None:
        self.statements += statements

    def nested(self, *counters: Counter) -> Frame:
        """Open an empty body inside this one."""
        is_block = any(counter.kind == "grid" for counter in counters)
        return Frame(
            self.context,
            self.publishes,
            self.inherited,
            (*self.counters, *counters),
            None if is_block else self.outer or self,
            list(self.offered),
            self.waiting,
            list(self.carried),
        )

    def allocate(self, dtype: DType, shape: Shape, scope: Scope, hint: str) -> Buffer:
        """Declare a buffer, mostly ahead of all the loops of the CUDA block."""
        buffer = Buffer(self.draft.name(hint), dtype, shape, scope)
        (self if self.oddly(tile_config.INNER_ALLOCS) else self.outer or self).emit(Alloc(buffer))
        return buffer

    def bind(self, tile: Tile, hint: str = "", is_movable: bool = False) -> Tile:
        """Name a value. One that `is_movable` depends on no statement of this body."""
        let = bind(self.draft.name(hint) if hint else self.draft.letter("binding"), tile.expr)
        position = len(self.statements)
        if is_movable and self.oddly(tile_config.EARLY_LOADS):
            position -= self.choices.integer(0, position)
        self.statements.insert(position, let)
        return tile.moved(let.var)

    def named(self, tile: Tile) -> Tile:
        """Name a value that is to be used twice, unless it has a name."""
        return tile if isinstance(tile.expr, Var) else self.bind(tile)

    def offer(self, tile: Tile) -> None:
        """Name a value for later statements. If none of them uses it, it is stored when the body ends."""
        self.offered.append(self.named(tile))
        self.waiting.append(self.offered[-1])

    def read(self, carried: Carried) -> Tile:
        """Give a carried value. Inside a loop, updates that are yet to be drawn may have come before."""
        so_far = carried.level + carried.added
        return Tile(carried.element, max(carried.room, so_far) if self.counters[carried.depth :] else so_far)
