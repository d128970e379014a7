"""What a thread gets from the values that its warp has offered."""

from collections.abc import Sequence
from functools import reduce

from tilefuzz.ir.statements import WarpOp
from tilefuzz.ir.warps import WARP_REDUCTIONS
from tilefuzz.oracles import arithmetic
from tilefuzz.oracles.arithmetic import Poison, Value
from tilefuzz.oracles.inexact.values import Inexact
from tilefuzz.oracles.reductions import Chain, exact
from tilefuzz.oracles.violations import ViolationError


def source_lane(stmt: WarpOp, own: int, lane: int) -> int:
    """Give the lane that a shuffle reads. One that would reach past the end of its group reads itself."""
    if not 0 <= lane < stmt.width:
        raise ViolationError(f"{stmt.op} has the lane {lane} in a group of {stmt.width}")
    at = own % stmt.width
    source = {"shuffle": lane, "shuffle_xor": at ^ lane, "shuffle_up": at - lane}.get(stmt.op, at + lane)
    return own - at + source if 0 <= source < stmt.width else own


def vote(stmt: WarpOp, own: int, offered: Sequence[Value]) -> Value:
    """Give the mask of the lanes whose value is true, or for `match_any` is that of this lane."""
    wanted = offered[own] if stmt.op == "match_any" else True
    mask = sum(1 << lane for lane, value in enumerate(offered) if value == wanted)
    return next((value for value in offered if isinstance(value, Poison)), mask)


def combined(stmt: WarpOp, offered: Sequence[Value], strict: bool) -> Value:
    op, dtype = WARP_REDUCTIONS[stmt.op], stmt.value.dtype
    # An inexact value comes first, so that the exact ones join it as terms of their own.
    ordered = sorted(offered, key=lambda value: not isinstance(value, Inexact))
    result = reduce(lambda a, b: arithmetic.binary(op, dtype, a, b, strict), ordered)
    if strict and op == "+" and not isinstance(result, Inexact):
        chain = Chain(op, dtype)
        for value in offered:
            assert isinstance(value, int | float)
            chain.add(exact(value))
        if not chain.is_exact_in_every_order():
            raise ViolationError("warp_sum rounds or overflows in some order")
    return result
