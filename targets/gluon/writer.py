"""Write Triton source that keeps to what Gluon's language has."""

import math
from collections.abc import Sequence
from dataclasses import replace

from tilefuzz.ir.case import Case, OptionValue
from tilefuzz.ir.dtypes import DType
from tilefuzz.ir.expressions import (
    Arange,
    Binary,
    Broadcast,
    Buffer,
    Dot,
    ExpandDims,
    Expr,
    Flip,
    Gather,
    Load,
    PaddedLoad,
    Reduce,
    Reshape,
    Shape,
    Sort,
    Var,
)
from tilefuzz.ir.shapes import shape_of
from tilefuzz.ir.statements import Body, Let, Store
from tilefuzz.ir.walk import find, walk
from tilefuzz.targets.gluon import arithmetic, functions, products, shared
from tilefuzz.targets.gluon.functions import Functions
from tilefuzz.targets.gluon.style import GluonStyle
from tilefuzz.targets.gluon.tensors import Owner, drawn_layout
from tilefuzz.targets.gluon.workspaces import fits_shared_memory
from tilefuzz.targets.outside.barriers import BarrierPlacer
from tilefuzz.targets.outside.writer import Identifiers
from tilefuzz.targets.triton import tiles
from tilefuzz.targets.triton.accesses import MemoryAccess
from tilefuzz.targets.triton.barriers import commuting_buffers
from tilefuzz.targets.triton.descriptors import Descriptor
from tilefuzz.targets.triton.helpers import COMBINERS
from tilefuzz.targets.triton.values import Value
from tilefuzz.targets.triton.writer import Writer


class _Identifiers(Identifiers):
    """Notes in `owners` which variable or buffer each identifier stands for."""

    def __init__(self, case: Case) -> None:
        super().__init__()
        self.owners: dict[str, Owner] = {}
        self._symbols = set(find(case.kernel, Var)) | set(find(case.kernel, Buffer))

    def __call__(self, name: str, kind: str = "") -> str:
        identifier = super().__call__("gl_" if name == "gl" else name, kind)
        if symbols := [each for each in self._symbols if each.name == name]:
            dtypes: set[DType] = {each.dtype for each in symbols}
            is_buffer = any(isinstance(each, Buffer) for each in symbols)
            self.owners[identifier] = Owner(
                name, dtypes.pop() if len(dtypes) == 1 else None, is_buffer=is_buffer
            )
        return identifier


