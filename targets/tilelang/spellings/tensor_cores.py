"""Multiply with TileLang's intrinsics, as its examples/gemm/example_gemm_intrinsics.py does.

Both operands first go into shared memory of their own, with the depth as their last axis. The product goes
into more of it, and from there into the accumulator.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

from tilefuzz.ir.dtypes import BF16, F16, F32, I8, I32, DType
from tilefuzz.ir.expressions import Buffer, Dot, Expr, Var
from tilefuzz.ir.shapes import shape_of
from tilefuzz.ir.statements import WARP
from tilefuzz.targets.outside.writer import indent, type_name
from tilefuzz.targets.tilelang.spellings.base import HALVES, KernelWriter, call, quoted
from tilefuzz.targets.tilelang.spellings.threads import WARP_GROUP, mbarrier
from tilefuzz.transforms.tile_elements import Elements

# A warp takes a square of this edge at a time, and a warp group four of them, one below the other.
EDGE, GROUP_ROWS = 16, 64
# The elements of a square that one thread holds, and those of a row of one of `wgmma`'s core matrices.
_HELD = _CORE = 8
_STAGED = {"transpose_B": True, "clear_accum": True}
_ABBREVIATIONS = {F16: "fp16", BF16: "bf16", F32: "fp32"}


def can_be_by_hand(product: Dot) -> bool:
    extents = *shape_of(product), shape_of(product.left)[-1]
    types_fit = (product.left.dtype in HALVES and product.dtype is F32) or (
        product.left.dtype is I8 and product.dtype is I32
    )
    return types_fit and product.right.dtype is product.left.dtype and not any(n % EDGE for n in extents[-3:])


def wgmma(
    result: str, size: int, operands: tuple[str, str], keywords: Mapping[str, object], *, is_grouped: bool
) -> list[str]:
    """Have one warp group multiply into a fragment of `f32`, and wait for that."""
    return [
        call("wgmma_mma" if is_grouped else "wgmma_gemm", *operands, result, **keywords),
        call("warpgroup_wait" if is_grouped else "wait_wgmma", "0"),
        call("warpgroup_fence_operand", result, num_regs=size // WARP_GROUP),
    ]


def _rounded_up(extent: int, unit: int) -> int:
    return -(-extent // unit) * unit


@dataclass
class HandWrittenProduct:
    writer: KernelWriter
    product: Dot
    result: Buffer

    def __post_init__(self) -> None:
        (self._rows, self._columns), self._depth = self.result.shape, shape_of(self.product.left)[1]
        self._dtype = self.product.left.dtype
        self._thread = self.writer.name(self.writer.mapped.thread.name)
        self._m, self._n, self._k = map(self.writer.helper, "mnk")

    def with_emitter(self) -> list[str]:
        """Let `TensorCoreIntrinEmitter` write `ldmatrix` and `mma`, for as many warps as share the rows."""
        warps = math.gcd(self.writer.mapped.threads // WARP, self._rows // EDGE)
        rows, dtype, k = self._rows // warps, quoted(type_name(self._dtype)), self._k
        made = call(
            "TensorCoreIntrinEmitter",
            *(dtype, dtype, quoted(type_name(self.result.dtype))),
            b_transposed=True,
            block_row_warps=warps,
            block_col_warps=1,
            warp_row_tiles=rows,
            warp_col_tiles=self._columns,
            chunk=self._depth,
        )
        emitter, step = self.writer.declare("em", made), f"{call('get_mma_micro_size', dtype)}[2]"
        per_row = EDGE * 2 // self._dtype.bytes
        a, b = (self._local(n * per_row // WARP, self._dtype) for n in (rows, self._columns))
        c = self._local(rows * self._columns // WARP, self.result.dtype)
        (left, right), staging = self._staged_rows()
        trip = [
            f"{emitter}.ldmatrix_a({a}, {left}, {k})",
            f"{emitter}.ldmatrix_b({b}, {right}, {k})",
            f"{emitter}.mma({a}, {b}, {c})",
        ]
        steps = [f"for {k} in T.serial({self._depth} // {step}):", *indent(trip)]
        work = [call("clear", c), *steps, f"{emitter}.stmatrix({c}, {self._sums})"]
        return self._around(staging, [f"if {self._thread} < {warps * WARP}:", *indent(work)])

    def with_dp4a(self) -> list[str]:
        (left, right), staging = self._staged_rows()
        total, m, n, k = self._local(1, I32), self._m, self._n, self._k
        work = [
            f"{total}[0] = 0",
            f"for {k} in T.serial({self._depth // 4}):",
            *indent([call("dp4a", f"{left}[{m}, {k} * 4]", f"{right}[{n}, {k} * 4]", f"{total}[0]")]),
            f"{self._sums}[{m}, {n}] = {total}[0]",
        ]
        return self._around(staging, self._shared_out(1, (1, 1), work))

    def with_mma(self) -> list[str]:
        (left, right), staging = self._staged_rows()
        a, b, c = self._local(_HELD, self._dtype), self._local(_HELD, self._dtype), self._local(_HELD, F32)
        types = [quoted(_ABBREVIATIONS[dtype]) for dtype in (self._dtype, self._dtype, F32)]
        head = quoted("float32"), quoted("m16n8k16"), quoted("row"), quoted("col"), *types
        halves = (
            call("ptx_mma", *head, f"{a}.data", "0", f"{b}.data", at, f"{c}.data", at, "T.bool(False)")
            for at in ("0", str(_HELD // 2))
        )
        trip = [*self._loaded(a, left, self._m, "A"), *self._loaded(b, right, self._n, "B"), *halves]
        work = [call("mma_fill", quoted("float32"), str(_HELD), f"{c}.data", "0"), *self._steps(trip)]
        if self.writer.mapped.threads > WARP:
            work += self._stored(c, self._m)
        else:
            # It takes the thread's index for its lane.
            corner, span = f"{self._sums}[{self._m}, {self._n}]", (EDGE - 1) * self._columns + EDGE
            operands = call("access_ptr", corner, quoted("w"), extent=span), f"{c}.data", "0"
            work.append(call("mma_store", quoted("float32"), *[str(EDGE)] * 2, *operands, str(self._columns)))
        return self._around(staging, self._shared_out(WARP, (EDGE, EDGE), work))

    def with_wgmma(self, *, left_in_registers: bool) -> list[str]:
        """Write `wgmma` on operands with no swizzle. The left one is padded with rows of zeros."""
        writer, m, n = self.writer, self._m, self._n
        rows, c = _rounded_up(self._rows, GROUP_ROWS), self._local(_HELD, F32)
        own_rows = f"{m} + {self._thread} // {WARP} % 4 * {EDGE}"
        right, staging = self._staged_cores(self.product.right, self._columns)
        b = writer.declare("de", call("alloc_wgmma_desc"))
        trip, types = self._described(b, right, self._columns, n), (self._dtype, self._dtype, F32)
        if left_in_registers:
            left, a = self._shared((rows, self._depth), self._dtype), self._local(_HELD, self._dtype)
            staging += [
                call("clear", left),
                *self._stage(self.product.left, lambda i, d: f"{left}[{i}, {d}]"),
            ]
            trip += [*self._loaded(a, left, own_rows, "A"), call("warpgroup_fence_operand", a, num_regs=4)]
        else:
            left, more = self._staged_cores(self.product.left, rows)
            a = writer.declare("de", call("alloc_descriptor", quoted("wgmma")))
            staging, trip = [*staging, call("clear", left), *more], trip + self._described(a, left, rows, m)
        issue = call(
            "ptx_wgmma_rs" if left_in_registers else "ptx_wgmma_ss",
            *(quoted("float32"), quoted("m64n16k16"), *["True"] * (1 if left_in_registers else 2)),
            *(quoted(_ABBREVIATIONS[dtype]) for dtype in types),
            *(f"{each}.data, 0" for each in (a, b, c)),
            "1, 1, 1",
        )
        fence = call("warpgroup_fence_operand", c, num_regs=_HELD)
        trip += [fence, call("warpgroup_arrive"), issue, call("warpgroup_commit_batch")]
        trip += [call("warpgroup_wait", "0"), fence]
        work = [call("clear", c), *self._steps(trip)]
        work += [f"if {own_rows} < {self._rows}:", *indent(self._stored(c, own_rows))]
        staging.append(call("fence_proxy_async"))
        return self._around(staging, self._shared_out(WARP_GROUP, (GROUP_ROWS, EDGE), work))

    def with_wgmma_gemm(self, *, is_grouped: bool) -> list[str]:
        """Call `T.wgmma_gemm` on a left operand that zeros pad to the rows of a warp group."""
        shape = rows, columns = _rounded_up(self._rows, GROUP_ROWS), self._columns
        operands, staging = self._staged_rows(*shape)
        registers = self._padded_result(shape)
        work = wgmma(registers, rows * columns, operands, _STAGED, is_grouped=is_grouped)
        staging = [call("clear", operands[0]), *staging, call("fence_proxy_async")]
        return self._around(staging, [*work, call("copy", registers, self._sums)])

    def with_tcgen05(self, *, arrives_itself: bool) -> list[str]:
        """Multiply into tensor memory, with operands that zeros pad to a shape that `tcgen05.mma` takes."""
        writer, dtype = self.writer, self.writer.dtype(F32)
        shape = rows, columns = _rounded_up(self._rows, WARP_GROUP), _rounded_up(self._columns, GROUP_ROWS)
        (left, right), staging = self._staged_rows(rows, columns)
        memory = writer.declare("tm", call("alloc_tmem", str(shape), dtype))
        registers, (barrier, wait), keywords = self._padded_result(shape), mbarrier(writer, 1), _STAGED
        if arrives_itself:
            work = [call("tcgen05_gemm", left, right, memory, **keywords, mbar=barrier), *wait]
        else:
            issue = call("tcgen05_mma", left, right, memory, **keywords, mbar="None")
            work = [f"if {self._thread} < {WARP}:", *indent([issue, call("tcgen05_mma_arrive", barrier)])]
            work += [*wait, call("tcgen05_after_thread_sync")]
        work += [call("copy", memory, registers), call("copy", registers, self._sums)]
        work += [call("tcgen05_before_thread_sync")] * (not arrives_itself)
        writer.cleanup += [call("deallocate_tmem", memory)] * (not arrives_itself)
        return self._around(
            [call("clear", left), call("clear", right), *staging, call("fence_proxy_async")], work
        )

    @cached_property
    def _sums(self) -> str:
        return self._shared(self.result.shape, self.result.dtype)

    def _padded_result(self, shape: tuple[int, int]) -> str:
        """Give the sums a larger shape, and give a fragment of that."""
        self._sums = self._shared(shape, F32)
        return self.writer.declare("fr", call("alloc_fragment", str(shape), self.writer.dtype(F32)))

    def _steps(self, trip: list[str]) -> list[str]:
        return [f"for {self._k} in T.serial({self._depth // EDGE}):", *indent(trip)]

    def _stored(self, registers: str, first_row: str) -> list[str]:
        held, row, column = map(self.writer.helper, "rij")
        body = [
            f"{row}, {column} = {call('mma_store_index_map', f'{self._thread} % {WARP}', held)}",
            f"{self._sums}[{first_row} + {row}, {self._n} + {column}] = {registers}[{held}]",
        ]
        return [f"for {held} in T.unroll({_HELD}):", *indent(body)]

    def _shared(self, shape: tuple[int, ...], dtype: DType) -> str:
        return self.writer.declare("sh", call("alloc_shared", str(shape), self.writer.dtype(dtype)))

    def _local(self, count: int, dtype: DType) -> str:
        return self.writer.declare("lo", call("alloc_local", f"({count},)", self.writer.dtype(dtype)))

    def _stage(self, operand: Expr, place: Callable[[str, str], str]) -> list[str]:
        """Copy an operand. `place` gives the element for a row or a column, and a position in the depth."""
        variables = tuple(Var(self.writer.helper("e")) for _ in range(2))
        names = [self.writer.name(var.name) for var in variables]
        outer, depth = names if operand is self.product.left else reversed(names)
        with self.writer.plainly("accesses", "operators"):
            copy = f"{place(outer, depth)} = {self.writer.expr(Elements().at(operand, variables))}"
        return [f"for {', '.join(names)} in T.Parallel{shape_of(operand)}:", *indent([copy])]

    def _staged_rows(self, *padded: int) -> tuple[tuple[str, str], list[str]]:
        left, right = (self._shared((n, self._depth), self._dtype) for n in padded or self.result.shape)
        lines = self._stage(self.product.left, lambda i, d: f"{left}[{i}, {d}]")
        return (left, right), lines + self._stage(self.product.right, lambda j, d: f"{right}[{j}, {d}]")

    def _staged_cores(self, operand: Expr, extent: int) -> tuple[str, list[str]]:
        name = self._shared((self._depth // _CORE, extent, _CORE), self._dtype)
        return name, self._stage(operand, lambda i, d: f"{name}[{d} // {_CORE}, {i}, {d} % {_CORE}]")

    def _described(self, descriptor: str, buffer: str, extent: int, first: str) -> list[str]:
        """Point a descriptor at a step of the depth. Its two strides count rows of a core matrix."""
        pointer, offset = (
            call("access_ptr", buffer, quoted("r")),
            f"({self._k} * {2 * extent} + {first}) * 16",
        )
        return [
            call("initialize_wgmma_descriptor", descriptor, pointer, "0", str(extent), str(_CORE)),
            call("increase_descriptor_offset", descriptor, offset),
        ]

    def _loaded(self, registers: str, buffer: str, first: str, side: str) -> list[str]:
        row, column = map(self.writer.helper, "ij")
        lane = f"{self._thread} % {WARP}"
        offset = call("get_ldmatrix_offset", quoted(side), lane, "0", "0", transposed=side == "B")
        source = f"{buffer}[{first} + {row}, {self._k} * {EDGE} + {column}]"
        pointers = (
            call("access_ptr", element, quoted(use), extent=_HELD)
            for element, use in ((source, "r"), (f"{registers}[0]", "w"))
        )
        return [f"{row}, {column} = {offset}", call("ptx_ldmatrix", "T.bool(False)", "4", *pointers)]

    def _shared_out(self, threads: int, piece: tuple[int, int], work: list[str]) -> list[str]:
        """Deal the pieces of the product out to teams of so many threads."""
        teams, across = self.writer.mapped.threads // threads, self._columns // piece[1]
        count, (trip, position) = -(-self._rows // piece[0]) * across, map(self.writer.helper, "tp")
        corner = [
            f"{self._m} = {position} // {across} * {piece[0]}",
            f"{self._n} = {position} % {across} * {piece[1]}",
        ]
        body = [
            f"{position} = {trip} + {self._thread} // {threads}",
            f"if {position} < {count}:",
            *indent(corner + work),
        ]
        return [
            f"for {trip} in T.serial(0, {call('align_up', str(count), str(teams))}, {teams}):",
            *indent(body),
        ]

    def _around(self, staging: list[str], work: list[str]) -> list[str]:
        at, barrier = ", ".join(map(self.writer.helper, "ij")), call("sync_threads")
        total = f"{self.writer.name(self.result.name)}[{at}]"
        update = f"{total} = {'' if self.product.addend is None else f'{total} + '}{self._sums}[{at}]"
        return [
            *staging,
            barrier,
            *work,
            barrier,
            f"for {at} in T.Parallel{self.result.shape}:",
            *indent([update]),
        ]
