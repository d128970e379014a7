"""Find the mutable scalars, which `T.alloc_var` can hold."""

from collections import Counter

from tilefuzz.ir.expressions import Buffer, Load, PaddedLoad, Var
from tilefuzz.ir.statements import ORDERED_LOOPS, Alloc, Atomic, Body, Call, For, Store, Write
from tilefuzz.ir.traits import bodies
from tilefuzz.ir.walk import buffers_written, find, walk
from tilefuzz.transforms.tile_elements import ZERO


def variables(body: Body) -> set[Buffer]:
    """Give the local buffers of one element that only plain loads and stores touch, at the constant 0."""
    allocated = {alloc.buffer for alloc in find(body, Alloc) if alloc.buffer.scope == "local"}
    others = {
        node.buffer
        for node in walk(body)
        if isinstance(node, Load | PaddedLoad | Write)
        and not (isinstance(node, Load | Store) and node.indices == (ZERO,))
    }
    return {buffer for buffer in allocated - others if buffer.shape == (1,) and not buffer.dtype.is_packed}


def replicable(scalars: set[Buffer], body: Body) -> set[Buffer]:
    """Give the variables whose stores every thread can run alike.

    One thread alone runs an iteration of an independent loop, and gets the old value of an atomic.
    """
    independent = tuple(loop for loop in find(body, For) if loop.kind not in ORDERED_LOOPS)
    olds = {atomic.old for atomic in find(body, Atomic)}
    fetched = {store.buffer for store in find(body, Store) if not olds.isdisjoint(find(store, Var))}
    return scalars - buffers_written(independent) - fetched


def first_stores(body: Body, scalars: set[Buffer]) -> list[Store]:
    """Give the stores that can declare their variables: all other uses follow them in their own body."""
    uses, found = Counter(find(body, Buffer)), []

    def visit(own: Body) -> None:
        for position, stmt in enumerate(own):
            if isinstance(stmt, Store) and stmt.buffer in scalars:
                if find(own[position + 1 :], Buffer).count(stmt.buffer) == uses[stmt.buffer] - 1:
                    found.append(stmt)
            # A macro gets all its variables from its caller.
            elif not isinstance(stmt, Call):
                for inner in bodies(stmt):
                    visit(inner)

    visit(body)
    return found
