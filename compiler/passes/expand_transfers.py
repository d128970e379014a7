"""Expand each transfer into an ordered loop for each axis, over the coordinates that its mask enables."""

from dataclasses import replace

from tilefuzz.ir.build import Names, loop, maximum, minimum, store
from tilefuzz.ir.expressions import Expr, Load, Var
from tilefuzz.ir.statements import Kernel, Stmt, Strided, Transfer, Window
from tilefuzz.transforms.bodies import Replacement, rewrite_statements, unused_names
from tilefuzz.transforms.folding import fold


def expand_transfers(kernel: Kernel) -> Kernel:
    names = unused_names(kernel)

    def expand(stmt: Stmt) -> Replacement:
        return expanded(stmt, names) if isinstance(stmt, Transfer) else stmt

    return replace(kernel, body=rewrite_statements(kernel.body, expand))


def expanded(transfer: Transfer, names: Names) -> Stmt:
    windows = list(map(enabled, transfer.shape, transfer.masks))
    counters = [Var(names.fresh("k")) for _ in windows]
    coordinates = [window.low + counter for window, counter in zip(windows, counters, strict=True)]
    nest: Stmt = store(element(transfer.dst, coordinates), element(transfer.src, coordinates))
    for counter, window in reversed(list(zip(counters, windows, strict=True))):
        nest = loop(counter, fold(window.high - window.low), [nest])
    return nest


def enabled(extent: Expr, mask: Window | None) -> Window:
    if mask is None:
        return Window(extent.like(0), extent)
    return Window(maximum(mask.low, 0), minimum(mask.high, extent))


def element(side: Strided, coordinates: list[Expr]) -> Load:
    steps = (coordinate * stride for coordinate, stride in zip(coordinates, side.strides, strict=True))
    return side.buffer[fold(sum(steps, side.offset))]
