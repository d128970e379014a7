"""Passes that make calls, mutable scalars, while loops, jumps and warp operations plainer."""

from collections.abc import Iterator
from dataclasses import replace

from tilefuzz.harness.reduce.edits import Replacement, edited
from tilefuzz.ir.build import Names, convert, loop
from tilefuzz.ir.case import Case
from tilefuzz.ir.expressions import Buffer, Const, Expr, Load, Var
from tilefuzz.ir.statements import WARP, Alloc, Break, Continue, Kernel, Let, Store, WarpOp, While
from tilefuzz.ir.walk import Node, buffers_read, find, names, rewrite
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
        if alloc.buffer.shape == (1,) and alloc.buffer.scope == "local":
            for value in dict.fromkeys(store.value for store in stores if store.buffer == alloc.buffer):
                if alloc.buffer not in buffers_read(value):
                    yield replace(case, kernel=with_fixed_value(case.kernel, alloc.buffer, value))


def with_fixed_value(kernel: Kernel, variable: Buffer, value: Expr) -> Kernel:
    def edit(node: Node) -> Replacement:
        if isinstance(node, Alloc | Store | Load) and node.buffer == variable:
            return value if isinstance(node, Load) else ()
        return node

    return rewrite(kernel, edit)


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
