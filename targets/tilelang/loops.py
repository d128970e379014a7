"""Give each loop bounds that TileLang can say. Paths in comments are those of TileLang's repository."""

from dataclasses import replace

from tilefuzz.ir.build import Names
from tilefuzz.ir.control import variable
from tilefuzz.ir.dtypes import I32, DType
from tilefuzz.ir.expressions import TRUE, Const, Var
from tilefuzz.ir.statements import ORDERED_LOOPS, Body, For, While
from tilefuzz.ir.walk import buffers_read, rewrite
from tilefuzz.targets.outside.loops import constant_trips, counted, counts_from_zero, with_invariant_bounds
from tilefuzz.targets.tilelang.style import Style
from tilefuzz.transforms.bodies import Replacement
from tilefuzz.transforms.lower_control import lower_loop, with_test_inside

# The loops whose iterations go to different threads.
_SPREAD = ("parallel", "threads", "grid")


def legalize_loops(body: Body, style: Style, names: Names) -> Body:
    body = rewrite(
        body, lambda node: _with_known_jumps(node, names) if isinstance(node, For | While) else node
    )
    return rewrite(body, lambda node: _legalized(node, style, names) if isinstance(node, For) else node)


def _with_known_jumps(loop: For | While, names: Names) -> Replacement:
    """Turn a jump into flags, unless docs/programming_guides/control_flow.md lists it for its loop."""
    if isinstance(loop, For):
        has_jumps = loop.kind in (*ORDERED_LOOPS, "parallel") and loop.stages is None
        return loop if has_jumps else lower_loop(names, loop)
    if buffers_read(loop.condition):
        return loop
    # The front end takes a condition that it can fold for an endless loop.
    running, first = variable(names.fresh("running"), TRUE)
    return (*first, with_test_inside(loop, running))


def _legalized(loop: For, style: Style, names: Names) -> Body:
    dtype = _counter_type(loop, style)
    stays = dtype is loop.var.dtype and _accepts_bounds(loop)
    if style.simple_vectors and loop.kind == "vectorized":
        stays = stays and counts_from_zero(loop)
    bindings: Body = ()
    # Every thread reads the extent of a spread loop, and must do so before another has changed it.
    if style.bind_bounds or loop.kind in _SPREAD or not stays:
        bindings, loop = with_invariant_bounds(loop, names)
    if not stays:
        loop = replace(counted(loop, Var(names.fresh(loop.var.name), dtype)), stages=loop.stages)
    return (*bindings, loop)


def _accepts_bounds(loop: For) -> bool:
    """Tell whether the loop's function in tilelang/language/loop.py takes its start and its step."""
    if loop.stages is not None:
        return loop.step == loop.var.like(1)
    if loop.kind in ORDERED_LOOPS:
        # Any other step "may produce unexpected results": `ctx_for` in tilelang/language/eager/builder.py.
        return isinstance(loop.step, Const)
    return loop.step == loop.var.like(1) if loop.kind == "vectorized" else counts_from_zero(loop)


def _counter_type(loop: For, style: Style) -> DType:
    """Choose the type of a loop's variable. The indices of blocks and of threads are always int32."""
    narrows = style.int32_loops or loop.kind in ("grid", "threads")
    trips = constant_trips(loop)
    return I32 if narrows and trips is not None and trips <= I32.max else loop.var.dtype
