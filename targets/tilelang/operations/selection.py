"""Select the operations that combine elements: products, reductions, reducers and scans.

Those that TileLang lacks, such as `sort` and `argmax`, become the loops of `transforms/lower_tiles.py`.
"""

from dataclasses import replace
from typing import TypeGuard

from tilefuzz.ir.build import Names, loop, store, whole
from tilefuzz.ir.dtypes import DType
from tilefuzz.ir.expressions import (
    Binary,
    Buffer,
    Const,
    Dot,
    ExpandDims,
    Expr,
    Load,
    Math,
    PaddedLoad,
    Reduce,
    Reshape,
    Scan,
    Slice,
    Transpose,
    Var,
)
from tilefuzz.ir.shapes import shape_of
from tilefuzz.ir.statements import WARP, Alloc, Body, For, Let, Stmt, Store, Write
from tilefuzz.ir.walk import N, Node, buffers_read, buffers_written, find, header, rewrite, statements, walk
from tilefuzz.targets.outside.errors import UnsupportedError
from tilefuzz.targets.tilelang.operations.elementwise import ElementwiseSelection
from tilefuzz.targets.tilelang.operations.forms import (
    MAGNITUDES,
    REDUCTIONS,
    SCANS,
    continued_reduction,
    identity,
    is_box,
    is_whole,
)
from tilefuzz.targets.tilelang.style import Style
from tilefuzz.transforms.intervals import Ranges, interval_of
from tilefuzz.transforms.lower_tiles import element_of
from tilefuzz.transforms.tile_elements import Collective, Elements, Point, with_coordinate

# See the assertions in TileLang's src/tl_templates/cuda/scan.h.
SCAN_THREADS = (32, 64, 128, 256, 512, 1024)


def owner(stmt: Stmt) -> str:
    """Give the name by which options are set for one statement, if it has one."""
    if isinstance(stmt, Write):
        return stmt.buffer.name
    return stmt.var.name if isinstance(stmt, Let) else stmt.buffer.name if isinstance(stmt, Alloc) else ""


