"""Write a case as a TileLang module. It defines the PrimFunc `main`."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from tilefuzz.ir.case import Case
from tilefuzz.ir.statements import Barrier
from tilefuzz.ir.walk import buffers_written, find
from tilefuzz.targets.outside.errors import UnsupportedError
from tilefuzz.targets.tilelang.choices import PORTABLE, SINCE, SPELLINGS
from tilefuzz.targets.tilelang.mapping import map_to_threads
from tilefuzz.targets.tilelang.spellings.base import call
from tilefuzz.targets.tilelang.spellings.launch import first_hints, launched
from tilefuzz.targets.tilelang.spellings.layouts import annotations
from tilefuzz.targets.tilelang.spellings.products import with_warp_group
from tilefuzz.targets.tilelang.spellings.roles import with_roles
from tilefuzz.targets.tilelang.spellings.signature import Signature
from tilefuzz.targets.tilelang.spellings.temporaries import allocation
from tilefuzz.targets.tilelang.statements import StatementWriter
from tilefuzz.targets.tilelang.style import Style


@dataclass(frozen=True)
class Script:
    """`identifiers` says what each parameter is called in `function`.

    `strides` has those of each parameter whose rows have gaps between them, in elements.
    """

    function: str
    identifiers: Mapping[str, str]
    pass_configs: Mapping[str, object]
    strides: Mapping[str, tuple[int, ...]] = field(default_factory=dict)

    @property
    def text(self) -> str:
        configs = f"\nPASS_CONFIGS = {self.pass_configs}\n" if self.pass_configs else ""
        modules = [module for module in ("tilelang", "torch") if re.search(rf"\b{module}\.", self.function)]
        imports = sorted(f"import {module}\n" for module in (*modules, "tilelang.language as T"))
        return f"{''.join(imports)}{configs}\n\n{self.function}\n"


def write(case: Case, style: Style) -> Script:
    """Write a case, without the spellings that this TileLang lacks, or raise `UnsupportedError`."""
    if case.schedule:
        raise UnsupportedError("TileLang has no schedule steps")
    kept = SPELLINGS if style.back_end == "cuda" else PORTABLE
    style = style.with_plain(*(key for key in SPELLINGS if key not in kept))
    early = (
        key for (key, value), since in SINCE.items() if getattr(style, key) == value and style.release < since
    )
    style = style.with_plain(*early)
    script = _written(case, style)
    for key in kept:
        if not (missing := _missing(script, style)):
            break
        if _missing(plainer := _written(case, style.with_plain(key)), style) < missing:
            script, style = plainer, style.with_plain(key)
    if missing := _missing(script, style):
        raise UnsupportedError(f"this version of TileLang has no `T.{min(missing)}`")
    return script


def _missing(script: Script, style: Style) -> set[str]:
    return (
        set() if style.language is None else set(re.findall(r"\bT\.(\w+)", script.function)) - style.language
    )


def _written(case: Case, style: Style) -> Script:
    style = with_warp_group(case.kernel, style)
    writer = StatementWriter(map_to_threads(case.kernel, style), style)
    signature, mapped = Signature(writer, case.kernel.params), writer.mapped
    first = [*signature.in_kernel, *_unrestricted(writer), *writer.allocations(), *annotations(writer)]
    if pads := [f"{writer.name(b.name)}: {writer.expr(pad)}" for b, pad in mapped.tiles.pads.items()]:
        first.append(call("annotate_safe_value", f"{{{', '.join(pads)}}}"))
    scheduled = with_roles(writer)
    body = scheduled or writer.body(mapped.body)
    first += [*writer.setup, *([] if scheduled else first_hints(writer, case, signature.symbols))]
    workspaces = [
        line for b in mapped.buffers if writer.storage(b) == "global" for line in allocation(writer, b)
    ]
    module = signature.module([*workspaces, *launched(writer, first, body)])
    # A schedule of the kernel's own takes the place of what `specialize` asks for.
    configs = {} if scheduled else style.pass_configs
    return Script("\n".join([*writer.macros, *module]), signature.identifiers, configs, signature.strides)


def _unrestricted(writer: StatementWriter) -> list[str]:
    """Take `__restrict__` off the parameters through which threads may pass data across a barrier."""
    body = writer.mapped.body
    buffers = buffers_written(body) if writer.style.no_restrict and find(body, Barrier) else set()
    written = sorted(writer.name(buffer.name) for buffer in buffers if buffer.scope == "param")
    return [call("annotate_restrict_buffers", *written)] if written else []
