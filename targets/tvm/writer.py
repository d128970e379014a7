"""Write a kernel as a function in S-TIR TVMScript."""

import math
from typing import assert_never

from tilefuzz.ir.calls import parameters
from tilefuzz.ir.dtypes import I32, I64, U64
from tilefuzz.ir.expressions import TRUE, Buffer, Const, Expr, Var
from tilefuzz.ir.statements import (
    WARP,
    Alias,
    Alloc,
    Atomic,
    Axis,
    Barrier,
    Block,
    Body,
    Break,
    Call,
    ClippedStore,
    Continue,
    Copy,
    For,
    If,
    Kernel,
    Let,
    Stmt,
    Store,
    TiledCopy,
    Transfer,
    WarpFunction,
    WarpOp,
    While,
)
from tilefuzz.ir.walk import find, substitute
from tilefuzz.ir.warps import SHUFFLES
from tilefuzz.targets.outside.loops import constant_trips
from tilefuzz.targets.outside.writer import Identifiers, indent, type_name, unsupported_statement
from tilefuzz.targets.tir.writer import TirWriter
from tilefuzz.targets.tvm.style import Style

_LOOPS = {"range": "T.serial", "unrolled": "T.unroll", "vectorized": "T.vectorized", "parallel": "T.parallel"}
THREAD_AXES = {"grid": "blockIdx.x", "threads": "threadIdx.x"}
_ALL_LANES = "T.uint32(0xFFFFFFFF)"
_WARP_OPS: dict[WarpFunction, str] = {
    **{op: f"T.tvm_warp_{op}({_ALL_LANES}, {{}}, {{lane}}, {{width}}, {WARP})" for op in SHUFFLES},
    "ballot": f"T.cuda.ballot_sync({_ALL_LANES}, {{}})",
    "warp_any": f"T.cuda.any_sync({_ALL_LANES}, {{}}) != 0",
    "warp_sum": "T.cuda.warp_sum({})",
    "warp_min": "T.cuda.warp_min({})",
    "warp_max": "T.cuda.warp_max({})",
}


