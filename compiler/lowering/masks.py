"""Read comparisons with a loop's variable as windows: the runs of lanes that they enable."""

from tilefuzz.compiler.lowering.accesses import is_speculable, stride_of
from tilefuzz.ir.build import convert, maximum, minimum
from tilefuzz.ir.dtypes import I32, I64
from tilefuzz.ir.expressions import Compare, Const, Expr, Var
from tilefuzz.ir.statements import Window
from tilefuzz.transforms.folding import fold
from tilefuzz.transforms.intervals import Interval, interval_of


def whole_axis(extent: int) -> Window:
    return Window(Const(0), Const(extent))


def overlap(a: Window, b: Window, extent: int) -> Window:
    """Intersect two windows.

    Bounds lie from 0 to `extent`, so a window's length never overflows. It is negative for some.
    """
    whole = whole_axis(extent)
    low = b.low if a.low == whole.low else a.low if b.low == whole.low else maximum(a.low, b.low)
    high = b.high if a.high == whole.high else a.high if b.high == whole.high else minimum(a.high, b.high)
    return Window(fold(low), fold(high))


def window_of(condition: Expr, var: Var, extent: int) -> Window | None:
    """The lanes in which the condition holds, if they are one run. Its sides must not overflow in any."""
    match condition:
        case Compare("<" | "<=" as op, small, large) | Compare(">" | ">=" as op, large, small):
            if not (small.dtype.is_integer and is_speculable(condition)):
                return None
        case _:
            return None
    slope = stride_of(small - large, var)
    small, large = (fold(side, {var: Const(0)}) for side in (small, large))
    is_inclusive = op in ("<=", ">=")
    match slope:
        case Const(1) if (high := clamped_gap(large, small, is_inclusive, extent)) is not None:
            return Window(Const(0), high)
        case Const(-1) if (low := clamped_gap(small, large, not is_inclusive, extent)) is not None:
            return Window(low, Const(extent))
    return None


def clamped_gap(a: Expr, b: Expr, extra: int, extent: int) -> Expr | None:
    """Compute `a - b + extra`, clamped to 0 to `extent`, or give None if no type is wide enough."""
    exact = interval_of(a, {}) + -interval_of(b, {}) + Interval(extra, extra)
    for dtype in (I32, I64):
        if exact.within(Interval.of_type(dtype)):
            gap = convert(a, dtype) - convert(b, dtype) + extra
            return fold(convert(minimum(maximum(gap, 0), extent), I32))
    return None
