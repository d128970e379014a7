"""Rewrite Triton's expressions as Gluon's, in which each tensor has a layout.

The layout that is wanted of an expression passes down to its operands, as far as a variable or an operation
that makes a layout of its own. There it is met with `convert_layout`.
"""

import ast
import copy
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

from tilefuzz.ir.dtypes import BOOL, DType
from tilefuzz.ir.expressions import Shape
from tilefuzz.targets.gluon import layouts
from tilefuzz.targets.gluon.functions import Function
from tilefuzz.targets.gluon.layouts import INFERRED, Layout
from tilefuzz.targets.gluon.shapes import (
    REDUCTIONS,
    SCANS,
    Shapes,
    argument,
    called,
    keeps_dims,
    new_axes,
    operands,
)
from tilefuzz.targets.gluon.style import GluonStyle

# Each of these infers the layout of its result from that of its operand.
_REARRANGEMENTS = ("reshape", "ravel", "permute", "trans", "join", "split", "squeeze")


@dataclass(frozen=True)
class Owner:
    """The variable or buffer whose options hold for an identifier. It has no `dtype` if namesakes differ."""

    name: str = ""
    dtype: DType | None = None
    # Whether the identifier names what an asynchronous copy has loaded.
    is_copied: bool = False
    is_buffer: bool = False


def parsed(template: str, *nodes: ast.expr) -> ast.expr:
    """Make an expression from text, in which each `{}` stands for a node."""
    return ast.parse(template.format(*(f"({ast.unparse(node)})" for node in nodes)), mode="eval").body


def _with_operands(node: ast.expr, rewrite: Callable[[ast.expr], ast.expr]) -> ast.expr:
    new = copy.copy(node)
    for field, value in ast.iter_fields(node):
        if isinstance(value, ast.expr):
            setattr(new, field, rewrite(value))
        elif field == "keywords":
            setattr(new, field, [ast.keyword(each.arg, rewrite(each.value)) for each in value])
        elif isinstance(value, list):
            setattr(new, field, [rewrite(each) if isinstance(each, ast.expr) else each for each in value])
    return new


