"""What a target can express, so that a campaign draws nothing else."""

import math
from dataclasses import dataclass
from enum import StrEnum
from typing import Literal, assert_never, get_args

from tilefuzz.ir.case import Case
from tilefuzz.ir.dtypes import BASIC_TYPES, BOOL, I32, DType
from tilefuzz.ir.expressions import (
    Arange,
    Binary,
    BinaryOp,
    Bitcast,
    Broadcast,
    Buffer,
    Cast,
    Compare,
    CompareOp,
    Const,
    Dot,
    ExpandDims,
    Expr,
    ExprBase,
    Extract,
    Flip,
    Gather,
    Load,
    Math,
    MathFunction,
    Pack,
    PaddedLoad,
    Ramp,
    Rearrangement,
    Reduce,
    Reshape,
    Scan,
    Select,
    Shape,
    Slice,
    Sort,
    Split,
    Stack,
    TileOp,
    Transpose,
    Unary,
    Var,
)
from tilefuzz.ir.features import Feature as Feature
from tilefuzz.ir.features import feature_of
from tilefuzz.ir.schedules import is_tuned
from tilefuzz.ir.shapes import has_tiles, shape_of
from tilefuzz.ir.statements import (
    Alias,
    Alloc,
    Atomic,
    AtomicOp,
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
    WarpFunction,
    WarpOp,
    While,
    Window,
)
from tilefuzz.ir.tile_names import REDUCTIONS, SCANS
from tilefuzz.ir.walk import Node, walk


class Construct(StrEnum):
    """The parts of the case format that a compiler may lack."""

    BLOCKS = "blocks"
    SCHEDULES = "schedules"
    BLOCKLESS_STEPS = "blockless-steps"  # schedule steps on loops that hold no block
    COPIES = "copies"
    THREAD_LOOPS = "thread-loops"  # `grid` and `threads`
    BARRIERS = "barriers"
    SHARED_BUFFERS = "shared-buffers"
    GLOBAL_TEMPORARIES = "global-temporaries"
    FP8_OVERFLOW = "fp8-overflow"  # a cast to an 8-bit float that has to saturate
    FP8_SPECIALS = "fp8-specials"  # NaN or an infinity on its way into or out of an 8-bit float


# The loop kinds and buffer scopes that a profile may lack.
NEEDS = {
    "grid": Construct.THREAD_LOOPS,
    "threads": Construct.THREAD_LOOPS,
    "shared": Construct.SHARED_BUFFERS,
    "global": Construct.GLOBAL_TEMPORARIES,
}


ScalarOperation = Literal[
    BinaryOp, CompareOp, "negate", "not", "select", "cast", "bitcast", MathFunction, WarpFunction
]
# A tile operation or an atomic goes by the name of its function in a case, such as `cumsum` or `atomic_max`.
TILE_OPERATIONS: dict[type, str] = {
    PaddedLoad: "load",
    Arange: "arange",
    Broadcast: "broadcast_to",
    Reshape: "reshape",
    ExpandDims: "expand_dims",
    Transpose: "transpose",
    Split: "split",
    Flip: "flip",
    Gather: "take_along_axis",
    Sort: "sort",
    Stack: "stack",
}
OPERATIONS = (
    *get_args(ScalarOperation),
    *TILE_OPERATIONS.values(),
    "dot",
    "matmul",
    *REDUCTIONS.values(),
    *SCANS.values(),
    *(f"atomic_{op}" for op in get_args(AtomicOp)),
)


