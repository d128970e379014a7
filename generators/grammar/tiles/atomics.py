"""Atomics on tiles and on single elements, in ways that have one right answer."""

import math
from dataclasses import dataclass

from tilefuzz.generators import tile_config
from tilefuzz.generators.grammar.dtypes import offered
from tilefuzz.generators.grammar.tiles.accesses import store
from tilefuzz.generators.grammar.tiles.compounds import compound
from tilefuzz.generators.grammar.tiles.conditions import mask
from tilefuzz.generators.grammar.tiles.frame import Frame
from tilefuzz.generators.grammar.tiles.patterns import Use, new_input, new_table
from tilefuzz.generators.grammar.tiles.placement import has_tables, place
from tilefuzz.generators.grammar.tiles.tile import Tile, capacity, constant
from tilefuzz.generators.grammar.tiles.values import leaf, operand, small_constant
from tilefuzz.generators.profile import Profile
from tilefuzz.ir.dtypes import I32, DType
from tilefuzz.ir.expressions import TRUE, Expr, Load, Shape, Var
from tilefuzz.ir.shapes import shape_of
from tilefuzz.ir.statements import ATOMIC_OPERATORS, Atomic, AtomicOp
from tilefuzz.ir.typecheck import FLOAT_ATOMICS


@dataclass(frozen=True)
class Update:
    """An atomic operation on a type, which may bind the old value."""

    op: AtomicOp
    dtype: DType
    binds_old: bool

    @property
    def budget(self) -> int:
        """The magnitude of what the target starts with, and of all that is added to one element."""
        return capacity(self.dtype) // 2

    @property
    def level(self) -> int:
        """The magnitude of a value that is not added. One that is compared may pass the signed range."""
        is_compared = self.op in ("min", "max") and self.dtype.kind == "uint"
        return capacity(self.dtype) if is_compared else self.budget // 2

    @property
    def initial_budget(self) -> int:
        # With so few values, about every other comparison finds what it expects.
        return 1 if self.op == "cas" else self.level

    def use(self, hits: int) -> Use:
        return Use(ATOMIC_OPERATORS.get(self.op, "+"), hits + 1)

    def may_collide(self, hits: int) -> bool:
        """Tell whether there is one right answer if so many updates meet in an element in any order."""
        return (
            self.op in ATOMIC_OPERATORS and not self.binds_old and (self.op != "add" or hits <= self.budget)
        )


def has_atomic(profile: Profile, op: AtomicOp, dtype: DType) -> bool:
    is_defined = dtype in tile_config.ATOMIC_TYPES and (dtype.is_integer or op in FLOAT_ATOMICS)
    return (
        profile.atomics
        and is_defined
        and dtype in profile.dtypes
        and not profile.excludes(f"atomic_{op}", dtype)
    )


def has_atomics(profile: Profile) -> bool:
    return any(has_atomic(profile, op, dtype) for op in tile_config.ATOMIC_OPS for dtype in profile.dtypes)


def draw_atomic(frame: Frame) -> Update:
    profile = frame.profile
    op = frame.choose(
        tile_config.ATOMIC_OPS, lambda op: any(has_atomic(profile, op, each) for each in profile.dtypes)
    )
    assert op is not None
    dtype = frame.choose(
        offered(tile_config.ATOMIC_TYPES, profile), lambda dtype: has_atomic(profile, op, dtype)
    )
    assert dtype is not None
    return Update(op, dtype, frame.maybe(tile_config.OLD_VALUES))


def bins_of(frame: Frame, shape: Shape, bins: int) -> tuple[Expr, bool]:
    """Load a place among so many for each element. Also tell whether some may lie outside."""
    strays = frame.maybe(tile_config.STRAY_BINS)
    where = place(frame, shape, I32, frame.counters, inside=True)
    return new_table(frame.draft, where.buffer_shape, -strays, bins - 1 + strays)[where.indices], strays


def scatters(frame: Frame, update: Update, hits: int) -> bool:
    """Decide whether a table gives the places of so many updates."""
    return has_tables(frame) and update.may_collide(hits) and frame.maybe(tile_config.SCATTERS)


def update_parameter(frame: Frame, update: Update, shape: Shape) -> None:
    """Emit an atomic on a new parameter, in which blocks, trips, lanes and elements may meet."""
    hits = frame.visits * math.prod(shape)
    indices: tuple[Expr, ...]
    if scatters(frame, update, hits):
        buffer_shape: Shape = (frame.choices.pick(tile_config.BINS),)
        index, clips = bins_of(frame, shape, buffer_shape[0])
        indices, usual = (index,), hits // buffer_shape[0]
    else:
        may_collide = update.may_collide(frame.visits)
        # Trips come one after another, so they may meet whatever the operation.
        meeting = [
            each
            for each in frame.counters
            if (may_collide or each.is_ordered) and frame.maybe(tile_config.COLLISIONS)
        ]
        where = place(frame, shape, update.dtype, [each for each in frame.counters if each not in meeting])
        buffer_shape, indices, clips = where.buffer_shape, where.indices, where.sticks_out
        hits = usual = math.prod(counter.count for counter in meeting)
    tensor = new_input(frame.draft, update.dtype, buffer_shape, update.initial_budget, update.use(usual))
    emit_atomic(frame, update, Load(tensor.buffer, indices), hits, usual, clips)


def emit_atomic(frame: Frame, update: Update, target: Load, hits: int, usual: int, clips: bool) -> None:
    """Emit an atomic that updates an element at most `hits` times, and about `usual` times on average."""
    dtype, shape = update.dtype, shape_of(target)
    budget = max(1, update.budget // hits) if update.op == "add" else update.level
    # If a table scatters one value, only a sum shows how many updates have reached each element.
    may_replicate = shape and (hits == usual or update.op == "add")
    if may_replicate and hits != usual and frame.maybe(tile_config.COUNTS):
        value = small_constant(frame, dtype, budget)
    else:
        source = operand if may_replicate and frame.maybe(tile_config.REPLICATED_VALUES) else compound
        value = source(frame, shape, dtype, budget, update.use(usual))
    expected = None
    if update.op == "cas":
        expected = (leaf(frame, shape, dtype, 1) if frame.choices.boolean() else constant(1, dtype)).expr
    enabled = mask(frame, shape) if frame.maybe(tile_config.ATOMIC_MASKS) else TRUE
    old = Var(frame.draft.name("old"), dtype, shape=shape) if update.binds_old else None
    frame.emit(Atomic(update.op, target.buffer, target.indices, value.expr, expected, enabled, clips, old))
    if old is not None:
        store(frame, Tile(old, capacity(dtype)))
