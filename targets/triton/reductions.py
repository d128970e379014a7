"""Recognise the ordered loops that a person would write as `tl.sum`, `tl.max` or the like."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from tilefuzz.ir.dtypes import BOOL
from tilefuzz.ir.expressions import Binary, BinaryOp, Expr, Load, Var
from tilefuzz.ir.shapes import has_tiles
from tilefuzz.ir.statements import ORDERED_LOOPS, Body, For, If, Store
from tilefuzz.ir.walk import buffers_read, find
from tilefuzz.targets.outside.accesses import accesses
from tilefuzz.targets.outside.loops import constant_trips

_OPERATORS = ("+", "min", "max", "^")


@dataclass(frozen=True)
class Reduction:
    """The loop does `total = total op term` where all `conditions` hold, and nothing else."""

    total: Load
    op: BinaryOp
    term: Expr
    conditions: tuple[Expr, ...]
    trips: int

    @property
    def identity(self) -> Expr:
        dtype = self.total.dtype
        low, high = (-math.inf, math.inf) if dtype.is_float else (dtype.min, dtype.max)
        return self.total.like({"min": high, "max": low}.get(self.op, 0))


def reduction_of(loop: For) -> Reduction | None:
    """Recognise a loop that only accumulates.

    A valid case's reductions are exact in every order, so Triton may choose one.
    """
    body, trips = loop.body, constant_trips(loop)
    if loop.kind not in ORDERED_LOOPS or not trips:
        return None
    conditions: tuple[Expr, ...] = ()
    while len(body) == 1 and isinstance(guard := body[0], If) and not guard.otherwise:
        conditions, body = (*conditions, guard.condition), guard.then
    match body:
        case (Store(buffer, indices, Binary(op, left, right)),) if op in _OPERATORS:
            total = Load(buffer, indices)
        case _:
            return None
    if (
        total not in (left, right)
        or buffer.dtype is BOOL
        or buffer.dtype.is_fp8
        or loop.var in find(indices, Var)
        or has_tiles(loop)
    ):
        return None
    if sum(access.buffer == buffer and not access.writes for access in accesses(loop.body)) > 1:
        return None
    return Reduction(total, op, right if total == left else left, conditions, trips)


def needless_starts(body: Body, as_reduction: Callable[[For], Reduction | None]) -> dict[int, int]:
    """Map the position of each reduction to that of the store that only gives its total the identity.

    A person writes `t = tl.sum(x)` for the two, and Triton's passes match on the bare reduction.
    """
    starts = {}
    for position, loop in enumerate(body):
        if isinstance(loop, For) and (found := as_reduction(loop)) and not buffers_read(found.total.indices):
            buffer = found.total.buffer
            earlier = [n for n in range(position) if any(each.buffer == buffer for each in accesses(body[n]))]
            if earlier and body[earlier[-1]] == Store(buffer, found.total.indices, found.identity):
                starts[position] = earlier[-1]
    return starts
