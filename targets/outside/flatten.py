"""Rewrite what the tile languages lack: blocks, names that recur, and loops that do not count from 0."""

from dataclasses import replace

from tilefuzz.ir.build import Names, all_of, convert, loop, maximum
from tilefuzz.ir.dtypes import I32
from tilefuzz.ir.expressions import TRUE, Buffer, Const, Expr, Load, Var
from tilefuzz.ir.statements import ORDERED_LOOPS, Block, Body, For, If, Let, Stmt, Store
from tilefuzz.ir.walk import Node, declared, find, map_children, rewrite, substitute


def flatten(body: Body, names: Names) -> Body:
    """The same program without blocks. Each name is declared once, as every buffer moves to the top."""
    return rewrite(
        without_blocks(body, names), lambda node: _plain_loop(node, names) if isinstance(node, For) else node
    )


def without_blocks(body: Body, names: Names) -> Body:
    """Turn blocks into bindings and branches, and declare each name once. Loops stay as they are."""
    return rewrite(_renamed(body, names), lambda node: _unblocked(node) if isinstance(node, Block) else node)


def constant_trips(nest: For) -> int | None:
    """How often a loop runs, if its bounds are literals. `len` would overflow on the longest ranges."""
    match nest.start, nest.stop, nest.step:
        case Const(start), Const(stop), Const(step) if step:
            return max(-int((start - stop) // step), 0)
    return None


def perfect_nest(outer: For, kinds: tuple[str, ...]) -> list[For]:
    """`outer`, and the loops of these kinds that are each the whole body of the one before."""
    match outer.body:
        case (For(kind=kind) as inner,) if kind in kinds:
            return [outer, *perfect_nest(inner, kinds)]
    return [outer]


def _renamed(body: Body, names: Names) -> Body:
    current: dict[Var | Buffer, Var | Buffer] = {}
    seen: set[str] = set()

    def visit(node: Node) -> Node:
        if isinstance(node, Var | Buffer):
            return current.get(node, node)
        if (named := declared(node)) is not None:
            current[named] = replace(named, name=names.fresh(named.name)) if named.name in seen else named
            seen.add(named.name)
        return map_children(node, visit)

    return map_children(body, visit)


def _unblocked(block: Block) -> Body:
    body: Body = tuple(Let(axis.var, axis.value) for axis in block.axes)
    if block.init:
        first = all_of(axis.var.equals(0) for axis in block.axes if axis.kind == "reduce")
        body += block.init if first == TRUE else (If(first, block.init),)
    body += block.body
    return body if block.where == TRUE else (If(block.where, body),)


def bound_once(old: For, names: Names) -> tuple[Body, For]:
    """Bind the bounds that read what the body writes, and return the bindings and the loop that uses them."""
    written = {store.buffer for store in find(old.body, Store)}
    bindings: list[Stmt] = []

    def once(bound: Expr) -> Expr:
        if written.isdisjoint(load.buffer for load in find(bound, Load)):
            return bound
        bindings.append(Let(variable := Var(names.fresh("end"), bound.dtype), bound))
        return variable

    new = replace(old, start=once(old.start), stop=once(old.stop), step=once(old.step))
    return tuple(bindings), new


def counts_from_zero(nest: For) -> bool:
    return (nest.start, nest.step) == (nest.var.like(0), nest.var.like(1))


def counted(old: For, counter: Var) -> For:
    """Restate a loop so that `counter` counts its trips. The body must not write what the bounds read."""
    trips = constant_trips(old)
    extent = maximum(-((old.start - old.stop) // old.step), 0) if trips is None else trips
    value = convert(counter, old.var.dtype)
    value = value if old.step == old.var.like(1) else value * old.step
    value = value if old.start == old.var.like(0) else value + old.start
    return loop(counter, extent, substitute(old.body, {old.var: value}), old.kind)


def _plain_loop(old: For, names: Names) -> Body:
    """An ordered loop may have a start and a constant step. The other loops get an extent alone."""
    bindings, new = bound_once(old, names)
    # A constant extent is written as a Python integer, which is an int32.
    dtype = new.var.dtype if constant_trips(new) is None else I32
    counts = counts_from_zero(new) and dtype is new.var.dtype
    if counts or (new.kind in ORDERED_LOOPS and isinstance(new.step, Const)):
        return (*bindings, new)
    return (*bindings, counted(new, Var(names.fresh(new.var.name), dtype)))
