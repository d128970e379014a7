"""Write a case as a Triton kernel: independent loops become blocks of lanes, and guards become masks."""

import math
from dataclasses import dataclass, replace
from typing import assert_never

from tilefuzz.ir.calls import parameters
from tilefuzz.ir.case import Case
from tilefuzz.ir.dtypes import BOOL, E5M2, F32, F64, I32, U32, U64, Number
from tilefuzz.ir.expressions import Buffer, Var
from tilefuzz.ir.inputs import arguments_of
from tilefuzz.ir.shapes import region_shape
from tilefuzz.ir.statements import (
    ORDERED_LOOPS,
    Alias,
    Alloc,
    Atomic,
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
    Let,
    Store,
    TiledCopy,
    Transfer,
    WarpOp,
    While,
)
from tilefuzz.ir.walk import buffers_written
from tilefuzz.targets.outside.errors import UnsupportedError
from tilefuzz.targets.triton import values
from tilefuzz.targets.triton.accesses import memory_accesses
from tilefuzz.targets.triton.addresses import Size
from tilefuzz.targets.triton.descriptors import Descriptor
from tilefuzz.targets.triton.functions import LIBDEVICE_IMPORT
from tilefuzz.targets.triton.helpers import helpers_for, jit_function, names_in
from tilefuzz.targets.triton.lanes import LaneWriter
from tilefuzz.targets.triton.launches import PERSISTENT, only_work, with_flags
from tilefuzz.targets.triton.reductions import needless_starts
from tilefuzz.targets.triton.style import Style
from tilefuzz.targets.triton.values import Value, triton_type
from tilefuzz.transforms.intervals import Interval
from tilefuzz.transforms.lower_blocks import lower_blocks

IMPORTS = ("import triton", "import triton.language as tl")
# A launch would pass these in another type for some values, or would round them.
ANNOTATED = (U32, U64, F64)


@dataclass(frozen=True)
class Script:
    """`kernel` takes the case's parameters, a workspace for each of `scratch`, `sizes` and `descriptors`.

    `function` has its text, after that of the functions that it calls.
    """

    function: str
    identifiers: dict[str, str]
    scratch: tuple[Buffer, ...]
    descriptors: dict[str, Descriptor]
    grid: tuple[int, ...]
    imports: tuple[str, ...] = IMPORTS
    sizes: tuple[Size, ...] = ()

    @property
    def text(self) -> str:
        return "\n".join([*self.imports, "", "", self.function, ""])


def write(case: Case, style: Style) -> Script:
    """Write a case in Triton, or raise `UnsupportedError`."""
    return script_of(case, Writer(case, style))


def script_of(case: Case, writer: "Writer") -> Script:
    """Write a case with a new writer, which may be of a subclass."""
    if case.schedule:
        raise UnsupportedError("Triton has no schedule steps")
    identifiers = {parameter.name: writer.name(parameter.name) for parameter in case.kernel.params}
    runs = [arguments_of(case.kernel, run) for run in case.inputs]
    for scalar in case.kernel.scalars:
        writer.scalar(scalar, [arguments[scalar.name].item() for arguments in runs])
    writer.kernel()
    sizes = tuple(writer.sizes.values())
    types = {identifiers[buffer.name]: "tl.const" for buffer in writer.constants}
    types |= {identifiers[s.name]: triton_type(s.dtype) for s in case.kernel.scalars if s.dtype in ANNOTATED}
    types |= {size.name: "tl.constexpr" for size in sizes if size.is_constexpr}
    names = [
        *identifiers.values(),
        *(buffer.name for buffer in writer.scratch),
        *(size.name for size in sizes),
        *writer.host_descriptors,
    ]
    signature = ", ".join(f"{name}: {types[name]}" if name in types else name for name in names)
    kernel = jit_function(f"kernel({signature})", writer.prologue + writer.lines)
    defined = [*writer.callees, kernel]
    text, grid = "\n\n\n".join([*helpers_for(" ".join(defined)), *defined]), tuple(writer.grid or [1])
    imports = (*IMPORTS, *[LIBDEVICE_IMPORT] * ("libdevice." in text))
    return Script(text, identifiers, tuple(writer.scratch), writer.host_descriptors, grid, imports, sizes)


