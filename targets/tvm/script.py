"""Write a case as S-TIR TVMScript, and its schedule as calls of `tvm.s_tir.Schedule`."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import assert_never

from tilefuzz.ir.build import Names
from tilefuzz.ir.case import Ref, Step
from tilefuzz.ir.dtypes import I32
from tilefuzz.ir.expressions import TRUE, Buffer, Const, Expr, Var
from tilefuzz.ir.schedules import ROOT, SIGNATURES
from tilefuzz.ir.statements import (
    Alias,
    Alloc,
    Axis,
    Barrier,
    Block,
    Body,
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
from tilefuzz.ir.walk import Node, children, find, rewrite, substitute
from tilefuzz.targets.outside.errors import UnsupportedError
from tilefuzz.targets.outside.loops import constant_trips
from tilefuzz.targets.outside.writer import (
    Identifiers,
    indent,
    type_name,
    unsupported_statement,
)
from tilefuzz.targets.tir.writer import TirWriter
from tilefuzz.targets.tvm.threads import is_one_thread

IMPORTS = "import tvm\nfrom tvm.script import tirx as T\n"
_LOOPS = {"range": "T.serial", "unrolled": "T.unroll", "vectorized": "T.vectorized", "parallel": "T.parallel"}
_AXES = {"grid": "blockIdx.x", "threads": "threadIdx.x"}
# The steps take the position of a buffer among a block's regions, which earlier steps can change.
_POSITION = '''\
def position(name, regions):
    """Where a buffer comes among those that a block reads or writes."""
    buffers = [region.source if hasattr(region, "source") else region.buffer for region in regions]
    # If it is none of them, TVM refuses the position past the end.
    return [*(buffer.name for buffer in buffers), name].index(name)
'''


@dataclass(frozen=True)
class Call:
    """The line of code for the step at `position`. It uses the Python variables in `needs`."""

    position: int
    op: str
    code: str
    needs: tuple[str, ...]


@dataclass(frozen=True)
class Script:
    """`function` defines `main`, `lookups` defines `sch` and names its parts, and `calls` schedule it."""

    function: str
    helpers: str
    lookups: str
    calls: tuple[Call, ...]
    # The steps that have no call, and why.
    unwritten: dict[int, str]
    # The identifier of each parameter.
    identifiers: dict[str, str]
    for_cuda: bool
    # Whether the schedule could spread the kernel over threads in a way that is not sound.
    may_unmap: bool

    @property
    def definitions(self) -> str:
        return "\n\n".join(filter(None, (IMPORTS, self.function, self.helpers)))

    @property
    def text(self) -> str:
        """A module whose `main` is the function to build."""
        if not self.calls:
            return self.definitions
        schedule = "".join(f"{call.code}\n" for call in self.calls)
        return f'{self.definitions}\n\n{self.lookups}{schedule}main = sch.mod["main"]\n'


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
            case Copy() | TiledCopy() | Alias() | Transfer():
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
        if stmt.kind in _AXES:
            # A launch of one thread leaves the x axes free for the schedule to bind.
            axis = "blockIdx.y" if stmt.kind == "grid" and constant_trips(stmt) == 1 else _AXES[stmt.kind]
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


class _ScheduleWriter:
    def __init__(self, kernel: Kernel, writer: StirWriter, cuda: bool) -> None:
        self.writer = writer
        self.cuda = cuda
        self.variable = Identifiers()
        self.lookups: dict[str, str] = {}
        self.loops = {loop.var.name: (block, depth) for loop, block, depth in _nameable_loops(kernel)}
        self.has_blocks = bool(find(kernel, Block))
        self.results: set[str] = set()

    def call(self, position: int, step: Step) -> Call:
        signature = SIGNATURES[step.op]
        takes = signature.takes * len(step.args) if signature.variadic else signature.takes
        needs = tuple(
            self._handle(arg) for kind, arg in zip(takes, step.args, strict=True) if kind in _HANDLES
        )
        code = f"sch.{self._method(step, needs)}"
        if step.results:
            self.results.update(step.results)
            code = f"{', '.join(map(self.variable, step.results))} = {code}"
        return Call(position, step.op, code, needs)

    def _method(self, step: Step, handles: tuple[str, ...]) -> str:
        match step.op, step.args:
            case "split", (_, factor):
                return f"split({handles[0]}, [None, {factor}])"
            case "bind", (_, str(binding)) if self.cuda:
                return f'bind({handles[0]}, "{_AXES[binding]}")'
            case "bind", _:
                return f"parallel({handles[0]})"
            case "cache_read" | "cache_write", (_, Ref(buffer), scope):
                regions = f"sch.get({handles[0]}).{step.op.removeprefix('cache_')}s"
                return (
                    f'{step.op}({handles[0]}, position("{self.writer.name(buffer)}", {regions}), "{scope}")'
                )
        return f"{step.op}({', '.join(handles)})"

    def _handle(self, argument: Ref | str | int) -> str:
        """The Python variable that holds a block or a loop. All are looked up before any step moves them."""
        if not self.has_blocks:
            raise UnsupportedError("TVM schedules only kernels that have blocks")
        if not isinstance(argument, Ref):
            name = ROOT if argument == ROOT else self.writer.block_name(str(argument))
            variable = self.variable(str(argument), "block")
            self.lookups.setdefault(variable, f'sch.get_sblock("{name}")')
            return variable
        variable = self.variable(argument.name)
        if argument.name not in self.results:
            if argument.name not in self.loops:
                raise UnsupportedError(
                    f"TVM finds a loop through a block in it, and {argument.name} has none"
                )
            block, depth = self.loops[argument.name]
            self.lookups.setdefault(variable, f"sch.get_loops({self._handle(block)})[{depth}]")
        return variable


_HANDLES = ("loop", "block")


def _nameable_loops(node: Node, around: tuple[For, ...] = ()) -> Iterator[tuple[For, str, int]]:
    """Yield each loop around a block of its scope, with that block and its depth among the block's loops."""
    if isinstance(node, Block):
        yield from ((loop, node.name, depth) for depth, loop in enumerate(around))
        around = ()
    for child in children(node):
        if isinstance(child, Stmt):
            yield from _nameable_loops(child, (*around, node) if isinstance(node, For) else around)


