"""Write the last stage as CUDA C++: a `__global__` function for each launch."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from importlib import resources
from typing import assert_never

from tilefuzz.compiler.cuda.expressions import ExpressionWriter
from tilefuzz.compiler.cuda.identifiers import Identifiers
from tilefuzz.compiler.errors import unexpected
from tilefuzz.compiler.lowering.core import CoreStmt, as_core
from tilefuzz.ir.expressions import (
    Buffer,
    Const,
    Expr,
    Load,
    Ramp,
    Var,
)
from tilefuzz.ir.statements import (
    Alloc,
    Atomic,
    Barrier,
    Body,
    For,
    If,
    Kernel,
    Let,
    Stmt,
    Store,
    While,
)
from tilefuzz.ir.walk import find, lanes_of
from tilefuzz.transforms.intervals import Interval, interval_of
from tilefuzz.transforms.loops import constant_extent

# How many copies of a statement nested `unrolled` loops may make. NVRTC's time grows with each.
MOST_UNROLLED = 16
INDICES = {"grid": "blockIdx.x", "threads": "threadIdx.x"}

Lines = Iterator[str]


@dataclass(frozen=True)
class Function:
    """`parameters` are the names that the kernel has for them."""

    name: str
    parameters: tuple[str, ...]
    blocks: int
    threads: int


@dataclass(frozen=True)
class Program:
    """The functions run in order. `scratch` gives the bytes of each temporary in global memory."""

    text: str
    functions: tuple[Function, ...]
    scratch: Mapping[str, int]


def prelude() -> str:
    """Give the C++ that has to come before a program's text."""
    return resources.files(__package__).joinpath("prelude.cuh").read_text(encoding="utf-8")


def write_program(kernel: Kernel, name: str) -> Program:
    scratch = [stmt.buffer for stmt in kernel.body if isinstance(stmt, Alloc)]
    bindings: list[Stmt] = []
    functions: list[Function] = []
    texts = []
    for stmt in kernel.body:
        if isinstance(stmt, Let):
            bindings.append(stmt)
        elif isinstance(stmt, For):
            body = (*bindings, stmt)
            function, text = write_function(f"{name}_{len(functions)}", (*kernel.params, *scratch), body)
            functions.append(function)
            texts.append(text)
        elif not isinstance(stmt, Alloc):
            unexpected(stmt)
    sizes = {buffer.name: buffer.size * buffer.dtype.bytes for buffer in scratch}
    return Program("\n".join(texts), tuple(functions), sizes)


def write_function(name: str, offered: tuple[Buffer | Var, ...], body: Body) -> tuple[Function, str]:
    writer = StatementWriter()
    lines = list(indented(writer.body(body)))
    used = [param for param in offered if param.name in writer.identifiers.given]
    signature = ", ".join(
        f"{param.dtype}{'*' if isinstance(param, Buffer) else ''} {writer.identifiers.of(param.name)}"
        for param in used
    )
    blocks, threads = writer.extents["grid"], writer.extents["threads"]
    head = f'extern "C" __global__ void __launch_bounds__({threads}) {name}({signature}) {{'
    function = Function(name, tuple(param.name for param in used), blocks, threads)
    return function, "\n".join([f"// Launch with <<<{blocks}, {threads}>>>.", head, *lines, "}", ""])


def indented(lines: Lines) -> Lines:
    return (f"  {line}" for line in lines)


def vector_type(expr: Expr, lanes: int) -> str:
    return f"Vector<{expr.dtype}, {lanes}>"


