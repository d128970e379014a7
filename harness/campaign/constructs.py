"""The constructs in a case. What is left of them after reduction tells causes apart."""

from collections.abc import Iterator
from typing import assert_never

from tilefuzz.ir.case import Case, OptionValue
from tilefuzz.ir.control import persistent_turns
from tilefuzz.ir.dtypes import BF16, E4M3, E5M2, F16, F64, PACKED_TYPES, U16, U32, U64, DType
from tilefuzz.ir.expressions import (
    TRUE,
    Binary,
    Bitcast,
    Buffer,
    Cast,
    Compare,
    Const,
    Dot,
    Extract,
    Flip,
    Gather,
    Load,
    Math,
    Pack,
    PaddedLoad,
    Ramp,
    Reduce,
    Reshape,
    Scan,
    Select,
    Sort,
    Split,
    Stack,
    TileOp,
    Transpose,
    Unary,
    Var,
)
from tilefuzz.ir.schedules import SIGNATURES
from tilefuzz.ir.statements import (
    ORDERED_LOOPS,
    Alias,
    Alloc,
    Atomic,
    Axis,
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
    Store,
    Strided,
    TiledCopy,
    Transfer,
    View,
    WarpOp,
    While,
    Window,
)
from tilefuzz.ir.walk import Node, buffers_read, buffers_written, children, find, header, walk
from tilefuzz.targets.target import option_key
from tilefuzz.transforms.intervals import Interval, interval_of, loop_interval

# Coarse on purpose: one cause often survives reduction in several spellings.
OPERATORS = {
    "division": ("//", "%", "truncdiv", "truncmod"),
    "bits": ("&", "|", "^", "<<", ">>"),
    "min-max": ("min", "max"),
}
TYPES: dict[DType, str] = {
    **dict.fromkeys((F16, BF16), "half"),
    **dict.fromkeys((E4M3, E5M2), "fp8"),
    **dict.fromkeys((U16, U32, U64), "unsigned"),
    **dict.fromkeys(PACKED_TYPES, "packed"),
    F64: "f64",
}
TILE_OPERATIONS: dict[type, str] = {
    **dict.fromkeys((PaddedLoad, ClippedStore), "edge"),
    **dict.fromkeys((Reshape, Stack, Split), "reshape"),
    **dict.fromkeys((Gather, Flip), "gather"),
    Transpose: "transpose",
    Sort: "sort",
    Scan: "scan",
    Dot: "dot",
}
ATOMICS = {
    **dict.fromkeys(("min", "max"), "atomic-min-max"),
    **dict.fromkeys(("and", "or", "xor"), "atomic-bits"),
}
LOOPS = {"grid": "threads"}


def constructs(case: Case) -> frozenset[str]:
    found = {step.op for step in case.schedule}
    # A number, such as a count of threads, is a size and no spelling.
    chosen = (pair for own in case.options.values() for pair in own.items() if type(pair[1]) is not int)
    found.update(spelling(key, value) for key, value in chosen)
    for node in walk(case.kernel):
        found.update(constructs_of(node))
    for run in case.inputs if "division" in found else ():
        values = {scalar: run[scalar.name] for scalar in case.kernel.scalars}
        ranges = {scalar: Interval(n, n) for scalar, n in values.items() if isinstance(n, int)}
        found.update(wraps(case.kernel, ranges, loops=0))
    return frozenset(found)


def spelling(key: str, value: OptionValue) -> str:
    return f"{option_key(key)}={str(value).lower() if isinstance(value, bool) else value}"


def key_constructs(found: frozenset[str]) -> frozenset[str]:
    """Drop guards and spellings from the constructs of a case that has a schedule.

    To a schedule step, a guard or a spelling is just one of many ways to shape a region.
    """
    if found.isdisjoint(SIGNATURES):
        return found
    return frozenset(name for name in found - {"condition", "else", "where"} if "=" not in name)


def wraps(node: Node, ranges: dict[Var, Interval], loops: int) -> Iterator[str]:
    """Name the ways in which the remainders in a node wrap.

    All remainders look alike, though lowering has a path for each way to wrap.
    """
    match node:
        case For():
            ranges[node.var], loops = loop_interval(node, ranges), loops + 1
        case Let(var, value) | Axis(var, _, value) if var.dtype.is_integer:
            ranges[var] = interval_of(value, ranges)
        case Binary("%" | "truncmod", left, right):
            dividend, modulus = interval_of(left, ranges), interval_of(right, ranges).magnitude or 1
            yield from ["many-wraps"] * (dividend.high // modulus - dividend.low // modulus > 1)
            yield from ["wrap-in-nest"] * (loops > 1)
            factors = [n for part in find(left, Binary) if part.op == "*" for n in (part.left, part.right)]
            yield from ["zero-stride"] * any(interval_of(n, ranges).magnitude == 0 for n in factors)
    for child in children(node):
        yield from wraps(child, ranges, loops)


def casts_in(case: Case) -> set[tuple[DType, DType]]:
    """Give the old and the new type of each cast."""
    return {(cast.value.dtype, cast.dtype) for cast in find(case.kernel, Cast)}


def conversions(case: Case) -> frozenset[str]:
    """Name the kinds of cast in a case. Code generators have a path for each, and so a bug for each."""
    kinds = {(old.kind, new.kind) for old, new in casts_in(case)}
    return frozenset(f"{old} to {new}".replace("uint", "int") for old, new in kinds if "float" in (old, new))


def loop_constructs(loop: For) -> Iterator[str]:
    if loop.kind not in ORDERED_LOOPS:
        yield LOOPS.get(loop.kind, loop.kind)
    if loop.stages is not None:
        yield "stages"
    if persistent_turns(loop):
        yield "persistent"
    if (read := buffers_read(header(loop))) and read & buffers_written(loop):
        yield "changed-bound"


def constructs_of(node: Node) -> Iterator[str]:
    match node:
        case Var() | Const():
            pass
        case For():
            yield from loop_constructs(node)
        case If(otherwise=otherwise):
            yield from ("condition", "else") if otherwise else ("condition",)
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
        case Atomic():
            yield from (ATOMICS.get(node.op, f"atomic-{node.op}"), *["old-value"] * (node.old is not None))
        case Reduce(op):
            yield "arg-reduction" if op.startswith("arg") else "reduction"
        case TileOp() | ClippedStore():
            yield from filter(None, ("tile", TILE_OPERATIONS.get(type(node))))
        case Buffer() | Cast() if node.dtype in TYPES:
            yield TYPES[node.dtype]
        case Math(function=name) | WarpOp(op=name):
            # A compiler has a line of its own for each.
            yield name.replace("_", "-")
        case While() | Break() | Continue() | Call() | Bitcast():
            yield type(node).__name__.lower()
        case Buffer() | Load() | Cast() | Compare() | Unary() | Ramp() | Pack() | Extract():
            pass
        case Store() | Let() | Alloc() | Alias() | Transfer():
            pass
        case Axis() | View() | Strided() | Window() | Kernel():
            pass
        case _:
            assert_never(node)