@dataclass(frozen=True)
class TileSizes:
    """The tiles that a campaign draws for a target."""

    # Those of an axis.
    extents: tuple[int, ...]
    # The most in one tile.
    elements: int
    # Those of a product's rows and columns.
    product_extents: tuple[int, ...]
    # Those of the axis that a product sums over, in bytes.
    product_depths: tuple[int, ...]
    # The most multiplications and other operations on elements in one run, roughly.
    work: int

    @property
    def all_extents(self) -> list[int]:
        """The extents that a tile or a product may have, in rising order."""
        depths = (depth // size for depth in self.product_depths for size in (1, 2, 4) if depth % size == 0)
        return sorted({1, *self.extents, *self.product_extents, *depths})

    def holds(self, shape: Shape) -> bool:
        """Tell whether a tile is small enough, and has only extents that other tiles or products may have."""
        return math.prod(shape) <= self.elements and set(shape).issubset(self.all_extents)


# For a compiler that takes tiles as loops, each trip of which the interpreter has to take too.
LOOP_TILES = TileSizes((1, 2, 3, 4, 5, 7, 8, 9, 16), 64, (1, 2, 3, 4, 5, 8), (4, 8, 12, 16), 1000)


@dataclass(frozen=True)
class Exclusion:
    """An operation that a target lacks for operands of these types. `reason` says why, or links a report.

    With `results`, it is lacking only where it gives one of those types, as a cast may be.
    """

    operation: str
    dtypes: tuple[DType, ...]
    reason: str
    results: tuple[DType, ...] = ()

    def __post_init__(self) -> None:
        if self.operation not in OPERATIONS:
            known = " ".join(OPERATIONS)
            raise ValueError(f"unknown operation {self.operation!r}; the operations are {known}")
        if not (self.dtypes and self.reason):
            raise ValueError(f"the exclusion of `{self.operation}` needs at least one type, and a reason")

    def __str__(self) -> str:
        results = f" to {', '.join(map(str, self.results))}" if self.results else ""
        return f"`{self.operation}` of {', '.join(map(str, self.dtypes))}{results} ({self.reason})"

    def covers(self, node: Expr | Atomic | WarpOp) -> bool:
        """Tell whether a statement, or the outermost operation of an expression, is the excluded one."""
        operation, operand = _operation(node)
        result = node.dtype if isinstance(node, ExprBase) else operand
        return self.rules_out(operation, operand, result)

    def rules_out(self, operation: str | None, operand: DType, result: DType | None) -> bool:
        gives_result = not self.results or result in self.results
        return operation == self.operation and operand in self.dtypes and gives_result


@dataclass(frozen=True)
class Profile:
    dtypes: tuple[DType, ...] = BASIC_TYPES
    without: frozenset[Construct] = frozenset()
    exclusions: tuple[Exclusion, ...] = ()
    # A target gets no case with tiles, atomics, a feature or a further type, unless it asks for them.
    tiles: TileSizes | None = None
    atomics: bool = False
    features: frozenset[Feature] = frozenset()

    def lacks(self, kernel: Kernel) -> str:
        """Name something in the kernel that the target has not asked for, such as "tiles", or nothing."""
        if self.tiles is None and has_tiles(kernel):
            return "tiles"
        dtypes = {*BASIC_TYPES, *self.dtypes}
        for node in walk(kernel):
            if isinstance(node, Buffer | Var | Const | Cast | Bitcast) and node.dtype not in dtypes:
                return node.dtype.name
            if (feature := feature_of(node)) and feature not in self.features:
                return feature.value
            if isinstance(node, Atomic) and not self.atomics:
                return "atomics"
        return ""

    def has(self, *features: Feature) -> bool:
        return self.features.issuperset(features)

    def allows(self, *constructs: Construct) -> bool:
        return self.without.isdisjoint(constructs)

    def excludes(self, operation: str, operand: DType, result: DType | None = None) -> bool:
        """Tell whether an operation is excluded on a type, where it gives `result` or else that same type."""
        return any(each.rules_out(operation, operand, result or operand) for each in self.exclusions)

    def exclusion_in(self, kernel: Kernel) -> Exclusion | None:
        """Give the first exclusion that the kernel runs into, or None if there is none."""
        nodes = walk(kernel) if self.exclusions else ()
        exprs = [node for node in nodes if isinstance(node, ExprBase | Atomic | WarpOp)]
        return next((each for each in self.exclusions if any(map(each.covers, exprs))), None)

    def admits(self, case: Case) -> bool:
        """Tell whether a case keeps to the profile, as far as its text shows: the case is not run."""
        nodes = list(walk(case.kernel))
        dtypes = {node.dtype for node in nodes if isinstance(node, Buffer | ExprBase)}
        needed = [*filter(None, map(_construct, nodes)), *[Construct.SCHEDULES] * bool(case.schedule)]
        if case.schedule and Construct.BLOCKS not in needed:
            needed.append(Construct.BLOCKLESS_STEPS)
        return (
            dtypes <= {BOOL, I32, *self.dtypes}
            and self.allows(*needed)
            and (self.has(Feature.TUNING_STEPS) or not is_tuned(case.schedule))
            and not self.lacks(case.kernel)
            and not self.exclusion_in(case.kernel)
        )


def _operation(expr: Expr | Atomic | WarpOp) -> tuple[str | None, DType]:
    """Give the name under which a node can be excluded, if it has one, and the type it works on."""
    match expr:
        case Binary() | Compare():
            return expr.op, expr.right.dtype
        case Unary():
            return "negate" if expr.op == "-" else "not", expr.dtype
        case Select():
            return "select", expr.dtype
        case Cast():
            return "cast", expr.value.dtype
        case Bitcast():
            return "bitcast", expr.value.dtype
        case Math():
            return expr.function, expr.operands[0].dtype
        case WarpOp():
            return expr.op, expr.value.dtype
        case Var() | Const() | Load() | Ramp() | Pack() | Extract() | Slice():
            return None, expr.dtype
        case Atomic():
            return f"atomic_{expr.op}", expr.buffer.dtype
        case Reduce():
            return REDUCTIONS[expr.op], expr.value.dtype
        case Scan():
            return SCANS[expr.op], expr.dtype
        case Dot():
            return "matmul" if len(shape_of(expr)) > 2 else "dot", expr.left.dtype
        case PaddedLoad() | Arange() | Rearrangement() | Stack():
            return TILE_OPERATIONS[type(expr)], expr.dtype
    assert_never(expr)


def _construct(node: Node) -> Construct | None:
    match node:
        case Var() | Const() | Binary() | Load():
            return None
        case Block():
            return Construct.BLOCKS
        case Copy() | TiledCopy():
            return Construct.COPIES
        case Barrier():
            return Construct.BARRIERS
        case For(kind=word) | Buffer(scope=word):
            return NEEDS.get(word)
        case Store() | Let() | Alloc() | If() | Alias() | Transfer():
            return None
        case Unary() | Compare() | Select() | Cast() | Bitcast() | Ramp() | Pack() | Extract():
            return None
        case Math() | While() | Break() | Continue() | Call() | WarpOp():
            return None
        case Axis() | View() | Strided() | Window() | Kernel() | TileOp() | ClippedStore() | Atomic():
            return None
    assert_never(node)