class Selection(ElementwiseSelection):
    def __init__(self, names: Names, style: Style, threads: int, kernel: Body, ranges: Ranges) -> None:
        super().__init__(names, style)
        self.kernel_style = style
        self.threads = threads
        self.around.ranges.update(ranges)
        self._operands = {operand for dot in find(kernel, Dot) for operand in (dot.left, dot.right)}
        accesses = (node for node in walk(kernel) if isinstance(node, Load | PaddedLoad | Write))
        self._in_pieces = {access.buffer for access in accesses if not is_whole(access)}
        self._has_pipeline = any(nest.stages for nest in find(kernel, For))
        self.tiles.pads = _common_pads(kernel) if style.pads == "annotated" else {}
        # The statements after the one at hand in its body, and the reducer that stands in for a buffer.
        self._rest: Body = ()
        self._open: dict[Buffer, Load] = {}

    def body(self, body: Body) -> Body:
        outer, self.lowered = self.lowered, []
        for position, stmt in enumerate(body):
            self._rest, self.style = body[position + 1 :], self.kernel_style.of(owner(stmt))
            with self.inside(stmt):
                self.statement(stmt)
        lowered, self.lowered = self.lowered, outer
        return tuple(lowered)

    def statement(self, stmt: Stmt) -> None:
        match stmt:
            case Alloc(buffer):
                self.tiles.styles[buffer] = self.style
                self.lowered.append(stmt)
            case Let(var, value) if var.shape:
                self.homes[var] = self._bound(var, self.simple(value))
            case For():
                self._loop(stmt)
            case Store() if self._accumulates(stmt):
                pass
            case Let(var, value) if var.dtype.is_integer and interval_of(value, self.around.ranges).low >= 0:
                self.around.ranges[var] = interval_of(value, self.around.ranges)
                super().statement(stmt)
            case _:
                super().statement(stmt)

    def simple(self, node: N) -> N:
        def visit(inner: Node) -> Node:
            if isinstance(inner, Var):
                return self.homes.get(inner, inner)
            if isinstance(inner, Reshape):
                return self.viewed(inner)
            return self.collective(inner) if isinstance(inner, Collective) else inner

        return rewrite(node, visit)

    def _bound(self, var: Var, value: Expr) -> Expr:
        """Give what stands for a variable. It needs no tile of its own if it only names one that lasts."""
        if isinstance(value, ExpandDims) or (isinstance(value, Transpose) and var in self._operands):
            return replace(value, value=self._bound(var, value.value))
        if _is_held(value):
            uses = [position for position, stmt in enumerate(self._rest) if var in walk(stmt)]
            if buffers_read(value).isdisjoint(buffers_written(self._rest[: max(uses, default=0) + 1])):
                return value
        return self.kept(value, var.name)

    def _accumulates(self, stmt: Store) -> bool:
        """Select a product or a reduction that goes straight into the statement's target, if it can."""
        own = Load(stmt.buffer, stmt.indices)
        if stmt.buffer.scope == "param" or not is_whole(stmt):
            return False
        if (product := self._product_of(stmt)) is not None and shape_of(product) == stmt.buffer.shape:
            left, right = self.simple((product.left, product.right))
            self._gemm(Dot(left, right, None if product.addend is None else self.simple(product.addend)), own)
            return True
        continued = continued_reduction(stmt)
        reduction = stmt.value if continued is None else continued
        if not (isinstance(reduction, Reduce) and self._reduces(reduction)):
            return False
        if (reducer := self._open.get(stmt.buffer)) is not None:
            self._update(reducer, replace(reduction, value=self.simple(reduction.value)))
        elif self._uses_reducer(reduction.op) or (shape_of(reduction) or (1,)) != stmt.buffer.shape:
            return False
        else:
            source = self._terms(
                replace(reduction, value=self.simple(reduction.value)), apart_from=stmt.buffer
            )
            self._reduce(replace(reduction, value=source), own, clears=continued is None)
        return True

    def _product_of(self, stmt: Store) -> Dot | None:
        """Give the statement's value as a product, if `T.gemm` can have its target as an accumulator."""
        target, own = stmt.buffer, Load(stmt.buffer, stmt.indices)
        can_be_fragment = target.scope == "tile" and target not in self._in_pieces
        if not (can_be_fragment and len(target.shape) == 2 and self.style.uses("T.gemm")):
            return None
        if self.style.scope == "shared" or "fragments" in self.style.without:
            return None
        match stmt.value:
            case Dot():
                return stmt.value
            # Tensor cores keep fewer bits of a sum of 8-bit floats than `+` does.
            case Binary("+", Dot(left, right, None), other) | Binary("+", other, Dot(left, right, None)):
                is_exact = other == own and not left.dtype.is_fp8
                fits = (shape_of(left)[0], shape_of(right)[-1]) == target.shape and len(shape_of(left)) == 2
                return Dot(left, right, own) if is_exact and fits else None
        return None

    def collective(self, expr: Collective) -> Load:
        shape = shape_of(expr)
        match expr:
            case Dot() if self.style.uses("T.gemm"):
                result = self.tile("acc", expr.dtype, shape)
                (self._gemm if len(shape) == 2 else self._batch)(expr, result)
            case Reduce() if self._reduces(expr) and self._uses_reducer(expr.op):
                reducer = self._opened(expr.op, expr.dtype, shape)
                self._update(reducer, expr)
                result = self._finalized(reducer)
            case Reduce() if self._reduces(expr):
                source, result = self._terms(expr), self.tile("r", expr.dtype, shape)
                self._reduce(replace(expr, value=source), result, clears=True)
            case Scan() if self._scans(expr):
                source, result = self._box(expr.value), self.tile("s", expr.dtype, shape)
                self.tiles.usually_shared.add(source.buffer)
                self.lowered.append(store(result, replace(expr, value=source)))
            case _:
                return super().collective(expr)
        return result if shape else result.buffer[0]

    def _box(self, value: Expr, apart_from: Buffer | None = None) -> Load:
        """Give a value as a box of a temporary, with a slice on each axis."""
        if (
            _is_held(value)
            and len(shape_of(value)) == len(value.indices)
            and apart_from not in buffers_read(value)
        ):
            return value
        return self.kept(value, "t")

    def _terms(self, reduction: Reduce, apart_from: Buffer | None = None) -> Expr:
        """Give what a reduction takes as a box, or as the magnitudes of one."""
        match reduction.value:
            case Math("abs", (value,)) if reduction.op in MAGNITUDES and not self._uses_threads():
                return Math("abs", (self._box(value, apart_from),))
        return self._box(reduction.value, apart_from)

    def _gemm(self, product: Dot, result: Load) -> None:
        if self.threads % WARP:
            raise UnsupportedError(f"`T.gemm` needs whole warps, and the block has {self.threads} threads")
        self.tiles.accumulators.add(result.buffer)
        left, right = (
            self._operand(product.left, "left", result),
            self._operand(product.right, "right", result),
        )
        if product.addend is not None and product.addend != result:
            self.write(store(result, product.addend))
        self.lowered.append(store(result, Dot(left, right, None if product.addend is None else result)))

    def _operand(self, value: Expr, side: str, result: Load) -> Expr:
        """Give a matrix, or a batch of them, as a box of a temporary that may be transposed."""
        rank = len(shape_of(value))
        if isinstance(value, Transpose) and value.axes == (*range(rank - 2), rank - 1, rank - 2):
            inner = self._operand(value.value, side, result)
            return inner.value if isinstance(inner, Transpose) else replace(value, value=inner)
        if not (
            _is_held(value)
            and all(isinstance(index, Slice) for index in value.indices[-2:])
            and result.buffer not in buffers_read(value)
            and value.buffer not in self.tiles.accumulators
        ):
            value = self.kept(value, "a" if side == "left" else "b")
            scope = "fragment" if self.style.operands in (side, "both") else "shared"
            self.tiles.styles[value.buffer] = replace(self.style, scope=scope)
        self.tiles.usually_shared.add(value.buffer)
        return value

    def _batch(self, product: Dot, result: Load) -> None:
        """Multiply one pair of matrices at a time: `T.gemm` has no batches (tilelang/language/gemm_op.py)."""
        left, right = (
            self._operand(product.left, "left", result),
            self._operand(product.right, "right", result),
        )
        if product.addend is not None:
            self.write(store(result, product.addend))
        count, *shape = shape_of(product)
        one, position = self.tile("acc", product.dtype, tuple(shape)), Var(self.names.fresh("n"))
        outer, self.lowered = self.lowered, []
        addend = None if product.addend is None else _matrix(result, position)
        self._gemm(Dot(_matrix(left, position), _matrix(right, position), addend), one)
        self.write(Store(result.buffer, (position, *result.indices[1:]), one))
        self.lowered = [*outer, loop(position, count, self.lowered)]

    def _reduces(self, reduction: Reduce) -> bool:
        return reduction.op in REDUCTIONS and self.style.uses("T.reduce")

    def _scans(self, scan: Scan) -> bool:
        is_had = scan.op in SCANS and len(shape_of(scan)) <= 2 and self.threads in SCAN_THREADS
        return is_had and self.style.uses("T.scan")

    def _reduce(self, reduction: Reduce, result: Load, *, clears: bool) -> None:
        """`T.reduce` takes one axis away, so all of them take several."""
        source = reduction.value
        while reduction.axis is None and len(shape := shape_of(source)) > 1:
            rows = self.tile("r", source.dtype, shape[:-1])
            self.lowered.append(store(rows, Reduce(reduction.op, source, len(shape) - 1)))
            source = rows
        value = Reduce(reduction.op, source, reduction.axis or 0)
        if not shape_of(value) and result.buffer in self.constant and self._uses_threads():
            part, total = (Buffer(self.names.fresh(hint), value.dtype, (1,), "local") for hint in "pq")
            self.tiles.partials[result.buffer] = part, total
        self.lowered.append(store(result, value if clears else Binary(value.op, result, value)))  # type: ignore[arg-type]

    def _uses_threads(self) -> bool:
        # An all-reduce spans the block, to which warp specialisation would add threads that never join it.
        return (
            self.style.reducer == "threads"
            and not self._has_pipeline
            and self.style.uses("T.tvm_thread_allreduce")
        )

    def _uses_reducer(self, op: str) -> bool:
        # The older reducers have no bitwise operators: see `alloc_reducer` in tilelang/language/allocate.py.
        is_had = op in ("+", "min", "max") or self.style.has_epoch_reducer
        return self.style.reducer in ("epoch", "legacy") and is_had and self.style.uses("T.alloc_reducer")

    def _opened(self, op: str, dtype: DType, shape: tuple[int, ...]) -> Load:
        reducer = self.tile("r", dtype, shape)
        self.tiles.reducers[reducer.buffer] = op
        self.lowered.append(store(reducer, identity(op, dtype)))
        return reducer

    def _update(self, reducer: Load, reduction: Reduce) -> None:
        def contribution(elements: Elements, point: Point) -> Body:
            total = element_of(
                reducer, () if reduction.axis is None else with_coordinate(point, reduction.axis)
            )
            return (store(total, Binary(reduction.op, total, elements.at(value, point))),)  # type: ignore[arg-type]

        value = self.loaded(reduction.value)
        self.nest(shape_of(value), contribution)

    def _finalized(self, reducer: Load) -> Load:
        result = self.tile("r", reducer.dtype, reducer.buffer.shape)
        self.tiles.accumulators.add(result.buffer)
        self.lowered.append(store(result, reducer))
        return result

    def _loop(self, stmt: For) -> None:
        """Select a loop. A tile that it only adds reductions to may have one reducer for all its trips."""
        carried = {buffer: op for buffer, op in _only_reduced_into(stmt).items() if buffer not in self._open}
        opened = []
        for buffer, op in carried.items():
            self.style = self.kernel_style.of(buffer.name)
            if self._uses_reducer(op) and self.style.uses("T.reduce"):
                self._open[buffer] = self._opened(op, buffer.dtype, buffer.shape)
                opened.append(buffer)
        super().statement(stmt)
        self.lowered[-1] = replace(self.lowered[-1], stages=stmt.stages)  # type: ignore[arg-type]
        for buffer in opened:
            self.style = self.kernel_style.of(buffer.name)
            total = self._finalized(self._open.pop(buffer))
            self.write(store(whole(buffer), Binary(carried[buffer], whole(buffer), total)))  # type: ignore[arg-type]


