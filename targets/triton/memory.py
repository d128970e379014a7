"""Write loads, stores and atomics in Triton, and decide where each temporary lives."""

import itertools
import math
from collections.abc import Sequence

from tilefuzz.ir.case import Case
from tilefuzz.ir.dtypes import BOOL, I32
from tilefuzz.ir.expressions import TRUE, Buffer, Const, Expr, Load, PaddedLoad, Shape, Slice, Var
from tilefuzz.ir.shapes import region_shape, shape_of
from tilefuzz.ir.statements import ORDERED_LOOPS, Atomic, Body, ClippedStore, For, Store
from tilefuzz.ir.walk import buffers_read, buffers_written, find
from tilefuzz.targets.outside.accesses import own_accesses
from tilefuzz.targets.outside.barriers import BarrierPlacer
from tilefuzz.targets.outside.errors import UnsupportedError
from tilefuzz.targets.triton import tiles, values
from tilefuzz.targets.triton.accesses import (
    MemoryAccess,
    is_only_whole,
    memory_accesses,
    start_of,
)
from tilefuzz.targets.triton.addresses import AddressWriter, region_of
from tilefuzz.targets.triton.barriers import commuting_buffers
from tilefuzz.targets.triton.descriptors import Descriptor
from tilefuzz.targets.triton.spellings import chosen_spellings
from tilefuzz.targets.triton.style import Style
from tilefuzz.targets.triton.values import Value, call, infix, quoted, triton_type, where

_MOST_BINS = 1024
# The keywords for each value of the options `load` and `store`.
_CACHING = {
    **{how: {"cache_modifier": quoted(how)} for how in (".ca", ".cg", ".cv", ".wb", ".cs", ".wt")},
    **{how: {"eviction_policy": quoted(how)} for how in ("evict_first", "evict_last")},
    "volatile": {"volatile": "True"},
}
# Programs share nothing through a plain access, so the narrowest scope is enough for one that is made atomic.
_ORDERS = {"acquire": {}, "release": {}, "relaxed": {"sem": quoted("relaxed"), "scope": quoted("cta")}}


