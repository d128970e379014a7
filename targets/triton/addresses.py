"""Write the pointers and the mask of an access, with the hints and run-time sizes that options ask for."""

import math
from dataclasses import dataclass

from tilefuzz.ir.dtypes import I32
from tilefuzz.ir.expressions import TRUE, Buffer, Cast, Const, Expr, Load, Shape, Slice, Var
from tilefuzz.ir.shapes import region_shape, shape_of
from tilefuzz.ir.statements import For, Store
from tilefuzz.ir.walk import find, substitute
from tilefuzz.targets.outside.barriers import BarrierPlacer
from tilefuzz.targets.triton import tiles, values
from tilefuzz.targets.triton.accesses import MemoryAccess, clips, divisor_of, extent_of, start_of, strides_of
from tilefuzz.targets.triton.spellings import Spellings, steady_accesses
from tilefuzz.targets.triton.style import Style
from tilefuzz.targets.triton.tile_idioms import TileIdiomWriter
from tilefuzz.targets.triton.values import Value, axes_of, infix
from tilefuzz.transforms.affine import affine_of, expr_of
from tilefuzz.transforms.intervals import Interval

# Loop bounds and indices within these are far from overflow, and such a loop does not spin for long.
MODEST = Interval(-(2**16), 2**16)
# No hint claims a larger divisor.
_MOST_ALIGNED = 256


@dataclass(frozen=True)
class Size:
    """An extent or a stride that a launch passes. Triton compiles for the value of a `constexpr`."""

    name: str
    value: int
    is_constexpr: bool


