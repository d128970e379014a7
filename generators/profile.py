"""What a target can express, so that a campaign draws nothing else."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Literal, assert_never, get_args

from tilefuzz.ir.case import Case
from tilefuzz.ir.dtypes import BOOL, I32, SOURCE_TYPES, DType
from tilefuzz.ir.expressions import (
    Binary,
    BinaryOp,
    Bitcast,
    Buffer,
    Cast,
    Compare,
    CompareOp,
    Const,
    Expr,
    ExprBase,
    Extract,
    Load,
    Pack,
    Ramp,
    Select,
    Unary,
    Var,
)
from tilefuzz.ir.statements import (
    Alias,
    Alloc,
    Axis,
    Barrier,
    Block,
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
    Window,
)
from tilefuzz.ir.walk import Node, expressions, walk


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


Operation = Literal[BinaryOp, CompareOp, "negate", "not", "select", "cast"]


@dataclass(frozen=True)
class Exclusion:
    """An operation that a target lacks for operands of these types. `reason` says why, or links a report.

    With `results`, it is lacking only where it gives one of those types, as a cast may be.
    """

    operation: Operation
    dtypes: tuple[DType, ...]
    reason: str
    results: tuple[DType, ...] = ()

    def __post_init__(self) -> None:
        if self.operation not in get_args(Operation):
            known = " ".join(get_args(Operation))
            raise ValueError(f"unknown operation {self.operation!r}; the operations are {known}")
        if not (self.dtypes and self.reason):
            raise ValueError(f"the exclusion of `{self.operation}` needs at least one type, and a reason")

    def __str__(self) -> str:
        results = f" to {', '.join(map(str, self.results))}" if self.results else ""
        return f"`{self.operation}` of {', '.join(map(str, self.dtypes))}{results} ({self.reason})"

    def covers(self, expr: Expr) -> bool:
        """Tell whether the outermost operation of an expression is the excluded one."""
        operation, operand = _operation(expr)
        gives_result = not self.results or expr.dtype in self.results
        return operation == self.operation and operand in self.dtypes and gives_result


@dataclass(frozen=True)
class Profile:
    dtypes: tuple[DType, ...] = SOURCE_TYPES
    without: frozenset[Construct] = frozenset()
    exclusions: tuple[Exclusion, ...] = ()

    def allows(self, *constructs: Construct) -> bool:
        return self.without.isdisjoint(constructs)

    def exclusion_in(self, kernel: Kernel) -> Exclusion | None:
        """Give the first exclusion that the kernel runs into, or None if there is none."""
        exprs = expressions(kernel) if self.exclusions else []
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
            and not self.exclusion_in(case.kernel)
        )


def _operation(expr: Expr) -> tuple[Operation | None, DType]:
    """Give the name under which an expression can be excluded, if it has one, and the type it works on."""
    match expr:
        case Binary() | Compare():
            return expr.op, expr.right.dtype
        case Unary():
            return "negate" if expr.op == "-" else "not", expr.dtype
        case Select():
            return "select", expr.dtype
        case Cast():
            return "cast", expr.value.dtype
        case Var() | Const() | Load() | Bitcast() | Ramp() | Pack() | Extract():
            return None, expr.dtype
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
        case Axis() | View() | Strided() | Window() | Kernel():
            return None
    assert_never(node)
