"""Write a case as a FlyDSL module: a kernel, its launcher, and arguments to trace them with."""

import math
from dataclasses import dataclass, replace
from typing import assert_never

from tilefuzz.ir import calls
from tilefuzz.ir.build import convert
from tilefuzz.ir.case import Case
from tilefuzz.ir.expressions import Buffer, Var, const
from tilefuzz.ir.statements import (
    Alias,
    Alloc,
    Atomic,
    Barrier,
    Block,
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
    View,
    WarpOp,
    While,
)
from tilefuzz.ir.walk import find
from tilefuzz.targets.flydsl import copies
from tilefuzz.targets.flydsl.expressions import FLAT, TYPES, ExpressionWriter
from tilefuzz.targets.flydsl.mapping import BLOCK, THREAD, Launch, launch_of
from tilefuzz.targets.flydsl.style import Style
from tilefuzz.targets.flydsl.swizzles import swizzle_of
from tilefuzz.targets.flydsl.warps import warp_operation
from tilefuzz.targets.outside.errors import UnsupportedError
from tilefuzz.targets.outside.loops import constant_trips, range_arguments
from tilefuzz.targets.outside.writer import indent, type_name, unsupported_statement
from tilefuzz.transforms.intervals import Interval, interval_of, loop_interval

IMPORTS = "import flydsl.compiler as flyc\nimport flydsl.expr as fx\nimport torch\n"
ALIGNMENT = 256
SHARED_ALIGNMENT = 16
# The LDS of a gfx942 (docs/kernel_authoring_guide.md).
SHARED_BYTES = 2**16
# FlyDSL's time grows with the registers that it tracks, and with the statements that it traces.
MAX_REGISTERS = 4096
MAX_UNROLLED = 256


@dataclass(frozen=True)
class Script:
    """`identifiers` has the identifier of each parameter, and `sizes` the numbers in the dynamic layouts."""

    definitions: str
    placeholders: list[str]
    identifiers: dict[str, str]
    blocks: int
    threads: int
    sizes: list[int]

    @property
    def text(self) -> str:
        return f"{IMPORTS}\n\n{self.definitions}\n\n{self.placeholder_function}"

    @property
    def placeholder_function(self) -> str:
        items = indent(indent(f"{each}," for each in self.placeholders))
        return "\n".join(["def placeholders():", "    return [", *items, "    ]", ""])


def write(case: Case, style: Style) -> Script:
    """Write a case in FlyDSL, or raise `UnsupportedError`."""
    if case.schedule:
        raise UnsupportedError("FlyDSL has no schedule steps")
    launch = launch_of(case.kernel, style.count_up)
    writer = _Writer(launch, style)
    parameters = {parameter.name: writer.name(parameter.name) for parameter in case.kernel.params}
    body = writer.body(launch.kernel.body)
    signature = ", ".join(f"{parameters[p.name]}: {_annotation(p)}" for p in case.kernel.params)
    call = f"kernel({', '.join(parameters.values())})"
    functions = [
        ["@flyc.kernel", f"def kernel({signature}):", *indent(writer.shared_buffers() + body)],
        [
            "@flyc.jit",
            f"def launch({signature}):",
            f"    {call}.launch(grid=({launch.blocks}, 1, 1), block=({launch.threads}, 1, 1))",
        ],
    ]
    definitions = [*writer.helpers.values(), *("\n".join(lines) + "\n" for lines in functions)]
    dynamic = case.kernel.buffers if style.dynamic_layouts else ()
    sizes = [size for buffer in dynamic for size in (*buffer.shape, *_strides(buffer)[:-1])]
    return Script(
        "\n\n".join(definitions), writer.placeholders(), parameters, launch.blocks, launch.threads, sizes
    )


def _annotation(parameter: Buffer | Var) -> str:
    if isinstance(parameter, Buffer):
        return "fx.Tensor"
    if parameter.dtype.is_fp8:
        # Their classes have no `__c_abi_spec__` (expr/numeric.py).
        raise UnsupportedError("a FlyDSL launcher cannot take an 8-bit float")
    return TYPES[parameter.dtype.name]


def _strides(buffer: Buffer) -> tuple[int, ...]:
    return tuple(math.prod(buffer.shape[axis + 1 :]) for axis in range(len(buffer.shape)))


def _variables(kernel: Kernel) -> set[Buffer]:
    """Find the mutable scalars that need no address: those that no copy views, and that no call takes."""
    addressed = {view.buffer for view in find(kernel, View)}
    passed = {each for call in find(kernel, Call) for each in calls.parameters(call)}
    buffers = {alloc.buffer for alloc in find(kernel, Alloc)} - addressed - passed
    return {buffer for buffer in buffers if buffer.scope == "local" and buffer.size == 1}


