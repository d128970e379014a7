"""What every part of TileLang's writer knows: the kernel, the style, and the names of types."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property

from tilefuzz.ir.dtypes import BF16, BOOL, F16, F32, F64, I16, I32, I64, U32, DType
from tilefuzz.ir.expressions import Buffer
from tilefuzz.ir.statements import For, Store
from tilefuzz.ir.walk import buffers_written, find
from tilefuzz.targets.outside.writer import type_name
from tilefuzz.targets.tilelang.choices import PLAIN
from tilefuzz.targets.tilelang.mapping import Mapped
from tilefuzz.targets.tilelang.operations.forms import is_operation
from tilefuzz.targets.tilelang.style import Style
from tilefuzz.targets.tilelang.variables import first_stores
from tilefuzz.targets.tir.writer import TirWriter
from tilefuzz.transforms.bodies import contains

HOPPER, BLACKWELL = 90, 100
HALVES = (F16, BF16)
_ALIASES = {I16: "short", I32: "int", I64: "long", U32: "uint", F16: "half", F32: "float", F64: "double"}
# `tilelang.language` has no object for these.
_NAMELESS = ("uint4",)


def call(function: str, *arguments: str, **keywords: object) -> str:
    """Write a call of `T.function`, with the keywords that are not None."""
    given = [f"{key}={value}" for key, value in keywords.items() if value is not None]
    return f"T.{function}({', '.join([*arguments, *given])})"


def quoted(text: str) -> str:
    return f'"{text}"'


def mentions(lines: list[str], identifier: str) -> bool:
    return re.search(rf"(?<![\w.]){identifier}\b", "\n".join(lines)) is not None


def type_object(name: str) -> str:
    """Write a type. For the wider vectors of `bfloat16`, TileLang has only TVM's constructors."""
    return f"T.{name}().dtype" if name in ("bfloat16x4", "bfloat16x8", "bfloat16x16") else f"T.{name}"


def written_tuple(items: list[str]) -> str:
    return f"({items[0]},)" if len(items) == 1 else f"({', '.join(items)})"


class KernelWriter(TirWriter):
    """A statement may add lines to `setup`, after the kernel's allocations, and to `cleanup`, at its end."""

    def __init__(self, mapped: Mapped, style: Style) -> None:
        super().__init__(zero_minus=style.zero_minus)
        self.mapped = mapped
        self.style = style
        self.setup: list[str] = []
        self.cleanup: list[str] = []
        # The lines that define macros and classes, ahead of the kernel.
        self.macros: list[str] = []
        # The buffers that have a layout annotation, whose elements no pointer can find.
        self.annotated: set[Buffer] = set()
        # The helpers that `setup` declares, and whether each is a variable. A macro needs them as arguments.
        self.declared: dict[str, bool] = {}
        self._helpers = 0

    @cached_property
    def has_pipeline(self) -> bool:
        """Whether warp specialisation may add threads to the block, and renumber its own."""
        return any(nest.stages for nest in find(self.mapped.body, For))

    @cached_property
    def has_operations(self) -> bool:
        return self.style.copies or contains(self.mapped.body, is_operation)

    @cached_property
    def written(self) -> set[Buffer]:
        return buffers_written(self.mapped.body)

    @cached_property
    def declaring(self) -> dict[Buffer, Store]:
        """The variables that are allocated by their first store, and that store."""
        scalars = {buffer for buffer, storage in self.mapped.buffers.items() if storage == "var"}
        stores = first_stores(self.mapped.body, scalars) if self.style.variables == "initialized" else []
        return {store.buffer: store for store in stores}

    def storage(self, buffer: Buffer) -> str:
        """Give a buffer's memory. Only parameters and the partial results of an all-reduce have no entry."""
        base = self.mapped.tiles.base(buffer)
        return self.mapped.buffers.get(base, "local" if base.scope == "local" else "param")

    def style_of(self, buffer: Buffer) -> Style:
        return self.mapped.tiles.styles.get(buffer) or self.style.of(buffer.name)

    def helper(self, hint: str) -> str:
        """Give an identifier for something that the case does not have."""
        self._helpers += 1
        return self.name(hint, f"helper {self._helpers}")

    def declare(self, hint: str, value: str) -> str:
        """Bind a helper once for the whole kernel, and give its identifier."""
        name = self.helper(hint)
        self.setup.append(f"{name} = {value}")
        self.declared[name] = value.startswith("T.alloc_var")
        return name

    @contextmanager
    def plainly(self, *keys: str) -> Iterator[None]:
        """Write without some spellings for a while."""
        style = self.style
        if any(getattr(style, key) != PLAIN for key in keys):
            self.style = style.with_plain(*keys)
        yield
        self.style = style

    def dtype(self, dtype: DType) -> str:
        name = type_name(dtype)
        if self.style.types == PLAIN or name in _NAMELESS:
            return quoted(name)
        if self.style.types == "dtype":
            return call("get_tvm_dtype" if self.style.statements == "builders" else "dtype", quoted(name))
        return f"T.{_ALIASES.get(dtype, name) if self.style.types == 'aliases' else name}"

    def maker(self, dtype: DType) -> str | None:
        """Give the function that makes a constant of a type, if it has one."""
        name = type_name(dtype)
        if self.style.types == "aliases":
            name = "boolean" if dtype is BOOL else _ALIASES.get(dtype, name)
        return None if name in _NAMELESS else name
