"""The state of the threads that run together: their registers, their memory, and which are active."""

from collections.abc import Callable, Container, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Protocol, TypeVar, cast

import numpy as np

from tilefuzz.devices.emulator.clocks import Clocks
from tilefuzz.devices.emulator.faults import UndefinedUseError, unsupported
from tilefuzz.devices.emulator.history import History
from tilefuzz.devices.emulator.memory import Memory, Region
from tilefuzz.devices.emulator.operation import Bits
from tilefuzz.devices.emulator.shape import WARP, Shape

Unit = TypeVar("Unit")


class Progress(Protocol):
    def __call__(self, done_blocks: int, all_blocks: int, /) -> None: ...


@dataclass(frozen=True)
class Host:
    """Where a kernel's progress and its `printf` go."""

    progress: Progress | None = None
    output: Callable[[str], object] | None = None


class Offers(NamedTuple):
    """The lanes that take part in an exchange, and their values."""

    present: Bits
    values: Bits
    poison: Bits | None


class Everything:
    def __contains__(self, _: object) -> bool:
        return True


class Lanes:
    """A wave of whole CUDA blocks, one lane per thread.

    Arithmetic is done on every lane, active or not. Only the registers in `kept`, which waiting lanes
    will read later, have to keep their old values in those lanes. `poison` omits the clean registers.
    """

    def __init__(
        self, shape: Shape, blocks: range, memory: Memory, parameters: Mapping[str, Bits], history: History
    ) -> None:
        self.shape, self.blocks, self.parameters, self.history = shape, blocks, parameters, history
        self.host = Host()
        self.size = len(blocks) * shape.threads
        self.all = np.arange(self.size)
        self.first = blocks.start * shape.threads
        self.block = np.arange(len(blocks)).repeat(shape.threads)
        self.thread = self.all - self.block * shape.threads
        self.run = (self.block + blocks.start) // shape.blocks
        self.owners = dict.fromkeys(("global", "const", "param"), self.run)
        self.owners |= {"shared": self.block, "local": self.all}
        self.regions: dict[int, Region] = dict(memory.regions)
        self.values: dict[str, Bits] = {}
        self.poison: dict[str, Bits] = {}
        self.kept: Container[str] = frozenset()
        self.can_race = True
        self.clocks = Clocks(blocks, shape.warps, history)
        # An instruction that may be waiting for another thread, and a function that tells for what.
        self.stall: tuple[str, Callable[[int], str]] | None = None
        self.polls_global_memory = False
        # For an exchange whose lanes have met others elsewhere, by its identity, what they all brought.
        self.meetings: dict[int, Offers] = {}
        self.cycles = 0
        self._units: dict[Callable[[Lanes], Any], Any] = {}
        self.activate(np.ones(self.size, bool))

    def unit(self, make: Callable[["Lanes"], Unit]) -> Unit:
        """Give the state that some group of instructions keeps for the wave, which is made on first use."""
        if make not in self._units:
            self._units[make] = make(self)
        return cast("Unit", self._units[make])

    def activate(self, mask: Bits) -> None:
        self.mask = mask
        self.active = mask.nonzero()[0]
        self.everyone = len(self.active) == self.size
        self._active_threads: Bits | None = None
        self._active_warps: Bits | None = None
        self._whole: dict[int, bool] = {}
        self._row_starts: dict[Region, Bits] = {}

    @cached_property
    def lane(self) -> Bits:
        """Each thread's place in its warp."""
        return self.thread & WARP - 1

    @cached_property
    def warp(self) -> Bits:
        """Each thread's warp, counted over the wave."""
        warps: Bits = self.block * self.shape.warps + self.thread // WARP
        return warps

    def warps_with(self, mask: Bits) -> Bits:
        """Flag the warps that have any of these lanes."""
        flags = np.zeros(len(self.blocks) * self.shape.warps, bool)
        if self.shape.threads % WARP:
            flags[self.warp[mask]] = True
            return flags
        return np.not_equal(np.packbits(mask).view(np.uint32), 0, out=flags)

    def active_warps(self) -> Bits:
        if self._active_warps is None:
            self._active_warps = self.warps_with(self.mask)
        return self._active_warps

    def is_whole(self, team: int) -> bool:
        """Tell whether the active lanes are whole warps, or whole warpgroups."""
        if team not in self._whole:
            teams = self.mask.reshape(-1, team) if self.shape.threads % team == 0 else self._padded(team)
            self._whole[team] = np.count_nonzero(teams.any(axis=1)) * team == len(self.active)
        return self._whole[team]

    def _padded(self, team: int) -> Bits:
        by_block = self.mask.reshape(len(self.blocks), -1)
        return np.pad(by_block, ((0, 0), (0, -self.shape.threads % team))).reshape(-1, team)

    def teams(self, team: int, instruction: str) -> Bits:
        """Give the active lanes, with a row for each warp or warpgroup."""
        if not self.is_whole(team):
            raise unsupported(f"an instruction for {team} threads that fewer execute", instruction)
        return self.active.reshape(-1, team)

    def row_starts(self, region: Region) -> Bits:
        """Find where each active lane's copy of the region begins."""
        if (starts := self._row_starts.get(region)) is None:
            starts = self._row_starts[region] = self.gather(self.owners[region.space]) * region.stride
        return starts

    def threads_of(self, lanes: Bits | None) -> Bits:
        """Give the numbers that some lanes, or else the active ones, have in the whole launch."""
        if lanes is not None:
            return np.add(lanes, self.first, dtype=np.int32)
        if self._active_threads is None:
            self._active_threads = self.threads_of(self.active)
        return self._active_threads

    def gather(self, array: Bits) -> Bits:
        """Pick out the elements of the active lanes."""
        return array if self.everyone else array[self.active]

    def scatter(self, array: Bits) -> Bits:
        """Spread an element for each active lane over all the lanes."""
        if self.everyone:
            return array
        full = np.zeros(self.size, array.dtype)
        full[self.active] = array
        return full

    def assign(self, name: str, value: Bits, poison: Bits | None = None) -> None:
        if name in self.kept and name in self.values:
            value = np.where(self.mask, value, self.values[name])
            if poison is not None or name in self.poison:
                new = np.zeros_like(value) if poison is None else poison
                poison = np.where(self.mask, new, self.poison_of(name))
        self.values[name] = value
        if poison is not None and np.count_nonzero(poison):
            self.poison[name] = poison
        else:
            self.poison.pop(name, None)

    def stacked(self, names: Iterable[str], axis: int = 0) -> tuple[Bits, Bits | None]:
        """Give the active lanes of some registers as one array, and its poison if there is any."""
        values = np.stack([self.gather(self.values[name]) for name in names], axis)
        if self.poison.keys().isdisjoint(names):
            return values, None
        poison = np.stack([self.gather(self.poison_of(name)) for name in names], axis)
        return values, poison if poison.any() else None

    def assign_rows(self, names: Iterable[str], values: Bits, poison: Bits | None) -> None:
        """Set each register's active lanes from a row."""
        values = np.ascontiguousarray(values)
        for row, name in enumerate(names):
            spoilt = None if poison is None else self.scatter(np.ascontiguousarray(poison[row]))
            self.assign(name, self.scatter(values[row]), spoilt)

    def poison_of(self, name: str) -> Bits:
        return self.poison[name] if name in self.poison else np.zeros(self.size, self.values[name].dtype)

    def defined(self, name: str, use: str, instruction: str, among: Bits | bool = True) -> Bits:
        """Give a register's value, for a use that no poison may reach in the active lanes, or some."""
        if name in self.poison and len(spoilt := (self.gather(self.poison[name]) * among).nonzero()[0]):
            raise UndefinedUseError(use, self.who(spoilt[0]), instruction)
        return self.values[name]

    def who(self, position: int) -> str:
        """Give the name of an active lane."""
        return self.shape.name(self.first + int(self.active[position]))


