"""Write a case in Gluon: Triton's writer says what to compute, and `statements.py` then adds the layouts."""

import ast
import math
import re
from collections import Counter
from dataclasses import replace

from tilefuzz.ir.case import Case
from tilefuzz.ir.dtypes import DType
from tilefuzz.ir.expressions import (
    Arange,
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
from tilefuzz.ir.statements import Let, Store
from tilefuzz.ir.walk import find, walk
from tilefuzz.targets.gluon import functions, shared
from tilefuzz.targets.gluon.functions import Function
from tilefuzz.targets.gluon.statements import with_layouts
from tilefuzz.targets.gluon.style import GluonStyle
from tilefuzz.targets.gluon.tensors import Owner, drawn_layout
from tilefuzz.targets.outside.errors import UnsupportedError
from tilefuzz.targets.outside.writer import Identifiers, indent
from tilefuzz.targets.triton import tiles
from tilefuzz.targets.triton.accesses import MemoryAccess
from tilefuzz.targets.triton.descriptors import Descriptor
from tilefuzz.targets.triton.values import Value
from tilefuzz.targets.triton.writer import Script, Writer, script_of

IMPORTS = (
    "import triton",
    "from triton.experimental import gluon",
    "from triton.experimental.gluon import language as gl",
)
_CARDS = ("ampere", "hopper", "blackwell")
_RENAMED = {"debug_barrier": "barrier"}
# The innermost layout that is worth a name.
_LAYOUT = re.compile(r"gl\.(?!Slice|Auto|Coalesced)(\w+)Layout(\.\w+)?\([^()]*\)")


def write(case: Case, style: GluonStyle) -> Script:
    """Write a case in Gluon, or raise `UnsupportedError`."""
    writer = _GluonWriter(case, style)
    script = script_of(case, writer)
    texts = [
        _definition(name, ", ".join(each.parameters), "\n".join(each.lines))
        for name, each in writer.functions.items()
    ]
    for function in ast.parse(script.function).body:
        assert isinstance(function, ast.FunctionDef)
        body = with_layouts(function, style, writer.functions, writer.owners)
        texts.append(
            _definition(function.name, ast.unparse(function.args), "\n".join(map(ast.unparse, body)))
        )
    text = re.sub(
        r"\btl\.(\w+)", lambda found: f"gl.{_RENAMED.get(found[1], found[1])}", "\n\n\n".join(texts)
    )
    cards = ", ".join(card for card in _CARDS if re.search(rf"\b{card}\.", text))
    imports = (*IMPORTS, *[f"from triton.experimental.gluon.language.nvidia import {cards}"] * bool(cards))
    return replace(script, function=text, imports=imports)


def _definition(name: str, parameters: str, body: str) -> str:
    """Write a function, which begins by naming its layouts."""
    counts, named = Counter[str](), []
    while found := _LAYOUT.search(body):
        kind = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", found[1]).lower()
        kind = re.sub("_?distributed_?", "", kind)
        counts[kind] += 1
        named.append(f"{kind}_layout{counts[kind]}: gl.constexpr = {found[0]}")
        body = body.replace(found[0], f"{kind}_layout{counts[kind]}")
    return "\n".join(["@gluon.jit", f"def {name}({parameters}):", *indent([*named, *body.splitlines()])])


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


class _GluonWriter(Writer):
    """Writes Triton source that keeps to what Gluon has, and that may call `functions`."""

    style: GluonStyle

    def __init__(self, case: Case, style: GluonStyle) -> None:
        super().__init__(case, style)
        self.name = identifiers = _Identifiers(case)
        self.owners = identifiers.owners
        self.functions: dict[str, Function] = {}
        self._results = product_results(case)
        self.described = {
            access: (replace(descriptor, swizzle=self._swizzle(descriptor)), maker)
            for access, (descriptor, maker) in self.described.items()
            if style.machine.has_tma and is_describable(descriptor.buffer)
        }

    def _swizzle(self, descriptor: Descriptor) -> int:
        variant = self.style.variant_of(descriptor.buffer.name, "descriptor")
        return variant.pick(shared.swizzles(descriptor.block, descriptor.buffer.dtype))

    def _named_function(self, hint: str, function: Function) -> str:
        name = next((name for name, each in self.functions.items() if each == function), None) or self.fresh(
            hint
        )
        self.functions[name] = function
        return name

    def expr(self, expr: Expr) -> Value:
        match expr:
            case Sort():
                raise UnsupportedError("Gluon has no sort")
            case Flip(value, axis):
                # Gluon has no flip.
                shape = shape_of(expr)
                return self.expr(Gather(value, shape[axis] - 1 - _positions(shape, axis), axis))
            case Reduce("argmin" | "argmax"):
                return self._extreme_position(expr)
            case Dot():
                return self._product(expr)
        return super().expr(expr)

    def _extreme_position(self, reduce: Reduce) -> Value:
        """Reduce pairs of a value and its position, since Gluon has no `argmin` or `argmax`."""
        value, shape = self.expr(reduce.value), shape_of(reduce.value)
        if reduce.value.dtype.is_fp8 and self.style.widen_fp8:
            value = Value(f"{value.within('atom')}.to(tl.float32)")
        positions = self.expr(_positions(shape, reduce.axis))
        combine = self._named_function(f"combine_{reduce.op}", functions.first_extreme(reduce.op))
        return Value(f"tl.reduce(({value.text}, {positions.text}), {reduce.axis}, {combine})[1]")

    def _product(self, dot: Dot) -> Value:
        tiles.require_powers_of_two(shape_of(dot))
        name = self._results.get(dot, "")
        kind, variant = str(self.style.of("product", name)), self.style.variant_of(name, "product")
        function = functions.product(dot, kind, self.style.machine, variant)
        addend = Broadcast(dot.like(0), shape_of(dot)) if dot.addend is None else dot.addend
        given = ", ".join(self.expr(each).text for each in (dot.left, dot.right, addend))
        return Value(f"{self._named_function('product', function)}({given})")

    def load(self, load: Load | PaddedLoad, other: Value | None = None) -> Value:
        loaded, buffer = super().load(load, other), load.buffer
        if buffer not in self.registers and loaded.text not in self.owners:
            is_copied = bool(self.style.of("async_copy", buffer.name)) and is_copyable(buffer)
            is_copied &= bool(self.style.machine.capability) and load not in self.described
            self.owners[loaded.text] = Owner(buffer.name, buffer.dtype, is_copied=is_copied)
        return loaded

    def made_descriptor(self, pointer: str, descriptor: Descriptor, **keywords: object) -> Value:
        layout = shared.nvmma_text(descriptor.swizzle or 0, descriptor.buffer.dtype, len(descriptor.block))
        made = super().made_descriptor(pointer, descriptor, layout=layout, **keywords)
        return Value(made.text.replace("tl.", "hopper.tma.", 1))

    def block_access(self, access: MemoryAccess, descriptor: str, method: str, *arguments: str) -> Value:
        block = self.described[access][0].block
        layout = drawn_layout(self.style, access.buffer.name, block)
        function = (
            functions.tma_load(block, layout) if method == "load" else functions.tma_write(method, layout)
        )
        return Value(
            f"{self._named_function(f'tma_{method}', function)}({', '.join([descriptor, *arguments])})"
        )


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
