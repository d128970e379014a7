"""Read the functions of the tile language. Their arguments go by position or by name, as in NumPy."""

import ast
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from tilefuzz.ir.expressions import (
    TRUE,
    Arange,
    Broadcast,
    Dot,
    ExpandDims,
    Expr,
    Flip,
    Gather,
    Load,
    PaddedLoad,
    Reduce,
    ReduceOp,
    Reshape,
    Scan,
    ScanOp,
    Shape,
    Slice,
    Sort,
    Split,
    Stack,
    Transpose,
)
from tilefuzz.ir.shapes import shape_of
from tilefuzz.ir.syntax.literals import error, excerpt, integer, items, number
from tilefuzz.ir.syntax.slices import Reader, is_new_axis
from tilefuzz.ir.tile_names import REDUCTIONS, SCANS


@dataclass
class Arguments:
    """A call's arguments, by the names of its usage."""

    call: ast.Call
    given: dict[str, ast.expr]
    read: Reader

    @classmethod
    def of(cls, call: ast.Call, parameters: str, read: Reader) -> "Arguments":
        """Match a call with `parameters`, such as `x, axis=-1`. An optional one shows its default."""
        pairs = [parameter.partition("=") for parameter in parameters.split(", ")]
        given = dict(zip((name for name, _, _ in pairs), call.args, strict=False))
        given |= {keyword.arg or "": keyword.value for keyword in call.keywords}
        defaults = {name: default for name, _, default in pairs if name not in given}
        counts = len(given) == len(call.args) + len(call.keywords) == len(pairs) - len(defaults)
        if not counts or not all(defaults.values()):
            raise error(call, f"expected {ast.unparse(call.func)}({parameters})")
        return cls(call, given | {name: _DEFAULTS[text] for name, text in defaults.items()}, read)

    def has(self, name: str) -> bool:
        return not is_new_axis(self.given[name])

    def tile(self, name: str) -> Expr:
        return self.read(self.given[name], None)

    def integer(self, name: str) -> int:
        return integer(self.given[name], name)

    def flag(self, name: str) -> bool:
        value = number(self.given[name])
        if not isinstance(value, bool):
            raise error(self.call, f"{name} must be True or False, not {excerpt(self.given[name])}")
        return value

    def axis(self, rank: int) -> int:
        """Read `axis`, which may count from the end. A tile of one axis needs none."""
        if not self.has("axis") and rank > 1:
            raise error(self.call, f"{ast.unparse(self.call.func)} needs an axis for a tile of {rank} axes")
        return _from_start(self.integer("axis"), rank) if self.has("axis") else 0

    def integers(self, name: str) -> Shape:
        node = self.given[name]
        written = items(node, name) if number(node) is None else [node]
        return tuple(integer(item, f"each of the {name}") for item in written)

    def access(self) -> Load:
        """Read `elements`, which have to be those of a buffer."""
        found = self.tile("elements")
        if not isinstance(found, Load):
            raise error(
                self.call, f"{excerpt(self.given['elements'])} must index a buffer, as in A[i : i + 8]"
            )
        return found

    def mask(self) -> Expr:
        return self.tile("where") if self.has("where") else TRUE


_DEFAULTS = {text: ast.parse(text, mode="eval").body for text in ("None", "False", "0", "-1")}


def _from_start(axis: int, rank: int) -> int:
    return axis + rank if -rank <= axis < 0 else axis


def _load(arguments: Arguments) -> Expr:
    access, pad = arguments.access(), arguments.given["pad"]
    value = access.like(0) if pad is _DEFAULTS["0"] else arguments.read(pad, access.dtype)
    return PaddedLoad(access.buffer, access.indices, value, arguments.mask())


def _product(arguments: Arguments) -> Expr:
    left = arguments.tile("a")
    if len(shape_of(left)) > 2 and ast.unparse(arguments.call.func) == "dot":
        raise error(arguments.call, "NumPy's dot is no batched product; write matmul")
    return Dot(left, arguments.tile("b"), arguments.tile("c") if arguments.has("c") else None)


