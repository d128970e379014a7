"""Write a case as a TileLang module. It defines the PrimFunc `main`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import assert_never

from tilefuzz.ir.case import Case
from tilefuzz.ir.expressions import Buffer, Load, Var
from tilefuzz.ir.statements import (
    Alias,
    Alloc,
    Atomic,
    Barrier,
    Block,
    ClippedStore,
    Copy,
    For,
    If,
    Let,
    Stmt,
    Store,
    TiledCopy,
    Transfer,
)
from tilefuzz.ir.walk import buffers_written, find, names
from tilefuzz.targets.outside.errors import UnsupportedError
from tilefuzz.targets.outside.loops import perfect_nest, range_arguments
from tilefuzz.targets.outside.writer import indent, type_name, unsupported_statement
from tilefuzz.targets.tilelang.mapping import map_to_threads
from tilefuzz.targets.tilelang.operations.forms import is_box
from tilefuzz.targets.tilelang.operations.writer import OperationWriter, call
from tilefuzz.targets.tilelang.style import Style
from tilefuzz.targets.tilelang.tiles import copied_regions

_LOOPS = {"range": "serial", "unrolled": "unroll", "vectorized": "vectorized"}


@dataclass(frozen=True)
class Script:
    """`identifiers` says what each parameter is called in `function`.

    `strides` has those of each parameter whose rows have gaps between them, in elements.
    """

    function: str
    identifiers: Mapping[str, str]
    pass_configs: Mapping[str, bool | str]
    strides: Mapping[str, tuple[int, ...]] = field(default_factory=dict)

    @property
    def text(self) -> str:
        configs = f"\nPASS_CONFIGS = {self.pass_configs}\n" if self.pass_configs else ""
        return f"import tilelang.language as T\n{configs}\n\n{self.function}\n"


def write(case: Case, style: Style) -> Script:
    """Write a case in TileLang, or raise `UnsupportedError`."""
    if case.schedule:
        raise UnsupportedError("TileLang has no schedule steps")
    writer = TileLangWriter(map_to_threads(case.kernel, style), style)
    signature = ", ".join(map(writer.parameter, case.kernel.params))
    lines = ["@T.prim_func", f"def main({signature}):", *indent(writer.kernel())]
    identifiers = {each.name: writer.name(each.name) for each in case.kernel.params}
    return Script("\n".join(lines), identifiers, style.pass_configs)


class TileLangWriter(OperationWriter):
    def parameter(self, parameter: Buffer | Var) -> str:
        dtype = type_name(parameter.dtype)
        kind = f'T.Tensor({parameter.shape}, "{dtype}")' if isinstance(parameter, Buffer) else f"T.{dtype}"
        return f"{self.name(parameter.name)}: {kind}"

    def kernel(self) -> list[str]:
        mapped = self.mapped
        blocks = [self.name(var.name) for var in mapped.grid]
        header = f"with T.Kernel({', '.join(map(str, mapped.grid.values())) or 1}, threads={mapped.threads})"
        if blocks:
            header += f" as {blocks[0]}" if len(blocks) == 1 else f" as ({', '.join(blocks)})"
        lines = self.allocations()
        if mapped.thread.name in names(mapped.body) or mapped.tiles.partials:
            lines.append(f"{self.name(mapped.thread.name)} = T.get_thread_binding()")
        annotations = self._unrestricted() if self.style.no_restrict else []
        return [f"{header}:", *indent(annotations + lines), *self.suite(mapped.body)]

    def _unrestricted(self) -> list[str]:
        """Take `__restrict__` off the parameters through which threads may pass data across a barrier."""
        buffers = buffers_written(self.mapped.body) if find(self.mapped.body, Barrier) else set()
        written = sorted(self.name(buffer.name) for buffer in buffers if buffer.scope == "param")
        return [f"T.annotate_restrict_buffers({', '.join(written)})"] if written else []

    def statement(self, stmt: Stmt) -> list[str]:
        match stmt:
            case Store() | ClippedStore() if is_box(stmt.indices):
                return self.operation(stmt)
            case Store():
                return self.store(stmt)
            case Atomic():
                return self.atomic(stmt)
            case Let():
                return self.let(stmt)
            case If():
                return self.branch(stmt)
            case Barrier():
                return ["T.sync_threads()"]
            case For(kind="parallel"):
                return self._parallel(stmt)
            case For(var=var, kind=kind, body=body, stages=stages):
                function = _LOOPS[kind] if stages is None else "Pipelined"
                over = call(function, *map(self.plain, range_arguments(stmt)), num_stages=stages)
                return [f"for {self.name(var.name)} in {over}:", *self.suite(body)]
            case Alloc() | Block() | Copy() | TiledCopy() | Alias() | Transfer() | ClippedStore():
                raise unsupported_statement(stmt)
        assert_never(stmt)

    def _parallel(self, outer: For) -> list[str]:
        regions = copied_regions(outer) if self.style.copies else None
        nest = perfect_nest(outer, ("parallel",))
        # A local buffer is one thread's own, and so is no tile.
        if regions and all(self.mapped.buffers.get(region.buffer) != "local" for region in regions):
            return [self._copy(*regions)]
        variables = ", ".join(self.name(inner.var.name) for inner in nest)
        extents = ", ".join(self.plain(inner.stop) for inner in nest)
        return [f"for {variables} in T.Parallel({extents}):", *self.suite(nest[-1].body)]

    def _copy(self, source: Load, target: Load) -> str:
        # From Hopper on, such a copy may become a TMA store or a bulk copy.
        stores_tile = self.mapped.buffers.get(source.buffer) == "shared" and target.buffer.scope == "param"
        avoids_tma = stores_tile and self.style.disable_tma
        return call("copy", self.box(source), self.box(target), disable_tma=avoids_tma or None)