class StirWriter(TirWriter):
    def __init__(self, style: Style, *, cuda: bool = False) -> None:
        super().__init__(zero_minus=style.zero_minus)
        self.style, self.cuda = style, cuda
        # The value of each variable that stands for an extent or a stride.
        self.sizes: dict[str, int] = {}
        # The variable that stands for each extent of a parameter, where the code can see it.
        self.extents: dict[int, str] = {}
        # The definitions that the calls need, and the names of those that are functions.
        self.definitions: list[str] = []
        self.callees: list[str] = []
        self.block_name = Identifiers()
        # The loops around the statement that is being written, up to the nearest block.
        self.loops: list[For] = []

    def function(self, kernel: Kernel) -> str:
        """Write the definition of `main`, which is a module if the kernel calls functions."""
        signature = ", ".join(map(self._parameter, kernel.params))
        matches = self._symbolic_buffers(kernel) if self.style.symbolic != "nothing" else []
        body = self._block_body(kernel.body) if find(kernel, Block) else self.body(kernel.body)
        lines = indent(['T.func_attr({"tirx.noalias": True})', *matches, *body])
        parts = [
            *self.definitions,
            "\n".join(["@T.prim_func(s_tir=True)", f"def main({signature}):", *lines]),
        ]
        if self.callees:
            functions = "".join(f", {name}: {name}_body" for name in self.callees)
            parts.append(f'main = tvm.IRModule({{"main": main{functions}}})')
        return "\n\n\n".join(parts) + "\n"

    def constant(self, constant: Const) -> str:
        if constant.dtype is U64 and constant.value > I64.max:
            # `T.uint64` passes its argument on as a signed number.
            return f'tvm.tirx.const({constant.value}, "uint64")'
        return super().constant(constant)

    def let(self, stmt: Let) -> list[str]:
        return [self._binding(stmt.var, self.expr(stmt.value))]

    def _binding(self, var: Var, value: str) -> str:
        # Without `T.let` it would be a mutable scalar: docs/tirx/native_basics/cuda/buffers.rst.
        return f"{self.name(var.name)}: T.let[T.{type_name(var.dtype)}] = {value}"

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
            case While(condition, body):
                return [f"while {self.expr(condition)}:", *self.suite(body)]
            case Break():
                return ["break"]
            case Continue():
                return ["continue"]
            case Call():
                return [self._macro(stmt) if self.style.macros or _needs_sight(stmt) else self._callee(stmt)]
            case WarpOp(op, result, value, lane, width):
                lane_text = self.plain(lane) if lane is not None else ""
                return [
                    self._binding(result, _WARP_OPS[op].format(self.expr(value), lane=lane_text, width=width))
                ]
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
        if self.style.symbolic != "nothing":
            return f"{name}_handle: T.handle"
        return f'{name}: T.Buffer({parameter.shape}, "{dtype}")'

    def _symbolic_buffers(self, kernel: Kernel) -> list[str]:
        """Declare parameters whose extents, and perhaps strides, are taken from the arguments.

        Equal extents share a variable, as the `n` of a hand-written kernel is shared.
        """
        self.extents = {extent: f"extent{extent}" for buffer in kernel.buffers for extent in buffer.shape}
        self.sizes = {variable: extent for extent, variable in self.extents.items()}
        matches = []
        for buffer in kernel.buffers:
            name, shape = self.name(buffer.name), ", ".join(self.extents[each] for each in buffer.shape)
            arguments = f'{name}_handle, [{shape}], "{type_name(buffer.dtype)}"'
            if self.style.symbolic == "strides":
                axes = range(len(buffer.shape))
                strides = {f"{name}_stride{axis}": math.prod(buffer.shape[axis + 1 :]) for axis in axes}
                self.sizes |= strides
                arguments += f", strides=[{', '.join(strides)}]"
            matches.append(f"{name} = T.match_buffer({arguments})")
        return [*(f"{size} = T.int32()" for size in self.sizes), *matches]

    def _stop(self, loop: For) -> str:
        """Write a loop's end, as a parameter's extent if it equals one and need not be constant.

        A launch's temporaries have constant sizes, and so have the loops that sweep them.
        """
        match loop:
            case For(stop=Const(stop), kind="range" | "parallel") if loop.var.dtype is I32:
                if stop in self.extents and not (self.cuda and _sweeps_temporary(loop)):
                    return self.extents[int(stop)]
        return self.plain(loop.stop)

    def _called(self, call: Call) -> list[str]:
        """Write the body of a function or a macro, which is outside the scope of the extents' variables."""
        extents, self.extents = self.extents, {}
        body = self.suite(call.body)
        self.extents = extents
        return body

    def _macro(self, call: Call) -> str:
        body = self._called(call)
        header = (
            f"macro{len(self.definitions)}({', '.join(self.name(each.name) for each in parameters(call))})"
        )
        self.definitions.append("\n".join(["@T.inline", f"def {header}:", *body]))
        return header

    def _callee(self, call: Call) -> str:
        """Define a private function. It takes a pointer for each buffer, as only an entry takes a tensor."""
        body, name = self._called(call), f"callee{len(self.definitions)}"
        formal, actual, views = [], [], []
        for each in parameters(call):
            own, dtype = self.name(each.name), type_name(each.dtype)
            if isinstance(each, Var):
                formal.append(self._parameter(each))
                actual.append(own)
                continue
            scope = "global" if each.scope == "param" else each.scope
            formal.append(f'{own}_data: T.handle("{dtype}", "{scope}")')
            actual.append(f"{own}.data")
            views.append(f'{own} = T.decl_buffer({each.shape}, "{dtype}", data={own}_data, scope="{scope}")')
        header = [
            f'{name} = tvm.ir.GlobalVar("{name}")\n\n',
            "@T.prim_func(private=True, s_tir=True)",
            f"def {name}_body({', '.join(formal)}):",
        ]
        self.definitions.append("\n".join([*header, *indent(views), *body]))
        self.callees.append(name)
        return f"{name}({', '.join(actual)})"

    def _allocation(self, function: str, buffer: Buffer) -> str:
        arguments = f'{buffer.shape}, "{type_name(buffer.dtype)}", scope="{buffer.scope}"'
        return f"{self.name(buffer.name)} = T.{function}({arguments})"

    def _range(self, stmt: For) -> str:
        bounds = [self.plain(stmt.start), self._stop(stmt)]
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
                domain = f"({self.plain(loop.start)}, {self._stop(loop)})"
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
        size = self.extents.get(axis.extent, axis.extent)
        size = size if axis.var.dtype is I32 else self.expr(Const(axis.extent, axis.var.dtype))
        return f"{self.name(axis.var.name)} = T.axis.{axis.kind}({size}, {self.expr(axis.value)})"

    def _block_body(self, body: Body) -> list[str]:
        buffers = [self._allocation("sblock_alloc_buffer", s.buffer) for s in body if isinstance(s, Alloc)]
        return buffers + self.body(tuple(stmt for stmt in body if not isinstance(stmt, Alloc)))


def _sweeps_temporary(loop: For) -> bool:
    return any(buffer.scope != "param" and buffer.size > 1 for buffer in find(loop, Buffer))


def _needs_sight(call: Call) -> bool:
    """Tell whether a call uses shared memory or waits. TVM places barriers within one function only."""
    return bool(find(call, Barrier)) or any(buffer.scope == "shared" for buffer in find(call, Buffer))


def _may_need_barrier(branch: If) -> bool:
    """Tell whether a branch lies around `threads` loops, and so is taken by all, and uses shared memory."""
    has_threads = any(loop.kind == "threads" for loop in find(branch, For))
    return has_threads and any(buffer.scope == "shared" for buffer in find(branch, Buffer))