class MemoryWriter(AddressWriter):
    """The kernel is passed `scratch` and `host_descriptors`."""

    def __init__(self, case: Case, style: Style) -> None:
        commuting = commuting_buffers(case.kernel.body)
        barriers = BarrierPlacer(lambda buffer: style.barriers and buffer not in commuting)
        super().__init__(style, barriers, chosen_spellings(case, style))
        # The programs along each axis of the launch.
        self.grid: list[int] = []
        read_only = set(case.kernel.buffers) - buffers_written(case.kernel)
        # The parameters that point to constants.
        self.constants = read_only if read_only and self.choice("const") else set()
        self.scratch: list[Buffer] = []
        self.host_descriptors: dict[str, Descriptor] = {}
        # What tells apart the iterations that run at the same time, each with its extent.
        self.positions: list[tuple[Expr, int]] = []
        self._temporaries = itertools.count()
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
            # Each of the iterations that run at the same time has a copy.
            offsets, size = [], buffer.size
            for position, extent in reversed(self.positions):
                offsets.append(position * size)
                size *= extent
            self.workspaces[buffer] = name, tuple(reversed(offsets))
            self.scratch.append(Buffer(name, buffer.dtype, (size,), "global"))

    def load(self, load: Load | PaddedLoad, other: Value | None = None) -> Value:
        if load.buffer in self.registers:
            return self.registers[load.buffer]
        if load in self.described:
            descriptor, block, corner = self.descriptor(load)
            loaded = self.block_access(load, descriptor, "load", corner)
            return self.named("loaded", tiles.reshaped(loaded, block, shape_of(load)))
        pointer, mask = self.address(load)
        if mask and isinstance(load, PaddedLoad):
            other = self.expr(load.pad)
        elif mask and self.style.other:
            other = other or self.expr(load.like(0))
        self._barrier_before(load)
        return self.named("loaded", self._loaded(load.buffer, pointer, mask, other))

    def _loaded(self, buffer: Buffer, pointer: Value, mask: Value | None, other: Value | None) -> Value:
        how, dtype = str(self.choice("load", buffer.name)), buffer.dtype
        if how in _ORDERS:
            loaded = call("atomic_load", pointer, mask=mask, **_ORDERS[how])
        elif how == "bits" and dtype.is_float:
            kind = call("pointer_type", f"tl.int{dtype.bits}", const="True" * (buffer in self.constants))
            integers = Value(f"{pointer.within('atom')}.to({kind.text})", pointer.axes)
            loaded = values.reinterpreted(call("load", integers, mask=mask), dtype)
        else:
            return call("load", pointer, mask=mask, other=other, **_CACHING.get(how, {}))
        return where(mask, loaded, other) if mask and other else loaded

    def store(self, store: Store | ClippedStore) -> None:
        region = region_of(store)
        if register := self.registers.get(store.buffer):
            value = tiles.broadcast(self.expr(store.value), shape_of(store.value), region, store.buffer.dtype)
            if mask := values.conjunction(self.guards):
                value = where(mask, value, register)
            self.assigned(register.text, values.broadcast(value, register.axes))
        elif store in self.described:
            self.write_block("store", store)
        else:
            value = self.operand(store.value, region)
            pointer, mask = self.address(store, value)
            self._barrier_before(store)
            how = str(self.choice("store", store.buffer.name))
            function, keywords = ("atomic_store", _ORDERS) if how in _ORDERS else ("store", _CACHING)
            self.lines.append(call(function, pointer, value, mask=mask, **keywords.get(how, {})).text)

    def atomic(self, atomic: Atomic) -> None:
        dtype, op = atomic.buffer.dtype, "xchg" if atomic.op == "exchange" else atomic.op
        if dtype.bits < 32 and op != "add":
            # language/semantic.py, `_validate_atomic_rmw_element_type`
            raise UnsupportedError(f"Triton's only atomic on {dtype} is atomic_add")
        if atomic in self.described:
            self.write_block(f"atomic_{op}", atomic)
            return
        if _only_counts(atomic) and self.choice("histogram", atomic.buffer.name):
            self._histogram(atomic)
            return
        given = [each for each in (atomic.expected, atomic.value) if each is not None]
        operands = [self.operand(each, region_of(atomic)) for each in given]
        # Each lane makes its update, even where all agree on the element and the value.
        pointer, mask = self.address(atomic, Value("", self.axes))
        order = self._order(atomic.buffer)
        self._barrier_before(atomic)
        if op == "cas":
            old = call("atomic_cas", *self._cas_arguments(atomic, given, operands, pointer, mask), **order)
        else:
            old = call(f"atomic_{op}", pointer, *operands, mask=mask, **order)
        if atomic.old is None:
            self.lines.append(old.text)
            return
        if mask and (atomic.clips or atomic.where != TRUE):
            old = where(mask, old, self.expr(atomic.old.like(0)))
        self.variables[atomic.old] = self.assigned(self.identifier(atomic.old), old)
        for known in (self.ranges, self.divisors, self.definitions):
            known.pop(atomic.old, None)

    def _order(self, buffer: Buffer) -> dict[str, str | None]:
        """Give the keywords of a buffer's atomics. A block's scope is enough only for a lone program."""
        sem, scope = self.style.of("sem", buffer.name), self.choice("scope", buffer.name)
        is_usual = scope == "gpu" or (scope == "cta" and math.prod(self.grid) > 1)
        return {
            "sem": None if sem == Style.sem else quoted(sem),
            "scope": None if is_usual else quoted(scope),
        }

    def _histogram(self, atomic: Atomic) -> None:
        """Count the updates that reach each element, and make one atomic of them."""
        buffer, (index,), count = atomic.buffer, atomic.indices, math.prod(region_of(atomic))
        bins, places = 1 << (buffer.size - 1).bit_length(), self.named("places", self.expr(index))
        # Only what lies in the buffer is counted, so the bins past its end stay empty.
        enabled = [Value(f"({places.text} >= 0) & ({places.text} < {buffer.size})", op="&")] * atomic.clips
        if atomic.where != TRUE:
            enabled.append(
                tiles.broadcast(self.expr(atomic.where), shape_of(atomic.where), shape_of(index), BOOL)
            )
        places, *masks = (tiles.reshaped(each, shape_of(index), (count,)) for each in (places, *enabled))
        counts = self.named("counts", call("histogram", places, str(bins), mask=values.conjunction(masks)))
        total = infix("*", values.converted(counts, buffer.dtype), self.expr(atomic.value))
        pointer = self.address(Load(buffer, (Slice(Const(0), bins),)))[0]
        self._barrier_before(atomic)
        self.lines.append(
            call("atomic_add", pointer, total, mask=f"{counts.text} > 0", **self._order(buffer)).text
        )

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
        dtype, region = cas.buffer.dtype, region_of(cas)
        if mask:
            self.scratch.append(Buffer(self.fresh("spare"), dtype, (1,), "global"))
            pointer = where(mask, pointer, Value(self.scratch[-1].name))
        shapes = [
            (1,) * (len(region) - len(shape)) + shape if shape else () for shape in map(shape_of, given)
        ]
        full = [tiles.broadcast(*each, region, dtype) for each in zip(operands, shapes, strict=True)]
        return [pointer, *(values.broadcast(each, pointer.axes) for each in full)]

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
                made = self.made_descriptor(buffer, descriptor)
                self.prologue.append(f"{name} = {made.text}")
        corner = ", ".join(self.expr(start_of(index)).text for index in access.indices)
        return self._descriptor_names[key], descriptor.block, f"[{corner}]"

    def made_descriptor(self, pointer: str, descriptor: Descriptor, **keywords: object) -> Value:
        """Write the call with which the kernel itself makes a descriptor."""
        buffer, block = descriptor.buffer, list(descriptor.block)
        shape, strides = (
            f"[{', '.join(self.size(buffer, kind, axis).text for axis in range(len(block)))}]"
            for kind in ("size", "stride")
        )
        return tiles.function(
            "make_tensor_descriptor", pointer, shape=shape, strides=strides, block_shape=block, **keywords
        )

    def write_block(self, method: str, write: Store | ClippedStore | Atomic) -> None:
        """Write through a descriptor, which takes only values of its block's shape (language/semantic.py)."""
        region = region_of(write)
        value = tiles.broadcast(self.expr(write.value), shape_of(write.value), region, write.buffer.dtype)
        descriptor, block, corner = self.descriptor(write)
        written = tiles.reshaped(value, region, block).text
        self.lines.append(self.block_access(write, descriptor, method, corner, written).text)

    def block_access(self, access: MemoryAccess, descriptor: str, method: str, *arguments: str) -> Value:
        """Write the call that makes an access through its descriptor."""
        if method in ("load", "store") and self.choice("functions"):
            return call(f"{method}_tensor_descriptor", descriptor, *arguments)
        return Value(f"{descriptor}.{method}({', '.join(arguments)})")


def _only_counts(atomic: Atomic) -> bool:
    """Tell whether an atomic adds one number at each of a tile of places in a vector of 32 bits or more."""
    match atomic:
        case Atomic("add", buffer, (index,), value, old=None) if not isinstance(index, Slice):
            is_scatter = index.dtype is I32 and bool(shape_of(index)) and not shape_of(value)
            return is_scatter and buffer.dtype.bits >= 32 and buffer.size <= _MOST_BINS
    return False


def _is_one_number(buffer: Buffer, uses: Sequence[MemoryAccess], scope: Body) -> bool:
    """Tell whether a temporary is one scalar that only its own iteration writes."""
    if buffer.size > 1 or not all(
        isinstance(use, Load | Store) and not region_shape(use.indices) for use in uses
    ):
        return False
    inner = [loop for loop in find(scope, For) if loop.kind not in ORDERED_LOOPS]
    return all(buffer not in buffers_written(loop) for loop in inner)
