"""Statement nodes, and the kernel that holds them."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from tilefuzz.ir.expressions import TRUE, BinaryOp, Buffer, Expr, Var
from tilefuzz.ir.layouts import Layout, Tiling

LoopKind = Literal["range", "unrolled", "vectorized", "parallel", "grid", "threads"]
AtomicOp = Literal["add", "min", "max", "and", "or", "xor", "exchange", "cas"]
# The operator of each atomic whose updates commute.
ATOMIC_OPERATORS: dict[AtomicOp, BinaryOp] = {
    "add": "+",
    "min": "min",
    "max": "max",
    "and": "&",
    "or": "|",
    "xor": "^",
}
WarpFunction = Literal[
    "shuffle", "shuffle_xor", "shuffle_up", "shuffle_down", "ballot", "match_any",
    "warp_any", "warp_all", "warp_sum", "warp_min", "warp_max", "warp_and", "warp_or",
]  # fmt: skip
WARP = 32
ORDERED_LOOPS = ("range", "unrolled")
# Source cases obey the validity rules. Lowered stages may round and wrap anywhere, and their races
# count once they are synchronized: that is, once the compiler has placed its barriers.
Level = Literal["source", "lowered", "synchronized"]


@dataclass(frozen=True, slots=True)
class StmtBase:
    """`isinstance` is quicker with this than with the union `Stmt`."""

    line: int = field(default=0, compare=False, repr=False, kw_only=True)


@dataclass(frozen=True, slots=True)
class Store(StmtBase):
    """`B[i] += e` is a store of `B[i] + e`. All of a tile or a vector is evaluated before any is written."""

    buffer: Buffer
    indices: tuple[Expr, ...]
    value: Expr


@dataclass(frozen=True, slots=True)
class ClippedStore(StmtBase):
    """Leaves out each element that lies outside the buffer, or that `where` disables. No stage has it."""

    buffer: Buffer
    indices: tuple[Expr, ...]
    value: Expr
    where: Expr = TRUE


@dataclass(frozen=True, slots=True)
class Atomic(StmtBase):
    """Updates an element, or each of a tile, in one step. `old` is bound to what was there, or to 0.

    It leaves out each element that `where` disables and, if it `clips`, each that lies outside the buffer.
    A stage's atomic has neither. `cas` stores the value where it finds `expected`.
    """

    op: AtomicOp
    buffer: Buffer
    indices: tuple[Expr, ...]
    value: Expr
    expected: Expr | None = None
    where: Expr = TRUE
    clips: bool = False
    old: Var | None = None


@dataclass(frozen=True, slots=True)
class Let(StmtBase):
    """Binds `var` for the rest of the enclosing body."""

    var: Var
    value: Expr


@dataclass(frozen=True, slots=True)
class Alloc(StmtBase):
    """A fresh, uninitialised buffer for the rest of the enclosing body."""

    buffer: Buffer


@dataclass(frozen=True, slots=True)
class If(StmtBase):
    condition: Expr
    then: Body
    otherwise: Body = ()


@dataclass(frozen=True, slots=True)
class For(StmtBase):
    """The bounds have the variable's type, and are evaluated once. `grid` and `threads` count up from 0.

    `stages` asks a compiler to pipeline a `range` loop, and does not change what the loop means.
    """

    var: Var
    start: Expr
    stop: Expr
    step: Expr
    kind: LoopKind
    body: Body
    stages: int | None = None


@dataclass(frozen=True, slots=True)
class While(StmtBase):
    condition: Expr
    body: Body


@dataclass(frozen=True, slots=True)
class Break(StmtBase):
    """Ends the nearest loop, which has to be an ordered one or a `while` loop."""


@dataclass(frozen=True, slots=True)
class Continue(StmtBase):
    """Ends this iteration of the nearest loop."""


@dataclass(frozen=True, slots=True)
class Call(StmtBase):
    """Runs the body as a second function, whose parameters are the names that it uses from outside."""

    body: Body
    name: str = field(default="helper", compare=False)


@dataclass(frozen=True, slots=True)
class WarpOp(StmtBase):
    """Binds `result` to what the thread gets from the values of its warp. It orders no memory.

    A shuffle works within groups of `width` threads, and `lane` is its source, its mask or its distance.
    """

    op: WarpFunction
    result: Var
    value: Expr
    lane: Expr | None = None
    width: int = WARP


@dataclass(frozen=True, slots=True)
class Barrier(StmtBase):
    """Waits for all iterations of the directly nested `threads` loops around it."""


@dataclass(frozen=True, slots=True)
class Axis:
    """A block variable. Its `value` is evaluated in the scope around the block."""

    var: Var
    extent: int
    value: Expr
    kind: Literal["spatial", "reduce"] = "spatial"


@dataclass(frozen=True, slots=True)
class Block(StmtBase):
    name: str
    axes: tuple[Axis, ...]
    body: Body
    where: Expr = TRUE
    init: Body = ()


@dataclass(frozen=True, slots=True)
class View:
    """The flattened buffer, seen through a layout."""

    buffer: Buffer
    offset: Expr
    layout: Layout


@dataclass(frozen=True, slots=True)
class Copy(StmtBase):
    src: View
    dst: View
    pred: View | None = None


@dataclass(frozen=True, slots=True)
class TiledCopy(StmtBase):
    """Copies one thread's share of every tile. `bounds` is empty, or says where each axis ends."""

    src: View
    dst: View
    thread: Expr
    tiling: Tiling
    bounds: tuple[Expr, ...] = ()


# The rest occur only in lowered stages.


@dataclass(frozen=True, slots=True)
class Alias(StmtBase):
    """Declares `buffer` as the memory of `base` from byte `offset` on. It has the base's scope."""

    buffer: Buffer
    base: Buffer
    offset: int = 0


@dataclass(frozen=True, slots=True)
class Strided:
    """The flattened buffer at `offset + sum(coordinate * stride)`."""

    buffer: Buffer
    offset: Expr
    strides: tuple[Expr, ...]


@dataclass(frozen=True, slots=True)
class Window:
    """A mask on one axis: it enables the coordinates from `low` up to, but not including, `high`."""

    low: Expr
    high: Expr


@dataclass(frozen=True, slots=True)
class Transfer(StmtBase):
    """Copies each coordinate of `shape` that all masks enable, in row-major order. One mask per axis."""

    src: Strided
    dst: Strided
    shape: tuple[Expr, ...]
    masks: tuple[Window | None, ...]


# Closed, so that mypy names every dispatch that a new member has to join.
Write = Store | ClippedStore | Atomic
Jump = Break | Continue
Control = If | For | While | Jump | Call
Stmt = Write | Let | Alloc | Control | Barrier | WarpOp | Block | Copy | TiledCopy | Alias | Transfer
Body = tuple[Stmt, ...]
# What lies between a statement and some of its expressions.
Part = Axis | View | Strided | Window


@dataclass(frozen=True, slots=True)
class Kernel:
    params: tuple[Buffer | Var, ...]
    body: Body
    level: Level = "source"

    @property
    def buffers(self) -> tuple[Buffer, ...]:
        return tuple(param for param in self.params if isinstance(param, Buffer))

    @property
    def scalars(self) -> tuple[Var, ...]:
        return tuple(param for param in self.params if isinstance(param, Var))
