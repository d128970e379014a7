"""Write a kernel as a function in S-TIR TVMScript."""

from typing import assert_never

from tilefuzz.ir.dtypes import I32
from tilefuzz.ir.expressions import TRUE, Buffer, Const, Expr, Var
from tilefuzz.ir.statements import (
    Alias,
    Alloc,
    Atomic,
    Axis,
    Barrier,
    Block,
    Body,
    ClippedStore,
    Copy,
    For,
    If,
    Kernel,
    Let,
    Stmt,
    Store,
    TiledCopy,
    Transfer,
)
from tilefuzz.ir.walk import find, substitute
from tilefuzz.targets.outside.loops import constant_trips
from tilefuzz.targets.outside.writer import (
    Identifiers,
    indent,
    type_name,
    unsupported_statement,
)
from tilefuzz.targets.tir.writer import TirWriter

_LOOPS = {"range": "T.serial", "unrolled": "T.unroll", "vectorized": "T.vectorized", "parallel": "T.parallel"}
THREAD_AXES = {"grid": "blockIdx.x", "threads": "threadIdx.x"}


class StirWriter(TirWriter):
    def __init__(self, *, zero_minus: bool = False) -> None:
        super().__init__(zero_minus=zero_minus)
        self.block_name = Identifiers()
        # The loops around the statement that is being written, up to the nearest block.
        self.loops: list[For] = []

    def function(self, kernel: Kernel) -> str:
        signature = ", ".join(map(self._parameter, kernel.params))
        body = self._block_body(kernel.body) if find(kernel, Block) else self.body(kernel.body)
        lines = indent(['T.func_attr({"tirx.noalias": True})', *body])
        return "\n".join(["@T.prim_func(s_tir=True)", f"def main({signature}):", *lines, ""])

    def let(self, stmt: Let) -> list[str]:
        # Without `T.let` it would be a mutable scalar: docs/tirx/native_basics/cuda/buffers.rst.
        return [f"{self.name(stmt.var.name)}: T.let[T.{type_name(stmt.var.dtype)}] = {self.expr(stmt.value)}"]

    def statement(self, stmt: Stmt) -> list[str]:
        match stmt:
            case Store():
                return self.store(stmt)
            case Let():
                return self.let(stmt)
            case For():
                self.loops.append(stmt)
                lines = [f"for {self.name(stmt.var.name)} in {self._range(stmt)}:", *self.suite(stmt.body)]
                self.loops.pop()
                return lines
            case If(condition) if _may_need_barrier(stmt):
                # Only under a condition that is so marked does TVM place a barrier: see `IsThreadInvariant`
                # in src/s_tir/transform/storage_access.cc.
                return self.branch(stmt, f"T.tvm_thread_invariant({self.expr(condition)})")
            case If():
                return self.branch(stmt)
            case Alloc(buffer):
                return [self._allocation("alloc_buffer", buffer)]
            case Barrier():
                return ['T.tvm_storage_sync("shared")']
            case Block():
                return [f'with T.sblock("{self.block_name(stmt.name)}"):', *indent(self._block(stmt))]
            case Copy() | TiledCopy() | Alias() | Transfer() | ClippedStore() | Atomic():
                raise unsupported_statement(stmt)
        assert_never(stmt)

    def _parameter(self, parameter: Buffer | Var) -> str:
        name, dtype = self.name(parameter.name), type_name(parameter.dtype)
        if isinstance(parameter, Var):
            return f"{name}: T.{dtype}"
        return f'{name}: T.Buffer({parameter.shape}, "{dtype}")'

    def _allocation(self, function: str, buffer: Buffer) -> str:
        arguments = f'{buffer.shape}, "{type_name(buffer.dtype)}", scope="{buffer.scope}"'
        return f"{self.name(buffer.name)} = T.{function}({arguments})"

    def _range(self, stmt: For) -> str:
        bounds = [self.plain(stmt.start), self.plain(stmt.stop)]
        if stmt.start == stmt.var.like(0):
            del bounds[0]
        if stmt.kind in THREAD_AXES:
            # A launch of one thread leaves the x axes free for the schedule to bind.
            axis = (
                "blockIdx.y" if stmt.kind == "grid" and constant_trips(stmt) == 1 else THREAD_AXES[stmt.kind]
            )
            return f'T.thread_binding({", ".join(bounds)}, thread="{axis}")'
        if stmt.step != stmt.var.like(1):
            bounds.append(f"step={self.plain(stmt.step)}")
        return f"{_LOOPS[stmt.kind]}({', '.join(bounds)})"

    def _block(self, block: Block) -> list[str]:
        lines = list(map(self._axis, block.axes))
        # TVM takes a block's instances to differ in its own variables only. An opaque one promises nothing:
        # see `kOpaque` in include/tvm/tirx/var.h.
        used = set(find(block.init + block.body, Var))
        opaque: dict[Var, Expr] = {}
        for loop in self.loops:
            if loop.var in used:
                inner = opaque[loop.var] = Var(f"{loop.var.name} {block.name}", loop.var.dtype)
                domain = f"({self.plain(loop.start)}, {self.plain(loop.stop)})"
                lines.append(f"{self.name(inner.name)} = T.axis.opaque({domain}, {self.expr(loop.var)})")
        if block.where != TRUE:
            lines.append(f"T.where({self.expr(block.where)})")
        around, self.loops = self.loops, []
        if block.init:
            lines += ["with T.init():", *self.suite(substitute(block.init, opaque))]
        lines += self._block_body(substitute(block.body, opaque))
        self.loops = around
        return lines

    def _axis(self, axis: Axis) -> str:
        size = axis.extent if axis.var.dtype is I32 else self.expr(Const(axis.extent, axis.var.dtype))
        return f"{self.name(axis.var.name)} = T.axis.{axis.kind}({size}, {self.expr(axis.value)})"

    def _block_body(self, body: Body) -> list[str]:
        buffers = [self._allocation("sblock_alloc_buffer", s.buffer) for s in body if isinstance(s, Alloc)]
        return buffers + self.body(tuple(stmt for stmt in body if not isinstance(stmt, Alloc)))


def _may_need_barrier(branch: If) -> bool:
    """Tell whether a branch lies around `threads` loops, and so is taken by all, and uses shared memory."""
    has_threads = any(loop.kind == "threads" for loop in find(branch, For))
    return has_threads and any(buffer.scope == "shared" for buffer in find(branch, Buffer))