class AddressWriter(TileIdiomWriter):
    """`prologue` comes before the kernel's other lines, and the kernel is passed `sizes`."""

    def __init__(self, style: Style, barriers: BarrierPlacer, spellings: Spellings) -> None:
        super().__init__(style, barriers)
        self.hinted, self.described = spellings.hinted, spellings.described
        self.prologue: list[str] = []
        self.sizes: dict[tuple[Buffer, str, int], Size] = {}
        # The factors of two of each of these divide all that its variable can hold.
        self.divisors: dict[Var, int] = {}
        # The name of a temporary's workspace, which has copies of it at these offsets.
        self.workspaces: dict[Buffer, tuple[str, tuple[Expr, ...]]] = {}
        # The pointers that the open loops carry.
        self.carried: dict[MemoryAccess, Value] = {}

    def size(self, buffer: Buffer, kind: str, axis: int) -> Value:
        """Write the "size" or the "stride" of an axis. A launch would make a constant of a 1 anyway."""
        value = (buffer.shape if kind == "size" else strides_of(buffer))[axis]
        if value == 1 or buffer.scope != "param" or (how := self.choice("shapes", buffer.name)) == "static":
            return self.expr(Const(value))
        if (buffer, kind, axis) not in self.sizes:
            name = self.fresh(f"{self.name(buffer.name).rstrip('_')}_{kind}{axis}")
            self.sizes[buffer, kind, axis] = Size(name, value, how == "constexpr")
            self.prologue += self.facts(f"{name} > 0") if how == "runtime" else []
        return Value(self.sizes[buffer, kind, axis].name)

    def facts(self, *conditions: str) -> list[str]:
        """Give the lines that tell Triton of conditions which always hold, if an option asks for them."""
        function = {"assume": "assume", "assert": "device_assert"}.get(str(self.choice("facts")))
        return [f"tl.{function}({condition})" for condition in conditions if function]

    def operand(self, expr: Expr, region: Shape) -> Value:
        return tiles.with_rank(self.expr(expr), shape_of(expr), len(region))

    def start_pointers(self, loop: For) -> list[str]:
        """Make the pointers that a loop carries into its first trip, and give the lines that move them."""
        increments = []
        for access, step in steady_accesses(loop).items():
            starts = [start_of(index) for index in access.indices]
            # An offset that wraps would part from a pointer that does not.
            is_small = all(each.dtype.bits >= 32 and self.interval(each).within(MODEST) for each in starts)
            if is_small and access not in self.described:
                first = tuple(_on_first_trip(index, loop) for index in access.indices)
                pointers, _ = self.address(Load(access.buffer, first))
                self.carried[access] = self.assigned(self.fresh("pointers"), pointers)
                increments.append(f"{self.carried[access].text} += {step}")
        return increments

    def drop_pointers(self, loop: For) -> None:
        self.carried = {
            access: each for access, each in self.carried.items() if loop.var not in find(access.indices, Var)
        }

    def pointer(self, buffer: Buffer) -> Value:
        return Value(self.workspaces[buffer][0] if buffer in self.workspaces else self.name(buffer.name))

    def address(self, access: MemoryAccess, *used: Value) -> tuple[Value, Value | None]:
        """Give the pointers of an access, one for each lane of its mask, and that mask."""
        buffer, carried, one = access.buffer, self.carried.get(access), self.expr(Const(1))
        offsets = [(self._index(offset, 1), one) for offset in self.workspaces.get(buffer, ("", ()))[1]]
        conditions = []
        for axis, (index, stride) in enumerate(zip(access.indices, strides_of(buffer), strict=True)):
            sides = self._sides(index, buffer.shape[axis]) if clips(access) else []
            if not sides and (carried or index == index.like(0)):
                continue
            step = self.size(buffer, "stride", axis)
            if isinstance(index, Const) and not sides:
                whole = self.expr(Const(index.value * stride if step.literal else index.value))
                offsets.append((whole, one if step.literal else step))
            else:
                offset = self._offset(access, axis, stride, is_reused=bool(sides))
                offsets.append((offset, step))
                conditions += [self._inside(access, axis, offset, side) for side in sides]
        if not isinstance(access, Load | Store) and access.where != TRUE:
            conditions.append(self.operand(access.where, region_of(access)))
        own = [offset for offset, _ in offsets]
        mask = values.conjunction([*filter(None, [self.mask(*own, *used, *conditions)]), *conditions])
        if carried:
            return carried, mask
        pointer = self.pointer(buffer)
        for offset, step in offsets:
            wide = values.expanded(offset, axes_of(own))
            pointer = infix("+", pointer, wide if step == one else infix("*", wide, step))
        return values.broadcast(pointer, axes_of((pointer, mask, *used))), mask

    def _offset(self, access: MemoryAccess, axis: int, stride: int, is_reused: bool) -> Value:
        """Write one index of an access, with an axis for each of the region's if it is a tile."""
        index, rank = access.indices[axis], len(region_of(access))
        offset = self._index(index, stride)
        if not isinstance(index, Slice):
            return tiles.with_rank(
                self.named("offsets", offset) if is_reused else offset, shape_of(index), rank
            )
        if self._has_hints(access, index):
            aligned = tiles.function("multiple_of", offset, self._alignment(index))
            offset = tiles.function("max_contiguous", aligned, index.extent)
        return tiles.with_new_axes(self.named("offsets", offset), rank, [_position(access, axis)])

    def _inside(self, access: MemoryAccess, axis: int, offset: Value, side: str) -> Value:
        """Compare an index with one end of its axis."""
        index, extent = access.indices[axis], access.buffer.shape[axis] * (side == "<")
        inside = infix(
            side, offset, self.size(access.buffer, "size", axis) if extent else self.expr(Const(0))
        )
        if not (isinstance(index, Slice) and self._has_hints(access, index)):
            return inside
        # No run of so many indices has the end within it.
        run = math.gcd(self._alignment(index), index.extent, extent)
        runs = [run if n == _position(access, axis) else 1 for n in range(len(region_of(access)))]
        return tiles.function("max_constancy", inside, str(runs))

    def _has_hints(self, access: MemoryAccess, index: Slice) -> bool:
        return index.dtype.bits >= I32.bits and bool(self.choice("hints", access.buffer.name))

    def _alignment(self, index: Slice) -> int:
        return math.gcd(divisor_of(index.start, self.divisors), _MOST_ALIGNED)

    def _sides(self, index: Expr, extent: int) -> list[str]:
        """List the comparisons that keep an index on its axis, but for those that always hold."""
        starts, span = self.interval(start_of(index)), extent_of(index)
        return [">="] * (starts.low < 0) + ["<"] * (starts.high + span > extent)

    def _index(self, index: Expr, stride: int) -> Value:
        """Write an index, as an i32 if its own type is too narrow.

        A product with a stride keeps the index's own width (triton-semantics.rst, "Type Promotion").
        """
        widens = index.dtype.bits < I32.bits and (stride != 1 or self.style.widen_indices)
        return self.expr(Cast(I32, index) if widens else index)


def region_of(access: MemoryAccess) -> Shape:
    region = region_shape(access.indices)
    tiles.require_powers_of_two(region)
    return region


def _on_first_trip(index: Expr, loop: For) -> Expr:
    start = expr_of(affine_of(substitute(start_of(index), {loop.var: loop.start})), index.dtype)
    return Slice(start, index.extent) if isinstance(index, Slice) else start


def _position(access: MemoryAccess, axis: int) -> int:
    """Give the axis of an access's tile that a slice among its indices makes."""
    return sum(isinstance(each, Slice) for each in access.indices[:axis])
