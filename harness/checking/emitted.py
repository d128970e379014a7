"""Sum up what a compiler has emitted, so that cases and builds can be told apart by it."""

import re
import zlib
from collections.abc import Iterator, Mapping

from tilefuzz.ir.expressions import Binary, Cast, ExprBase, Math
from tilefuzz.ir.printer import print_kernel
from tilefuzz.ir.statements import For, Kernel
from tilefuzz.ir.walk import walk
from tilefuzz.targets.target import Result

_KIND = {
    # An instruction with its modifiers. It starts a line, or follows a brace, a semicolon or a predicate.
    "ptx": re.compile(r"(?:^|[{;])[ \t]*(?:@\S+[ \t]+)?([a-z]\w*\.[\w.:]+)", re.MULTILINE),
    # A function that is called, or a template that is named.
    "cuda": re.compile(r"(?<![\w:])([A-Za-z_][\w:]*)(?=[(<])"),
}
# These come from the case or from its place in a batch, and say nothing of the compiler.
_OF_THE_CASE = re.compile(r"kernel|case\d")


def emitted_by(result: Result) -> Mapping[str, str]:
    """Give a result's code by language. Where the target hands over none, its last stage stands in."""
    stage = result.last_stage
    if result.emitted or not (stage and stage.kernel):
        return result.emitted
    return {stage.name: print_kernel(stage.kernel)}


def checksum(result: Result) -> int:
    """Sum up the PTX, if there is some: TileLang names the variables of its CUDA anew in each process."""
    code = emitted_by(result)
    return zlib.crc32((code.get("ptx") or "".join(code.values())).encode(errors="replace"))


def kinds_in(result: Result) -> tuple[str, ...]:
    """Name the kinds of instruction and of operation in a result's code."""
    known = [language for language in result.emitted if language in _KIND]
    found = {kind for language in known for kind in _KIND[language].findall(result.emitted[language])}
    if not known and result.last_stage and result.last_stage.kernel:
        found = set(_operations(result.last_stage.kernel))
    return tuple(sorted(kind for kind in found if not _OF_THE_CASE.search(kind)))


def _operations(kernel: Kernel) -> Iterator[str]:
    for node in walk(kernel):
        match node:
            case Binary(op=name) | Math(function=name):
                yield f"{name} {node.dtype.name}"
            case Cast(value=value):
                yield f"{value.dtype.name} to {node.dtype.name}"
            case For(kind=kind):
                yield kind
            case _:
                yield type(node).__name__ + (f" {node.dtype.name}" if isinstance(node, ExprBase) else "")
