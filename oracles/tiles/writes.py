"""What the stores and the atomics of tiles do."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from tilefuzz.ir.expressions import TRUE, Cast, Slice
from tilefuzz.ir.shapes import shape_of
from tilefuzz.ir.statements import ATOMIC_OPERATORS, Atomic, ClippedStore, Store
from tilefuzz.oracles.independence import WRITE, atomic_mode
from tilefuzz.oracles.inexact import values as inexact
from tilefuzz.oracles.machine import Thread
from tilefuzz.oracles.tiles import sums, values
from tilefuzz.oracles.tiles.evaluator import region, tile_meaning
from tilefuzz.oracles.tiles.memory import require_distinct
from tilefuzz.oracles.tiles.values import UFUNCS, Array, Tile


def tile_store(store: Store | ClippedStore) -> Callable[[Thread], None]:
    buffer, where = store.buffer, store.where if isinstance(store, ClippedStore) else TRUE
    locate = region(buffer, store.indices, where, clips=isinstance(store, ClippedStore))
    # The one place where a cast may round.
    unrounded = (
        store.value.value if buffer.scope == "param" and isinstance(store.value, Cast) else store.value
    )
    value_of, source = tile_meaning(unrounded), unrounded.dtype
    scatters = any(shape_of(index) and not isinstance(index, Slice) for index in store.indices)

    def run(thread: Thread) -> None:
        found, before = locate(thread), value_of(thread)
        after, indices = values.cast(before, source, buffer.dtype), found.picked(found.indices)
        if scatters:
            require_distinct(found.storage, indices, "a store")
        found.storage.store_tile(indices, after.moved(found.picked), thread.iteration, WRITE)
        if source is not buffer.dtype:
            if values.could_flush(before.values, source, buffer.dtype):
                thread.note_subnormal()
            found.storage.rounded.update(indices[found.picked(values.rounds(before, after))].tolist())
            # An inexact value is never too large, and its NaN compares as false.
            too_large = found.picked(np.abs(before.values.astype(np.float64)) > buffer.dtype.max)
            thread.machine.saturated |= buffer.dtype.saturates and bool(too_large.any())

    return run


def tile_atomic(stmt: Atomic) -> Callable[[Thread], None]:
    locate, value_of = region(stmt.buffer, stmt.indices, stmt.where, stmt.clips), tile_meaning(stmt.value)
    expected_of = None if stmt.expected is None else tile_meaning(stmt.expected)
    mode = atomic_mode(stmt)

    def run(thread: Thread) -> None:
        found = locate(thread)
        storage, indices = found.storage, found.picked(found.indices)
        value = value_of(thread).moved(found.picked)
        expected = None if expected_of is None else found.picked(expected_of(thread).values)
        if mode == WRITE:
            require_distinct(storage, indices, f"an atomic_{stmt.op} whose order matters")
        old = storage.load_tile(indices, thread.iteration, mode)
        if stmt.op in ATOMIC_OPERATORS and indices.size:
            indices, first, slots = np.unique(indices, return_index=True, return_inverse=True)
            value = _combined(stmt, old.moved(lambda plane: plane[first]), value, slots)
        elif expected is not None:
            value = values.select(Tile(old.values == expected), value, old)
        storage.store_tile(indices, value, thread.iteration, mode)
        if stmt.old is not None:
            given = found.placed(old, Tile.of(0, stmt.old.dtype))
            thread.variables[stmt.old.name] = given if stmt.old.shape else given.number

    return run


def _combined(stmt: Atomic, old: Tile, updates: Tile, slots: Array) -> Tile:
    """Apply each update to the element of `old` that its slot names."""
    name, op, dtype, count = (
        f"atomic_{stmt.op}",
        ATOMIC_OPERATORS[stmt.op],
        stmt.buffer.dtype,
        len(old.values),
    )

    def total(terms: Array) -> Array:
        result = np.array(terms[:count])
        UFUNCS[op].at(result, slots, terms[count:])
        return result

    both = values.joined(lambda *planes: np.concatenate(planes), (old, updates))
    if op != "+":
        return sums.picked(name, both, dtype, total)
    if both.inexact:
        parts = old.intervals(name, dtype, is_term=True), updates.intervals(name, dtype)
        return Tile.within(
            inexact.total(inexact.merged(lambda *planes: np.concatenate(planes), parts), total, dtype)
        )
    values.require_normal(name, both, dtype)
    if dtype.is_float:
        (old_weight, old_unit), (weight, unit) = sums.terms(old), sums.terms(Tile(updates.values))
        both = Tile(both.values, None, np.concatenate([old_weight, weight]), min(old_unit, unit))
        most = old.count + int(np.bincount(slots).max())
        return replace(sums.gathered(name, both, dtype, total), count=most)
    return sums.gathered(name, both, dtype, total)
