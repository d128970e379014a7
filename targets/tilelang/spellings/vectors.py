"""Vectorise a loop of one statement by hand, with TileLang's vector types and its wide loads and stores."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from tilefuzz.ir.dtypes import F32, I32, U32, DType
from tilefuzz.ir.expressions import Binary, Buffer, Cast, Const, Expr, Load, Math, Var
from tilefuzz.ir.statements import Atomic, Body, For, Store
from tilefuzz.ir.walk import buffers_read, buffers_written, expressions, find, substitute, walk
from tilefuzz.targets.outside.loops import constant_trips, counts_from_zero
from tilefuzz.targets.outside.writer import indent, type_name
from tilefuzz.targets.tilelang.choices import PLAIN
from tilefuzz.targets.tilelang.operations.forms import is_box
from tilefuzz.targets.tilelang.spellings.base import HALVES, KernelWriter, call, quoted, type_object
from tilefuzz.targets.tilelang.spellings.signature import ROW_BYTES
from tilefuzz.targets.tilelang.spellings.threads import thread_count
from tilefuzz.transforms.affine import affine_of
from tilefuzz.transforms.tile_elements import plus

_PAIRS = {"+": "add2", "-": "sub2", "*": "mul2", "min": "min2", "max": "max2"}
# `PrintType` in TileLang's src/cuda/codegen/codegen_cuda.cc has no wider vectors.
_MOST_BITS, _MOST_SHORTS = 256, 8
_SHARED_BITS, _WORD = 128, 32
_MOST_ADDED = 4


class _ScalarOnlyError(Exception):
    """No vector says this expression."""


def vectorized(writer: KernelWriter, nest: Sequence[For]) -> list[str] | None:
    """Write a `vectorized` loop, or a `parallel` nest that the threads share out, if it allows vectors."""
    extents = [constant_trips(inner) or 0 for inner in nest]
    is_counted = all(extents) and all(counts_from_zero(inner) and inner.var.dtype is I32 for inner in nest)
    if writer.style.vectors == PLAIN or writer.has_pipeline or not is_counted or not nest[-1].body:
        return None
    stmt, uses = nest[-1].body[0], nest[-1].body[1:]
    is_fetch = (
        isinstance(stmt, Atomic) and stmt.old is not None and all(isinstance(each, Store) for each in uses)
    )
    if not isinstance(stmt, Store | Atomic) or (uses and not is_fetch):
        return None
    is_spread = nest[0].kind == "parallel"
    storages = {writer.storage(buffer) for buffer in find(stmt, Buffer)}
    if any(writer.storage(buffer) in ("fragment", "reducer") for buffer in find(uses, Buffer)):
        return None
    if not storages <= {"param", "shared", "var", *["local"] * (not is_spread)}:
        return None
    dtypes = {
        stmt.buffer.dtype,
        *(each.dtype for each in expressions(stmt.value) if isinstance(each, Load | Cast)),
    }
    most = 2 if writer.style.vectors == "pairs" else writer.style.lanes
    most = min(most, _MOST_ADDED) if isinstance(stmt, Atomic) else most
    lanes = min(most, extents[-1] & -extents[-1], *map(_most_lanes, dtypes))
    if lanes < 2:
        return None
    try:
        vectors = _Vectors(writer, nest[-1].var, lanes)
        lines = vectors.store(stmt) if isinstance(stmt, Store) else vectors.atomic(stmt, uses)
    except _ScalarOnlyError:
        return None
    variables, shape = [writer.name(inner.var.name) for inner in nest], (*extents[:-1], extents[-1] // lanes)
    if not is_spread:
        return [f"for {variables[0]} in T.serial({shape[0]}):", *indent(lines)]
    trip, position, count = writer.helper("k"), writer.helper("p"), math.prod(shape)
    coordinates = call("index_to_coordinates", position, str(shape))
    bindings = f"{', '.join(variables)} = {coordinates if len(nest) > 1 else position + ' + 0'}"
    body = [
        f"{position} = {trip} * {thread_count(writer)} + {writer.expr(writer.mapped.thread)}",
        f"if {position} < {count}:",
        *indent([bindings, *lines]),
    ]
    return [f"for {trip} in T.serial({call('ceildiv', str(count), thread_count(writer))}):", *indent(body)]


def may_be_vectorized(writer: KernelWriter, loop: For) -> bool:
    """Tell whether a `range` loop means the same as `T.vectorized`.

    Each buffer that it writes has one index, which stays or moves on by one element. TileLang keeps the order
    of stores that stay: see `run_vectorize_invariant_store_accumulate` in its testing/python/language.
    """
    written = buffers_written(loop)
    if not all(isinstance(stmt, Store) and not is_box(stmt.indices) for stmt in loop.body):
        return False
    if any(writer.storage(b) in ("fragment", "reducer") for b in find(loop, Buffer)):
        return False
    made = {(node.buffer, node.indices) for node in walk(loop.body) if isinstance(node, Load | Store)}
    own = [indices for buffer, indices in made if buffer in written]

    def is_regular(indices: tuple[Expr, ...]) -> bool:
        stays = loop.var not in find(indices, Var)
        return not written & buffers_read(indices) and (stays or _is_consecutive(indices, loop.var))

    return len(own) == len(written) and all(map(is_regular, own))


def _is_consecutive(indices: tuple[Expr, ...], var: Var) -> bool:
    """Tell whether the next value of a variable gives the next element in memory."""
    terms = affine_of(indices[-1]).terms
    others = (*indices[:-1], *(term for term in terms if term != var))
    return indices[-1].dtype is I32 and terms.get(var) == 1 and var not in find(others, Var)


def _most_lanes(dtype: DType) -> int:
    if dtype.kind == "bool" or dtype.bits < 8:
        return 1
    return _MOST_SHORTS if dtype.is_integer and dtype.bits == 16 else _MOST_BITS // dtype.bits


@dataclass
class _Vectors:
    """The variable `var` counts vectors in what is written, and elements in the statement."""

    writer: KernelWriter
    var: Var
    lanes: int

    def store(self, stmt: Store) -> list[str]:
        writer, target = self.writer, Load(stmt.buffer, stmt.indices)
        ramp, kind = self._ramp(target), writer.style.vectors
        if isinstance(stmt.value, Load) and self._goes_async(stmt.value, target):
            pointers = (
                call("access_ptr", self._lane(each, 0), quoted(use), str(self.lanes))
                for each, use in ((target, "w"), (stmt.value, "r"))
            )
            copy = call("ptx_cp_async", *pointers, str(self.lanes))
            return [copy, call("ptx_commit_group"), call("ptx_wait_group", "0")]
        value = self._value(stmt.value)
        if kind == "lanes":
            name = writer.helper("v")
            stores = (f"{self._lane(target, n)} = {self._extracted(name, n)}" for n in range(self.lanes))
            return [f"{name} = {value}", *stores]
        if bits := self._word_bits(target):
            words = call("reinterpret", value, self._dtype(U32, bits // _WORD))
            function = "stg" if writer.storage(stmt.buffer) == "param" else "sts"
            return [call(f"{function}{bits}", self._lane(target, 0), words)]
        return [f"{ramp} = {value}"]

    def _goes_async(self, source: Load, target: Load) -> bool:
        spaces = self.writer.storage(source.buffer), self.writer.storage(target.buffer)
        is_whole = _WORD <= source.dtype.bits * self.lanes <= _SHARED_BITS
        are_aligned = self._is_aligned(source) and self._is_aligned(target)
        return (
            self.writer.style.vectors == "async"
            and spaces == ("param", "shared")
            and is_whole
            and are_aligned
        )

    def _extracted(self, vector: str, lane: int) -> str:
        if self.writer.style.operators == "nodes":
            return call("Shuffle", f"[{vector}]", f"[{lane}]")
        return call("extract_lane", vector, str(lane))

    def atomic(self, stmt: Atomic, uses: Body) -> list[str]:
        """Write an atomic sum of a vector. The statements that use its old value follow, lane by lane."""
        target, value = Load(stmt.buffer, stmt.indices), stmt.value
        is_sum = stmt.op == "add" and target.dtype in (*HALVES, F32)
        if not (is_sum and isinstance(value, Load) and stmt.buffer.scope == "param"):
            raise _ScalarOnlyError
        if not (self._has_address(target) and self._has_address(value)):
            raise _ScalarOnlyError
        function, operands = f"atomic_addx{self.lanes}", [self._first(target), self._first(value)]
        if stmt.old is None:
            return [call(function, *operands)]
        vector = self.writer.helper("v")
        lines = [f"{vector} = {call(function, *operands, return_prev=True)}"]
        for lane in range(self.lanes):
            old = Var(self.writer.helper("o"), stmt.old.dtype)
            lines.append(f"{self.writer.name(old.name)} = {self._extracted(vector, lane)}")
            lines += self.writer.body(substitute(uses, {stmt.old: old, self.var: self._at(self.var, lane)}))
        return lines

    def _first(self, access: Load) -> str:
        """Name a vector by its first element under `words`, and otherwise as a slice."""
        element = self._lane(access, 0)
        if self.writer.style.vectors == "words":
            return element
        return f"{element[:-1]}:{self._scalar(access.indices[-1], self.lanes)}]"

    def _value(self, expr: Expr) -> str:
        writer, style = self.writer, self.writer.style
        is_packed = style.vectors == "pairs" and expr.dtype in (*HALVES, F32)
        match expr:
            case _ if self.var not in find(expr, Var):
                function = "Broadcast" if style.operators == "nodes" else "broadcast"
                return call(function, writer.expr(expr), str(self.lanes))
            case Load() if (bits := self._word_bits(expr)) and not self._is_output(expr.buffer):
                function = "ldg" if writer.storage(expr.buffer) == "param" else "lds"
                words = call(f"{function}{bits}", self._lane(expr, 0))
                return call("reinterpret", words, self._dtype(expr.dtype, self.lanes))
            case Load() if self._is_aligned(expr):
                return self._ramp(expr)
            case Cast(dtype, value) if self.lanes <= _most_lanes(value.dtype):
                return call("Cast", self._dtype(dtype, self.lanes), self._value(value))
            case Binary("+", Binary("*", a, b), c) if is_packed:
                return call("fma2", *map(self._value, (a, b, c)))
            case Math("abs", (value,)) if is_packed:
                return call("abs2", self._value(value))
            case Binary(op, left, right) if op in _PAIRS and not expr.dtype.is_fp8:
                operands = self._value(left), self._value(right)
                if is_packed or op in ("min", "max"):
                    return call(_PAIRS[op] if is_packed else op, *operands)
                return f"({operands[0]} {op} {operands[1]})"
        # A vector type packs scalars: see `__dtype_call__` in tilelang/language/dtypes.py.
        if self.lanes > (2 if expr.dtype in HALVES else 4 if expr.dtype.bits >= _WORD else 0):
            raise _ScalarOnlyError
        return call(
            f"{type_name(expr.dtype)}x{self.lanes}", *(self._scalar(expr, n) for n in range(self.lanes))
        )

    def _is_output(self, buffer: Buffer) -> bool:
        return buffer.scope == "param" and buffer in self.writer.written

    def _dtype(self, dtype: DType, lanes: int) -> str:
        return type_object(type_name(dtype) + f"x{lanes}" * (lanes > 1))

    def _at(self, expr: Expr, lane: int) -> Expr:
        return substitute(expr, {self.var: plus(self.var * self.lanes, Const(lane))})

    def _scalar(self, expr: Expr, lane: int) -> str:
        return self.writer.expr(self._at(expr, lane))

    def _lane(self, access: Load, lane: int) -> str:
        return self.writer.element(access.buffer, tuple(self._at(index, lane) for index in access.indices))

    def _first_index(self, access: Load) -> Expr | None:
        """Give the last index of lane 0, if the lanes follow each other in memory."""
        return self._at(access.indices[-1], 0) if _is_consecutive(access.indices, self.var) else None

    def _ramp(self, access: Load) -> str:
        writer, first = self.writer, self._first_index(access)
        if first is None or not self._is_aligned(access):
            raise _ScalarOnlyError
        ramp = call(
            "Ramp" if writer.style.operators == "nodes" else "ramp", writer.expr(first), "1", str(self.lanes)
        )
        return (
            f"{writer.name(access.buffer.name)}[{', '.join([*map(writer.plain, access.indices[:-1]), ramp])}]"
        )

    def _is_aligned(self, access: Load) -> bool:
        """Tell whether each vector starts at a multiple of its size, which the code generator counts on."""
        if (first := self._first_index(access)) is None:
            return False
        form, shape = affine_of(first), access.buffer.shape
        numbers = [form.constant, *form.terms.values(), *shape[-1:] * (len(shape) > 1)]
        has_gaps = access.buffer.scope == "param" and self.writer.style.shapes in (
            "strided",
            "dynamic-strides",
        )
        fits_rows = not has_gaps or access.dtype.bytes * self.lanes <= ROW_BYTES
        return fits_rows and all(number % self.lanes == 0 for number in numbers)

    def _has_address(self, access: Load) -> bool:
        return self.writer.storage(access.buffer) in ("param", "shared") and self._is_aligned(access)

    def _word_bits(self, access: Load) -> int:
        """Give the width of the instruction that makes an access, or 0 if it is to be written plainly."""
        bits, most = (
            access.dtype.bits * self.lanes,
            _MOST_BITS if access.buffer.scope == "param" else _SHARED_BITS,
        )
        is_asked = self.writer.style.vectors == "words"
        return bits if is_asked and _WORD <= bits <= most and self._has_address(access) else 0
