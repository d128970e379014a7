"""Recognise the ordered loops that a person would write as `tl.sum`, `tl.max` or the like."""

import math
from dataclasses import dataclass

from tilefuzz.ir.dtypes import BOOL
from tilefuzz.ir.expressions import Binary, BinaryOp, Expr, Load, Var
from tilefuzz.ir.statements import For, If, Store
from tilefuzz.ir.walk import find
from tilefuzz.targets.outside.accesses import accesses

FUNCTIONS = {"+": "sum", "min": "min", "max": "max", "^": "xor_sum"}


@dataclass(frozen=True)
class Reduction:
    """The loop does `total = total op term` where all `conditions` hold, and nothing else."""

    total: Load
    op: BinaryOp
    term: Expr
    conditions: tuple[Expr, ...]

    @property
    def identity(self) -> Expr:
        dtype = self.total.dtype
        low, high = (-math.inf, math.inf) if dtype.is_float else (dtype.min, dtype.max)
        return self.total.like({"min": high, "max": low}.get(self.op, 0))


def reduction_of(loop: For) -> Reduction | None:
    """Recognise a loop that only accumulates.

    A valid case's reductions are exact in every order, so Triton may choose one.
    """
    body = loop.body
    conditions: tuple[Expr, ...] = ()
    while len(body) == 1 and isinstance(guard := body[0], If) and not guard.otherwise:
        conditions, body = (*conditions, guard.condition), guard.then
    match body:
        case (Store(buffer, indices, Binary(op, left, right)),) if op in FUNCTIONS:
            total = Load(buffer, indices)
        case _:
            return None
    if (
        total not in (left, right)
        or buffer.dtype is BOOL
        or buffer.dtype.is_fp8
        or loop.var in find(indices, Var)
    ):
        return None
    if sum(access.buffer == buffer and not access.writes for access in accesses(loop.body)) > 1:
        return None
    return Reduction(total, op, right if total == left else left, conditions)