class Writer(LaneWriter):
    """Writes statements. Gluon's writer overrides public methods, and then gives each tensor a layout."""

    def __init__(self, case: Case, style: Style) -> None:
        self._kernel = with_flags(case.kernel, may_return=style.idiom("launch") not in PERSISTENT)
        super().__init__(replace(case, kernel=self._kernel), style)
        # The text of each function that a `Call` has become.
        self.callees: list[str] = []

    def scalar(self, scalar: Var, numbers: list[Number]) -> None:
        """Bind a scalar parameter with its own type.

        A launch passes an i32 or an f32 where it can, and makes a constant of an integer that is 1.

        Bare constants follow Python's rules (triton-semantics.rst), so such a scalar gets its type back too.
        """
        name = self.name(scalar.name)
        self.variables[scalar] = Value(name)
        if scalar.dtype is E5M2 and any(map(math.isinf, numbers)):
            # The cast from the f32 that is passed would saturate.
            raise UnsupportedError("a launch cannot pass an infinite e5m2")
        if scalar.dtype not in (BOOL, F32, I32) or (scalar.dtype is I32 and 1 in numbers):
            self.lines.append(f"{name} = tl.cast({name}, {triton_type(scalar.dtype)})")
        if scalar.dtype.is_integer:
            self.ranges[scalar] = Interval.around(*map(int, numbers))
            self.divisors[scalar] = math.gcd(*map(int, numbers))
            self.state_range(scalar)

    def kernel(self) -> None:
        body = lower_blocks(self._kernel).body
        self.grid_candidate = only_work(body)
        self.body(body)

    def body(self, body: Body) -> None:
        starts = needless_starts(body, self.as_reduction)
        for position, stmt in enumerate(body):
            match stmt:
                case Store() if position in starts.values():
                    pass
                case Store() | ClippedStore():
                    self.store(stmt)
                case Atomic():
                    self.atomic(stmt)
                case Let(var, value):
                    self.let(var, value)
                case Alloc(buffer):
                    self.alloc(buffer, body[position + 1 :])
                case If():
                    self._if(stmt)
                case For() if found := self.as_reduction(stmt):
                    self.reduction(stmt, found, is_first=position in starts)
                case For(kind=kind):
                    (self.ordered if kind in ORDERED_LOOPS else self.independent)(stmt)
                case While():
                    self.while_loop(stmt)
                case Call():
                    self._call(stmt)
                case Continue():
                    # `with_flags` leaves only those that end a program.
                    self.lines.append("return")
                case Barrier():
                    pass  # Lanes move in step, and accesses get the barriers that they need.
                case Block() | Copy() | TiledCopy() | Alias() | Transfer() | WarpOp() | Break():
                    raise UnsupportedError(f"Triton has no {type(stmt).__name__.lower()} statement")
                case _:
                    assert_never(stmt)

    def _if(self, stmt: If) -> None:
        condition = self.expr(stmt.condition)
        if condition.axes:
            # A register could change under the first branch.
            mask = self.assigned(self.fresh("mask"), condition)
            for guard, body in ((mask, stmt.then), (values.prefix("~", mask), stmt.otherwise)):
                with self.guarded(guard):
                    self.body(body)
            return
        arms = (f"if {condition.text}:", stmt.then), ("else:", stmt.otherwise)
        for header, body in self.barriers.branches(*arms):
            if body or header != "else:":
                with self.suite(header):
                    self.body(body)

    def _call(self, call: Call) -> None:
        """Write a second function. Values cannot go by reference, so it returns those that it changes."""
        written = buffers_written(call)
        variables = (each for each in parameters(call) if isinstance(each, Buffer) and each in written)
        changed = [self.registers[each].text for each in variables if each in self.registers]
        outer, self.lines = self.lines, []
        self.body(call.body)
        lines, self.lines = self.lines, outer
        read, assigned = names_in(lines)
        passed = dict.fromkeys([*(name for name in read if name not in assigned), *changed])
        head, results = f"{self.fresh('function')}({', '.join(passed)})", ", ".join(changed)
        decorator = "@triton.jit" + "(noinline=True)" * bool(
            self._passes_scalars(call) and self.choice("noinline")
        )
        self.callees.append(jit_function(head, lines + [f"return {results}"] * bool(changed), decorator))
        self.lines.append(f"{results} = {head}" if changed else head)

    def _passes_scalars(self, call: Call) -> bool:
        """Tell whether a call takes no tensor, which `noinline` demands (compiler/code_generator.py)."""
        symbols = parameters(call)
        return not (
            self.axes
            or any(each.shape for each in symbols if isinstance(each, Var))
            or any(each in self.described or each in self.carried for each in memory_accesses(call))
            or any(
                each.buffer in symbols and each.buffer in self.registers and region_shape(each.indices)
                for each in memory_accesses(call)
            )
        )
