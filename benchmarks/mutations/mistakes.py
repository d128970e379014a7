"""The mistakes that can be made in a file of Python or of CUDA C++."""

import ast
import re
import subprocess
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import accumulate
from pathlib import Path

FLIPPED: dict[type[ast.cmpop], type[ast.cmpop]] = {
    ast.Lt: ast.LtE,
    ast.LtE: ast.Lt,
    ast.Gt: ast.GtE,
    ast.GtE: ast.Gt,
    ast.Eq: ast.NotEq,
    ast.NotEq: ast.Eq,
}
# The headers are formatted, so an operator has spaces around it, and a template's bracket has not.
SWAPPED = {
    " < ": " <= ",
    " <= ": " < ",
    " > ": " >= ",
    " >= ": " > ",
    " == ": " != ",
    " != ": " == ",
    " + ": " - ",
    " - ": " + ",
    " / ": " % ",
    " % ": " / ",
    " << ": " >> ",
    " >> ": " << ",
    " && ": " || ",
    " || ": " && ",
    "[0]": "[1]",
    "[1]": "[0]",
}
# Comments, strings and assertions, in which a mistake changes no program.
NO_CODE = re.compile(rb'//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"|\b(?:static_)?assert\(.*?\);', re.DOTALL)
CONDITIONAL = re.compile(r"\s*#\s*(?:if|el|endif|define \w+ \d+$)")
# What a CUDA 13 compiler and the headers that come first define, beside the architecture.
DEFINED = (
    "__CUDACC_VER_MAJOR__=13",
    "CUDART_VERSION=13000",
    "CCCL_VERSION=3000000",
    "CUTE_ARCH_MMA_SM75_ENABLED",
    "CUDA_CTA_RECONFIG_ACTIVATED",
)
CAPABILITIES = (800, 900)


@dataclass(frozen=True)
class Mutation:
    """The bytes from `start` to `stop` of a file become `new`. Edits elsewhere leave `name` alone."""

    name: str
    path: Path
    start: int
    stop: int
    new: str

    def text(self, old: bytes) -> bytes:
        return old[: self.start] + self.new.encode() + old[self.stop :]

    def line(self, old: bytes) -> int:
        return old.count(b"\n", 0, self.start) + 1


def mutations_in(root: Path, path: Path, label: str) -> Iterator[Mutation]:
    """Give the mutations of the file at `root / path`. Their names start with the label."""
    text, seen = (root / path).read_bytes(), Counter[str]()
    for mutation in (_in_python if path.suffix == ".py" else _in_header)(path, text):
        name = f"{label}: {mutation.name}"
        seen[name] += 1
        yield replace(mutation, name=name if seen[name] == 1 else f"{name} #{seen[name]}")


def _line_starts(text: bytes) -> list[int]:
    return [0, *accumulate(map(len, text.splitlines(keepends=True)))]


def _in_python(path: Path, text: bytes) -> Iterator[Mutation]:
    tree, starts = ast.parse(text), _line_starts(text)
    # Before Python 3.12, a node inside an f-string does not know its place.
    left_out = {
        node
        for top in ast.walk(tree)
        if isinstance(top, ast.JoinedStr | ast.Assert)
        for node in ast.walk(top)
    }
    nodes = [node for node in ast.walk(tree) if isinstance(node, ast.expr) and node not in left_out]
    for node in sorted(nodes, key=lambda node: (node.lineno, node.col_offset)):
        assert node.end_lineno
        assert node.end_col_offset is not None
        start, stop = (
            starts[node.lineno - 1] + node.col_offset,
            starts[node.end_lineno - 1] + node.end_col_offset,
        )
        for new in map(ast.unparse, _mistakes(node)):
            yield Mutation(f"{ast.unparse(node)} -> {new}", path, start, stop, f"({new})")


def _mistakes(node: ast.AST) -> Iterator[ast.expr]:
    """Give a flipped comparison, an off-by-one, or a dropped condition."""
    match node:
        case ast.Compare(left, [op], comparators) if type(op) in FLIPPED:
            yield ast.Compare(left, [FLIPPED[type(op)]()], comparators)
        case ast.BinOp(left, ast.Add() | ast.Sub(), ast.Constant(1)):
            yield left
        case ast.BinOp(_, ast.Sub() | ast.FloorDiv() | ast.Mod()):
            yield ast.BinOp(node, ast.Add(), ast.Constant(1))
        case ast.BoolOp(op, values):
            for dropped in range(len(values)):
                yield ast.BoolOp(op, values[:dropped] + values[dropped + 1 :])


def _in_header(path: Path, text: bytes) -> Iterator[Mutation]:
    code = NO_CODE.sub(lambda found: re.sub(rb"[^\n]", b"_", found[0]), text).decode().splitlines()
    lines, starts = text.splitlines(), _line_starts(text)
    for number in sorted({n for capability in CAPABILITIES for n in _compiled_lines(lines, capability)}):
        for found in re.finditer("|".join(map(re.escape, SWAPPED)), code[number]):
            old, (start, stop), new = lines[number], found.span(), SWAPPED[found[0]]
            before, after = (
                " ".join(each.decode().split()) for each in (old, old[:start] + new.encode() + old[stop:])
            )
            yield Mutation(f"{before} -> {after}", path, starts[number] + start, starts[number] + stop, new)


def _compiled_lines(lines: Iterable[bytes], capability: int) -> list[int]:
    """Ask the preprocessor which lines an architecture gets. Each line of code becomes its own number."""
    skeleton, is_continued = [], False
    for number, line in enumerate(map(bytes.decode, lines)):
        is_directive = is_continued or bool(CONDITIONAL.match(line))
        skeleton.append(line if is_directive else "" if line.lstrip().startswith("#") else str(number))
        is_continued = is_directive and line.endswith("\\")
    names = (*DEFINED, f"__CUDA_ARCH__={capability}", f"__CUDA_ARCH_LIST__={capability}")
    command = ["cpp", "-P", "-w", *(f"-D{name}" for name in names)]
    kept = subprocess.run(command, input="\n".join(skeleton), capture_output=True, text=True, check=True)
    return list(map(int, kept.stdout.split()))
