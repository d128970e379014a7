"""Write loads, stores and atomics in Triton, and decide where each temporary lives."""

import itertools
from collections.abc import Sequence

from tilefuzz.ir.case import Case
from tilefuzz.ir.dtypes import I32
from tilefuzz.ir.expressions import TRUE, Buffer, Cast, Const, Expr, Load, PaddedLoad, Shape, Slice, Var
from tilefuzz.ir.shapes import region_shape, shape_of
from tilefuzz.ir.statements import ORDERED_LOOPS, Atomic, Body, ClippedStore, For, Store
from tilefuzz.ir.walk import buffers_read, buffers_written, find, substitute
from tilefuzz.targets.outside.accesses import own_accesses
from tilefuzz.targets.outside.barriers import BarrierPlacer
from tilefuzz.targets.outside.errors import UnsupportedError
from tilefuzz.targets.triton import tiles, values
from tilefuzz.targets.triton.accesses import (
    MemoryAccess,
    clips,
    extent_of,
    is_only_whole,
    memory_accesses,
    start_of,
    strides_of,
)
from tilefuzz.targets.triton.barriers import commuting_buffers
from tilefuzz.targets.triton.descriptors import Descriptor
from tilefuzz.targets.triton.expressions import ExpressionWriter
from tilefuzz.targets.triton.spellings import chosen_spellings, steady_accesses
from tilefuzz.targets.triton.style import Style
from tilefuzz.targets.triton.values import Value, axes_of, call, infix, triton_type, where
from tilefuzz.transforms.affine import affine_of, expr_of
from tilefuzz.transforms.intervals import Interval

# Loop bounds and indices within these are far from overflow, and such a loop does not spin for long.
MODEST = Interval(-(2**16), 2**16)


