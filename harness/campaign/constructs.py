"""The constructs in a case. What is left of them after reduction tells causes apart."""

from collections.abc import Iterator

from tilefuzz.ir.case import Case
from tilefuzz.ir.dtypes import BF16, E4M3, E5M2, F16
from tilefuzz.ir.expressions import TRUE, Binary, Buffer, Cast, Load, Select
from tilefuzz.ir.statements import ORDERED_LOOPS, Barrier, Block, Copy, For, If, Store, TiledCopy
from tilefuzz.ir.walk import Node, find, walk

# Coarse on purpose: one cause often survives reduction in several spellings.
OPERATORS = {
    "division": ("//", "%", "truncdiv", "truncmod"),
    "bits": ("&", "|", "^", "<<", ">>"),
    "min-max": ("min", "max"),
}
TYPES = {F16: "half", BF16: "half", E4M3: "fp8", E5M2: "fp8"}
LOOPS = {"grid": "threads"}


def constructs(case: Case) -> frozenset[str]:
    found = {step.op for step in case.schedule} | ({"scalar"} if case.kernel.scalars else set())
    for node in walk(case.kernel):
        found.update(constructs_of(node))
    return frozenset(found)


def conversions(case: Case) -> frozenset[str]:
    """Which kinds of cast there are. Code generators have a path for each, and so a bug for each."""
    kinds = {(cast.value.dtype.kind, cast.dtype.kind) for cast in find(case.kernel, Cast)}
    return frozenset(f"{old} to {new}".replace("uint", "int") for old, new in kinds if "float" in (old, new))


def constructs_of(node: Node) -> Iterator[str]:
    match node:
        case For(kind=kind) if kind not in ORDERED_LOOPS:
            yield LOOPS.get(kind, kind)
        case If(otherwise=otherwise):
            yield "else" if otherwise else "condition"
        case Select():
            yield "condition"
        case Block():
            if node.where != TRUE:
                yield "where"
                if any(inner.where != TRUE for inner in find(node.body, Block)):
                    yield "nested-where"
            if any(axis.kind == "reduce" for axis in node.axes):
                yield "reduce"
        case Barrier():
            yield "barrier"
        case Copy():
            yield "copy"
        case TiledCopy():
            yield "tiled-copy"
        case Binary(op):
            yield from (name for name, ops in OPERATORS.items() if op in ops)
        case Load() | Store() if find(node.indices, Load):
            yield "indirect"
        case Buffer() | Cast() if node.dtype in TYPES:
            yield TYPES[node.dtype]