def _with_unique_blocks(kernel: Kernel) -> Kernel:
    """Rename blocks that share a name, since TVM finds a block by it. The schedule names only unique ones."""
    blocks = [block.name for block in find(kernel, Block)]
    if len(set(blocks)) == len(blocks):
        return kernel
    fresh = Names(name for name in blocks if blocks.count(name) > 1)
    return rewrite(kernel, lambda n: replace(n, name=fresh.fresh(n.name)) if isinstance(n, Block) else n)


def write(kernel: Kernel, steps: dict[int, Step], *, cuda: bool, zero_minus: bool = False) -> Script:
    """Write a kernel and its `steps`, which are keyed by their position in the case's schedule."""
    kernel = _with_unique_blocks(kernel)
    writer = StirWriter(zero_minus=zero_minus)
    function = writer.function(kernel)
    scheduler = _ScheduleWriter(kernel, writer, cuda)
    calls, unwritten = [], {}
    for position, step in steps.items():
        try:
            calls.append(scheduler.call(position, step))
        except UnsupportedError as error:
            unwritten[position] = f"{step.op}: {error}"
    helpers = _POSITION if any(call.op.startswith("cache_") for call in calls) else ""
    lookups = ['sch = tvm.s_tir.Schedule(main, error_render_level="fast")']
    lookups += [f"{variable} = {lookup}" for variable, lookup in scheduler.lookups.items()]
    parameters = {parameter.name: writer.name(parameter.name) for parameter in kernel.params}
    binds = sum(call.op == "bind" for call in calls)
    if cuda:
        may_unmap = bool(calls) and (binds > 0 or not is_one_thread(kernel))
    else:
        may_unmap = bool(calls) and binds + sum(loop.kind == "parallel" for loop in find(kernel, For)) > 1
    return Script(
        function, helpers, "\n".join([*lookups, ""]), tuple(calls), unwritten, parameters, cuda, may_unmap
    )
