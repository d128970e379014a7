"""The fast path for masked unit-stride loads, stores and reductions: the mask becomes the loop's bounds.

The enabled lanes run with no test, each access at a fixed base plus the lane. The lanes before and after
them, which store fill values, run in loops of their own, so an ordered loop keeps its order.
"""

from dataclasses import replace

from tilefuzz.compiler.lowering.accesses import (
    Access,
    Path,
    defined_in,
    is_straight,
    rewrite_accesses,
    stride_of,
    uses,
)
from tilefuzz.compiler.lowering.masks import overlap, whole_axis, window_of
from tilefuzz.ir.build import Names, all_of, conjuncts, maximum
from tilefuzz.ir.expressions import FALSE, Const, Expr, Load, Select, Var
from tilefuzz.ir.statements import Body, For, If, Kernel, Stmt, Store, Window
from tilefuzz.ir.walk import Node, rewrite, substitute, walk
from tilefuzz.transforms.bodies import Replacement, rewrite_statements, unused_names, with_unique_names
from tilefuzz.transforms.folding import fold
from tilefuzz.transforms.loops import bound_once, constant_extent

# Vector loops keep their masks, since a loop that starts at any lane is not aligned.
FUSED_KINDS = ("range", "unrolled", "parallel")


def fuse_masks(kernel: Kernel) -> Kernel:
    names = unused_names(kernel)

    def fuse(stmt: Stmt) -> Replacement:
        if isinstance(stmt, For) and stmt.kind in FUSED_KINDS and is_straight(stmt.body):
            return fused(stmt, names) or stmt
        return stmt

    body = rewrite_statements(kernel.body, fuse)
    return kernel if body is kernel.body else with_unique_names(replace(kernel, body=body))


def fused(loop: For, names: Names) -> Body:
    """The loops that replace a masked one, or nothing if the fast path does not apply."""
    extent, mask = constant_extent(loop), first_mask(loop)
    if extent is None or mask is None:
        return ()
    window, rest = split_mask(mask, loop, extent)
    enabled, disabled = decided(loop.body, mask, rest), decided(loop.body, mask, FALSE)
    if window == whole_axis(extent) or not all_contiguous(enabled, loop):
        return ()
    low_binding, low = bound_once(window.low, "low", names)
    high_binding, high = bound_once(
        window.high if low == Const(0) else fold(maximum(window.high, low)), "high", names
    )
    parts = (
        (Const(0), low, disabled, False),
        (low, high, enabled, True),
        (high, Const(extent), disabled, False),
    )
    loops = (
        part_of(loop, start, stop, body, is_fast, names)
        for start, stop, body, is_fast in parts
        if body and start != stop
    )
    return (*low_binding, *high_binding, *loops)


def first_mask(loop: For) -> Expr | None:
    """The outermost condition that depends on the lane. Every lane evaluates it, so it overflows in none."""
    symbols = {loop.var, *defined_in(loop.body)}
    conditions = (node.condition for node in walk(loop.body) if isinstance(node, If | Select))
    return next((condition for condition in conditions if uses(condition, symbols)), None)


def split_mask(mask: Expr, loop: For, extent: int) -> tuple[Window, Expr]:
    """The window outside which the mask fails, and what is left to test inside it."""
    window, rest, defined = whole_axis(extent), [], defined_in(loop.body)
    for term in conjuncts(mask):
        if not uses(term, defined) and (found := window_of(term, loop.var, extent)):
            window = overlap(window, found, extent)
        else:
            rest.append(term)
    return window, all_of(rest)


def decided(body: Body, mask: Expr, outcome: Expr) -> Body:
    """The body with `outcome` in place of the mask."""

    def decide(node: Node) -> Node | Body:
        if not (isinstance(node, If | Select) and node.condition == mask):
            return node
        if isinstance(outcome, Const):
            return node.then if outcome.value else node.otherwise
        return replace(node, condition=outcome)

    return rewrite(body, decide)


def all_contiguous(body: Body, loop: For) -> bool:
    """Whether every access that moves with the lane moves to the next element."""
    bound = {symbol for symbol in defined_in(body) if isinstance(symbol, Var)}
    for node in walk(body):
        if isinstance(node, Load | Store) and uses(index := node.indices[0], {loop.var, *bound}):
            stride = None if uses(index, bound) else stride_of(index, loop.var)
            if stride is None or not is_contiguous(stride):
                return False
    return True


def is_contiguous(stride: Expr) -> bool:
    return stride == Const(1)


def part_of(loop: For, start: Expr, stop: Expr, body: Body, is_fast: bool, names: Names) -> For:
    lane = Var(names.fresh(loop.var.name))

    def from_base(access: Access, _: Path) -> Access:
        if not uses(access.indices[0], [loop.var]):
            return access
        return replace(access, indices=(fold(access.indices[0] + lane, {loop.var: start}),))

    body = substitute(rewrite_accesses(body, from_base) if is_fast else body, {loop.var: fold(start + lane)})
    return replace(loop, var=lane, stop=fold(stop - start), body=body)