def _reshape(arguments: Arguments) -> Expr:
    value, shape = arguments.tile("x"), arguments.integers("shape")
    if shape.count(-1) == 1 and (rest := -math.prod(shape)) > 0:
        shape = tuple(math.prod(shape_of(value)) // rest if extent == -1 else extent for extent in shape)
    return Reshape(value, shape)


def _transpose(arguments: Arguments) -> Expr:
    rank = len(shape_of(value := arguments.tile("x")))
    axes = arguments.integers("axes") if arguments.has("axes") else reversed(range(rank))
    return Transpose(value, tuple(_from_start(axis, rank) for axis in axes))


def _stack(arguments: Arguments) -> Expr:
    values = tuple(arguments.read(item, None) for item in items(arguments.given["tiles"], "tiles"))
    if not values:
        raise error(arguments.call, "stack needs at least one tile")
    return Stack(values, arguments.axis(len(shape_of(values[0])) + 1))


def _along(arguments: Arguments, more: int = 0) -> tuple[Expr, int]:
    value = arguments.tile("x")
    return value, arguments.axis(len(shape_of(value)) + more)


def _gather(arguments: Arguments) -> Expr:
    value, axis = _along(arguments)
    return Gather(value, arguments.tile("indices"), axis)


def _reduce(op: ReduceOp, arguments: Arguments) -> Expr:
    rank = len(shape_of(value := arguments.tile("x")))
    axis = arguments.axis(rank) if arguments.has("axis") else None
    reduced = Reduce(op, value, axis)
    if not arguments.flag("keepdims"):
        return reduced
    return Broadcast(reduced, (1,) * rank) if axis is None else ExpandDims(reduced, axis)


def _scan(op: ScanOp, arguments: Arguments) -> Expr:
    return Scan(op, *_along(arguments), arguments.flag("reverse"))


def _broadcast(arguments: Arguments) -> Expr:
    return Broadcast(arguments.tile("x"), arguments.integers("shape"))


def _unsplit(arguments: Arguments) -> Expr:
    raise error(arguments.call, "split gives several tiles; write split(...)[0], or a, b = split(...)")


# Each function's parameters, and what builds its node.
FUNCTIONS: dict[str, tuple[str, Callable[[Arguments], Expr]]] = {
    "load": ("elements, pad=0, where=None", _load),
    "arange": ("n", lambda arguments: Arange(arguments.integer("n"))),
    "full": ("shape, x", _broadcast),
    "broadcast_to": ("x, shape", _broadcast),
    "reshape": ("x, shape", _reshape),
    "expand_dims": ("x, axis", lambda arguments: ExpandDims(*_along(arguments, more=1))),
    "transpose": ("x, axes=None", _transpose),
    "stack": ("tiles, axis=0", _stack),
    "split": ("x, sections, axis=0", _unsplit),
    "flip": ("x, axis=None", lambda arguments: Flip(*_along(arguments))),
    "take_along_axis": ("x, indices, axis=-1", _gather),
    "sort": ("x, axis=-1, descending=False", lambda given: Sort(*_along(given), given.flag("descending"))),
    "dot": ("a, b, c=None", _product),
    "matmul": ("a, b, c=None", _product),
    **{name: ("x, axis=None, keepdims=False", partial(_reduce, op)) for op, name in REDUCTIONS.items()},
    **{name: ("x, axis=None, reverse=False", partial(_scan, op)) for op, name in SCANS.items()},
}


def tile_call(call: ast.Call, function: str, read: Reader) -> Expr:
    parameters, build = FUNCTIONS[function]
    return build(Arguments.of(call, parameters, read))


def part_of_split(call: ast.Call, part: int, read: Reader) -> Split:
    arguments = Arguments.of(call, FUNCTIONS["split"][0], read)
    (value, axis), sections = _along(arguments), arguments.integer("sections")
    return Split(value, sections, axis, _from_start(part, sections))


def with_new_axes(value: Expr, written: Sequence[ast.expr]) -> Expr:
    """Give a tile an axis for each `None` among subscripts, of which each other one stands for an axis."""
    for axis, subscript in enumerate(written):
        value = ExpandDims(value, axis) if is_new_axis(subscript) else value
    return value


def subscripted_tile(value: Expr, node: ast.Subscript, written: Sequence[ast.expr]) -> Expr:
    """Read `x[:, None]`, where `x` is a value and no buffer."""
    kept = [subscript for subscript in written if not is_new_axis(subscript)]
    if any(ast.unparse(subscript) != ":" for subscript in kept) or len(kept) > len(shape_of(value)):
        shown = f"{excerpt(node.value)} is not a buffer, but a value of the shape {shape_of(value)}"
        raise error(node, f"{shown}: only `:` and None can index it")
    return with_new_axes(value, written)


def subscripted_buffer(access: Load, written: Sequence[ast.expr]) -> Expr:
    """Read `A[None, :]`, of which `access` has all subscripts but the Nones."""
    if not any(map(is_new_axis, written)):
        return access
    if any(shape_of(index) for index in access.indices if not isinstance(index, Slice)):
        raise error(written[0], "None cannot stand beside an index that is a tile")
    return with_new_axes(
        access, [each for each in written if is_new_axis(each) or isinstance(each, ast.Slice)]
    )
