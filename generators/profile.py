"""What a target can express, so that a campaign draws nothing else."""

from dataclasses import dataclass
from enum import StrEnum
from typing import assert_never

from tilefuzz.ir.case import Case
from tilefuzz.ir.dtypes import BOOL, I32, SOURCE_TYPES, DType
from tilefuzz.ir.expressions import (
    Binary,
    Bitcast,
    Buffer,
    Cast,
    Compare,
    Const,
    Expr,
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


@dataclass(frozen=True)
class Profile:
    dtypes: tuple[DType, ...] = SOURCE_TYPES
    without: frozenset[Construct] = frozenset()

    def allows(self, *constructs: Construct) -> bool:
        return self.without.isdisjoint(constructs)

    def admits(self, case: Case) -> bool:
        """As far as its text shows."""
        nodes = list(walk(case.kernel))
        dtypes = {node.dtype for node in nodes if isinstance(node, Buffer | Expr)}
        needed = [*filter(None, map(_construct, nodes)), *[Construct.SCHEDULES] * bool(case.schedule)]
        if case.schedule and Construct.BLOCKS not in needed:
            needed.append(Construct.BLOCKLESS_STEPS)
        return dtypes <= {BOOL, I32, *self.dtypes} and self.allows(*needed)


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
