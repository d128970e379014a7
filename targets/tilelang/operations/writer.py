"""Write TileLang's operations on tiles, and its atomics."""

import math
from itertools import chain
from typing import cast

from tilefuzz.ir.build import loop, store
from tilefuzz.ir.dtypes import BF16, F16, F32, I32
from tilefuzz.ir.expressions import (
    Binary,
    BinaryOp,
    Buffer,
    Cast,
    Const,
    Dot,
    Expr,
    Load,
    Math,
    PaddedLoad,
    Reduce,
    Scan,
    Slice,
    Transpose,
    Var,
)
from tilefuzz.ir.shapes import shape_of
from tilefuzz.ir.statements import Atomic, ClippedStore, If, Store, Write
from tilefuzz.targets.outside.errors import UnsupportedError
from tilefuzz.targets.outside.writer import indent, type_name
from tilefuzz.targets.tilelang.choices import PLAIN
from tilefuzz.targets.tilelang.operations.forms import (
    MAGNITUDES,
    REDUCTIONS,
    SCANS,
    TILE_ATOMICS,
    identity,
    is_box,
    is_whole,
    squeezed,
)
from tilefuzz.targets.tilelang.spellings.base import HALVES, call, quoted
from tilefuzz.targets.tilelang.spellings.copies import copy
from tilefuzz.targets.tilelang.spellings.expressions import ExpressionWriter
from tilefuzz.targets.tilelang.spellings.products import gemm
from tilefuzz.targets.tilelang.spellings.temporaries import allocation
from tilefuzz.targets.tilelang.style import Style
from tilefuzz.transforms.tile_elements import Elements

# What TMA can add: see TileLang's src/cuda/op/atomic_add.cc.
TMA_SUMS = (F16, BF16, F32, I32)
_BATCHED = 8