class GluonWriter(Writer):
    """What it writes may call `functions`. `owners` says whose options hold for each identifier."""

    style: GluonStyle

    def __init__(self, case: Case, style: GluonStyle) -> None:
        super().__init__(case, style)
        self.name = identifiers = _Identifiers(case)
        self.owners = identifiers.owners
        self.functions, self.source_kernel = Functions(), case.kernel
        # The workspaces that move to shared memory, with the names of their temporaries.
        self.in_shared: dict[Buffer, str] = {}
        # The compiler places the barriers for shared memory.
        self._unwatched = commuting_buffers(case.kernel.body)
        self.barriers = BarrierPlacer(lambda buffer: buffer not in self._unwatched)
        self._results = product_results(case)
        self.described = {
            access: (replace(descriptor, swizzle=self._swizzle(descriptor)), maker)
            for access, (descriptor, maker) in self.described.items()
            if style.machine.has_tma and is_describable(descriptor.buffer)
        }

    def _swizzle(self, descriptor: Descriptor) -> int:
        variant = self.style.variant_of(descriptor.buffer.name, "descriptor")
        return variant.pick(shared.swizzles(descriptor.block, descriptor.buffer.dtype))

    def choice(self, key: str, name: str = "") -> OptionValue:
        """Give an idiom's value. The ways to load and store are those of global memory."""
        is_shared = key in ("load", "store") and name in self.in_shared.values()
        return "plain" if is_shared else super().choice(key, name)

    def alloc(self, buffer: Buffer, scope: Body) -> None:
        before = len(self.scratch)
        super().alloc(buffer, scope)
        is_wanted = self.style.of("shared", buffer.name) in shared.KINDS and self.style.machine.ctas == 1
        for workspace in self.scratch[before:]:
            if is_wanted and fits_shared_memory(buffer, workspace, scope):
                self.in_shared[workspace] = buffer.name
                self._unwatched.add(buffer)

    def expr(self, expr: Expr) -> Value:
        match expr:
            case Sort(value, axis, descending) if not (value.dtype.is_fp8 and self.style.widen_fp8):
                # Gluon has no sort.
                shape = shape_of(expr)
                sort = functions.bitonic_sort(shape, axis, descending, drawn_layout(self.style, "", shape))
                return self._applied(
                    self.functions.name("sort", sort), (value, _positions(shape, axis)), shape
                )
            case Binary() if found := arithmetic.spelling(expr, self.style, self.functions):
                return self._applied(*found, shape_of(expr))
            case Flip(value, axis):
                # Gluon has no flip.
                shape = shape_of(expr)
                return self.expr(Gather(value, shape[axis] - 1 - _positions(shape, axis), axis))
            case Reduce("argmin" | "argmax"):
                return self._extreme_position(expr)
            case ExpandDims(Reduce("argmin" | "argmax") as reduce):
                return tiles.rearranged(expr, self.expr(reduce))
            case Dot():
                return self._product(expr)
        return super().expr(expr)

    def _applied(self, function: str, operands: Sequence[Expr], shape: Shape) -> Value:
        """Call one of `functions`, whose operands all have this shape."""
        tiles.require_powers_of_two(shape)
        whole = (tiles.broadcast(self.expr(each), shape_of(each), shape, each.dtype) for each in operands)
        return Value(f"{function}({', '.join(each.text for each in whole)})")

    def operands(self, left: Expr, right: Expr) -> tuple[Value, Value]:
        """Where zeros are made with `zeros_like`, make other constants of a tile with `full_like`."""
        first, second = super().operands(left, right)
        if second.literal and shape_of(left) and self.choice("zeros_like"):
            first = self.named("operand", first)
            return first, tiles.function("full_like", first, second)
        return first, second

    def _extreme_position(self, reduce: Reduce) -> Value:
        """Reduce pairs of a value and its position, since Gluon has no `argmin` or `argmax`."""
        value, shape = self.expr(reduce.value), shape_of(reduce.value)
        if reduce.value.dtype.is_fp8 and self.style.widen_fp8:
            value = Value(f"{value.within('atom')}.to(tl.float32)")
        positions = self.expr(_positions(shape, reduce.axis))
        return Value(f"tl.reduce(({value.text}, {positions.text}), {reduce.axis}, {COMBINERS[reduce.op]})[1]")

    def _product(self, dot: Dot) -> Value:
        tiles.require_powers_of_two(shape_of(dot))
        # This turns away what Triton's own products cannot take either.
        tiles.product(dot, (), self.style.precision)
        name = self._results.get(dot, "")
        kind, variant = str(self.style.of("product", name)), self.style.variant_of(name, "product")
        function = products.product(dot, kind, self.style.machine, variant)
        addend = Broadcast(dot.like(0), shape_of(dot)) if dot.addend is None else dot.addend
        given = ", ".join(self.expr(each).text for each in (dot.left, dot.right, addend))
        return Value(f"{self.functions.name('multiply', function)}({given})")

    def load(self, load: Load | PaddedLoad, other: Value | None = None) -> Value:
        loaded, buffer = super().load(load, other), load.buffer
        is_global = buffer not in self.registers and buffer.name not in self.in_shared.values()
        if is_global and loaded.text not in self.owners:
            machine = self.style.machine
            # A lane of CDNA 4 copies 32 or 128 bits (language/amd/cdna4/async_copy.py).
            can_copy = (
                is_copyable(buffer) if machine.has_copies else (machine.cdna, buffer.dtype.bits) == (4, 32)
            )
            is_copied = (
                can_copy and load not in self.described and bool(self.style.of("async_copy", buffer.name))
            )
            self.owners[loaded.text] = Owner(buffer.name, buffer.dtype, is_copied=is_copied)
        return loaded

    def descriptor_layout(self, descriptor: Descriptor) -> str:
        return shared.nvmma_text(descriptor.swizzle or 0, descriptor.buffer.dtype, len(descriptor.block))

    def made_descriptor(self, pointer: str, descriptor: Descriptor, **keywords: object) -> Value:
        made = super().made_descriptor(
            pointer, descriptor, layout=self.descriptor_layout(descriptor), **keywords
        )
        return Value(made.text.replace("tl.", "hopper.tma.", 1))

    def block_access(self, access: MemoryAccess, descriptor: str, method: str, *arguments: str) -> Value:
        block, name = self.described[access][0].block, access.buffer.name
        layout = drawn_layout(self.style, name, block)
        if method == "load":
            function = functions.tma_load(self.style, self.functions, name, block, layout)
        else:
            function = functions.tma_write(self.style, self.functions, name, method, layout)
        return Value(f"{function}({', '.join([descriptor, *arguments])})")


def is_describable(buffer: Buffer) -> bool:
    """Tell whether Gluon's descriptors take a buffer's type (nvidia/hopper.py)."""
    return buffer.dtype.bits in (8, 16, 32)


def is_copyable(buffer: Buffer) -> bool:
    """Tell whether `cp.async` can move a single element, for it moves at least 4 bytes (PTX ISA)."""
    return buffer.dtype.bits >= 32


def product_results(case: Case) -> dict[Dot, str]:
    """Name the variable or buffer that each product goes to, whose options choose its instructions."""
    return {
        dot: node.var.name if isinstance(node, Let) else node.buffer.name
        for node in walk(case.kernel)
        if isinstance(node, Let | Store)
        for dot in find(node, Dot)
    }


def _positions(shape: Shape, axis: int | None) -> Expr:
    """Give each element its position along an axis, or in the whole tile."""
    if axis is None:
        return Reshape(Arange(math.prod(shape)), shape)
    positions: Expr = Arange(shape[axis])
    for later in range(1, len(shape) - axis):
        positions = ExpandDims(positions, later)
    return Broadcast(positions, shape)
