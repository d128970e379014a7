"""Passes that make calls, mutable scalars, loops, jumps and warp operations plainer."""

from collections.abc import Iterator
from dataclasses import replace

from tilefuzz.harness.reduce.edits import Replacement, edited
from tilefuzz.ir.build import Names, convert, loop
from tilefuzz.ir.case import Case
from tilefuzz.ir.control import persistent_turns
from tilefuzz.ir.expressions import Binary, Buffer, Compare, Const, Expr, Load, Var
from tilefuzz.ir.statements import WARP, Alloc, Break, Continue, For, Let, Store, WarpOp, While
from tilefuzz.ir.walk import N, Node, buffers_read, find, names, rewrite
from tilefuzz.transforms.folding import fold
from tilefuzz.transforms.lower_control import inline_calls

# Few faults of a loop need more trips.
TRIES_OF_TRIPS = (2, 4)


def drop_calls(case: Case) -> Iterator[Case]:
    """Inline all calls at once. Unlike unwrapping one, that also renames what would clash."""
    yield replace(case, kernel=inline_calls(case.kernel))


def inline_variables(case: Case) -> Iterator[Case]:
    """Replace a mutable scalar, wherever it is read, by one of the values that it is given."""
    stores = find(case.kernel, Store)
    for alloc in find(case.kernel, Alloc):
        if is_variable(alloc.buffer):
            for value in dict.fromkeys(store.value for store in stores if store.buffer == alloc.buffer):
                if alloc.buffer not in buffers_read(value):
                    yield replace(case, kernel=with_fixed_value(case.kernel, alloc.buffer, value))


def is_variable(buffer: Buffer) -> bool:
    return buffer.shape == (1,) and buffer.scope == "local"


def with_fixed_value(code: N, variable: Buffer, value: Expr) -> N:
    def edit(node: Node) -> Replacement:
        if isinstance(node, Alloc | Store | Load) and node.buffer == variable:
            return value if isinstance(node, Load) else ()
        return node

    return rewrite(code, edit)


def restore_loops(case: Case) -> Iterator[Case]:
    """Turn a persistent loop, or a `while` loop that counts, into the `for` loop with the same iterations."""
    stores, name = find(case.kernel, Store), Names(names(case.kernel)).fresh("trip")

    def edit(node: Node) -> Iterator[Replacement]:
        if isinstance(node, For) and (turns := persistent_turns(node)):
            yield loop(turns.var, turns.stop, (*node.body[:-1], *turns.body), node.kind)
        elif isinstance(node, While):
            for advance in dict.fromkeys(find(node.body, Store)):
                first = next(store.value for store in stores if store.buffer == advance.buffer)
                yield from counted_loops(node, advance, first, name)

    return edited(case, edit)


def counted_loops(old: While, advance: Store, first: Expr, name: str) -> Iterator[For]:
    """If a store steps a counter, run from its first value to each bound that the loop compares it with."""
    counter = Load(advance.buffer, advance.indices)
    match advance.value:
        case Binary("+" | "-" as op, left, Const(distance)) if left == counter and is_variable(
            advance.buffer
        ):
            var, step = Var(name, counter.dtype), counter.like(distance if op == "+" else -distance)
        case _:
            return
    start = fold(first + step) if old.body[0] == advance else first
    body = with_fixed_value(old.body, advance.buffer, var)
    for stop in dict.fromkeys(
        test.right for test in find(old, Compare) if test.left in (counter, advance.value)
    ):
        yield For(var, start, stop, step, "range", body)


def plain_control(case: Case) -> Iterator[Case]:
    """Try a `for` loop, a `break`, a binding or a plain shuffle in the place of what is less plain."""
    counter = Var(Names(names(case.kernel)).fresh("trip"))

    def edit(node: Node) -> Iterator[Replacement]:
        if isinstance(node, While):
            yield from (loop(counter, trips, node.body) for trips in TRIES_OF_TRIPS)
        elif isinstance(node, Continue):
            yield Break()
        elif isinstance(node, WarpOp):
            yield Let(node.result, convert(node.value, node.result.dtype))
            if node.lane is not None:
                yield from (replace(node, op="shuffle"), replace(node, width=WARP))
                yield WarpOp("shuffle", node.result, node.value, Const(0))

    return edited(case, edit)