class OperationWriter(ExpressionWriter):
    def allocations(self) -> list[str]:
        tiles, lines = self.mapped.tiles, []
        for buffer, storage in self.mapped.buffers.items():
            if storage == "reducer":
                lines.append(self._reducer(buffer))
            elif storage != "global":
                lines += allocation(self, buffer)
        for buffer in chain.from_iterable(tiles.partials.values()):
            lines.append(f'{self.name(buffer.name)} = T.alloc_local((1,), "{type_name(buffer.dtype)}")')
        return lines + [
            f"{self.name(view.name)} = {call('reshape', self.name(base.name), str(view.shape))}"
            for view, base in tiles.views.items()
        ]

    def _reducer(self, buffer: Buffer) -> str:
        tiles = self.mapped.tiles
        op = quoted(REDUCTIONS[tiles.reducers[buffer]])
        replication = None if tiles.styles[buffer].has_epoch_reducer else quoted("all")
        made = call(
            "alloc_reducer", str(buffer.shape), self.dtype(buffer.dtype), op=op, replication=replication
        )
        return f"{self.name(buffer.name)} = {made}"

    def box(self, access: Load | PaddedLoad | Write) -> str:
        # An extent that is a symbol would not be known to match the other box's.
        are_symbols = self.style.shapes not in (PLAIN, "strided") or self.style.front_end == "eager"
        has_symbols = access.buffer.scope == "param" and are_symbols
        return self.name(access.buffer.name) if is_whole(access) and not has_symbols else self._sliced(access)

    def boxes(self, source: Load | PaddedLoad, target: Write) -> tuple[str, str]:
        """Write two boxes that pair off. Two bare buffers must have one shape, axes of extent 1 included."""
        if is_whole(source) and is_whole(target) and source.buffer.shape != target.buffer.shape:
            return self.box(source), self._sliced(target)
        return self.box(source), self.box(target)

    def _sliced(self, access: Load | PaddedLoad | Write) -> str:
        # The front end has to find a slice's extent, by subtracting its ends.
        with self.plainly("accesses", "operators"):
            return f"{self.name(access.buffer.name)}[{', '.join(map(self._index, access.indices))}]"

    def _index(self, index: Expr) -> str:
        if not isinstance(index, Slice):
            return self.plain(index)
        start = index.start
        stop = start.like(start.value + index.extent) if isinstance(start, Const) else start + index.extent
        return f"{self.plain(start)}:{self.plain(stop)}"

    def operation(self, stmt: Store | ClippedStore) -> list[str]:
        """Write one of the statements that `forms.py` lists."""
        target, tiles = self.box(stmt), self.mapped.tiles
        match squeezed(stmt.value):
            case Dot() as product:
                return self._gemm(product, stmt.buffer)
            case Reduce() as reduction if stmt.buffer in tiles.partials:
                return self._allreduce(reduction, stmt.buffer)
            case Reduce() as reduction:
                return [self._reduce(reduction, stmt, clears=True)]
            case Binary(_, _, Reduce() as reduction):
                return [self._reduce(reduction, stmt, clears=False)]
            case Scan(op, Load() as source, axis, reverse):
                return [call(SCANS[op], self.box(source), target, dim=axis, reverse=reverse or None)]
            case Transpose(Load() as source):
                return [call("transpose", self.box(source), target)]
            case Load(reducer) as source if reducer in tiles.reducers:
                if tiles.styles[reducer].has_epoch_reducer:
                    is_batched = tiles.styles[reducer].reduce == "batch" and reducer.size % 2 == 0
                    return [
                        call("finalize_reducer", self.box(source), target, batch=2 if is_batched else None)
                    ]
                return [call("finalize_reducer", self.box(source)), call("copy", self.box(source), target)]
            case (Load() | PaddedLoad() as source) | Cast(_, Load() | PaddedLoad() as source) if is_box(
                source.indices
            ):
                avoids_tma = any(self._avoids_tma(*pair) for pair in ((source, stmt), (stmt, source)))
                return copy(self, source, stmt, self.boxes(source, stmt), tma=not avoids_tma)
        if stmt.buffer in tiles.reducers and tiles.styles[stmt.buffer].has_epoch_reducer:
            return [call("reducer_init", target)]
        is_zero = stmt.value == stmt.value.like(0)
        return [call("clear", target) if is_zero else call("fill", target, self.expr(stmt.value))]

    def _reduce(self, reduction: Reduce, stmt: Write, *, clears: bool) -> str:
        source, word, kind = reduction.value, REDUCTIONS[reduction.op], self.style_of(stmt.buffer).reduce
        if isinstance(source, Math):
            source, word = source.operands[0], MAGNITUDES[reduction.op]
        assert isinstance(source, Load)
        boxes, axis = (self.box(source), self.box(stmt)), reduction.axis or 0
        # `T.reduce_abssum` has no `clear`.
        if kind == "generic" or (word == "abssum" and not clears):
            return call("reduce", *boxes, quoted(word), str(axis), str(clears))
        propagates = kind == "nan" and reduction.op in ("min", "max") and source.dtype in HALVES
        # A batch has to divide a thread's own results, of which only a large tile has several.
        size = math.prod(shape_of(source))
        is_large = size.bit_count() == 1 and size >= _BATCHED * self.mapped.threads and stmt.buffer.size > 1
        return call(
            f"reduce_{word}",
            *boxes,
            dim=axis - len(source.indices) if kind == "from-end" else axis,
            clear=None if clears else False,
            batch=2 if kind == "batch" and is_large else None,
            nan_propagate=propagates or None,
        )

    def _is_shared(self, buffer: Buffer) -> bool:
        return self.storage(buffer) == "shared"

    def _avoids_tma(self, outer: Load | PaddedLoad | Write, inner: Load | PaddedLoad | Write) -> bool:
        may_use_tma = outer.buffer.scope == "param" and self._is_shared(inner.buffer)
        return may_use_tma and (self.style.of(outer.buffer.name).disable_tma or "TMA" in self.style.without)

    def _gemm(self, product: Dot, result: Buffer) -> list[str]:
        left, right = (
            each.value if isinstance(each, Transpose) else each for each in (product.left, product.right)
        )
        assert isinstance(left, Load)
        assert isinstance(right, Load)
        policy = self.mapped.tiles.styles[result].policy
        keywords = {
            "transpose_A": left is not product.left or None,
            "transpose_B": right is not product.right or None,
            "policy": None if policy == Style.policy else f"T.GemmWarpPolicy.{policy}",
            "clear_accum": product.addend is None or None,
        }
        return gemm(self, product, result, (self.box(left), self.box(right)), keywords)

    def _allreduce(self, reduction: Reduce, result: Buffer) -> list[str]:
        """Reduce a vector as TileLang's examples/gemv does: each thread some of it, and then all together."""
        (part, total), thread = self.mapped.tiles.partials[result], self.mapped.thread
        op, (extent,), nothing = (
            cast(BinaryOp, reduction.op),
            shape_of(reduction.value),
            identity(reduction.op, result.dtype),
        )
        trip, left, right = (
            Var(f"{part.name} {word}", dtype)
            for word, dtype in (("k", I32), ("x", part.dtype), ("y", part.dtype))
        )
        position = trip * self.mapped.threads + thread
        update = store(part[0], Binary(op, part[0], Elements().at(reduction.value, (position,))))
        trips = loop(trip, -(-extent // self.mapped.threads), [If(position < extent, (update,))])
        combiner = f"lambda {self.expr(left)}, {self.expr(right)}: {self.expr(Binary(op, left, right))}"
        scope = '"reduce_scope", T.reinterpret(T.uint64(0), dtype="handle")'
        operands = "T.uint32(1)", self.expr(part[0]), "True", self.expr(total[0]), self.expr(thread)
        return [
            *self.body((store(part[0], nothing), trips)),
            f"with T.attr(T.comm_reducer({combiner}, [{self.expr(nothing)}]), {scope}):",
            *indent([call("evaluate", call("tvm_thread_allreduce", *operands, dtype='"handle"'))]),
            *self.branch(If(thread.equals(0), (store(result[0], total[0]),))),
        ]

    def store(self, stmt: Store) -> list[str]:
        tiles = self.mapped.tiles
        if stmt.buffer not in tiles.reducers:
            return super().store(stmt)
        if tiles.styles[stmt.buffer].has_epoch_reducer:
            assert isinstance(stmt.value, Binary)
            element = self.element(stmt.buffer, stmt.indices)
            return [call("reducer_update", element, self.expr(stmt.value.right))]
        # An older reducer takes only `+`, `T.min` and `T.max`: src/transform/canonicalize_legacy_reducer.cc.
        with self.plainly("operators", "math"):
            return super().store(stmt)

    def atomic(self, stmt: Atomic) -> list[str]:
        """Write an atomic. tilelang/language/atomic.py has all that there are."""
        if stmt.op not in (*TILE_ATOMICS, "or"):
            raise UnsupportedError(f"TileLang has no `atomic_{stmt.op}`")
        if stmt.op == "or" and stmt.old is not None:
            raise UnsupportedError("TileLang's `atomic_or` does not give the old value")
        function, value = f"atomic_{stmt.op}", squeezed(stmt.value)
        order = None if self.style.memory_order == PLAIN else quoted(self.style.memory_order)
        if isinstance(value, Load) and is_box(value.indices):
            style = self.style.of(stmt.buffer.name)
            can_use_tma = stmt.op == "add" and stmt.buffer.scope == "param" and self._is_shared(value.buffer)
            can_use_tma = can_use_tma and value.dtype in TMA_SUMS and len(value.indices) > 1 and style.has_tma
            uses_tma = can_use_tma and style.tma_atomics and style.uses("TMA")
            keywords = {"use_tma": True} if uses_tma else {"memory_order": order}
            return [call(function, *reversed(self.boxes(value, stmt)), **keywords)]
        target = self.box(stmt) if is_box(stmt.indices) else self.element(stmt.buffer, stmt.indices)
        if isinstance(value, Cast) and self.style.casts == "implicit" and _widens(value):
            value = value.value
        is_bound = stmt.old is not None
        update = call(function, target, self.expr(value), memory_order=order, return_prev=is_bound or None)
        return [update if stmt.old is None else f"{self.name(stmt.old.name)} = {update}"]


def _widens(cast: Cast) -> bool:
    """Tell whether a cast keeps every value, and converts between types that CUDA C++ converts itself."""
    source, target = cast.value.dtype, cast.dtype
    is_kept = source.bits >= 8 and not source.is_fp8 and target.min <= source.min and source.max <= target.max
    return is_kept and source.bits < target.bits and source.is_float == target.is_float