class _Writer(ExpressionWriter):
    def __init__(self, launch: Launch, style: Style) -> None:
        super().__init__(style)
        self.kernel = launch.kernel
        self.ranges = {THREAD: Interval(0, launch.threads - 1), BLOCK: Interval(0, launch.blocks - 1)}
        self.in_bytes = copies.copied_bool_buffers(launch.kernel)
        self.repeats = 1
        self.variables = set() if style.register_scalars else _variables(launch.kernel)
        for buffer in (alloc.buffer for alloc in find(launch.kernel, Alloc)):
            if swizzle := swizzle_of(launch.kernel, buffer, style.swizzles.get(buffer.name, style.swizzle)):
                self.swizzles[buffer] = swizzle

    def placeholders(self) -> list[str]:
        return list(map(self._placeholder, self.kernel.params))

    def _placeholder(self, parameter: Buffer | Var) -> str:
        if isinstance(parameter, Var):
            return f"{TYPES[parameter.dtype.name]}(0)"
        tensor = f"torch.empty({parameter.shape}, dtype=torch.{type_name(self.element_type(parameter))})"
        arguments = f"{tensor}, assumed_align={ALIGNMENT}"
        if not self.style.dynamic_layouts:
            return f"flyc.from_torch_tensor({arguments})"
        arguments += ", use_32bit_stride=True" * self.style.short_strides
        return f"flyc.from_torch_tensor({arguments}).mark_layout_dynamic({len(parameter.shape) - 1})"

    def shared_buffers(self) -> list[str]:
        """Declare the shared buffers. They come first, since no loop or branch can carry an allocator.

        FlyDSL carries every object whose method a body calls (ast_rewriter.py, `_collect_assigned_vars`).
        """
        buffers = [alloc.buffer for alloc in find(self.kernel, Alloc) if alloc.buffer.scope != "local"]
        if sum(self._room(buffer) * buffer.dtype.bytes for buffer in buffers) > SHARED_BYTES:
            raise UnsupportedError(f"the temporaries need more than {SHARED_BYTES} bytes of shared memory")
        lines = ["allocator = fx.SharedAllocator()"] if buffers else []
        for buffer in buffers:
            size = self._room(buffer) * buffer.dtype.bytes
            memory = f"allocator.allocate({size}, {SHARED_ALIGNMENT}).peek().ptr"
            pointer = f"fx.recast_iter({TYPES[self.element_type(buffer).name]}, {memory})"
            lines += self._declare(buffer, f"fx.make_view({pointer}, {{}})")
        return lines

    def _room(self, buffer: Buffer) -> int:
        return self.swizzles[buffer].padded(buffer.size) if buffer in self.swizzles else buffer.size

    def _declare(self, buffer: Buffer, tensor: str) -> list[str]:
        """Declare a temporary. `tensor` is its memory, with a `{}` for the layout."""
        name, layout = self.name(buffer.name), f"fx.make_layout({buffer.shape}, {_strides(buffer)})"
        if buffer not in self.swizzles:
            return [f"{name} = {tensor.format(layout)}"]
        flat = self.name(buffer.name, FLAT)
        return [
            f"{flat} = {tensor.format(f'fx.make_layout({self._room(buffer)}, 1)')}",
            f"{name} = fx.make_view(fx.get_iter({flat}), {self.swizzles[buffer].composed(layout)})",
        ]

    def statement(self, stmt: Stmt) -> list[str]:
        match stmt:
            case Store(buffer, _, value) if buffer in self.variables:
                return [f"{self.name(buffer.name)} = {self.typed(value)}"]
            case Store(buffer, _, value):
                return self.store(replace(stmt, value=convert(value, self.element_type(buffer))))
            case Let(var, value):
                if var.dtype.is_integer:
                    self.ranges[var] = interval_of(value, self.ranges)
                if self.is_bare(value):
                    self.bare.add(var)
                return self.let(stmt)
            case If():
                return self.branch(stmt)
            case While(condition, body):
                return [f"while {self.expr(condition)}:", *self.suite(body)]
            case Call():
                return [self._call(stmt)]
            case Alloc(buffer) if buffer in self.variables:
                # A loop or a branch carries only a variable that has a value of its type before it.
                return [f"{self.name(buffer.name)} = {self.constant(const(0, buffer.dtype))}"]
            case Alloc(buffer):
                return self._registers(buffer) if buffer.scope == "local" else []
            case For():
                return self._loop(stmt)
            case Barrier():
                return ["fx.barrier()"]
            case WarpOp():
                return warp_operation(self, stmt)
            case Copy():
                return copies.copy(self, stmt)
            case TiledCopy():
                return copies.tiled_copy(self, stmt)
            case Block() | Alias() | Transfer() | ClippedStore() | Atomic() | Break() | Continue():
                raise unsupported_statement(stmt)
        assert_never(stmt)

    def _call(self, call: Call) -> str:
        """Define a function, which FlyDSL traces where it is called."""
        taken = calls.parameters(call)
        names = [self.name(each.name) for each in taken]
        names += [self.name(each.name, FLAT) for each in taken if each in self.swizzles]
        header = f"{self.temporary('callee')}({', '.join(names)})"
        self.helpers[header] = "\n".join(["@flyc.jit", f"def {header}:", *self.suite(call.body), ""])
        return header

    def _registers(self, buffer: Buffer) -> list[str]:
        if buffer.size > MAX_REGISTERS:
            raise UnsupportedError(f"{buffer.name} needs more than {MAX_REGISTERS} registers")
        element_type = TYPES[self.element_type(buffer).name]
        return self._declare(buffer, f"fx.make_rmem_tensor({{}}, {element_type})")

    def _loop(self, loop: For) -> list[str]:
        name, repeats, trips = self.name(loop.var.name), self.repeats, constant_trips(loop)
        self.ranges[loop.var] = loop_interval(loop, self.ranges)
        header, retyping = ", ".join(map(self.plain, range_arguments(loop))), []
        if loop.kind == "unrolled" and trips is not None and repeats * trips <= MAX_UNROLLED:
            self.unrolled.add(loop.var)
            self.repeats *= trips
        elif self.style.wrap_counters:
            retyping = [f"{name} = fx.Int32({name})"]
        else:
            self.bare.add(loop.var)
        function = "fx.range_constexpr" if loop.var in self.unrolled else "range"
        lines = [f"for {name} in {function}({header}):", *indent(retyping), *self.suite(loop.body)]
        self.repeats = repeats
        return lines