Step = Callable[[Lanes], None]


class ScatteredError(Exception):
    """A step, before it changes anything, asks to be run apart for the active lanes of each key."""

    def __init__(self, keys: Bits) -> None:
        self.keys = keys


def uniform(values: Bits) -> int:
    """Give the value that all active lanes have, or have the step run apart for each value."""
    if len(values) > 1 and (values != values[0]).any():
        raise ScatteredError(values)
    return int(values[0])


def run_steps(lanes: Lanes, steps: Iterable[Step]) -> None:
    for step in steps:
        try:
            step(lanes)
        except ScatteredError as error:
            for part in [lanes.scatter(error.keys == key) for key in np.unique(error.keys)]:
                run_masked(lanes, part, [step])


def run_masked(lanes: Lanes, mask: Bits, steps: Iterable[Step]) -> None:
    """Run steps in some of the active lanes, and leave the registers of the others alone."""
    state = vars(lanes).copy()
    lanes.activate(mask)
    lanes.kept = Everything()
    run_steps(lanes, steps)
    for name in ACTIVATION:
        setattr(lanes, name, state[name])


ACTIVATION = (
    "kept",
    "mask",
    "active",
    "everyone",
    "_active_threads",
    "_active_warps",
    "_whole",
    "_row_starts",
)
