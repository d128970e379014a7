"""A buffer that tile operations touch. It keeps in arrays what `Storage` keeps in tables."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tilefuzz.oracles.arithmetic import ANY_ZERO, Poison, Value
from tilefuzz.oracles.independence import ATOMIC_MODES, PRIVATE_TO, READ, Iterations, IterationVector, owner
from tilefuzz.oracles.inexact import values as inexact
from tilefuzz.oracles.inexact.values import Inexact
from tilefuzz.oracles.memory import Mask, Storage
from tilefuzz.oracles.tiles.sums import exact_sum, terms
from tilefuzz.oracles.tiles.values import Array, Tile, carrier
from tilefuzz.oracles.violations import ViolationError

# Iterations may share an element while all their accesses have one of these modes. 0 is no access yet.
SHAREABLE = {mode: code for code, mode in enumerate((READ, *ATOMIC_MODES), start=1)}
EXCLUSIVE = len(SHAREABLE) + 1


@dataclass(slots=True)
class Uses:
    """What the iterations of one `grid` loop have done to each element. They run one after another."""

    first: Array
    modes: Array

    def conflicts(self, indices: Array, who: int, mode: str) -> Array:
        """Record an access, and give the elements that it must not share with another iteration, but does."""
        code, old = SHAREABLE.get(mode, EXCLUSIVE), self.modes[indices]
        first = self.first[indices] = np.where(old == 0, who, self.first[indices])
        new = self.modes[indices] = np.where((old == 0) | (old == code), code, EXCLUSIVE)
        return np.asarray(indices[(first != who) & (new == EXCLUSIVE)])


class ArrayStorage(Storage):
    def __post_init__(self) -> None:
        super().__post_init__()
        size = self.buffer.size
        self.values = np.zeros(size, carrier(self.buffer.dtype))
        self.is_read, self.is_written, self.any_zero = np.zeros((3, size), np.bool_)
        self.has_initial_values = False
        # Those of a `Tile`, from the first sum that is stored on.
        self.weight: Array | None = None
        self.unit, self.count = 0.0, 1
        self.inexact: Inexact | None = None

    def fill(self, values: NDArray[Any]) -> None:
        self.values, self.has_initial_values = values.astype(self.values.dtype), True

    def final_values(self, initial: NDArray[Any]) -> NDArray[Any]:
        values = np.array(initial)
        values[self.is_written] = self.values[self.is_written].astype(values.dtype)
        return values

    def intervals(self) -> Inexact | None:
        return self.inexact if self.inexact and (self.inexact.low < self.inexact.high).any() else None

    def masks(self) -> tuple[Mask, Mask, Mask]:
        return self.is_read | super().masks()[0], self.is_written, self.any_zero

    def peek(self, index: int) -> Value | None:
        if not (self.has_initial_values or self.is_written[index]):
            return None
        if self.inexact and self.inexact.low[index] < self.inexact.high[index]:
            return self.inexact.moved(lambda plane: np.asarray(plane[index]))
        return ANY_ZERO if self.any_zero[index] else self.values.item(index)

    def store(self, index: int, value: Value, iteration: IterationVector, mode: str) -> None:
        super().store(index, value, iteration, mode)
        self.written.clear()
        assert not isinstance(value, Poison)
        indices, tile = np.array([index]), Tile.of(value, self.buffer.dtype).moved(np.ravel)
        if mode == "atomic_add" and tile.inexact and not (old := self._stored(indices)).inexact:
            tile = Tile.within(inexact.among(tile.inexact, terms(old)[0], old.count, self.buffer.dtype))
        elif mode == "atomic_add" and self.buffer.dtype.is_float and not tile.inexact:
            # It may come before or after the atomics of tiles, so it joins their sum.
            old = self._stored(indices)
            (weight, unit), (added, added_unit) = terms(old), terms(Tile(tile.values - old.values))
            tile = exact_sum(
                mode, tile.values, weight + added, min(unit, added_unit), old.count + 1, self.buffer.dtype
            )
        self.values[indices], self.is_written[index], self.any_zero[index] = (
            tile.values,
            True,
            value is ANY_ZERO,
        )
        self._weigh(indices, tile)

    def touch(self, index: int, iteration: IterationVector, mode: str) -> None:
        own = iteration[self.depth :]
        self._touch_all(np.array([index]), tuple(each for each in own if each[0].kind == "grid"), mode)
        others = tuple(each for each in own if each[0].kind != "grid")
        super().touch(index, iteration[: self.depth] + others, mode)

    def _touch_all(self, indices: Array, grids: IterationVector, mode: str) -> None:
        for iterations, who in grids:
            assert isinstance(who, int)
            if iterations.is_checked:
                uses = self._uses(iterations)
                for index in uses.conflicts(
                    indices - indices % 2 if self.shares_bytes else indices, who, mode
                )[:1].tolist():
                    raise self.race(iterations, index, uses.first.item(index), who)

    def _uses(self, iterations: Iterations) -> Uses:
        if self.address not in iterations.tile_uses:
            size = self.buffer.size
            iterations.tile_uses[self.address] = Uses(np.zeros(size, np.int64), np.zeros(size, np.int8))
        uses: Uses = iterations.tile_uses[self.address]
        return uses

    def load_tile(self, indices: Array, iteration: IterationVector, mode: str = READ) -> Tile:
        """Read the elements at these flat indices, in their shape."""
        flat = indices.ravel()
        self._touch_all(flat, iteration[self.depth :], mode)
        self.is_read[flat] = True
        doubtful = [] if self.has_initial_values else flat[~self.is_written[flat]][:1].tolist()
        if self.owners or self.rounded or self.chains:
            doubtful += [
                i for i in flat.tolist() if i in self.owners or i in self.rounded or i in self.chains
            ]
        for index in doubtful:
            self.load(index, iteration, mode)
        return self._stored(indices)

    def _stored(self, indices: Array) -> Tile:
        stored = Tile(
            self.values,
            self.any_zero if self.buffer.dtype.is_float else None,
            self.weight,
            self.unit,
            self.count,
            self.inexact,
        )
        return stored.moved(lambda plane: np.asarray(plane[indices]))

    def store_tile(self, indices: Array, tile: Tile, iteration: IterationVector, mode: str) -> None:
        """Write a tile of one axis to as many flat indices."""
        self._touch_all(indices, iteration[self.depth :], mode)
        self.values[indices], self.any_zero[indices], self.is_written[indices] = tile.values, tile.zeros, True
        self._weigh(indices, tile)
        own = owner(iteration[self.depth :], self.buffer.scope) if self.buffer.scope in PRIVATE_TO else ()
        if own or self.owners or self.rounded or self.chains:
            for index in indices.tolist():
                self.rounded.discard(index)
                self.chains.pop(index, None)
                self.owners.pop(index, None)
            self.owners.update(dict.fromkeys(indices.tolist() if own else (), own))

    def _weigh(self, indices: Array, tile: Tile) -> None:
        if len(indices) == self.buffer.size:
            self.weight, self.count, self.inexact = None, 1, None
        if tile.inexact and not self.inexact:
            self.inexact = Inexact(*np.zeros((4, self.buffer.size)))
        for position, plane in enumerate(self.inexact.planes if self.inexact else ()):
            plane[indices] = tile.inexact.planes[position] if tile.inexact else 0
        self.count = max(self.count, tile.count)
        if tile.weight is None and self.weight is None:
            return
        if self.weight is None:
            others = np.nan_to_num(self.values, posinf=0, neginf=0)
            others[indices] = 0
            self.weight, self.unit = terms(Tile(others)) if others.any() else (others, math.inf)
        weight, unit = terms(tile)
        self.weight[indices], self.unit = weight, min(self.unit, unit)


def require_distinct(storage: Storage, indices: Array, what: str) -> None:
    ordered = np.sort(indices)
    for index in ordered[1:][ordered[1:] == ordered[:-1]][:1].tolist():
        raise ViolationError(f"two elements of {what} go to {storage.describe(index)}")
