"""Other ways to write the operations on whole tiles. Each has an option in `IDIOMS`."""

import math

from tilefuzz.ir.build import convert
from tilefuzz.ir.dtypes import BOOL, F32, F64, DType
from tilefuzz.ir.expressions import (
    Arange,
    Binary,
    Dot,
    ExpandDims,
    Expr,
    Math,
    Reduce,
    ReduceOp,
    Reshape,
    Scan,
    Shape,
    Sort,
    Split,
    Stack,
    TileOp,
    Var,
)
from tilefuzz.ir.shapes import shape_of
from tilefuzz.ir.walk import buffers_read
from tilefuzz.targets.triton import tiles
from tilefuzz.targets.triton.helpers import COMBINERS
from tilefuzz.targets.triton.idioms import IdiomWriter
from tilefuzz.targets.triton.tiles import function
from tilefuzz.targets.triton.values import Value, quoted, triton_type

# So many terms of a product share one scale, which is a power of two with this bias (language/core.py,
# `dot_scaled`).
_SCALE_GROUP, _SCALE_BIAS = 32, 127


class TileIdiomWriter(IdiomWriter):
    def idiom(self, expr: Expr) -> Value | None:
        if (found := self._as_softmax(expr)) and self.choice("softmax"):
            scores, along = found
            # It takes only what `tl.exp` takes.
            wide = self.expr(convert(scores, F32) if scores.dtype.bits < F32.bits else scores)
            is_precise = scores.dtype is not F64 and self.choice("divide") == "ieee"
            rounding = {"ieee_rounding": True} if is_precise else {}
            return tiles.narrowed(function("softmax", wide, along, **rounding), scores.dtype)
        if not isinstance(expr, TileOp):
            return super().idiom(expr)
        tiles.require_powers_of_two(shape_of(expr))
        match expr:
            case ExpandDims(Reduce(op, value, axis), new) if (
                axis == new and not value.dtype.is_fp8 and self.choice("keep_dims")
            ):
                return tiles.reduced(op, self.expr(value), axis, value.dtype, keep_dims=True)
            case ExpandDims(value, axis) if (
                shape_of(value) and (how := self.choice("new_axis")) != "subscript"
            ):
                return function(str(how), self.expr(value), axis)
            case Reduce(value=value) if not value.dtype.is_fp8:
                return self._reduction(expr)
            case Scan("+", value) if (how := self.choice("reduce")) != "library":
                keywords = {"dtype": triton_type(expr.dtype)} if how == "keywords" else {}
                return tiles.scanned(expr, self.expr(value), how == "own", **keywords)
            case Reshape(value, (_,)) if shape_of(value) and self.choice("functions"):
                return function("ravel", self.expr(value))
            case Stack((first, second), axis) if shape_of(first) and self.choice("stack") == "concatenate":
                pair = self.typed(first, second)
                is_last = axis == len(shape_of(first))
                joined = function("interleave", *pair) if is_last else function("cat", *pair, dim=axis)
                return function("reshape", joined, shape_of(expr))
            case Split(Sort() as sort, _, axis, 0) if axis == sort.axis and self.choice("sort") == "topk":
                return self._sorted(sort, "topk", shape_of(expr)[axis])
            case Sort(_, axis) if shape_of(expr)[axis] > 1 and (how := self.choice("sort")) != "sort":
                return self._sorted(expr, str(how), shape_of(expr)[axis])
            case Dot(left) if left.dtype.is_fp8 and expr.dtype is F32:
                return self._narrow_product(expr)
        return None

    def _as_softmax(self, expr: Expr) -> tuple[Expr, int] | None:
        """Give the scores and the axis of `exp(x - amax(x)) / sum(exp(x - amax(x)))`, however it is bound."""
        if not (isinstance(expr, Math) and expr.function == "divide" and shape_of(expr)):
            return None
        weights, norm = expr.operands
        match self._definition(weights):
            case Math("exp", (shifted,)):
                match self._definition(shifted):
                    case Binary("-", scores, top) if not buffers_read(expr):
                        axis = self._spread_axis(top, "max", scores)
                        is_same = axis is not None and axis == self._spread_axis(norm, "+", weights)
                        return (scores, axis or 0) if is_same else None
        return None

    def _spread_axis(self, expr: Expr, op: ReduceOp, value: Expr) -> int | None:
        """Give the axis, if an expression is this reduction of this value with the axis kept."""
        match self._definition(expr):
            case ExpandDims(inner, axis) if self._definition(inner) == Reduce(op, value, axis):
                return axis
        return None

    def _definition(self, expr: Expr) -> Expr:
        return self.definitions.get(expr, expr) if isinstance(expr, Var) else expr

    def _reduction(self, reduce: Reduce) -> Value:
        op, axis, dtype, shape = reduce.op, reduce.axis, reduce.value.dtype, shape_of(reduce.value)
        value = self.expr(reduce.value)
        if (
            axis is None
            and len(shape) > 1
            and not op.startswith("arg")
            and (how := self.choice("whole")) != "axes"
        ):
            shape = (math.prod(shape),)
            value, axis = _in_any_order(str(how), value, shape), 0
        if axis is not None and len(shape) > 1 and self.choice("keep_dims"):
            return function("squeeze", tiles.reduced(op, value, axis, dtype, keep_dims=True), axis)
        return self.reduced(op, value, shape, axis, dtype)

    def reduced(self, op: str, value: Value, shape: Shape, axis: int | None, dtype: DType) -> Value:
        """Reduce a tensor with the library's function, with a keyword of that, or with our own function."""
        how, finds_position = "library" if dtype is BOOL else self.choice("reduce"), op.startswith("arg")
        if how == "keywords" and op == "+":
            return function("sum", value, axis=axis, dtype=triton_type(dtype))
        if how == "own" and not finds_position:
            return function("reduce", value, str(axis), COMBINERS[op])
        if how == "library" or axis is None or not op.endswith(("min", "max")):
            return tiles.reduced(op, value, axis, dtype)
        if how == "own":
            along = tiles.with_new_axes(self.expr(Arange(shape[axis])), len(shape), [axis])
            pair = f"({value.text}, {function('broadcast_to', along, shape).text})"
            both = function("reduce", pair, axis, COMBINERS[op])
        else:
            both = function(op.removeprefix("arg"), value, axis=axis, return_indices=True)
        return Value(f"{both.text}[1]") if finds_position else tiles.narrowed(Value(f"{both.text}[0]"), dtype)

    def _sorted(self, sort: Sort, how: str, count: int) -> Value:
        """Take the first `count` elements with `topk`, or merge two halves that are sorted each way."""
        shape, last = shape_of(sort), len(shape_of(sort)) - 1
        value = tiles.moved(self.expr(sort.value), len(shape), sort.axis, last)
        if how == "topk":
            # It takes `max` and `min`, which answer in 32 bits (language/standard.py, `sort_impl`).
            ordered = tiles.narrowed(function(how, value, count, descending=sort.descending), sort.dtype)
        else:
            value = self.named("unsorted", value)
            turned = (*shape[: sort.axis], *shape[sort.axis + 1 :], count)
            halves = [
                function("sort", tiles.section(value, turned, 2, last, part), descending=bool(part))
                for part in range(2)
            ]
            ordered = function(how, function("cat", *halves, dim=last), descending=sort.descending)
        return tiles.moved(ordered, len(shape), last, sort.axis)

    def _narrow_product(self, dot: Dot) -> Value | None:
        """Write a product of 8-bit floats that adds up in f32 on the way, or whose scales cancel out."""
        how, (*batch, rows, depth) = self.choice("fp8_dot"), shape_of(dot.left)
        if how == "dot" or depth < _SCALE_GROUP or (how == "scaled" and batch):
            return None
        left, right, *addend = (
            self.expr(each) for each in (dot.left, dot.right, dot.addend) if each is not None
        )
        if how == "imprecise":
            operands = [left, right, *addend]
            return tiles.product(dot, operands, self.style.precision, max_num_imprecise_acc=_SCALE_GROUP)
        groups = depth // _SCALE_GROUP
        powers = self.named("powers", Value(f"tl.arange(0, {groups})[None, :] % 4 + 1")).text
        up, down = (
            function("broadcast_to", f"({_SCALE_BIAS} {sign} {powers}).to(tl.uint8)", (extent, groups))
            for sign, extent in (("+", rows), ("-", shape_of(dot)[-1]))
        )
        formats = quoted(dot.left.dtype), quoted(dot.right.dtype)
        return function("dot_scaled", left, up, formats[0], right, down, formats[1], *addend)


def _in_any_order(how: str, value: Value, flat: Shape) -> Value:
    """Flatten a tile in one of the ways that leave the order of its elements to the compiler."""
    if how == "view":
        return function("view", value, flat)
    if how == "ravel":
        return function("ravel", value, can_reorder=True)
    return function("reshape", value, flat, can_reorder=True)