class MemoryWriter(ExpressionWriter):
    """`prologue` makes descriptors, and the kernel is passed `scratch` and `host_descriptors`."""

    def __init__(self, case: Case, style: Style) -> None:
        commuting = commuting_buffers(case.kernel.body)
        super().__init__(style, BarrierPlacer(lambda buffer: style.barriers and buffer not in commuting))
        self.prologue: list[str] = []
        self.scratch: list[Buffer] = []
        self.host_descriptors: dict[str, Descriptor] = {}
        # What tells apart the iterations that run at the same time, each with its extent.
        self.positions: list[tuple[Expr, int]] = []
        # A workspace has a copy of its temporary for each of those, at these offsets.
        self._copies: dict[Buffer, tuple[Expr, ...]] = {}
        self._workspaces: dict[Buffer, str] = {}
        self._carried: dict[MemoryAccess, Value] = {}
        self._temporaries = itertools.count()
        spellings = chosen_spellings(case, style)
        self.hinted, self.described = spellings.hinted, spellings.described
        self._descriptor_names: dict[tuple[Descriptor, str], str] = {}

    def identifier(self, symbol: Var) -> str:
        """Name a variable. Triton wants one type for a name in both arms of an `if` (code_generator.py)."""
        return self.name(symbol.name, f"{symbol.dtype}{symbol.shape}")

    def alloc(self, buffer: Buffer, scope: Body) -> None:
        """Make a temporary a variable if it can be one, and else give it a workspace in global memory."""
        name = self.name(buffer.name, f"temporary {next(self._temporaries)}")
        uses = [access for access in memory_accesses(scope) if access.buffer == buffer]
        self.registers.pop(buffer, None)
        if _is_one_number(buffer, uses, scope):
            zeros = f"tl.zeros({values.shape(self.axes)}, {triton_type(buffer.dtype)})"
            self.registers[buffer] = self.assigned(name, Value(zeros, self.axes))
        elif is_only_whole(buffer, scope):
            self.registers[buffer] = Value(name)
            if uses and not (any(uses[0] is stmt for stmt in scope) and buffer not in buffers_read(uses[0])):
                # A variable has to exist before a loop or a branch can assign to it.
                tiles.require_powers_of_two(buffer.shape)
                self.assigned(name, tiles.function("zeros", buffer.shape, triton_type(buffer.dtype)))
        else:
            offsets, size = [], buffer.size
            for position, extent in reversed(self.positions):
                offsets.append(position * size)
                size *= extent
            self._copies[buffer], self._workspaces[buffer] = tuple(reversed(offsets)), name
            self.scratch.append(Buffer(name, buffer.dtype, (size,), "global"))

    def load(self, load: Load | PaddedLoad, other: Value | None = None) -> Value:
        if load.buffer in self.registers:
            return self.registers[load.buffer]
        if load in self.described:
            descriptor, block, corner = self.descriptor(load)
            loaded = self.block_access(load, descriptor, "load", corner)
            return self.named("loaded", tiles.reshaped(loaded, block, shape_of(load)))
        pointer, mask = self._address(load)
        if mask and isinstance(load, PaddedLoad):
            other = self.expr(load.pad)
        elif mask and self.style.other:
            other = other or self.expr(load.like(0))
        self._barrier_before(load)
        return self.named("loaded", call("load", pointer, mask=mask, other=other))

    def store(self, store: Store | ClippedStore) -> None:
        region = _region(store)
        if register := self.registers.get(store.buffer):
            value = tiles.broadcast(self.expr(store.value), shape_of(store.value), region, store.buffer.dtype)
            if mask := values.conjunction(self.guards):
                value = where(mask, value, register)
            self.assigned(register.text, values.broadcast(value, register.axes))
        elif store in self.described:
            self.write_block("store", store)
        else:
            value = self._operand(store.value, region)
            pointer, mask = self._address(store, value)
            self._barrier_before(store)
            self.lines.append(call("store", pointer, value, mask=mask).text)

    def atomic(self, atomic: Atomic) -> None:
        dtype, op = atomic.buffer.dtype, "xchg" if atomic.op == "exchange" else atomic.op
        if dtype.bits < 32 and op != "add":
            # language/semantic.py, `_validate_atomic_rmw_element_type`
            raise UnsupportedError(f"Triton's only atomic on {dtype} is atomic_add")
        if atomic in self.described:
            self.write_block(f"atomic_{op}", atomic)
            return
        given = [each for each in (atomic.expected, atomic.value) if each is not None]
        operands = [self._operand(each, _region(atomic)) for each in given]
        # Each lane makes its update, even where all agree on the element and the value.
        pointer, mask = self._address(atomic, Value("", self.axes))
        order = self.style.of("sem", atomic.buffer.name)
        sem = Value(f'"{order}"') if order != Style.sem else None
        self._barrier_before(atomic)
        if op == "cas":
            old = call("atomic_cas", *self._cas_arguments(atomic, given, operands, pointer, mask), sem=sem)
        else:
            old = call(f"atomic_{op}", pointer, *operands, mask=mask, sem=sem)
        if atomic.old is None:
            self.lines.append(old.text)
            return
        if mask and (atomic.clips or atomic.where != TRUE):
            old = where(mask, old, self.expr(atomic.old.like(0)))
        self.variables[atomic.old] = self.assigned(self.identifier(atomic.old), old)
        self.ranges.pop(atomic.old, None)

    def _cas_arguments(
        self,
        cas: Atomic,
        given: Sequence[Expr],
        operands: Sequence[Value],
        pointer: Value,
        mask: Value | None,
    ) -> list[Value]:
        """Send the disabled lanes to a spare element, and give the operands the pointer's shape.

        `tl.atomic_cas` takes no mask, and neither casts nor broadcasts (language/semantic.py).
        """
        dtype, region = cas.buffer.dtype, _region(cas)
        if mask:
            self.scratch.append(Buffer(self.fresh("spare"), dtype, (1,), "global"))
            pointer = where(mask, pointer, Value(self.scratch[-1].name))
        shapes = [
            (1,) * (len(region) - len(shape)) + shape if shape else () for shape in map(shape_of, given)
        ]
        full = [tiles.broadcast(*each, region, dtype) for each in zip(operands, shapes, strict=True)]
        return [pointer, *(values.broadcast(each, pointer.axes) for each in full)]

    def _operand(self, expr: Expr, region: Shape) -> Value:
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
                pointers, _ = self._address(Load(access.buffer, first))
                self._carried[access] = self.assigned(self.fresh("pointers"), pointers)
                increments.append(f"{self._carried[access].text} += {step}")
        return increments

    def drop_pointers(self, loop: For) -> None:
        self._carried = {
            access: each
            for access, each in self._carried.items()
            if loop.var not in find(access.indices, Var)
        }

    def _address(self, access: MemoryAccess, *used: Value) -> tuple[Value, Value | None]:
        """Give the pointers of an access, one for each lane of its mask, and that mask."""
        buffer, carried = access.buffer, self._carried.get(access)
        offsets = [(self._index(offset, 1), 1) for offset in self._copies.get(buffer, ())]
        conditions = []
        for axis, (index, stride) in enumerate(zip(access.indices, strides_of(buffer), strict=True)):
            bounds = self._bounds(index, buffer.shape[axis]) if clips(access) else []
            if isinstance(index, Const) and not bounds:
                offsets += [(self._index(Const(index.value * stride), 1), 1)] * bool(index.value)
            elif bounds or not carried:
                offset = self._offset(access, axis, stride, is_reused=bool(bounds))
                offsets.append((offset, stride))
                conditions += [infix(op, offset, self.expr(Const(bound))) for op, bound in bounds]
        if not isinstance(access, Load | Store) and access.where != TRUE:
            conditions.append(self._operand(access.where, _region(access)))
        own = [offset for offset, _ in offsets]
        mask = values.conjunction([*filter(None, [self.mask(*own, *used, *conditions)]), *conditions])
        if carried:
            return carried, mask
        pointer = Value(self._workspaces.get(buffer) or self.name(buffer.name))
        for offset, stride in offsets:
            step = values.expanded(offset, axes_of(own))
            pointer = infix("+", pointer, step if stride == 1 else infix("*", step, self.expr(Const(stride))))
        return values.broadcast(pointer, axes_of((pointer, mask, *used))), mask

    def _offset(self, access: MemoryAccess, axis: int, stride: int, is_reused: bool) -> Value:
        """Write one index of an access, with an axis for each of the region's if it is a tile."""
        index, rank = access.indices[axis], len(_region(access))
        offset = self._index(index, stride)
        if isinstance(index, Slice):
            earlier = sum(isinstance(each, Slice) for each in access.indices[:axis])
            return tiles.with_new_axes(self.named("offsets", offset), rank, [earlier])
        return tiles.with_rank(self.named("offsets", offset) if is_reused else offset, shape_of(index), rank)

    def _bounds(self, index: Expr, extent: int) -> list[tuple[str, int]]:
        """List the comparisons that keep an index on its axis, but for those that always hold."""
        starts, span = self.interval(start_of(index)), extent_of(index)
        return [(">=", 0)] * (starts.low < 0) + [("<", extent)] * (starts.high + span > extent)

    def _index(self, index: Expr, stride: int) -> Value:
        """Write an index, as an i32 if its own type is too narrow.

        A product with a stride keeps the index's own width (triton-semantics.rst, "Type Promotion").
        """
        widens = index.dtype.bits < I32.bits and (stride != 1 or self.style.widen_indices)
        return self.expr(Cast(I32, index) if widens else index)

    def _barrier_before(self, access: MemoryAccess) -> None:
        if self.barriers.needs_barrier(own_accesses(access)):
            self.lines.append("tl.debug_barrier()")

    def descriptor(self, access: MemoryAccess) -> tuple[str, Shape, str]:
        """Give the name of an access's descriptor, the shape of its block, and the list of its offsets."""
        descriptor, maker = key = self.described[access]
        if key not in self._descriptor_names:
            buffer = self.name(descriptor.buffer.name)
            name = self._descriptor_names[key] = self.fresh(f"{buffer.rstrip('_')}_desc")
            if maker == "host":
                self.host_descriptors[name] = descriptor
            else:
                self.prologue.append(f"{name} = {self.made_descriptor(buffer, descriptor).text}")
        corner = ", ".join(self.expr(start_of(index)).text for index in access.indices)
        return self._descriptor_names[key], descriptor.block, f"[{corner}]"

    def made_descriptor(self, pointer: str, descriptor: Descriptor, **keywords: object) -> Value:
        """Write the call with which the kernel itself makes a descriptor."""
        shape, strides, block = map(list, (descriptor.buffer.shape, descriptor.strides, descriptor.block))
        return tiles.function(
            "make_tensor_descriptor", pointer, shape=shape, strides=strides, block_shape=block, **keywords
        )

    def write_block(self, method: str, write: Store | ClippedStore | Atomic) -> None:
        """Write through a descriptor, which takes only values of its block's shape (language/semantic.py)."""
        region = _region(write)
        value = tiles.broadcast(self.expr(write.value), shape_of(write.value), region, write.buffer.dtype)
        descriptor, block, corner = self.descriptor(write)
        written = tiles.reshaped(value, region, block).text
        self.lines.append(self.block_access(write, descriptor, method, corner, written).text)

    def block_access(self, access: MemoryAccess, descriptor: str, method: str, *arguments: str) -> Value:
        """Write the call that makes an access through its descriptor."""
        return Value(f"{descriptor}.{method}({', '.join(arguments)})")


def _region(access: MemoryAccess) -> Shape:
    region = region_shape(access.indices)
    tiles.require_powers_of_two(region)
    return region


def _on_first_trip(index: Expr, loop: For) -> Expr:
    start = expr_of(affine_of(substitute(start_of(index), {loop.var: loop.start})), index.dtype)
    return Slice(start, index.extent) if isinstance(index, Slice) else start


def _is_one_number(buffer: Buffer, uses: Sequence[MemoryAccess], scope: Body) -> bool:
    """Tell whether a temporary is one scalar that only its own iteration writes."""
    if buffer.size > 1 or not all(
        isinstance(use, Load | Store) and not region_shape(use.indices) for use in uses
    ):
        return False
    inner = [loop for loop in find(scope, For) if loop.kind not in ORDERED_LOOPS]
    return all(buffer not in buffers_written(loop) for loop in inner)
