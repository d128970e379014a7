"""Do away with calls and jumps, for a language that has none. A valid source kernel stays one."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

from tilefuzz.ir.build import Names, all_of, store
from tilefuzz.ir.control import jumps, variable
from tilefuzz.ir.expressions import TRUE, Const, Expr, Load, Select
from tilefuzz.ir.statements import (
    Body,
    Break,
    Call,
    Continue,
    For,
    If,
    Jump,
    Kernel,
    Let,
    Stmt,
    Store,
    While,
)
from tilefuzz.ir.walk import buffers_read
from tilefuzz.transforms.bodies import (
    Replacement,
    contains,
    guarded,
    rewrite_statements,
    unused_names,
    with_unique_names,
)
from tilefuzz.transforms.intervals import Interval, interval_of
from tilefuzz.transforms.loops import bound_once

# A loop of at most so many trips keeps its kind, and idles through those that follow a `break`.
MOST_IDLE_TRIPS = 16
# By the kind of jump, the flag that is true until one is taken.
Flags = Mapping[type[Jump], Load]


def inline_calls(kernel: Kernel) -> Kernel:
    """Put the body of each call in its place."""
    if not contains(kernel.body, lambda stmt: isinstance(stmt, Call)):
        return kernel
    body = with_unique_names(kernel).body
    return replace(kernel, body=rewrite_statements(body, lambda s: s.body if isinstance(s, Call) else s))


def lower_jumps(kernel: Kernel) -> Kernel:
    """Turn `break` and `continue` into branches and flags. A `for` loop that breaks may become a `while`."""
    if not contains(kernel.body, lambda stmt: isinstance(stmt, Jump)):
        return kernel
    kernel = with_unique_names(kernel)
    return replace(kernel, body=rewrite_statements(kernel.body, partial(lower_loop, unused_names(kernel))))


def with_test_inside(loop: While, running: Load) -> While:
    """Move a loop's condition to the top of its body. The flag `running` has to be true at the start."""
    return While(running, (store(running, loop.condition), If(running, loop.body)))


def lower_loop(names: Names, loop: Stmt) -> Replacement:
    if not isinstance(loop, For | While) or not (kinds := jumps(loop.body)):
        return loop
    running, before = variable(names.fresh("running"), TRUE)
    active, first = variable(names.fresh("active"), TRUE)
    body = without_jumps(loop.body, {Break: running, Continue: active})
    if active.buffer in buffers_read(body):
        body = (*first, *body)
    else:
        body = rewrite_statements(
            body, lambda s: () if isinstance(s, Store) and s.buffer == active.buffer else s
        )
    if Break not in kinds:
        return replace(loop, body=body)
    if isinstance(loop, While):
        return (*before, with_test_inside(replace(loop, body=body), running))
    if is_short(loop):
        return (*before, replace(loop, body=guarded([running], body)))
    return (*before, *as_while(replace(loop, body=body), running, names))


def without_jumps(body: Body, flags: Flags) -> Body:
    """Let each jump clear its flag, and run what follows it only while the flag is set."""
    for at, stmt in enumerate(body):
        if isinstance(stmt, Jump):
            return (*body[:at], store(flags[type(stmt)], False))
        if isinstance(stmt, If) and (kinds := jumps((stmt,))):
            then, otherwise, rest = stmt.then, stmt.otherwise, body[at + 1 :]
            if then and isinstance(then[-1], Jump):
                otherwise, rest = (*otherwise, *rest), ()
            elif otherwise and isinstance(otherwise[-1], Jump):
                then, rest = (*then, *rest), ()
            branch = replace(stmt, then=without_jumps(then, flags), otherwise=without_jumps(otherwise, flags))
            goes_on = all_of(flag for kind, flag in flags.items() if kind in kinds)
            return (*body[:at], branch, *(guarded([goes_on], without_jumps(rest, flags)) if rest else ()))
    return body


def is_short(loop: For) -> bool:
    bounds = [int(bound.value) for bound in (loop.start, loop.stop, loop.step) if isinstance(bound, Const)]
    return len(bounds) == 3 and not range(*bounds)[MOST_IDLE_TRIPS:]


def as_while(loop: For, running: Load, names: Names) -> Body:
    """Write an ordered loop with a counter of its own, so that it ends as soon as `running` is false."""
    counter, first = variable(names.fresh(f"{loop.var.name}_next"), loop.start)
    stop_binding, stop = bound_once(loop.stop, f"{loop.var.name}_stop", names)
    step_binding, step = bound_once(loop.step, f"{loop.var.name}_step", names)

    def by_direction(up: Expr, down: Expr) -> Expr:
        if isinstance(step, Const):
            return up if step.value > 0 else down
        return Select(step > 0, up, down, lazy=True)

    at, following = loop.var, loop.var + step
    is_unit = interval_of(step, {}).magnitude == 1
    if not (is_unit or (interval_of(stop, {}) + interval_of(step, {})).within(Interval.of_type(at.dtype))):
        # The step past the end could overflow, and so could either way to foresee it, taken alone.
        up = Select(at < 0, following < stop, step < stop - at, lazy=True)
        down = Select(at < 0, step > stop - at, following > stop, lazy=True)
        following = Select(by_direction(up, down), following, stop, lazy=True)
    body = (Let(at, counter), store(counter, following), *loop.body)
    condition = running & by_direction(counter < stop, counter > stop)
    return (*first, *stop_binding, *step_binding, While(condition, body))
