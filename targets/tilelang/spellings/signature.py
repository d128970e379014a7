"""Declare a kernel's parameters, with shapes and strides that may be known only at run time."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from tilefuzz.ir.dtypes import I32
from tilefuzz.ir.expressions import Buffer, Var
from tilefuzz.targets.outside.writer import indent, type_name
from tilefuzz.targets.tilelang.choices import PLAIN
from tilefuzz.targets.tilelang.spellings.base import KernelWriter, call, quoted, written_tuple

# A tensor map needs its rows at multiples of so many bytes. TileLang takes that on trust for a symbol.
ROW_BYTES = 16


def strides_of(buffer: Buffer) -> tuple[int, ...]:
    """Give strides that leave a gap after each row, and start each at a multiple of `ROW_BYTES`."""
    unit = ROW_BYTES // buffer.dtype.bytes
    strides = [1, (buffer.shape[-1] // unit + 1) * unit]
    for extent in reversed(buffer.shape[1:-1]):
        strides.append(strides[-1] * extent)
    return tuple(reversed(strides))


@dataclass
class Signature:
    """The lines of a module that lie around `T.Kernel`, and those that give it its tensors."""

    writer: KernelWriter
    parameters: Sequence[Buffer | Var]
    identifiers: dict[str, str] = field(default_factory=dict)
    strides: dict[str, tuple[int, ...]] = field(default_factory=dict)
    # The value of each symbol.
    symbols: dict[str, int] = field(default_factory=dict)
    in_kernel: list[str] = field(default_factory=list)
    _in_module: list[str] = field(default_factory=list)
    _in_function: list[str] = field(default_factory=list)
    _declared: list[str] = field(default_factory=list)
    _examples: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        for parameter in self.parameters:
            self.identifiers[parameter.name] = self.writer.name(parameter.name)
            if isinstance(parameter, Buffer):
                self._declared.append(self._tensor(parameter))
            else:
                self._declared.append(self._scalar(parameter))

    @property
    def _is_eager(self) -> bool:
        return self.writer.style.front_end == "eager"

    def module(self, kernel: list[str]) -> list[str]:
        """Write the statements that bind `main` to a PrimFunc."""
        signature = ", ".join(filter(None, self._declared))
        body = indent([*self._in_function, *self._attributes(), *kernel])
        if not self._is_eager:
            return [*self._in_module, "@T.prim_func", f"def main({signature}):", *body]
        traced = f"main = program.get_tir({', '.join(self._examples)})"
        return [*self._in_module, "@tilelang.jit", f"def program({signature}):", *body, traced]

    @property
    def _has_arguments(self) -> bool:
        """Whether the function's body declares its parameters, with `T.arg`."""
        return self.writer.style.tensors == "arguments" and not self._is_eager

    def _attributes(self) -> list[str]:
        writer, buffers = self.writer, [each for each in self.parameters if isinstance(each, Buffer)]
        lines = [call("func_attr", repr({"tirx.noalias": True}))] * self._has_arguments
        if writer.style.hints == "mapped" and buffers and writer.style.tensors != "addresses":
            # Memory of the device is among what the annotation allows.
            lines.append(call("annotate_host_mapped_buffers", writer.name(buffers[0].name)))
        return lines

    def _scalar(self, scalar: Var) -> str:
        name, dtype = self.writer.name(scalar.name), type_name(scalar.dtype)
        kind = f"T.{dtype}" if self.writer.maker(scalar.dtype) else call("dtype", quoted(dtype))
        self._examples.append("0")
        if not self._has_arguments:
            return f"{name}: {kind}"
        self._in_function.append(f"{name} = {call('arg', quoted(name), f'{kind}()')}")
        return ""

    def _tensor(self, buffer: Buffer) -> str:
        writer = self.writer
        name, dtype, tensors = writer.name(buffer.name), writer.dtype(buffer.dtype), writer.style.tensors
        shape, strides = self._shape(buffer), self._strides(buffer)
        kind = call("StridedTensor", shape, strides, dtype) if strides else call("Tensor", shape, dtype)
        if self._is_eager:
            # The front end reads only an example's shape.
            self._examples.append(f"torch.empty({buffer.shape})")
            self._in_function.append(f"{name}: {kind}")
            return name
        if self._has_arguments:
            made = call(
                "buffer_decl" if writer.style.types == "aliases" else "buffer", shape, dtype, strides=strides
            )
            self._in_function.append(f"{name} = {call('arg', quoted(name), made)}")
            return ""
        if tensors == "buffers":
            return f"{name}: {call('Buffer', shape, dtype, strides=strides)}"
        if tensors == PLAIN or (tensors == "addresses" and buffer.dtype.bits < 8):
            return f"{name}: {kind}"
        given = self.identifiers[buffer.name] = writer.name(buffer.name, "argument")
        if tensors == "addresses":
            made = call("make_tensor_from_addr", self._address(given, buffer), shape, dtype, strides=strides)
            self.in_kernel.append(f"{name} = {made}")
            return f"{given}: {kind}"
        function, pointer = ("make_tensor", "ptr") if tensors == "pointers" else ("match_buffer", "handle")
        self._in_function.append(f"{name} = {call(function, given, shape, dtype, strides=strides)}")
        if tensors == "handles" and writer.style.types != PLAIN:
            pointer = f"Ptr({quoted(type_name(buffer.dtype))})"
        return f"{given}: T.{pointer}"

    def _address(self, given: str, buffer: Buffer) -> str:
        """Give where a parameter starts. Whatever has the address may write through it."""
        spelling = self.writer.style.statements
        if spelling in ("builders", "blocks"):
            kind = call("type_annotation", quoted(type_name(buffer.dtype)))
            return call("tvm_access_ptr", kind, f"{given}.data", "0", str(buffer.size), "3")
        if spelling == "python" and buffer not in self.writer.written:
            last = buffer.shape[-1] - 1
            element = f"{given}[{', '.join(['0'] * (len(buffer.shape) - 1) + [str(last)])}]"
            return call(
                "handle_add_byte_offset", call("address_of", element), str(-last * buffer.dtype.bytes)
            )
        return call("access_ptr", given, quoted("rw"))

    def _shape(self, buffer: Buffer) -> str:
        shapes, extents = self.writer.style.shapes, list(map(str, buffer.shape))
        if buffer.dtype.bits < 8:
            return written_tuple(extents)
        if shapes in ("dynamic", "symbols", "dynamic-strides"):
            keeps_rows = self.writer.has_operations and buffer.shape[-1] * buffer.dtype.bytes % ROW_BYTES
            for axis, extent in enumerate(buffer.shape[:1] if keeps_rows else buffer.shape):
                extents[axis] = self._symbol("n", extent)
        elif self._is_eager:
            extents = [self.writer.helper("N") for _ in extents]
            self._in_function.append(f"{', '.join(extents)} = {call('const', quoted(', '.join(extents)))}")
        return written_tuple(extents)

    def _strides(self, buffer: Buffer) -> str | None:
        shapes = self.writer.style.shapes
        if shapes not in ("strided", "dynamic-strides") or len(buffer.shape) < 2 or buffer.dtype.bits < 8:
            return None
        strides = self.strides[buffer.name] = strides_of(buffer)
        outer = [str(stride) if shapes == "strided" else self._symbol("s", stride) for stride in strides[:-1]]
        return written_tuple([*outer, "1"])

    def _symbol(self, hint: str, value: int) -> str:
        """Declare a symbol. Under `dynamic`, equal extents share one, as they do in a real kernel."""
        shapes = self.writer.style.shapes
        if shapes == "dynamic" and (shared := _key_of(self.symbols, value)):
            return shared
        name = self.writer.helper(hint)
        self.symbols[name] = value
        arguments = (quoted(name), quoted(type_name(I32))) if shapes == "symbols" else (quoted(name),)
        makers = ("Var", "SizeVar", "symbolic") if shapes == "symbols" else ("dynamic",)
        self._in_module.append(f"{name} = {call(makers[len(self.symbols) % len(makers)], *arguments)}")
        return name


def _key_of(table: Mapping[str, int], wanted: int) -> str | None:
    return next((key for key, value in table.items() if value == wanted), None)
