"""Count the trips of loops, and rewrite their bounds into forms that more languages have."""

from dataclasses import replace

from tilefuzz.ir.build import Names, convert, loop, maximum
from tilefuzz.ir.expressions import Const, Expr, Var
from tilefuzz.ir.statements import Body, For, Stmt
from tilefuzz.ir.walk import buffers_read, buffers_written, substitute
from tilefuzz.transforms.loops import bound_once


def trip_count(start: int, stop: int, step: int) -> int:
    """Give the length of a range. `len` would overflow on the longest."""
    return max(-((start - stop) // step), 0)


def constant_trips(nest: For) -> int | None:
    """Count the trips of a loop, if its bounds are literals."""
    match nest.start, nest.stop, nest.step:
        case Const(start), Const(stop), Const(step) if step:
            return trip_count(int(start), int(stop), int(step))
    return None


def perfect_nest(outer: For, kinds: tuple[str, ...]) -> list[For]:
    """List `outer`, and the loops of these kinds that are each the whole body of the one before."""
    match outer.body:
        case (For(kind=kind) as inner,) if kind in kinds:
            return [outer, *perfect_nest(inner, kinds)]
    return [outer]


def with_invariant_bounds(old: For, names: Names) -> tuple[Body, For]:
    """Bind the bounds that read what the body writes, and return the bindings and the loop that uses them."""
    written = buffers_written(old.body)
    bindings: list[Stmt] = []

    def once(bound: Expr) -> Expr:
        if written.isdisjoint(buffers_read(bound)):
            return bound
        binding, variable = bound_once(bound, "end", names)
        bindings.extend(binding)
        return variable

    new = replace(old, start=once(old.start), stop=once(old.stop), step=once(old.step))
    return tuple(bindings), new


def counts_from_zero(nest: For) -> bool:
    return (nest.start, nest.step) == (nest.var.like(0), nest.var.like(1))


def range_arguments(nest: For) -> list[Expr]:
    """Give a loop's bounds as Python's `range` takes them, without those that have their default value."""
    if nest.step != nest.var.like(1):
        return [nest.start, nest.stop, nest.step]
    return [nest.stop] if counts_from_zero(nest) else [nest.start, nest.stop]


def counted(old: For, counter: Var) -> For:
    """Restate a loop so that `counter` counts its trips. The body must not write what the bounds read."""
    trips = constant_trips(old)
    extent = maximum(-((old.start - old.stop) // old.step), 0) if trips is None else trips
    value = convert(counter, old.var.dtype)
    value = value if old.step == old.var.like(1) else value * old.step
    value = value if old.start == old.var.like(0) else value + old.start
    return loop(counter, extent, substitute(old.body, {old.var: value}), old.kind)