class TensorWriter:
    """`owner` is that of the statement at hand, whose options choose where nothing else does."""

    def __init__(
        self,
        style: GluonStyle,
        shapes: Shapes,
        functions: Mapping[str, Function],
        owners: Mapping[str, Owner],
    ) -> None:
        self.style, self.shapes, self.functions, self.owners = style, shapes, functions, owners
        self.owner = Owner()
        self._held: dict[tuple[str, Shape], Layout] = {}

    def drawn(self, owner: Owner, shape: Shape) -> Layout:
        return drawn_layout(self.style, owner.name, shape)

    def has_own_layout(self, owner: Owner) -> bool:
        return self.style.of("layout", owner.name) != GluonStyle.layout

    def is_shared(self, name: str) -> bool:
        owner = self.owners.get(name)
        if owner is None or owner.dtype in (None, BOOL) or self.style.machine.ctas > 1:
            return False
        return self.style.of("shared", owner.name) != GluonStyle.shared or owner.is_copied

    def layout_of(self, name: str, shape: Shape, wanted: Layout | None = None) -> Layout:
        """Give a variable's layout. If its options name no kind, it takes the first that is wanted of it."""
        owner = self.owners.get(name, Owner())
        if (name, shape) not in self._held:
            is_free = not self.has_own_layout(owner) and wanted not in INFERRED
            self._held[name, shape] = wanted if wanted and is_free else self.drawn(owner, shape)
        return self._held[name, shape]

    def natural(self, node: ast.expr) -> Layout:
        """Choose a layout for an expression of which none is wanted: one that an operand has, if any does."""
        return next(self._settled(node), None) or self.drawn(self.owner, self.shapes[node])

    def _settled(self, node: ast.expr) -> Iterator[Layout]:
        shape = self.shapes[node]
        match node:
            case ast.Name(name):
                if (name, shape) in self._held or self.has_own_layout(self.owners.get(name, Owner())):
                    yield self.layout_of(name, shape)
            case ast.Call(ast.Name(name)) if name in self.functions:
                yield from filter(None, [self.functions[name].layout])
            case _:
                for each in operands(node):
                    if self.shapes[each] == shape:
                        yield from self._settled(each)

    def expr(self, node: ast.expr, wanted: Layout | None = None) -> ast.expr:
        """Rewrite an expression so that it has the layout `wanted`, or any if that is None."""
        name, shape = called(node), self.shapes[node]
        match node:
            case ast.Call(ast.Name(own)) if own in self.functions:
                function = self.functions[own]
                given = map(self.expr, node.args, function.parameters.values())
                return self._converted(ast.Call(node.func, [*given], []), shape, function.layout, wanted)
            case ast.Subscript(ast.Call() as pair) if not new_axes(node):
                taken = ast.Subscript(self.expr(pair), node.slice)
                return self._converted(taken, shape, None, wanted)
            case ast.Call(_, [like]) if name == "zeros_like" and not shape:
                # It asks its operand for a layout (language/_standard.py).
                return parsed("gl.zeros((), {}.dtype)", like)
            case ast.Call(func, [places, bins], masks) if name == "histogram":
                counted, layout = (
                    self.natural(places),
                    self.drawn(self.owner, shape) if wanted in (None, *INFERRED) else wanted,
                )
                masks = [ast.keyword(each.arg, self.expr(each.value, counted)) for each in masks]
                counts = ast.Call(
                    func,
                    [self.expr(places, counted), bins],
                    [*masks, ast.keyword("layout", parsed(str(layout)))],
                )
                return self._converted(counts, shape, layout, wanted)
            case ast.Call() if name in _REARRANGEMENTS:
                return self._converted(self._rearranged(node), shape, None, wanted)
            case ast.Call() if name in (*REDUCTIONS, *SCANS):
                return self._along_an_axis(node, wanted)
        return (
            self._in_layout(node, wanted or self.natural(node)) if shape else _with_operands(node, self.expr)
        )

    def _in_layout(self, node: ast.expr, layout: Layout) -> ast.expr:
        """Rewrite a tensor that can be made in any layout."""
        shape = self.shapes[node]
        match node, called(node):
            case ast.Name(name), _:
                if self.is_shared(name):
                    read = self.natural(node) if layout in INFERRED else layout
                    return self._converted(self._read(name, read), shape, read, layout)
                return self._converted(node, shape, self.layout_of(name, shape, layout), layout)
            case ast.Subscript(value), _:
                return ast.Subscript(self.expr(value, layouts.sliced(layout, *new_axes(node))), node.slice)
            case ast.Call(func, arguments), "arange" | "full" | "zeros":
                return ast.Call(func, [*map(self.expr, arguments)], [ast.keyword("layout", parsed(layout))])
            case ast.Call(_, [value, *_]), "broadcast_to" | "expand_dims" if not self.shapes[value]:
                return _splat(self.expr(value), shape, layout)
            case ast.Call(_, [value, *_]), "broadcast_to":
                return parsed(f"{{}}.broadcast_to({shape})", self.operand(value, shape, layout))
            case ast.Call(func, [value, axis]), "expand_dims":
                return ast.Call(func, [self.expr(value, layouts.sliced(layout, argument(node, 1))), axis], [])
            case ast.Call(func, [source, positions, axis]), "gather":
                own = self.natural(positions) if layout in INFERRED else layout
                if isinstance(source, ast.Name) and self.is_shared(source.id):
                    gathered = parsed("{}.gather({}, {})", source, self.expr(positions, own), axis)
                else:
                    gathered = ast.Call(func, [self.expr(source), self.expr(positions, own), axis], [])
                return self._converted(gathered, shape, own, layout)
        return _with_operands(node, lambda each: self.operand(each, shape, layout))

    def _read(self, name: str, layout: Layout) -> ast.expr:
        """Load a variable from shared memory. AMD's compiler may be told that a copy has been awaited."""
        owner = self.owners[name]
        if (
            owner.is_copied
            and self.style.machine.cdna
            and self.style.variant_of(owner.name, "read").pick((0, 1))
        ):
            return parsed(f"gl.amd.cdna4.async_copy.load_shared_relaxed({name}, {layout})")
        return parsed(f"{name}.load({layout})")

    def operand(self, node: ast.expr, whole: Shape, layout: Layout) -> ast.expr:
        """Rewrite an operand, to which Gluon adds no leading axes (_semantic.py, `_broadcast_shapes`)."""
        rank = len(self.shapes[node])
        if rank in (0, len(whole)):
            return self.expr(node, layout if rank else None)
        lacking = range(len(whole) - rank)
        subscript = ", ".join([*["None"] * len(lacking), *[":"] * rank])
        return parsed(f"{{}}[{subscript}]", self.expr(node, layouts.sliced(layout, *lacking)))

    def _rearranged(self, call: ast.Call) -> ast.expr:
        first, shape, machine = call.args[0], self.shapes[call.args[0]], self.style.machine
        match called(call):
            case "trans":
                return parsed("gl.permute({}, (1, 0))", self.expr(first))
            case "squeeze":
                return parsed(f"gl.reshape({{}}, {self.shapes[call]})", self.expr(first))
            case "split":
                layout = layouts.in_pairs(shape, machine, self.style.variant_of(self.owner.name, "split"))
                return ast.Call(call.func, [self.expr(first, layout)], [])
            case "join" if not shape:
                # Gluon joins only tensors (language/_semantic.py, `join`).
                pair = (_splat(self.expr(each), (1,), self.drawn(self.owner, (1,))) for each in call.args)
                return parsed("gl.reshape(gl.join({}, {}), (2,))", *pair)
            case "join":
                layout = self.natural(first)
                return ast.Call(call.func, [self.expr(each, layout) for each in call.args], [])
        return _with_operands(call, self.expr)

    def _along_an_axis(self, call: ast.Call, wanted: Layout | None) -> ast.expr:
        """Rewrite a reduction or a scan, which works in the layout that its operand has."""
        source, shape = call.args[0], self.shapes[call]
        layout = self.natural(source)
        if called(call) in SCANS and not layouts.is_blocked(layout):
            # Only a blocked layout can be scanned (Analysis/Utility.cpp, `ScanLoweringHelper::isSupported`).
            layout = layouts.blocked(
                shape, self.style.machine, self.style.variant_of(self.owner.name, "scan")
            )
        new = ast.Call(call.func, [self.expr(source, layout), *call.args[1:]], call.keywords)
        if keeps_dims(call) and len(shape) == 1:
            # A scalar cannot gain an axis (language/_semantic.py, `expand_dims`).
            new.keywords = [each for each in call.keywords if each.arg != "keep_dims"]
            return _splat(new, shape, wanted or layout)
        if shape and called(call) in REDUCTIONS and not keeps_dims(call):
            layout = layouts.sliced(layout, argument(call, 1, "axis"))
        return self._converted(new, shape, layout, wanted)

    def _converted(
        self, node: ast.expr, shape: Shape, layout: Layout | None, wanted: Layout | None
    ) -> ast.expr:
        if not shape or wanted in (None, layout):
            return node
        return parsed(f"gl.convert_layout({{}}, {wanted})", node)


def _splat(scalar: ast.expr, shape: Shape, layout: Layout) -> ast.expr:
    """Broadcast a scalar of any type. `broadcast_to` takes only tensors (language/_semantic.py)."""
    return parsed(f"gl.broadcast({{}}, gl.full({shape}, 0, gl.int1, layout={layout}))[0]", scalar)


def drawn_layout(style: GluonStyle, name: str, shape: Shape) -> Layout:
    """Give the layout that the options of a variable or a buffer choose for a tensor of this shape."""
    make = layouts.KINDS.get(str(style.of("layout", name)), layouts.blocked)
    return make(shape, style.machine, style.variant_of(name, "layout"))