class StatementWriter:
    def __init__(self) -> None:
        self.identifiers = Identifiers()
        self.expressions = ExpressionWriter(self.identifiers)
        self.extents = {"grid": 1, "threads": 1}
        self.copies = 1

    def body(self, body: Body) -> Lines:
        for stmt in body:
            yield from self.statement(as_core(stmt))

    def statement(self, stmt: CoreStmt) -> Lines:
        match stmt:
            case Store():
                yield from self.store(stmt)
            case Let(var, value):
                yield from self.binding(var, value)
            case Alloc(buffer):
                space, (size,) = "__shared__ " if buffer.scope == "shared" else "", buffer.shape
                yield f"{space}__align__(16) {buffer.dtype} {self.identifiers.of(buffer.name)}[{size}];"
            case If(condition, then, otherwise):
                yield f"if ({self.expressions.text(condition)}) {{"
                yield from indented(self.body(then))
                if otherwise:
                    yield "} else {"
                    yield from indented(self.body(otherwise))
                yield "}"
            case For(kind=kind):
                yield from self.bound_loop(stmt) if kind in INDICES else self.ordered_loop(stmt)
            case While(condition, body):
                yield "#pragma unroll 1"
                yield f"while ({self.expressions.text(condition)}) {{"
                yield from indented(self.body(body))
                yield "}"
            case Barrier():
                yield "__syncthreads();"
            case Atomic():
                yield self.atomic(stmt)
            case _:
                assert_never(stmt)

    def atomic(self, stmt: Atomic) -> str:
        """Call the prelude's function. Its name has the type, which C++ cannot tell for a small float."""
        element, dtype = self.expressions.text(stmt.buffer[stmt.indices]), stmt.buffer.dtype
        operands = [self.expressions.text(each) for each in (stmt.expected, stmt.value) if each is not None]
        call = f"atomic_{stmt.op}_{dtype}(&{element}, {', '.join(operands)});"
        return call if stmt.old is None else f"const {dtype} {self.identifiers.of(stmt.old.name)} = {call}"

    def bound_loop(self, loop: For) -> Lines:
        extent = self.extents[loop.kind] = constant_extent(loop) or 1
        self.expressions.ranges[loop.var] = Interval(0, extent - 1)
        if extent > 1 or loop.kind == "threads":
            yield f"const i32 {self.identifiers.of(loop.var.name)} = {INDICES[loop.kind]};"
        yield from self.body(loop.body)

    def ordered_loop(self, loop: For) -> Lines:
        counter, stop = self.identifiers.of(loop.var.name), self.expressions.text(loop.stop)
        most = max(interval_of(loop.stop, self.expressions.ranges).high, 1)
        self.expressions.ranges[loop.var] = Interval(0, most - 1)
        start = f"{counter} = 0"
        if not isinstance(loop.stop, Const | Var):
            start, stop = f"{start}, {counter}stop = {stop}", f"{counter}stop"
        copies = self.copies
        if loop.kind == "unrolled" and isinstance(loop.stop, Const) and copies * most <= MOST_UNROLLED:
            self.copies *= most
        yield "#pragma unroll" if self.copies > copies else "#pragma unroll 1"
        yield f"for (i32 {start}; {counter} < {stop}; ++{counter}) {{"
        yield from indented(self.body(loop.body))
        yield "}"
        self.copies = copies

    def binding(self, var: Var, value: Expr) -> Lines:
        name = self.identifiers.of(var.name)
        if var.dtype.is_integer:
            self.expressions.ranges[var] = interval_of(value, self.expressions.ranges)
        if var.lanes == 1:
            yield f"const {var.dtype} {name} = {self.expressions.text(value)};"
        else:
            yield from self.wide_loads(value)
            yield f"const {vector_type(var, var.lanes)} {name} = {{{self.each_lane(value, var.lanes)}}};"

    def store(self, store: Store) -> Lines:
        """Write a scalar or vector store.

        Lanes are independent, so one may be stored before the next is computed.
        """
        element, value = store.buffer[store.indices], store.value
        lanes = lanes_of(store.indices[0])
        if lanes > 1:
            yield from self.wide_loads(store.indices[0], value)
        if isinstance(store.indices[0], Ramp):
            target = self.wide_element(element)
            if isinstance(value, Load) and value in self.expressions.loaded:
                yield f"{target} = {self.expressions.loaded[value]};"
            else:
                yield f"store<{value.dtype}>({target}, {self.each_lane(value, lanes)});"
        else:
            for lane in range(lanes):
                yield f"{self.expressions.text(element, lane)} = {self.expressions.text(value, lane)};"

    def wide_loads(self, *exprs: Expr) -> Lines:
        loaded = self.expressions.loaded = {}
        for load in dict.fromkeys(find(exprs, Load)):
            if isinstance(index := load.indices[0], Ramp):
                loaded[load] = self.identifiers.fresh(f"{load.buffer.name}_lanes")
                yield f"const {vector_type(load, index.lanes)} {loaded[load]} = {self.wide_element(load)};"

    def wide_element(self, element: Load) -> str:
        (index,) = element.indices
        assert isinstance(index, Ramp)
        return f"*({vector_type(element, index.lanes)}*)&{self.expressions.text(element.buffer[index.base])}"

    def each_lane(self, value: Expr, lanes: int) -> str:
        return ", ".join(self.expressions.text(value, lane) for lane in range(lanes))
