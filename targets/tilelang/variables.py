"""Find the mutable scalars, which `T.alloc_var` can hold."""

from tilefuzz.ir.expressions import Buffer, Load, PaddedLoad, Var
from tilefuzz.ir.statements import ORDERED_LOOPS, Alloc, Atomic, Body, For, Store, Write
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