def _common_pads(kernel: Body) -> dict[Buffer, Expr]:
    """Give the inputs whose padded loads all have one constant other than 0, which an annotation can say."""
    pads: dict[Buffer, set[Expr]] = {}
    for load in find(kernel, PaddedLoad):
        pads.setdefault(load.buffer, set()).add(load.pad)
    written = buffers_written(kernel)
    return {
        buffer: pad
        for buffer, (pad, *others) in pads.items()
        if buffer.scope == "param" and buffer not in written and not others
        if isinstance(pad, Const) and pad.value != 0
    }


def _is_held(value: Expr) -> TypeGuard[Load]:
    """Tell whether a value is a box of a temporary."""
    return isinstance(value, Load) and is_box(value.indices) and value.buffer.scope != "param"


def _matrix(batch: Expr, position: Var) -> Expr:
    """Give one matrix of a batch that is a box, or a transposed one."""
    if isinstance(batch, Transpose):
        return Transpose(_matrix(batch.value, position), (1, 0))
    assert isinstance(batch, Load)
    axis = next(n for n, index in enumerate(batch.indices) if isinstance(index, Slice))
    (at,) = Elements().indices([batch.indices[axis]], (position,))
    return Load(batch.buffer, with_coordinate(batch.indices, axis, at))


def _only_reduced_into(nest: For) -> dict[Buffer, str]:
    """Give the temporaries from outside a loop that it only updates with reductions, and their operator."""
    operators: dict[Buffer, set[str]] = {}
    others: set[Buffer] = set()
    for stmt in statements((nest,)):
        reduction = continued_reduction(stmt) if isinstance(stmt, Store) and is_whole(stmt) else None
        if isinstance(stmt, Store) and reduction is not None:
            operators.setdefault(stmt.buffer, set()).add(reduction.op)
            others |= buffers_read(reduction)
        else:
            others.update(find(header(stmt), Buffer))
    return {
        buffer: ops.pop()
        for buffer, ops in operators.items()
        if len(ops) == 1 and buffer not in others and buffer.scope != "param"
    }
