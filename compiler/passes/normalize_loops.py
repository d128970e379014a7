"""Make every loop count an i32 up from 0 in steps of 1, and cut long vector loops into parallel strips."""

from dataclasses import replace

from tilefuzz.ir.build import Names, convert, loop, maximum, minimum
from tilefuzz.ir.dtypes import I32, U32, U64
from tilefuzz.ir.expressions import Const, Expr, Select, Var
from tilefuzz.ir.statements import For, Kernel, Let, Stmt
from tilefuzz.transforms.bodies import Replacement, rewrite_statements, unused_names
from tilefuzz.transforms.folding import fold
from tilefuzz.transforms.loops import bound_once, constant_extent, strip_body, strip_count

LONGEST_VECTOR_LOOP = 256
STRIP = 16


def normalize_loops(kernel: Kernel) -> Kernel:
    names = unused_names(kernel)

    def normalize(stmt: Stmt) -> Replacement:
        if not isinstance(stmt, For):
            return stmt
        *bindings, normal = counted(stmt, names)
        assert isinstance(normal, For)
        return [*bindings, shortened(normal, names)]

    return replace(kernel, body=rewrite_statements(kernel.body, normalize))


def counted(old: For, names: Names) -> list[Stmt]:
    """Make a loop count up from 0. Bindings for its bounds, which are evaluated once, come before it."""
    if (old.start, old.step) == (Const(0), Const(1)):
        return [old]
    (start_binding, start), (stop_binding, stop), (step_binding, step) = (
        bound_once(fold(bound), f"{old.var.name}_{role}", names)
        for role, bound in (("start", old.start), ("stop", old.stop), ("step", old.step))
    )
    counter = Var(names.fresh(f"{old.var.name}_count"))
    body = (Let(old.var, start + convert(counter, old.var.dtype) * step), *old.body)
    new = loop(counter, trip_count(start, stop, step), body, old.kind)
    return [*start_binding, *stop_binding, *step_binding, new]


def trip_count(start: Expr, stop: Expr, step: Expr) -> Expr:
    """Compute a loop's number of iterations as an i32.

    A valid case keeps the count small, but the distance between the bounds can pass the signed type.
    """
    match start, stop, step:
        case Const(first), Const(last), Const(stride) if stride:
            return Const(int(min(max(-((first - last) // stride), 0), I32.max)))
    rises = step > 0
    distance = Select(rises, maximum(stop, start) - start, start - minimum(stop, start))
    if isinstance(step, Const) and abs(step.value) == 1:
        return convert(distance, I32)
    unsigned = U32 if step.dtype is I32 else U64
    steps = (convert(distance, unsigned) - 1) // convert(Select(rises, step, -step), unsigned) + 1
    return Select(distance.equals(0), Const(0), convert(steps, I32))


def shortened(old: For, names: Names) -> For:
    if old.kind != "vectorized" or (constant_extent(old) or 0) <= LONGEST_VECTOR_LOOP:
        return old
    strip, lane = Var(names.fresh("strip")), Var(names.fresh("lane"))
    lanes = loop(lane, STRIP, strip_body(old, strip, lane, STRIP), "vectorized")
    return loop(strip, strip_count(old, STRIP), [lanes], "parallel")
