"""What "simpler" means. Every accepted candidate is strictly simpler, so reduction ends."""

import math
from typing import TypeGuard, assert_never

from tilefuzz.ir.case import Case, Cycle
from tilefuzz.ir.dtypes import (
    BF16,
    BOOL,
    E4M3,
    E5M2,
    F16,
    F32,
    F64,
    I8,
    I16,
    I32,
    I64,
    PACKED_TYPES,
    U8,
    U16,
    U32,
    U64,
    Number,
)
from tilefuzz.ir.expressions import (
    TRUE,
    Arange,
    Binary,
    Bitcast,
    Broadcast,
    Buffer,
    Cast,
    Compare,
    Const,
    Extract,
    Load,
    Math,
    Pack,
    Ramp,
    Reduce,
    Reshape,
    Scan,
    Select,
    Slice,
    Sort,
    TileOp,
    Unary,
    Var,
)
from tilefuzz.ir.functions import INEXACT_FUNCTIONS
from tilefuzz.ir.layouts import Layout, leaves
from tilefuzz.ir.statements import (
    WARP,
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
    LoopKind,
    StmtBase,
    Store,
    Strided,
    TiledCopy,
    Transfer,
    View,
    WarpOp,
    While,
    Window,
)
from tilefuzz.ir.walk import Node, find, walk

PLAINEST_TYPES = (I32, F32, BOOL, I64, F16, I16, I8, U8, BF16, E4M3, E5M2, U32, F64, U16, U64, *PACKED_TYPES)
PLAINEST_LOOPS: tuple[LoopKind, ...] = ("range", "parallel", "unrolled", "vectorized", "threads", "grid")
PLAINEST_SCOPES = ("param", "tile", "global", "local", "shared")
# Real kernels have larger constants, but seldom as anything but a limit or a mask.
LARGE_INTEGER, LARGE_FLOAT = 2**24, 1e30


def complexity(case: Case) -> tuple[float, ...]:
    nodes = list(walk(case.kernel))
    given = [value for run in case.inputs for value in run.values()]
    numbers = [n for value in given for n in written_numbers(value)]
    return (
        len(case.inputs),
        len(case.schedule) + sum(isinstance(node, (StmtBase, Axis)) for node in nodes),
        len(nodes) + sum(len(repr(layout.shape).split(",")) for node in nodes for layout in layouts(node)),
        sum(map(kind_cost, nodes)) + sum(map(len, case.options.values())),
        sum(map(size_cost, nodes))
        + sum(a for step in case.schedule for a in step.args if isinstance(a, int)),
        len(numbers),
        sum(map(magnitude, numbers)),
    )


def written_numbers(given: Number | tuple[Number, ...]) -> tuple[Number, ...]:
    return given.pattern if isinstance(given, Cycle) else given if isinstance(given, tuple) else (given,)


def layouts(node: Node) -> list[Layout]:
    if isinstance(node, TiledCopy):
        return [node.tiling.threads, node.tiling.values]
    return [node.layout] if isinstance(node, View) else []


def count_degenerate(case: Case) -> int:
    """Count empty loops and fixed predicates.

    They break compilers in ways of their own, so reduction adds none.
    """
    return sum(map(is_degenerate, walk(case.kernel)))


def count_extreme(case: Case) -> int:
    """Count very large constants. Folding has bugs of its own with them, so reduction adds none."""
    return sum(map(is_extreme, walk(case.kernel)))


def is_extreme(node: Node) -> TypeGuard[Const]:
    return isinstance(node, Const) and abs(node.value) >= (
        LARGE_FLOAT if node.dtype.is_float else LARGE_INTEGER
    )


def is_degenerate(node: Node) -> bool:
    match node:
        case For(_, Const(start), Const(stop), Const(step)) if (stop - start) * step <= 0:
            return True
        case For(body=()) | Block(body=()) | While(body=()):
            return True
        case Block(where=where):
            return where != TRUE and not find(where, Var)
        case Axis(extent=extent, value=Const()):
            return extent > 1
    return False


def kind_cost(node: Node) -> int:
    """Rank a node by how far its type, scope or kind is from the plainest."""
    match node:
        case Buffer():
            return PLAINEST_TYPES.index(node.dtype) + PLAINEST_SCOPES.index(node.scope) + len(node.shape)
        case Var():
            return 1 + PLAINEST_TYPES.index(node.dtype)
        case Const():
            return PLAINEST_TYPES.index(node.dtype)
        case For():
            return PLAINEST_LOOPS.index(node.kind) + (0 if node.stages is None else 1 + node.stages)
        case Select():
            return node.lazy
        case Reduce():
            return node.op != "+"
        case Scan():
            return (node.op != "+") + node.reverse
        case Sort():
            return node.descending
        case Atomic():
            return 1 + (node.op != "add") + node.clips
        case Block():
            return sum(axis.kind == "reduce" for axis in node.axes)
        case Math():
            return 1 + (node.function in INEXACT_FUNCTIONS)
        case Bitcast():
            return 1 + PLAINEST_TYPES.index(node.dtype)
        case While():
            return len(PLAINEST_LOOPS)
        case WarpOp():
            return 1 + (node.op != "shuffle") + (node.width != WARP)
        case Break() | Continue() | Call():
            return 1 + isinstance(node, Continue)
        case Binary() | Load() | Compare() | Cast() | Unary() | Ramp() | Pack() | Extract():
            return 0
        case Store() | If() | Let() | Alloc() | Barrier() | Copy() | TiledCopy() | Alias() | Transfer():
            return 0
        case Axis() | View() | Strided() | Window() | Kernel() | TileOp() | ClippedStore():
            return 0
    assert_never(node)


def size_cost(node: Node) -> float:
    """Measure the extents, strides and constants in a node."""
    match node:
        case Buffer():
            return node.size
        case Axis() | Slice() | Arange():
            return node.extent
        case Broadcast() | Reshape():
            return math.prod(node.shape)
        case Const():
            return magnitude(node.value)
        case TiledCopy(tiling=tiling):
            return tiling.atom + sum(leaves((tiling.threads.shape, tiling.values.shape)))
        case View():
            return sum(leaves(node.layout.shape)) + sum(map(magnitude, leaves(node.layout.stride)))
    return 0


def magnitude(value: Number) -> float:
    """Rank a number: small whole ones come first, and the positive one before the negative."""
    if not math.isfinite(value):
        return 2**20
    size = abs(value) if abs(value) < 4096 else 4096 + math.log2(abs(value))
    return size + (math.copysign(1, value) < 0) / 2 + 8 * (value != int(value))
